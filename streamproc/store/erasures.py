"""The log of tombstones, and the index of traces by user and session."""

import threading
from collections.abc import Iterable, Sequence

import orjson

from streamproc.core.contracts.records import EvaluationDict
from streamproc.core.erasure import Subjects, Tombstone, TombstoneSet, build_subjects
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.store.database import Database
from streamproc.store.pseudonym_key import load_pseudonymizer
from streamproc.store.tables import TOTALS, KeyRange, TotalsRow

_LOG_PARTITION = "tombstones"
_MAX_TOMBSTONES_PER_ROW = 2000
# DynamoDB deletes expired rows within days and in any order, and an index row must outlive its decisions.
INDEX_EXTRA_RETENTION_S = 14 * 86_400


class ErasureRepository:
    """A writer refreshes the tombstones before and after each write, and an eraser adds them before it searches.

    So either the writer sees the tombstone, or the eraser sees the record.
    """

    def __init__(self, database: Database, pseudonym_key: str | None) -> None:
        self._database = database
        self._backend = database.backend
        self._pseudonym_key = pseudonym_key
        self._pseudonymizer: Pseudonymizer | None = None
        self._is_created = False
        self._lock = threading.Lock()
        self._row_count = 0
        self.log: list[Tombstone] = []
        """In the order of writing, up to the last refresh."""
        self.tombstones = TombstoneSet()

    @property
    def pseudonymizer(self) -> Pseudonymizer:
        return self._pseudonymizer or self.load_key()

    def load_key(self) -> Pseudonymizer:
        """Read the key once, creating it if the store has none. Raises `PseudonymKeyError`."""
        self._pseudonymizer = self._pseudonymizer or load_pseudonymizer(self._database, self._pseudonym_key)
        return self._pseudonymizer

    def prepare_write(self) -> int:
        """Like `refresh_tombstones`, but create a missing SQLite file, as the write itself would."""
        if not self._is_created:
            self._backend.put_rows(TOTALS, [])
            self._is_created = True
        return self.refresh_tombstones()

    def refresh_tombstones(self) -> int:
        """Read the new rows of the log, and return the length of `log`."""
        with self._lock:
            [rows] = self._backend.read_ranges(TOTALS, [KeyRange(_LOG_PARTITION, _format_sequence(self._row_count))])
            tombstones = [Tombstone(*fields) for row in reversed(rows) for fields in orjson.loads(row.record)]
            self.tombstones.add_tombstones(tombstones)
            self.log += tombstones
            self._row_count += len(rows)
            return len(self.log)

    def add_tombstones(self, tombstones: Sequence[Tombstone]) -> None:
        """Rows are numbered without gaps, so a reader misses none, whatever the clocks say. They never expire."""
        for start in range(0, len(tombstones), _MAX_TOMBSTONES_PER_ROW):
            record = orjson.dumps(tombstones[start : start + _MAX_TOMBSTONES_PER_ROW], default=tuple).decode()
            is_inserted = False
            while not is_inserted:
                self.refresh_tombstones()
                row = TotalsRow(_LOG_PARTITION, _format_sequence(self._row_count), record, None, None)
                is_inserted = self._backend.put_if_absent(TOTALS, row)
        self.refresh_tombstones()

    def is_erased(self, record: EvaluationDict) -> bool:
        """Return whether a tombstone covers `record`, as of the last refresh."""
        return self.tombstones.get_erasure_time(build_subjects(record, self.pseudonymizer)) is not None

    def index_traces(self, traces: Iterable[tuple[str, Subjects]]) -> None:
        """Index each trace id under its user and its session."""
        expires_at = self._database.compute_expiry() + INDEX_EXTRA_RETENTION_S
        rows = {
            TotalsRow(_build_index_partition(kind, subject_hash), subjects.trace, trace_id, None, expires_at)
            for trace_id, subjects in traces
            for kind, subject_hash in (("user", subjects.user), ("session", subjects.session))
            if subject_hash
        }
        if rows:
            self._backend.put_rows(TOTALS, list(rows))

    def find_trace_ids(self, tombstones: Iterable[Tombstone]) -> set[str]:
        """Return the traces of the tombstones' users and sessions that have a decision with text."""
        ranges = [
            KeyRange(_build_index_partition(kind, subject_hash))
            for kind, subject_hash, _ in tombstones
            if kind in ("user", "session")
        ]
        return {row.record for rows in self._backend.read_ranges(TOTALS, ranges) for row in rows}


def _format_sequence(sequence: int) -> str:
    return f"{sequence:012d}"


def _build_index_partition(kind: str, subject_hash: str) -> str:
    return f"{kind}#{subject_hash[:16]}"
