"""Several judges' rubric reports on one document, combined into one verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from streamproc.reports.enum_fields import OneOf, require_valid_choices
from streamproc.reports.errors import ReportError
from streamproc.reports.rubric.decision import CategoryCounts, FindingCounts, RubricDecision
from streamproc.reports.rubric.judges import JudgeMetadata
from streamproc.reports.rubric.report import RubricReport
from streamproc.reports.rubric.results import CategoryResult, Finding
from streamproc.reports.rubric.scores import DecisionStatus, Score, get_severity_rank
from streamproc.reports.wire import CamelModel, Int, Sparse

_STATUSES_BEST_FIRST = ("pass", "conditional", "human_review", "fail")


class AggregationMethod(StrEnum):
    MAJORITY = "majority"
    CONSERVATIVE = "conservative"
    OPTIMISTIC = "optimistic"
    UNANIMOUS = "unanimous"


class JudgeScore(CamelModel):
    judge_id: str = ""
    score: Annotated[str, OneOf(Score)] = ""


class Disagreement(CamelModel):
    category: str = ""
    scores: list[JudgeScore] = []
    unique_scores: Int = 0


class MultiJudgeResult(CamelModel):
    evaluations: list[RubricReport] = []
    judges: list[JudgeMetadata] = []
    aggregated_categories: list[CategoryResult] = []
    aggregation_method: str = ""
    agreement: float = 0
    disagreements: Sparse[list[Disagreement]] = []
    consolidated_decision: RubricDecision = Field(default_factory=RubricDecision)
    consolidated_findings: list[Finding] = []


def combine_votes(votes: Sequence[str], method: str, *, best_first: Sequence[str], undecided: str) -> str:
    """The winning vote under `method`, or `undecided` when there is no majority or no unanimity."""
    if method == AggregationMethod.CONSERVATIVE:
        return max(votes, key=best_first.index)
    if method == AggregationMethod.OPTIMISTIC:
        return min(votes, key=best_first.index)
    [(top_vote, count)] = Counter(votes).most_common(1)
    required_count = len(votes) if method == AggregationMethod.UNANIMOUS else len(votes) // 2 + 1
    return top_vote if count >= required_count else undecided


def aggregate_judges(reports: Sequence[RubricReport], method: str = AggregationMethod.MAJORITY) -> MultiJudgeResult:
    """An unknown method counts as `majority`. Raises `ReportError` for a report that is not finalized."""
    if not reports:
        return MultiJudgeResult()
    votes: defaultdict[str, list[JudgeScore]] = defaultdict(list)
    for index, report in enumerate(reports):
        require_valid_choices(report, "evaluations", index)
        if not report.decision.status:
            raise ReportError(f"evaluations[{index}]: has no decision; finalize it first")
        judge_id = report.metadata.reviewer_id or (report.judge.judge_id if report.judge else "")
        for result in report.categories:
            votes[result.category].append(JudgeScore(judge_id=judge_id, score=result.score))

    vote_counts_by_category = {
        category: Counter(vote.score for vote in category_votes) for category, category_votes in votes.items()
    }
    categories = [
        _aggregate_category(category, vote_counts, method) for category, vote_counts in vote_counts_by_category.items()
    ]
    findings = _merge_findings(finding for report in reports for finding in report.all_findings)
    majority_fractions = [
        max(vote_counts.values()) / vote_counts.total() for vote_counts in vote_counts_by_category.values()
    ]
    return MultiJudgeResult(
        evaluations=list(reports),
        judges=[report.judge for report in reports if report.judge],
        aggregated_categories=categories,
        aggregation_method=method,
        agreement=sum(majority_fractions) / len(majority_fractions) if majority_fractions and len(reports) > 1 else 1,
        disagreements=[
            Disagreement(category=category, scores=votes[category], unique_scores=len(vote_counts))
            for category, vote_counts in vote_counts_by_category.items()
            if len(vote_counts) > 1
        ],
        consolidated_decision=_consolidate_decisions(
            [report.decision for report in reports], method, categories, findings
        ),
        consolidated_findings=findings,
    )


def _aggregate_category(category: str, vote_counts: Counter[str], method: str) -> CategoryResult:
    score = combine_votes(list(vote_counts.elements()), method, best_first=list(Score), undecided=Score.PARTIAL)
    return CategoryResult(category=category, score=score, reasoning=_format_votes(vote_counts, method))


def _consolidate_decisions(
    decisions: list[RubricDecision], method: str, categories: list[CategoryResult], findings: list[Finding]
) -> RubricDecision:
    statuses = [decision.status for decision in decisions]
    status = combine_votes(statuses, method, best_first=_STATUSES_BEST_FIRST, undecided=DecisionStatus.HUMAN_REVIEW)
    conditions_met = all(decision.passed for decision in decisions if decision.status == DecisionStatus.CONDITIONAL)
    return RubricDecision(
        status=status,
        passed=status == DecisionStatus.PASS or (status == DecisionStatus.CONDITIONAL and conditions_met),
        rationale=_format_votes(Counter(statuses), method),
        finding_counts=FindingCounts.of(findings),
        category_counts=CategoryCounts.of(categories),
    )


def _merge_findings(findings: Iterable[Finding]) -> list[Finding]:
    merged: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        key = (finding.category, finding.title)
        if key not in merged or get_severity_rank(finding.severity) > get_severity_rank(merged[key].severity):
            merged[key] = finding
    return sorted(merged.values(), key=lambda finding: -get_severity_rank(finding.severity))


def _format_votes(vote_counts: Counter[str], method: str) -> str:
    return f"Votes ({method}): {', '.join(f'{count} {vote}' for vote, count in vote_counts.items())}."
