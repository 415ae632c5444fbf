"""Finds traces by id, filter and text."""

from collections.abc import Iterator
from typing import NamedTuple

from streamproc.archive.archive import Archive
from streamproc.archive.queries.current_rows import LATEST_ARRIVAL_FIRST, select_current_decisions, select_first_rows
from streamproc.archive.queries.filters import RowFilter
from streamproc.archive.queries.literals import (
    format_keys,
    join_conditions,
    quote_string,
    quote_substring_pattern,
    quote_timestamp,
)
from streamproc.archive.tables import Row

_FIRST_WINDOW_US = 5 * 60 * 10**6
_WINDOW_GROWTH = 6
_MAX_WINDOW_US = 30 * 86_400 * 10**6
_MAX_CANDIDATES = 2000
_INDEXED_KEYS = {"session_id", "user_id"}
_SUMMARY_COLUMNS = (
    "trace_key, content_key, trace_id, timestamp, application, prompt_version, model_version, run_group_id, "
    "session_id, user_id, metadata_keys, metadata_values, tools, failed_tools, total_latency_ms, question, response, "
    "erased_at"
)


class Position(NamedTuple):
    """Matches are in descending order of this."""

    timestamp_us: int
    trace_key: int


class Match(NamedTuple):
    position: Position
    trace: Row
    decision: Row | None


def read_trace_row(archive: Archive, trace_id: str) -> Row | None:
    """Return the `trace` and `erased_at` of the latest content."""
    rows = archive.query_rows(
        f"SELECT trace, erased_at FROM traces WHERE trace_key = {archive.compute_key(trace_id)} "
        f"ORDER BY {LATEST_ARRIVAL_FIRST} LIMIT 1"
    )
    return rows[0] if rows else None


def read_trace_bodies(archive: Archive, content_keys: list[int]) -> dict[int, str | None]:
    """Return the JSON of each content by its key, or None if it was erased."""
    rows = archive.query_rows(
        f"SELECT content_key, trace FROM traces WHERE content_key IN ({format_keys(content_keys)})"
    )
    return {row["content_key"]: row["trace"] for row in rows}


def read_decision_bodies(archive: Archive, trace_id: str) -> list[str]:
    """Return the JSON of each decision and notice, in write order, with redelivered ones."""
    rows = archive.query_rows(
        f"SELECT decision FROM decisions WHERE trace_key = {archive.compute_key(trace_id)} ORDER BY written_at"
    )
    return [row["decision"] for row in rows if row["decision"]]


def iterate_matches(row_filter: RowFilter, text: str, after: Position | None, batch_size: int) -> Iterator[Match]:
    """Yield the latest content of each matching trace, newest first."""
    for window in _iterate_windows(row_filter, after):
        while True:
            candidates = _find_candidates(window, text, after, batch_size)
            if candidates:
                yield from _verify_candidates(row_filter, candidates)
                after = Position(candidates[-1]["timestamp_us"], candidates[-1]["trace_key"])
            if len(candidates) < batch_size:
                break
            batch_size = max(min(batch_size * 2, _MAX_CANDIDATES), batch_size)


def _iterate_windows(row_filter: RowFilter, after: Position | None) -> Iterator[RowFilter]:
    """Split the period into growing windows, newest first, so that a page of recent matches reads little text."""
    if after:
        row_filter = row_filter._replace(until_us=min(after.timestamp_us + 1, row_filter.until_us or 2**62))
    if not any(key in _INDEXED_KEYS for key, _ in row_filter.terms):
        [bounds] = row_filter.archive.query_rows(
            "SELECT min(timestamp)::BIGINT AS first_us, max(timestamp)::BIGINT AS last_us FROM traces"
        )
        if bounds["first_us"] is None:
            return
        first_us = max(bounds["first_us"], row_filter.since_us or bounds["first_us"])
        now_us = int(row_filter.archive.store.clock() * 1e6)  # a producer's clock can be years ahead
        start_us, width_us = min(bounds["last_us"], now_us, row_filter.until_us or now_us), _FIRST_WINDOW_US
        while width_us <= _MAX_WINDOW_US and (start_us := start_us - width_us) > first_us:
            yield row_filter._replace(since_us=start_us)
            row_filter, width_us = row_filter._replace(until_us=start_us), width_us * _WINDOW_GROWTH
    yield row_filter


def _find_candidates(window: RowFilter, text: str, after: Position | None, limit: int) -> list[Row]:
    conditions = [window.build_trace_predicate()]
    if text:
        pattern = quote_substring_pattern(text)
        conditions.append(f"(regexp_like(question, {pattern}) OR regexp_like(response, {pattern}))")
    if after:
        timestamp = quote_timestamp(after.timestamp_us)
        conditions.append(f"timestamp <= {timestamp} AND (timestamp < {timestamp} OR trace_key < {after.trace_key})")
    # Grouped, so that a limit never falls between two contents at one position.
    return window.archive.query_rows(
        "SELECT timestamp::BIGINT AS timestamp_us, trace_key, array_agg(content_key) AS content_keys FROM traces "
        f"WHERE {join_conditions(conditions)} GROUP BY 1, 2 ORDER BY 1 DESC, 2 DESC LIMIT {limit}"
    )


def _verify_candidates(row_filter: RowFilter, candidates: list[Row]) -> Iterator[Match]:
    """Omit the candidates that matched by a superseded content or decision."""
    archive, has_key = row_filter.archive, f"trace_key IN ({format_keys(row['trace_key'] for row in candidates)})"
    latest = select_first_rows(f"SELECT * FROM traces WHERE {has_key}", "trace_key", LATEST_ARRIVAL_FIRST)
    traces = {row["trace_key"]: row for row in archive.query_rows(f"SELECT {_SUMMARY_COLUMNS} FROM ({latest})")}
    conditions = list(row_filter.iterate_decision_conditions())
    policies = [f"policy_id = {quote_string(value)}" for key, value in row_filter.terms if key == "policy_id"]
    decision_rows = archive.query_rows(
        f"SELECT content_key, policy_id, status, reasons, {join_conditions(conditions)} AS is_match "
        f"FROM ({select_current_decisions(join_conditions([has_key, *policies]))}) ORDER BY eval_timestamp, written_at"
    )
    decisions = {row["content_key"]: row for row in decision_rows}  # of the policy that decided last
    for candidate in candidates:
        trace = traces.get(candidate["trace_key"])  # None if it expired meanwhile
        if trace and trace["content_key"] in candidate["content_keys"]:
            decision = decisions.get(trace["content_key"])
            if decision["is_match"] if decision else not conditions:
                yield Match(Position(candidate["timestamp_us"], candidate["trace_key"]), trace, decision)
