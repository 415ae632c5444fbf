"""Checks on a summary report: its statuses agree at every level, and its dependencies can be ordered."""

from collections.abc import Iterator

from streamproc.reports.enum_fields import find_invalid_choices
from streamproc.reports.errors import ReportError
from streamproc.reports.issues import Issue, LintResult
from streamproc.reports.summary.report import SummaryReport
from streamproc.reports.summary.teams import Status, get_worst_status, in_dependency_order


def lint_summary(report: SummaryReport) -> LintResult:
    invalid = [Issue.from_choice(choice) for choice in find_invalid_choices(report)]
    return LintResult.of([*_check_structure(report), *(invalid or _check_statuses(report))])


def _check_structure(report: SummaryReport) -> Iterator[Issue]:
    if not report.project:
        yield Issue(path="project", code="REQUIRED_FIELD", message="is required")
    team_ids = {team.id for team in report.teams}
    for index, team in enumerate(report.teams):
        if not team.id:
            yield Issue(path=f"teams[{index}].id", code="REQUIRED_FIELD", message="is required")
        for dependency_index, name in enumerate(team.depends_on):
            if name not in team_ids:
                path = f"teams[{index}].depends_on[{dependency_index}]"
                yield Issue(path=path, code="UNKNOWN_DEPENDENCY", message=f"{name!r} is no team", severity="warning")
    try:
        in_dependency_order(report.teams)
    except ReportError as error:
        yield Issue(path="teams", code="INVALID_DEPENDENCIES", message=str(error))


def _check_statuses(report: SummaryReport) -> Iterator[Issue]:
    for index, team in enumerate(report.teams):
        agent_failed = team.agent_id and team.status == Status.NO_GO  # it can crash after its tasks pass
        if team.tasks and not agent_failed:
            actual = get_worst_status(task.status for task in team.tasks)
            yield from _check_status_matches(f"teams[{index}].status", team.status, actual, "tasks")
    overall = get_worst_status(team.decide() for team in report.teams)
    yield from _check_status_matches("status", report.status, overall, "teams")
    if overall == Status.SKIP:
        yield Issue(path="teams", code="NOTHING_RAN", message="no task ran, so this is not a GO", severity="warning")


def _check_status_matches(path: str, stored_status: str, actual: Status, parts: str) -> Iterator[Issue]:
    if stored_status not in ("", actual):
        yield Issue(
            path=path, code="INCONSISTENT_STATUS", message=f"is {stored_status}, but its {parts} make it {actual}"
        )
