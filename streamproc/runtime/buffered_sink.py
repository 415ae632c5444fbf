"""A sink for services whose writes have a high fixed cost, such as a commit to a table of files."""

import asyncio
import math
import threading
import time

from confluent_kafka import Message

from streamproc.runtime.agent import AgentContext
from streamproc.runtime.batch_sizer import MAX_BATCH_RECORDS
from streamproc.runtime.batches import Batches
from streamproc.runtime.sink import Sink

_MAX_BUFFER_BYTES = 16 * 2**20
_MAX_BUFFER_RECORDS = 20_000
_CHECK_INTERVAL_S = 0.1


class BufferedSink(Sink):
    """Joins batches, and writes them when the buffer is full or `flush_interval_s` after the previous write began."""

    def __init__(self, context: AgentContext, flush_interval_s: float) -> None:
        super().__init__(context)
        self._flush_interval_s = flush_interval_s

    async def write_batches(self, batches: Batches) -> None:
        loop, cancel_event = asyncio.get_running_loop(), threading.Event()
        records: list[Message] = []
        size_bytes, flushed_at_s = 0, -math.inf
        flushed: asyncio.Future[None] = loop.create_future()  # holds back the offsets of `records`
        write: asyncio.Future[None] | None = None

        async def write_records(buffered: list[Message], done: asyncio.Future[None]) -> None:
            await loop.run_in_executor(self._executor, self._write_batch, buffered, cancel_event)
            done.set_result(None)

        def flush_if_due(is_forced: bool = False) -> None:
            nonlocal records, size_bytes, flushed_at_s, flushed, write
            is_full = size_bytes >= _MAX_BUFFER_BYTES or len(records) >= _MAX_BUFFER_RECORDS
            is_due = is_forced or is_full or time.monotonic() - flushed_at_s >= self._flush_interval_s
            if records and is_due and (write is None or write.done()):
                write = batches.start_task(write_records(records, flushed))
                records, size_bytes, flushed_at_s, flushed, is_full = (
                    [],
                    0,
                    time.monotonic(),
                    loop.create_future(),
                    False,
                )
            batches.set_capacity(0 if is_full else MAX_BATCH_RECORDS)

        batches.run_periodically(_CHECK_INTERVAL_S, flush_if_due)
        holds: set[asyncio.Future[None]] = set()
        try:
            async for batch in batches:
                records += batch
                size_bytes += sum(map(len, batch))
                hold = batches.start_task(asyncio.shield(flushed), batch)
                holds.add(hold)
                hold.add_done_callback(holds.discard)
                flush_if_due()
            while holds and not self._is_unavailable:  # waiting out an outage would block the group
                flush_if_due(is_forced=True)
                await asyncio.wait(holds, timeout=_CHECK_INTERVAL_S)
        finally:
            records = []
            for future in (*holds, *filter(None, [write])):
                future.cancel()  # its records stay uncommitted
            cancel_event.set()
