import asyncio
import random
from bisect import bisect_left

import pytest

from streamproc.llm.limiter import EvaluationAbortedError, Reservation, Spend
from streamproc.quota.fairness import compute_max_min_share
from streamproc.quota.quota import Quota
from streamproc.quota.rate_limiter import QuotaLimiter
from streamproc.settings.budget import BudgetSettings

NO_QUOTA = {"requests_per_minute": 1e9, "tokens_per_minute": 1e12}


def acquire_greedily(quota, seconds, get_token_count):
    now_s, calls = 0, []
    while now_s < seconds:
        tokens = get_token_count()
        while delay_s := quota.try_acquire(tokens, now_s):
            now_s += delay_s
        calls.append((now_s, tokens))
    return calls


@pytest.mark.parametrize(("max_tokens", "aggregate", "limit"), [(2000, len, 250), (30_000, sum, 1_000_000)])
def test_quota_usage_in_every_sliding_minute_is_just_under_limit(max_tokens, aggregate, limit):
    rng = random.Random(1)
    calls = acquire_greedily(Quota(BudgetSettings(), 0), 600, lambda: rng.randrange(max_tokens))
    times, tokens = zip(*calls, strict=True)
    minutes = [aggregate(tokens[start : bisect_left(times, at + 60)]) for start, at in enumerate(times) if at < 540]
    assert max(minutes) <= limit
    assert min(minutes) > 0.92 * limit


def test_concurrent_throttles_decrease_rate_multiplier_once_then_it_recovers():
    quota = Quota(BudgetSettings(), 0)
    for _ in range(50):
        quota.record_throttle(retry_after_s=7, now_s=1)
    assert (quota.rate_multiplier, quota.try_acquire(1, 2)) == (0.8, 6)
    for second in range(8, 40):
        quota.record_success(second)
    assert quota.rate_multiplier == 1


def test_try_acquire_blocks_after_lease_expires():
    quota = Quota(BudgetSettings(), 0)
    quota.grant_lease(0.5, until_s=5)
    assert quota.try_acquire(1, 4) == 0
    assert quota.try_acquire(1, 6) == float("inf")


@pytest.mark.parametrize(("demands", "level"), [([1, 1], 0.5), ([0.1, 1, 1], 0.45), ([], 1)])
def test_max_min_share_redistributes_unused_supply(demands, level):
    assert compute_max_min_share(demands, 1) == pytest.approx(level)


def test_concurrent_jobs_stay_within_budget_without_partial_jobs():
    limiter = QuotaLimiter(BudgetSettings(daily_budget_usd=1, **NO_QUOTA))

    async def run_job():
        for call_index in range(3):
            try:
                await limiter.acquire_reservation(reservation := Reservation("m", 100, 0.002, call_index))
            except EvaluationAbortedError:
                return call_index
            await asyncio.sleep(0)
            limiter.release_reservation(reservation, Spend(100, 0.001), None)
        return 3

    async def run_jobs():
        return await asyncio.gather(*(run_job() for _ in range(500)))

    assert set(asyncio.run(run_jobs())) == {0, 3}
    assert 0.99 <= limiter.budget.spent_usd <= 1


def test_limiter_prioritizes_started_jobs_and_drops_cancelled_ones():
    limiter, admitted = QuotaLimiter(BudgetSettings(**NO_QUOTA)), []
    limiter.quota.grant_lease(0, 0)

    async def acquire(name, call_index):
        await limiter.acquire_reservation(Reservation("m", 1, 0, call_index))
        admitted.append(name)

    async def run_calls():
        calls = {"cancelled": 0, "new": 0, "started": 1}
        tasks = [asyncio.create_task(acquire(*call)) for call in calls.items()]
        await asyncio.sleep(0)
        tasks[0].cancel()
        limiter.quota.grant_lease(1, float("inf"))
        limiter.notify_first_waiter()
        await asyncio.wait(tasks)

    asyncio.run(run_calls())
    assert (admitted, limiter.waiters) == (["started", "new"], [])
