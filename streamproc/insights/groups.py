"""Run groups: how the runs of one input vary."""

from collections import Counter
from dataclasses import replace
from typing import Any

from streamproc.common.result_model import Result
from streamproc.core.aggregation.run_group import is_unstable
from streamproc.core.contracts.aggregates import RunGroup
from streamproc.core.contracts.records import RunGroupDict
from streamproc.insights.decisions import DecisionSummary, summarize_decision
from streamproc.insights.scope import EVERYTHING, Scope
from streamproc.store import NotFound, Store, get_current_decisions

_MAX_LISTED_RUNS = 100


class RunGroupPage(Result):
    groups: list[RunGroup]
    next_cursor: str | None
    """None at the end. A page can be short, even empty, and still have a next."""


class RunGroupDetail(Result):
    group: RunGroup
    runs: list[DecisionSummary]
    """Up to 100 of the runs that have a verdict, newest first."""


def list_run_groups(
    store: Store, scope: Scope = EVERYTHING, *, unstable_only: bool = True, limit: int = 50, cursor: str | None = None
) -> RunGroupPage:
    """List the groups with two or more verdicts, by hour of last update. The scope's times apply to that hour.

    A group's counts and `unstable` cover only its versions in `scope`.
    """
    scan = store.aggregates.scan_run_groups(scope, "unstable" if unstable_only else "repeated")

    def load_scoped_groups(pointers: list[Any]) -> list[RunGroupDict]:
        groups = (_restrict_group(group, scope) for group in scan.load_records(pointers))
        return [group for group in groups if group["unstable"] or not unstable_only]

    page = replace(scan, load_records=load_scoped_groups).fetch_page(limit, cursor)
    return RunGroupPage(groups=list(map(RunGroup.model_validate, page.records)), next_cursor=page.next_cursor)


def run_group(store: Store, run_group_id: str, policy_id: str) -> RunGroupDetail:
    """Raises `NotFound`."""
    group = store.aggregates.get_run_group(run_group_id, policy_id)
    if group is None:
        raise NotFound(f"no run group {run_group_id!r:.300} is stored under the policy {policy_id!r:.300}")
    trace_ids = store.aggregates.list_run_trace_ids(run_group_id, policy_id, _MAX_LISTED_RUNS)
    histories = store.decisions.get_histories(trace_ids).values()
    current = (get_current_decisions(history).get(policy_id) for history in histories)
    runs = [
        summarize_decision(decision) for decision in current if decision and decision["run_group_id"] == run_group_id
    ]
    return RunGroupDetail(group=RunGroup.model_validate(group), runs=runs)


def _restrict_group(group: RunGroupDict, scope: Scope) -> RunGroupDict:
    versions = [
        runs
        for runs in group["versions"]
        if scope.covers(group["policy_id"], runs["prompt_version"], runs["model_version"], runs.get("application", ""))
    ]
    if len(versions) == len(group["versions"]):
        return group
    return group | {
        "versions": versions,
        "count": sum(runs["count"] for runs in versions),
        "status_counts": dict(sum((Counter(runs["status_counts"]) for runs in versions), Counter[str]())),
        "unstable": any(map(is_unstable, versions)),
    }
