"""Copies batches to an external service in order and at least once, retrying through its outages."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ClassVar

from confluent_kafka import Message

from streamproc.common.retry import RetryPolicy
from streamproc.kafka.dead_letters import send_dead_letter
from streamproc.runtime.agent import AgentContext
from streamproc.runtime.batch_sizer import BatchSizer
from streamproc.runtime.batches import Batches
from streamproc.runtime.coalescer import Coalescer
from streamproc.runtime.offset_hold import OffsetHold

_MAX_PENDING_BATCHES = 2  # meanwhile records accumulate in the consumer, which makes the next batch larger
_OUTAGE_CHECK_INTERVAL_S = 0.05
_FLUSH_CHECK_INTERVAL_S = 0.2
_TARGET_WRITE_DURATION_S = 2.0  # offsets are committed by batch, so a slow service gets smaller batches


class Sink(ABC):
    """The abstract methods run on one writer thread, so they may block and the writes keep the topic's order."""

    retry_policy: ClassVar[RetryPolicy]
    outage_error: ClassVar[type[Exception] | tuple[type[Exception], ...]]
    """The exception on which a write is retried. Any other fails the agent."""

    def __init__(self, context: AgentContext) -> None:
        self.context = context
        self.has_unconfirmed_writes = False
        """While a write leaves this set, no offset from its batch on is committed, and later batches continue."""
        self._executor = ThreadPoolExecutor(1, f"{context.name}-writer")
        self._is_unavailable = False
        self._cancel_event = threading.Event()  # of the batch that the writer thread is writing
        self._sizer = BatchSizer(_TARGET_WRITE_DURATION_S, growth_factor=2)  # a burst allowance hides a rate limit

    @abstractmethod
    def plan_writes(self, records: list[Message]) -> Iterable[Callable[[], object]]:
        """Return the idempotent writes for a batch. Each is retried until it succeeds, before the next starts."""

    @abstractmethod
    def report_outage(self, error: Exception) -> None:
        """Log and count one failed attempt."""

    @abstractmethod
    def close_client(self) -> None:
        """Release connections. Called after the last write."""

    def create_coalescer(self) -> Coalescer | None:
        """Called for each assignment. The records that it buffers stay uncommitted until they are written."""
        return None

    async def write_batches(self, batches: Batches) -> None:
        """The body of a sink agent."""
        loop, cancel_event = asyncio.get_running_loop(), threading.Event()
        coalescer = self.create_coalescer()
        pending_writes: set[asyncio.Future[bool]] = set()
        buffered_hold, unconfirmed_hold = OffsetHold(batches), OffsetHold(batches)

        def on_write_done(write: asyncio.Future[bool]) -> None:
            pending_writes.discard(write)
            batches.set_capacity(self._sizer.max_records if len(pending_writes) < _MAX_PENDING_BATCHES else 0)

        def start_write(records: list[Message]) -> None:
            if records:
                write = loop.run_in_executor(self._executor, self._write_batch, records, cancel_event)
                write.add_done_callback(partial(_update_hold, unconfirmed_hold, records))  # before `start_task`'s
                batches.start_task(write, records).add_done_callback(on_write_done)
                pending_writes.add(write)
                if len(pending_writes) >= _MAX_PENDING_BATCHES:
                    batches.set_capacity(0)

        def flush_buffer(is_forced: bool = False) -> None:
            if coalescer and (is_forced or coalescer.is_due) and (records := coalescer.take_records()):
                start_write(records)
                buffered_hold.release_records()

        batches.set_capacity(self._sizer.max_records)
        if coalescer:
            batches.run_periodically(_FLUSH_CHECK_INTERVAL_S, flush_buffer)
        try:
            async for batch in batches:
                buffered, immediate = coalescer.buffer_records(batch) if coalescer else ([], batch)
                buffered_hold.add_records(buffered)
                start_write(immediate)
                flush_buffer()
            flush_buffer(is_forced=True)
            # A running write could overwrite the next owner's, but waiting out an outage would block the group.
            while pending_writes and not self._is_unavailable:
                await asyncio.wait(pending_writes, timeout=_OUTAGE_CHECK_INTERVAL_S)
        finally:
            for write in pending_writes:
                write.cancel()  # its records stay uncommitted, and its `RetryCancelledError` is ignored
            unconfirmed_hold.close()
            cancel_event.set()

    def retry_through_outage(self, write: Callable[[], object]) -> None:
        """Call `write` until it succeeds or the assignment ends. A client can call this to resume a partial write."""
        self.retry_policy.call(write, self.outage_error, self._on_outage, self._cancel_event)
        self._is_unavailable = False

    def send_dead_letter(self, record: Message, reason: str, error: str) -> None:
        send_dead_letter(self.context.producer, self.context.name, record, reason, error)

    def close(self) -> None:
        self._executor.submit(self.close_client)
        self._executor.shutdown(wait=False)

    def _write_batch(self, records: list[Message], cancel_event: threading.Event) -> bool:
        """Return whether every write so far is confirmed."""
        self._cancel_event, started_s = cancel_event, time.monotonic()
        for write in self.plan_writes(records):
            self.retry_through_outage(write)
        self._sizer.record_duration(len(records), time.monotonic() - started_s)
        return not self.has_unconfirmed_writes

    def _on_outage(self, error: Exception) -> None:
        self._is_unavailable = True
        self.report_outage(error)


def _update_hold(hold: OffsetHold, records: list[Message], write: asyncio.Future[bool]) -> None:
    """Hold the offsets of `records` if `write` is unconfirmed, and release all of them once one is confirmed."""
    if write.cancelled() or write.exception():
        return
    if write.result():
        hold.release_records()
    else:
        hold.add_records(records)
