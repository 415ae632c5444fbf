import asyncio
import threading
from unittest.mock import AsyncMock, Mock

import pytest

from streamproc.common.retry import RetryCancelledError, RetryPolicy

THREE_ATTEMPTS = RetryPolicy(0, 0, max_attempts=3)


def test_call_reports_each_retried_error_and_returns_the_result():
    errors, reported = [OSError(), OSError()], []

    assert THREE_ATTEMPTS.call(Mock(side_effect=[*errors, "result"]), OSError, reported.append) == "result"
    assert reported == errors


@pytest.mark.parametrize(("retry_on", "call_count"), [(OSError, 3), ((KeyError,), 1), (lambda _: True, 3)])
def test_call_raises_after_max_attempts_or_an_unlisted_error(retry_on, call_count):
    function = Mock(side_effect=OSError("down"))

    with pytest.raises(OSError, match="down"):
        THREE_ATTEMPTS.call(function, retry_on)
    assert function.call_count == call_count


def test_cancel_event_interrupts_the_delay():
    cancel_event = threading.Event()

    with pytest.raises(RetryCancelledError):
        RetryPolicy(3600, 3600).call(Mock(side_effect=OSError), OSError, lambda _: cancel_event.set(), cancel_event)


def test_call_async_retries_a_lambda_that_returns_a_coroutine():
    function = AsyncMock(side_effect=[OSError(), "result"])

    assert asyncio.run(THREE_ATTEMPTS.call_async(lambda: function(), OSError)) == "result"


@pytest.mark.parametrize(("failure_count", "backoff_s"), [(1, 1), (3, 4), (5000, 10)])
def test_delay_doubles_up_to_max_delay(failure_count, backoff_s):
    assert backoff_s / 2 <= RetryPolicy(1, 10).compute_delay(failure_count) <= backoff_s


@pytest.mark.parametrize(("retry_after_s", "expected_s"), [(20, 20), (100, 30)])
def test_delay_follows_retry_after_up_to_its_limit(retry_after_s, expected_s):
    assert RetryPolicy(1, 10, max_retry_after_s=30).compute_delay(1, Mock(retry_after_s=retry_after_s)) == expected_s
