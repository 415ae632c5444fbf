"""Direct standardization: reweights two sets of traces to one mix of strata, such as hours, before comparing rates.

Weights depend only on traffic, never on outcomes, and a stratum needs no judged trace of its own.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from streamproc.core.contracts.records import Totals
from streamproc.core.sampling import NOT_SAMPLED
from streamproc.insights.scope import add_derived_totals, sum_buckets
from streamproc.insights.statistics.confidence_intervals import Proportion, compute_pass_rate
from streamproc.insights.statistics.risk_control import NO_CONTROL, fit_risk_control, has_clusters
from streamproc.insights.statistics.sequential_test import Difference
from streamproc.insights.statistics.summary_statistics import CRASHED, compute_missing_share
from streamproc.store import Bucket, sum_totals


@dataclass(eq=False, slots=True)
class Cell:
    """One hour of one side's traffic, on the judge's statuses before review."""

    hour: str
    variant: str
    """The model when prompts are compared, and the prompt when models are."""
    buckets: list[Bucket]
    traces: float = 0
    """Decided or waiting."""
    gate_passed: float = 0
    crashed: float = 0
    lost: float = 0
    judged: float = 0
    judged_weight: float = 0
    passed_weight: float = 0
    missing: float = 0
    """Traces that no verdict represents, without the lost runs."""
    missing_count: float = 0
    """The sample from which `missing` and `lost` are estimated."""
    pending: float = 0
    """Traces that the waiting jobs represent."""
    irreversible_weight: float = 0
    """The weight of the verdicts whose status before review is not in the totals."""

    @property
    def runs(self) -> float:
        return self.traces + self.lost


Weights: TypeAlias = Mapping[Cell, float]
"""The multiplier of each cell's sums."""
GetStratum: TypeAlias = Callable[[Cell], Hashable]


def build_cell(hour: str, variant: str, buckets: list[Bucket]) -> Cell:
    # Most cells have one bucket, which is much faster to copy than to sum.
    parts = [bucket.totals for bucket in buckets]
    totals = add_derived_totals(sum_totals(parts) if parts[1:] else defaultdict(int, parts[0]), before_review=True)
    waiting, lost, judged = max(totals["waiting"], 0), max(totals["lost"], 0), max(totals["judged"], 0)
    traces, gate_passed = totals["traces"] + waiting, totals["gate_passed"] + waiting
    missing = max(compute_missing_share(totals) * (traces + lost) - lost, 0)
    return Cell(
        hour,
        variant,
        buckets,
        traces=traces,
        gate_passed=gate_passed,
        crashed=totals[CRASHED],
        lost=lost,
        judged=judged,
        judged_weight=totals["judged_weight"],
        passed_weight=totals["passed_weight"],
        missing=missing,
        missing_count=lost
        + max(totals["missing"] + totals["zero_rate"], totals["status:UNJUDGED"] - totals[f"reason:{NOT_SAMPLED}"]),
        pending=max(gate_passed - missing, 0) * waiting / (waiting + judged) if waiting else 0,
        irreversible_weight=totals["irreversible_reviews"] * totals["judged_weight"] / judged if judged else 0,
    )


def count_runs(cells: Iterable[Cell], get_stratum: GetStratum) -> defaultdict[Hashable, float]:
    counts: defaultdict[Hashable, float] = defaultdict(float)
    for cell in cells:
        counts[get_stratum(cell)] += cell.runs
    return counts


def match_strata(baseline: list[Cell], candidate: list[Cell], get_stratum: GetStratum) -> tuple[Weights, Weights]:
    """Give each shared stratum the Mantel-Haenszel weight n₁n₂ / (n₁ + n₂) on both sides, and omit the others."""
    before, after = count_runs(baseline, get_stratum), count_runs(candidate, get_stratum)

    def weigh_cells(cells: list[Cell], other_counts: Mapping[Hashable, float]) -> Weights:
        return {
            cell: other_counts[stratum] / (before[stratum] + after[stratum])
            for cell in cells
            if cell.runs > 0 and other_counts[stratum := get_stratum(cell)] > 0
        }

    return weigh_cells(baseline, after), weigh_cells(candidate, before)


class StandardizedRate(NamedTuple):
    value: float
    variance: float
    is_judged: bool
    """False if gate-passing traces have no verdict at all, in which case `value` counts them as passed."""
    missing_share: float
    missing_variance: float
    irreversible_share: float


def compute_standardized_rate(weights: Weights, gates_only: bool) -> StandardizedRate:
    def sum_weighted(get_amount: Callable[[Cell], float]) -> float:
        return sum(weight * get_amount(cell) for cell, weight in weights.items())

    pooled_totals, control = _sum_cells(tuple(weights)), NO_CONTROL
    if not gates_only:
        parts = ((bucket.totals, weight) for cell, weight in weights.items() for bucket in cell.buckets)
        control = fit_risk_control(parts, is_clustered=has_clusters(pooled_totals), before_review=True)
    pooled = compute_pass_rate(pooled_totals, control)
    gates = Proportion(
        _divide(sum_weighted(lambda cell: cell.gate_passed), sum_weighted(lambda cell: cell.traces), 1),
        pooled.gates.size * _compute_efficiency(weights, lambda cell: (cell.traces, cell.traces)),
    )
    runs, missing = sum_weighted(lambda cell: cell.runs), sum_weighted(lambda cell: cell.lost)
    value, variance, size, irreversible_share = gates.value, _compute_variance(gates), gates.size, 0.0
    is_judged = gates_only or not gates.value
    if not gates_only:
        missing += sum_weighted(lambda cell: cell.missing)
        if pooled.judge.size and (judged_weight := sum_weighted(lambda cell: cell.judged_weight)) > 0:
            judge = Proportion(
                _divide(sum_weighted(lambda cell: cell.passed_weight) + control.shift * judged_weight, judged_weight),
                pooled.judge.size * _compute_efficiency(weights, lambda cell: (cell.judged_weight, cell.judged)),
            )
            variance = judge.value**2 * variance + (value**2 + variance) * _compute_variance(judge)
            irreversible_share = value * _divide(sum_weighted(lambda cell: cell.irreversible_weight), judged_weight)
            value, size, is_judged = value * judge.value, judge.size, True
    missing_share = _divide(missing, runs)
    # Missing verdicts are as clustered as the others, or can be a few traces with large weights.
    dispersion, missing_count = missing_share * (1 - missing_share), sum(cell.missing_count for cell in weights)
    missing_variance = max(dispersion / max(size, 1), dispersion**2 / max(missing_count, 1))
    return StandardizedRate(value, variance, is_judged, missing_share, missing_variance, irreversible_share)


def subtract_rates(before: StandardizedRate, after: StandardizedRate) -> Difference:
    downward_bias, upward_bias = bound_missing_bias(
        before.value, after.value, after.missing_share - before.missing_share
    )
    unknown_share = before.irreversible_share + after.irreversible_share
    variance = before.variance + after.variance + before.missing_variance + after.missing_variance
    return Difference(after.value - before.value, variance, downward_bias + unknown_share, upward_bias + unknown_share)


def bound_missing_bias(before: float, after: float, excess_share: float) -> tuple[float, float]:
    """Return how far down and up `after - before` moves if the excess missing verdicts all fail or all pass.

    `excess_share` is the candidate's share of missing verdicts minus the baseline's.
    """
    if excess_share >= 0:
        return excess_share * after, excess_share * (1 - after)
    return -excess_share * (1 - before), -excess_share * before


@lru_cache(maxsize=8)  # drift compares every new version with the same cells
def _sum_cells(cells: tuple[Cell, ...]) -> Totals:
    """The squares allow for run groups and sessions that span cells."""
    return sum_buckets([bucket for cell in cells for bucket in cell.buckets], before_review=True)


def _compute_efficiency(weights: Weights, get_sample: Callable[[Cell], tuple[float, float]]) -> float:
    """Return the fraction of Kish's effective size that `weights` leave. A sample is a total weight and a count."""
    total = squares = weighted_total = weighted_squares = 0.0
    for cell, weight in weights.items():
        amount, count = get_sample(cell)
        if count > 0:
            total, weighted_total = total + amount, weighted_total + weight * amount
            squares, weighted_squares = squares + amount**2 / count, weighted_squares + (weight * amount) ** 2 / count
    return _divide(weighted_total**2 * squares, weighted_squares * total**2)


def _compute_variance(proportion: Proportion) -> float:
    """One added pass and one added failure keep it positive at 0% and 100%."""
    smoothed = (proportion.value * proportion.size + 1) / (proportion.size + 2)
    return smoothed * (1 - smoothed) / max(proportion.size, 1)


def _divide(numerator: float, denominator: float, default: float = 0) -> float:
    """Return a fraction, clamped to [0, 1] because totals can be read between two corrections."""
    return min(max(numerator / denominator, 0), 1) if denominator > 0 else default
