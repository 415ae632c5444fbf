"""The live comparison where versions differ in more than the prompt. `benchmarks/release_gate.py` has more runs."""

import json
import re

import pytest

from streamproc import insights
from tests.support.hourly_traffic import HourlyTraffic
from tests.support.release_situations import SITUATIONS, measure_go_rate, measure_situation
from tests.support.stores import make_decisions, save_aggregates, save_decisions, submit_test_review

VERSION_2_SUMS = ("prereview", "missing", "zero_rate", "trace_", "unclustered")


@pytest.fixture
def traffic():
    return HourlyTraffic(seed=1)


@pytest.fixture
def run_compare(run_command, sqlite_store, traffic):
    def run_compare(*arguments, code, omitted_sums=()):
        traffic.save_rollups(sqlite_store, omitted_sums)
        output = run_command("compare", "old", "new", "--json", *arguments, code=code)
        return output if code == 2 else json.loads(output)

    return run_compare


def add_exact_traces(traffic, hours, version, count, pass_rate, **series):
    for hour in hours:
        counts = {"PASS": round(count * pass_rate), "FAIL": count - round(count * pass_rate)}
        traffic.add_counts(hour, version, counts, **series)


@pytest.mark.parametrize("name", SITUATIONS)
@pytest.mark.simulation
def test_polling_rarely_returns_wrong_outcome(name):
    wrong_rate, coverage = measure_situation(SITUATIONS[name], run_count=20, poll_step=2)
    assert wrong_rate <= 0.05
    assert coverage >= 0.93 or not SITUATIONS[name].is_covered


@pytest.mark.simulation
def test_equal_versions_at_90_percent_get_go_within_5500_traces():
    assert measure_go_rate(run_count=200, batch_size=500) >= 0.8


@pytest.mark.parametrize(
    ("hours_of_day", "pass_rate", "code", "change"), [(range(9, 17), 0.88, 1, -0.04), (range(8), 0.84, 0, 0)]
)
def test_canary_is_compared_with_its_own_hours(traffic, run_compare, hours_of_day, pass_rate, code, change):
    for hour in range(30 * 24):
        add_exact_traces(traffic, [hour], "old", 1000, 0.92 if 8 <= hour % 24 < 20 else 0.84)
    add_exact_traces(
        traffic, [24 * day + hour for day in range(25, 30) for hour in hours_of_day], "new", 125, pass_rate
    )
    comparison = run_compare(code=code)
    assert (comparison["method"], comparison["change"]["value"]) == ("same_hours", pytest.approx(change, abs=1e-9))
    assert (
        f"'old' to 'new', in the 40 hours in which both ran (2026-07-26 0{hours_of_day[0]}:00" in comparison["summary"]
    )


def test_shifted_model_mix_does_not_hide_a_drop(traffic, run_compare):
    for model, pass_rate, count in (("large", 0.95, 6900), ("small", 0.7, 3100)):
        add_exact_traces(traffic, [0], "old", 5000, pass_rate, model=model)
        add_exact_traces(traffic, [0], "new", count, pass_rate - 0.04, model=model)
    assert run_compare(code=1)["change"]["value"] == pytest.approx(-0.04)


@pytest.mark.parametrize(
    ("hour", "method", "phrase"), [(34, "same_hours_of_day", "at matching"), (39, "pooled", "pooled")]
)
def test_cut_over_is_compared_before_and_after(traffic, run_compare, hour, method, phrase):
    add_exact_traces(traffic, [10], "old", 5000, 0.9)
    add_exact_traces(traffic, [2], "old", 5000, 0.9 if method == "pooled" else 0.5)
    add_exact_traces(traffic, [hour], "new", 5000, 0.8)
    comparison = run_compare(code=1)
    assert (comparison["method"], comparison["change"]["value"]) == (method, pytest.approx(-0.1))
    assert f"before and after, {phrase}" in comparison["summary"]


def test_stragglers_after_cut_over_are_not_the_baseline(traffic, run_compare):
    add_exact_traces(traffic, range(24), "old", 500, 0.9)
    add_exact_traces(traffic, range(24, 48), "old", 1, 1)
    add_exact_traces(traffic, range(24, 48), "new", 500, 0.8)
    assert run_compare(code=1)["method"] == "same_hours_of_day"


@pytest.mark.parametrize(("pass_rate", "code"), [(0.7, 3), (0.9, 0)])
@pytest.mark.parametrize(("hour", "model", "baseline_count"), [(0, "other", 0), (0, "other", 200), (5, "m", 0)])
def test_go_covers_traffic_with_little_or_no_baseline(
    traffic, run_compare, hour, model, baseline_count, pass_rate, code
):
    add_exact_traces(traffic, [0], "old", 20_000, 0.9)
    add_exact_traces(traffic, [hour], "old", baseline_count, 0.9, model=model)
    add_exact_traces(traffic, [0], "new", 16_000, 0.9)
    add_exact_traces(traffic, [hour], "new", 4000, pass_rate, model=model)
    assert "20% of the traffic of 'new' has little or no baseline" in run_compare(code=code)["checks"][-1]["detail"]


@pytest.mark.parametrize(("reviewed", "passed", "change", "code"), [("new", 7500, -0.05, 1), ("old", 8000, 0, 0)])
@pytest.mark.parametrize("omitted_sums", [(), VERSION_2_SUMS], ids=["current", "version 1"])
def test_reviews_do_not_move_the_outcome(traffic, run_compare, reviewed, passed, change, code, omitted_sums):
    for version, count in (("old", 8000), ("new", passed)):
        reviews = {"REVIEW>PASS": 700, "REVIEW>FAIL": 300} if version == reviewed else {"REVIEW": 1000}
        traffic.add_counts(0, version, {"PASS": count, "FAIL": 9000 - count} | reviews)
    if omitted_sums:
        assert "an earlier release totalled some reviews" in run_compare(code=3, omitted_sums=omitted_sums)["summary"]
    else:
        assert run_compare(code=code)["change"]["value"] == pytest.approx(change)


def test_submitted_review_does_not_change_compared_rate(sqlite_store):
    for version in ("old", "new"):
        save_decisions(
            sqlite_store,
            make_decisions(9, prompt_version=version) + make_decisions(1, "REVIEW", prompt_version=version),
        )
    save_decisions(sqlite_store, [submit_test_review(sqlite_store, "new-REVIEW-0", "PASS")])
    comparison = insights.compare(sqlite_store, "old", "new")
    assert (comparison.candidate.figures.pass_rate.value, comparison.candidate.compared_rate) == (1, 0.9)


@pytest.mark.parametrize("omitted_sums", [(), VERSION_2_SUMS], ids=["current", "version 1"])
@pytest.mark.parametrize(
    ("old_counts", "new_counts", "true_change"),
    [
        ({"PASS": 3600, "FAIL": 400}, {"PASS": 1853, "FAIL": 38, "budget_spent": 2109}, -0.16),
        ({"PASS": 9000, "FAIL": 1000}, {"PASS": 8595, "FAIL": 955, "judge_error": 450}, -0.0405),
        ({"PASS": 9000, "FAIL": 200, "judge_error": 800}, {"PASS": 9000, "FAIL": 1000}, 0),
    ],
    ids=["budget", "content filter", "baseline"],
)
def test_missing_verdicts_withhold_the_outcome_they_could_overturn(
    traffic, run_compare, old_counts, new_counts, true_change, omitted_sums
):
    traffic.add_counts(0, "old", old_counts)
    traffic.add_counts(0, "new", new_counts)
    comparison = run_compare(code=3, omitted_sums=omitted_sums)
    assert comparison["change"]["low"] < true_change < comparison["change"]["high"]
    assert "replay --unjudged" in comparison["summary"]


@pytest.mark.parametrize(
    ("counts", "sample_rate"),
    [
        ({"deadline_exceeded": 400, "not_sampled": 39_600}, 0.01),
        ({"budget_spent": 40_000}, 0),
        ({"WAITING": 40_000}, 1),
    ],
)
def test_coverage_is_weighted_by_traffic(traffic, run_compare, counts, sample_rate):
    for version in ("old", "new"):
        add_exact_traces(traffic, [0], version, 10_000, 0.9)
        traffic.add_counts(0, version, counts, sample_rate=sample_rate)
    [coverage] = [check for check in run_compare(code=3)["checks"] if check["name"] == "judge-coverage"]
    assert coverage["detail"].startswith("80.0% of the traffic")


@pytest.mark.parametrize("arguments", [(), ("--model", "m"), ("--gates-only",)])
@pytest.mark.parametrize(("kind", "code"), [("crashed", 1), ("LOST", 3)])
def test_failed_runs_under_another_model_count_against_their_hour(traffic, run_compare, kind, code, arguments):
    add_exact_traces(traffic, [0], "old", 20_000, 1)
    add_exact_traces(traffic, [0], "new", 19_200, 1)
    traffic.add_counts(0, "new", {kind: 800}, model="alias")
    assert run_compare(*arguments, code=code)["change"]["low"] < -0.04


def test_hour_in_which_every_run_crashed_is_compared(traffic, run_compare):
    add_exact_traces(traffic, [0, 1], "old", 1000, 1)
    add_exact_traces(traffic, [0], "new", 1000, 1)
    traffic.add_counts(1, "new", {"crashed": 1000}, model="alias")
    assert run_compare(code=1)["change"]["value"] == pytest.approx(-0.5)


def test_several_applications_exit_2(traffic, run_compare):
    for application, pass_rate in (("shop", 0.99), ("search", 0.8)):
        add_exact_traces(traffic, [0], "old", 5000, 0.9, application=application)
        add_exact_traces(traffic, [0], "new", 5000, pass_rate, application=application)
    assert "choose one of 'search', 'shop' with --application" in run_compare(code=2)
    assert run_compare("--application", "search", code=1)["application"] == "search"


def test_lost_run_without_application_does_not_require_the_option(traffic, run_compare):
    for version in ("old", "new"):
        add_exact_traces(traffic, [0], version, 10_000, 0.9, application="shop")
    traffic.add_counts(0, "new", {"LOST": 1})
    assert run_compare(code=0)["application"] == "shop"


def test_models_are_compared_within_each_prompt(traffic, run_compare):
    for prompt, pass_rate, count in (("easy", 0.95, 9000), ("hard", 0.6, 1000)):
        add_exact_traces(traffic, [0], prompt, 5000, pass_rate, model="old")
        add_exact_traces(traffic, [0], prompt, count, pass_rate - 0.05, model="new")
    comparison = run_compare("--by", "model", code=1)
    assert (comparison["candidate"]["version"], comparison["change"]["value"]) == ("new", pytest.approx(-0.05))
    assert run_compare("--by", "model", "--prompt", "easy", code=1)["candidate"]["compared_rate"] == pytest.approx(0.9)
    assert "--model cannot be used with --by model" in run_compare("--by", "model", "--model", "old", code=2)


def test_crashes_that_name_neither_model_withhold_go(traffic, run_compare):
    for model in ("old", "new"):
        add_exact_traces(traffic, [0], "v1", 10_000, 0.9, model=model)
    traffic.add_counts(0, "v1", {"crashed": 1000}, model="alias")
    assert "without naming a model in use" in run_compare("--by", "model", code=3)["summary"]


def test_undecided_summary_estimates_the_traces_that_settle_it(traffic, run_compare):
    for version in ("old", "new"):
        add_exact_traces(traffic, [0], version, 1000, 0.9)
    count = int(
        re.search(r"about (\S+) more judged traces of 'new'", run_compare(code=3)["summary"])[1].replace(",", "")
    )
    assert 2000 < count < 3000
    for version in ("old", "new"):
        add_exact_traces(traffic, [1], version, count, 0.9)
    run_compare(code=0)


def test_session_that_spans_hours_counts_once(sqlite_store):
    for version in ("old", "new"):
        turns = [
            turn | {"session_id": f"{version}-{session}", "timestamp": f"2026-08-04T{hour:02}:00:00Z"}
            for session in range(300)
            for hour, turn in enumerate(make_decisions(20, "PASS" if session % 10 else "FAIL", prompt_version=version))
        ]
        save_aggregates(sqlite_store, turns)
    assert insights.compare(sqlite_store, "old", "new").change.low < -0.06
