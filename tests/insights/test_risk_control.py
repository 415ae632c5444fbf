"""Risk scores narrow the intervals of `stats`, `compare` and drift, and never bias them."""

import random
from functools import partial
from statistics import fmean

import pytest

from streamproc import insights
from streamproc.annotations.journaled_writer import JournaledWriter
from streamproc.core.aggregation.aggregator import Aggregator
from streamproc.core.contribution import build_contribution, compute_cluster_bin
from tests.support import scored_traffic
from tests.support.hourly_traffic import HourlyTraffic
from tests.support.scored_traffic import (
    ScoredTraffic,
    create_population,
    draw_outcomes,
    measure_intervals,
    remove_scores,
    shuffle_scores,
)
from tests.support.traces import make_decision

SCORES = create_population()
PASS_RATE = 1 - fmean(SCORES)
measure_at_one_fifth = partial(measure_intervals, sample_rate=0.2)


def get_width(estimate):
    return estimate.high - estimate.low


def test_informative_scores_narrow_the_interval_and_useless_ones_widen_it_by_under_five_percent():
    draw = partial(draw_outcomes, scores=SCORES, count=20_000)
    uniform, active, useless = (
        measure_at_one_fifth(lambda rng, change=change: change(rng, draw(rng)), PASS_RATE, 1)
        for change in (lambda _, outcomes: remove_scores(outcomes), lambda _, outcomes: outcomes, shuffle_scores)
    )
    assert [active.verdict_count, useless.verdict_count] == pytest.approx([uniform.verdict_count] * 2, rel=0.04)
    assert (uniform.width / active.width) ** 2 > 1.35
    assert useless.width < 1.05 * uniform.width


def test_rate_is_unbiased_with_hidden_failures_among_unscored_traces_and_two_models():
    def draw(rng):
        return scored_traffic.mix_models(draw_outcomes(rng, SCORES, 900, hidden_failure_rate=0.15))

    summary = measure_at_one_fifth(draw, 0.85 * PASS_RATE, 60)
    assert abs(summary.bias) < 0.01
    assert summary.coverage >= 0.9


def test_intervals_cover_with_correlated_sessions():
    draw = partial(scored_traffic.draw_sessions, scores=SCORES, count=1000, turn_count=10)
    assert measure_intervals(draw, PASS_RATE, 50, sample_rate=0.4, turn_count=10).coverage >= 0.9


def test_compare_keeps_its_error_bound_when_scores_miss_the_change():
    draw, tolerance = partial(draw_outcomes, scores=SCORES, count=300), 0.1
    draw_worse, traffic = partial(draw, hidden_failure_rate=tolerance / PASS_RATE), ScoredTraffic(sample_rate=0.3)
    runs = [scored_traffic.list_polled_outcomes(traffic, draw, draw_worse, 4, tolerance) for _ in range(25)]
    assert sum(set(outcomes) != {"NOT_ENOUGH_DATA"} for outcomes in runs) <= 1


def test_compare_and_drift_bound_a_hidden_drop_more_tightly_with_scores():
    widths, true_change = [], -0.2 * PASS_RATE
    for prepare in (remove_scores, list):
        traffic = ScoredTraffic(sample_rate=0.2)
        for version, hour, hidden_failure_rate in (("old", 0, 0), ("new", 24, 0.2)):
            traffic.add_outcomes(prepare(draw_outcomes(traffic.rng, SCORES, 8000, hidden_failure_rate)), version, hour)
        comparison, [drift] = insights.compare(traffic, "old", "new"), insights.drift(traffic).applications
        assert comparison.outcome == "NO-GO"
        assert comparison.change.low < true_change < comparison.change.high
        assert 0.05 < drift.drop < -true_change
        widths.append((get_width(comparison.change), -comparison.change.value - drift.drop))
    assert all(active < 0.95 * uniform for uniform, active in zip(*widths, strict=True))


def build_traffic(change_run, cluster_size=None):
    """Return equal traffic of two versions, each sampled at a quarter. `change_run` edits the sampled runs of `new`."""
    templates = {
        status: build_contribution(make_decision(status, sample_rate=0.25, run_group_id=""))
        for status in ("PASS", "FAIL", "UNJUDGED")
    }
    traffic = HourlyTraffic()
    for version in ("old", "new"):
        aggregator, rng = Aggregator(lambda *_: None, lambda _: None), random.Random(0)
        for index, (score, is_passed) in enumerate(draw_outcomes(rng, SCORES, 3000)):
            run = templates["UNJUDGED" if rng.random() > 0.25 else "PASS" if is_passed else "FAIL"]._replace(
                risk_score=score, cluster_bin=cluster_size and compute_cluster_bin(str(index // cluster_size))
            )
            aggregator.replace_contribution("p", None, run)
            if version == "new" and run.weight:
                aggregator.replace_contribution("p", run, change_run(run))
        [rollup] = aggregator.collect_changed_rollups(0, "test").values()
        traffic.add_totals(0, version, rollup["totals"])
    return traffic


@pytest.mark.parametrize("cluster_size", [None, 3])
def test_reviews_change_the_rate_and_not_the_comparison(cluster_size):
    def review_run(run):
        return run._replace(status="PASS", judge_status=run.status, reviewed=True) if run.risk_score > 0.6 else run

    reviewed, unreviewed = (build_traffic(change, cluster_size) for change in (review_run, lambda run: run))
    new, old = insights.stats(reviewed).rows
    assert new.pass_rate.value > old.pass_rate.value + 0.05
    actual, expected = (insights.compare(traffic, "old", "new").change for traffic in (reviewed, unreviewed))
    assert dict(actual) == pytest.approx(dict(expected), abs=1e-9)


def test_scores_do_not_stand_in_for_missing_verdicts():
    def lose_verdict(run):
        lost = run._replace(status="UNJUDGED", reasons=["judge_error"], weight=0, scores=None)
        return lost if run.risk_score > 0.6 else run

    new, _ = insights.stats(build_traffic(lose_verdict)).rows
    assert new.pass_rate.value == pytest.approx(1 - fmean(score for score in SCORES if score <= 0.6), abs=0.03)
    assert new.missing_share == pytest.approx(fmean(score > 0.6 for score in SCORES), abs=0.03)


def test_saving_a_trace_under_three_models_counts_its_highest_score(sqlite_store, tmp_path):
    with (tmp_path / "journal").open("a+b") as journal:
        for risk_score in (0.5, 0.1, 0.3):
            decision = make_decision(sample_rate=0.25, run_group_id="") | {"risk_score": risk_score}
            JournaledWriter(sqlite_store, journal).save_decisions([decision])
    [bucket] = sqlite_store.aggregates.get_daily_totals()
    assert (bucket.totals["risk:all0"], bucket.totals["risk:all1"], bucket.totals["risk:gap1"]) == (1, 0.5, -1.5)
