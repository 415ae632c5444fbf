"""Selects both versions' totals, runs the live or the paired comparison, and combines its checks into an outcome."""

from collections.abc import Iterable, Iterator

from streamproc.core.experiments import is_experiment
from streamproc.insights.comparison.cells import read_cells
from streamproc.insights.comparison.checks import build_undecided_check
from streamproc.insights.comparison.experiments import compare_suite, select_suite
from streamproc.insights.comparison.live import compare_live_traffic
from streamproc.insights.comparison.paired import compare_inputs, suggest_pairing
from streamproc.insights.comparison.results import (
    MAX_WITHOUT_VERDICT,
    TOLERANCE,
    Check,
    CompareBy,
    Comparison,
    ComparisonOptions,
    Measurement,
    Side,
)
from streamproc.insights.comparison.selection import (
    filter_latest_series,
    format_names,
    select_application,
    select_policy,
)
from streamproc.insights.group_runs import iterate_group_runs
from streamproc.insights.policies import describe_policies
from streamproc.insights.scope import EVERYTHING, Scope, group_buckets, read_totals, sum_buckets
from streamproc.insights.statistics.sequential_test import Outcome
from streamproc.insights.statistics.summary_statistics import Figures, compute_statistics
from streamproc.store import Bucket, InvalidQuery, Store


def compare(
    store: Store,
    baseline: str,
    candidate: str,
    scope: Scope = EVERYTHING,
    *,
    by: CompareBy = "prompt",
    paired: bool = False,
    tolerance: float = TOLERANCE,
    max_without_verdict: float = MAX_WITHOUT_VERDICT,
    gates_only: bool = False,
) -> Comparison:
    """`tolerance` and `max_without_verdict` are fractions. The field of `scope` that `by` names is ignored.

    Raises `PolicyMismatch`, or `InvalidQuery` if the versions occur in several applications.
    """
    options = ComparisonOptions(baseline, candidate, by, tolerance, max_without_verdict, gates_only)
    _validate_options(options)
    scope = scope.model_copy(update={f"{by}_version": None})
    if paired or is_experiment(scope.application):
        scope = scope.model_copy(update={"application": select_suite(store, scope, options)})
    by_version = group_buckets(read_totals(store, scope), options.get_version)
    sides = [by_version.get(version, []) for version in (baseline, candidate)]
    # The application and the policy of a lost run may be unknown, so those do not select either.
    traced = [
        [bucket for bucket in side if bucket.totals.get("traces") or bucket.totals.get("waiting")] for side in sides
    ]
    if not all(traced):
        missing_version = candidate if traced[0] else baseline
        check = _report_missing_version(missing_version, by_version.keys() - {missing_version})
        statistics = [_compute_side_statistics(filter_latest_series(side)) for side in sides]
        return _build_comparison(Measurement([check]), statistics, scope, options, None)
    policy_id = select_policy(traced[0], traced[1], scope, options)
    other_policies = {bucket.policy_id for bucket in traced[1]} - {policy_id}
    application = select_application([bucket for side in traced for bucket in side if bucket.policy_id == policy_id])
    scope = scope.model_copy(update={"policy_id": policy_id, "application": application})
    sides = [[bucket for bucket in side if scope.covers(*bucket.series)] for side in sides]
    totals = [sum_buckets(side) for side in sides]
    before, after = map(compute_statistics, totals)
    if is_experiment(application):
        measurement = compare_suite(store, scope, sides[0] + sides[1], options, (before, after))
    elif paired:
        measurement = compare_inputs(iterate_group_runs(store, scope), options, before, after)
    else:
        measurement = _compare_live(store, scope, options, sides)
        measurement.checks.extend(suggest_pairing(totals[0], totals[1], options))
    policy = describe_policies(store, scope)[policy_id]
    measurement.checks.extend(_iterate_policy_warnings(other_policies, policy.note))
    return _build_comparison(measurement, [before, after], scope, options, policy.label)


def _validate_options(options: ComparisonOptions) -> None:
    tolerance, limit = options.tolerance, options.max_without_verdict
    if options.by not in ("prompt", "model"):
        raise InvalidQuery(f"by must be 'prompt' or 'model', got {options.by!r:.40}")
    if options.baseline == options.candidate:
        raise InvalidQuery("the baseline and the candidate are the same version")
    if not 0 <= tolerance < 1:
        raise InvalidQuery(f"tolerance must be in [0, 1), got {tolerance:g} ({100 * tolerance:g}%)")
    if not 0 <= limit <= 1:
        raise InvalidQuery(f"max_without_verdict must be in [0, 1], got {limit:g} ({100 * limit:g}%)")


def _compare_live(store: Store, scope: Scope, options: ComparisonOptions, sides: list[list[Bucket]]) -> Measurement:
    cells = read_cells(store, scope, options, sides)
    for version, side in ((options.baseline, cells.baseline), (options.candidate, cells.candidate)):
        if sum(cell.traces for cell in side) <= 0:
            return Measurement([_report_missing_version(version, ())])
    return compare_live_traffic(cells, options)


def _report_missing_version(version: str, existing_versions: Iterable[str]) -> Check:
    names = format_names(existing_versions)
    return build_undecided_check(
        f"There are no traces of {version!r} yet." + (f" There are traces of {names}." if names else "")
    )


def _iterate_policy_warnings(other_policies: set[str], judge_note: str | None) -> Iterator[Check]:
    if other_policies:
        detail = f"The candidate's traces under other policies are left out: {', '.join(sorted(other_policies))}."
        yield Check(name="same-policy", outcome="WARN", detail=detail)
    if judge_note:
        yield Check(name="same-judge", outcome="WARN", detail=judge_note)


def _compute_side_statistics(buckets: list[Bucket]) -> Figures | None:
    return compute_statistics(sum_buckets(buckets)) if buckets else None


def _build_comparison(
    measurement: Measurement,
    statistics: Iterable[Figures | None],
    scope: Scope,
    options: ComparisonOptions,
    policy_label: str | None,
) -> Comparison:
    outcome, summary = _combine_checks(measurement.checks)
    baseline, candidate = (
        Side(
            version=version,
            prompt_version=version if options.by == "prompt" else scope.prompt_version,
            figures=figures,
            compared_rate=rate,
        )
        for version, figures, rate in zip(
            (options.baseline, options.candidate), statistics, measurement.rates, strict=True
        )
    )
    return Comparison(
        outcome=outcome,
        summary=summary,
        change=measurement.change,
        baseline=baseline,
        candidate=candidate,
        by=options.by,
        method=measurement.method,
        first_hour=measurement.hours[0],
        last_hour=measurement.hours[1],
        inputs=measurement.inputs,
        application=scope.application,
        policy_id=scope.policy_id,
        policy_label=policy_label,
        tolerance=options.tolerance,
        gates_only=options.gates_only,
        checks=measurement.checks,
    )


def _combine_checks(checks: list[Check]) -> tuple[Outcome, str]:
    """The first check compares the rates, or is that of the required cases. The others can only withhold GO."""
    rate_check = checks[0]
    if rate_check.outcome != "GO":
        return "NO-GO" if rate_check.outcome == "NO-GO" else "NOT_ENOUGH_DATA", rate_check.detail
    for check in checks:
        if check.outcome == "NOT_ENOUGH_DATA":
            comparison = rate_check.detail.rpartition(": a drop")[0]
            return "NOT_ENOUGH_DATA", f"{comparison}, but GO is withheld: {check.detail}"
    return "GO", rate_check.detail
