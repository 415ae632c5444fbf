"""The `archive` role: copies traces, decisions and feedback to the archive, retrying through its outages."""

import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any

from confluent_kafka import Message

from streamproc.archive.archive import open_archive
from streamproc.archive.errors import ArchiveUnavailableError
from streamproc.archive.maintenance import ArchiveMaintenance
from streamproc.archive.rows import ReceivedTrace, build_decision_row, build_feedback_row, build_trace_row
from streamproc.archive.tables import DECISIONS, FEEDBACK, TABLES, TRACES, Row, TableDefinition
from streamproc.common.retry import RetryPolicy
from streamproc.core.contracts.records import format_record_time, format_time
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.core.validation.record_reader import InvalidRecordError, RecordReader
from streamproc.core.validation.trace_parser import InvalidTrace, parse_trace
from streamproc.metrics.pipeline import ARCHIVE_FAILURES, ARCHIVE_SECONDS, ARCHIVE_WRITES
from streamproc.pipeline.feedback_reader import read_feedback_record
from streamproc.pipeline.pseudonym_key import check_configured_key
from streamproc.runtime.agent import AgentContext, agent
from streamproc.runtime.batches import Batches
from streamproc.runtime.buffered_sink import BufferedSink
from streamproc.settings import InvalidSettingError
from streamproc.store import StoreUnavailable, open_store

_MAINTENANCE_INTERVAL_S = 60

log = logging.getLogger(__name__)


def _convert_trace(record: Any, pseudonymizer: Pseudonymizer) -> Row:
    received_at = format_record_time(record.timestamp()[1], format_time(time.time()))
    trace, content_hash, _ = parse_trace(record.value(), received_at)
    return build_trace_row(ReceivedTrace(trace, content_hash, received_at, record.offset()), pseudonymizer)


def _convert_decision(reader: RecordReader[Any], record: Any, pseudonymizer: Pseudonymizer) -> Row:
    return build_decision_row(reader.read_record(record.value()), pseudonymizer)


def _convert_feedback(record: Any, pseudonymizer: Pseudonymizer) -> Row:
    return build_feedback_row(read_feedback_record(record, pseudonymizer), pseudonymizer)


_TOPICS: dict[str, tuple[TableDefinition, Callable[[Message, Pseudonymizer], Row]]] = {
    "raw-traces": (TRACES, _convert_trace),
    "decisions": (DECISIONS, partial(_convert_decision, RecordReader("decision.json"))),
    "waiting": (DECISIONS, partial(_convert_decision, RecordReader("waiting_notice.json"))),
    "feedback": (FEEDBACK, _convert_feedback),
}


class ArchiveSink(BufferedSink):
    retry_policy = RetryPolicy(initial_delay_s=0.2, max_delay_s=10)
    outage_error = ArchiveUnavailableError, StoreUnavailable  # the store has the key and the tombstones

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context, context.settings.store.archive_flush_s)
        archive = open_archive(open_store(context.settings.store))
        if archive is None:
            raise InvalidSettingError("the archive role needs STREAMPROC_ARCHIVE")
        self._archive = archive
        self._maintenance = ArchiveMaintenance(archive)
        self._maintenance_executor = ThreadPoolExecutor(1, "archive-maintenance")
        self._running_maintenance: Future[None] | None = None
        for operation in ("write", "maintenance"):
            ARCHIVE_FAILURES.labels(operation)

    def plan_writes(self, records: list[Message]) -> Iterator[Callable[[], object]]:
        yield self._archive.store.erasures.load_key
        rows_by_table: defaultdict[str, list[Row]] = defaultdict(list)
        for topic, (table, convert_record) in _TOPICS.items():
            qualified_topic, rows = self.context.cluster.qualify_name(topic), rows_by_table[table.name]
            for record in (record for record in records if record.topic() == qualified_topic):
                try:
                    rows.append(convert_record(record, self._archive.pseudonymizer))
                except (InvalidTrace, InvalidRecordError):
                    pass  # another role sends it to the dead letters
                except (ValueError, TypeError, LookupError):  # their messages could quote the record
                    self.send_dead_letter(record, "invalid_record", f"the record is no valid row of {table.name}")
        for table in TABLES:
            if rows := rows_by_table[table.name]:
                yield partial(self._write_rows, table, rows)

    def report_outage(self, error: Exception) -> None:
        ARCHIVE_FAILURES.labels("write").inc()
        log.warning("waiting for the archive", extra={"cause": str(error)})

    def start_maintenance(self) -> None:
        """Does nothing while the previous run is in progress."""
        if self._running_maintenance is None or self._running_maintenance.done():
            self._running_maintenance = self._maintenance_executor.submit(self._run_maintenance)

    def close_client(self) -> None:
        self._maintenance_executor.shutdown()
        self._archive.store.close()

    def _write_rows(self, table: TableDefinition, rows: list[Row]) -> None:
        with ARCHIVE_SECONDS.time():
            self._archive.write_rows(table, rows)
        ARCHIVE_WRITES.labels(table.name).inc(len(rows))

    def _run_maintenance(self) -> None:
        try:
            self._maintenance.run_tasks()
        except Exception as error:
            ARCHIVE_FAILURES.labels("maintenance").inc()
            if isinstance(error, self.outage_error):
                log.warning("archive maintenance will be retried", extra={"cause": str(error)})
            else:
                log.exception("archive maintenance failed")


@asynccontextmanager
async def open_archive_sink(context: AgentContext) -> AsyncIterator[ArchiveSink]:
    check_configured_key(context.settings.store)
    with closing(ArchiveSink(context)) as sink:
        yield sink


@agent(*_TOPICS, name="archive", lifespan=open_archive_sink)
async def archive_records(batches: Batches, sink: ArchiveSink) -> None:
    if 0 in batches.partitions:  # one worker suffices; two would be safe, but would waste work on conflicts
        batches.run_periodically(_MAINTENANCE_INTERVAL_S, sink.start_maintenance)
    await sink.write_batches(batches)
