"""Finds the pass score that best separates the traces that reviewers passed from those that they failed."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate
from math import sqrt

from streamproc.common.result_model import Result
from streamproc.evaluation.verdict import TOLERANCE
from streamproc.insights.label_sample import WeightedLabel
from streamproc.insights.statistics.confidence_intervals import Z_95

MIN_LABELS_PER_CLASS = 10


class Threshold(Result):
    current: float
    suggested: float
    current_accuracy: float
    """Balanced: the mean of the accuracy on good traces and on bad ones."""
    suggested_accuracy: float
    """Measured on the labels that selected the threshold, so biased upwards."""
    is_significant: bool = False
    """Whether the gain in accuracy exceeds its sampling error."""


def suggest_threshold(labels: list[WeightedLabel], current: float) -> Threshold | None:
    """Return None with fewer than `MIN_LABELS_PER_CLASS` passing or failing labels."""
    passing, failing = (
        sorted(
            (pair.score, weight) for pair, weight in labels if pair.score is not None and pair.is_labeled_pass == flag
        )
        for flag in (True, False)
    )
    if min(len(passing), len(failing)) < MIN_LABELS_PER_CLASS:
        return None
    passing_cdf, failing_cdf = _build_cdf(passing), _build_cdf(failing)

    def compute_accuracy(threshold: float) -> float:
        return (1 - passing_cdf(threshold) + failing_cdf(threshold)) / 2

    best = max(
        [current, *(n / 100 for n in range(101))],
        key=lambda threshold: (round(compute_accuracy(threshold), 9), -abs(threshold - current)),
    )
    low, high = sorted((current - TOLERANCE, best - TOLERANCE))
    # Only the labels between the two thresholds change their verdict, so only they contribute variance.
    variance = sum(
        sum(weight**2 for score, weight in scores if low <= score < high) / (2 * sum(w for _, w in scores)) ** 2
        for scores in (passing, failing)
    )
    return Threshold(
        current=current,
        suggested=best,
        current_accuracy=compute_accuracy(current),
        suggested_accuracy=compute_accuracy(best),
        is_significant=compute_accuracy(best) - compute_accuracy(current) > Z_95 * sqrt(variance),
    )


def _build_cdf(weighted_scores: list[tuple[float, float]]) -> Callable[[float], float]:
    """Return a function that gives the weighted fraction of the sorted scores that is below a threshold."""
    scores = [score for score, _ in weighted_scores]
    cumulative_weights = [0, *accumulate(weight for _, weight in weighted_scores)]
    return lambda threshold: cumulative_weights[bisect_left(scores, threshold - TOLERANCE)] / cumulative_weights[-1]
