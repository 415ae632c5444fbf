"""Explains a change in pass rate between two versions or two periods."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from math import hypot

from streamproc.archive.queries.current_rows import split_into_shards
from streamproc.archive.queries.filters import RowFilter
from streamproc.archive.queries.literals import check_value
from streamproc.archive.queries.lookup import iterate_matches
from streamproc.archive.queries.slice_bins import ALL_TRACES, REASON, read_slice_bins, select_metadata_keys
from streamproc.insights.archive_access import AGGREGATION_SLOTS, query_archive
from streamproc.insights.comparison.results import CompareBy
from streamproc.insights.explanation.causes import RATE_ESTIMATORS, Sides, find_causes, select_measure
from streamproc.insights.explanation.results import MEASURE_NAMES, Cause, ExplainedSide, Explanation
from streamproc.insights.explanation.sides import SidePair, select_series, split_by_time, split_by_version
from streamproc.insights.scope import EVERYTHING, Scope
from streamproc.insights.statistics.binned_rates import BinSums
from streamproc.insights.statistics.confidence_intervals import Estimate
from streamproc.store import InvalidQuery, Store

MAX_CAUSES = 5
EXAMPLE_COUNT = 3


def explain_change(
    store: Store,
    scope: Scope = EVERYTHING,
    *,
    baseline: str | None = None,
    candidate: str | None = None,
    by: CompareBy = "prompt",
    where: Sequence[str] = (),
) -> Explanation:
    """Compare two versions, or without them the traces from `scope.since` with those before."""
    with AGGREGATION_SLOTS, query_archive(store, "explain", scope, where) as row_filter:
        if any(key in ("status", "reason") for key, _ in row_filter.terms):
            raise InvalidQuery("where: explain cannot filter by status or reason, which are what it explains")
        if baseline is not None and candidate is not None:
            check_value("baseline", baseline)
            check_value("candidate", candidate)
            sides = split_by_version(row_filter, baseline, candidate, by)
        elif baseline is None and candidate is None:
            sides = split_by_time(row_filter, scope)
        else:
            raise InvalidQuery("explain needs both a baseline and a candidate version, or neither")
        shards = split_into_shards(sides.row_filter)
        policy_id, application = select_series(sides)
        series_terms = [("policy_id", policy_id), ("application", application)]
        keys = select_metadata_keys(sides.row_filter.add_terms(series_terms), sides.is_candidate)
        slices = _read_slices([shard.add_terms(series_terms) for shard in shards], sides, keys.selected)
        overall = slices.pop((ALL_TRACES, ""), None)
        if overall is None or not all(any(side.traces) for side in overall):
            raise InvalidQuery("a side has no archived trace whose latest content matches")
        findings, slice_count = find_causes(overall, slices)
        causes = [cause for cause in findings if cause.key != REASON][:MAX_CAUSES]
        reasons = [cause for cause in findings if cause.key == REASON][:MAX_CAUSES]
        for cause in causes + reasons:
            # From the side on which the slice is larger, or else on which it does worse.
            is_candidate = (cause.candidate > cause.baseline) == (cause.measure == "share")
            side_scope = scope.model_copy(update=(sides.candidate if is_candidate else sides.baseline).scope_fields)
            with query_archive(store, "explain", side_scope, where) as side_filter:
                cause.examples = _find_examples(side_filter.add_terms(series_terms), cause)
    measure = select_measure(overall)
    before, after = (RATE_ESTIMATORS[measure](side).compute_interval() for side in overall)
    change = _subtract_estimates(before, after)
    baseline_side, candidate_side = (
        ExplainedSide(label=side.label, traces=round(sum(sums.traces)), judged=round(sum(sums.judged)), rate=rate.value)
        for side, sums, rate in zip(sides[:2], overall, (before, after), strict=True)
    )
    return Explanation(
        summary=f"{_describe_change(MEASURE_NAMES[measure], before, after, change)} "
        + _describe_findings(causes, reasons, slice_count),
        policy_id=policy_id,
        application=application,
        measure=measure,
        baseline=baseline_side,
        candidate=candidate_side,
        change=change,
        causes=causes,
        reasons=reasons,
        slice_count=slice_count,
        skipped_keys=keys.skipped,
    )


def _read_slices(shards: list[RowFilter], sides: SidePair, metadata_names: list[str]) -> dict[tuple[str, str], Sides]:
    slices: dict[tuple[str, str], Sides] = defaultdict(lambda: (BinSums.create_empty(), BinSums.create_empty()))
    for shard in shards:
        for row in read_slice_bins(shard, sides.is_candidate, sides.version_columns, metadata_names):
            slices[row["key"], row["value"]][row["is_candidate"]].add_sums(row["bin"], row)
    return slices


def _find_examples(row_filter: RowFilter, cause: Cause) -> list[str]:
    """Return the newest failing traces of a slice, or the newest traces with a reason."""
    terms = [(cause.key, cause.value)] + [("status", "FAIL")] * (cause.key != REASON)
    matches = iterate_matches(row_filter.add_terms(terms), "", None, EXAMPLE_COUNT)
    return [match.trace["trace_id"] for match in islice(matches, EXAMPLE_COUNT)]


def _subtract_estimates(before: Estimate, after: Estimate) -> Estimate:
    """Newcombe's interval."""
    value = after.value - before.value
    return Estimate(
        value=value,
        low=value - hypot(after.value - after.low, before.high - before.value),
        high=value + hypot(after.high - after.value, before.value - before.low),
    )


def _describe_change(name: str, before: Estimate, after: Estimate, change: Estimate) -> str:
    verb = "fell" if change.high < 0 else "rose" if change.low > 0 else "went"
    return (
        f"The {name} {verb} from {before.value:.1%} to {after.value:.1%} ({100 * change.value:+.1f} points, 95% "
        f"interval {100 * change.low:+.1f} to {100 * change.high:+.1f}){', which is within noise' * (verb == 'went')}."
    )


def _describe_findings(causes: list[Cause], reasons: list[Cause], slice_count: int) -> str:
    if causes:
        return f"The strongest evidence is for {causes[0].description}"
    if reasons:
        return f"No slice or tool stands out. Among reasons, the strongest evidence is for {reasons[0].description}"
    return f"Nothing stands out among the slices, tools and reasons tested ({slice_count:,})."
