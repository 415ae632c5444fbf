"""A table's changelog topic: written in transactions, and read back to update the state store.

A transaction also commits the source offsets, with this member's consumer group generation. The broker rejects
a stale generation, which fences a zombie consumer.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec

from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.kafka.topics import get_changelog_definition
from streamproc.runtime.state_store import ChangelogCheckpoint, RocksDBStateStore
from streamproc.runtime.topic_ids import fetch_topic_id

PACK_PREFIX = b"pack/"
"""A record with this key prefix contains many entries, one `key TAB value` line each."""

_TIMEOUT_S = 15
# A killed worker's open transaction blocks recovery for this long, plus the broker's sweep of up to 10 s.
_TRANSACTION_TIMEOUT_MS = 8000
# Kafka keeps a tombstone for a day, so an older state store may have missed a deletion.
_STALE_AFTER_S = 12 * 3600

Changes = dict[bytes, bytes | None]


class TableChanges(NamedTuple):
    """The content of one transaction."""

    entries: dict[int, Changes]
    """By partition, as the state store holds them."""
    changelog_records: defaultdict[int, Changes]
    """The same changes as the changelog holds them, with packs."""
    output_records: defaultdict[str, list[tuple[bytes | None, Any]]]
    """`(value, key)` pairs by topic."""

    @classmethod
    def create_empty(cls, partitions: Sequence[int]) -> Self:
        return cls({partition: {} for partition in partitions}, defaultdict(dict), defaultdict(list))

    @property
    def is_empty(self) -> bool:
        return not (self.changelog_records or self.output_records)


class Changelog:
    def __init__(self, cluster: KafkaClientFactory, agent_name: str, state_store: RocksDBStateStore) -> None:
        self.state_store = state_store
        self._cluster = cluster
        self._agent_name = agent_name
        self._topic = get_changelog_definition(agent_name).name
        self._topic_id = ""
        self._next_offsets: dict[int, int] = {}
        self._is_in_transaction = False
        config = {
            "transactional.id": f"{cluster.qualify_name(agent_name)}-{uuid.uuid4().hex}",
            "transaction.timeout.ms": _TRANSACTION_TIMEOUT_MS,
            "message.timeout.ms": _TRANSACTION_TIMEOUT_MS,
            "delivery.report.only.error": False,
            "on_delivery": None,
            "retry.backoff.ms": 20,
        }
        self._producer = BufferedProducer(cluster, config)
        self._producer.client.poll(0)  # serves the OAuth callback
        self._producer.client.init_transactions(_TIMEOUT_S)

    def commit_changes(self, changes: TableChanges, offsets: list[TopicPartition], consumer: Consumer) -> None:
        """Commit `changes` and `offsets` atomically, then move the changes to the state store."""
        client = self._producer.client
        client.begin_transaction()
        self._is_in_transaction = True
        for topic, output_records in changes.output_records.items():
            self._producer.send_records(topic, output_records)
        for partition, records in changes.changelog_records.items():
            self._write_records(partition, records)
        client.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), _TIMEOUT_S)
        client.commit_transaction(_TIMEOUT_S)
        self._is_in_transaction = False
        for partition in changes.changelog_records:
            checkpoint = ChangelogCheckpoint(self._topic_id, self._next_offsets[partition], time.time())
            self.state_store.apply_changes(partition, changes.entries[partition], checkpoint)
        for collection in changes:
            collection.clear()

    def close(self) -> None:
        """Abort an open transaction if the broker is reachable, so that the next owner need not await its timeout."""
        if self._is_in_transaction:
            with suppress(KafkaException):
                self._producer.client.abort_transaction(2)
        self._producer.close()

    def recover_partitions(self, partitions: Sequence[int], heartbeat: Callable[[], None]) -> None:
        """Call this after reading the committed offsets, which waits for the previous owner's transaction to end."""
        end_offsets = self._fetch_end_offsets(partitions)
        start_offsets = {
            partition: self._resolve_start_offset(partition, end) for partition, end in end_offsets.items()
        }
        remaining_ends = {partition: end for partition, end in end_offsets.items() if start_offsets[partition] < end}
        if not remaining_ends:
            return
        topic = self._cluster.qualify_name(self._topic)
        consumer = self._cluster.create_consumer(
            self._agent_name, {"enable.partition.eof": True, "fetch.wait.max.ms": 20}
        )
        try:
            consumer.assign(
                [TopicPartition(topic, partition, start_offsets[partition]) for partition in remaining_ends]
            )
            while remaining_ends:
                heartbeat()
                self._restore_records(consumer.consume(2000, 0.02), remaining_ends)
        finally:
            consumer.close()

    def _write_records(self, partition: int, records: Changes) -> None:
        *other_records, (last_value, last_key) = zip(records.values(), records.keys(), strict=True)

        def on_delivery(error: KafkaError | None, record: Message) -> None:
            if not error:
                self._next_offsets[partition] = (record.offset() or 0) + 1

        self._producer.send_records(self._topic, other_records, partition)
        self._producer.send_record(self._topic, last_value, last_key, partition=partition, on_delivery=on_delivery)

    def _fetch_end_offsets(self, partitions: Sequence[int]) -> dict[int, int]:
        """Include open transactions: one may already be committed, with its marker still in flight."""
        admin, topic = self._cluster.create_admin_client(), self._cluster.qualify_name(self._topic)
        admin.poll(0)  # serves the OAuth callback
        self._topic_id = fetch_topic_id(admin, topic)
        offset_specs = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in partitions}
        futures = admin.list_offsets(
            offset_specs, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=_TIMEOUT_S
        )
        return {topic_partition.partition: future.result().offset for topic_partition, future in futures.items()}

    def _resolve_start_offset(self, partition: int, end: int) -> int:
        checkpoint = self.state_store.get_checkpoint(partition)
        if checkpoint and checkpoint.topic_id == self._topic_id and checkpoint.next_offset <= end:
            is_current = checkpoint.next_offset + 1 >= end  # except for the transaction marker
            if is_current or time.time() - checkpoint.saved_at_s < _STALE_AFTER_S:
                return checkpoint.next_offset
        self.state_store.delete_partition(partition)
        return 0

    def _restore_records(self, records: list[Message], remaining_ends: dict[int, int]) -> None:
        by_partition: defaultdict[Any, list[Any]] = defaultdict(list)
        for record in records:
            error, partition = record.error(), record.partition()
            if not error:
                by_partition[partition].append(record)
            elif error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            elif partition in remaining_ends and (record.offset() or 0) >= remaining_ends[partition]:
                del remaining_ends[partition]
        for partition, partition_records in by_partition.items():
            for changes, offset in _unpack_records(partition_records):
                self.state_store.apply_changes(
                    partition, changes, ChangelogCheckpoint(self._topic_id, offset + 1, time.time())
                )


def pack_entries(entries: Mapping[bytes, bytes]) -> bytes:
    return b"\n".join(map(b"\t".join, entries.items()))


def _unpack_records(records: list[Any]) -> Iterator[tuple[Changes, int]]:
    """Yield changes in chunks of bounded size, each with the offset of its last record."""
    changes: Changes = {}
    for record in records:
        key, value = record.key(), record.value()
        if not key.startswith(PACK_PREFIX):
            changes[key] = value
        elif value:
            changes.update(line.split(b"\t", 1) for line in value.split(b"\n"))
        if len(changes) >= 10_000 or record is records[-1]:
            yield changes, record.offset()
            changes = {}
