"""A bounded queue of traces and feedback, and the thread that sends them."""

import atexit
import logging
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, Protocol

from streamproc.common.errors import StreamprocError
from streamproc.common.retry import RetryCancelledError, RetryPolicy
from streamproc.core.limits import MAX_TRACE_BYTES

MAX_PENDING_BYTES = 32 * 1024 * 1024

_MAX_BATCH_BYTES = 900_000  # below nginx's default request body limit of 1 MB
_LINGER_S = 0.02
_RETRY_POLICY = RetryPolicy(initial_delay_s=0.2, max_delay_s=5)
_EXIT_TIMEOUT_S = 5
_WARNING_INTERVAL_S = 10

Topic = Literal["raw-traces", "feedback"]

log = logging.getLogger("streamproc.client")


class QueuedRecord(NamedTuple):
    trace_id: str
    body: bytes
    topic: Topic


class Transport(Protocol):
    def send_batch(self, records: Sequence[QueuedRecord]) -> list[str]:
        """Send records of one topic, and return a reason for each rejected one. After an exception, all are retried."""

    def close(self) -> None: ...


class Counts(NamedTuple):
    """Counts of this process's traces and feedback."""

    sent: int = 0
    """Acknowledged by Kafka."""
    pending: int = 0
    rejected: int = 0
    """Rejected by the API as invalid."""
    dropped: int = 0
    """Too large, not recordable, submitted to a full queue, or pending at `close`."""


class Sender:
    def __init__(self, connect: Callable[[], Transport]) -> None:
        self._connect = connect
        self._closed = False
        self.reset_after_fork()
        _SENDERS.add(self)

    def reset_after_fork(self) -> None:
        """Initialize the state. In a forked child the thread is gone, the lock may be held, and the parent owns the
        queued traces.
        """
        self._changed = threading.Condition()
        self._cancel_event = threading.Event()
        self._queue: deque[QueuedRecord] = deque()
        self._thread: threading.Thread | None = None
        self._queued_bytes = self._sent = self._rejected = self._dropped = 0
        self._warn_after: dict[str, float] = {}

    @property
    def counts(self) -> Counts:
        with self._changed:
            return Counts(self._sent, len(self._queue), self._rejected, self._dropped)

    def submit_record(self, trace_id: str, body: bytes, topic: Topic = "raw-traces") -> None:
        if len(body) > MAX_TRACE_BYTES:
            return self.drop_trace(f"its size, {len(body):,} bytes, exceeds the limit of {MAX_TRACE_BYTES:,}")
        with self._changed:
            if not self._closed and self._queued_bytes + len(body) <= MAX_PENDING_BYTES:
                if self._thread is None:
                    thread = threading.Thread(target=self._send_batches, name="streamproc-client", daemon=True)
                    thread.start()
                    self._thread = thread
                self._queue.append(QueuedRecord(trace_id, body, topic))
                self._queued_bytes += len(body)
                if len(self._queue) == 1:
                    self._changed.notify_all()
                return None
        return self.drop_trace("the client is closed" if self._closed else "the queue is full")

    def drop_trace(self, cause: str) -> None:
        with self._changed:
            self._dropped += 1
        self._log_warning("dropped a trace: %s", cause)

    def flush(self, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._queue, timeout_s)

    def close(self, timeout_s: float) -> None:
        self.flush(timeout_s)
        with self._changed:
            self._closed = True
            self._cancel_event.set()
            pending_count = len(self._queue)
            self._dropped += pending_count
            self._queue.clear()
            self._changed.notify_all()
        if pending_count:
            log.warning("closed with %d traces unconfirmed", pending_count)

    def _send_batches(self) -> None:
        transport: Transport | None = None

        def connect_and_send() -> list[str]:
            nonlocal transport
            transport = transport or self._connect()
            return transport.send_batch(batch)

        with suppress(RetryCancelledError):
            while batch := self._wait_for_batch():
                rejections = _RETRY_POLICY.call(connect_and_send, Exception, self._log_send_error, self._cancel_event)
                self._acknowledge_batch(batch, rejections)
        if transport:
            with suppress(Exception):
                transport.close()

    def _log_send_error(self, error: Exception) -> None:
        # Another library's message might contain trace text.
        self._log_warning("send failed, retrying: %s", error if isinstance(error, StreamprocError) else type(error))

    def _wait_for_batch(self) -> list[QueuedRecord]:
        """Return the oldest traces, which stay queued until acknowledged. Return an empty list after `close`."""
        with self._changed:
            if not self._queue:
                self._changed.wait_for(lambda: self._queue or self._closed)
                self._changed.wait_for(lambda: self._closed, _LINGER_S)
            batch: list[QueuedRecord] = []
            size_bytes = 0
            for trace in self._queue:
                size_bytes += len(trace.body) + 1
                if batch and (size_bytes > _MAX_BATCH_BYTES or trace.topic != batch[0].topic):
                    break
                batch.append(trace)
            return batch

    def _acknowledge_batch(self, batch: list[QueuedRecord], rejections: list[str]) -> None:
        if rejections:
            self._log_warning("a trace was rejected: %s", rejections[0])
        with self._changed:
            if not self._closed:
                self._queued_bytes -= sum(len(self._queue.popleft().body) for _ in batch)
                self._sent += len(batch) - len(rejections)
                self._rejected += len(rejections)
                self._changed.notify_all()

    def _log_warning(self, message: str, cause: object) -> None:
        if (now := time.monotonic()) >= self._warn_after.get(message, 0):
            self._warn_after[message] = now + _WARNING_INTERVAL_S
            log.warning(message, cause)


_SENDERS: weakref.WeakSet[Sender] = weakref.WeakSet()


def _reset_senders() -> None:
    for sender in _SENDERS:
        sender.reset_after_fork()


def _close_senders() -> None:
    deadline = time.monotonic() + _EXIT_TIMEOUT_S
    for sender in list(_SENDERS):
        sender.close(max(0, deadline - time.monotonic()))


atexit.register(_close_senders)
if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_reset_senders)
