"""Loads the function under test, and calls it with a timeout."""

import contextvars
import importlib
import inspect
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from streamproc.client.capture import capture_traces
from streamproc.common.errors import StreamprocError
from streamproc.experiments.cases import Case
from streamproc.experiments.span_capture import CapturedSpans, capture_spans
from streamproc.experiments.target_loop import LoopCall, TargetLoop

Target: TypeAlias = Callable[[Case], Any]

_MIN_POLL_S, _MAX_POLL_S = 0.02, 2
_TIMEOUT_MESSAGE = "the target did not return within {:g} s"


class _LoopStalled(Exception):
    def __init__(self, has_started: bool) -> None:
        self.has_started = has_started


class CallResult(NamedTuple):
    value: object
    error: BaseException | None
    start_ns: int
    end_ns: int
    spans: CapturedSpans
    client_traces: Sequence[bytes] = ()
    delay_ns: int = 0
    """For how long other calls blocked the event loop."""


def load_target(reference: str) -> Target:
    """Import `MODULE:FUNCTION`. The working directory is searched first, as with `python -m`."""
    module_name, _, function_name = reference.partition(":")
    if not (module_name and function_name):
        raise StreamprocError(f"--target must be MODULE:FUNCTION, such as app.agent:answer, got {reference!r}")
    sys.path.insert(0, str(Path.cwd()))
    try:
        target: Any = importlib.import_module(module_name.removesuffix(".py").replace("/", "."))
        for name in function_name.split("."):
            target = getattr(target, name)
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        is_user_code = frame.filename != __file__ and not frame.filename.startswith("<")
        location = f" at {frame.filename}:{frame.lineno}" if is_user_code else ""
        raise StreamprocError(f"--target {reference}: {type(error).__name__}{location}: {error}") from None
    return target  # type: ignore[no-any-return]


class TargetCaller:
    """Thread-safe. Coroutines share one event loop, because an async client is bound to the loop that first used it.

    Python cannot stop a thread, so a plain function that exceeds the timeout is abandoned in a daemon thread.
    """

    def __init__(self, target: Target, timeout_s: float) -> None:
        self._target = target
        self._timeout_s = timeout_s
        self._shared_loops = [TargetLoop()]
        """The last is in use. An earlier one is blocked by a call that hangs."""
        self._lock = threading.Lock()

    def call_target(self, case: Case) -> CallResult:
        """A call runs twice only if it had started when another call blocked its loop for a whole timeout."""
        while True:
            loop = self._shared_loops[-1]
            try:
                return self._call_on_loop(case, loop)
            except _LoopStalled as stall:
                with self._lock:
                    if self._shared_loops[-1] is loop:
                        self._shared_loops.append(TargetLoop())
                if stall.has_started:
                    break
        private_loop = TargetLoop()  # which no other call can block
        try:
            return self._call_on_loop(case, private_loop)
        finally:
            private_loop.stop_thread()

    @property
    def blocked_s(self) -> float:
        return sum(loop.blocked_s for loop in self._shared_loops)

    def close(self) -> None:
        for loop in self._shared_loops:
            loop.stop_thread()

    def _call_on_loop(self, case: Case, loop: TargetLoop) -> CallResult:
        start_ns, deadline_s = time.time_ns(), time.monotonic() + self._timeout_s
        outcome: Future[Any] = Future()
        delay_s = 0.0
        with capture_spans() as spans, capture_traces() as traces:
            if inspect.iscoroutinefunction(self._target):
                _resolve_future(outcome, self._target, deepcopy(case))
            else:
                arguments = _resolve_future, outcome, self._target, deepcopy(case)
                threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()
            is_done = _wait_until(outcome, deadline_s)
            if is_done and not outcome.exception() and inspect.isawaitable(outcome.result()):
                call = LoopCall(loop, outcome.result())
                outcome, is_done, delay_s = call.outcome, self._wait_for_call(call, deadline_s), call.measure_delay_s()
            end_ns = time.time_ns()
        error = outcome.exception() if is_done else TimeoutError(_TIMEOUT_MESSAGE.format(self._timeout_s))
        value = None if error else outcome.result()
        return CallResult(value, error, start_ns, end_ns, spans, traces, int(delay_s * 1e9))

    def _wait_for_call(self, call: LoopCall, deadline_s: float) -> bool:
        """The time for which other calls block the loop extends `deadline_s`. Raises `_LoopStalled`."""
        while True:
            remaining_s = deadline_s + call.measure_delay_s() - time.monotonic()
            if _wait_until(call.outcome, time.monotonic() + min(max(remaining_s, _MIN_POLL_S), _MAX_POLL_S)):
                return True
            if call.measure_stall_s() > self._timeout_s:
                call.cancel_task()
                raise _LoopStalled(call.has_started)
            if time.monotonic() >= deadline_s + call.measure_delay_s():
                call.cancel_task()
                return False


def _wait_until(future: Future[Any], deadline_s: float) -> bool:
    return future.done() or bool(wait([future], max(deadline_s - time.monotonic(), 0)).done)


def _resolve_future(future: Future[Any], target: Target, case: Case) -> None:
    try:
        future.set_result(target(case))
    except BaseException as error:  # `sys.exit` and `pytest.fail` also fail only this case
        future.set_exception(error)
