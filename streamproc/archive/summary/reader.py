"""Reads slices from the summary, and corrects them for each trace that has a newer row."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import inf

from streamproc.archive.archive import RETRY_POLICY, is_transient_error
from streamproc.archive.errors import ArchiveMissingError
from streamproc.archive.queries import slice_totals
from streamproc.archive.queries.filters import RowFilter, build_metadata_expression, parse_metadata_name
from streamproc.archive.queries.literals import format_keys, join_conditions, quote_string, quote_timestamp
from streamproc.archive.queries.slice_totals import (
    Slices,
    add_group_products,
    check_slice_count,
    create_slices,
    sum_slices,
)
from streamproc.archive.queries.time_ranges import HOUR_US, MINUTE_US, build_period_expression, build_range_condition
from streamproc.archive.snapshot import ArchiveSnapshot
from streamproc.archive.summary.state import ALL_TRACES_KEY, SERIES_COLUMNS, SummaryState, count_rows, read_state
from streamproc.archive.tables import DECISIONS, TRACES
from streamproc.core.aggregation.aggregator import normalize_totals
from streamproc.core.experiments import is_experiment
from streamproc.core.redaction import redact_names

_MAX_TAIL_ROWS = 300_000  # their traces are held in memory
_UNUSED_COLUMNS = {"day", "trace_id", "user_id", "user_key", "session_id", "session_key", "tools", "failed_tools"}


def read_slice_totals(row_filter: RowFilter, columns: Sequence[str], metadata_name: str | None) -> Slices:
    """Return the totals as `sum_slices` keys them. The filter's period must be whole hours."""
    slices = None
    names = {metadata_name} - {None} | {
        parse_metadata_name(key) for key, _ in row_filter.terms if key not in SERIES_COLUMNS
    }
    is_live = not any(key == "application" and is_experiment(value) for key, value in row_filter.terms)
    if is_live and None not in names and len(names) <= 1:  # the summary omits experiments
        with suppress(ArchiveMissingError):
            read = partial(_read_summary, row_filter, columns, metadata_name, next(iter(names), None))
            slices = RETRY_POLICY.call(read, is_transient_error)
    if slices is None:
        if metadata_name:
            check_slice_count(row_filter, metadata_name)
        slices = sum_slices(row_filter, columns, metadata_name)
    add_group_products(slices, row_filter, columns, metadata_name)
    return slices


def _read_summary(
    row_filter: RowFilter, columns: Sequence[str], by_name: str | None, name: str | None
) -> Slices | None:
    """Return None if the summary cannot answer. `name` is the only metadata name in `by_name` and the filter."""
    snapshot = ArchiveSnapshot(row_filter.archive)
    row_filter, state = row_filter._replace(archive=snapshot), read_state(snapshot)
    if state is None or (predicate := _build_predicate(row_filter, state, name)) is None:
        return None
    row_counts, tail_counts = count_rows(snapshot, state.watermark_us)
    if row_counts != state.row_counts or max(tail_counts) > _MAX_TAIL_ROWS:
        return None
    slices = _sum_summary_rows(snapshot, predicate, columns, by_name)
    if slices is not None and any(tail_counts):
        _load_changed_traces(snapshot, state.watermark_us)
        for sign, condition in ((1, "TRUE"), (-1, f"written_at < {quote_timestamp(state.watermark_us)}")):
            snapshot.select_rows("changed", condition)
            for (_, *key), (totals, hours) in sum_slices(row_filter, ["hour", *columns], by_name).items():
                target = slices[tuple(key)]
                target.hours.update({hour: sign * row_count for hour, row_count in hours.items()})
                for sum_name, amount in totals.items():
                    target.totals[sum_name] += sign * amount
        slices = _remove_cancelled_sums(slices)
    return None if slices is None or len({key[-1] for key in slices} - {None}) > slice_totals.MAX_SLICES else slices


def _build_predicate(row_filter: RowFilter, state: SummaryState, name: str | None) -> str | None:
    """Select the summary's rows, or return None if an hour of the period is not summed by `name`."""
    since_us = -inf if row_filter.since_us is None else row_filter.since_us
    until_us = inf if row_filter.until_us is None else row_filter.until_us
    compute_key = row_filter.archive.compute_key
    name_key = compute_key(redact_names([name])[0]) if name else ALL_TRACES_KEY
    hours_by_key: dict[int, list[int]] = {name_key: [], ALL_TRACES_KEY: []}
    for hour, summed in state.hours.items():
        if not since_us <= hour * HOUR_US < until_us:
            continue
        if summed is None:
            return None
        if not name or name_key in summed.name_keys:
            hours_by_key[name_key].append(hour)
        elif summed.skipped_name_keys is None or name_key in summed.skipped_name_keys:
            return None
        else:  # no trace of the hour has the name
            hours_by_key[ALL_TRACES_KEY].append(hour)
    selections = [
        f"name_key = {key} AND hour IN ({format_keys(hours)})" for key, hours in hours_by_key.items() if hours
    ]
    conditions = (
        f"{key} = {quote_string(value)}" if key in SERIES_COLUMNS else f"value_key = {compute_key(value)}"
        for key, value in row_filter.terms
    )
    return join_conditions([f"({' OR '.join(selections) or 'FALSE'})", *conditions])


def _sum_summary_rows(
    snapshot: ArchiveSnapshot, predicate: str, columns: Sequence[str], by_name: str | None
) -> Slices | None:
    keys = ", ".join([*columns, "value_key"] if by_name else columns)
    slice_rows = snapshot.query_rows(
        "SELECT * FROM selected_slices",
        [
            f"CREATE VIEW selected AS SELECT * FROM slice_summary WHERE {predicate}",
            f"CREATE TABLE selected_slices AS SELECT {keys}, max(value_written_at) AS written_at_us, array_agg(hour) "
            f"AS hours, array_agg(row_count) AS row_counts FROM selected GROUP BY {keys}",
        ],
    )
    values: dict[int | None, str | None] = {None: None}
    if write_times := [row["written_at_us"] for row in slice_rows if by_name and row["value_key"] is not None]:
        rows = snapshot.query_rows(
            f"SELECT {build_metadata_expression(by_name or '')} AS value FROM stored_traces WHERE written_at >= "
            f"{quote_timestamp(min(write_times))} AND written_at::BIGINT IN ({format_keys(write_times)})"
        )
        values |= {snapshot.compute_key(row["value"]): row["value"] for row in rows if row["value"] is not None}
    if any(row.get("value_key") not in values for row in slice_rows):
        return None
    slices = create_slices()
    sum_rows = snapshot.query_rows(
        f"SELECT {keys}, array_agg(name) AS names, array_agg(amount) AS amounts FROM (SELECT {keys}, name, sum(amount) "
        f"AS amount FROM (SELECT {keys}, unnest(sum_names) AS name, unnest(sum_values) AS amount FROM selected) "
        f"GROUP BY {keys}, name) GROUP BY {keys}"
    )
    for row in slice_rows + sum_rows:
        totals, hours = slices[(*(row[column] for column in columns), values[row.get("value_key")])]
        totals.update(zip(row.get("names", ()), row.get("amounts", ()), strict=True))
        for hour, row_count in zip(row.get("hours", ()), row.get("row_counts", ()), strict=True):
            hours[hour] += row_count
    return slices


def _load_changed_traces(snapshot: ArchiveSnapshot, watermark_us: int) -> None:
    """Copy every row of each trace with a row from `watermark_us` to `changed_traces` and `changed_decisions`."""
    tails = (
        f"SELECT trace_key FROM stored_{table.name} WHERE written_at >= {quote_timestamp(watermark_us)}"
        for table in (TRACES, DECISIONS)
    )
    # Only this scan reads the whole of a column. The rows are in few minutes, so the others skip most files.
    rows = snapshot.query_rows(
        f"SELECT DISTINCT {build_period_expression(MINUTE_US)} AS minute "
        "FROM changed_keys RIGHT SEMI JOIN stored_decisions USING (trace_key)",
        [f"CREATE TABLE changed_keys AS {' UNION '.join(tails)}"],
    )
    in_minutes = build_range_condition([row["minute"] for row in rows], MINUTE_US)
    for table in (TRACES, DECISIONS):
        columns = ", ".join(name for name in table.columns if name not in {*_UNUSED_COLUMNS, *table.text_columns})
        snapshot.execute_statements(
            [
                f"CREATE TABLE changed_{table.name} AS SELECT narrow.* FROM changed_keys RIGHT SEMI JOIN "
                f"(SELECT {columns} FROM stored_{table.name} WHERE {in_minutes}) narrow USING (trace_key)"
            ]
        )


def _remove_cancelled_sums(slices: Slices) -> Slices:
    remaining = create_slices()
    for key, (totals, hours) in slices.items():
        if remaining_hours := +hours:
            remaining[key].totals.update(normalize_totals(totals))
            remaining[key].hours.update(remaining_hours)
    return remaining
