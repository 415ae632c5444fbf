"""Traffic with risk scores, sampled by the real pacer and totalled by the real aggregator, in memory."""

import random
from functools import cache
from math import exp
from statistics import fmean
from typing import NamedTuple

from streamproc import insights
from streamproc.core.aggregation.aggregator import Aggregator
from streamproc.core.contribution import build_contribution, compute_cluster_bin, compute_weight
from streamproc.quota.pacing import Pacer, PacingInputs
from streamproc.settings.budget import BudgetSettings
from tests.support.hourly_traffic import HourlyTraffic
from tests.support.traces import make_decision

_TEMPLATES = {
    status: build_contribution(make_decision(status, run_group_id=""))._replace(scores=None, judge_usage=None)
    for status in ("PASS", "FAIL", "UNJUDGED")
}
_JOBS_PER_S = 0.92 * 200 / 60
_SETTINGS = BudgetSettings(requests_per_minute=600, tokens_per_minute=10**9)
_TRACES_PER_TICK = 100


class ScoredTraffic(HourlyTraffic):
    """A pacer whose quota affords `sample_rate`. An outcome is a risk score or None, and whether the judge passes."""

    def __init__(self, seed=0, sample_rate=0.04):
        super().__init__(seed)
        self._seed, self._trace_count, self._epoch_s = seed, 0, 0.0
        self._tick_s = _TRACES_PER_TICK * sample_rate / _JOBS_PER_S
        self._pacer = Pacer(_SETTINGS, PacingInputs(), 0)
        for _ in range(round(3 * self._pacer.window_s * _JOBS_PER_S / sample_rate)):  # past the cold start
            self._sample_trace("v1", None, None)
        self._pacer.debt = 0  # the cold start's backlog would lower the rate for an hour

    def clear_totals(self):
        self._hourly.clear()
        self._daily.clear()

    def add_outcomes(self, outcomes, version="v1", hour=0, turn_count=1):
        """With a `turn_count` over 1, that many consecutive outcomes are a session."""
        aggregator, session_id = Aggregator(lambda *_: None, lambda _: None), None
        skipped_scores = []
        for index, (risk_score, is_passed) in enumerate(outcomes):
            if turn_count > 1 and not index % turn_count:
                session_id = f"{self._seed}-session-{self._trace_count}"
            rate, skip_reason = self._sample_trace(version, risk_score, session_id)
            if skip_reason and not session_id:
                skipped_scores.append(risk_score)
                continue
            run = _TEMPLATES["UNJUDGED" if skip_reason else "PASS" if is_passed else "FAIL"]._replace(
                sample_rate=rate,
                weight=0 if skip_reason else compute_weight(rate),
                risk_score=risk_score,
                cluster_bin=session_id and compute_cluster_bin(session_id),
            )
            aggregator.replace_contribution("p", None, run)
        for rollup in aggregator.collect_changed_rollups(0, "simulation").values():
            self.add_totals(hour, version, rollup["totals"])
        # For speed: the totals of an unsampled trace are linear in its score, and do not depend on its rate.
        scores = [score for score in skipped_scores if score is not None]
        for count, mean_score in ((len(scores), fmean(scores or [0])), (len(skipped_scores) - len(scores), None)):
            self.add_counts(hour, version, {"not_sampled": count}, 0.5, {"risk_score": mean_score})

    def _sample_trace(self, version, risk_score, session_id):
        self._trace_count += 1
        if not self._trace_count % _TRACES_PER_TICK:
            self._epoch_s += self._tick_s
            self._pacer.update_inputs(PacingInputs(), self._epoch_s)
        trace = {
            "trace_id": f"{self._seed}-{self._trace_count}",
            "run_group_id": "",
            "session_id": session_id,
            "prompt_version": version,
            "model_version": "m",
        }
        return self._pacer.sample_trace(trace, risk_score)


@cache
def create_population(mean_logit=-2.0, size=4000):
    """Return calibrated risk scores with an AUROC of about 0.86. The default fails about a fifth."""
    rng = random.Random(0)
    return [round(min(max(1 / (1 + exp(-rng.gauss(mean_logit, 2))), 0.001), 0.999), 4) for _ in range(size)]


def draw_outcomes(rng, scores, count, hidden_failure_rate=0.0):
    """`hidden_failure_rate` of the traces fail whatever their score."""
    return [(score, rng.random() < (1 - score) * (1 - hidden_failure_rate)) for score in rng.choices(scores, k=count)]


def remove_scores(outcomes):
    return [(None, is_passed) for _, is_passed in outcomes]


class IntervalSummary(NamedTuple):
    """Means over the runs."""

    coverage: float
    width: float
    bias: float
    verdict_count: float


def measure_intervals(draw, true_rate, run_count, sample_rate=0.04, turn_count=1):
    """Summarize the intervals of `stats` on the outcomes of `draw(rng)`."""
    traffic, rows = ScoredTraffic(sample_rate=sample_rate), []
    for _ in range(run_count):
        traffic.clear_totals()
        traffic.add_outcomes(draw(traffic.rng), turn_count=turn_count)
        rows += insights.stats(traffic).rows
    return IntervalSummary(
        fmean(row.pass_rate.low <= true_rate <= row.pass_rate.high for row in rows),
        fmean(row.pass_rate.high - row.pass_rate.low for row in rows),
        fmean(row.pass_rate.value - true_rate for row in rows),
        fmean(row.judged for row in rows),
    )


def shuffle_scores(rng, outcomes):
    """Keep the spread of the scores, and make them independent of the verdicts."""
    scores, verdicts = zip(*outcomes, strict=True)
    return list(zip(rng.sample(scores, len(scores)), verdicts, strict=True))


def draw_sessions(rng, scores, count, turn_count):
    """Each turn repeats its session's first outcome with a probability of 0.55, for a correlation of 0.3."""
    return [
        first if rng.random() < 0.55 else other
        for first in draw_outcomes(rng, scores, count // turn_count)
        for other in draw_outcomes(rng, scores, turn_count)
    ]


def mix_models(outcomes):
    """The first third has no score, and the last third has those of a model that overstates the risk."""
    third = len(outcomes) // 3
    overstated = [(round(score**0.4, 4), is_passed) for score, is_passed in outcomes[2 * third :]]
    return remove_scores(outcomes[:third]) + outcomes[third : 2 * third] + overstated


def list_polled_outcomes(traffic, draw_old, draw_new, poll_count, tolerance):
    """Return the outcome of `compare` after each hour, in which each version gets the outcomes of its function."""
    traffic.clear_totals()
    outcomes = []
    for hour in range(poll_count):
        traffic.add_outcomes(draw_old(traffic.rng), "old", hour)
        traffic.add_outcomes(draw_new(traffic.rng), "new", hour)
        outcomes.append(insights.compare(traffic, "old", "new", tolerance=tolerance).outcome)
    return outcomes
