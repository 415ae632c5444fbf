"""The pass rules of a rubric set, for the judge's verdicts and for rubric reports alike.

Each caller bands its own scores (the judge by `pass_score`, a report by its category results) and selects the
categories that apply.
"""

from collections.abc import Sequence
from typing import NamedTuple

ALL = "all"
ALL_REQUIRED = "all_required"
"""With a count, these are the values of `minCategoriesPassing`."""


class ScoredPart(NamedTuple):
    """A category, or one criterion of a composite category."""

    name: str
    band: str | None
    """`pass`, `partial` or `fail`; None if the score is missing."""
    is_required: bool = False
    is_blocking: bool = False


def get_effective_weight(weight: float | None) -> float:
    """A weight that is absent, zero or negative counts as 1."""
    return weight if weight and weight > 0 else 1


def can_class_block(criterion_class: str | None) -> bool:
    """A leadership principle never blocks, whatever its `blocking` flag is."""
    return criterion_class != "leadership_principle"


def find_failed_parts(parts: Sequence[ScoredPart]) -> list[ScoredPart]:
    """Return the required parts that do not pass, and the blocking parts that fail or have no score."""
    return [
        part
        for part in parts
        if (part.is_required and part.band != "pass") or (part.is_blocking and part.band in ("fail", None))
    ]


def has_too_few_passing(bands: Sequence[str], min_passing_count: int) -> bool:
    return bands.count("pass") < min_passing_count
