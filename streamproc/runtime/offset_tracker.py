"""An agent's read positions, committed offsets and lag."""

import logging
import time
from collections.abc import Iterable

from confluent_kafka import Consumer, Message, TopicPartition

from streamproc.metrics.pipeline import DELETED_UNREAD, LAG, OLDEST_WAITING, PARTITIONS

_TIMEOUT_S = 30
_TOPIC_ID_PREFIX = "topic_id="

Offsets = dict[tuple[str, int], int]

log = logging.getLogger(__name__)


class OffsetTracker:
    def __init__(self, agent_name: str, consumer: Consumer) -> None:
        self.partitions: list[TopicPartition] = []
        self.committed: Offsets = {}
        self.max_lag_partition: TopicPartition | None = None
        """The partition with the most unread records, if any had some at the last report."""
        self._agent_name = agent_name
        self._consumer = consumer
        self.positions: Offsets = {}
        self._start_offsets: Offsets = {}
        self._topic_ids: dict[str, str] = {}
        self._oldest_read_ms: float | None = None
        self._waiting_since_ms: float | None = None
        DELETED_UNREAD.labels(agent_name)

    @property
    def has_advanced(self) -> bool:
        """Whether any offset was committed beyond the start of the assignment."""
        return any(offset > self._start_offsets[key] for key, offset in self.committed.items())

    def assign_partitions(self, partitions: list[TopicPartition], topic_ids: dict[str, str]) -> list[TopicPartition]:
        """Track `partitions`, and return the start offset of each."""
        self.partitions, self.committed, self.positions, self._topic_ids = partitions, {}, {}, topic_ids
        self.max_lag_partition = self._waiting_since_ms = None
        PARTITIONS.labels(self._agent_name).set(len(partitions))
        lag = 0
        for committed in self._consumer.committed(partitions, _TIMEOUT_S) if partitions else ():
            start_offset, end_offset = self._consumer.get_watermark_offsets(committed, _TIMEOUT_S)
            position = self._resolve_position(committed, start_offset, end_offset)
            self.positions[committed.topic, committed.partition] = position
            lag += end_offset - position
        if partitions:  # an agent in a restart loop never reaches a checkpoint
            LAG.labels(self._agent_name).set(lag)
        self._start_offsets = dict(self.positions)
        return to_topic_partitions(self.positions)

    def build_commit(self, offsets: Offsets) -> list[TopicPartition]:
        """Each offset carries its topic's id, since the broker would accept it for a recreated topic too."""
        return [
            TopicPartition(topic, partition, offset, _TOPIC_ID_PREFIX + self._topic_ids[topic])
            for (topic, partition), offset in offsets.items()
        ]

    def seek_partition(self, topic: str, partition: int, offset: int) -> None:
        self._consumer.seek(TopicPartition(topic, partition, offset))
        self.positions[topic, partition] = offset

    def rewind_partitions(self, records: list[Message]) -> None:
        """Make the consumer return `records` again."""
        for (topic, partition), offset in self.get_committable_offsets(records).items():
            if offset < self.positions[topic, partition]:
                self.seek_partition(topic, partition, offset)

    def advance_positions(self, records: list[Message]) -> None:
        """Mark every record that the consumer has returned, ending with `records`, as delivered to the agent."""
        for topic_partition in self._consumer.position(self.partitions):
            if topic_partition.offset >= 0:
                self.positions[topic_partition.topic, topic_partition.partition] = topic_partition.offset
        if records:
            read_ms = records[0].timestamp()[1]
            self._oldest_read_ms = min(read_ms, self._oldest_read_ms or read_ms)

    def get_committable_offsets(self, pending_records: Iterable[Message]) -> Offsets:
        """Return each partition's position, or the offset of its first pending record if that is lower."""
        offsets = dict(self.positions)
        for record in pending_records:
            topic_partition = (str(record.topic()), record.partition() or 0)
            offsets[topic_partition] = min(offsets[topic_partition], record.offset() or 0)
        return offsets

    def report_lag(self, pending_records: list[Message], is_fetching: bool) -> int:
        """Set the gauges, and return the lag."""
        lag = max_unread_count = 0
        self.max_lag_partition = None
        for topic_partition in to_topic_partitions(self.committed):
            _, end_offset = self._consumer.get_watermark_offsets(topic_partition, _TIMEOUT_S, cached=is_fetching)
            lag += max(0, end_offset - topic_partition.offset)
            if (
                unread_count := end_offset - self.positions[topic_partition.topic, topic_partition.partition]
            ) > max_unread_count:
                max_unread_count, self.max_lag_partition = unread_count, topic_partition
        timestamps_ms: list[float] = [record.timestamp()[1] for record in pending_records]
        if lag and self._oldest_read_ms:
            timestamps_ms.append(self._oldest_read_ms)
        if lag and not timestamps_ms:  # paused: the unread records keep aging
            timestamps_ms.append(self._waiting_since_ms or time.time() * 1000)
        self._oldest_read_ms = None
        self._waiting_since_ms = since_ms = min(timestamps_ms, default=None)
        LAG.labels(self._agent_name).set(lag)
        # A function, so that the age grows while the agent is blocked or restarting.
        OLDEST_WAITING.labels(self._agent_name).set_function(
            lambda: 0 if since_ms is None else max(0, time.time() - since_ms / 1000)
        )
        return lag

    def _resolve_position(self, committed: TopicPartition, start_offset: int, end_offset: int) -> int:
        log_fields = {"role": self._agent_name, "topic": committed.topic, "partition": committed.partition}
        metadata = committed.metadata or ""
        if metadata.startswith(_TOPIC_ID_PREFIX) and metadata != _TOPIC_ID_PREFIX + self._topic_ids[committed.topic]:
            log.warning("ignoring an offset that was committed for another topic id", extra=log_fields)
            return start_offset
        if 0 <= committed.offset < start_offset:
            DELETED_UNREAD.labels(self._agent_name).inc(start_offset - committed.offset)
            skipped_range = {"from": committed.offset, "to": start_offset - 1}
            log.error("Kafka deleted records before they were read", extra=log_fields | skipped_range)
        return committed.offset if start_offset <= committed.offset <= end_offset else start_offset


def to_topic_partitions(offsets: Offsets) -> list[TopicPartition]:
    return [TopicPartition(topic, partition, offset) for (topic, partition), offset in offsets.items()]
