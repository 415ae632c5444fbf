"""The rules that turn category results and findings into a decision."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Annotated, Self

from pydantic import Field

from streamproc.common.errors import prefix_errors
from streamproc.common.pass_rules import ALL, ALL_REQUIRED, ScoredPart, find_failed_parts, has_too_few_passing
from streamproc.reports.enum_fields import OneOf
from streamproc.reports.rubric.criteria import FindingLimits, PassCriteria, parse_minimum_count
from streamproc.reports.rubric.results import CategoryResult, Finding
from streamproc.reports.rubric.rollup import compute_weighted_mean, roll_up
from streamproc.reports.rubric.rubric_set import RubricSet, can_block, get_weight
from streamproc.reports.rubric.scores import INT_SCORE_BY_BAND, DecisionStatus, Score, Severity
from streamproc.reports.wire import CamelModel, Int


class FindingCounts(CamelModel):
    critical: Int = 0
    high: Int = 0
    medium: Int = 0
    low: Int = 0
    info: Int = 0
    total: Int = 0

    @classmethod
    def of(cls, findings: Sequence[Finding]) -> Self:
        counts = Counter(finding.severity for finding in findings)
        return cls(**{severity.value: counts[severity] for severity in Severity}, total=len(findings))

    def __str__(self) -> str:
        counts = {name.value: getattr(self, name) for name in Severity}
        counts["with an invalid severity"] = self.total - sum(counts.values())
        return ", ".join(f"{count} {name}" for name, count in counts.items() if count > 0) or "none"


class CategoryCounts(CamelModel):
    pass_: Int = 0
    partial: Int = 0
    fail: Int = 0
    total: Int = 0

    @classmethod
    def of(cls, categories: Sequence[CategoryResult]) -> Self:
        counts = Counter(result.score for result in categories)
        return cls(pass_=counts["pass"], partial=counts["partial"], fail=counts["fail"], total=len(categories))

    def __str__(self) -> str:
        invalid_count = self.total - self.pass_ - self.partial - self.fail
        suffix = f", {invalid_count} with an invalid score" if invalid_count > 0 else ""
        return f"{self.pass_} pass, {self.partial} partial, {self.fail} fail{suffix}"


class RubricDecision(CamelModel):
    status: Annotated[str, OneOf(DecisionStatus, or_empty=True)] = ""
    passed: bool = False
    rationale: str = ""
    finding_counts: FindingCounts = Field(default_factory=FindingCounts)
    category_counts: CategoryCounts = Field(default_factory=CategoryCounts)


def compute_decision(
    categories: Sequence[CategoryResult],
    findings: Sequence[Finding],
    criteria: PassCriteria,
    int_score: int,
    rubric_set: RubricSet | None,
) -> RubricDecision:
    finding_counts, category_counts = FindingCounts.of(findings), CategoryCounts.of(categories)
    limits = criteria.max_findings_severity or FindingLimits.default()
    failures = [
        *_find_exceeded_limits(finding_counts, critical=limits.critical, high=limits.high),
        *_find_category_failures(categories, category_counts, criteria.min_categories_passing, rubric_set),
        *(_find_rubric_set_failures(categories, rubric_set) if rubric_set else ()),
    ]
    if 0 < int_score < criteria.min_int_score:
        failures.append(f"the score {int_score} is below the minimum of {criteria.min_int_score}")

    if failures:
        status, passed, reason = DecisionStatus.FAIL, False, "; ".join(dict.fromkeys(failures))
    elif not categories:
        status, passed, reason = DecisionStatus.HUMAN_REVIEW, False, "no category was judged"
    elif excess := list(_find_exceeded_limits(finding_counts, medium=limits.medium, low=limits.low or -1)):
        status, passed, reason = DecisionStatus.CONDITIONAL, False, "; ".join(excess)
    elif category_counts.pass_ < category_counts.total:
        status, passed, reason = DecisionStatus.CONDITIONAL, True, f"passed with reservations: {category_counts}"
    elif finding_counts.medium or finding_counts.low:
        status, passed, reason = DecisionStatus.CONDITIONAL, True, f"passed with findings: {finding_counts}"
    else:
        status, passed, reason = DecisionStatus.PASS, True, "all criteria are met"
    rationale = f"{reason[0].upper()}{reason[1:]}."
    return RubricDecision(
        status=status,
        passed=passed,
        rationale=rationale,
        finding_counts=finding_counts,
        category_counts=category_counts,
    )


def compute_overall_int_score(
    categories: Sequence[CategoryResult], rubric_set: RubricSet | None, *, is_required: bool
) -> int:
    """Return the weighted mean of the 1-5 scores, rounded half up.

    Without any, return 0, or derive them from the bands if `is_required`.
    """
    scores = [(result.category, result.int_score) for result in categories if result.int_score]
    if not scores and is_required:
        scores = [(result.category, INT_SCORE_BY_BAND[result.score]) for result in categories]
    if not scores:
        return 0
    weights = {category.id: get_weight(category) for category in rubric_set.categories} if rubric_set else {}
    mean = compute_weighted_mean((weights.get(category, 1), score) for category, score in scores)
    return min(max(math.floor(mean + Fraction(1, 2)), 1), 5)


def _find_exceeded_limits(finding_counts: FindingCounts, **limits: int) -> Iterator[str]:
    for severity, limit in limits.items():
        if 0 <= limit < (count := getattr(finding_counts, severity)):
            yield f"{severity} findings: {count}, over the limit of {limit}"


def _find_category_failures(
    categories: Sequence[CategoryResult], category_counts: CategoryCounts, setting: str, rubric_set: RubricSet | None
) -> Iterator[str]:
    with prefix_errors("passCriteria.minCategoriesPassing"):
        required_count = category_counts.total if setting == ALL else parse_minimum_count(setting, ALL, ALL_REQUIRED)
    if has_too_few_passing([result.score for result in categories], required_count):
        yield f"categories passing: {category_counts.pass_}, under the {required_count} needed"
    if setting == ALL_REQUIRED and rubric_set is None:
        yield from (f"category {result.category} failed" for result in categories if result.score == Score.FAIL)
    elif setting in (ALL, ALL_REQUIRED) and rubric_set:
        scores = _get_worst_scores(categories)
        parts = [ScoredPart(part.id, scores.get(part.id), is_required=part.required) for part in rubric_set.categories]
        yield from (f"required category {part.name} is {part.band or 'missing'}" for part in find_failed_parts(parts))


def _find_rubric_set_failures(categories: Sequence[CategoryResult], rubric_set: RubricSet) -> Iterator[str]:
    scores = _get_worst_scores(categories)
    parts = [ScoredPart(part.id, scores.get(part.id), is_blocking=can_block(part)) for part in rubric_set.categories]
    blocking_failures = [
        f"blocking category {part.name} {'failed' if part.band else 'is missing'}" for part in find_failed_parts(parts)
    ]
    yield from blocking_failures
    if rubric_set.pass_criteria.score_thresholds and categories and not blocking_failures:
        rollup = roll_up(rubric_set, {part.id: scores[part.id] for part in rubric_set.categories if part.id in scores})
        if rollup.score == Score.FAIL:
            yield f"{rollup.points:.4g} points of 100 is below the rubric set's thresholds"


def _get_worst_scores(categories: Sequence[CategoryResult]) -> dict[str, str]:
    best_first = sorted(categories, key=lambda result: -INT_SCORE_BY_BAND[result.score])
    return {result.category: result.score for result in best_first}
