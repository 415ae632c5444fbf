import time

import pytest

from streamproc import insights
from streamproc.core.contribution import Contribution, apply_contribution, build_contribution
from streamproc.evaluation.gate_runner import build_decision
from streamproc.replay.plan import Planner, SkipReason
from streamproc.replay.selection import SelectedTrace
from streamproc.replay.traces import TraceReplay
from streamproc.settings import load_settings
from tests.support.stores import pair_with_json, save_decisions, submit_test_review
from tests.support.traces import NOW, make_decision, make_job

STARTED = "2026-08-05T00:00:00.000Z"
REVIEW = {"revision": 2, "review": {"reviewer": "Ana", "note": ""}}


def make_planner(rate=1.0, unjudged=False, **env):
    return Planner(load_settings(env).policy.load_policies(), rate, unjudged, STARTED)


def plan_replay(history, planner=None, **fields):
    job = make_job(trace_id="t", **fields)
    return (planner or make_planner()).plan_trace(job["trace"], job["content_hash"], history, STARTED)


def make_stored_decision(status="PASS", **options):
    return make_decision(status, trace_id="t", **options)


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([], SkipReason.UNDECIDED),
        ([make_stored_decision() | {"erased_at": NOW}], SkipReason.ERASED),
        ([make_stored_decision(), make_stored_decision("FAIL") | REVIEW], SkipReason.REVIEWED),
        (
            [make_stored_decision(), make_stored_decision(user_input="Later.") | {"received_offset": 1}],
            SkipReason.OTHER_CONTENT,
        ),
        ([make_stored_decision() | {"replayed_at": STARTED}], SkipReason.DONE),
    ],
)
def test_plan_trace_returns_skip_reason(history, expected):
    assert plan_replay(history) is expected


@pytest.mark.parametrize("env", [{}, {"STREAMPROC_JUDGE": "local"}], ids=["same policy", "another policy"])
def test_plan_trace_keeps_the_live_risk_score_and_rate(env):
    history = [make_stored_decision("UNJUDGED", sample_rate=0.02), make_stored_decision(sample_rate=0.07)]
    history[1]["risk_score"] = 0.4
    job = plan_replay(history, make_planner("live", **env))
    assert (job["overall_status"], job["sample_rate"], job["risk_score"]) == ("WAITING", 0.07, 0.4)


def test_plan_trace_skips_unchanged_gate_failure():
    assert plan_replay([make_stored_decision(final_response="")], final_response="") is SkipReason.SAME_GATES


def test_assign_revision_skips_trace_reviewed_concurrently():
    verdict = build_decision(plan_replay([make_stored_decision()]), "PASS", [], NOW)
    assert (
        make_planner().assign_revision(verdict, [make_stored_decision(), make_stored_decision("FAIL") | REVIEW])
        is SkipReason.REVIEWED
    )


def test_unjudged_result_does_not_replace_verdict():
    failed = build_decision(plan_replay([make_stored_decision()]), "UNJUDGED", ["judge_reply_invalid"], NOW)
    assert make_planner().assign_revision(failed, [make_stored_decision()]) is SkipReason.NO_NEW_VERDICT


def test_unjudged_result_keeps_revision_zero():
    failed = build_decision(plan_replay([make_stored_decision()]), "UNJUDGED", ["judge_reply_invalid"], NOW)
    assert make_planner().assign_revision(failed, [make_stored_decision("UNJUDGED")])["revision"] == 0


def test_supersedes_retracts_old_verdict_after_deduplication_window():
    old = make_stored_decision() | {"revision": 2}
    new = make_planner().assign_revision(
        build_decision(plan_replay([old]), "FAIL", ["low"], NOW), [make_stored_decision(), old]
    )
    before, history = apply_contribution([], build_contribution(new), Contribution(**new["supersedes"]))
    assert (new["revision"], before, history[-1].status) == (3, build_contribution(old), "FAIL")


def test_decision_under_new_policy_keeps_arrival_without_supersedes():
    strict, history = make_planner(MAX_LATENCY_MS="1"), [make_stored_decision() | REVIEW | {"received_offset": 7}]
    new = strict.assign_revision(plan_replay(history, strict), history)
    assert (new["overall_status"], new["supersedes"], new["received_offset"]) == ("FAIL", None, 7)
    assert new["policy_id"] != history[0]["policy_id"]


@pytest.mark.parametrize(("live_rate", "rate", "unjudged"), [(0.1, 0.5, True), (0.1, 0.5, False), (0.5, 0.1, False)])
def test_weights_sum_to_trace_count_after_replay_at_different_rate(live_rate, rate, unjudged):
    live, replay, weight = make_planner(live_rate), make_planner(rate, unjudged), 0
    for number in range(4000):
        job = make_job(trace_id=f"t{number}", run_group_id="")
        arguments = job["trace"], job["content_hash"]
        decision = live.plan_trace(*arguments, [job | {"policy_id": "other"}], NOW)
        if decision["overall_status"] == "WAITING":
            decision = build_decision(decision, "PASS", [], NOW)
        if not isinstance(planned := replay.plan_trace(*arguments, [decision], NOW), SkipReason):
            decision = build_decision(planned, "PASS", [], NOW)
        weight += build_contribution(decision).weight
    assert weight == pytest.approx(4000, rel=0.05)


@pytest.mark.parametrize(("concurrent_updates", "outcome"), [([], "UNJUDGED"), ([REVIEW], "FAIL")])
def test_retained_verdict_is_reweighted(concurrent_updates, outcome):
    old = make_stored_decision() | {"sample_rate": 0.1}
    history = [old, *(old | update for update in concurrent_updates)]
    new = make_planner().assign_revision(build_decision(plan_replay([old]), outcome, ["a_reason"], NOW), history)
    assert (new["overall_status"], new["sample_rate"], new.get("review")) == ("PASS", 1, history[-1].get("review"))


def replay_without_judge(store):
    job, emitted = make_job(trace_id="t"), []
    replay = TraceReplay(make_planner(unjudged=True), store, emitted.append)
    replay.estimate_usage([[SelectedTrace(None, job["trace"], job["content_hash"])]], judge=None)
    assert replay.statistics.reweighted_count == len(emitted)
    return emitted


def test_reweighted_review_is_superseded_by_later_review(sqlite_store, clock):
    clock.now = time.time() - 60
    save_decisions(sqlite_store, [make_stored_decision() | {"sample_rate": 0.1}])
    review = submit_test_review(sqlite_store, "t", "FAIL")
    save_decisions(sqlite_store, [review])

    [reweighted] = replay_without_judge(sqlite_store)
    save_decisions(sqlite_store, [reweighted])
    assert (reweighted["review"], reweighted["overall_status"]) == (review["review"], "FAIL")
    assert [day.totals["judged_weight"] for day in sqlite_store.aggregates.get_daily_totals()] == [1]
    assert insights.calibrate(sqlite_store).confusion["PASS"] == {"PASS": 0, "FAIL": 1}
    assert replay_without_judge(sqlite_store) == []

    changed = submit_test_review(sqlite_store, "t", "PASS", revision=review["revision"])
    sqlite_store.decisions.put_decisions(pair_with_json([reweighted]))  # as if the replay had raced it
    assert sqlite_store.decisions.get_current_decision("t", review["policy_id"]) == changed


def test_unpublished_review_is_not_reweighted(sqlite_store):
    save_decisions(sqlite_store, [make_stored_decision() | {"sample_rate": 0.1}])
    insights.submit_review(sqlite_store, lambda *_: False, "t", insights.Verdict(status="FAIL", reviewer="Ana"))
    assert replay_without_judge(sqlite_store) == []
