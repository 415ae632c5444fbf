"""Weighted roll-up: criteria into categories, and categories into points out of 100."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from streamproc.common.pass_rules import ScoredPart, find_failed_parts
from streamproc.reports.errors import ReportError
from streamproc.reports.rubric.rubric_set import Category, Criterion, RubricSet, can_block, get_weight
from streamproc.reports.rubric.scores import Score

_POINTS: dict[str, int] = {Score.PASS: 100, Score.PARTIAL: 50, Score.FAIL: 0}
_DEFAULT_THRESHOLDS = (80, 50)


@dataclass(frozen=True)
class RollUp:
    points: float
    score: Score
    parts: Mapping[str, "RollUp"] = field(default_factory=dict)
    """By category id at the top, and by criterion id (or name) within a composite category."""
    missing: tuple[str, ...] = ()
    """The parts without a score, which count as 0 points."""


def roll_up(rubric_set: RubricSet, scores: Mapping[str, str | Mapping[str, str]]) -> RollUp:
    """`scores` maps a category id to its score or, for a composite category, to its criteria's scores.

    Pass earns 100 points, partial 50 and fail 0. The set's `scoreThresholds` (80 and 50 without any) band each
    weighted mean, and a blocking part that fails or is missing fails its parent.
    """
    thresholds = rubric_set.pass_criteria.score_thresholds
    if thresholds and thresholds.pass_ <= 0:
        raise ReportError("passCriteria.scoreThresholds.pass: should be above 0")
    bands = (thresholds.pass_, thresholds.partial or thresholds.pass_) if thresholds else _DEFAULT_THRESHOLDS
    return _combine_parts({category.id: category for category in rubric_set.categories}, scores, bands)


def compute_weighted_mean(weighted_values: Iterable[tuple[float, float]]) -> Fraction:
    """Use exact decimal arithmetic, so that rounding cannot cross a threshold. Return 0 if the total weight is 0."""
    pairs = [(Fraction(str(weight)), Fraction(str(value))) for weight, value in weighted_values]
    total_weight = sum(weight for weight, _ in pairs)
    return Fraction(sum(weight * value for weight, value in pairs), total_weight) if total_weight else Fraction(0)


def _combine_parts(
    parts: Mapping[str, Category | Criterion], scores: Mapping[str, str | Mapping[str, str]], bands: tuple[int, int]
) -> RollUp:
    if unknown := scores.keys() - parts.keys():
        raise ReportError(f"{min(unknown)!r} is not in the rubric set")
    rollups = {key: _score_part(key, part, scores[key], bands) for key, part in parts.items() if key in scores}
    points = compute_weighted_mean(
        (get_weight(part), rollups[key].points if key in rollups else 0) for key, part in parts.items()
    )
    is_blocked = find_failed_parts(
        [
            ScoredPart(key, rollups[key].score if key in rollups else None, is_blocking=can_block(part))
            for key, part in parts.items()
        ]
    )
    score = Score.FAIL if is_blocked else Score.banded(float(points), pass_at=bands[0], partial_at=bands[1])
    return RollUp(float(points), score, rollups, tuple(key for key in parts if key not in rollups))


def _score_part(key: str, part: Category | Criterion, score: str | Mapping[str, str], bands: tuple[int, int]) -> RollUp:
    if isinstance(score, Mapping) and isinstance(part, Category):
        return _combine_parts({criterion.key: criterion for criterion in part.criteria}, score, bands)
    if not isinstance(score, str) or score not in _POINTS:
        raise ReportError(f"{key}: {score!r} is not one of {', '.join(Score)}")
    return RollUp(_POINTS[score], Score(score))
