"""The gate role's samplers: a fixed rate, or one paced to the judge's budget."""

import time

from streamproc.core.sampling import create_fixed_rate_sampler
from streamproc.evaluation.judge import Judge
from streamproc.metrics.budget import SAMPLE_RATE
from streamproc.pipeline.usage import UsageReporter
from streamproc.policy.policy import Policies
from streamproc.quota.allocation import CapacityAllocator, create_rule_samplers
from streamproc.quota.usage_registry import UsageReport
from streamproc.runtime.agent import AgentContext


class FixedSampler:
    def __init__(self, rate: float, policies: Policies) -> None:
        self.sample = create_fixed_rate_sampler(rate)
        self.rule_samplers = create_rule_samplers(policies.rule_options if rate else ())
        SAMPLE_RATE.set(rate)

    def update_rate(self) -> None:
        pass

    def close(self) -> None:
        pass


class PacedSampler(UsageReporter):
    """The allocator runs on the agent's event loop. The reporter's thread only reads it, and sets `_pacing_inputs`."""

    def __init__(self, context: AgentContext, policies: Policies) -> None:
        super().__init__(context.cluster, context.producer, "gate")
        self._pacing_inputs = self.registry.build_pacing_inputs()
        self._allocator = CapacityAllocator(
            context.settings.budget, policies.rule_options, self._pacing_inputs, time.time()
        )
        self.sample, self.rule_samplers = self._allocator.sample, self._allocator.rule_samplers
        self.start_reporting()

    def update_rate(self) -> None:
        self.raise_if_failed()
        self._allocator.update_inputs(self._pacing_inputs, time.time())
        SAMPLE_RATE.set(self._allocator.default_rate)

    def populate_report(self, report: UsageReport) -> None:
        report.traffic, report.debt = self._allocator.trace_count, self._allocator.debt

    def on_report_confirmed(self, report: UsageReport) -> None:
        self._pacing_inputs = self.registry.build_pacing_inputs()


def create_gate_sampler(context: AgentContext, policies: Policies) -> FixedSampler | PacedSampler:
    rate = context.settings.budget.sample_rate
    needs_pacing = rate == "auto" or (rate > 0 and any(rule.budget_share for rule in policies.rule_options))
    if needs_pacing and not Judge(policies, context.settings).is_local:
        return PacedSampler(context, policies)
    return FixedSampler(1.0 if rate == "auto" else rate, policies)
