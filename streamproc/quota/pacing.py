"""Adaptive sampling for the `auto` sample rate. The caller supplies the time. Not thread-safe.

Traffic is counted over an exponentially decaying window. The sample budget is the number of traces that the judge can
afford per window: half is spread uniformly over traces, and half over versions. Within a version, risk scores move
samples to the uncertain traces. A trace's rate is fixed before its hash is compared with it, so the recorded rate is
its true inclusion probability.
"""

from math import exp, inf
from typing import NamedTuple

from streamproc.core.contracts.records import TraceDict
from streamproc.core.contracts.trace_fields import get_application
from streamproc.core.sampling import BUDGET_SPENT, NOT_SAMPLED, create_sampling_test
from streamproc.quota.budget import SECONDS_PER_DAY
from streamproc.quota.fairness import compute_max_min_share
from streamproc.quota.rate_limiter import JobUsage
from streamproc.quota.traffic_counter import TrafficCounter
from streamproc.settings.budget import BudgetSettings

COLD_START_TRACES = 500
"""This many initial traces are all sampled, if they fit in `_COLD_START_BUDGET_FRACTION` of the daily budget."""
BACKLOG_WINDOWS = 3
"""The sample budget shrinks as the backlog grows, and reaches its minimum at a backlog of this many windows."""

_TRACES_PER_WINDOW = 1000
_MIN_WINDOW_S, _MAX_WINDOW_S = 300, 1800
_TARGET_QUOTA_UTILIZATION = 0.92
_TARGET_BUDGET_UTILIZATION = 0.995
_COLD_START_BUDGET_FRACTION = 0.2
_MIN_SAMPLE_BUDGET_FRACTION = 0.02
_ALWAYS_SAMPLED = (1.0, None)


class PacingInputs(NamedTuple):
    """Aggregated usage reports of the judges and the other gates."""

    usage: JobUsage = JobUsage(calls=3, tokens=6600, cost_usd=0.0067)
    rate_multiplier: float = 1.0
    spent_usd: float = 0.0
    backlog: int = 0
    peer_traffic: float = 0.0
    peer_debt: float = 0.0


class Pacer:
    """Samples at most `max_rate` of the traces, within `share` of the judge's quota and daily budget."""

    def __init__(
        self,
        settings: BudgetSettings,
        inputs: PacingInputs,
        epoch_s: float,
        share: float = 1,
        max_rate: float = 1,
        is_share_fixed: bool = False,
    ) -> None:
        self.share = share
        self._is_share_fixed = is_share_fixed
        """A rule's share is of the whole day. The default pacer's varies, and is of the remaining budget."""
        self._max_rate = max_rate
        self._spent_usd = inputs.spent_usd * share
        """An estimate of what all gates' samples of these traces have cost today."""
        self.trace_count = 0.0
        """Traces in the window, as of the last rate update."""
        self.debt = 0.0
        """Traces sampled in excess of the steady rate: a local estimate of the backlog, which is reported late."""
        self.mean_rate = 1.0
        self._settings = settings
        self._traffic = TrafficCounter()
        self._strata = self._traffic.by_version
        self._is_sampled = create_sampling_test()
        self._epoch_s = epoch_s
        self._uniform_rate = self._samples_per_version = self._samples_per_s = 0.0
        self._reason = NOT_SAMPLED
        self._sampled_count = self._update_threshold = 0
        self._inputs = inputs
        self._cold_start_remaining = min(
            COLD_START_TRACES * share, self._count_affordable_traces(_COLD_START_BUDGET_FRACTION)
        )
        self.update_inputs(inputs, epoch_s)

    def sample_trace(self, trace: TraceDict, risk_score: float | None = None) -> tuple[float, str | None]:
        application = get_application(trace) if "application" in trace or "metadata" in trace else ""  # saves a call
        try:
            stratum = self._strata[application][trace["prompt_version"]][trace["model_version"]]
        except KeyError:
            stratum = self._traffic.assign_stratum((application, trace["prompt_version"], trace["model_version"]))
        stratum.trace_count = trace_count = stratum.trace_count + 1.0
        rate = self._uniform_rate + self._samples_per_version / trace_count
        if risk_score is not None and rate < 1.0 and self._max_rate == 1:
            rate = stratum.active_rate.adjust_rate(rate, risk_score)
        is_sampled = self._is_sampled  # faster than calling the attribute
        if rate < 1.0 and not is_sampled(trace, rate):
            return rate, self._reason
        self._sampled_count += 1
        if self._sampled_count >= self._update_threshold:  # a burst can bring a day's worth of traces between two ticks
            self._update_rates()
        return (rate, None) if rate < 1.0 else _ALWAYS_SAMPLED

    def update_inputs(self, inputs: PacingInputs, epoch_s: float) -> None:
        elapsed_s = max(0.0, epoch_s - self._epoch_s)
        if epoch_s // SECONDS_PER_DAY > self._epoch_s // SECONDS_PER_DAY:
            self._spent_usd = 0.0
        self._inputs, self._epoch_s = inputs, epoch_s
        self._traffic.decay_counts(exp(-elapsed_s / self.window_s))
        self._update_rates(drained_count=elapsed_s * self._samples_per_s)

    def compute_share(self, sampled_count: float) -> float:
        """Return the fraction of the judge's steady capacity that `sampled_count` traces per window use."""
        return sampled_count / self.window_s / self._compute_steady_traces_per_s()

    @property
    def window_s(self) -> float:
        return min(max(_TRACES_PER_WINDOW / self._compute_steady_traces_per_s(), _MIN_WINDOW_S), _MAX_WINDOW_S)

    def _update_rates(self, drained_count: float = 0) -> None:
        inputs, counts = self._inputs, self._traffic.get_counts()
        self.debt = max(0.0, self.debt + self._sampled_count - drained_count)
        self._cold_start_remaining -= self._sampled_count
        self.trace_count = sum(counts)
        trace_count = self.trace_count + 1  # includes the next trace
        traffic_fraction = trace_count / (trace_count + inputs.peer_traffic)
        self._spent_usd += self._sampled_count * inputs.usage.cost_usd / traffic_fraction
        self._sampled_count = 0

        reported_backlog = inputs.backlog * self.share
        affordable_count = self._count_affordable_traces(_TARGET_BUDGET_UTILIZATION) - reported_backlog
        samples_per_s = min(
            self._compute_quota_traces_per_s() * self.share,
            affordable_count / max(SECONDS_PER_DAY - self._epoch_s % SECONDS_PER_DAY, 60),
        )
        if affordable_count < 1:
            self._uniform_rate = self._samples_per_version = self._samples_per_s = self.mean_rate = 0.0
            self._reason = BUDGET_SPENT
            return
        backlog = max(reported_backlog, self.debt + inputs.peer_debt)
        sample_budget = min(samples_per_s * self.window_s, affordable_count)
        sample_budget *= max(1 - backlog / (BACKLOG_WINDOWS * sample_budget), _MIN_SAMPLE_BUDGET_FRACTION)
        sample_budget *= traffic_fraction

        self._samples_per_s, self._reason = samples_per_s * traffic_fraction, NOT_SAMPLED
        self._update_threshold = 1 + int(sample_budget / 32)
        is_cold_start = self._cold_start_remaining > inputs.peer_debt and backlog < COLD_START_TRACES
        affordable_rate = 1.0 if is_cold_start else sample_budget / trace_count
        if affordable_rate >= 1 or self._max_rate < 1:
            self._uniform_rate = self.mean_rate = min(affordable_rate, self._max_rate)
            self._samples_per_version = 0.0
        else:
            self.mean_rate = affordable_rate
            self._uniform_rate = self.mean_rate / 2
            self._samples_per_version = compute_max_min_share(
                (count * (1 - self._uniform_rate) for count in counts), sample_budget / 2
            )

    def _compute_quota_traces_per_s(self) -> float:
        """Return the judged traces per second that the quota allows."""
        settings, usage = self._settings, self._inputs.usage
        per_minute = min(settings.requests_per_minute / usage.calls, settings.tokens_per_minute / max(usage.tokens, 1))
        return per_minute / 60 * self._inputs.rate_multiplier * _TARGET_QUOTA_UTILIZATION

    def _count_affordable_traces(self, budget_fraction: float) -> float:
        """Return how many more traces fit in `budget_fraction` of this pacer's share of today's budget."""
        cap_usd, cost_usd = self._settings.daily_budget_usd, self._inputs.usage.cost_usd
        if not (cap_usd and cost_usd):
            return inf
        remaining_usd = cap_usd * budget_fraction - self._inputs.spent_usd
        if self._is_share_fixed:
            return min(remaining_usd, cap_usd * budget_fraction * self.share - self._spent_usd) / cost_usd
        return remaining_usd * self.share / cost_usd

    def _compute_steady_traces_per_s(self) -> float:
        cap_usd, cost_usd = self._settings.daily_budget_usd, self._inputs.usage.cost_usd
        return min(
            self._compute_quota_traces_per_s(), cap_usd / cost_usd / SECONDS_PER_DAY if cap_usd and cost_usd else inf
        )
