"""Runs evaluation jobs as tasks on the I/O loop, for the judge agent, replay and file mode."""

import asyncio
import resource
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any, TypeVar

from streamproc.common.errors import StreamprocError
from streamproc.http.io_thread import get_io_thread
from streamproc.llm.transport import UsageAccumulator
from streamproc.quota.rate_limiter import QuotaLimiter

MAX_JOBS = 3072
MAX_BYTES = 192 * 1024 * 1024
"""Of parsed jobs, as `estimate_parsed_bytes` counts them. Their prompts can take as much again."""

_MAX_WAITING_CALLS = 128
_RESERVED_FILE_DESCRIPTORS = 512
_MIN_JOBS = 128

T = TypeVar("T")


class DeadlineExceededError(Exception):
    """A job had no result at its `deadline_s`."""


@dataclass(eq=False, slots=True)
class _Job:
    size_bytes: int
    on_late_result: Callable[[Any], object] | None
    future: Future[Any] = field(default_factory=Future)
    usage: UsageAccumulator = field(default_factory=UsageAccumulator)
    task: asyncio.Task[Any] | None = None
    deadline_timer: asyncio.TimerHandle | None = None
    is_cancelled: bool = False


def raise_open_file_limit() -> None:
    """Raise the process's soft limit, often 1,024, so that `MAX_JOBS` jobs can each hold a connection."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft_limit < 2 * MAX_JOBS:  # RLIM_INFINITY may be negative
        new_limit = 2 * MAX_JOBS if hard_limit < 0 else min(2 * MAX_JOBS, hard_limit)
        resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))


class EvaluationScheduler:
    """Any thread other than the I/O loop's may call its methods.

    A cancelled or expired job sends no further request. Its request in flight completes, because it is billed.
    """

    def __init__(self, limiter: QuotaLimiter) -> None:
        self._limiter = limiter
        file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        connection_limit = MAX_JOBS if file_limit < 0 else max(file_limit - _RESERVED_FILE_DESCRIPTORS, _MIN_JOBS)
        self._max_job_count = min(MAX_JOBS, connection_limit)
        self._running_slots = asyncio.Semaphore(self._max_job_count)
        self._condition = threading.Condition()
        """Guards the attributes below."""
        self._jobs_by_future: dict[Future[Any], _Job] = {}
        """Until the task ends, which can be after its future is resolved."""
        self._pending_count = self._size_bytes = 0
        self._is_closed = False

    @property
    def pending_count(self) -> int:
        """The number of unresolved futures."""
        return self._pending_count

    def is_full(self) -> bool:
        return self._size_bytes >= MAX_BYTES

    def get_capacity(self, max_job_bytes: int) -> int:
        """Return how many more jobs of at most `max_job_bytes` fit. It is 0 while many calls wait for quota."""
        if len(self._limiter.waiters) > _MAX_WAITING_CALLS:
            return 0
        return max(0, min(self._max_job_count - self._pending_count, (MAX_BYTES - self._size_bytes) // max_job_bytes))

    def wait_for_capacity(self, size_bytes: int) -> None:
        """Block until a job of `size_bytes` fits within `MAX_BYTES`, or no job is left."""
        with self._condition:
            self._condition.wait_for(lambda: self._size_bytes + size_bytes <= MAX_BYTES or not self._jobs_by_future)

    def submit_job(
        self,
        evaluate: Callable[[UsageAccumulator], Awaitable[T]],
        size_bytes: int = 0,
        deadline_s: float = inf,
        on_late_result: Callable[[T], object] | None = None,
    ) -> Future[T]:
        """Start `evaluate`. Cancelling the returned future cancels the job.

        At the Unix time `deadline_s` the future raises `DeadlineExceededError`. If the request in flight still
        completes the job, `on_late_result` receives the result on the I/O loop.
        """
        job, loop = _Job(size_bytes, on_late_result), get_io_thread().loop
        with self._condition:
            if self._is_closed:
                raise StreamprocError("the evaluator is closed")
            self._jobs_by_future[job.future] = job
            self._pending_count += 1
            self._size_bytes += size_bytes
            loop.call_soon_threadsafe(self._start_job, job, evaluate, deadline_s)
        job.future.add_done_callback(self._on_future_done)
        return job.future

    def begin_drain(self) -> None:
        """Cancel the jobs that have sent no request. The others are partly paid for, and continue."""
        self._cancel_jobs(lambda job: not job.usage.call_count)

    def cancel_all_jobs(self) -> None:
        self._cancel_jobs(lambda job: True)

    def close(self) -> None:
        """Cancel all jobs, and abort their requests in flight."""
        with self._condition:
            self._is_closed = True
        self._cancel_jobs(lambda job: True, abort_requests=True)

    def _cancel_jobs(self, predicate: Callable[[_Job], bool], abort_requests: bool = False) -> None:
        def cancel_on_loop() -> None:
            with self._condition:
                jobs = list(filter(predicate, self._jobs_by_future.values()))
            for job in jobs:
                job.future.cancel()
                _cancel_task(job)
                if abort_requests and job.task:
                    job.task.cancel()  # `await_shielded` absorbs only the first

        if self._jobs_by_future:
            get_io_thread().run_function(cancel_on_loop)

    def _on_future_done(self, future: Future[Any]) -> None:
        with self._condition:
            self._pending_count -= 1
            job = self._jobs_by_future.get(future)
        if job and future.cancelled():
            get_io_thread().loop.call_soon_threadsafe(_cancel_task, job)

    def _start_job(self, job: _Job, evaluate: Callable[[UsageAccumulator], Awaitable[Any]], deadline_s: float) -> None:
        async def run_job() -> Any:
            if job.future.cancelled():
                raise asyncio.CancelledError
            # Expired jobs with hung requests are no longer pending, but still hold connections.
            async with self._running_slots:
                return await evaluate(job.usage)

        loop = asyncio.get_running_loop()
        job.task = loop.create_task(run_job())
        job.task.add_done_callback(partial(self._finish_job, job))
        if deadline_s < inf:
            job.deadline_timer = loop.call_later(max(0, deadline_s - time.time()), _expire_job, job)

    def _finish_job(self, job: _Job, task: asyncio.Task[Any]) -> None:
        if job.deadline_timer:
            job.deadline_timer.cancel()
        with self._condition:
            del self._jobs_by_future[job.future]
            self._size_bytes -= job.size_bytes
            self._condition.notify_all()
        if task.cancelled():
            job.future.cancel()
        elif error := task.exception():
            with suppress(InvalidStateError):
                job.future.set_exception(error)
        else:
            self._limiter.record_job_usage(job.usage.response_spends)
            try:
                job.future.set_result(task.result())
            except InvalidStateError:
                if job.on_late_result:
                    job.on_late_result(task.result())


async def wait_for_future(future: Future[Any]) -> None:
    """Wait until `future` is resolved. Unlike `asyncio.wrap_future`, cancellation does not propagate to it."""
    loop, resolved_event = asyncio.get_running_loop(), asyncio.Event()
    future.add_done_callback(lambda _: loop.call_soon_threadsafe(resolved_event.set))
    await resolved_event.wait()


def _expire_job(job: _Job) -> None:
    with suppress(InvalidStateError):
        job.future.set_exception(DeadlineExceededError())
    _cancel_task(job)


def _cancel_task(job: _Job) -> None:
    """Idempotent, because a second `Task.cancel` would abort the request in flight."""
    if job.task and not job.is_cancelled:
        job.is_cancelled = True
        job.task.cancel()
