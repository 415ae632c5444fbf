"""An event loop in a thread, which records how long each call of the target blocks it."""

import asyncio
import contextvars
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

_MIN_BLOCKING_S = 0.05

_current_call: contextvars.ContextVar["LoopCall | None"] = contextvars.ContextVar("current_call", default=None)


class TargetLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self.blocked_s = 0.0
        """The total duration of the finished callbacks that blocked."""
        self.running_callback: tuple[LoopCall | None, float] | None = None
        """Its call and its start time."""
        self._stop_event = asyncio.Event()
        threading.Thread(target=self._run_until_stopped, daemon=True).start()

    def call_soon(self, callback: Callable[..., object], *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        """Every step of a task is scheduled here, in a context that it inherits from its call."""
        return super().call_soon(self._run_callback, callback, args, context=context)

    def stop_thread(self) -> None:
        self.call_soon_threadsafe(self._stop_event.set)

    def _run_callback(self, callback: Callable[..., object], args: tuple[Any, ...]) -> None:
        call, start_s = self.running_callback = _current_call.get(), time.monotonic()
        try:
            callback(*args)
        finally:
            if (duration_s := time.monotonic() - start_s) > _MIN_BLOCKING_S:
                self.blocked_s += duration_s
                if call:
                    call.excluded_blocked_s += duration_s
            self.running_callback = None

    def _run_until_stopped(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self) as runner:
            runner.run(self._stop_event.wait())


class LoopCall:
    """Starts `awaitable` on `loop`, in the caller's context."""

    def __init__(self, loop: TargetLoop, awaitable: Awaitable[Any]) -> None:
        self.outcome: Future[Any] = Future()
        self.has_started = False
        self.excluded_blocked_s = loop.blocked_s
        """The part of `loop.blocked_s` that preceded this call, or that it caused."""
        self._loop = loop
        self._start_s = time.monotonic()
        if running_callback := loop.running_callback:
            self.excluded_blocked_s += self._start_s - running_callback[1]
        self._final_delay_s: float | None = None
        self._is_cancelled = False
        token = _current_call.set(self)
        self._task = asyncio.run_coroutine_threadsafe(self._await_outcome(awaitable), loop)
        _current_call.reset(token)

    def measure_stall_s(self) -> float:
        """Return for how long another call's callback has been running."""
        running_callback = self._loop.running_callback
        return time.monotonic() - running_callback[1] if running_callback and running_callback[0] is not self else 0

    def measure_delay_s(self) -> float:
        """Return for how long other calls have blocked the loop during this one."""
        if self._final_delay_s is not None:
            return self._final_delay_s
        return max(self.measure_stall_s() + self._loop.blocked_s - self.excluded_blocked_s, 0)

    def cancel_task(self) -> None:
        self._is_cancelled = True
        self._task.cancel()

    async def _await_outcome(self, awaitable: Awaitable[Any]) -> None:
        if self._is_cancelled:  # cancelling a task that is only scheduled does not prevent its first step
            if asyncio.iscoroutine(awaitable):
                awaitable.close()
            return
        self.has_started = True
        try:
            try:
                value = await awaitable
            finally:
                self._final_delay_s = self.measure_delay_s()
            self.outcome.set_result(value)
        except BaseException as error:  # a `SystemExit` would stop the shared loop
            self.outcome.set_exception(error)
