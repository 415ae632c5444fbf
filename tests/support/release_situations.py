"""Situations in which the versions `old` and `new` differ in more than the prompt, and months of drift.

A release situation is a generator that adds traffic and yields whenever the gate is polled.
"""

import random
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import islice
from math import pi, sin, sqrt
from typing import NamedTuple

from streamproc import insights
from streamproc.insights.drift_detection import DriftDetector
from streamproc.insights.statistics.paired_difference import compute_paired_interval
from streamproc.insights.statistics.sequential_test import classify_change
from tests.support.hourly_traffic import HourlyTraffic

DAYTIME, NIGHT = range(9, 17), range(8)


def run_canary(canary_hours, change, traffic, is_cut_over=False):
    """Traffic passes 92% by day and 84% by night. The canary has 5,000 traces in five days."""
    for hour in range(8 * 24):
        pass_rate = 0.92 if 8 <= hour % 24 < 20 else 0.84
        if hour < 3 * 24 or not is_cut_over:
            traffic.add_traces(hour, "old", 200, pass_rate)
        if hour >= 3 * 24 and hour % 24 in canary_hours:
            traffic.add_traces(hour, "new", 125, pass_rate + change)
            if hour % 2 == 0:
                yield


def run_model_shift(change, traffic):
    """Models pass 95% and 70%, and the candidate has 19 points more of the better one."""
    for hour in range(20):
        for model, pass_rate, old_count, new_count in (("large", 0.95, 125, 172), ("small", 0.7, 125, 78)):
            traffic.add_traces(hour, "old", old_count, pass_rate, model=model)
            traffic.add_traces(hour, "new", new_count, pass_rate + change, model=model)
        yield


def run_side_by_side(old_shares, new_shares, traffic, hour_count=20, count=250):
    for hour in range(hour_count):
        traffic.add_traces(hour, "old", count, old_shares)
        traffic.add_traces(hour, "new", count, new_shares)
        yield


def run_out_of_budget(traffic):
    """The candidate passes 98% until the budget is spent, and 52% afterwards: 74% in all."""
    for hour in range(19):
        traffic.add_traces(hour, "old", 210, 0.9)
        traffic.add_traces(hour, "new", 210, 0.98 if hour < 9 else {"budget_spent": 1})
        if hour >= 9:
            yield


def run_sparse_timeouts(traffic):
    """80% of the candidate's traffic is sampled at 1%, always times out, and would fail."""
    for hour in range(20):
        traffic.add_traces(hour, "old", 1000, 0.9)
        traffic.add_traces(hour, "new", 200, 0.9)
        timeout_count = sum(traffic.rng.random() < 0.01 for _ in range(800))
        traffic.add_counts(
            hour, "new", {"deadline_exceeded": timeout_count, "not_sampled": 800 - timeout_count}, sample_rate=0.01
        )
        yield


def run_crashes_on_another_model(traffic):
    """4% of the candidate's runs crash, and name the requested model in place of the served one."""
    for hour in range(20):
        traffic.add_traces(hour, "old", 250, 0.9)
        crash_count = sum(traffic.rng.random() < 0.04 for _ in range(250))
        traffic.add_traces(hour, "new", 250 - crash_count, 0.9)
        traffic.add_counts(hour, "new", {"crashed": crash_count}, model="alias")
        yield


def run_unshared_model(traffic):
    """A fifth of the candidate's traffic is on a model that the baseline never used, and passes 70%."""
    for hour in range(20):
        traffic.add_traces(hour, "old", 500, 0.9)
        traffic.add_traces(hour, "new", 400, 0.9)
        traffic.add_traces(hour, "new", 100, 0.7, model="other")
        yield


class Situation(NamedTuple):
    run: Callable
    change: float
    """The true change in pass rate."""
    is_covered: bool = True
    """False if the interval is not meant to estimate `change`, as it is of only part of the traffic."""

    @property
    def wrong_outcome(self):
        return "GO" if self.change < -0.02 else "NO-GO"


def _compare_shares(old_shares, new_shares, change):
    return Situation(partial(run_side_by_side, old_shares, new_shares), change)


_UNREVIEWED, _REVIEWED = {"REVIEW": 0.1}, {"REVIEW>PASS": 0.07, "REVIEW>FAIL": 0.03}
SITUATIONS = {
    "daytime canary, 4 points worse": Situation(partial(run_canary, DAYTIME, -0.04), -0.04),
    "daytime canary, 2.1 points worse": Situation(partial(run_canary, DAYTIME, -0.021), -0.021),
    "night canary, equal": Situation(partial(run_canary, NIGHT, 0), 0),
    "cut-over to daytime, 2.1 points worse": Situation(partial(run_canary, DAYTIME, -0.021, is_cut_over=True), -0.021),
    "model mix shifted, 4 points worse": Situation(partial(run_model_shift, -0.04), -0.04),
    "candidate reviewed, 5 points worse": _compare_shares(
        {"PASS": 0.8} | _UNREVIEWED, {"PASS": 0.75} | _REVIEWED, -0.05
    ),
    "baseline reviewed, equal": _compare_shares({"PASS": 0.8} | _REVIEWED, {"PASS": 0.8} | _UNREVIEWED, 0),
    "budget spent before the bad traces": Situation(run_out_of_budget, -0.16, is_covered=False),
    "4.5% blocked by a filter, all bad": _compare_shares(0.9, {"PASS": 0.9 * 0.955, "judge_error": 0.045}, -0.0405),
    "2.3% blocked by a filter, all bad": _compare_shares(0.9, {"PASS": 0.9 * 0.977, "judge_error": 0.023}, -0.0207),
    "baseline's failures unjudged, equal": _compare_shares({"PASS": 0.9, "judge_error": 0.08}, 0.9, 0),
    "80% sampled at 1% and timed out": Situation(run_sparse_timeouts, -0.72),
    "4% crash under another model name": Situation(run_crashes_on_another_model, -0.036),
    "4% lost": _compare_shares(0.9, {"PASS": 0.9 * 0.96, "LOST": 0.04}, -0.036),
    "a fifth on an unshared, worse model": Situation(run_unshared_model, -0.04, is_covered=False),
    "2.1 points worse": _compare_shares(0.9, 0.879, -0.021),
    "1.9 points worse": _compare_shares(0.9, 0.881, -0.019),
}


def measure_situation(situation, run_count, poll_step=1):
    """Return the fractions of runs with a wrong outcome at any poll, and whose last interval covers the change."""
    wrong_count = covered_count = 0
    for seed in range(run_count):
        traffic = HourlyTraffic(seed)
        polls = islice(situation.run(traffic), poll_step - 1, None, poll_step)
        comparisons = [insights.compare(traffic, "old", "new") for _ in polls]
        wrong_count += any(comparison.outcome == situation.wrong_outcome for comparison in comparisons)
        covered_count += comparisons[-1].change.low <= situation.change <= comparisons[-1].change.high
    return wrong_count / run_count, covered_count / run_count


def measure_go_rate(run_count, batch_size=100):
    """Return the fraction of runs in which equal versions at 90% get GO within 5,500 traces a side."""

    def has_go(seed):
        traffic = HourlyTraffic(seed)
        for batch in range(5500 // batch_size):
            for version in ("old", "new"):
                traffic.add_traces(batch * batch_size // 1000, version, batch_size, 0.9)
            if insights.compare(traffic, "old", "new").outcome == "GO":
                return True
        return False

    return sum(map(has_go, range(run_count))) / run_count


def compute_cyclic_rate(hour, mean_rate=0.9):
    return mean_rate + 0.05 * sin(2 * pi * hour / 24)


def list_alerting_days(get_pass_rate, traces_per_hour, seed=0, day_count=30, poll_interval_hours=1):
    """Return the days, from 1, on which an application or a version is drifting at some poll."""
    traffic, days = HourlyTraffic(seed), set()
    detector = DriftDetector(traffic)
    for hour in range(24 * day_count):
        traffic.add_traces(hour, "v1", traces_per_hour, get_pass_rate(hour))
        if hour % poll_interval_hours == 0 and any(row.is_drifting for row in detector.measure_drift().measurements):
            days.add(hour // 24 + 1)
    return sorted(days)


def compute_sliding_rate(hour):
    return 0.92 - 0.15 * hour / (30 * 24)


def make_suite_statuses(rng, baseline_rate, candidate_rate, correlation, input_count=200):
    """Return whether each input passes under the baseline and under the candidate."""
    covariance = correlation * sqrt(baseline_rate * (1 - baseline_rate) * candidate_rate * (1 - candidate_rate))
    both = baseline_rate * candidate_rate + covariance
    weights = both, baseline_rate - both, candidate_rate - both, 1 - baseline_rate - candidate_rate + both
    return rng.choices([(1, 1), (1, 0), (0, 1), (0, 0)], weights, k=input_count)


def measure_paired_outcomes(baseline_rate, candidate_rate, correlation, run_count):
    """Return the fraction of suites with each outcome, and under `covered` of those whose interval is right."""
    rng, counts = random.Random(0), Counter()
    for _ in range(run_count):
        statuses = make_suite_statuses(rng, baseline_rate, candidate_rate, correlation)
        change = compute_paired_interval([after - before for before, after in statuses])
        counts[classify_change(change, 0.02)] += 1
        counts["covered"] += change.low <= candidate_rate - baseline_rate <= change.high
    return Counter({name: count / run_count for name, count in counts.items()})
