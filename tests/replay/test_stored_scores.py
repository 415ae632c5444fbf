import orjson
import pytest

from streamproc import insights
from streamproc.replay.plan import Planner
from streamproc.replay.selection import SelectedTrace
from streamproc.replay.traces import TraceReplay
from tests.support.bedrock_stub import make_scores, make_varied_scores
from tests.support.judge_harness import JudgeHarness, load_policy, make_category, make_rubric, make_sample, run_gates
from tests.support.judged_pipeline import get_outcomes, make_trace_ids, make_traces
from tests.support.polling import wait_until
from tests.support.stores import save_decisions, submit_test_review

MODELS = ["bedrock:amazon.nova-pro-v1:0", "bedrock:amazon.nova-lite-v1:0"]


@pytest.fixture
def harness():
    with JudgeHarness() as opened:
        yield opened


def replay_without_calls(harness, store, policy, rate=1.0, **fields):
    """Save and return the decisions that a replay of one trace makes without the judge, and its count of jobs."""
    harness.use_policy(policy)
    job, emitted = run_gates(load_policy({}), **fields), []
    replay = TraceReplay(Planner(harness.policies, rate, False, "2026-08-05T00:00:00.000Z"), store, emitted.append)
    job_count, _ = replay.estimate_usage([[SelectedTrace(None, job["trace"], job["content_hash"])]], harness.judge)
    save_decisions(store, emitted)
    return emitted, job_count


@pytest.mark.parametrize(
    ("change", "keeps_judge_id"),
    [
        ({"judge": {"pass_score": 0.9, "max_stddev": 0.3, "min_confidence": 0.1}}, True),
        ({"gates": {"max_latency_ms": 5}}, True),
        ({"judge": {"model": MODELS[1]}}, False),
        ({"judge": {"samples": 1}}, False),
        ({"judge": {"temperature": 0}}, False),
        ({"judge": {"redact": False}}, False),
        ({"judge": {"max_input_tokens": 999}}, False),
        ({"judge": {"claims": True}}, False),
        ({"judge": {"early_stopping": True}}, False),
        ({"judge": {"criteria": ["safety"]}}, False),
        ({"rubric": make_rubric(make_category("tone"))}, False),
    ],
)
def test_judge_id_changes_only_with_the_scores(change, keeps_judge_id):
    before, after = load_policy({}).default, load_policy(change).default
    assert before.id != after.id
    assert (before.judge_id == after.judge_id) == keeps_judge_id


@pytest.mark.parametrize("judge", [{}, {"panel": MODELS}, {"panel": [MODELS[0], "local"]}, {"max_input_tokens": 256}])
@pytest.mark.parametrize("threshold", [{"pass_score": 0.85}, {"max_stddev": 0.01}, {"pass_score": 0.1}])
def test_stored_scores_give_the_same_verdict_as_the_same_responses(harness, sqlite_store, judge, threshold):
    fields = {"user_input": "Is it open? " * 200}
    samples = [make_sample(score) for score in (0.7, 0.8, 0.9)] * (2 if judge.get("panel") == MODELS else 1)
    save_decisions(sqlite_store, [harness.use_policy({"judge": judge}).evaluate_trace(*samples, **fields)])
    expected = harness.use_policy({"judge": judge | threshold}).evaluate_trace(*samples, **fields)

    [actual], job_count = replay_without_calls(harness, sqlite_store, {"judge": judge | threshold}, **fields)
    assert (job_count, actual["judge_result"]["judge"]["cost_usd"]) == (0, 0)
    for field in ("policy_id", "judge_id", "overall_status", "reasons", "excerpt"):
        assert actual[field] == expected[field]
    assert actual["judge_result"] | {"judge": None} == expected["judge_result"] | {"judge": None}


@pytest.mark.parametrize("policy", [{}, {"judge": {"samples": 1}}], ids=["same policy", "other judge"])
def test_scores_are_not_reused(harness, sqlite_store, policy):
    save_decisions(sqlite_store, [harness.evaluate_trace()])
    assert replay_without_calls(harness, sqlite_store, policy) == ([], 1)


@pytest.mark.parametrize(
    ("policy", "rate", "expected"),
    [
        ({"judge": {"pass_score": 0.95}}, 1, ("PASS", "Ana")),
        ({"gates": {"max_latency_ms": 1}}, 1, ("FAIL", None)),
        ({"judge": {"pass_score": 0.95}}, 0, ("UNJUDGED", None)),
    ],
)
def test_review_carries_over_if_trace_passes_gates_and_is_sampled(harness, sqlite_store, policy, rate, expected):
    decision = harness.evaluate_trace(*[make_sample(0.2)] * 3)
    save_decisions(sqlite_store, [decision])
    save_decisions(sqlite_store, [submit_test_review(sqlite_store, decision["trace_id"], "PASS")])

    replay_without_calls(harness, sqlite_store, policy, rate)
    scope = insights.Scope(policy_id=harness.policies.default.id)
    [current] = insights.list_decisions(sqlite_store, scope).decisions
    assert (current.status, current.reviewer) == expected
    assert insights.stats(sqlite_store, scope).rows[0].status_counts[current.status] == 1


@pytest.mark.apache_kafka
def test_replay_at_live_rate_judges_the_traces_that_the_workers_judged(judged_pipeline, tmp_path):
    pipeline = judged_pipeline
    pipeline.stub.respond = make_varied_scores
    (tmp_path / "live.yaml").write_text("rules: [{name: shop, when: {application: shop}, sample_rate: 0.6}]")
    (tmp_path / "strict.yaml").write_text("judge: {pass_score: 0.95}")
    (tmp_path / "other.yaml").write_text("judge: {samples: 1}")
    pipeline.send_records(make_traces(make_trace_ids(40)) + make_traces(make_trace_ids(40, "s"), application="shop"))
    pipeline.start_worker("gate", "judge", "store", STREAMPROC_JUDGE_SAMPLE_RATE="0.2", STREAMPROC_POLICY="live.yaml")
    live = pipeline.wait_for_decisions(80)
    assert {(decision["application"], decision["sample_rate"]) for decision in live} == {("", 0.2), ("shop", 0.6)}
    wait_until(lambda: pipeline.is_drained("store", "decisions"), "the store")
    call_count = pipeline.stub.stats["calls"]

    def run_trial(*arguments):
        result = pipeline.commands.run("replay", "--since", "2026-08-04", "--sample-rate", "live", "--try", *arguments)
        return list(map(orjson.loads, result.stdout.splitlines())), result.stderr

    def get_sample(decisions):
        return {entry["trace_id"]: entry["sample_rate"] for entry in decisions if "judge_result" in entry}

    strict, summary = run_trial("--policy", "strict.yaml")
    assert (get_sample(strict), pipeline.stub.stats["calls"]) == (get_sample(live), call_count)
    assert get_outcomes(strict) != get_outcomes(live)
    assert "judge cost: $0.0000" in summary

    pipeline.stub.respond = make_scores
    other, _ = run_trial("--policy", "other.yaml", "--application", "shop")
    assert get_sample(other) == get_sample(entry for entry in live if entry["application"] == "shop")
    assert pipeline.stub.stats["calls"] == call_count + len(get_sample(other))
