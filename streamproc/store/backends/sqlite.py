"""The backend on one SQLite file, which several processes can share."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from streamproc.store.backends.protocol import RowTransform
from streamproc.store.errors import RejectedItem, StoreUnavailable
from streamproc.store.tables import (
    DECISION_INDEX,
    DECISIONS,
    NUMBER_COLUMNS,
    TOTALS,
    DecisionRow,
    KeyRange,
    Row,
    Table,
    TotalsRow,
)

_APPLICATION_ID = 0x73747270  # "strp" in the file's header
_BUSY_TIMEOUT_S = 20


def _iterate_schema_statements() -> Iterator[str]:
    for table in (DECISIONS, TOTALS):
        name, columns = table.name, table.columns
        definitions = ", ".join(f"{column} {'INTEGER' if column in NUMBER_COLUMNS else 'TEXT'}" for column in columns)
        yield f"CREATE TABLE IF NOT EXISTS {name} ({definitions}, PRIMARY KEY ({', '.join(table.key_columns)}))"
        yield f"CREATE INDEX IF NOT EXISTS {name}_expiry ON {name} (expires_at)"
    yield f"CREATE INDEX IF NOT EXISTS lists ON decisions ({', '.join(DECISION_INDEX.columns)})"
    yield f"PRAGMA application_id = {_APPLICATION_ID}"


def _build_insert(table: Table[Any], on_conflict: str) -> str:
    return f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(table.columns))}) ON CONFLICT DO {on_conflict}"


def _build_upsert(table: Table[Any]) -> str:
    return _build_insert(
        table, "UPDATE SET " + ", ".join(f"{column} = excluded.{column}" for column in table.columns[2:])
    )


def _select_ranges(connection: sqlite3.Connection, table: Table[Row], ranges: Sequence[KeyRange]) -> list[list[Row]]:
    partition, sort_key = table.key_columns
    table_name = DECISIONS.name if table.name == DECISION_INDEX.name else table.name
    statement = (
        f"SELECT {', '.join(table.columns)} FROM {table_name} "
        f"WHERE {partition} = ? AND {sort_key} BETWEEN ? AND ? ORDER BY {sort_key} DESC LIMIT coalesce(?, -1)"
    )
    return [list(map(table.row_type._make, connection.execute(statement, key_range))) for key_range in ranges]


_UPSERT_UNLESS_OLDER = f"{_build_upsert(TOTALS)} WHERE excluded.sequence >= sequence"


class SQLite:
    """Only a write creates the file, so that reading a mistyped path raises an error."""

    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._path = path.expanduser().absolute()
        self._clock = clock
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def create_tables(self) -> None:
        with self._open_transaction(create=True):
            pass

    def delete_tables(self) -> None:
        if self._path.exists():
            self.create_tables()  # raises for another program's file
            self.close()
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def check_tables(self) -> None:
        self.read_ranges(TOTALS, [KeyRange("", limit=1)])

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def put_rows(self, table: Table[Row], rows: Sequence[Row]) -> list[RejectedItem]:
        return self._write_rows(table, _build_upsert(table), rows)

    def put_if_absent(self, table: Table[Row], row: Row) -> bool:
        with self._open_transaction() as connection:
            return connection.execute(_build_insert(table, "NOTHING"), row).rowcount == 1

    def put_unless_older(self, rows: Sequence[TotalsRow]) -> list[RejectedItem]:
        return self._write_rows(TOTALS, _UPSERT_UNLESS_OLDER, rows)

    def put_decisions_unless_older(self, rows: Sequence[DecisionRow], sequences: Sequence[int]) -> list[RejectedItem]:
        # The decisions table cannot gain a column while an earlier release writes to it, so `totals` has the sequence.
        sequence_rows = [
            TotalsRow("sequence#" + row.trace_id, row.decision_id, "", sequence, row.expires_at)
            for row, sequence in zip(rows, sequences, strict=True)
        ]
        self.put_unless_older(sequence_rows)
        condition = "(SELECT sequence FROM totals WHERE partition_key = ? AND sort_key = ?) <= ?"
        parameters = [
            (*row, sequence_row.partition_key, sequence_row.sort_key, sequence_row.sequence)
            for row, sequence_row in zip(rows, sequence_rows, strict=True)
        ]
        return self._write_rows(DECISIONS, f"{_build_upsert(DECISIONS)} WHERE {condition}", parameters)

    def rewrite_decisions(self, ranges: Sequence[KeyRange], transform: RowTransform) -> list[RejectedItem]:
        with self._open_transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")  # no other process writes between the read and the write
            rows = chain.from_iterable(_select_ranges(connection, DECISIONS, ranges))
            connection.executemany(_build_upsert(DECISIONS), filter(None, map(transform, rows)))
        return []

    def read_ranges(self, table: Table[Row], ranges: Sequence[KeyRange]) -> list[list[Row]]:
        with self._open_transaction() as connection:
            connection.execute("BEGIN")  # one lock on the file for all the ranges
            return _select_ranges(connection, table, ranges)

    def delete_earlier_versions(self, rows: Sequence[TotalsRow]) -> None:
        with self._open_transaction() as connection:
            connection.executemany(
                "DELETE FROM totals WHERE partition_key = ? AND sort_key > ? AND sort_key < ?",
                [(row.partition_key, row.sort_key.rpartition("#")[0] + "#", row.sort_key) for row in rows],
            )

    def wipe_free_space(self) -> None:
        with self._open_transaction() as connection:
            connection.execute("VACUUM")  # secure_delete misses the copies that moving rows between pages leaves
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreUnavailable(
                    f"{self._path}-wal still holds old rows, because another process is using it: try again"
                )

    def _write_rows(self, table: Table[Any], statement: str, rows: Sequence[Sequence[Any]]) -> list[RejectedItem]:
        rejected_rows = []
        with self._open_transaction(create=True) as connection:
            try:
                connection.executemany(statement, rows)
            except (sqlite3.ProgrammingError, OverflowError):
                for index, row in enumerate(rows):
                    try:
                        connection.execute(statement, row)
                    except (sqlite3.ProgrammingError, OverflowError):
                        rejected_rows.append(RejectedItem(index, "a field has the wrong type"))
            # The limit exceeds the write count, so expiry keeps up without one long transaction.
            connection.execute(
                f"DELETE FROM {table.name} "
                f"WHERE rowid IN (SELECT rowid FROM {table.name} WHERE expires_at <= ? LIMIT ?)",
                (self._clock(), 2 * len(rows) + 1000),
            )
        return rejected_rows

    @contextmanager
    def _open_transaction(self, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._connection = self._connection or self._open_connection(create)
                with self._connection:
                    yield self._connection
        except (sqlite3.Error, OSError) as error:
            raise StoreUnavailable(f"cannot use the SQLite store {self._path}: {error}") from error

    def _open_connection(self, create: bool) -> sqlite3.Connection:
        missing_error = StoreUnavailable(
            f"no store at {self._path}: check STREAMPROC_STORE, or run `streamproc setup` or `evaluate --save`"
        )
        if not self._path.exists():
            if not create:
                raise missing_error
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)  # it will hold excerpts of traces
        connection = sqlite3.connect(self._path, _BUSY_TIMEOUT_S, isolation_level="IMMEDIATE", check_same_thread=False)
        try:
            has_application_id, table_count = connection.execute(
                "SELECT application_id = ?, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id",
                [_APPLICATION_ID],
            ).fetchone()
            if table_count and not has_application_id:
                raise StoreUnavailable(
                    f"{self._path} is another program's database: set STREAMPROC_STORE to a new file"
                )
            if not has_application_id:
                if not create:
                    raise missing_error
                schema = "; ".join(_iterate_schema_statements())
                connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {schema}; COMMIT")
            # An offset is committed after the write, so the write must be durable.
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA cache_size = -32000; PRAGMA secure_delete = FAST"
            )
        except BaseException:
            connection.close()
            raise
        return connection
