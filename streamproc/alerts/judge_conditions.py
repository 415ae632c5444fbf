"""Finds the start and the end of a paused judge and of a spent budget in the judge workers' usage reports.

A worker that has just restarted knows of neither, so an alert ends only on evidence that its cause is gone.
"""

from collections.abc import Iterator, Sequence

from streamproc.alerts.webhook import AlertChange, AlertStates
from streamproc.quota.budget import SECONDS_PER_DAY
from streamproc.quota.usage_registry import UsageReport
from streamproc.store import AlertState

JUDGE_PAUSED, BUDGET_SPENT = "judge_paused", "budget_spent"
_END_OF_DAY_S = 600
"""Automatic sampling aims to spend the budget as the day ends, which is no cause for an alert."""


def find_judge_changes(reports: Sequence[UsageReport], now_s: float, states: AlertStates) -> Iterator[AlertChange]:
    """`reports` has each running judge worker's latest report."""
    yield from _find_pause_change(reports, states.get((JUDGE_PAUSED, ""), AlertState(JUDGE_PAUSED)))
    today = [report for report in reports if report.day == now_s // SECONDS_PER_DAY and report.budget_usd is not None]
    if today:
        yield from _find_budget_change(today, now_s, states.get((BUDGET_SPENT, ""), AlertState(BUDGET_SPENT)))


def _find_pause_change(reports: Sequence[UsageReport], state: AlertState) -> Iterator[AlertChange]:
    models = sorted({model for report in reports for model in report.paused_models})
    if models and not state.is_active:
        message = (
            f"Judging is paused: calls to {', '.join(models)} are rejected or failing. Jobs wait. "
            "The judge's log has the cause."
        )
        yield state.toggle_activity(), message
    elif state.is_active and not models and any(report.is_answered for report in reports):
        yield state.toggle_activity(), "Resolved: judging has resumed."


def _find_budget_change(reports: Sequence[UsageReport], now_s: float, state: AlertState) -> Iterator[AlertChange]:
    episodes = {f"{report.day}#{report.budget_usd}": report for report in reports}
    spent = next((report for report in reports if report.is_budget_spent), None)
    if state.is_active:
        is_new_day = not state.episode.startswith(f"{reports[0].day}#")
        if is_new_day or not (spent or state.episode in episodes):
            yield state.toggle_activity(), "Resolved: the judge has budget again."
    elif spent and now_s % SECONDS_PER_DAY < SECONDS_PER_DAY - _END_OF_DAY_S:
        message = (
            f"The judge's daily budget of ${spent.budget_usd:,.2f} is spent. Traces end UNJUDGED until 00:00 UTC, "
            "or until STREAMPROC_JUDGE_DAILY_BUDGET_USD is raised."
        )
        yield state.toggle_activity(f"{spent.day}#{spent.budget_usd}"), message
