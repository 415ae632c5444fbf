"""Rates and their intervals from totals. The sampling unit is a run group, not a trace."""

from math import hypot, sqrt
from typing import NamedTuple

from streamproc.common.result_model import Result
from streamproc.core.contracts.records import Totals
from streamproc.insights.statistics.risk_control import NO_CONTROL, RiskControl, get_risk_control

Z_95 = 1.959964


class Estimate(Result):
    """A proportion, or a difference of two, with its 95% interval."""

    value: float
    low: float
    high: float


class Proportion(NamedTuple):
    value: float
    size: float
    """The effective sample size, in independent unweighted traces."""

    def compute_interval(self, z: float = Z_95) -> Estimate:
        """Wilson's score interval."""
        if not self.size:
            return Estimate(value=self.value, low=0, high=1)
        shrinkage = z * z / self.size
        centre = self.value + shrinkage / 2
        radius = sqrt(shrinkage * self.value * (1 - self.value) + shrinkage * shrinkage / 4)
        return _clamp_estimate(0, self.value, (centre - radius) / (1 + shrinkage), (centre + radius) / (1 + shrinkage))


def estimate_proportion(
    count: float,
    denominator: float,
    numerator: float,
    squares: tuple[float, float, float],
    max_squares: float = 0,
    residual_fraction: float = 1,
) -> Proportion:
    """Estimate the proportion `numerator / denominator` of `count` weighted traces.

    `squares` are sums over run groups of denominator², denominator * numerator and numerator². They can include runs
    outside these traces; `max_squares`, if nonzero, is an upper bound on the first sum without those runs.
    `residual_fraction` is the fraction of the variance that a control variate leaves.
    """
    if count <= 0 or denominator <= 0:
        return Proportion(1, 0)
    value = min(max(numerator / denominator, 0), 1)
    sum_dd, sum_dn, sum_nn = squares
    # A scope that splits groups holds only some of their products, so the sums are clamped to feasible values.
    min_squares = denominator * denominator / count
    sum_dd = max(sum_dd, min_squares)
    residual = residual_fraction * max(sum_nn - 2 * value * sum_dn + value * value * sum_dd, 0)
    group_count = denominator * denominator / sum_dd
    # 1 if a group's runs always agree, and lower if they are independent. The prior is 1.
    correlation = (group_count * residual / sum_dd + 1) / (group_count * value * (1 - value) + 1)
    min_group_count = denominator * denominator / max(max_squares, min_squares) if max_squares else 1
    return Proportion(value, min(max(group_count / correlation, min_group_count / max(correlation, 1), 1), count))


class PassRate(NamedTuple):
    """The proportion that passes the gates, times the weighted proportion of judged traces that pass."""

    gates: Proportion
    judge: Proportion

    def compute_interval(self, z: float = Z_95) -> Estimate:
        return multiply_estimates(self.gates.compute_interval(z), self.judge.compute_interval(z))


def compute_pass_rate(totals: Totals, control: RiskControl | None = None) -> PassRate:
    """`control` replaces the one that `sum_buckets` stored in `totals`."""
    # A waiting trace has passed the gates. Omitting it would make a judge's backlog look like gate failures.
    waiting = max(totals["waiting"], 0)
    traces, passed = totals["traces"], totals["gate_passed"]
    squares = totals["group_nn"], totals["group_ng"], totals["group_gg"]
    decided = estimate_proportion(traces, traces, passed, squares, totals["most_nn"])
    growth = (traces + waiting) / traces if traces > 0 else 0
    gates = Proportion(min(max((passed + waiting) / (traces + waiting), 0), 1) if growth else 1, decided.size * growth)
    squares = totals["group_ww"], totals["group_wp"], totals["group_pp"]
    judged, weight = totals["judged"], totals["judged_weight"]
    if min(squares[0], traces, totals["group_nn"]) > 0:
        # Unequal weights reduce precision, even if the few heavily weighted traces agree.
        judged = min(judged, max(weight * weight / squares[0] * totals["group_nn"] / traces, 1))
    control = control or get_risk_control(totals)
    if control != NO_CONTROL:
        judged = min(judged * control.allocation_gain / control.residual_fraction, max(passed, judged))
    judge = estimate_proportion(
        judged, weight, totals["passed_weight"], squares, totals["most_ww"], control.residual_fraction
    )
    return PassRate(gates, judge._replace(value=min(max(judge.value + control.shift, 0), 1)))


def multiply_estimates(first: Estimate, second: Estimate) -> Estimate:
    value = first.value * second.value
    lower_margin = hypot(second.value * (first.value - first.low), first.value * (second.value - second.low))
    upper_margin = hypot(second.value * (first.high - first.value), first.value * (second.high - second.value))
    # The first-order terms vanish as both values approach 0, where the second-order term dominates.
    upper_margin = max(upper_margin, (first.high - first.value) * (second.high - second.value))
    return _clamp_estimate(0, value, value - lower_margin, value + upper_margin)


def _clamp_estimate(minimum: float, value: float, low: float, high: float) -> Estimate:
    return Estimate(value=value, low=max(min(low, value), minimum), high=min(max(high, value), 1))
