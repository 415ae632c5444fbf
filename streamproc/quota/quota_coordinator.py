"""Divides the quota and the budget between workers. A claim takes effect once it is read back from `judge-usage`."""

from math import inf

from streamproc.quota.fairness import compute_max_min_share
from streamproc.quota.rate_limiter import QuotaLimiter
from streamproc.quota.usage_registry import LEASE_TIMEOUT_S, UsageRegistry, UsageReport

# A lease expires before the other workers consider its holder dead.
_LEASE_DURATION_S = LEASE_TIMEOUT_S - 1
_DEMAND_HEADROOM = 1.25
_IDLE_RESERVE_FRACTION = 0.02


class QuotaCoordinator:
    """Its methods modify `limiter`, so they must run on the I/O loop."""

    def __init__(self, limiter: QuotaLimiter) -> None:
        self._limiter = limiter
        self._day = 0
        self._claimed_s = 0.0
        self._seen_pause_counts: dict[str, int] = {}
        limiter.quota.grant_lease(0, 0)

    def claim_quota(self, registry: UsageRegistry, report: UsageReport, now_s: float) -> None:
        """Populate this worker's next `report`. A reduction takes effect immediately."""
        limiter, quota, budget = self._limiter, self._limiter.quota, self._limiter.budget
        peer_reports = registry.get_peer_reports("judge", "replay")
        worker_count = len(peer_reports) + 1
        if self._day != registry.day:
            self._day = registry.day
            budget.reset_day()
        report.demand = min(1.0, quota.pop_demand(now_s) * _DEMAND_HEADROOM + _IDLE_RESERVE_FRACTION / worker_count)
        demands = [report.demand, *(peer.demand for peer in peer_reports)]
        surplus = max(0.0, 1 - sum(demands)) / worker_count
        if report.leaving:
            claim_usd = budget.release_grant()
        else:
            report.share = min(1.0, min(report.demand, compute_max_min_share(demands, 1)) + surplus)
            available_usd = budget.cap_usd - registry.sum_peer_claims_usd()
            claim_usd = budget.compute_claim(
                available_usd, [waiter.reservation for waiter in limiter.waiters], worker_count
            )
        quota.quota_fraction = min(quota.quota_fraction, report.share)
        report.spent_usd, report.trust, report.pauses = budget.spent_usd, quota.rate_multiplier, quota.pause_count
        report.pause_left_s = max(0.0, quota.paused_until_s - now_s)
        report.usage = limiter.mean_job_usage
        if claim_usd or report.worker in report.claims:
            report.claims[report.worker] = (report.sequence, claim_usd)
        self._claimed_s = now_s

    def confirm_claim(self, registry: UsageRegistry, report: UsageReport, now_s: float) -> None:
        """Apply the claim in `report`, which was read back, so `registry` has every earlier report."""
        limiter, quota, budget = self._limiter, self._limiter.quota, self._limiter.budget
        peer_reports = registry.get_peer_reports("judge", "replay")
        unclaimed_fraction = max(0.0, 1 - sum(peer.share for peer in peer_reports))
        quota.grant_lease(min(report.share, unclaimed_fraction), self._claimed_s + _LEASE_DURATION_S)
        if report.day == registry.day:
            budget.peer_spent_usd = registry.sum_peer_spend_usd()
            if budget.cap_usd < inf:
                _, claim_usd = report.claims.get(report.worker, (0, 0.0))
                budget.granted_usd = min(claim_usd, budget.cap_usd - registry.sum_peer_claims_usd())
        for peer in peer_reports:
            if peer.pauses > self._seen_pause_counts.get(peer.worker, 0):
                quota.apply_backoff(peer.trust, now_s + peer.pause_left_s)
            elif peer.demand > report.demand:  # an idle worker learns from a busy one that the throttling is over
                quota.rate_multiplier = max(quota.rate_multiplier, peer.trust)
        limiter.notify_first_waiter()
        self._seen_pause_counts = {peer.worker: peer.pauses for peer in peer_reports}
