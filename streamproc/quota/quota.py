"""Per-process token buckets for the request and token limits. The caller supplies the time. Not thread-safe."""

from math import inf

from streamproc.settings.budget import BudgetSettings

_SAFETY_MARGIN = 0.01
_BURST_REQUESTS = 10
_BURST_TOKENS = 30_000
_THROTTLE_DECREASE_FACTOR = 0.8
_MIN_RATE_MULTIPLIER = 1e-6
_RECOVERY_PER_S = 0.01
_INITIAL_PAUSE_S = 0.25
_MAX_PAUSE_S = 10.0


class _TokenBucket:
    """Capacity plus one minute of refill is below `per_minute`, so no sliding 60 s window exceeds the limit."""

    def __init__(self, per_minute: float, burst: float) -> None:
        burst_fraction = min(max(burst / per_minute, 0.005), 0.04)
        self._capacity = self._level = per_minute * burst_fraction
        self._refill_per_s = per_minute * (1 - burst_fraction - _SAFETY_MARGIN) / 60
        self._consumed = 0.0

    def refill_tokens(self, seconds: float, quota_fraction: float) -> None:
        self._level = min(self._level + seconds * self._refill_per_s * quota_fraction, self._capacity * quota_fraction)

    def compute_delay_s(self, amount: float, quota_fraction: float) -> float:
        # An `amount` above the capacity is admitted when the bucket is full, and leaves the level negative.
        return (min(amount, self._capacity * quota_fraction) - self._level) / (self._refill_per_s * quota_fraction)

    def consume_tokens(self, amount: float) -> None:
        self._level -= amount
        self._consumed += amount

    def pop_seconds_used(self) -> float:
        """Return the refill time, at the full rate, of the tokens consumed since the previous call."""
        consumed, self._consumed = self._consumed, 0.0
        return consumed / self._refill_per_s


class Quota:
    def __init__(self, settings: BudgetSettings, now_s: float) -> None:
        self.quota_fraction = 1.0
        """This worker's leased fraction of the limits."""
        self.rate_multiplier = 1.0
        """Scales the configured limits: decreased on throttling, and increased on success."""
        self.paused_until_s = 0.0
        self.pause_count = 0
        """Throttling events in this process. Concurrently throttled calls count as one."""
        self._requests = _TokenBucket(settings.requests_per_minute, _BURST_REQUESTS)
        self._tokens = _TokenBucket(settings.tokens_per_minute, _BURST_TOKENS)
        self._lease_expires_s = inf
        self._refilled_s = self._last_success_s = self._measured_s = now_s
        self._last_pause_s = 0.0
        self._starved = False

    def grant_lease(self, quota_fraction: float, until_s: float) -> None:
        self.quota_fraction, self._lease_expires_s = quota_fraction, until_s

    def try_acquire(self, tokens: int, now_s: float) -> float:
        """Consume one request and `tokens` and return 0, or return the seconds to wait before retrying."""
        quota_fraction = self.quota_fraction * self.rate_multiplier if now_s < self._lease_expires_s else 0
        elapsed_s, self._refilled_s = now_s - self._refilled_s, now_s
        delay_s = inf
        if quota_fraction > 0:
            self._requests.refill_tokens(elapsed_s, quota_fraction)
            self._tokens.refill_tokens(elapsed_s, quota_fraction)
            delay_s = max(
                self._requests.compute_delay_s(1, quota_fraction),
                self._tokens.compute_delay_s(tokens, quota_fraction),
                self.paused_until_s - now_s,
            )
        if delay_s > 1e-6:
            self._starved = True
            return delay_s
        self._requests.consume_tokens(1)
        self._tokens.consume_tokens(tokens)
        return 0

    def reconcile_tokens(self, reserved_tokens: int, used_tokens: int) -> None:
        self._tokens.consume_tokens(used_tokens - reserved_tokens)

    def record_success(self, now_s: float) -> None:
        self.rate_multiplier = min(
            1.0, self.rate_multiplier * (1 + _RECOVERY_PER_S * min(now_s - self._last_success_s, 1))
        )
        self._last_success_s = now_s
        if now_s >= self.paused_until_s:
            self._last_pause_s = 0.0

    def record_throttle(self, retry_after_s: float | None, now_s: float) -> None:
        if now_s >= self.paused_until_s:
            # Consecutive throttles only lengthen the backoff, so that the rate is still usable afterwards.
            if not self._last_pause_s:
                self.rate_multiplier = max(self.rate_multiplier * _THROTTLE_DECREASE_FACTOR, _MIN_RATE_MULTIPLIER)
            self._last_pause_s = min(2 * self._last_pause_s or _INITIAL_PAUSE_S, _MAX_PAUSE_S)
            self.paused_until_s = now_s + self._last_pause_s
            self.pause_count += 1
        self.apply_backoff(self.rate_multiplier, now_s + (retry_after_s or 0))

    def apply_backoff(self, rate_multiplier: float, paused_until_s: float) -> None:
        self.rate_multiplier = min(self.rate_multiplier, rate_multiplier)
        self.paused_until_s = max(self.paused_until_s, paused_until_s)

    def pop_demand(self, now_s: float) -> float:
        """Return the quota fraction used since the previous call, or 1 if any request was delayed."""
        used_s = max(self._requests.pop_seconds_used(), self._tokens.pop_seconds_used(), 0)
        elapsed_s, self._measured_s = now_s - self._measured_s, now_s
        starved, self._starved = self._starved, False
        return 1.0 if starved else min(1.0, used_s / self.rate_multiplier / max(elapsed_s, 1e-3))
