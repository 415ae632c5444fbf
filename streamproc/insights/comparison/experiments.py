"""Selects and compares the runs of experiments."""

from streamproc.core.contracts.records import DecisionDict
from streamproc.core.contribution import build_contribution, get_utc_hour
from streamproc.core.experiments import is_experiment
from streamproc.insights.comparison.paired import compare_inputs
from streamproc.insights.comparison.required_cases import check_required_cases, find_required_case_ids
from streamproc.insights.comparison.results import ComparisonOptions, Measurement
from streamproc.insights.comparison.selection import PolicyMismatch, format_names
from streamproc.insights.group_runs import GroupRuns
from streamproc.insights.scope import Scope, group_buckets
from streamproc.insights.statistics.summary_statistics import Figures
from streamproc.store import Bucket, InvalidQuery, Store


def select_suite(store: Store, scope: Scope, options: ComparisonOptions) -> str | None:
    """Return the application of the suite that both versions ran, or else that of `scope`."""
    if scope.application is not None and not is_experiment(scope.application):
        return scope.application
    first_hour, last_hour = scope.hours
    buckets = [
        bucket
        for bucket in store.aggregates.get_daily_totals(first_hour[:10], last_hour[:10])
        if is_experiment(bucket.application)
        and scope.model_copy(update={"application": scope.application or bucket.application}).covers(*bucket.series)
    ]
    by_side = group_buckets(buckets, lambda bucket: (bucket.application, options.get_version(bucket)))
    suites = [name for name, version in by_side if version == options.baseline and (name, options.candidate) in by_side]
    if len(suites) > 1:
        raise InvalidQuery(f"both versions ran several suites: choose one of {format_names(suites)} with --application")
    if not suites:
        return scope.application
    before, after = ({bucket.policy_id for bucket in by_side[suites[0], version]} for version in options[:2])
    if before.isdisjoint(after):
        raise PolicyMismatch(
            f"{options.baseline!r} ran under the policy {format_names(before)} and {options.candidate!r} under "
            f"{format_names(after)}; run `streamproc experiment` for both with one policy"
        )
    return suites[0]


def compare_suite(
    store: Store, scope: Scope, buckets: list[Bucket], options: ComparisonOptions, statistics: tuple[Figures, Figures]
) -> Measurement:
    """Check the required cases one by one, and compare the other cases statistically."""
    runs = _read_runs(store, scope, buckets)
    required_ids = find_required_case_ids(runs, options)
    entries = sorted(_build_entry(run) for run in runs if run["run_group_id"] not in required_ids)
    measurement = (
        compare_inputs(entries, options, *statistics) if entries or not required_ids else Measurement([], "paired")
    )
    if required_ids:
        check = check_required_cases([run for run in runs if run["run_group_id"] in required_ids], options)
        has_no_regression = (
            measurement.inputs and measurement.inputs.compared and not measurement.inputs.regressed_count
        )
        if check.outcome == "GO" and has_no_regression and measurement.checks[0].outcome == "NOT_ENOUGH_DATA":
            check.detail += " For a verdict on the required cases alone, run them as a separate suite."
        measurement.checks.insert(0 if check.outcome == "NO-GO" else len(measurement.checks), check)
    return measurement


def _read_runs(store: Store, scope: Scope, buckets: list[Bucket]) -> list[DecisionDict]:
    first_hour, last_hour = scope.hours
    series = {bucket.series for bucket in buckets}
    return [
        run
        for application, prompt_version in {(bucket.application, bucket.prompt_version) for bucket in buckets}
        for run in store.experiments.list_runs(application, prompt_version)
        if first_hour <= get_utc_hour(run["timestamp"]) <= last_hour
        and (run["policy_id"], prompt_version, run["model_version"], application) in series
    ]


def _build_entry(decision: DecisionDict) -> GroupRuns:
    run = build_contribution(decision)
    has_passed = run.status == "PASS"
    return GroupRuns(
        run_group_id=run.run_group_id,
        policy_id=decision["policy_id"],
        application=run.application,
        prompt_version=run.prompt_version,
        model_version=run.model_version,
        last_hour=run.hour,
        run_count=1,
        gate_passed=int(run.gates_passed),
        unjudged=int(run.status == "UNJUDGED"),
        passed=int(has_passed),
        judge_passed=has_passed + run.prereview_pass_delta,
        is_fully_sampled=run.sample_rate == 1,
    )
