"""Reads a topic up to its current end offsets, without joining a consumer group."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from streamproc.common.retry import RetryPolicy
from streamproc.kafka.admin import KafkaUnreachableError, TopicAdmin
from streamproc.kafka.cluster import KafkaClientFactory

_BATCH_SIZE = 500
_TIMEOUT_S = 30
_LEADER_ERRORS = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)
_LEADER_RETRY_POLICY = RetryPolicy(initial_delay_s=0.1, max_delay_s=2, max_attempts=10)


class TopicReader:
    def __init__(
        self, cluster: KafkaClientFactory, topic: str, arrived_since: datetime | None = None, tail_count: int = 0
    ) -> None:
        """A positive `tail_count` limits the range to that many of each partition's latest records."""
        self.name = cluster.qualify_name(topic)
        since_ms = max(0, int(arrived_since.timestamp() * 1000)) if arrived_since else 0
        partitions = range(TopicAdmin(cluster).check_topics([topic])[topic])
        self._consumer = cluster.create_consumer("replay", {"enable.partition.eof": True, "auto.offset.reset": "error"})
        self._end_offsets: dict[int, int] = {}
        self._positions: dict[int, int] = {}
        self.record_count = 0
        self.unreadable_count = 0
        """The number of records skipped so far because their batch cannot be decompressed."""
        self.skipped_count = 0
        """The number of records that `tail_count` excludes."""
        self.may_be_truncated = False
        """Whether retention may have deleted records of the range."""
        starts = []
        for topic_partition, first, end in _LEADER_RETRY_POLICY.call(
            lambda: self._fetch_offsets(partitions, since_ms), retry_on=_is_leader_error
        ):
            start = end if topic_partition.offset < 0 else max(topic_partition.offset, first)
            self.may_be_truncated |= 0 < first == start
            if tail_count and start < end - tail_count:
                self.skipped_count += end - tail_count - start
                start = end - tail_count
            if start < end:
                starts.append(TopicPartition(self.name, topic_partition.partition, start))
                self._end_offsets[topic_partition.partition] = end
                self._positions[topic_partition.partition] = start
                self.record_count += end - start
        self._consumer.assign(starts)

    def read_batches(self) -> Iterator[list[Message]]:
        """Yield batches of at most the consumer's prefetched records, which bounds their size in bytes."""
        while self._end_offsets:
            first = self._consumer.poll(_TIMEOUT_S)
            if first is None:
                raise KafkaUnreachableError(f"reading {self.name} timed out after {_TIMEOUT_S} s")
            blocked_offsets: dict[int, int] = {}
            records = [first, *self._consumer.consume(_BATCH_SIZE - 1, 0)]
            batch = [record for record in records if self._is_in_range(record, blocked_offsets)]
            for partition, offset in blocked_offsets.items():
                self._skip_record(partition, offset)
            yield batch

    def close(self) -> None:
        self._consumer.close()

    def _fetch_offsets(self, partitions: range, since_ms: int) -> list[tuple[TopicPartition, int, int]]:
        """Return each partition with its offset at `since_ms`, then its first and end offsets."""
        queries = [TopicPartition(self.name, partition, since_ms) for partition in partitions]
        offsets = []
        for topic_partition in self._consumer.offsets_for_times(queries, _TIMEOUT_S):
            if topic_partition.error:
                raise KafkaException(topic_partition.error)
            offsets.append((topic_partition, *self._consumer.get_watermark_offsets(topic_partition, _TIMEOUT_S)))
        return offsets

    def _is_in_range(self, record: Any, blocked_offsets: dict[int, int]) -> bool:
        """Adds the offset of a record batch that cannot be decompressed to `blocked_offsets`, by partition."""
        error, partition = record.error(), record.partition()
        if error and error.code() not in (KafkaError._PARTITION_EOF, KafkaError._BAD_COMPRESSION):
            raise KafkaUnreachableError(f"cannot read {self.name}: {error.str()}")
        if partition not in self._end_offsets or partition in blocked_offsets:
            return False
        if error and error.code() == KafkaError._BAD_COMPRESSION:
            blocked_offsets[partition] = max(record.offset(), self._positions[partition])
            return False
        if error or record.offset() >= self._end_offsets[partition]:
            self._finish_partition(partition)
            return False
        self._positions[partition] = record.offset() + 1
        return True

    def _skip_record(self, partition: int, offset: int) -> None:
        """librdkafka would fetch the record's batch again forever."""
        self.unreadable_count += offset < self._end_offsets[partition]
        self._positions[partition] = offset + 1
        if offset + 1 < self._end_offsets[partition]:
            self._consumer.seek(TopicPartition(self.name, partition, offset + 1))
        else:
            self._finish_partition(partition)

    def _finish_partition(self, partition: int) -> None:
        del self._end_offsets[partition]
        self._consumer.pause([TopicPartition(self.name, partition)])


def _is_leader_error(error: BaseException) -> bool:
    """A partition has no leader for a moment after its creation, and during an election."""
    return isinstance(error, KafkaException) and error.args[0].code() in _LEADER_ERRORS
