"""Turns risk scores into multipliers of a sample rate, which favour the traces whose verdict is least certain.

Neyman's allocation samples in proportion to √(r(1-r)). It is mixed with uniform sampling, so that unequal weights cost
a bounded amount of precision even if the scores say nothing about the verdicts.
"""

from collections import deque
from collections.abc import Sequence
from math import expm1, log1p, sqrt
from statistics import fmean
from typing import NamedTuple

MIN_RATE_MULTIPLIER = 0.3
MAX_RATE_MULTIPLIER = 3.0
MAX_DESIGN_EFFECT = 1.08
"""The factor by which the weights can raise the variance if the scores are uninformative."""

_WINDOW_SIZE = 512
_REFIT_INTERVAL = 256
_BISECTION_STEP_COUNT = 7


class _RateCurve(NamedTuple):
    intercept: float = 1
    slope: float = 0

    def compute_multiplier(self, stddev: float) -> float:
        return min(self.intercept + self.slope * stddev, MAX_RATE_MULTIPLIER)


class ActiveRate:
    """Adjusts one version's sample rate to each trace, and keeps the mean rate over its recent scores."""

    def __init__(self) -> None:
        self._stddevs: deque[float] = deque(maxlen=_WINDOW_SIZE)
        self._curve = _RateCurve()
        self._score_count = 0

    def adjust_rate(self, rate: float, risk_score: float) -> float:
        """Return about `rate` times the multiplier. `rate` must be in [0, 1).

        The result stays below 1, because pass^k and paired comparisons select the groups with that rate.
        """
        stddev = _compute_stddev(risk_score)
        self._stddevs.append(stddev)
        self._score_count += 1
        if not self._score_count % _REFIT_INTERVAL:
            self._curve = _fit_curve(self._stddevs)
        return -expm1(log1p(-rate) * self._curve.compute_multiplier(stddev))


def compute_rate_multipliers(risk_scores: Sequence[float]) -> list[float]:
    """Return the multiple of a low uniform rate at which `ActiveRate` samples each of these traces."""
    stddevs = list(map(_compute_stddev, risk_scores))
    return list(map(_fit_curve(stddevs).compute_multiplier, stddevs))


def _compute_stddev(risk_score: float) -> float:
    return sqrt(risk_score * (1 - risk_score))


def _fit_curve(stddevs: Sequence[float]) -> _RateCurve:
    """Return the steepest curve with a mean of 1 whose design effect is within `MAX_DESIGN_EFFECT`."""
    if not (mean := fmean(stddevs)):
        return _RateCurve()
    low, high = 0.0, 1 - MIN_RATE_MULTIPLIER
    for _ in range(_BISECTION_STEP_COUNT):
        fraction = (low + high) / 2
        intercept, slope = 1 - fraction, fraction / mean
        design_effect = fmean([1 / (intercept + slope * stddev) for stddev in stddevs])
        low, high = (fraction, high) if design_effect <= MAX_DESIGN_EFFECT else (low, fraction)
    return _RateCurve(1 - low, low / mean)
