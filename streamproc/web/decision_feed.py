"""Tails `decisions` while at least one request waits for a decision."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import orjson
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, Message, TopicPartition

from streamproc.kafka.cluster import KafkaClientFactory

_IDLE_TIMEOUT_S = 10
_TIMEOUT_S = 3
_METADATA_REFRESH_INTERVAL_S = 30
_MAX_BUFFERED_BYTES = 128 * 2**20  # of the decisions that all waiting requests hold

log = logging.getLogger(__name__)


class DecisionFeed:
    def __init__(self, cluster: KafkaClientFactory) -> None:
        self._cluster = cluster
        self._topic = cluster.qualify_name("decisions")
        self._waiters: dict[bytes, defaultdict[str, set[asyncio.Future[bytes]]]] = {}
        self._consumer_task: asyncio.Task[None] | None = None
        self._assigned = asyncio.Event()
        self._idle_deadline = 0.0
        self._buffered_bytes = 0

    @asynccontextmanager
    async def watch_decisions(self, keys: Sequence[tuple[str, str]]) -> AsyncIterator[list["asyncio.Future[bytes]"]]:
        """Yield, for each pair of partition key and content hash, a future for its next decision.

        A decision that would exceed `_MAX_BUFFERED_BYTES` is ignored, so its request gets none, as on a timeout.
        """
        futures = [asyncio.get_running_loop().create_future() for _ in keys]
        for (key, content_hash), future in zip(keys, futures, strict=True):
            self._waiters.setdefault(key.encode(), defaultdict(set))[content_hash].add(future)
        try:
            if self._consumer_task is None:
                self._assigned = asyncio.Event()
                self._consumer_task = asyncio.create_task(self._consume_decisions(self._assigned))
            await self._assigned.wait()
            yield futures
        finally:
            self._idle_deadline = time.monotonic() + _IDLE_TIMEOUT_S
            for (key, content_hash), future in zip(keys, futures, strict=True):
                self._remove_waiter(key.encode(), content_hash, future)

    async def close(self) -> None:
        self._idle_deadline = 0
        if self._consumer_task:
            await asyncio.wait([self._consumer_task], timeout=_TIMEOUT_S)

    def _remove_waiter(self, key: bytes, content_hash: str, future: "asyncio.Future[bytes]") -> None:
        if future.done() and not future.cancelled():
            self._buffered_bytes -= len(future.result())
        by_hash = self._waiters[key]
        by_hash[content_hash].remove(future)
        if not by_hash[content_hash]:
            del by_hash[content_hash]
        if not by_hash:
            del self._waiters[key]

    async def _consume_decisions(self, assigned: asyncio.Event) -> None:
        consumer = self._cluster.create_consumer("api", {"fetch.wait.max.ms": 20, "log_level": 2})
        try:
            await asyncio.to_thread(self._assign_end_offsets, consumer)
            assigned.set()
            refresh_at = time.monotonic() + _METADATA_REFRESH_INTERVAL_S
            while self._waiters or time.monotonic() < self._idle_deadline:
                for record in await asyncio.to_thread(consumer.consume, 2000, 0.02):
                    self._resolve_waiters(record)
                if time.monotonic() > refresh_at:
                    await asyncio.to_thread(self._add_new_partitions, consumer)
                    refresh_at = time.monotonic() + _METADATA_REFRESH_INTERVAL_S
        except KafkaException as error:  # waiting requests time out with 202
            log.warning("cannot consume decisions", extra={"cause": error.args[0].str()})
        finally:
            self._consumer_task = None
            assigned.set()
            await asyncio.to_thread(consumer.close)

    def _list_partitions(self, consumer: Consumer) -> list[int]:
        return list(consumer.list_topics(self._topic, timeout=_TIMEOUT_S).topics[self._topic].partitions)

    def _assign_end_offsets(self, consumer: Consumer) -> None:
        """Resolve the end offsets now: resolved at the first fetch, they could be past the awaited decision."""
        consumer.poll(0)  # serves the OAuth callback
        if end_offsets := [
            TopicPartition(self._topic, partition, OFFSET_END) for partition in self._list_partitions(consumer)
        ]:
            consumer.incremental_assign(consumer.offsets_for_times(end_offsets, timeout=_TIMEOUT_S))

    def _add_new_partitions(self, consumer: Consumer) -> None:
        new_partitions = set(self._list_partitions(consumer)) - {
            assignment.partition for assignment in consumer.assignment()
        }
        consumer.incremental_assign(
            [TopicPartition(self._topic, partition, OFFSET_BEGINNING) for partition in new_partitions]
        )

    def _resolve_waiters(self, record: Message) -> None:
        value: Any = record.value()
        if by_hash := self._waiters.get(record.key() or b""):
            try:
                futures = by_hash.get(orjson.loads(value)["content_hash"], ())
            except (ValueError, KeyError, TypeError):  # malformed; the roles dead-letter it
                return
            for future in futures:
                if not future.done() and self._buffered_bytes + len(value) <= _MAX_BUFFERED_BYTES:
                    self._buffered_bytes += len(value)
                    future.set_result(value)
