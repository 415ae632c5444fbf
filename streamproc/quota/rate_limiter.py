"""Admits judge calls in priority order, within the rate limits and the daily budget."""

import asyncio
import time
from bisect import insort
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from streamproc.llm.errors import JudgeError, JudgeUnavailableError, ThrottledError
from streamproc.llm.limiter import Reservation, Spend
from streamproc.quota.budget import Budget
from streamproc.quota.quota import Quota
from streamproc.settings.budget import BudgetSettings

_MAX_SLEEP_S = 1.0
_AVERAGE_WINDOW_JOBS = 200


class JobUsage(NamedTuple):
    calls: float
    tokens: float
    cost_usd: float


class Waiter(NamedTuple):
    """Sorts by priority: calls of started jobs first, then by arrival."""

    is_new_job: bool
    arrival_index: int
    reservation: Reservation
    wake_event: asyncio.Event


class QuotaLimiter:
    """Has the whole quota and budget, unless a `QuotaCoordinator` assigns it a fraction. Confined to the I/O loop."""

    def __init__(self, settings: BudgetSettings) -> None:
        self.quota = Quota(settings, time.monotonic())
        self.budget = Budget(settings)
        self.waiters: list[Waiter] = []
        self.mean_job_usage: JobUsage | None = None
        self.last_response_s = 0.0
        self._averaged_job_count = 0
        self._arrival_indexes = count()

    async def acquire_reservation(self, reservation: Reservation) -> None:
        if not self.waiters and self._try_acquire(reservation) == 0:
            return
        waiter = Waiter(reservation.call_index == 0, next(self._arrival_indexes), reservation, asyncio.Event())
        insort(self.waiters, waiter)
        try:
            # Only the first waiter polls. The others wait without a timeout until they are notified.
            while (delay_s := self._try_acquire(reservation) if self.waiters[0] is waiter else None) != 0:
                waiter.wake_event.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay_s):
                        await waiter.wake_event.wait()
        finally:
            self.waiters.remove(waiter)
            self.notify_first_waiter()

    def release_reservation(self, reservation: Reservation, spend: Spend, error: JudgeError | None) -> None:
        now_s = time.monotonic()
        self.budget.record_cost(reservation, spend.cost_usd)
        self.quota.reconcile_tokens(reservation.tokens, spend.tokens)
        if isinstance(error, ThrottledError):
            self.quota.record_throttle(error.retry_after_s, now_s)
        elif not isinstance(error, JudgeUnavailableError):
            self.quota.record_success(now_s)
        if error is None:
            self.last_response_s = now_s
        self.notify_first_waiter()

    async def sleep(self, delay_s: float) -> None:
        await asyncio.sleep(delay_s)

    def notify_first_waiter(self) -> None:
        """Call after any change that may admit a call."""
        if self.waiters:
            self.waiters[0].wake_event.set()

    def record_job_usage(self, spends: Sequence[Spend]) -> None:
        """Add a finished job's successful calls to the moving average `mean_job_usage`."""
        if spends:
            usage = JobUsage(len(spends), *map(sum, zip(*spends, strict=True)))
            job_count = self._averaged_job_count = min(self._averaged_job_count + 1, _AVERAGE_WINDOW_JOBS)
            pairs = zip(self.mean_job_usage or usage, usage, strict=True)
            self.mean_job_usage = JobUsage(*(mean + (latest - mean) / job_count for mean, latest in pairs))

    def _try_acquire(self, reservation: Reservation) -> float:
        """Record `reservation` and return 0, or return the seconds to wait before the next attempt."""
        if not self.budget.can_reserve(reservation):
            return _MAX_SLEEP_S
        if delay_s := self.quota.try_acquire(reservation.tokens, time.monotonic()):
            return min(delay_s, _MAX_SLEEP_S)
        self.budget.reserve_cost(reservation)
        return 0
