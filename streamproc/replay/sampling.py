"""Samples a replay's traces as the gate role sampled them."""

from streamproc.core.contracts.records import DecisionDict, TraceDict
from streamproc.core.contracts.trace_fields import get_application
from streamproc.core.contribution import build_contribution
from streamproc.core.sampling import NOT_SAMPLED, create_sampling_test


class LiveSampler:
    """Call `observe_history` before each trace is sampled."""

    def __init__(self) -> None:
        self._live_decision: DecisionDict | None = None
        self._is_sampled = create_sampling_test()
        self._latest_rates: dict[tuple[str, str], float] = {}

    def observe_history(self, trace: TraceDict, content_hash: str, history: list[DecisionDict]) -> None:
        live_decisions = [
            decision
            for decision in history
            if decision["content_hash"] == content_hash
            and not decision.get("replayed_at")
            and build_contribution(decision).gates_passed
        ]
        # A resent trace had several chances, which one hash decided: the highest rate is its inclusion probability.
        self._live_decision = max(live_decisions, key=lambda decision: decision["sample_rate"], default=None)
        if self._live_decision:
            self._latest_rates[_get_version(trace)] = self._live_decision["sample_rate"]

    def __call__(self, trace: TraceDict, risk_score: float | None = None) -> tuple[float, str | None]:
        if decision := self._live_decision:
            rate = decision["sample_rate"]
            return rate, None if rate and NOT_SAMPLED not in decision["reasons"] else NOT_SAMPLED
        # The trace failed the live gates, so it has no live rate.
        rate = self._latest_rates.get(_get_version(trace), 1.0)
        return rate, None if self._is_sampled(trace, rate) else NOT_SAMPLED


def _get_version(trace: TraceDict) -> tuple[str, str]:
    return get_application(trace), trace["prompt_version"]
