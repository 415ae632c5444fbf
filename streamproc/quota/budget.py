"""Per-process accounting of the daily budget. Not thread-safe."""

from math import inf

from streamproc.core.sampling import BUDGET_SPENT
from streamproc.llm.limiter import EvaluationAbortedError, Reservation
from streamproc.settings import InvalidSettingError
from streamproc.settings.budget import BudgetSettings

SECONDS_PER_DAY = 86_400
_CALLS_PER_JOB = 3
_PREFETCH_FRACTION = 0.0025
"""Fraction of the remaining budget that workers claim in advance, so that a new job rarely waits for a claim."""


def require_prices(unpriced_models: list[str], settings: BudgetSettings) -> None:
    if settings.daily_budget_usd and unpriced_models:
        raise InvalidSettingError(
            f"STREAMPROC_JUDGE_DAILY_BUDGET_USD: no price is known for {', '.join(unpriced_models)}; "
            "add it under `prices` in the policy file, or unset the budget"
        )


class Budget:
    """Each call reserves its maximum cost before it starts. Spend plus reservations never exceed `granted_usd`."""

    def __init__(self, settings: BudgetSettings) -> None:
        self.cap_usd = settings.daily_budget_usd or inf
        self.granted_usd = self.cap_usd
        self.spent_usd = 0.0
        self.peer_spent_usd = 0.0
        self.has_rejected_job = False
        self._reserved_usd = 0.0
        self._in_flight_count = 0
        self._spent_at_last_claim_usd = 0.0

    def can_reserve(self, call: Reservation) -> bool:
        """Return whether `call.cost_usd` can be reserved within `granted_usd`.

        Raise `EvaluationAbortedError` if no call is in flight and the remaining daily budget is insufficient.
        """
        required_usd = self._compute_required_usd(call)
        if self.spent_usd + required_usd <= self.granted_usd:
            return True
        if not self._in_flight_count and required_usd > (self.cap_usd - self.peer_spent_usd - self.spent_usd) * 0.99:
            self.has_rejected_job = True
            raise EvaluationAbortedError(BUDGET_SPENT)
        return False

    def reserve_cost(self, call: Reservation) -> None:
        self._in_flight_count += 1
        self._reserved_usd += call.cost_usd

    def record_cost(self, call: Reservation, cost_usd: float) -> None:
        self._in_flight_count -= 1
        self._reserved_usd = self._reserved_usd - call.cost_usd if self._in_flight_count else 0.0
        self.spent_usd += cost_usd

    def is_spent(self, job_cost_usd: float) -> bool:
        """Automatic sampling stops before a job is rejected, so the remainder is checked too."""
        spent_usd = self.spent_usd + self.peer_spent_usd
        return self.has_rejected_job or (spent_usd > 0 and spent_usd + job_cost_usd > self.cap_usd * 0.99)

    def reset_day(self) -> None:
        self.has_rejected_job = False
        self.spent_usd = self.peer_spent_usd = self._spent_at_last_claim_usd = 0.0
        if self.cap_usd < inf:
            self.granted_usd = 0.0

    def compute_claim(self, available_usd: float, waiting: list[Reservation], worker_count: int) -> float:
        """Return today's cumulative claim, out of `available_usd`, and cap `granted_usd` at it immediately."""
        committed_usd = self.spent_usd + self._reserved_usd
        if self.cap_usd == inf:
            return committed_usd
        recent_spend_usd, self._spent_at_last_claim_usd = self.spent_usd - self._spent_at_last_claim_usd, self.spent_usd
        requested_usd = (
            _CALLS_PER_JOB * (self._reserved_usd + sum(call.cost_usd for call in waiting)) + 2 * recent_spend_usd
        )
        remaining_usd = available_usd - self.spent_usd
        if waiting and not self._in_flight_count and self._compute_required_usd(waiting[0]) > remaining_usd:
            requested_usd = 0  # avoids a deadlock in which two workers each hold half of the last job's cost
        claim_usd = max(
            committed_usd,
            self.spent_usd + min(remaining_usd, requested_usd + remaining_usd * _PREFETCH_FRACTION / worker_count),
        )
        self.granted_usd = min(self.granted_usd, claim_usd)
        return claim_usd

    def release_grant(self) -> float:
        """Revoke the grant and return the final claim, which counts in-flight calls at their maximum cost."""
        self.granted_usd = 0.0
        return self.spent_usd + self._reserved_usd

    def _compute_required_usd(self, call: Reservation) -> float:
        # Admit a job only if it and all in-flight jobs can finish: a partial job is billed but yields no verdict.
        return (self._reserved_usd + call.cost_usd) * (1 if call.call_index else _CALLS_PER_JOB)
