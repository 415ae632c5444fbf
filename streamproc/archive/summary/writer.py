"""Sums again each hour whose rows have changed."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import count, islice

from streamproc.archive.archive import RETRY_POLICY, Archive, is_transient_error
from streamproc.archive.queries.filters import RowFilter, build_metadata_expression
from streamproc.archive.queries.literals import format_keys, join_conditions, quote_timestamp
from streamproc.archive.queries.slice_totals import MAX_SLICES, sum_slices
from streamproc.archive.queries.time_ranges import HOUR_US, build_period_expression, build_range_condition
from streamproc.archive.snapshot import ArchiveSnapshot
from streamproc.archive.summary.state import (
    ALL_TRACES_KEY,
    SERIES_COLUMNS,
    STATE_PARTITION,
    RowCounts,
    SummaryState,
    SummedHour,
    count_rows,
    get_package_version,
    read_state,
)
from streamproc.archive.tables import SLICE_SUMMARY, Row

MAX_SUMMED_NAMES = 8
MIN_NEW_DECISIONS = 10_000
"""Fewer are joined by each query in a fraction of a second."""
_MAX_LISTED_NAMES = 100
_MAX_BATCH_ROWS = 500_000
_MAX_BATCH_HOURS = 6  # each can have `MAX_SLICES` rows for each name
_MAX_COMMIT_ROWS = 2000
_HOUR = build_period_expression(HOUR_US)


def update_summary(archive: Archive, lag_s: float = 0, max_commits: int | None = None) -> None:
    """Include the rows that were written up to `lag_s` ago, newest hours first. Safe beside another caller."""
    watermark_us = int((archive.store.clock() - lag_s) * 1e6)
    RETRY_POLICY.call(partial(archive.storage.create_table, SLICE_SUMMARY), is_transient_error)
    for _ in islice(count(), max_commits):
        if not RETRY_POLICY.call(partial(_commit_hours, archive, watermark_us), is_transient_error):
            break


def _commit_hours(archive: Archive, watermark_us: int) -> bool:
    """Delete every changed hour and add as many as fit in a commit. Return whether some remain."""
    version, snapshot = archive.storage.read_version(SLICE_SUMMARY), ArchiveSnapshot(archive)
    old_state = read_state(snapshot)
    row_counts, tail_counts = count_rows(snapshot, old_state.watermark_us if old_state else 0)
    is_intact = not old_state or (old_state.row_counts == row_counts and all(old_state.hours.values()))
    if is_intact and tail_counts.decisions < MIN_NEW_DECISIONS:
        return False
    old_hours = {hour: summed for hour, summed in old_state.hours.items() if summed} if old_state else {}
    watermark_us = max(watermark_us, old_state.watermark_us if old_state else 0)
    snapshot.select_rows("stored", f"written_at < {quote_timestamp(watermark_us)}")
    counts_by_hour = _count_rows_by_hour(snapshot)
    hours: dict[int, SummedHour | None] = dict.fromkeys(counts_by_hour)
    hours |= {hour: old_hours[hour] for hour in _find_unchanged_hours(snapshot, old_state, counts_by_hour)}
    kept_hours, rows = [hour for hour, summed in hours.items() if summed], []
    for batch in _split_into_batches(hours, counts_by_hour):
        period = RowFilter(snapshot, (), batch[-1] * HOUR_US, (batch[0] + 1) * HOUR_US)
        names, skipped_names = _select_names(period)
        rows += [row for name in (None, *names) for row in _build_rows(period, name)]
        for hour in batch:
            hours[hour] = SummedHour(
                row_counts=counts_by_hour[hour],
                name_keys=list(map(archive.compute_key, names)),
                skipped_name_keys=None if skipped_names is None else list(map(archive.compute_key, skipped_names)),
            )
        if len(rows) >= _MAX_COMMIT_ROWS:
            break
    state = SummaryState(
        package_version=get_package_version(),
        watermark_us=watermark_us,
        row_counts=RowCounts(*map(sum, zip(*counts_by_hour.values(), strict=True))),
        hours=hours,
    )
    rows.append({"day": STATE_PARTITION, "state": state.model_dump_json()})
    predicate = f"day = '{STATE_PARTITION}' OR hour NOT IN ({format_keys(kept_hours)})" if kept_hours else "TRUE"
    archive.storage.replace_rows(SLICE_SUMMARY, version, predicate, rows)
    archive.storage.delete_unused_files(SLICE_SUMMARY)
    return not all(hours.values())


def _count_rows_by_hour(snapshot: ArchiveSnapshot) -> dict[int, RowCounts]:
    counts: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for sql in (
        f"SELECT {_HOUR} AS hour, count(*) AS decisions FROM decisions GROUP BY 1",
        f"SELECT {_HOUR} AS hour, count(*) AS traces, count(erased_at) AS erased_traces FROM traces GROUP BY 1",
    ):
        for row in snapshot.query_rows(sql):
            counts[row.pop("hour")] |= row
    return {hour: RowCounts(**fields) for hour, fields in counts.items()}


def _find_unchanged_hours(
    snapshot: ArchiveSnapshot, old_state: SummaryState | None, counts_by_hour: dict[int, RowCounts]
) -> set[int]:
    """An hour also changes when a resend with another timestamp supersedes one of its decisions."""
    old_hours = old_state.hours if old_state else {}
    unchanged = {hour for hour, old in old_hours.items() if old and old.row_counts == counts_by_hour.get(hour)}
    if not (old_state and unchanged):
        return set()
    # An hour that is not summed has no counts to compare, so a write that was committed late could be in it.
    is_intact = count_rows(snapshot, old_state.watermark_us)[0].decisions == old_state.row_counts.decisions
    changed = list(counts_by_hour.keys() - unchanged)
    for hours in [changed] if is_intact else ([hour] for hour in changed):
        is_new = f"written_at >= {quote_timestamp(old_state.watermark_us)}" if is_intact else "TRUE"
        rows = snapshot.query_rows(
            f"SELECT DISTINCT {_HOUR} AS hour FROM (SELECT trace_key FROM decisions WHERE {is_new} AND "
            f"{build_range_condition(hours, HOUR_US)}) changed RIGHT SEMI JOIN decisions USING (trace_key)"
        )
        unchanged -= {row["hour"] for row in rows}
    return unchanged


def _split_into_batches(hours: dict[int, SummedHour | None], counts: dict[int, RowCounts]) -> Iterator[list[int]]:
    """Yield the hours that are not summed, newest first. No summed hour lies within a batch."""
    batch: list[int] = []
    for hour in sorted(hours, reverse=True):
        row_count = sum(counts[member].decisions for member in (*batch, hour))
        if batch and (hours[hour] or len(batch) == _MAX_BATCH_HOURS or row_count > _MAX_BATCH_ROWS):
            yield batch
            batch = []
        if not hours[hour]:
            batch.append(hour)
    if batch:
        yield batch


def _select_names(period: RowFilter) -> tuple[list[str], list[str] | None]:
    """Return the most frequent metadata names that have few enough values, and the others if they can be listed."""
    pairs = (
        "SELECT unnest(metadata_keys) AS name, unnest(metadata_values) AS value FROM traces "
        f"WHERE {join_conditions(period.build_time_conditions())}"
    )
    rows = period.archive.query_rows(
        "SELECT name, count(*) AS value_count, sum(trace_count) AS trace_count FROM "
        f"(SELECT name, count(*) AS trace_count FROM ({pairs}) GROUP BY name, value) "
        f"GROUP BY name ORDER BY trace_count DESC, name LIMIT {_MAX_LISTED_NAMES}"
    )
    names = [row["name"] for row in rows if row["name"] and row["value_count"] <= MAX_SLICES][:MAX_SUMMED_NAMES]
    return names, [row["name"] for row in rows if row["name"] not in names] if len(rows) < _MAX_LISTED_NAMES else None


def _build_rows(period: RowFilter, name: str | None) -> Iterator[Row]:
    archive, write_times = period.archive, {}
    if name:
        rows = archive.query_rows(
            f"SELECT {_HOUR} AS hour, {build_metadata_expression(name)} AS value, max(written_at)::BIGINT AS time_us "
            f"FROM traces WHERE {join_conditions(period.build_time_conditions())} GROUP BY 1, 2"
        )
        write_times = {(row["hour"], row["value"]): row["time_us"] for row in rows}
    columns = ("hour", *SERIES_COLUMNS)
    for (*values, value), (totals, hours) in sum_slices(period, columns, name).items():
        sums = {sum_name: float(amount) for sum_name, amount in totals.items() if amount}
        yield dict(zip(columns, values, strict=True)) | {
            "day": str(values[0] // 24),
            "name_key": archive.compute_key(name) if name else ALL_TRACES_KEY,
            "value_key": None if value is None else archive.compute_key(value),
            "value_written_at": write_times.get((values[0], value)),
            "row_count": hours.total(),
            "sum_names": list(sums),
            "sum_values": list(sums.values()),
        }
