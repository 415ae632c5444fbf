"""Writes, reads and erases the archive's rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from streamproc.archive.errors import ArchiveMissingError, ArchiveUnavailableError
from streamproc.archive.rows import ReceivedTrace, build_decision_row, build_trace_row
from streamproc.archive.tables import (
    DECISIONS,
    FEEDBACK,
    PARTITION_COLUMN,
    SLICE_SUMMARY,
    TABLES,
    TRACES,
    Row,
    TableDefinition,
    convert_to_hash,
    convert_to_key,
)
from streamproc.common.retry import RetryPolicy
from streamproc.core.contracts.records import DecisionDict, format_time
from streamproc.core.erasure import Subjects, Tombstone, TombstoneSet
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.store import Store

if TYPE_CHECKING:
    from streamproc.archive.delta import DeltaStorage

# A commit can conflict with another writer's, and an erasure can delete a file that is being read.
RETRY_POLICY = RetryPolicy(initial_delay_s=0.05, max_delay_s=1, max_attempts=3)
CONFLICT_RETRY_POLICY = RetryPolicy(initial_delay_s=0.1, max_delay_s=2, max_attempts=6)
_MAX_KEYS_PER_QUERY = 10_000


def open_archive(store: Store) -> "Archive | None":
    """Return None if STREAMPROC_ARCHIVE is off. Nothing is read, or imported, until first use."""
    url = store.settings.archive_url
    return Archive(url, store) if url else None


class Archive:
    """Thread-safe. Methods raise `ArchiveUnavailableError`, or `StoreUnavailable` for the key and the tombstones.

    Tables are append-only and written at least once, so a reader removes duplicates.
    """

    def __init__(self, url: str, store: Store) -> None:
        self.url = url
        self.store = store

    @cached_property
    def storage(self) -> "DeltaStorage":
        from streamproc.archive.delta import DeltaStorage  # `deltalake` is slow to import

        return DeltaStorage(self.url)

    @property
    def pseudonymizer(self) -> Pseudonymizer:
        return self.store.erasures.pseudonymizer

    def compute_key(self, identifier: str) -> int:
        """Return the `trace_key`, `session_key` or `user_key` of an id or of its pseudonym."""
        return convert_to_key(self.pseudonymizer.hash_identifier(identifier))

    def create_tables(self) -> None:
        for table in TABLES:
            RETRY_POLICY.call(partial(self.storage.create_table, table), ArchiveUnavailableError)

    def check_tables(self) -> None:
        for table in TABLES:
            self.storage.list_files(table)

    def delete_tables(self) -> None:
        for table in (*TABLES, SLICE_SUMMARY):
            with suppress(ArchiveMissingError):
                self.storage.delete_table(table)

    def write_traces(self, traces: Iterable[ReceivedTrace]) -> None:
        self.write_rows(TRACES, [build_trace_row(trace, self.pseudonymizer) for trace in traces])

    def write_decisions(self, decisions: Iterable[DecisionDict]) -> None:
        self.write_rows(DECISIONS, [build_decision_row(decision, self.pseudonymizer) for decision in decisions])

    def write_rows(self, table: TableDefinition, rows: Sequence[Row]) -> None:
        """Append `rows` in one commit, without the text that a tombstone covers. Creates a missing table."""
        if not rows:
            return
        erasures, now_s = self.store.erasures, self.store.clock()
        tombstone_count, day = erasures.refresh_tombstones(), format_time(now_s)[:10]
        for written_at_us, row in enumerate(rows, int(now_s * 1e6)):
            row[PARTITION_COLUMN], row["written_at"] = day, written_at_us
            if tombstone_count and (erased_at_us := erasures.tombstones.get_erasure_time(_build_subjects(table, row))):
                for name, source in table.erased_columns.items():
                    row[name] = source and (row.get(source) or row.get(name))
                row["erased_at"] = erased_at_us
        try:  # an erasure can fail the commits that are in progress
            RETRY_POLICY.call(partial(self.storage.append_rows, table, rows), is_transient_error)
        except ArchiveMissingError:
            self.create_tables()
            self.storage.append_rows(table, rows)
        if erasures.refresh_tombstones() > tombstone_count:  # the eraser may have missed these rows
            self.apply_tombstones(erasures.log[tombstone_count:], since_day=day)

    def query_rows(self, sql: str, setup: Sequence[str] = ()) -> list[Row]:
        """Run DataFusion SQL over the tables that it names. Timestamps are returned as `datetime`.

        The `setup` statements run first, on the same versions. They can create views and in-memory tables.
        """
        return RETRY_POLICY.call(lambda: list(self.iterate_rows(sql, setup)), is_transient_error)

    def iterate_rows(self, sql: str, setup: Sequence[str] = ()) -> Iterator[Row]:
        """Stream the result of `sql`, without retries."""
        tables = [table for table in TABLES if re.search(rf"\b{table.name}\b", " ".join([sql, *setup]))]
        session = self.storage.open_session({table.name: table for table in tables})
        for batch in self.storage.execute_query(session, sql, setup):
            yield from batch

    def find_contents(self, tombstones: Sequence[Tombstone]) -> set[tuple[str, str]]:
        """Return the trace id and content hash of every trace with the hash of one of `tombstones`, at any time."""
        return {
            (row["trace_id"], row["content_hash"])
            for table in (TRACES, DECISIONS)
            for condition in _build_conditions(tombstones)
            for row in self.query_rows(f"SELECT trace_id, content_hash FROM {table.name} WHERE {condition}")
        }

    def apply_tombstones(self, tombstones: Sequence[Tombstone], since_day: str = "") -> None:
        """Rewrite the files with text that `tombstones` cover, and delete their old versions."""
        for table in TABLES if tombstones else ():
            CONFLICT_RETRY_POLICY.call(partial(self._erase_rows, table, tombstones, since_day), is_transient_error)

    def delete_old_versions(self) -> None:
        for table in TABLES:
            CONFLICT_RETRY_POLICY.call(partial(self.storage.delete_old_versions, table), is_transient_error)

    def _erase_rows(self, table: TableDefinition, tombstones: Sequence[Tombstone], since_day: str) -> None:
        tombstone_set = TombstoneSet(tombstones)
        rows = [
            row
            for condition in _build_conditions(tombstones)
            for row in self.iterate_rows(
                "SELECT day, trace_key, content_key, user_key, session_key, CAST(timestamp AS BIGINT) AS timestamp, "
                f"CAST(received_at AS BIGINT) AS received_at FROM {table.name} "
                f"WHERE day >= '{since_day}' AND {condition} AND erased_at IS NULL"
            )
            if tombstone_set.get_erasure_time(_build_subjects(table, row))
        ]
        if rows:
            self.storage.erase_rows(table, rows, format_time(self.store.clock()))
        if rows or not since_day:  # an interrupted erasure may have left only old versions
            self.storage.delete_old_versions(table)


def _build_conditions(tombstones: Sequence[Tombstone]) -> Iterator[str]:
    """Yield SQL conditions that together match the hashes. Each names one column, so that it can use a Bloom filter."""
    keys_by_kind = defaultdict(list)
    for kind, subject_hash, _ in tombstones:
        keys_by_kind[kind].append(str(convert_to_key(subject_hash)))
    for kind, keys in keys_by_kind.items():
        for start in range(0, len(keys), _MAX_KEYS_PER_QUERY):
            yield f"{kind}_key IN ({', '.join(keys[start : start + _MAX_KEYS_PER_QUERY])})"


def is_transient_error(error: BaseException) -> bool:
    return isinstance(error, ArchiveUnavailableError) and not isinstance(error, ArchiveMissingError)


def _build_subjects(table: TableDefinition, row: Row) -> Subjects:
    user_key, session_key = row.get("user_key"), row.get("session_key")
    return Subjects(
        convert_to_hash(row["trace_key"]),
        convert_to_hash(row["content_key"]),
        None if user_key is None else convert_to_hash(user_key),
        None if session_key is None else convert_to_hash(session_key),
        min(row["timestamp"], row["received_at"]),
        is_annotation=table is FEEDBACK,
    )
