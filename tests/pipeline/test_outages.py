"""The roles and `publish` while something that they call is slow or does not respond."""

import orjson
import pytest

from tests.support.bedrock_stub import HANG, make_scores
from tests.support.judged_pipeline import get_outcomes, make_trace_ids
from tests.support.pipeline import read_metric
from tests.support.polling import wait_until
from tests.support.processes import reserve_refusing_address
from tests.support.services import ROOT
from tests.support.traces import make_trace

pytestmark = pytest.mark.apache_kafka


def test_hanging_judge_opens_the_circuit_breaker_and_leaves_the_budget(judged_pipeline):
    stub, trace_ids = judged_pipeline.stub, make_trace_ids(60)
    stub.respond = lambda _: HANG
    judged_pipeline.send_jobs(trace_ids)
    worker = judged_pipeline.start_worker("judge", STREAMPROC_JUDGE_DAILY_BUDGET_USD=1, STREAMPROC_JUDGE_TIMEOUT_S=1)

    wait_until(lambda: read_metric(worker, "streamproc_judge_calls_total", outcome="unanswered") > 61, "timeouts")
    assert read_metric(worker, "streamproc_judge_paused") == 1
    assert read_metric(worker, "streamproc_judge_cost_usd_total") < 0.02  # the four calls before the breaker opened
    assert stub.stats["calls"] < 80
    stub.respond = make_scores

    assert get_outcomes(judged_pipeline.wait_for_decisions(60)) == dict.fromkeys(trace_ids, ("PASS",))
    assert read_metric(worker, "streamproc_judge_paused") == 0


def test_gate_commits_steadily_when_a_function_gate_becomes_slow(pipeline, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("gates: {functions: {OWN: 'tests.support.faults:run_faulty_gate'}}")
    faults = ["none"] * 1000 + ["slow"] * 1500
    traces = (make_trace(trace_id=f"t{index}", metadata={"gate_fault": fault}) for index, fault in enumerate(faults))
    pipeline.send_records(traces, partition=0)
    worker = pipeline.start_worker("gate", STREAMPROC_POLICY=policy, PYTHONPATH=ROOT)

    wait_until(lambda: pipeline.get_committed_count("gate", "raw-traces") > 1000, "a commit among the slow traces", 40)

    assert worker.stop() == 0
    decisions = pipeline.read_values("decisions")
    assert len(decisions) == pipeline.get_committed_count("gate", "raw-traces")
    assert {decision["overall_status"] for decision in decisions} == {"UNJUDGED"}


def test_publish_prints_no_librdkafka_log_for_an_unreachable_broker(pipeline, tmp_path):
    (path := tmp_path / "traces.jsonl").write_bytes(orjson.dumps(make_trace()))
    with reserve_refusing_address() as address:
        bootstrap = ",".join([address] * 20 + [pipeline.cluster.bootstrap])
        result = pipeline.commands.run("publish", path, env={"STREAMPROC_KAFKA": bootstrap})
    assert result.stderr == ""
