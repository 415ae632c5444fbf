"""The difference of two versions' pass rates on the same inputs, for a single look."""

from collections.abc import Sequence
from math import ceil, sqrt

from streamproc.insights.statistics.confidence_intervals import Z_95, Estimate
from streamproc.insights.statistics.sequential_test import Difference


def compute_paired_interval(differences: Sequence[float], downward_bias: float = 0, upward_bias: float = 0) -> Estimate:
    """`differences` has each input's candidate pass share minus its baseline pass share, and must not be empty.

    This is Bonett and Price's interval: one added input of +1 and one of -1 keep it valid when few inputs differ.
    """
    adjusted_count = len(differences) + 2
    centre = sum(differences) / adjusted_count
    variance = ((sum(difference**2 for difference in differences) + 2) / adjusted_count - centre**2) / adjusted_count
    mean, margin = sum(differences) / len(differences), Z_95 * sqrt(variance)
    return Difference(mean, variance, downward_bias, upward_bias).build_estimate(
        max(mean - centre + margin, 0), max(centre - mean + margin, 0)
    )


def compute_min_input_count(tolerance: float) -> int:
    """Return the fewest differences of 0 whose interval excludes a drop of `tolerance`, which must be positive."""
    return ceil(Z_95 * sqrt(2) / tolerance) - 2
