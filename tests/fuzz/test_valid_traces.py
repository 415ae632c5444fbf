"""No schema-valid trace raises between `raw-traces` and a query."""

import json
import os
from contextlib import closing, suppress

import orjson
import pytest
import urllib3
import yaml

from streamproc.batch.batch_evaluator import BatchEvaluator
from streamproc.batch.saving import evaluate_and_save
from streamproc.core.aggregation.aggregator import Aggregator
from streamproc.core.contribution import build_contribution
from streamproc.core.limits import MAX_DECISION_BYTES
from streamproc.core.validation.record_reader import RecordReader
from streamproc.core.validation.trace_parser import InvalidTrace, parse_trace
from streamproc.destinations.scores import build_decision_scores
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.pipeline.gate import _encode_job
from streamproc.settings import load_settings
from tests.support.api import serve_api
from tests.support.bedrock_stub import BedrockStub, make_varied_scores
from tests.support.random_input import SEEDS, RandomInput
from tests.support.traces import NOW

EVERY_GATE = {
    "no_failed_step": True,
    "response_schema": {"type": "object", "required": ["a"]},
    "required_patterns": ["days"],
    "forbidden_patterns": [r"\d+"],
    "max_input_tokens": 5,
    "max_repeated_tool_calls": 1,
    "no_tool_error": True,
    "valid_tool_arguments": True,
}
POLICY = {
    "gates": {"retrieval_min_score": 0},
    "judge": {"samples": 1},
    "rules": [{"name": "strict", "when": {"model_version": "b"}, "gates": EVERY_GATE}],
}
LIST_PATHS = (
    *("/", "/console/versions", "/console/decisions", "/console/groups", "/console/review", "/console/calibration"),
    *("/api/stats?pass_k=true", "/api/timeline", "/api/timeline?step=day", "/api/drift", "/api/calibration"),
    *(
        "/api/decisions",
        "/api/high-variance",
        "/api/risky-traces",
        "/api/review-queue",
        "/api/run-groups?unstable_only=false",
        "/api/search",
    ),
)


@pytest.fixture
def environment(tmp_path):
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(POLICY))
    with BedrockStub(respond=make_varied_scores, keep_requests=False) as stub, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", stub.url)
        yield os.environ | {
            "STREAMPROC_POLICY": str(tmp_path / "policy.yaml"),
            "STREAMPROC_STORE": f"sqlite:///{tmp_path}/store.db",
            "STREAMPROC_DATA_DIR": str(tmp_path),
            "STREAMPROC_JUDGE_RPM": "1e7",
            "STREAMPROC_JUDGE_TPM": "1e11",
        }


def generate_valid_traces(seed, count):
    generator, traces = RandomInput(seed), []
    for _ in range(count):
        with suppress(InvalidTrace):
            traces.append(parse_trace(json.dumps(generator.generate_trace()).encode()))
    assert len(traces) > count * 0.7
    return traces


@pytest.mark.parametrize("seed", SEEDS)
def test_sampled_trace_yields_a_valid_job_and_notice(seed):
    policies = load_settings({}).policy.load_policies()
    gate_runner, thresholds = GateRunner(policies, lambda _: (1, None)), orjson.dumps(policies.default.thresholds)
    job_reader, notice_reader = RecordReader("judge_job.json"), RecordReader("waiting_notice.json")
    job_count = 0
    for trace, content_hash, body in generate_valid_traces(seed, 200):
        notice = gate_runner.run_gates(trace, content_hash, NOW, 0, NOW)
        if notice["overall_status"] == "WAITING":
            build_contribution(notice_reader.read_record(orjson.dumps(notice)))
            job = job_reader.read_record(_encode_job(notice, body, orjson.Fragment(thresholds)))
            assert job["trace"]["final_response"] == trace["final_response"]
            job_count += 1
    assert job_count > 20


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("judge", ["local", "bedrock:amazon.nova-pro-v1:0"])
def test_valid_trace_yields_records_that_the_next_role_accepts(environment, judge, seed):
    traces = generate_valid_traces(f"{judge} {seed}", 250)
    with closing(BatchEvaluator(load_settings(environment | {"STREAMPROC_JUDGE": judge}))) as evaluator:
        decisions = list(evaluator.evaluate_traces(traces))

    aggregator, reader = Aggregator(lambda *_: None, lambda _: None), RecordReader("decision.json")
    for value in map(orjson.dumps, decisions):
        assert len(value) <= MAX_DECISION_BYTES
        decision = reader.read_record(value)
        aggregator.replace_contribution(decision["policy_id"], None, build_contribution(decision))
        build_decision_scores(decision)
    rollups = aggregator.collect_changed_rollups(0, "writer").values()
    for schema_file, records in (("rollup.json", rollups), ("run_group.json", aggregator.collect_changed_groups(0))):
        reader = RecordReader(schema_file)
        for record in records:
            reader.read_record(orjson.dumps(record))
    assert sum(rollup["totals"]["traces"] for rollup in rollups) == len(traces)
    assert sum(bool(decision.get("judge_result")) for decision in decisions) > 20
    assert not [reason for decision in decisions for reason in decision["reasons"] if "judge_error" in reason]


@pytest.mark.parametrize("seed", SEEDS)
def test_stored_traces_can_be_read_by_every_query_and_page(environment, seed):
    with closing(BatchEvaluator(load_settings(environment))) as evaluator:
        decisions = list(evaluate_and_save(evaluator, generate_valid_traces(seed, 100)))
    requests = [(path, {}) for path in LIST_PATHS]
    for decision in decisions[:8]:
        trace_id, policy = decision["trace_id"], {"policy_id": decision["policy_id"]}
        requests += [("/api/history", {"trace_id": trace_id}), ("/api/trace", {"trace_id": trace_id})]
        requests += [("/console/trace", {"id": trace_id})]
        if run_group_id := decision["run_group_id"]:
            requests += [("/api/run-group", policy | {"run_group_id": run_group_id})]
            requests += [("/console/group", policy | {"id": run_group_id})]
    scope = {"policy_id": evaluator.policies.default.id, "application": "a"}
    comparison = scope | {"baseline": "a", "candidate": "b"}
    requests += [("/api/compare", comparison | {"paired": paired}) for paired in ("true", "false")]
    requests += [("/", scope), ("/console/versions", comparison), ("/api/explain", comparison)]
    requests += [("/api/stats", {"by": "metadata.environment"}), ("/api/search", {"text": "days"})]

    with serve_api(environment) as url:
        responses = [urllib3.request("GET", url + path, fields=fields, timeout=60) for path, fields in requests]

    failures = [
        (request, response.status, response.data[-300:])
        for request, response in zip(requests, responses, strict=True)
        if response.status != 200
    ]
    assert failures == []
