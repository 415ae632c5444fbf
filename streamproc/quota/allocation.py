"""Divides the judge's capacity among the rules of a policy file. The caller supplies the time. Not thread-safe."""

from collections.abc import Iterable
from math import exp

from streamproc.core.contracts.records import TraceDict
from streamproc.core.sampling import Sampler, create_fixed_rate_sampler
from streamproc.policy.models import Rule
from streamproc.quota.pacing import Pacer, PacingInputs
from streamproc.settings.budget import BudgetSettings

_MIN_DEFAULT_SHARE = 0.02
"""Keeps a sample of the other traces when the rules use all of the capacity."""


def create_rule_samplers(rules: Iterable[Rule]) -> dict[str, Sampler]:
    """Return a sampler for each rule that has a `sample_rate`, by rule name."""
    return {rule.name: create_fixed_rate_sampler(rule.sample_rate) for rule in rules if rule.sample_rate is not None}


class _MeteredSampler:
    def __init__(self, sampler: Sampler) -> None:
        self.sampled_count = 0.0
        self._sampler = sampler

    def __call__(self, trace: TraceDict, risk_score: float | None = None) -> tuple[float, str | None]:
        rate, skip_reason = self._sampler(trace, risk_score)
        self.sampled_count += skip_reason is None
        return rate, skip_reason


class CapacityAllocator:
    """Each rule with a `budget_share` has its own pacer. The default pacer gets what the rules leave unused."""

    def __init__(self, settings: BudgetSettings, rules: list[Rule], inputs: PacingInputs, epoch_s: float) -> None:
        max_rate = 1.0 if settings.sample_rate == "auto" else settings.sample_rate
        unreserved_share = 1 - sum(rule.budget_share or 0 for rule in rules)
        self._default_pacer = Pacer(settings, inputs, epoch_s, max(unreserved_share, _MIN_DEFAULT_SHARE))
        self._pacers = [self._default_pacer]
        self._epoch_s = epoch_s
        self._fixed_rate = None if settings.sample_rate == "auto" else max_rate
        self.sample: Sampler = (
            self._default_pacer.sample_trace if self._fixed_rate is None else create_fixed_rate_sampler(max_rate)
        )
        samplers = create_rule_samplers(rules)
        for rule in rules:
            if rule.budget_share and rule.sample_rate != 0:
                self._pacers.append(
                    Pacer(
                        settings, inputs, epoch_s, rule.budget_share, rule.sample_rate or max_rate, is_share_fixed=True
                    )
                )
                samplers[rule.name] = self._pacers[-1].sample_trace
        self.rule_samplers = {name: _MeteredSampler(sampler) for name, sampler in samplers.items()}

    @property
    def trace_count(self) -> float:
        return sum(pacer.trace_count for pacer in self._pacers)

    @property
    def debt(self) -> float:
        return sum(pacer.debt for pacer in self._pacers)

    @property
    def default_rate(self) -> float:
        return self._default_pacer.mean_rate if self._fixed_rate is None else self._fixed_rate

    def update_inputs(self, inputs: PacingInputs, epoch_s: float) -> None:
        decay = exp(-max(0.0, epoch_s - self._epoch_s) / self._default_pacer.window_s)
        self._epoch_s = epoch_s
        for sampler in self.rule_samplers.values():
            sampler.sampled_count *= decay
        # Partitions spread every rule's traces evenly, so the other gates have this gate's mix of traffic.
        trace_count = self.trace_count + 1
        sampled_count = sum(sampler.sampled_count for sampler in self.rule_samplers.values())
        used_share = self._default_pacer.compute_share(sampled_count * (1 + inputs.peer_traffic / trace_count))
        self._default_pacer.share = max(1 - used_share, _MIN_DEFAULT_SHARE)
        for pacer in self._pacers:
            fraction = (pacer.trace_count + 1) / trace_count
            peer_traffic, peer_debt = inputs.peer_traffic * fraction, inputs.peer_debt * pacer.share
            pacer.update_inputs(inputs._replace(peer_traffic=peer_traffic, peer_debt=peer_debt), epoch_s)
