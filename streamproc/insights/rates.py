"""Statistics by version and over time. Except for pass^k and slices, they read only totals."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple, cast, get_args

from streamproc.archive.queries.filters import parse_metadata_name
from streamproc.archive.queries.literals import check_value
from streamproc.common.result_model import Result
from streamproc.insights.feedback import FeedbackCounts, add_feedback_counts
from streamproc.insights.group_runs import GroupRuns, iterate_group_runs
from streamproc.insights.policies import PolicySummary, describe_policies, summarize_policies
from streamproc.insights.scope import EVERYTHING, Scope, group_buckets, read_hourly_totals, read_totals, sum_buckets
from streamproc.insights.slices import iterate_slice_buckets
from streamproc.insights.statistics.pass_k import PassKEstimator
from streamproc.insights.statistics.summary_statistics import Figures, Rates, compute_rates, compute_statistics
from streamproc.store import Bucket, InvalidQuery, Store

MAX_HOURLY_DAYS = 14
_MAX_DEFAULT_HOURLY_DAYS = 3

By = Literal["version", "prompt", "model", "policy"]
"""`version` is a prompt version with a model version. Each also keeps policies and applications apart."""
Step = Literal["hour", "day"]


class _Series(NamedTuple):
    policy_id: str
    application: str
    prompt_version: str | None
    model_version: str | None


class Version(Result):
    policy_id: str
    application: str
    prompt_version: str | None
    """None when all are added together."""
    model_version: str | None


class VersionStats(Figures, Version):
    slice: str | None = None
    """With `by=metadata.NAME`, the value. None for the traces that lack the key or were erased."""
    first_day: str
    last_day: str
    pass_k: dict[str, float] | None = None
    """By k, the probability that k runs of one input all pass. None unless requested."""
    pass_k_groups: int | None = None
    """The run groups that `pass_k` averages over."""
    pass_k_groups_left_out: int | None = None
    """The run groups with no verdict, or with a run whose sample rate was under 1."""
    feedback: FeedbackCounts | None = None
    """None unless requested, by `metadata.NAME`, without any feedback, or without a readable archive."""


class Stats(Result):
    rows: list[VersionStats]
    """The policy that was used last comes first. Within it, rows are ordered by application and version."""
    policies: dict[str, PolicySummary] = {}  # noqa: RUF012
    """By policy id."""


class Point(Rates):
    start: str
    """Of the hour or day, in RFC 3339."""


class Line(Version):
    points: list[Point]
    """Oldest first. A period without traces has none."""


class Timeline(Result):
    step: Step
    lines: list[Line]


def stats(
    store: Store,
    scope: Scope = EVERYTHING,
    by: str = "version",
    *,
    pass_k: bool = False,
    where: Sequence[str] = (),
    feedback: bool = False,
) -> Stats:
    """Pass rates, failures by gate and reason, latency, tokens and judge spend. `pass_k` reads every run group.

    `by` is one of `By`, or `metadata.NAME`. That, `feedback` and `where`, a list of `KEY=VALUE`, read the archive.
    """
    check_value("by", by)
    metadata_name = parse_metadata_name(by)
    if not (metadata_name or by in get_args(By)):
        raise InvalidQuery(f"by should be {', '.join(get_args(By))} or metadata.NAME, got {by!r:.80}")
    by = cast(By, "policy" if metadata_name else by)
    if metadata_name or where:
        if pass_k:
            raise InvalidQuery("pass_k cannot be combined with where or by=metadata.NAME")
        result = _compute_slice_stats(store, scope, by, where, metadata_name)
    else:
        result = _compute_version_stats(store, scope, by, pass_k)
    return add_feedback_counts(store, result, scope, where) if feedback and not metadata_name else result


def _compute_version_stats(store: Store, scope: Scope, by: By, pass_k: bool) -> Stats:
    rows, all_buckets = [], read_totals(store, scope)
    estimators = _read_run_groups(store, scope, by) if pass_k else None
    for series, buckets in _group_by_series(all_buckets, by):
        days = [bucket.period[:10] for bucket in buckets]
        totals = sum_buckets(buckets, is_all_time=not (scope.since or scope.until))
        statistics = dict(compute_statistics(totals))
        row = VersionStats(**series._asdict(), **statistics, first_day=min(days), last_day=max(days))
        if estimators is not None:
            estimate = estimators[series].compute_pass_k(round(totals["group_count"]), row.unjudged)
            row.pass_k, row.pass_k_groups, row.pass_k_groups_left_out = estimate
        rows.append(row)
    return Stats(rows=rows, policies=summarize_policies(store, scope, all_buckets))


def _compute_slice_stats(store: Store, scope: Scope, by: By, where: Sequence[str], metadata_name: str | None) -> Stats:
    columns = [f"{kind}_version" for kind in ("prompt", "model") if by in ("version", kind)]
    slices = sorted(iterate_slice_buckets(store, scope, where, columns, metadata_name), key=lambda item: item[0] or "")
    labels = {id(bucket): (value, first_day) for value, bucket, first_day in slices}
    all_buckets, rows = [bucket for _, bucket, _ in slices], []
    for series, buckets in _group_by_series(all_buckets, by):
        for bucket in buckets:
            value, first_day = labels[id(bucket)]
            statistics = dict(compute_statistics(sum_buckets([bucket], is_all_time=not (scope.since or scope.until))))
            rows.append(
                VersionStats(**series._asdict(), **statistics, slice=value, first_day=first_day, last_day=bucket.period)
            )
    return Stats(rows=rows, policies=describe_policies(store, scope))


def _read_run_groups(store: Store, scope: Scope, by: By) -> defaultdict[_Series, PassKEstimator]:
    estimators: defaultdict[_Series, PassKEstimator] = defaultdict(PassKEstimator)
    for _, entries in groupby(iterate_group_runs(store, scope), attrgetter("run_group_id", "policy_id")):
        by_series = defaultdict(list)
        for entry in entries:
            by_series[_get_series(entry, by)].append(entry)
        for series, series_entries in by_series.items():
            estimators[series].add_group(series_entries)
    return estimators


def timeline(store: Store, scope: Scope = EVERYTHING, by: By = "prompt", step: Step | None = None) -> Timeline:
    """Pass rates over time. The default `step` is `hour` if the traces span up to three days, else `day`."""
    buckets = read_totals(store, scope)
    days = sorted({bucket.period[:10] for bucket in buckets})
    step = step or (
        "hour"
        if not days or _parse_day_ordinal(days[-1]) - _parse_day_ordinal(days[0]) < _MAX_DEFAULT_HOURLY_DAYS
        else "day"
    )
    if step == "hour":
        if len(days) > MAX_HOURLY_DAYS:
            raise InvalidQuery(
                f"step=hour supports at most {MAX_HOURLY_DAYS} days, got {len(days)}; "
                "narrow since and until, or use step=day"
            )
        buckets = read_hourly_totals(store, scope, days)
    lines = []
    buckets = [bucket for bucket in buckets if bucket.totals.keys() != {"lost"}]  # these have no rate
    for series, series_buckets in _group_by_series(buckets, by):
        periods = group_buckets(
            series_buckets, lambda bucket: bucket.period if step == "hour" else bucket.period[:10] + "T00"
        )
        points = [
            Point(start=f"{hour}:00:00Z", **dict(compute_rates(sum_buckets(periods[hour])))) for hour in sorted(periods)
        ]
        lines.append(Line(**series._asdict(), points=points))
    return Timeline(step=step, lines=lines)


def _get_series(source: Bucket | GroupRuns, by: By) -> _Series:
    prompt_version = source.prompt_version if by in ("version", "prompt") else None
    model_version = source.model_version if by in ("version", "model") else None
    return _Series(source.policy_id, source.application, prompt_version, model_version)


def _group_by_series(buckets: list[Bucket], by: By) -> list[tuple[_Series, list[Bucket]]]:
    recency = {
        policy_id: (
            max(bucket.period[:10] for bucket in policy_buckets),
            sum(bucket.totals.get("traces", 0) for bucket in policy_buckets),
        )
        for policy_id, policy_buckets in group_buckets(buckets, lambda bucket: bucket.policy_id).items()
    }
    by_series = group_buckets(buckets, lambda bucket: _get_series(bucket, by))
    ordered_series = sorted(sorted(by_series), key=lambda series: recency[series.policy_id], reverse=True)
    return [(series, by_series[series]) for series in ordered_series]


def _parse_day_ordinal(day: str) -> int:
    return date.fromisoformat(max(day, "0001-01-01")).toordinal()  # RFC 3339 has a year 0
