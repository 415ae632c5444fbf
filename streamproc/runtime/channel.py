"""Passes batches from the poll thread to the agent's event loop, one at a time and on demand.

Nothing is fetched while the agent processes a batch, so the two threads do not compete for the GIL.
librdkafka prefetches on its own threads.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from typing import Self

from confluent_kafka import Message

from streamproc.runtime.batch_sizer import MAX_BATCH_RECORDS, BatchSizer

_MAX_BATCH_DURATION_S = 1.0


class BatchChannel:
    """Create it on the event loop. The poll thread calls `wait_for_demand`, `put_batch` and `close`."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.exhausted = asyncio.Event()
        """Set when the agent has processed the last batch."""
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[list[Message] | None] = asyncio.Queue()
        self._changed = threading.Condition()
        self._sizer = BatchSizer()
        self._capacity = MAX_BATCH_RECORDS
        self._sent_count = self._received_count = 0
        self._processed_count = -1  # until the agent requests its first batch
        self._current_batch: tuple[int, float] | None = None  # its record count and start time
        self._deferred_records: list[Message] = []
        self._error: Exception | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Message]:
        if self._current_batch:
            record_count, started_at_s = self._current_batch
            self._sizer.record_duration(record_count - len(self._deferred_records), self._clock() - started_at_s)
            self._current_batch = None
        with self._changed:
            self._processed_count = self._received_count
            self._changed.notify()
        if self.exhausted.is_set() or (batch := await self._queue.get()) is None:
            self.exhausted.set()
            raise StopAsyncIteration
        self._received_count += 1
        self._current_batch = len(batch), self._clock()
        return batch

    @property
    def is_idle(self) -> bool:
        """Whether the agent has processed every batch. Once true, it stays true until `put_batch`."""
        return self._processed_count == self._sent_count

    @property
    def demand(self) -> int:
        """The maximum number of records that the agent accepts now."""
        return min(self._capacity, self._sizer.max_records) if self.is_idle and not self._deferred_records else 0

    def iterate_records(self, batch: list[Message], is_full: Callable[[], bool] | None) -> Iterator[Message]:
        """`batch` is the current batch. Its first record is always yielded, which guarantees progress."""
        clock = self._clock
        deadline_s = clock() + _MAX_BATCH_DURATION_S
        for next_index, record in enumerate(batch, start=1):
            yield record
            if clock() > deadline_s or (is_full and is_full()):
                self._deferred_records = batch[next_index:]
                return

    def take_deferred_records(self) -> list[Message]:
        """Call only while idle. There is no demand until they are taken."""
        records, self._deferred_records = self._deferred_records, []
        return records

    @property
    def _needs_rewind(self) -> bool:
        return self.is_idle and bool(self._deferred_records)

    def set_capacity(self, record_count: int) -> None:
        with self._changed:
            self._capacity = max(0, record_count)
            if self.demand:
                self._changed.notify()

    def set_error(self, error: Exception) -> None:
        with self._changed:
            self._error = self._error or error
            self._changed.notify()

    def raise_if_failed(self) -> None:
        if self._error:
            raise self._error

    def wait_for_demand(self, timeout_s: float) -> int:
        """Return `demand`, which is 0 on timeout. Raises the agent's exception, if any."""
        with self._changed:
            self._changed.wait_for(lambda: self._error or self.demand or self._needs_rewind, timeout_s)
        self.raise_if_failed()
        return self.demand

    def put_batch(self, records: list[Message]) -> None:
        self._sent_count += 1
        self._loop.call_soon_threadsafe(self._queue.put_nowait, records)

    def close(self) -> None:
        """End the agent's iteration after the batches already sent."""
        self._loop.call_soon_threadsafe(self._queue.put_nowait, None)
