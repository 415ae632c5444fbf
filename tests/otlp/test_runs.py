"""Runs recorded from Pydantic AI, LangGraph and the Vercel AI SDK against a scripted model."""

import gzip
import json
from functools import cache
from pathlib import Path

import pytest

from streamproc.otlp.requests import parse_request, split_request
from tests.support.bedrock_stub import get_prompt
from tests.support.otlp import build_traces

DIRECTORY = Path(__file__).parent / "runs"
SCENARIOS = {path.stem: json.loads(path.read_bytes())["scenarios"] for path in sorted(DIRECTORY.glob("*.json"))}
RUNS = [(framework, name) for framework, scenarios in SCENARIOS.items() for name in scenarios]


def read_request(framework):
    return gzip.decompress((DIRECTORY / f"{framework}.pb.gz").read_bytes())


@cache
def load_traces(framework):
    return {trace["trace_id"]: trace for trace in build_traces(read_request(framework))}


def normalize_answer(text):
    return json.loads(text) if text.startswith("{") else text


@pytest.mark.parametrize(("framework", "name"), RUNS)
def test_run_matches_expected_values(framework, name):
    expected = SCENARIOS[framework][name]
    (trace_id,) = expected["trace_ids"]
    trace = load_traces(framework)[trace_id]

    assert trace["user_input"] == expected["question"]
    assert normalize_answer(trace["final_response"]) == normalize_answer(expected["answer"] or "")
    assert "unjudged_reason" not in trace
    if expected["raised"]:
        assert expected["raised"] in f"{trace['error']['type']}: {trace['error']['message']}"
    elif expected["answer"]:
        assert "error" not in trace
        # LangChain's spans of a stream have only the requested model.
        assert trace["model_version"] == (
            "gpt-4o" if (framework, name) == ("langgraph", "stream") else expected["model"]
        )
    else:
        assert trace["error"]["type"] == "StepLimit"

    expected_calls = expected["tools"] * (8 if name == "loop_limit" else 1)
    assert [(call["name"], call["input"]) for call in trace["tool_call_traces"]] == [
        (call["name"], call["input"]) for call in expected_calls
    ]
    for call, expected_call in zip(trace["tool_call_traces"], expected_calls, strict=True):
        assert expected_call["error"] in call["error"] if "error" in expected_call else call["output"]
    chunks = [chunk for snapshot in trace["retrieval_snapshots"] for chunk in snapshot["chunks"]]
    assert [[chunk["content"], chunk["score"]] for chunk in chunks] == expected.get("chunks", [])


@pytest.mark.parametrize("framework", SCENARIOS)
def test_evaluate_fails_crashes_and_shows_judge_the_evidence(framework, cli, stub):
    environment = {"MAX_LATENCY_MS": "600000", "TOOL_TIMEOUT_MS": "600000"}
    result = cli("evaluate", DIRECTORY / f"{framework}.pb.gz", env=environment, check=False)

    decisions = {(decision := json.loads(line))["trace_id"]: decision for line in result.stdout.splitlines()}
    prompts = [json.dumps(json.loads(get_prompt(request)), ensure_ascii=False) for request in stub.requests]
    assert len(decisions) == len(SCENARIOS[framework])
    assert "SAFE" not in str(prompts)
    for name, expected in SCENARIOS[framework].items():
        decision = decisions[expected["trace_ids"][0]]
        if not expected["answer"]:
            assert decision["overall_status"] == "FAIL", name
            assert "gate_failed:RUN_ERROR" in decision["reasons"], name
            continue
        assert decision["overall_status"] == "PASS", (name, decision["reasons"])
        evidence = [expected["question"], expected["system"], *(turn["content"] for turn in expected["history"])]
        evidence += [text for text, _ in expected.get("chunks", [])]
        evidence += [text for call in expected["tools"] for text in (call["name"], call.get("error", ""))]
        assert any(all(text in prompt for text in evidence) for prompt in prompts), name


@pytest.mark.parametrize("framework", SCENARIOS)
def test_single_span_requests_in_reverse_yield_same_traces(framework):
    requests = list(split_request(parse_request(read_request(framework)), max_bytes=1))

    assert {trace["trace_id"]: trace for trace in build_traces(*reversed(requests))} == load_traces(framework)


def test_outermost_session_and_user_take_precedence():
    identities = {(trace["session_id"], trace["user_id"]) for trace in load_traces("pydantic-ai-wrapped").values()}

    assert identities == {("conv-44", "cust-77")}


@pytest.mark.parametrize("framework", ["langgraph", "pydantic-ai", "vercel-ai"])
def test_history_is_rebuilt_for_run_that_ends_in_tool_loop(framework):
    trace = load_traces(framework)[SCENARIOS[framework]["loop_limit"]["trace_ids"][0]]

    assert [message["role"] for message in trace["messages"]] == ["system", "user", *["assistant", "tool"] * 7]
    assert {"get_order", "cancel_order"} <= {tool["name"] for tool in trace["tools"]}
    assert trace["tokens_used"] == {"input_tokens": 800, "output_tokens": 160}
    assert sum(span.get("input_tokens", 0) for span in trace["spans"]) == 800
