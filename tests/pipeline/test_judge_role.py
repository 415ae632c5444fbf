import json
from collections import Counter

import orjson
import psutil
import pytest

from streamproc.evaluation.scheduler import MAX_JOBS
from tests.support.bedrock_stub import HANG, Error, get_prompt, make_scores
from tests.support.judged_pipeline import get_outcomes, make_trace_ids, make_traces
from tests.support.pipeline import read_log_entries, read_metric
from tests.support.polling import wait_until
from tests.support.traces import make_job

pytestmark = pytest.mark.apache_kafka

PASS = ("PASS",)
EXPIRED = ("UNJUDGED", "deadline_exceeded")


def test_invalid_jobs_and_hung_call_do_not_block_other_jobs(judged_pipeline):
    def respond(body):
        prompt = get_prompt(body)
        return HANG if "Say hung." in prompt else "No scores here." if "Say t50." in prompt else make_scores(body)

    judged_pipeline.stub.respond = respond
    nested = json.dumps(make_job(trace_id="deep")).replace("{", '{"extra": ' + "[" * 500 + "]" * 500 + ",", 1)
    invalid_records = [
        b"\xff\x00",
        None,
        {"trace_id": "half"},
        nested.encode(),
        make_job(trace_id="huge") | {"x": "x" * 70_000},
    ]
    judged_pipeline.send_jobs(["hung"])
    judged_pipeline.send_records(invalid_records, "judge-jobs")
    judged_pipeline.send_jobs(make_trace_ids(100))
    worker = judged_pipeline.start_worker("judge")

    outcomes = get_outcomes(judged_pipeline.wait_for_decisions(100))
    assert outcomes.pop("t50")[0] == "UNJUDGED"
    assert Counter(outcomes.values()) == {PASS: 99}
    dead_letters = judged_pipeline.wait_for_records("dead-letters", len(invalid_records))
    assert [dict(dead_letter.headers())["reason"] for dead_letter in dead_letters] == [b"invalid_record"] * len(
        invalid_records
    )
    wait_until(lambda: read_metric(worker, "streamproc_oldest_waiting_seconds", role="judge") > 1, "the hung job's age")

    assert worker.stop() == 0
    assert not judged_pipeline.is_drained("judge", "judge-jobs")
    calls, judged_pipeline.stub.respond = judged_pipeline.stub.stats["calls"], make_scores
    judged_pipeline.start_worker("judge")
    wait_until(lambda: judged_pipeline.is_drained("judge", "judge-jobs"), "the hung job to be judged")
    assert get_outcomes(judged_pipeline.read_values("decisions"))["hung"] == PASS
    assert judged_pipeline.stub.stats["calls"] == calls + 3  # the later jobs were redelivered and served from the cache


def test_duplicate_trace_is_billed_once_even_after_crash(judged_pipeline):
    judged_pipeline.stub.delay_s = 0.2
    worker = judged_pipeline.start_worker("judge")
    judged_pipeline.send_jobs(make_trace_ids(10) * 2)
    judged_pipeline.wait_for_decisions(20)
    judged_pipeline.send_jobs(make_trace_ids(10))
    judged_pipeline.wait_for_decisions(30)
    wait_until(lambda: judged_pipeline.is_drained("judge", "judge-jobs"), "a commit")
    worker.kill()

    judged_pipeline.start_worker("judge")
    judged_pipeline.send_jobs(make_trace_ids(10), received_at="2026-08-05T00:00:00.000Z")
    decisions = [decision for decision in judged_pipeline.wait_for_decisions(40) if decision["trace_id"] == "t0"]
    assert judged_pipeline.stub.stats["calls"] == 30
    assert decisions[-1]["received_at"] == "2026-08-05T00:00:00.000Z"
    assert [decision["judge_result"] for decision in decisions] == [decisions[0]["judge_result"]] * 4

    judged_pipeline.send_jobs(["t0"], user_input="Changed content is judged again.")
    judged_pipeline.wait_for_decisions(41)
    assert judged_pipeline.stub.stats["calls"] == 33


def test_shutdown_drains_only_started_jobs(judged_pipeline):
    judged_pipeline.stub.delay_s = 0.3
    judged_pipeline.send_jobs(make_trace_ids(60))
    worker = judged_pipeline.start_worker("judge", STREAMPROC_JUDGE_RPM="600")
    judged_pipeline.wait_for_decisions(3)
    assert worker.stop() == 0
    finished = len(judged_pipeline.read_values("decisions"))
    assert finished < 60
    assert judged_pipeline.stub.stats["calls"] == 3 * finished

    judged_pipeline.start_worker("judge")
    wait_until(lambda: len(get_outcomes(judged_pipeline.read_values("decisions"))) == 60, "the rest")
    assert judged_pipeline.stub.stats["calls"] == 180


def test_jobs_are_retried_through_outage_and_throttling(judged_pipeline):
    judged_pipeline.stub.respond = lambda body: Error("ServiceUnavailableException")
    worker = judged_pipeline.start_worker("judge")
    judged_pipeline.send_jobs(make_trace_ids(20))
    wait_until(lambda: judged_pipeline.stub.stats["calls"] >= 20, "failed calls")
    # Longer than the session timeout.
    judged_pipeline.stub.respond = lambda body: Error("ThrottlingException", retry_after_s=4)
    wait_until(lambda: 0 < read_metric(worker, "streamproc_judge_quota_trust") < 1, "the limits to tighten")
    assert judged_pipeline.read_values("decisions") == []

    judged_pipeline.stub.respond = make_scores
    assert Counter(get_outcomes(judged_pipeline.wait_for_decisions(20)).values()) == {PASS: 20}
    assert [entry["message"] for entry in read_log_entries(worker)].count("assigned") == 1


def test_jobs_expire_at_deadline_when_calls_hang(judged_pipeline):
    judged_pipeline.stub.respond = lambda body: HANG
    judged_pipeline.start_worker("judge", STREAMPROC_JUDGE_DEADLINE_S="3")
    judged_pipeline.send_jobs(make_trace_ids(1100))
    assert Counter(get_outcomes(judged_pipeline.wait_for_decisions(1100)).values()) == {EXPIRED: 1100}
    wait_until(lambda: judged_pipeline.is_drained("judge", "judge-jobs"), "a commit")


def test_configuration_error_pauses_judging_and_logs_the_fix(judged_pipeline):
    judged_pipeline.stub.respond = lambda body: Error("AccessDeniedException")
    worker = judged_pipeline.start_worker("judge", STREAMPROC_JUDGE_DEADLINE_S="2")
    judged_pipeline.send_jobs(["first"])
    wait_until(lambda: read_metric(worker, "streamproc_judge_paused") == 1, "the pause")
    judged_pipeline.send_jobs(make_trace_ids(50))
    assert Counter(get_outcomes(judged_pipeline.wait_for_decisions(51)).values()) == {EXPIRED: 51}
    assert judged_pipeline.stub.stats["calls"] < 10
    assert "bedrock:InvokeModel" in worker.output


def test_backlog_uses_bounded_memory_and_does_not_block_gate(judged_pipeline):
    job = orjson.dumps(make_job(trace_id="ID")).replace(b'"content_hash":"', b'"content_hash":"ID')
    judged_pipeline.producer.send_records(
        "judge-jobs", [(job.replace(b"ID", b"%d" % n), b"%d" % n) for n in range(100_000)]
    )
    judged_pipeline.producer.flush_and_verify()
    worker = judged_pipeline.start_worker("gate", "judge", STREAMPROC_JUDGE_RPM="250")
    judged_pipeline.wait_for_decisions(1)

    judged_pipeline.send_records(make_traces(make_trace_ids(20), final_response=" "))
    wait_until(
        lambda: (
            sum(decision["overall_status"] == "FAIL" for decision in judged_pipeline.read_values("decisions")) == 20
        ),
        "FAILs",
    )
    wait_until(lambda: read_metric(worker, "streamproc_lag_records", role="judge") > 99_000, "the backlog to show")
    assert read_metric(worker, "streamproc_judge_jobs_in_flight") <= MAX_JOBS
    assert psutil.Process(worker.pid).memory_info().rss < 400e6


def test_byte_limit_bounds_large_jobs_in_flight(judged_pipeline):
    judged_pipeline.stub.respond = lambda body: HANG
    judged_pipeline.send_jobs(make_trace_ids(40), padding="x" * 4_000_000)
    worker = judged_pipeline.start_worker("judge")
    wait_until(lambda: judged_pipeline.stub.stats["calls"] >= 10, "calls")  # each job counts as 20 MB
    wait_until(lambda: read_metric(worker, "streamproc_lag_records", role="judge") == 40, "the backlog to show")
    assert read_metric(worker, "streamproc_judge_jobs_in_flight") <= 11


def test_local_judge_ignores_quota(judged_pipeline):
    settings = {"STREAMPROC_JUDGE": "local", "STREAMPROC_JUDGE_SAMPLE_RATE": "auto", "STREAMPROC_JUDGE_RPM": "1"}
    judged_pipeline.send_records(make_traces(make_trace_ids(2000), final_response="Refunds are accepted for 30 days."))
    judged_pipeline.start_worker("gate", "judge", **settings)
    assert {
        (decision["overall_status"], decision["sample_rate"]) for decision in judged_pipeline.wait_for_decisions(2000)
    } == {("PASS", 1)}
