"""The sums that the release gate and calibration read."""

import random

import pytest

from streamproc import insights
from streamproc.core.contribution import build_supersedes_field, get_judge_status
from streamproc.insights import Scope
from streamproc.insights.group_runs import iterate_group_runs
from streamproc.insights.scope import read_totals, sum_buckets
from streamproc.insights.statistics.confidence_intervals import compute_pass_rate
from tests.support.clustered_traffic import make_review
from tests.support.stores import make_decisions, save_aggregates, save_decisions, submit_test_review
from tests.support.traces import make_decision


def sum_store(store, **options):
    return sum_buckets(read_totals(store, Scope()), **options)


def remove_new_fields(decision):
    return {name: value for name, value in decision.items() if name not in ("application", "judge_status")}


@pytest.mark.parametrize("cluster_field", [None, "run_group_id", "session_id"])
def test_reviews_do_not_change_rate_or_interval_before_review(sqlite_store, cluster_field):
    rng = random.Random(0)
    decisions = make_decisions(60) + make_decisions(30, "REVIEW", sample_rate=0.5) + make_decisions(10, "FAIL")
    if cluster_field:
        decisions = [decision | {cluster_field: f"cluster-{rng.randrange(30)}"} for decision in decisions]
    save_aggregates(sqlite_store, decisions)
    expected = compute_pass_rate(sum_store(sqlite_store, before_review=True)).judge
    reviews = [make_review(decision, rng.choice(["PASS", "FAIL"])) for decision in decisions[50:]]

    save_aggregates(sqlite_store, reviews + [make_review(review, "PASS") for review in reviews[:25]])

    totals = sum_store(sqlite_store, before_review=True)
    assert compute_pass_rate(totals).judge == pytest.approx(expected)
    assert [totals[name] for name in ("status:PASS", "status:REVIEW", "review_weight")] == [60, 30, 60]
    assert sum_store(sqlite_store)["passed_weight"] > totals["passed_weight"] == 60


def test_second_review_keeps_the_judge_status(sqlite_store):
    save_decisions(sqlite_store, [make_decision("REVIEW", trace_id="t")])

    first = submit_test_review(sqlite_store, "t", "PASS")
    second = submit_test_review(sqlite_store, "t", "FAIL", revision=2)

    assert [get_judge_status(review) for review in (first, second)] == ["REVIEW", "REVIEW"]
    assert [get_judge_status(remove_new_fields(review)) for review in (first, second)] == ["REVIEW", None]


def test_replay_of_version_1_decisions_leaves_no_residue(sqlite_store):
    unjudged = make_decisions(40, "UNJUDGED", run_group_id="one")
    old = [remove_new_fields(decision) | {"reasons": ["judge_error"]} for decision in unjudged]
    save_aggregates(sqlite_store, old)
    assert sum_store(sqlite_store)["missing_weight"] == 40

    replays = make_decisions(40, run_group_id="one")
    save_aggregates(
        sqlite_store,
        [new | {"supersedes": build_supersedes_field(decision)} for new, decision in zip(replays, old, strict=True)],
    )

    totals = sum_store(sqlite_store)
    assert (totals["missing_weight"], totals["traces"]) == (0, 40)
    assert compute_pass_rate(totals).judge.size == pytest.approx(1, rel=0.05)


def test_sessions_are_clusters_beside_version_1_totals(sqlite_store):
    old = map(remove_new_fields, make_decisions(5) + make_decisions(5, "FAIL"))
    sessions = make_decisions(500, session_id="good") + make_decisions(500, "FAIL", session_id="bad")
    save_aggregates(sqlite_store, [*old, *sessions])

    assert compute_pass_rate(sum_store(sqlite_store, is_all_time=True)).judge.size < 3


def test_group_runs_report_sampling_reviews_and_missing_verdicts(store):
    failed = make_decision("FAIL", trace_id="reviewed", prompt_version="reviewed")
    save_decisions(
        store,
        [
            failed,
            make_review(failed, "PASS"),
            make_decision(trace_id="sampled", prompt_version="sampled", sample_rate=0.999),
            make_decision("UNJUDGED", trace_id="missing", prompt_version="missing") | {"reasons": ["judge_error"]},
            *(make_decision("UNJUDGED", 0, 0, trace_id=name, prompt_version=name, run_group_id="b") for name in "xy"),
        ],
    )

    entries = {
        runs.prompt_version: (runs.passed, runs.judge_passed, runs.unjudged, runs.is_fully_sampled)
        for runs in iterate_group_runs(store, Scope())
    }

    assert entries == {
        "reviewed": (1, 0, 0, True),
        "sampled": (1, 1, 0, False),
        "missing": (0, 0, 1, True),
        "x": (0, 0, 1, False),
        "y": (0, 0, 1, False),
    }
    assert not list(iterate_group_runs(store, Scope(since="2026-08-05")))


def test_lists_filter_by_application(store):
    for application in ("", "shop"):
        save_decisions(
            store,
            make_decisions(3, "REVIEW", f"t{application}", application=application, run_group_id=f"g{application}"),
        )

    for application in ("", "shop"):
        scope = Scope(application=application)
        first_page = insights.list_decisions(store, scope, limit=2)
        last_page = insights.list_decisions(store, scope, cursor=first_page.next_cursor)
        for decisions in (first_page.decisions + last_page.decisions, insights.review_queue(store, scope).decisions):
            assert [decision.application for decision in decisions] == [application] * 3
        [group] = insights.list_run_groups(store, scope, unstable_only=False).groups
        assert group.run_group_id == f"g{application}"
