"""Simulated traffic, totalled by the real aggregator and kept in memory, for thousands of runs of the statistics."""

import random
from typing import NamedTuple

from streamproc import insights
from streamproc.core.aggregation.aggregator import Aggregator
from streamproc.core.contribution import build_contribution, compute_cluster_bin
from streamproc.store import Bucket
from tests.support.traces import make_decision

_TEMPLATES = {status: build_contribution(make_decision(status))._replace(scores=None) for status in ("PASS", "FAIL")}
_TEMPLATES["UNJUDGED"] = build_contribution(make_decision("UNJUDGED"))
_TEMPLATES["gate"] = build_contribution(make_decision(total_latency_ms=99_000))


class Version(NamedTuple):
    judge_pass_rate: float
    gate_failure_rate: float = 0
    sample_rates: tuple[float, ...] = (1,)
    """Each input is sampled at one of these."""
    runs: int = 1
    """Runs per input."""
    repeat_probability: float = 1
    """The probability that a run repeats its input's first outcome, at the gates and before the judge."""

    @property
    def pass_rate(self):
        return (1 - self.gate_failure_rate) * self.judge_pass_rate


class SimulatedStore:
    """Answers the reads that rates and live comparisons need, for traces of a single hour."""

    def __init__(self, seed):
        self._rng = random.Random(seed)
        self._seed = seed
        self._rollups = {}
        self._inputs = 0

    def add_traces(self, name, version, traces):
        fold, random_unit = Aggregator(lambda *_: None, self._rollups.get), self._rng.random
        runs = {
            kind: template._replace(prompt_version=name, run_group_id="", cluster_bin=None)
            for kind, template in _TEMPLATES.items()
        }
        for _ in range(traces // version.runs):
            self._inputs += 1
            rate = self._rng.choice(version.sample_rates)
            is_sampled, first = random_unit() < rate, (random_unit(), random_unit())
            for _ in range(version.runs):
                at_gates, at_judge = (
                    first if random_unit() < version.repeat_probability else (random_unit(), random_unit())
                )
                verdict = "PASS" if at_judge < version.judge_pass_rate else "FAIL"
                run = runs["gate" if at_gates < version.gate_failure_rate else verdict if is_sampled else "UNJUDGED"]
                if version.runs > 1 or (run.weight and rate < 1):
                    group = f"{self._seed}-{self._inputs}"
                    run = run._replace(
                        run_group_id=group, cluster_bin=compute_cluster_bin(group), weight=run.weight / rate
                    )
                fold.replace_contribution("policy", None, run)
        self._rollups |= fold.collect_changed_rollups(0, "simulation")

    @property
    def aggregates(self):
        return self

    def get_daily_totals(self, first_day=None, last_day=None):
        return [Bucket(*key[:3], key[3][:10], rollup["totals"], key[4]) for key, rollup in self._rollups.items()]

    def get_hourly_totals(self, days):
        return [
            Bucket(*key[:4], rollup["totals"], key[4]) for key, rollup in self._rollups.items() if key[3][:10] in days
        ]


def measure_outcome_rate(outcome, baseline, candidate, traces, batch, runs):
    """Return the fraction of runs in which the gate gives `outcome` at any time, when polled after every batch."""

    def has_outcome(seed):
        store = SimulatedStore(seed)
        for _ in range(traces // batch):
            store.add_traces("baseline", baseline, batch)
            store.add_traces("candidate", candidate, batch)
            if insights.compare(store, "baseline", "candidate").outcome == outcome:
                return True
        return False

    return sum(map(has_outcome, range(runs))) / runs


def measure_coverage(version, traces, runs):
    """Return the fraction of runs in which the interval covers the true pass rate."""

    def is_covered(seed):
        store = SimulatedStore(seed)
        store.add_traces("only", version, traces)
        rate = insights.stats(store).rows[0].pass_rate
        return rate.low <= version.pass_rate <= rate.high

    return sum(map(is_covered, range(runs))) / runs
