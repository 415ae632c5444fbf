"""Selects the two sets of traces that `explain` compares, under one policy and one application."""

from datetime import timedelta
from typing import NamedTuple

from streamproc.archive.queries.filters import RowFilter
from streamproc.archive.queries.literals import quote_string, quote_timestamp
from streamproc.archive.queries.slice_bins import read_series_days
from streamproc.insights.archive_access import convert_to_epoch_us
from streamproc.insights.comparison.results import CompareBy
from streamproc.insights.comparison.selection import format_names
from streamproc.insights.scope import Scope, parse_time
from streamproc.store import InvalidQuery

_MIN_BASELINE_PERIOD = timedelta(days=1)
_VERSION_COLUMNS = ("prompt_version", "model_version")


class Side(NamedTuple):
    label: str
    scope_fields: dict[str, object]
    """The fields of the query's scope that it replaces."""


class SidePair(NamedTuple):
    baseline: Side
    candidate: Side
    row_filter: RowFilter
    is_candidate: str
    """An SQL condition, which is null for a trace on neither side."""
    version_columns: tuple[str, ...]
    """Those to slice by."""


def split_by_version(row_filter: RowFilter, baseline: str, candidate: str, by: CompareBy) -> SidePair:
    if baseline == candidate:
        raise InvalidQuery("baseline and candidate must be different versions")
    column = f"{by}_version"
    return SidePair(
        Side(f"{by} {baseline}", {column: baseline}),
        Side(f"{by} {candidate}", {column: candidate}),
        row_filter,
        f"CASE {column} WHEN {quote_string(baseline)} THEN FALSE WHEN {quote_string(candidate)} THEN TRUE END",
        tuple(other for other in _VERSION_COLUMNS if other != column),
    )


def split_by_time(row_filter: RowFilter, scope: Scope) -> SidePair:
    """The baseline is the preceding period of the same length, and at least a day."""
    if scope.since is None:
        raise InvalidQuery("explain needs a baseline and a candidate version, or since")
    length = max((scope.until or parse_time("0m")) - scope.since, _MIN_BASELINE_PERIOD)
    start = scope.since - min(length, scope.since - parse_time("0001-01-01"))
    return SidePair(
        Side(f"before {scope.since:%Y-%m-%d %H:%M} UTC", {"since": start, "until": scope.since}),
        Side(f"since {scope.since:%Y-%m-%d %H:%M} UTC", {}),
        row_filter._replace(since_us=convert_to_epoch_us(start)),
        f"(timestamp >= {quote_timestamp(row_filter.since_us or 0)})",
        _VERSION_COLUMNS,
    )


def select_series(sides: SidePair) -> tuple[str, str]:
    """Return the policy id and the application that both sides have. A replaced policy is not a choice."""
    rows = read_series_days(sides.row_filter, sides.is_candidate)
    baseline, candidate = (
        {(row["policy_id"], row["application"]): row["last_time"].date() for row in rows if row["is_candidate"] == flag}
        for flag in (False, True)
    )
    for side, series in ((sides.baseline, baseline), (sides.candidate, candidate)):
        if not series:
            raise InvalidQuery(f"no archived trace matches the side {side.label!r:.200}")
    shared = baseline.keys() & candidate.keys()
    if len(applications := {application for _, application in shared}) > 1:
        raise InvalidQuery(
            f"the traces are of several applications: choose one of {format_names(applications)} with --application"
        )
    last_day = max((day for series, day in candidate.items() if series[1] in applications), default=None)
    current = {series[0] for series in shared if candidate[series] == last_day}
    if not current:
        raise InvalidQuery(
            "the candidate's latest traces share no policy and application with the baseline, so their rates cannot be "
            f"compared: the baseline has the policies {format_names({policy_id for policy_id, _ in baseline})} and the "
            f"candidate {format_names({policy_id for policy_id, _ in candidate})}. Choose one that both have with "
            "--policy-id, or replay the baseline under the candidate's policy"
        )
    if len(current) > 1:
        raise InvalidQuery(f"both sides have several policies: choose one of {format_names(current)} with --policy-id")
    return current.pop(), applications.pop()
