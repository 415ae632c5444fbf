"""Private values in every string field, sent through every ingest path, reach no judge, decision, store or log."""

import json
import sqlite3
from contextlib import closing

import httpx
import pytest

from streamproc import Evaluator
from tests.support.api import serve_api
from tests.support.bedrock_stub import get_prompt, make_scores
from tests.support.openai_stub import OpenAIStub
from tests.support.otlp import make_chat_attributes, make_export_request, make_message, make_span
from tests.support.pipeline import Pipeline
from tests.support.polling import wait_until
from tests.support.traces import make_trace

VALUES = ("ana.lima@example.com", "415-555-0132", "4111 1111 1111 1111", "sk-proj-Zx81Qw4Er7Ty0Ui3Op6As9Df")
TEXT = "Mail {}, call {}, card {}, key {} on order 4155550199.".format(*VALUES)
REDACTED = "Mail [EMAIL_1], call [PHONE_1], card [CARD_1], key [SECRET_1] on order 4155550199."
POLICY = "{gates: {no_failed_step: true}, judge: {claims: true}}"


def make_private_trace(name, failing=False):
    chunk = {"chunk_id": TEXT, "content": TEXT, "score": 0.1 if failing else 0.9}
    tool = {"name": TEXT, "input": {TEXT: TEXT}, "output": [f"\n{TEXT}"], "latency_ms": 1, "timed_out": failing}
    return make_trace(
        trace_id=name,
        **dict.fromkeys(("user_input", "reference", "final_response", "unknown"), TEXT),
        retrieval_snapshots=[{"vector_store_id": TEXT, "query": TEXT, "chunks": [chunk]}],
        tool_call_traces=[tool],
        execution_steps=[{"step_index": 1, "description": TEXT, "status": "FAILURE" if failing else "SUCCESS"}],
        tokens_used={"input_tokens": 1, "output_tokens": 1, "note": TEXT},
        metadata={TEXT: TEXT},
    )


def make_private_traces(name):
    """One to judge, one that fails the gates and one that is invalid."""
    invalid = make_private_trace(f"{name}-invalid") | {"timestamp": TEXT, "metadata": {TEXT: [TEXT]}}
    return [make_private_trace(name), make_private_trace(f"{name}-failing", failing=True), invalid]


def make_private_spans(trace_id):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find", "gen_ai.tool.call.result": TEXT}
    spans = make_span(1, trace_id=trace_id), make_span(2, tool, trace_id=trace_id)
    return make_export_request(
        *spans, make_span(3, make_chat_attributes(TEXT, [make_message("user", TEXT)]), trace_id=trace_id)
    )


def respond_with_private_values(body):
    """A judge that leaks the private values in its own output."""
    if "claim 1" in get_prompt(body):
        return {"claims": [{"number": 1, "quote": REDACTED, "verdict": "supported"}]}
    if "first response" in get_prompt(body):
        return {"better": "tie", "reasoning": TEXT}
    return make_scores(body) | {"reasoning": TEXT, "findings": [{"problem": TEXT, "fix": TEXT}]}


def assert_redacted(*outputs):
    """Each output must hold the text, so that an empty one cannot pass."""
    for output in map(str, outputs):
        assert "[EMAIL_1]" in output
        assert_clean(output)


def assert_clean(output):
    assert [value for value in VALUES if value in str(output)] == []


def dump_database(path):
    with closing(sqlite3.connect(path)) as database:
        return "\n".join(database.iterdump())


@pytest.fixture(autouse=True)
def _configure_leaking_judge(stub, tmp_path, monkeypatch):
    stub.respond = respond_with_private_values
    (tmp_path / "policy.yaml").write_text(POLICY)
    monkeypatch.setenv("STREAMPROC_POLICY", str(tmp_path / "policy.yaml"))


def test_evaluate_redacts_trace_files_and_otlp_files(cli, stub, write_traces, tmp_path):
    files = write_traces(make_private_traces("file")), write_traces([make_private_spans("ab" * 16)], "spans.pb")
    result = cli("evaluate", "--save", *files, env={"STREAMPROC_STORE": "sqlite:///store.db"}, check=False)
    decisions = result.stdout.splitlines()
    assert [json.loads(decision)["overall_status"] for decision in decisions] == ["PASS", "FAIL", "PASS"]
    assert_redacted(*decisions, *stub.requests, dump_database(tmp_path / "store.db"))
    assert REDACTED in get_prompt(stub.requests[0])
    assert_clean(result.stderr)
    for kind in "rubric", "claims":
        assert_redacted(cli("evaluate", "--report", kind, *files, check=False).stdout)


def test_python_api_redacts_with_every_provider(stub, monkeypatch, rubric):
    monkeypatch.delenv("STREAMPROC_POLICY")
    with OpenAIStub() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        for judge in None, "local", "openai:some-model":
            with Evaluator(judge=judge) as evaluator:
                assert_redacted(evaluator.evaluate(make_private_trace("python")))
    with Evaluator(rubric=rubric) as evaluator:
        other = make_private_trace("other") | {"final_response": f"{TEXT} Bye."}
        assert_redacted(evaluator.grade(TEXT), evaluator.compare(make_private_trace("one"), other))
    assert_redacted(server.requests, *stub.requests)


@pytest.mark.apache_kafka
def test_pipeline_redacts_kafka_publish_http_and_otlp_input(
    commands, kafka, namespace, cli, stub, write_traces, tmp_path
):
    with Pipeline(commands, kafka, namespace, STREAMPROC_JUDGE_SAMPLE_RATE="1") as pipeline:
        worker = pipeline.start_worker("assemble", "gate", "judge", "groups", "store", STREAMPROC_SPAN_GRACE_S="0.1")
        pipeline.send_records(make_private_traces("kafka"))
        pipeline.send_records([make_private_spans("01" * 16)], "otlp-spans")
        assert_clean(cli("publish", write_traces(make_private_traces("publish")), env=commands.env, check=False))
        with serve_api(commands.env) as url, httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            assert_clean([client.post("/traces", json=trace).text for trace in make_private_traces("http")])
            protobuf = {"Content-Type": "application/x-protobuf"}
            client.post("/v1/traces", content=make_private_spans("02" * 16), headers=protobuf).raise_for_status()
        assert_redacted(*(record.value() for record in pipeline.wait_for_records("decisions", 8)), *stub.requests)
        wait_until(lambda: pipeline.is_drained("store", "decisions"), "the store role")
        assert_redacted(
            dump_database(tmp_path / "store.db"), cli("replay", "--since", "2026-01-01", "--try", env=commands.env)
        )
        assert_clean([record.headers() for record in pipeline.wait_for_records("dead-letters", 1)])
        assert_clean([pipeline.read_values(topic) for topic in ("waiting", "run-groups", "rollups")])
        assert_clean(worker.output)
        assert_redacted(*stub.requests)
