"""A day of two gates and three judges on a simulated clock, with the real pacing, claims, totals and intervals.

Traffic is diurnal, with an hour at ten times the rate and of worse quality. One run group in a hundred is a
canary's, and one trace in twenty belongs to a single huge group. One judge is killed at noon and replaced.
"""

import random
from asyncio import Event
from collections import Counter, defaultdict, deque
from itertools import count
from math import cos, pi
from types import SimpleNamespace
from typing import NamedTuple

from streamproc.core.aggregation.aggregator import Aggregator
from streamproc.core.contribution import build_contribution
from streamproc.insights.statistics.confidence_intervals import compute_pass_rate
from streamproc.llm.limiter import EvaluationAbortedError, Reservation, Spend
from streamproc.quota.budget import SECONDS_PER_DAY
from streamproc.quota.pacing import Pacer
from streamproc.quota.quota_coordinator import QuotaCoordinator
from streamproc.quota.rate_limiter import QuotaLimiter
from streamproc.quota.usage_registry import UsageRegistry, UsageReport
from streamproc.store import sum_totals
from tests.support.traces import make_decision

MIDNIGHT_S = 20_000 * SECONDS_PER_DAY
BURST_HOUR = 14
STEP_S = 5
CALL = Reservation("model", tokens=2500, cost_usd=0.0032, call_index=0)
_RUNS_PER_GROUP = 3
_PASS_PROBABILITY = {"stable": 0.9, "canary": 0.7}
_VERDICT = build_contribution(make_decision())


class DaySimulation(NamedTuple):
    spent_by_hour_usd: list[float]
    max_wait_s: float
    verdicts: Counter
    traces: Counter
    true_rates: dict
    estimates: dict


class Worker:
    def __init__(self, name, role):
        self.registry, self.role, self._sequence = UsageRegistry(name), role, count(1)

    def build_report(self, now_s):
        registry = self.registry
        registry.advance_day(now_s)
        fields = {"day": registry.day, "claims": registry.claims, "usage": registry.usage}
        return UsageReport(worker=registry.worker, role=self.role, sequence=next(self._sequence), **fields)


class Gate(Worker):
    def __init__(self, name, settings):
        super().__init__(name, "gate")
        self.pacer = Pacer(settings, self.registry.build_pacing_inputs(), MIDNIGHT_S)

    def build_report(self, now_s):
        report = super().build_report(now_s)
        report.traffic, report.debt = self.pacer.trace_count, self.pacer.debt
        return report

    def confirm_report(self, report, now_s):
        self.pacer.update_inputs(self.registry.build_pacing_inputs(), now_s)


class Judge(Worker):
    def __init__(self, name, settings, jobs):
        super().__init__(name, "judge")
        self.jobs = jobs
        self.limiter = QuotaLimiter(settings)
        self._coordinator = QuotaCoordinator(self.limiter)
        self._jobs_per_step = settings.requests_per_minute * 0.95 / 3 / 3 / 60 * STEP_S
        self._credit = 0

    def build_report(self, now_s):
        report = super().build_report(now_s)
        report.backlog = len(self.jobs)
        self.limiter.waiters = [
            SimpleNamespace(reservation=CALL, wake_event=Event()) for _ in range(min(len(self.jobs), 3))
        ]
        self._coordinator.claim_quota(self.registry, report, now_s)
        return report

    def confirm_report(self, report, now_s):
        self._coordinator.confirm_claim(self.registry, report, now_s)

    def process_jobs(self, rng):
        """Yields each job that gets its verdict, with the cost."""
        budget = self.limiter.budget
        self._credit = self._credit % 1 + self._jobs_per_step
        while self.jobs and self._credit >= 1:
            try:
                if not budget.can_reserve(CALL):
                    return
            except EvaluationAbortedError:
                self.jobs.popleft()
                continue
            self._credit -= 1
            spend = Spend(CALL.tokens, CALL.cost_usd * rng.uniform(0.3, 0.9))
            for _ in range(3):
                budget.reserve_cost(CALL)
                budget.record_cost(CALL, spend.cost_usd)
            self.limiter.record_job_usage([spend] * 3)
            yield self.jobs.popleft(), 3 * spend.cost_usd


def generate_traffic(traces_a_day, rng):
    """For each step, its traces. Each says whether the judge would pass it."""
    numbers, due = count(), 0
    for second in range(0, SECONDS_PER_DAY, STEP_S):
        is_burst = second // 3600 == BURST_HOUR
        due += (
            traces_a_day
            / SECONDS_PER_DAY
            * STEP_S
            * (1 - cos(2 * pi * second / SECONDS_PER_DAY) / 2)
            * (10 if is_burst else 1)
        )
        traces = []
        while due >= _RUNS_PER_GROUP:
            due -= _RUNS_PER_GROUP
            version = "canary" if rng.random() < 0.01 else "stable"
            group = "huge" if version == "stable" and rng.random() < 0.05 else f"g{rng.getrandbits(48)}"
            pass_probability = _PASS_PROBABILITY[version] - 0.25 * is_burst + rng.uniform(-0.1, 0.1)
            shared = {"prompt_version": version, "model_version": "m", "run_group_id": group}
            traces += [
                shared | {"trace_id": f"t{next(numbers)}", "passes": rng.random() < pass_probability}
                for _ in range(_RUNS_PER_GROUP)
            ]
        yield second, traces


def simulate_day(settings, traces_a_day, seed):
    """`traces_a_day` excludes the burst."""
    rng, fold = random.Random(seed), Aggregator(lambda *_: None, lambda _: None)
    gates = [Gate(f"gate{number}", settings) for number in range(2)]
    judges = [Judge(f"judge{number}", settings, deque()) for number in range(3)]
    spent, max_wait_s, seen, passes, verdicts = [0.0] * 24, 0, Counter(), Counter(), Counter()
    for second, traces in generate_traffic(traces_a_day, rng):
        if second == SECONDS_PER_DAY // 2:
            judges[0] = Judge("replacement", settings, judges[0].jobs)
        _exchange_reports(gates + judges, MIDNIGHT_S + second)
        for trace in traces:
            seen[trace["prompt_version"]] += 1
            passes[trace["prompt_version"]] += trace["passes"]
            rate, skip_reason = gates[rng.getrandbits(1)].pacer.sample_trace(trace)
            if not skip_reason:
                rng.choice(judges).jobs.append((trace, rate, second))
        for (trace, rate, since), cost_usd in (done for judge in judges for done in judge.process_jobs(rng)):
            spent[second // 3600] += cost_usd
            max_wait_s = max(max_wait_s, second - since)
            verdicts[trace["prompt_version"]] += 1
            fold.replace_contribution("policy", None, _build_contribution(trace, rate))
    by_version = defaultdict(list)
    for rollup in fold.collect_changed_rollups(MIDNIGHT_S, "writer").values():
        by_version[rollup["prompt_version"]].append(rollup["totals"])
    estimates = {
        version: compute_pass_rate(sum_totals(totals)).judge.compute_interval()
        for version, totals in by_version.items()
    }
    return DaySimulation(
        spent, max_wait_s, verdicts, seen, {version: passes[version] / seen[version] for version in seen}, estimates
    )


def _exchange_reports(workers, now_s):
    for worker in workers:
        report = worker.build_report(now_s)
        for reader in workers:
            reader.registry.add_report(report, now_s)
        worker.confirm_report(report, now_s)


def _build_contribution(trace, rate):
    named = {name: trace[name] for name in ("run_group_id", "prompt_version")}
    return _VERDICT._replace(status="PASS" if trace["passes"] else "FAIL", weight=1 / rate, **named)
