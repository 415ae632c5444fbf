"""Retries with exponential backoff and jitter."""

import math
import random
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import tenacity

Result = TypeVar("Result")
RetryCondition = type[Exception] | tuple[type[Exception], ...] | Callable[[BaseException], bool]
"""The exception types to retry, or a predicate that is called once with each exception."""
RetryCallback = Callable[[Any], object]
"""Called with the exception before each backoff delay."""

_MAX_EXPONENT = 32


class RetryCancelledError(Exception):
    """`cancel_event` was set before an attempt succeeded."""


@dataclass(frozen=True)
class RetryPolicy:
    initial_delay_s: float
    max_delay_s: float
    max_attempts: int | None = None
    """Includes the first attempt. None retries indefinitely."""
    max_retry_after_s: float = math.inf
    """Upper bound on the delay that an exception requests in its `retry_after_s` attribute."""

    def compute_delay(self, failure_count: int, error: BaseException | None = None) -> float:
        """Return the delay in seconds after `failure_count` consecutive failures, the last of which was `error`."""
        backoff_s = min(self.initial_delay_s * 2.0 ** min(failure_count - 1, _MAX_EXPONENT), self.max_delay_s)
        retry_after_s = min(getattr(error, "retry_after_s", None) or 0.0, self.max_retry_after_s)
        return max(retry_after_s, random.uniform(backoff_s / 2, backoff_s))

    def call(
        self,
        function: Callable[[], Result],
        retry_on: RetryCondition,
        on_retry: RetryCallback | None = None,
        cancel_event: threading.Event | None = None,
    ) -> Result:
        """Return the first result of `function`, or raise its last exception after `max_attempts`."""

        def sleep_unless_cancelled(delay_s: float) -> None:
            if cancel_event is None:
                time.sleep(delay_s)
            elif cancel_event.wait(delay_s):
                raise RetryCancelledError

        if cancel_event is not None and cancel_event.is_set():
            raise RetryCancelledError
        return tenacity.Retrying(sleep=sleep_unless_cancelled, **self._build_options(retry_on, on_retry))(function)

    async def call_async(
        self,
        function: Callable[[], Awaitable[Result]],
        retry_on: RetryCondition,
        on_retry: RetryCallback | None = None,
        sleep: Callable[[float], Awaitable[None]] | None = None,
    ) -> Result:
        """Like `call`. Cancel the task to stop retrying. `sleep` replaces `asyncio.sleep`."""
        try:
            return await function()  # outside tenacity, whose setup is measurable on every judge call
        except Exception as error:
            first_errors = [error]

        async def await_result() -> Result:
            if first_errors:
                raise first_errors.pop()
            return await function()

        options = self._build_options(retry_on, on_retry)
        if sleep:
            options["sleep"] = sleep
        return await tenacity.AsyncRetrying(**options)(await_result)

    def _build_options(self, retry_on: RetryCondition, on_retry: RetryCallback | None) -> dict[str, Any]:
        return {
            "retry": tenacity.retry_if_exception_type(retry_on)
            if isinstance(retry_on, type | tuple)
            else tenacity.retry_if_exception(retry_on),
            "stop": tenacity.stop_after_attempt(self.max_attempts) if self.max_attempts else tenacity.stop_never,
            "wait": lambda state: self.compute_delay(state.attempt_number, state.outcome.exception()),
            "before_sleep": on_retry and (lambda state: on_retry(state.outcome.exception())),
            "reraise": True,
        }
