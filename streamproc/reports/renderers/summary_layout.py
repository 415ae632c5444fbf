"""The layout of a summary report."""

import json
from collections.abc import Iterator
from typing import Any

from streamproc import reports
from streamproc.reports.renderers.document_model import Badge, Block, Heading, KeyValueList, Page, Table
from streamproc.reports.renderers.values import build_badge, format_date, join_nonempty
from streamproc.reports.summary.report import AGENT_ERRORS, SummaryReport
from streamproc.reports.summary.teams import in_dependency_order


def build_summary_page(report: SummaryReport, *, with_embedded: bool) -> Page:
    outcome = (
        Badge(join_nonempty("GO", report.version, separator=" "), "good") if report.is_go else build_badge("NO-GO")
    )
    overview = [
        ("Project", report.project),
        ("Version", report.version),
        ("Target", report.target),
        ("Phase", report.phase),
        ("Date", format_date(report.generated_at)),
    ]
    blocks: list[Block] = [KeyValueList(overview)]
    custom = dict(report.embedded_reports.custom) if report.embedded_reports else {}
    errors = custom.pop(AGENT_ERRORS) if isinstance(custom.get(AGENT_ERRORS), dict) else {}
    for team in in_dependency_order(report.teams):
        blocks.append(Heading(f"{team.id} ({team.name})" if team.name else team.id, build_badge(team.decide())))
        if team.id in errors:
            blocks.append(KeyValueList([("Error", _format_value(errors[team.id]))]))
        if team.tasks:
            rows = [(task.id, build_badge(task.status), task.detail) for task in team.tasks]
            blocks.append(Table(("Task", "Status", "Detail"), rows))
    if with_embedded and report.embedded_reports:
        blocks += _build_embedded_sections(report, custom)
    return Page("SUMMARY REPORT", outcome, blocks)


def _build_embedded_sections(report: SummaryReport, custom: dict[str, Any]) -> Iterator[Block]:
    from streamproc.reports.renderers.claims_layout import build_claims_page
    from streamproc.reports.renderers.rubric_layout import build_rubric_page

    pages = [
        *((name, build_rubric_page(part)) for name, part in report.embedded(reports.RubricReport).items()),
        *((name, build_claims_page(part)) for name, part in report.embedded(reports.ClaimsReport).items()),
    ]
    yield from (page._replace(title=f"{name}: {page.title}") for name, page in pages)
    for name, content in custom.items():
        fields = content if isinstance(content, dict) else {"Value": content}
        yield Heading(name)
        yield KeyValueList([(key, _format_value(value)) for key, value in fields.items()])


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
