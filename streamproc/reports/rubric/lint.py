"""Checks on a rubric report: its values, and whether its decision fits its results."""

from collections.abc import Iterator

from streamproc.common.pass_rules import ALL, ALL_REQUIRED
from streamproc.reports.enum_fields import InvalidChoice, OneOf, find_invalid_choices
from streamproc.reports.errors import ReportError
from streamproc.reports.issues import Issue, LintResult
from streamproc.reports.rubric.criteria import parse_minimum_count
from streamproc.reports.rubric.decision import CategoryCounts, FindingCounts, RubricDecision
from streamproc.reports.rubric.reason_codes import reason_codes
from streamproc.reports.rubric.report import RubricReport
from streamproc.reports.rubric.results import CategoryResult, Finding
from streamproc.reports.rubric.rubric_set import RubricSet
from streamproc.reports.rubric.scores import DecisionStatus, Score, Severity


def lint_rubric(report: RubricReport, rubric_set: RubricSet | None = None) -> LintResult:
    """`rubric_set` is the one that `report` was finalized with, if any; the expected decision depends on it."""
    issues = [*_check_content(report), *_check_decision(report, rubric_set)]
    reported = {"overallDecision", *(issue.path for issue in issues)}  # it is checked against the status
    issues += [Issue.from_choice(invalid) for invalid in find_invalid_choices(report) if invalid.path not in reported]
    try:
        parse_minimum_count(report.pass_criteria.min_categories_passing, ALL, ALL_REQUIRED)
    except ReportError as error:
        issues.append(Issue(path="passCriteria.minCategoriesPassing", code="INVALID_VALUE", message=str(error)))
    return LintResult.of(issues)


def _check_content(report: RubricReport) -> Iterator[Issue]:
    yield from _check_required("metadata.document", report.metadata.document)
    yield from _check_required("reviewType", report.review_type)
    yield from _check_ranges("", report)
    for index, code in enumerate(report.blocking):
        yield from _check_reason_code(f"blocking[{index}]", code)
    for index, result in enumerate(report.categories):
        yield from _check_category(f"categories[{index}].", result)
    for index, finding in enumerate(report.findings):
        yield from _check_finding(f"findings[{index}].", finding)


def _check_category(prefix: str, result: CategoryResult) -> Iterator[Issue]:
    yield from _check_choice(f"{prefix}score", result.score, OneOf(Score))
    yield from _check_required(f"{prefix}category", result.category)
    yield from _check_ranges(prefix, result)
    for index, code in enumerate(result.reason_codes):
        yield from _check_reason_code(f"{prefix}reasonCodes[{index}]", code)
    for index, finding in enumerate(result.findings):
        yield from _check_finding(f"{prefix}findings[{index}].", finding)


def _check_finding(prefix: str, finding: Finding) -> Iterator[Issue]:
    yield from _check_choice(f"{prefix}severity", finding.severity, OneOf(Severity))
    yield from _check_required(f"{prefix}title", finding.title)
    yield from _check_reason_code(f"{prefix}code", finding.code)


def _check_decision(report: RubricReport, rubric_set: RubricSet | None) -> Iterator[Issue]:
    decision = report.decision
    yield from _check_choice("decision.status", decision.status, OneOf(DecisionStatus))
    if report.overall_decision not in ("", decision.status):
        yield _build_inconsistency_issue(
            "overallDecision", f"is {report.overall_decision!r}, but the status is {decision.status!r}"
        )
    if "category_counts" in decision.model_fields_set:
        yield from _check_counts("categoryCounts", decision.category_counts, CategoryCounts.of(report.categories))
    if "finding_counts" in decision.model_fields_set:
        yield from _check_counts("findingCounts", decision.finding_counts, FindingCounts.of(report.findings))
    yield from _check_decision_consistency(report, _compute_expected_decision(report, rubric_set))


def _check_decision_consistency(report: RubricReport, expected: RubricDecision) -> Iterator[Issue]:
    status, passed = report.decision.status, report.decision.passed
    blocked = any(finding.is_blocking for finding in report.all_findings)
    failed = any(result.score == Score.FAIL for result in report.categories)
    if status != expected.status:
        if status == DecisionStatus.PASS and blocked:
            yield _build_inconsistency_issue("decision.status", "is pass, despite a critical or high finding")
        if status == DecisionStatus.PASS and failed:
            yield _build_inconsistency_issue("decision.status", "is pass, despite a failed category")
        if status == DecisionStatus.FAIL and not (blocked or failed):
            yield _build_inconsistency_issue(
                "decision.status", "is fail, but no finding, category or criterion explains it"
            )
    is_passing_status = status in (DecisionStatus.PASS, DecisionStatus.CONDITIONAL)
    if passed != is_passing_status and (status, passed) != (expected.status, expected.passed):
        yield _build_inconsistency_issue("decision.passed", f"is {str(passed).lower()}, but the status is {status!r}")


def _compute_expected_decision(report: RubricReport, rubric_set: RubricSet | None) -> RubricDecision:
    try:
        return report.decide(rubric_set)
    except ReportError:  # the cause is reported as a separate issue
        return RubricDecision()


def _check_counts(
    key: str, stored: CategoryCounts | FindingCounts, actual: CategoryCounts | FindingCounts
) -> Iterator[Issue]:
    stored_counts = stored.to_dict()
    for name, count in actual.to_dict().items():
        if stored_counts[name] != count:
            message = f"is {stored_counts[name]}, but the report has {count}"
            yield Issue(path=f"decision.{key}.{name}", code="INCORRECT_COUNT", message=message, severity="warning")


def _check_ranges(prefix: str, scored: RubricReport | CategoryResult) -> Iterator[Issue]:
    if not 0 <= scored.int_score <= 5:
        yield Issue(path=f"{prefix}intScore", code="INVALID_INT_SCORE", message=f"{scored.int_score} is outside 1..5")
    if not 0 <= scored.confidence <= 1:
        message = f"{scored.confidence:g} is outside 0..1"
        yield Issue(path=f"{prefix}confidence", code="INVALID_CONFIDENCE", message=message)


def _check_required(path: str, value: str) -> Iterator[Issue]:
    if not value:
        yield Issue(path=path, code="REQUIRED_FIELD", message="is required")


def _check_choice(path: str, value: str, field: OneOf) -> Iterator[Issue]:
    if value not in field.values:
        yield Issue.from_choice(InvalidChoice((path,), value, field))


def _check_reason_code(path: str, code: str) -> Iterator[Issue]:
    if code and code not in reason_codes():
        message = f"{code!r} is not a standard reason code"
        yield Issue(path=path, code="UNKNOWN_REASON_CODE", message=message, severity="warning")


def _build_inconsistency_issue(path: str, message: str) -> Issue:
    return Issue(path=path, code="INCONSISTENT_DECISION", message=message, severity="warning")
