"""The outcome of each input under each version, read from the run groups."""

from collections.abc import Iterator
from math import isclose
from typing import NamedTuple

from streamproc.core.contracts.records import RunGroupDict, VersionRunsDict
from streamproc.insights.scope import Scope
from streamproc.store import Store


class GroupRuns(NamedTuple):
    """The decided runs of one run group with one application, prompt version and model version."""

    run_group_id: str
    policy_id: str
    application: str
    prompt_version: str
    model_version: str
    last_hour: str
    run_count: int
    gate_passed: int
    unjudged: int
    passed: int
    judge_passed: int
    """`passed` before any review."""
    is_fully_sampled: bool
    """Every run had a sample rate of 1, as a run that failed a gate always has."""


def iterate_group_runs(store: Store, scope: Scope) -> Iterator[GroupRuns]:
    """Yield the entries whose latest run is in `scope`, of the groups that have a verdict or several versions.

    The entries of one group are consecutive. The cost is linear in the number of stored groups.
    """
    first_hour, last_hour = scope.hours
    # The index is ordered by time of update, which says nothing about the traces' timestamps.
    all_time = scope.model_copy(update={"since": None, "until": None})
    for group in store.aggregates.scan_run_groups(all_time, "all").iterate_records():
        for version in group["versions"]:
            runs = _build_group_runs(group, version)
            is_covered = scope.covers(runs.policy_id, runs.prompt_version, runs.model_version, runs.application)
            if is_covered and runs.run_count > 0 and first_hour <= runs.last_hour <= last_hour:
                yield runs


def _build_group_runs(group: RunGroupDict, version: VersionRunsDict) -> GroupRuns:
    passed, unjudged = (version["status_counts"].get(status, 0) for status in ("PASS", "UNJUDGED"))
    # A weight is at least 1, so the weights sum to the verdict count only if all of them are 1.
    has_unit_weights = isclose(version["judged_weight"], version["gate_passed"] - unjudged, abs_tol=1e-6)
    return GroupRuns(
        run_group_id=group["run_group_id"],
        policy_id=group["policy_id"],
        application=version.get("application", ""),
        prompt_version=version["prompt_version"],
        model_version=version["model_version"],
        last_hour=version["last_hour"],
        run_count=version["count"],
        gate_passed=version["gate_passed"],
        unjudged=unjudged,
        passed=passed,
        judge_passed=passed + version.get("prereview_pass_delta", 0),
        is_fully_sampled=has_unit_weights and unjudged == version.get("missing_verdicts", 0),
    )
