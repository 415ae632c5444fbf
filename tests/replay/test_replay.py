import re
import signal
from collections import Counter

import orjson
import pytest
from confluent_kafka import TopicPartition

from streamproc.annotations.reviews import Verdict, submit_review
from streamproc.store import open_store
from tests.support.bedrock_stub import Error, make_scores
from tests.support.judged_pipeline import get_outcomes, make_trace_ids, make_traces
from tests.support.polling import wait_until
from tests.support.traces import make_decision, make_trace

pytestmark = pytest.mark.apache_kafka

SINCE = ("--since", "2026-08-04")


@pytest.fixture
def store(judged_pipeline):
    with open_store(judged_pipeline.settings.store) as opened:
        yield opened


def run_replay(pipeline, *arguments, **options):
    return pipeline.commands.run("replay", *arguments, **options)


def read_totals(pipeline, *total_names):
    rollups = pipeline.read_latest_values("rollups")
    return tuple(round(sum(rollup["totals"].get(name, 0) for rollup in rollups)) for name in total_names)


def wait_until_stored(pipeline):
    wait_until(lambda: pipeline.is_drained("store", "decisions"), "the store")


def seed_decided_traces(pipeline, store, count, status="PASS"):
    """Traces on the topic and their decisions in the store, without a worker."""
    sent = make_traces(make_trace_ids(count))
    pipeline.send_records(sent)
    store.decisions.put_decisions(
        [(decision, orjson.dumps(decision)) for decision in (make_decision(status, **trace) for trace in sent)]
    )


def test_replay_corrects_totals_once_and_preserves_reviews(judged_pipeline, store):
    judged_pipeline.send_records(
        make_traces(make_trace_ids(40)) * 2 + make_traces(["empty"], final_response="") + [b"not JSON"]
    )
    judged_pipeline.start_worker("gate", "judge", "groups", "store", STREAMPROC_JUDGE_SAMPLE_RATE="0.25")
    sampled = [
        name for name, outcome in get_outcomes(judged_pipeline.wait_for_decisions(81)).items() if outcome == ("PASS",)
    ]
    assert 3 < len(sampled) < 20
    wait_until_stored(judged_pipeline)

    run_replay(judged_pipeline, *SINCE, "--unjudged")
    assert judged_pipeline.stub.stats["calls"] == 3 * 40
    wait_until(
        lambda: read_totals(judged_pipeline, "traces", "status:PASS", "judged_weight") == (41, 40, 40), "weights of 1"
    )
    wait_until_stored(judged_pipeline)
    assert "41  skipped: has a verdict already" in run_replay(judged_pipeline, *SINCE, "--unjudged").stderr

    def publish(value, key):
        judged_pipeline.send_records([value], "decisions", key)
        return True

    review = submit_review(store, publish, "t0", Verdict(status="PASS", reviewer="Ana")).decision
    judged_pipeline.stub.respond = lambda body: make_scores(body, 0.2)
    summary = run_replay(judged_pipeline, *SINCE).stderr
    assert "39  PASS -> FAIL" in summary
    assert "1  skipped: decided by a reviewer" in summary
    judged_pipeline.send_records(make_traces(sampled))  # a resend brings back the first verdict, which no longer counts
    judged_pipeline.wait_for_decisions(81 + 40 + 1 + 39 + len(sampled))
    wait_until(lambda: judged_pipeline.is_drained("groups", "decisions"), "the totals")
    assert read_totals(judged_pipeline, "traces", "status:PASS", "status:FAIL", "judged_weight", "waiting") == (
        41,
        1,
        40,
        40,
        0,
    )
    assert set(judged_pipeline.read_group_counts().values()) == {1}
    wait_until_stored(judged_pipeline)
    assert store.decisions.get_current_decision("t0", review.policy_id)["review"]["reviewer"] == "Ana"
    assert store.decisions.get_current_decision("t1", review.policy_id)["overall_status"] == "FAIL"


def test_new_policy_writes_decisions_only_without_dry_run_or_try(judged_pipeline, store, tmp_path):
    slow = {"total_latency_ms": 9000}
    selected = (
        make_traces(["quick"])
        + make_traces(["slow"], **slow)
        + make_traces(["zone"], timestamp="2026-08-03T23:00:00-02:00")
    )
    others = make_traces(["v0"], prompt_version="v0") + make_traces(["late"], timestamp="2026-08-05T00:00:00Z")
    judged_pipeline.send_records(selected + others + make_traces(["undecided"]))
    live = [make_decision(**trace) for trace in selected + others]
    store.decisions.put_decisions([(decision, orjson.dumps(decision)) for decision in live])
    (tmp_path / "strict.yaml").write_text("gates: {max_latency_ms: 5000}")
    version = selected[0]["prompt_version"]
    arguments = (*SINCE, "--until", "2026-08-05", "--prompt", version, "--policy", "strict.yaml")

    assert "2 traces would go to the judge: 6 calls" in run_replay(judged_pipeline, *arguments, "--dry-run").stderr
    assert judged_pipeline.stub.stats["calls"] == 0
    trial = run_replay(judged_pipeline, *arguments, "--try")
    tried = [orjson.loads(line) for line in trial.stdout.splitlines()]
    assert get_outcomes(tried) == {"quick": ("PASS",), "zone": ("PASS",), "slow": ("FAIL", "gate_failed:LATENCY_SLA")}
    assert "1  PASS -> FAIL" in trial.stderr
    assert "1  skipped: no decision in the store yet" in trial.stderr
    assert judged_pipeline.read_values("decisions") == []

    rejected = run_replay(judged_pipeline, *arguments, "--policy-id", live[0]["policy_id"], check=False)
    assert (rejected.returncode, tried[0]["policy_id"] in rejected.stderr) == (2, True)
    run_replay(judged_pipeline, *arguments, "--policy-id", tried[0]["policy_id"])
    assert get_outcomes(judged_pipeline.read_values("decisions")) == get_outcomes(tried)
    assert {decision["policy_id"] for decision in judged_pipeline.read_values("decisions")} == {tried[0]["policy_id"]}


def test_interrupted_replay_resumes_without_duplicate_calls(judged_pipeline, store):
    seed_decided_traces(judged_pipeline, store, 60)
    process = judged_pipeline.commands.start("replay", *SINCE, env={"STREAMPROC_JUDGE_RPM": "300"})
    judged_pipeline.wait_for_decisions(2)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    done = judged_pipeline.read_records("decisions")
    assert judged_pipeline.stub.stats["calls"] == 3 * len(done) < 180
    store.decisions.put_decisions([(orjson.loads(record.value()), record.value()) for record in done])

    run_replay(judged_pipeline, *re.search("repeat the command with (.*)", process.output)[1].split())
    assert Counter(decision["trace_id"] for decision in judged_pipeline.read_values("decisions")) == Counter(
        make_trace_ids(60)
    )
    assert judged_pipeline.stub.stats["calls"] == 180


def test_replay_stops_on_configuration_error_or_spent_budget(judged_pipeline, store):
    seed_decided_traces(judged_pipeline, store, 200, "UNJUDGED")
    judged_pipeline.stub.respond = lambda body: Error("AccessDeniedException")
    denied = run_replay(judged_pipeline, *SINCE, check=False)
    assert (denied.returncode, "bedrock:InvokeModel" in denied.stderr) == (2, True)

    judged_pipeline.stub.respond = make_scores
    spent = run_replay(judged_pipeline, *SINCE, env={"STREAMPROC_JUDGE_DAILY_BUDGET_USD": "0.1"}, check=False)
    assert (spent.returncode, "DAILY_BUDGET_USD is spent" in spent.stderr) == (2, True)
    decisions = judged_pipeline.read_values("decisions")
    assert {decision["overall_status"] for decision in decisions} == {"PASS"}
    assert 0.08 < sum(decision["judge_result"]["judge"]["cost_usd"] for decision in decisions) <= 0.1


def test_valid_dead_letters_are_re_driven_once(judged_pipeline, store):
    def send_dead_letter(value, reason="schema", role="gate", topic="raw-traces", **extra_headers):
        headers = {
            "reason": reason,
            "role": role,
            "source_topic": judged_pipeline.cluster.qualify_name(topic),
            **extra_headers,
        }
        judged_pipeline.send_records([value], "dead-letters", headers=headers)

    send_dead_letter(make_trace(trace_id="valid now"))
    send_dead_letter(make_trace(trace_id="corrected"))
    send_dead_letter(make_trace(trace_id="long"), "too_large", truncated_from_bytes="9000000")
    send_dead_letter({"trace_id": "bad"})
    send_dead_letter(b"\xff", "not_json")
    send_dead_letter(make_decision(trace_id="refused"), "store_refused", "store", "decisions")
    judged_pipeline.send_records([None], "dead-letters")
    corrected = make_decision(trace_id="corrected", user_input="Corrected.") | {"received_at": "2999-01-01T00:00:00Z"}
    store.decisions.put_decisions([(corrected, orjson.dumps(corrected))])

    trial = run_replay(judged_pipeline, "--dead-letters", "--reason", "schema", "--try")
    printed_ids = [orjson.loads(orjson.loads(line)["value"])["trace_id"] for line in trial.stdout.splitlines()]
    assert sorted(printed_ids) == ["bad", "corrected", "valid now"]
    assert judged_pipeline.read_values("raw-traces") == []

    assert "7 dead letters: 2 re-driven" in run_replay(judged_pipeline, "--dead-letters", "--since", "1h").stderr
    assert "5 dead letters: 0 re-driven" in run_replay(judged_pipeline, "--dead-letters").stderr
    assert judged_pipeline.read_values("raw-traces") == [make_trace(trace_id="valid now")]
    assert len(store.decisions.get_history("refused")) == 1
    assert judged_pipeline.read_values("decisions") == []


def test_replay_warns_when_retention_truncated_range(judged_pipeline, store):
    judged_pipeline.send_records(make_traces(make_trace_ids(3)), partition=0)
    admin = judged_pipeline.cluster.create_admin_client()
    for deletion in admin.delete_records(
        [TopicPartition(judged_pipeline.cluster.qualify_name("raw-traces"), 0, 2)]
    ).values():
        deletion.result()
    summary = run_replay(judged_pipeline, *SINCE, env={"STREAMPROC_JUDGE": "local"}).stderr
    assert "may no longer hold the start" in summary
    assert "1  skipped: no decision" in summary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "--since TIME, or --dead-letters"),
        (("--since", "soon"), "'soon' is not a time"),
        (("--since", "1h", "--until", "2h"), "earlier than --until"),
        (("--since", "1h", "--sample-rate", "nan"), "not a number from 0 to 1"),
        (("--dead-letters", "--sample-rate", "0"), "--sample-rate is for traces"),
    ],
)
def test_invalid_arguments_exit_2_naming_the_option(commands, arguments, message):
    result = commands.run("replay", *arguments, check=False)
    assert (result.returncode, message in result.stderr) == (2, True)
