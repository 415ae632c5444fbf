"""Lists the stored experiments, and reads the result of one."""

from collections import defaultdict

from streamproc.core.contracts.records import DecisionDict
from streamproc.core.contribution import build_contribution
from streamproc.core.experiments import is_experiment
from streamproc.experiments.results import ExperimentResult, read_result
from streamproc.insights.scope import EVERYTHING, group_buckets
from streamproc.store import InvalidQuery, NotFound, Store

_MAX_TIMED_VERSIONS = 200  # older ones are ordered by their day alone


def list_suite_versions(store: Store) -> dict[str, list[str]]:
    """Return the prompt versions by suite application. Both are in the order of their runs, latest first."""
    first_hour, last_hour = EVERYTHING.hours
    buckets = store.aggregates.get_daily_totals(first_hour[:10], last_hour[:10])
    groups = group_buckets(
        (bucket for bucket in buckets if is_experiment(bucket.application)),
        lambda bucket: (bucket.application, bucket.prompt_version),
    )
    times = {key: max(bucket.period for bucket in group) for key, group in groups.items()}
    times |= store.experiments.get_run_times(sorted(times, key=times.__getitem__)[-_MAX_TIMED_VERSIONS:])
    versions = defaultdict(list)
    for application, version in sorted(times, key=times.__getitem__, reverse=True):
        versions[application].append(version)
    return dict(versions)


def read_stored_result(
    store: Store, application: str, version: str, baseline: str | None, tolerance: float
) -> ExperimentResult:
    """Raises `NotFound`, or `InvalidQuery` if the versions cannot be compared."""
    decisions = sorted(store.experiments.list_runs(application, version), key=lambda run: run["run_group_id"])
    if not decisions:
        raise NotFound(f"{version!r:.300} has no runs in {application!r:.300}")
    gates_only = _is_gates_only(decisions)
    if baseline is not None and not gates_only and _is_gates_only(store.experiments.list_runs(application, baseline)):
        if any(build_contribution(decision).gates_passed for decision in decisions):
            raise InvalidQuery(f"the baseline {baseline!r:.300} ran with gates only; run it again with the judge")
        gates_only = True  # no run reached the judge, with or without that option
    return read_result(store, application, decisions, baseline, tolerance, gates_only)


def _is_gates_only(decisions: list[DecisionDict]) -> bool:
    return any(decision["sample_rate"] < 1 for decision in decisions)
