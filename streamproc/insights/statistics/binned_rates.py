"""Rates with effective sample sizes from sums by cluster bin, and tests of their differences."""

from collections.abc import Mapping, Sequence
from math import copysign, log, sqrt
from operator import mul, sub
from typing import NamedTuple

from streamproc.core.contribution import CLUSTER_BIN_COUNT
from streamproc.insights.statistics.confidence_intervals import Proportion, estimate_proportion


class BinSums(NamedTuple):
    """Each field has one sum for each bin. A run group or session lies in one bin."""

    traces: list[float]
    gate_passed: list[float]
    judged: list[float]
    weight: list[float]
    passed_weight: list[float]
    squared_weight: list[float]

    @classmethod
    def create_empty(cls) -> "BinSums":
        return cls(*([0.0] * CLUSTER_BIN_COUNT for _ in cls._fields))

    def add_sums(self, bin_index: int, sums: Mapping[str, float]) -> None:
        for name, column in zip(self._fields, self, strict=True):
            column[bin_index] += sums[name]

    def subtract_sums(self, other: "BinSums") -> "BinSums":
        return BinSums(*(list(map(sub, own, others)) for own, others in zip(self, other, strict=True)))

    def estimate_share(self, counts: Sequence[float]) -> Proportion:
        """Estimate the fraction of these traces that `counts` counts."""
        return _estimate_ratio(counts, self.traces, sum(self.traces))

    def estimate_gate_pass_rate(self) -> Proportion:
        return self.estimate_share(self.gate_passed)

    def estimate_pass_rate(self) -> Proportion:
        return self.estimate_verdict_share(self.passed_weight)

    def estimate_verdict_share(self, weights: Sequence[float]) -> Proportion:
        """Estimate the fraction of these traces that pass the gates and would get the verdict that `weights` sums."""
        gates = self.estimate_gate_pass_rate()
        if sum(self.judged) < 1:
            return Proportion(0, gates.size if gates.value == 0 else 0)
        judge = _estimate_ratio(weights, self.weight, sum(self.weight) ** 2 / sum(self.squared_weight))
        gate_rate, judge_rate = _smooth_value(gates), _smooth_value(judge)
        variance = judge_rate**2 * _compute_variance(gates) + gate_rate**2 * _compute_variance(judge)
        rate = gate_rate * judge_rate
        return Proportion(gates.value * judge.value, min(rate * (1 - rate) / variance, gates.size))


def compute_difference_z(first: Proportion, second: Proportion) -> float:
    """Return the signed root of the likelihood ratio statistic for `second` minus `first`, with Yates's correction.

    Unlike a Wald or score statistic, it stays conservative far in the tail when a slice has few failures.
    """
    if not (first.size and second.size):
        return 0
    pooled = (first.value * first.size + second.value * second.size) / (first.size + second.size)
    excess = abs(second.value - pooled) * second.size - 0.5
    if excess <= 0:
        return 0
    excess = copysign(excess, second.value - first.value)
    deviance = sum(
        observed * log(observed / expected)
        for size, shift in ((first.size, -excess), (second.size, excess))
        for expected, observed in (
            (size * pooled, size * pooled + shift),
            (size * (1 - pooled), size * (1 - pooled) - shift),
        )
        if observed > 0 and expected > 0
    )
    return copysign(sqrt(2 * max(deviance, 0)), excess)


def compute_contrast_z(own: Sequence[Proportion], others: Sequence[Proportion]) -> float:
    """Return the Wald statistic for the change in `own` minus the change in `others`. Each is baseline, candidate."""
    if not all(rate.size for rate in (*own, *others)):
        return 0
    contrast = own[1].value - own[0].value - (others[1].value - others[0].value)
    return contrast / sqrt(sum(map(_compute_variance, (*own, *others))))


def _estimate_ratio(numerators: Sequence[float], denominators: Sequence[float], max_size: float) -> Proportion:
    """The variance between the bins estimates the sums of squares over clusters, as in `cluster_squares`."""
    numerator, denominator = sum(numerators), sum(denominators)
    offset = 1 / CLUSTER_BIN_COUNT
    dd, dn, nn = (
        (sum(map(mul, first, second)) - offset * product) / (1 - offset)
        for first, second, product in (
            (denominators, denominators, denominator * denominator),
            (denominators, numerators, denominator * numerator),
            (numerators, numerators, numerator * numerator),
        )
    )
    # `estimate_proportion` raises `dd` to its minimum. The residual must not grow with it.
    shortfall = max(denominator * denominator / max_size - dd, 0) if max_size else 0
    value = numerator / denominator if denominator else 0
    squares = (dd + shortfall, dn + shortfall * value, nn + shortfall * value * value)
    return estimate_proportion(max_size, denominator, numerator, squares)


def _smooth_value(rate: Proportion) -> float:
    """Add a success and a failure, so that a rate of 0 or 1 has a variance."""
    return (rate.value * rate.size + 1) / (rate.size + 2)


def _compute_variance(rate: Proportion) -> float:
    value = _smooth_value(rate)
    return value * (1 - value) / rate.size
