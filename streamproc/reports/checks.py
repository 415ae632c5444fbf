"""Whether a report of any type is valid, and whether it passes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamproc import reports
from streamproc.reports.enum_fields import require_valid_choices
from streamproc.reports.loading import Report

if TYPE_CHECKING:
    from streamproc.reports.claims.decision import ClaimsDecision
    from streamproc.reports.rubric.decision import RubricDecision
    from streamproc.reports.summary.report import SummaryReport


@dataclass(frozen=True)
class Outcome:
    """Truthy if the report passes. `str()` gives the reason in one line."""

    passed: bool
    reason: str

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.reason


def check(report: Report, rubric_set: "reports.RubricSet | None" = None) -> Outcome:
    """A rubric or claims report passes only if its stored decision and a recomputed one both do.

    `rubric_set` is the one that it was finalized with, if any. Raises `ReportError` if no decision can be made.
    """
    if report.kind == "summary":
        return _check_summary(report)
    if report.kind == "claims":
        return _compare_decisions(report.decision, report.decide())
    outcome = _compare_decisions(report.decision, report.decide(rubric_set))
    if report.decision.passed and not outcome and report.rubric_id and rubric_set is None:
        return Outcome(False, f"{outcome} Checked without its rubric set, {report.rubric_id}.")
    return outcome


def validate(document: "Report | reports.RubricSet") -> None:
    """Raises `ReportError` for an invalid enumerated value, or anything else from which no decision can be made."""
    if document.kind == "rubric set":
        for issue in reports.lint_rubric_set(document).issues:
            if issue.severity == "error":
                raise reports.ReportError(f"{issue.path}: {issue.message}")
    else:
        require_valid_choices(document)
        document.decide()


def _check_summary(report: "SummaryReport") -> Outcome:
    status = report.decide()
    if status == "SKIP":
        return Outcome(False, "NO-GO: nothing ran")
    team_ids = ", ".join(team.id for team in report.teams if team.decide() == status)
    if status == "NO-GO":
        return Outcome(False, f"NO-GO: {f'blocked by {team_ids}' if team_ids else 'the report says so'}")
    return Outcome(True, f"GO: with warnings from {team_ids}" if status == "WARN" else "GO: no check failed")


def _compare_decisions(
    stored: "RubricDecision | ClaimsDecision", recomputed: "RubricDecision | ClaimsDecision"
) -> Outcome:
    if not stored.status:
        return Outcome(False, f"FAILED: the report has no decision; finalizing would give {recomputed.status}")
    if not stored.passed or stored.status not in ("pass", "conditional"):
        return Outcome(False, f"FAILED ({stored.status}): {stored.rationale or recomputed.rationale}")
    if not recomputed.passed:
        return Outcome(False, f"FAILED (stored as {stored.status}, but {recomputed.status}): {recomputed.rationale}")
    return Outcome(True, f"PASSED ({recomputed.status}): {recomputed.rationale}")
