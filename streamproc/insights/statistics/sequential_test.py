"""A confidence sequence for a difference of pass rates: an interval whose coverage holds under repeated polling.

Each bound inverts a mixture of likelihood ratios exp((g * x - g² / 2) / variance) over alternatives g. The mixture is
a martingale, so by Ville's inequality it ever reaches 1 / error rate with at most that probability.
"""

from bisect import bisect_left
from collections.abc import Iterable
from math import exp, log
from typing import Literal, NamedTuple

from streamproc.insights.statistics.confidence_intervals import Estimate

Outcome = Literal["GO", "NO-GO", "NOT_ENOUGH_DATA"]

_LOWER_ERROR_RATE, _UPPER_ERROR_RATE = 0.03, 0.02
# (alternative in tolerances, weight). The lower bound decides GO, so it is tuned to equal versions, which are one
# tolerance above the boundary. The small alternatives let the interval keep shrinking.
_LOWER_MIXTURE = ((0.1, 0.01), (0.4, 0.03), (0.9, 0.88), (2.5, 0.07), (8, 0.01))
# (alternative as a fraction, weight). The upper bound decides NO-GO, for a drop of any size.
_UPPER_MIXTURE = ((0.002, 0.02), (0.008, 0.06), (0.02, 0.2), (0.04, 0.22), (0.08, 0.22), (0.16, 0.18), (0.4, 0.1))
_MIN_SCALE, _MAX_SCALE = 0.01, 0.1
_NEWTON_STEP_COUNT = 6
_GROWTH_STEPS = [1000 ** (step / 127) for step in range(1, 128)]


class Difference(NamedTuple):
    """The candidate's pass rate minus the baseline's."""

    value: float
    variance: float
    downward_bias: float = 0
    """How far below `value` the missing verdicts could put the true difference."""
    upward_bias: float = 0

    def build_estimate(self, lower_margin: float, upper_margin: float) -> Estimate:
        low, high = self.value - self.downward_bias - lower_margin, self.value + self.upward_bias + upper_margin
        return Estimate(value=self.value, low=max(low, -1), high=min(high, 1))


def classify_change(change: Estimate, tolerance: float) -> Outcome:
    return "GO" if change.low >= -tolerance else "NO-GO" if change.high < -tolerance else "NOT_ENOUGH_DATA"


def compute_confidence_sequence(difference: Difference, tolerance: float) -> Estimate:
    scale = min(max(tolerance, _MIN_SCALE), _MAX_SCALE)
    lower_mixture = [(scale * multiple, weight) for multiple, weight in _LOWER_MIXTURE]
    return difference.build_estimate(
        _solve_margin(difference.variance, lower_mixture, _LOWER_ERROR_RATE),
        _solve_margin(difference.variance, _UPPER_MIXTURE, _UPPER_ERROR_RATE),
    )


def estimate_required_growth(difference: Difference, tolerance: float) -> float | None:
    """Return the multiple of today's data at which an unchanged `difference.value` is decided; None if over 1,000."""

    def is_decided(growth: float) -> bool:
        change = compute_confidence_sequence(difference._replace(variance=difference.variance / growth), tolerance)
        return classify_change(change, tolerance) != "NOT_ENOUGH_DATA"

    index = bisect_left(_GROWTH_STEPS, True, key=is_decided)
    return _GROWTH_STEPS[index] if index < len(_GROWTH_STEPS) else None


def _solve_margin(variance: float, mixture: Iterable[tuple[float, float]], error_rate: float) -> float:
    """Return the x at which the mixture equals 1 / `error_rate`.

    Its logarithm is convex in x, so Newton's method descends to the root from above and never understates it.
    """
    components = [(alternative, log(weight * error_rate)) for alternative, weight in mixture]
    margin = min(alternative / 2 - variance * offset / alternative for alternative, offset in components)
    for _ in range(_NEWTON_STEP_COUNT):
        terms = [
            (alternative, exp(offset + alternative * (margin - alternative / 2) / variance))
            for alternative, offset in components
        ]
        total = sum(term for _, term in terms)
        margin -= variance * log(total) * total / sum(alternative * term for alternative, term in terms)
    return margin
