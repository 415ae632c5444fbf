"""A comparison as a summary report, which renders for a terminal, a pull request or a browser."""

from collections.abc import Iterator

from streamproc import reports
from streamproc.insights.comparison.results import Comparison, Side
from streamproc.insights.formatting import format_counts, format_percent


def build_release_report(comparison: Comparison) -> reports.SummaryReport:
    """A summary report has only GO and NO-GO, so NOT_ENOUGH_DATA becomes a NO-GO task whose detail explains it."""
    tasks = [
        reports.Task(id=check.name, status="NO-GO", detail=f"Not enough data. {check.detail}")
        if check.outcome == "NOT_ENOUGH_DATA"
        else reports.Task(id=check.name, status=check.outcome, detail=check.detail)
        for check in comparison.checks
    ]
    report = reports.SummaryReport(
        project="Release gate",
        version=comparison.candidate.version,
        target=f"no more than {100 * comparison.tolerance:g} points under {comparison.baseline.version}",
        phase="not enough data" if comparison.outcome == "NOT_ENOUGH_DATA" else "decided",
        teams=[reports.Team(id="checks", tasks=tasks)],
    )
    report.embed("Baseline", dict(_iterate_version_fields(comparison.baseline, comparison)))
    report.embed("Candidate", dict(_iterate_version_fields(comparison.candidate, comparison)))
    if inputs := comparison.inputs:
        for title, changes in (("Regressed inputs", inputs.regressed), ("Improved inputs", inputs.improved)):
            if changes:
                report.embed(title, {change.run_group_id: change.format_shares() for change in changes})
    return report.finalize()


def _iterate_version_fields(side: Side, comparison: Comparison) -> Iterator[tuple[str, object]]:
    yield f"{comparison.by.capitalize()} version", side.version
    yield "Traces", side.figures.traces if side.figures else 0
    if statistics := side.figures:
        if comparison.application:
            yield "Application", comparison.application
        yield "Policy", comparison.policy_label or comparison.policy_id or "-"
        if side.compared_rate is not None:
            yield "Compared rate", f"{side.compared_rate:.1%}"
        yield "Pass rate", format_percent(statistics.pass_rate)
        yield "Gate pass rate", format_percent(statistics.gate_pass_rate)
        yield "Judged", statistics.judged
        yield "Waiting", statistics.waiting
        yield "Statuses", format_counts(statistics.status_counts)
        yield "Gate failures", format_counts(statistics.gate_failures)
        yield "Other reasons", format_counts(statistics.reasons)
