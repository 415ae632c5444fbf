"""The layout of a rubric report."""

from collections.abc import Iterator

from streamproc.reports.errors import ReportError
from streamproc.reports.renderers.document_model import (
    Badge,
    Block,
    Entry,
    Heading,
    KeyValue,
    KeyValueList,
    Page,
    Table,
)
from streamproc.reports.renderers.values import build_badge, format_date, format_number, join_nonempty
from streamproc.reports.rubric.decision import CategoryCounts, FindingCounts
from streamproc.reports.rubric.judges import JudgeMetadata
from streamproc.reports.rubric.report import RubricReport
from streamproc.reports.rubric.results import CategoryResult, Finding
from streamproc.reports.rubric.scores import INT_SCORE_LABELS, get_severity_rank


def build_rubric_page(report: RubricReport) -> Page:
    outcome = build_badge(report.decision.status, "not finalized")
    if report.decision.status == "conditional":
        passed = report.decision.passed
        outcome = Badge("CONDITIONAL PASS", "caution") if passed else Badge("CONDITIONAL, NOT PASSED", "bad")
    title = join_nonempty(report.review_type.upper(), "EVALUATION", separator=" ")
    sections = [
        *_build_categories_section(report),
        *_build_findings_section(report),
        *_build_coverage_section(report),
        *_build_next_steps_section(report),
    ]
    return Page(title, outcome, [KeyValueList(_build_overview(report)), *sections])


def _build_overview(report: RubricReport) -> list[KeyValue]:
    metadata = report.metadata
    return [
        ("Document", join_nonempty(metadata.document, metadata.document_version, separator=" ")),
        ("Title", metadata.document_title),
        ("Date", format_date(metadata.generated_at)),
        ("Rubric", join_nonempty(report.rubric_id, report.rubric_version, separator=" ")),
        ("Judge", _format_judge(report.judge) if report.judge else metadata.reviewer_id),
        ("Decision", report.decision.rationale),
        ("Score", f"{report.int_score}/5 {INT_SCORE_LABELS.get(report.int_score, '')}" if report.int_score else ""),
        ("Confidence", _format_percent(report.confidence)),
        ("Human review", "needed" if report.needs_human_review() else ""),
        ("Categories", str(CategoryCounts.of(report.categories))),
        ("Findings", str(FindingCounts.of(report.all_findings))),
        ("Blocking", join_nonempty(*report.blocking)),
    ]


def _format_judge(judge: JudgeMetadata) -> str:
    names = (judge.model, judge.model_provider, judge.check_id, judge.reviewer_name or judge.reviewer_id)
    return f"{join_nonempty(*names) or judge.judge_id} ({judge.method or 'semantic'})"


def _build_categories_section(report: RubricReport) -> Iterator[Block]:
    if not report.categories:
        return
    yield Heading("Categories")
    yield Table(
        ("Category", "Result", "Score", "Confidence", "Reasoning"),
        [
            (
                result.category,
                build_badge(result.score),
                _format_score(result),
                _format_percent(result.confidence),
                result.reasoning,
            )
            for result in report.categories
        ],
    )
    for result in report.categories:
        fields: list[KeyValue] = [("Evidence", quote) for quote in result.evidence]
        fields += [("Reason", code) for code in result.reason_codes]
        if checklist := result.checklist_results:
            fields += [
                ("Present", join_nonempty(*checklist.required_present, *checklist.optional_present)),
                ("Missing", join_nonempty(*checklist.required_missing)),
                ("Could add", join_nonempty(*checklist.optional_missing)),
            ]
        if fields:
            yield Entry(result.category, build_badge(result.score), fields)


def _format_score(result: CategoryResult) -> str:
    if result.numeric_score is None and not result.int_score:
        return ""
    return (
        f"{format_number(result.rating)}/5" if result.rating <= 5 else format_number(result.rating)
    )  # a longer Likert scale


def _build_findings_section(report: RubricReport) -> Iterator[Block]:
    if findings := report.all_findings:
        yield Heading("Findings")
        yield from map(_build_finding_entry, sorted(findings, key=lambda finding: -get_severity_rank(finding.severity)))


def _build_finding_entry(finding: Finding) -> Entry:
    fields = [
        ("Category", finding.category),
        ("Code", finding.code),
        ("Location", finding.location),
        ("Details", finding.description),
        ("Evidence", finding.evidence),
        ("Recommendation", finding.recommendation or finding.repair_prompt),
        ("Owner", finding.owner),
        ("Effort", finding.effort),
    ]
    return Entry(finding.title or finding.id, build_badge(finding.severity), fields)


def _build_coverage_section(report: RubricReport) -> Iterator[Block]:
    try:
        coverage = report.coverage
    except ReportError:  # extensions are free-form, so another tool may store a different value under that name
        return
    if coverage:
        yield Heading(f"Coverage: {coverage.overall}%")
        rows = [
            (name, f"{section.complete}/{section.total}", f"{section.percentage}%", join_nonempty(*section.missing))
            for name, section in coverage.sections.items()
        ]
        yield Table(("Section", "Complete", "Share", "Missing"), rows)


def _build_next_steps_section(report: RubricReport) -> Iterator[Block]:
    steps = report.next_steps
    fields: list[KeyValue] = [
        *(("Now", step.action) for step in steps.immediate if step.action),
        *(("Recommended", step.action) for step in steps.recommended if step.action),
    ]
    if fields or steps.rerun_command:
        yield Heading("Next steps")
        yield KeyValueList([*fields, ("Run again", steps.rerun_command)])


def _format_percent(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction else ""
