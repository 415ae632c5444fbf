import asyncio
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import SimpleQueue

import pytest

from streamproc import StreamprocError
from streamproc.evaluation.scheduler import MAX_BYTES, DeadlineExceededError, EvaluationScheduler
from streamproc.http.io_thread import get_io_thread
from streamproc.llm.chat import Completion, CompletionRequest, Usage
from streamproc.llm.pricing import Prices
from streamproc.llm.transport import Transport
from streamproc.quota.rate_limiter import QuotaLimiter
from streamproc.settings.budget import BudgetSettings
from tests.support.polling import wait_until

MODEL = "bedrock:amazon.nova-pro-v1:0"
REQUEST = CompletionRequest("Instructions.", "Input.", max_tokens=1000)
RESPONSE_COST_USD = (100 * 0.8 + 10 * 3.2) / 1e6
RESERVED_COST_USD = (100 * 0.8 + 1000 * 3.2) / 1e6
TIMEOUT_S = 30


class ControlledProvider:
    """Each call waits until the test resolves it."""

    def __init__(self):
        self.calls = []

    async def complete_chat(self, model, request):
        self.calls.append(call := asyncio.get_running_loop().create_future())
        if error := await call:
            raise error
        return Completion("", [], "complete", Usage(100, 10), {})

    def resolve_call(self, index, error=None):
        self.wait_for_calls(index + 1)
        get_io_thread().run_function(lambda: self.calls[index].set_result(error))

    def wait_for_calls(self, count):
        wait_until(lambda: len(self.calls) >= count, f"{count} calls")


@pytest.fixture
def provider(monkeypatch):
    provider = ControlledProvider()
    monkeypatch.setattr("streamproc.llm.transport.create_provider", lambda *_: provider)
    return provider


@pytest.fixture
def limiter():
    return QuotaLimiter(BudgetSettings(requests_per_minute=1e9, tokens_per_minute=1e12, daily_budget_usd=1))


@pytest.fixture
def scheduler(limiter):
    scheduler = EvaluationScheduler(limiter)
    yield scheduler
    scheduler.close()


@pytest.fixture
def submit_calls(scheduler, limiter, provider):
    transport = Transport(None, Prices({}), limiter)

    def submit_calls(call_count, **options):
        async def send_requests(usage):
            for _ in range(call_count):
                await transport.send_request(MODEL, REQUEST, 100, usage)
            return "verdict"

        return scheduler.submit_job(send_requests, **options)

    return submit_calls


def wait_until_idle(scheduler):
    wait_until(lambda: scheduler.get_capacity(MAX_BYTES) == 1, "the jobs' bytes to be released")


def assert_spend_without_reservations(limiter, expected_usd):
    assert (limiter.budget.spent_usd, limiter.budget.release_grant()) == pytest.approx((expected_usd, expected_usd))


def test_unexpected_provider_exception_releases_reservation(submit_calls, provider, limiter):
    future = submit_calls(1)
    provider.resolve_call(0, KeyError("unexpected"))
    with pytest.raises(KeyError):
        future.result(TIMEOUT_S)
    assert_spend_without_reservations(limiter, RESERVED_COST_USD)


def test_cancelled_job_completes_call_in_flight_and_sends_no_other(submit_calls, provider, scheduler, limiter):
    future = submit_calls(3, size_bytes=1)
    provider.wait_for_calls(1)
    future.cancel()
    scheduler.cancel_all_jobs()  # a repeated cancellation must not abort the call either
    assert (scheduler.pending_count, scheduler.get_capacity(MAX_BYTES)) == (0, 0)
    provider.resolve_call(0)
    wait_until_idle(scheduler)
    assert len(provider.calls) == 1
    assert_spend_without_reservations(limiter, RESPONSE_COST_USD)


def test_result_after_deadline_goes_to_on_late_result(submit_calls, provider):
    late_results = SimpleQueue()
    future = submit_calls(1, deadline_s=time.time() + 1, on_late_result=late_results.put)
    with pytest.raises(DeadlineExceededError):
        future.result(TIMEOUT_S)
    provider.resolve_call(0)
    assert late_results.get(timeout=TIMEOUT_S) == "verdict"


def test_drain_cancels_only_jobs_without_a_call(submit_calls, provider, scheduler, limiter):
    started_future = submit_calls(2)
    provider.wait_for_calls(1)
    limiter.quota.grant_lease(0, 0)
    waiting_future = submit_calls(2)
    wait_until(lambda: limiter.waiters, "a call to wait for quota")
    scheduler.begin_drain()
    limiter.quota.grant_lease(1, float("inf"))
    provider.resolve_call(0)
    provider.resolve_call(1)
    assert (started_future.result(TIMEOUT_S), waiting_future.cancelled(), len(provider.calls)) == ("verdict", True, 2)


def test_close_aborts_call_in_flight_and_charges_its_reservation(submit_calls, provider, scheduler, limiter):
    future = submit_calls(1, size_bytes=1)
    provider.wait_for_calls(1)
    scheduler.close()
    with pytest.raises(CancelledError):
        future.result(TIMEOUT_S)
    wait_until_idle(scheduler)
    assert_spend_without_reservations(limiter, RESERVED_COST_USD)


def test_submit_after_close_raises(submit_calls, scheduler):
    scheduler.close()
    with pytest.raises(StreamprocError, match="closed"):
        submit_calls(1)


def test_wait_for_capacity_blocks_until_bytes_are_released(submit_calls, provider, scheduler):
    submit_calls(1, size_bytes=MAX_BYTES)
    with ThreadPoolExecutor(1) as executor:
        capacity = executor.submit(scheduler.wait_for_capacity, 1)
        provider.wait_for_calls(1)
        was_blocked = not capacity.done()
        provider.resolve_call(0)
        capacity.result(TIMEOUT_S)
    assert was_blocked


def test_concurrent_jobs_start_no_threads(submit_calls, provider):
    submit_calls(1)
    provider.wait_for_calls(1)
    thread_count = threading.active_count()
    for _ in range(50):
        submit_calls(1)
    provider.wait_for_calls(51)
    assert threading.active_count() <= thread_count
