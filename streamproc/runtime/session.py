"""The poll thread: one agent's consumer group membership, with its batches, checkpoints and rebalances."""

import logging
import threading
from collections.abc import Callable, Sequence

from anyio.from_thread import BlockingPortal
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from streamproc.kafka.dead_letters import send_dead_letter
from streamproc.metrics.pipeline import LAST_CHECKPOINT, RECORDS
from streamproc.runtime.agent import AgentContext
from streamproc.runtime.assignment import Assignment
from streamproc.runtime.changelog import Changelog
from streamproc.runtime.fetcher import POLL_TIMEOUT_S, Fetcher
from streamproc.runtime.offset_tracker import OffsetTracker
from streamproc.runtime.status import AgentStatus
from streamproc.runtime.topic_ids import SourceTopicMonitor

_CHECKPOINT_INTERVAL_S = 1.0
_CLOSE_TIMEOUT_S = 10
_RECOVERY_PERIOD_S = 60  # after a restart, an agent that commits nothing new has recovered once it lasts this long
_MAX_UNCOMMITTED_BYTES = 10_000_000  # with a table, whose changes stay in memory until the checkpoint

Partitions = list[TopicPartition]

log = logging.getLogger(__name__)


class ShutdownRequested(Exception):
    """The worker was stopped during table recovery."""


class ConsumerSession:
    """Reaches the agent's event loop through `portal`, where it calls `create_assignment`."""

    def __init__(
        self,
        context: AgentContext,
        consumer: Consumer,
        changelog: Changelog | None,
        status: AgentStatus,
        topic_monitor: SourceTopicMonitor,
        portal: BlockingPortal,
        create_assignment: Callable[[list[int]], Assignment],
        clock: Callable[[], float],
    ) -> None:
        self._context = context
        self._consumer = consumer
        self._changelog = changelog
        self._status = status
        self._topic_monitor = topic_monitor
        self._portal = portal
        self._create_assignment = create_assignment
        self._clock = clock
        self._tracker = OffsetTracker(context.name, consumer)
        self._fetcher = Fetcher(consumer, self._tracker, clock)
        self._record_counter = RECORDS.labels(context.name)
        self._assignment: Assignment | None = None
        self._rebalance_count = self._uncommitted_bytes = 0
        self._is_closing = False
        self._callback_error: Exception | None = None
        self._started_s = self._last_checkpoint_s = clock()

    def consume_topics(self, topics: Sequence[str]) -> None:
        """Block until `stop_event` is set and the last checkpoint is committed."""
        self._consumer.subscribe(
            [self._context.cluster.qualify_name(topic) for topic in topics],
            on_assign=self._wrap_callback(self._on_assign),
            on_revoke=self._wrap_callback(lambda _: self._release_partitions()),
            on_lost=self._wrap_callback(_on_lost),
        )
        while not self._status.stop_event.is_set():
            if self._assignment:
                self._assignment.channel.wait_for_demand(POLL_TIMEOUT_S)
            if not self._assignment or self._assignment.channel.is_idle:
                if not self._status.is_recovering:
                    self._status.last_active_s = self._clock()
                self._rewind_deferred_records()
                is_due = self._clock() - self._last_checkpoint_s >= _CHECKPOINT_INTERVAL_S
                if is_due or self._uncommitted_bytes >= _MAX_UNCOMMITTED_BYTES:
                    self._commit_checkpoint()
                    self._topic_monitor.check_ids()
            self._deliver_batch(self._fetch_batch())
        self._release_partitions()

    def close(self) -> None:
        """Cancel the agent if it is still running, and leave the group without a checkpoint."""
        self._is_closing = True
        self._status.is_ready = False
        try:
            if self._assignment:
                self._portal.call(self._assignment.cancel_tasks)
        finally:
            self._tracker.assign_partitions([], {})
            # librdkafka's close can block forever if a rebalance is pending, as after a long pause.
            close_thread = threading.Thread(target=self._consumer.close, daemon=True)
            close_thread.start()
            close_thread.join(_CLOSE_TIMEOUT_S)
            if close_thread.is_alive():
                log.warning("timed out closing the consumer", extra={"role": self._context.name})

    def _fetch_batch(self) -> list[Message]:
        first_record = self._fetcher.poll_record(self._assignment.channel if self._assignment else None)
        rebalance_count = self._rebalance_count
        records = [] if first_record is None else [first_record]
        if first_record is not None and self._assignment:
            records += self._fetcher.consume_records(first_record, self._assignment.channel.demand - 1)
        if self._callback_error:
            raise self._callback_error
        if self._rebalance_count != rebalance_count:
            if self._assignment:  # the records could be from either side of the rebalance
                raise KafkaException(KafkaError(KafkaError.REBALANCE_IN_PROGRESS))
            return []
        return self._skip_unreadable_records(records) if any(map(Message.error, records)) else records

    def _skip_unreadable_records(self, records: list[Message]) -> list[Message]:
        """Return the readable records. Raises any error other than a record batch that cannot be decompressed."""
        self._tracker.advance_positions([])
        batch_offsets = {}
        for record in records:
            if error := record.error():
                if error.code() != KafkaError._BAD_COMPRESSION:
                    raise KafkaException(error)
                batch_offsets[str(record.topic()), record.partition() or 0] = record.offset() or 0
        # The broker validates compression, so the cause is size. librdkafka would fetch the batch again forever.
        for (topic, partition), batch_offset in batch_offsets.items():
            offset = max(batch_offset, self._tracker.positions[topic, partition])
            record = Message(topic=topic, partition=partition, offset=offset)
            error_text = "its zstd record batch exceeds 100 MB when decompressed; the value is not copied"
            send_dead_letter(self._context.producer, self._context.name, record, "too_large", error_text)
            self._tracker.seek_partition(topic, partition, offset + 1)
        return [record for record in records if not record.error()]

    def _rewind_deferred_records(self) -> None:
        if self._assignment and (deferred_records := self._assignment.channel.take_deferred_records()):
            self._tracker.rewind_partitions(deferred_records)

    def _deliver_batch(self, records: list[Message]) -> None:
        if not self._assignment:
            return
        self._tracker.advance_positions(records)  # an empty poll can pass transaction markers
        if records:
            self._record_counter.inc(len(records))
            if self._changelog:
                self._uncommitted_bytes += sum(map(len, records))
            self._assignment.channel.put_batch(records)

    def _commit_checkpoint(self) -> None:
        if assignment := self._assignment:
            # The snapshot comes first: the output of all that it counts as processed is then in the producer.
            pending_records, table_changes = self._portal.call(assignment.take_snapshot)
            offsets = self._tracker.get_committable_offsets(pending_records)
            self._context.producer.flush_and_verify()
            if self._changelog and table_changes and not table_changes.is_empty:
                self._changelog.commit_changes(table_changes, self._tracker.build_commit(offsets), self._consumer)
            elif offsets != self._tracker.committed:
                for result in self._consumer.commit(offsets=self._tracker.build_commit(offsets), asynchronous=False):
                    if result.error:
                        raise KafkaException(result.error)
            self._tracker.committed = self._status.committed_offsets = offsets
            assignment.lag = self._tracker.report_lag(pending_records, is_fetching=not self._fetcher.is_paused)
        elif self._status.is_ready:
            self._tracker.report_lag([], is_fetching=False)
        has_progressed = self._tracker.has_advanced or self._clock() - self._started_s >= _RECOVERY_PERIOD_S
        if self._status.is_ready and (has_progressed or not self._status.is_recovering):
            self._status.is_recovering, self._status.error = False, None
            LAST_CHECKPOINT.labels(self._context.name).set_to_current_time()
        self._last_checkpoint_s, self._uncommitted_bytes = self._clock(), 0

    def _release_partitions(self) -> None:
        if not self._assignment:
            return
        self._assignment.channel.close()
        self._portal.call(self._assignment.drain_tasks)
        self._rewind_deferred_records()
        self._commit_checkpoint()
        self._assignment = None
        self._fetcher.resume_partitions()  # a pause would outlast the assignment
        self._tracker.assign_partitions([], {})

    def _wrap_callback(self, handler: Callable[[Partitions], None]) -> Callable[[Consumer, Partitions], None]:
        """Keep an exception for `_fetch_batch` to raise: passing through the client, it can lose its type."""

        def on_rebalance(_: Consumer, partitions: Partitions) -> None:
            if not self._is_closing and not self._callback_error:
                self._rebalance_count += 1
                try:
                    handler(partitions)
                except Exception as error:
                    self._callback_error = error

        return on_rebalance

    def _on_assign(self, partitions: Partitions) -> None:
        start_offsets = self._tracker.assign_partitions(partitions, self._topic_monitor.fetch_ids())
        partition_ids = sorted({topic_partition.partition for topic_partition in partitions})
        if self._changelog and partition_ids:
            self._changelog.recover_partitions(partition_ids, self._heartbeat_or_stop)
        self._consumer.assign(start_offsets)
        if partition_ids:
            self._assignment = self._portal.call(self._create_assignment, partition_ids)
        self._fetcher.reset_pause_timer()
        self._status.is_ready = self._status.has_started = True
        self._started_s = self._clock()
        log.info("assigned", extra={"role": self._context.name, "partitions": partition_ids})

    def _heartbeat_or_stop(self) -> None:
        self._status.last_active_s = self._clock()
        if self._status.stop_event.is_set():
            raise ShutdownRequested


def _on_lost(_: Partitions) -> None:
    raise KafkaException(KafkaError(KafkaError._ASSIGNMENT_LOST))
