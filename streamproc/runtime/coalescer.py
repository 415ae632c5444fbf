"""Delays the records of a compacted topic, so that a sink writes only the latest for each key."""

import math
import time
from collections.abc import Callable, Hashable

from confluent_kafka import Message

MAX_DELAY_S = 10.0
IDLE_DELAY_S = 2.0  # with no record on any topic: a busy producer can send snapshots further apart than this
_MAX_BUFFER_BYTES = 8 * 2**20
_MAX_BUFFER_RECORDS = 2000


class Coalescer:
    """The buffer is due `MAX_DELAY_S` after the previous flush, so a record after a pause is not delayed."""

    def __init__(self, topic: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._topic = topic
        self._clock = clock
        self._records: dict[Hashable, Message] = {}
        self._size_bytes = 0
        self._flushed_at_s = self._last_batch_s = -math.inf

    @property
    def is_due(self) -> bool:
        now_s = self._clock()
        return bool(self._records) and (
            now_s - self._flushed_at_s >= MAX_DELAY_S
            or now_s - self._last_batch_s >= IDLE_DELAY_S
            or self._size_bytes >= _MAX_BUFFER_BYTES
            or len(self._records) >= _MAX_BUFFER_RECORDS
        )

    def buffer_records(self, batch: list[Message]) -> tuple[list[Message], list[Message]]:
        """Return the records of `batch` that were buffered, and those of other topics."""
        topic, self._last_batch_s = self._topic, self._clock()
        buffered = [record for record in batch if record.topic() == topic]
        if not buffered:
            return buffered, batch
        for record in buffered:
            key = record.partition(), record.key() or record.offset()
            self._size_bytes += len(record) - len(self._records.get(key, b""))
            self._records[key] = record
        return buffered, [record for record in batch if record.topic() != topic]

    def take_records(self) -> list[Message]:
        records, self._records, self._size_bytes = list(self._records.values()), {}, 0
        self._flushed_at_s = self._clock()
        return records
