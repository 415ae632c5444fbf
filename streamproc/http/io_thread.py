"""The process-wide event loop for outbound HTTP requests and evaluations, on a daemon thread."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

import uvloop

_Result = TypeVar("_Result")

_threads_by_pid: dict[int, "IoThread"] = {}  # a forked child does not inherit the parent's thread
_start_lock = threading.Lock()


class IoThread:
    def __init__(self) -> None:
        self.loop = uvloop.new_event_loop()
        threading.Thread(target=self.loop.run_forever, name="io-loop", daemon=True).start()

    def run_coroutine(self, coroutine: Coroutine[Any, Any, _Result]) -> _Result:
        """Run `coroutine` on the loop, and block the calling thread until it returns."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def run_function(self, function: Callable[[], _Result]) -> _Result:
        """Like `run_coroutine`, for a function that accesses state confined to the loop."""

        async def call_function() -> _Result:
            return function()

        return self.run_coroutine(call_function())


def get_io_thread() -> IoThread:
    with _start_lock:
        if (pid := os.getpid()) not in _threads_by_pid:
            _threads_by_pid[pid] = IoThread()
        return _threads_by_pid[pid]


async def run_in_daemon_thread(function: Callable[[], _Result]) -> _Result:
    """Unlike `asyncio.to_thread`, this cannot delay the process's exit, and works after the main thread has ended."""
    future: Future[_Result] = Future()
    future.set_running_or_notify_cancel()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, name="blocking-io", daemon=True).start()
    return await asyncio.wrap_future(future)
