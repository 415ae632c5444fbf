"""End users' current feedback, by trace, and the index of negative feedback."""

from collections.abc import Callable, Iterable, Sequence

import orjson
from xxhash import xxh3_64_hexdigest

from streamproc.core.contracts.records import format_time
from streamproc.core.erasure import Tombstone
from streamproc.core.feedback import FeedbackRecord, find_latest_negative
from streamproc.store.database import Database, is_valid_id
from streamproc.store.erasures import INDEX_EXTRA_RETENTION_S, ErasureRepository
from streamproc.store.errors import StoreUnavailable
from streamproc.store.paging import IndexScan, QueryScope, Record
from streamproc.store.tables import MAX_KEY, MIN_KEY, TOTALS, KeyRange, TotalsRow

_TRACE_PREFIX, _USER_PREFIX, _MARKER_PARTITION = "feedback#", "feedback-user#", "feedback-marker"
_QUEUE_SHARDS = [f"feedback-queue#{shard}" for shard in range(4)]


class FeedbackRepository:
    def __init__(self, database: Database, erasures: ErasureRepository) -> None:
        self._database = database
        self._backend = database.backend
        self._erasures = erasures

    def put_feedback(self, records: Sequence[FeedbackRecord]) -> None:
        """Store each record, unless a later one has its `feedback_id`. Erased text is never restored."""
        if not records:
            return
        tombstone_count, expires_at = self._erasures.prepare_write(), self._database.compute_expiry()
        latest = {record.feedback_id: record for record in sorted(records, key=lambda record: record.time_us)}
        current = [record.erase_text() if self._is_erased(record) else record for record in latest.values()]
        index_expires_at = expires_at + INDEX_EXTRA_RETENTION_S
        pointers = {
            TotalsRow(_USER_PREFIX + record.user_hash, record.feedback_id, record.trace_id, None, index_expires_at)
            for record in current
            if record.user_hash
        }
        pointers |= {_build_queue_pointer(record, expires_at) for record in current if record.sentiment == "negative"}
        self._backend.put_rows(TOTALS, [*pointers, TotalsRow(_MARKER_PARTITION, "latest", "", None, expires_at)])
        self._put_records([(record, expires_at) for record in current])
        if self._erasures.refresh_tombstones() > tombstone_count:  # the eraser may have missed these rows
            self.erase_feedback({record.trace_id for record in current})

    def has_feedback(self) -> bool:
        """Return whether any feedback arrived within the retention period."""
        return any(self._database.read_unexpired(TOTALS, [KeyRange(_MARKER_PARTITION)]))

    def get_feedback(self, trace_ids: Iterable[str]) -> dict[str, list[FeedbackRecord]]:
        """Return each trace's feedback, oldest first."""
        by_trace: dict[str, list[FeedbackRecord]] = {trace_id: [] for trace_id in trace_ids}
        row_lists = self._database.read_unexpired(TOTALS, _build_trace_ranges(by_trace))
        for record in sorted((_parse_row(row) for rows in row_lists for row in rows), key=lambda item: item.time_us):
            by_trace[record.trace_id].append(record)
        return by_trace

    def find_trace_ids(self, tombstones: Iterable[Tombstone]) -> set[str]:
        """Return the traces on which the tombstones' users gave feedback."""
        ranges = [KeyRange(_USER_PREFIX + subject_hash) for kind, subject_hash, _ in tombstones if kind == "user"]
        return {row.record for rows in self._backend.read_ranges(TOTALS, ranges) for row in rows}

    def erase_feedback(self, trace_ids: Iterable[str]) -> list[FeedbackRecord]:
        """Erase those traces' records that a tombstone covers, expired ones included, and return them."""
        entries = [
            (record.erase_text(), row.expires_at)
            for rows in self._backend.read_ranges(TOTALS, _build_trace_ranges(trace_ids))
            for row in rows
            if self._is_erased(record := _parse_row(row))
        ]
        if entries:
            # A resend can have a later time than its user's tombstone, but not another id.
            now_us = int(self._database.clock() * 1e6)
            self._erasures.add_tombstones([Tombstone("content", record.feedback_id, now_us) for record, _ in entries])
            self._put_records(entries)
            self._backend.wipe_free_space()
        return [record for record, _ in entries]

    def scan_negative_traces(
        self, scope: QueryScope, load_records: Callable[[list[str]], list[Record]]
    ) -> IndexScan[TotalsRow, Record]:
        """Scan each trace once, by the time of its latest negative feedback. `load_records` gets the trace ids."""

        def load_current_rows(rows: list[TotalsRow]) -> list[Record]:
            current_keys = {
                _build_queue_pointer(record, None).sort_key
                for records in self.get_feedback(row.record for row in rows).values()
                if (record := find_latest_negative(records))
            }
            return load_records([row.record for row in rows if row.sort_key in current_keys])

        start_key = scope.since.isoformat()[:19] if scope.since else MIN_KEY
        end_key = scope.until.isoformat()[:19] if scope.until else MAX_KEY
        return IndexScan(self._database, TOTALS, _QUEUE_SHARDS, lambda _: True, load_current_rows, start_key, end_key)

    def dequeue_trace(self, trace_id: str) -> None:
        """Expire the trace's index rows, so that the approximate length of a long queue omits them."""
        records = self.get_feedback([trace_id])[trace_id]
        if pointers := {_build_queue_pointer(record, int(self._database.clock()) - 3600) for record in records}:
            self._backend.put_rows(TOTALS, list(pointers))

    def _is_erased(self, record: FeedbackRecord) -> bool:
        subjects = record.build_subjects(self._erasures.pseudonymizer)
        return self._erasures.tombstones.get_erasure_time(subjects) is not None

    def _put_records(self, entries: Iterable[tuple[FeedbackRecord, int | None]]) -> None:
        rows = [
            TotalsRow(
                _TRACE_PREFIX + record.trace_id,
                record.feedback_id,
                orjson.dumps(tuple(record)).decode(),
                record.time_us,
                expires_at,
            )
            for record, expires_at in entries
        ]
        if rejected_rows := self._backend.put_unless_older(rows):
            raise StoreUnavailable(f"the store rejected feedback: {rejected_rows[0].reason}")


def _parse_row(row: TotalsRow) -> FeedbackRecord:
    return FeedbackRecord(*orjson.loads(row.record))


def _build_trace_ranges(trace_ids: Iterable[str]) -> list[KeyRange]:
    return [KeyRange(_TRACE_PREFIX + trace_id) for trace_id in trace_ids if is_valid_id(trace_id)]


def _build_queue_pointer(record: FeedbackRecord, expires_at: int | None) -> TotalsRow:
    digest = xxh3_64_hexdigest(record.trace_id.encode())
    shard_id = _QUEUE_SHARDS[int(digest[:2], 16) % len(_QUEUE_SHARDS)]
    return TotalsRow(
        shard_id, f"{format_time(record.time_us // 10**6)[:19]}#{digest}", record.trace_id, None, expires_at
    )
