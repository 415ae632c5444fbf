"""Requests captured from real instrumentations."""

from itertools import permutations

import pytest

from streamproc.core.validation.trace_parser import parse_trace
from streamproc.otlp.files import SpanFiles
from streamproc.otlp.requests import parse_request, split_request
from tests.support.otlp import CAPTURES, EXPECTED

WITH_TEXT = [name for name, expected in EXPECTED.items() if expected["final_answer"]]


def build_traces(*contents):
    files = SpanFiles()
    for content in contents:
        files.add_file(content)
    return list(files.build_traces())


def read_capture(name):
    return (CAPTURES / name).read_bytes()


@pytest.mark.parametrize("name", WITH_TEXT)
def test_capture_yields_expected_values(name):
    expected = EXPECTED[name]
    (body,) = build_traces(read_capture(f"{name}.pb"))
    trace, _, _ = parse_trace(body)

    assert trace["trace_id"] == expected["trace_id"]
    assert trace["user_input"] == expected["question"]
    assert trace["final_response"] == expected["final_answer"]
    assert trace["model_version"] == expected["model"]
    assert trace["prompt_version"] == (expected["prompt_version"] or "unknown")
    assert trace["tokens_used"] == {key: expected[key] for key in ("input_tokens", "output_tokens")}
    assert trace["total_latency_ms"] == expected["total_latency_ms_floor"]
    errors = [call.pop("error", "") for call in trace["tool_call_traces"]]
    assert ["carrier API timed out" in error for error in errors] == [tool["timed_out"] for tool in expected["tools"]]
    assert trace["tool_call_traces"] == [
        {key.removesuffix("_floor"): value for key, value in tool.items()} for tool in expected["tools"]
    ]
    snapshots = trace["retrieval_snapshots"]
    chunks = [
        chunk for snapshot in snapshots if snapshot["vector_store_id"] != "prompt" for chunk in snapshot["chunks"]
    ]
    for index, (chunk, expected_chunk) in enumerate(zip(chunks, expected["chunks"], strict=True), start=1):
        assert chunk["chunk_id"] == (expected_chunk["id"] or f"chunk-{index}")
        assert chunk["content"] == (expected_chunk["content"] or "")
        scores = (None, expected_chunk["score"]) if name.endswith("timeout") else (expected_chunk["score"], None)
        assert (chunk["score"], chunk.get("recorded_score")) == scores

    context = (
        "\n".join(chunk["content"] for snapshot in snapshots for chunk in snapshot["chunks"])
        or trace["messages"][0]["content"]
    )
    for retrieved in expected.get("app_retrieved_chunks", expected["chunks"]):
        assert context.count(retrieved["content"]) == 1
    assert expected["final_answer"] not in context
    assert expected["question"] not in context


@pytest.mark.parametrize("name", EXPECTED)
def test_json_and_protobuf_parse_identically(name):
    assert parse_request(read_capture(f"{name}.json")) == parse_request(read_capture(f"{name}.pb"))


@pytest.mark.parametrize("name", [name for name in EXPECTED if "split_requests" in EXPECTED[name]])
def test_reordered_and_repeated_requests_yield_same_trace(name):
    expected_traces = build_traces(read_capture(f"{name}.pb"))
    for order in permutations(map(read_capture, EXPECTED[name]["split_requests"])):
        assert build_traces(*order, order[0]) == expected_traces


@pytest.mark.parametrize("name", WITH_TEXT)
def test_single_span_requests_in_reverse_yield_same_trace(name):
    single_span_requests = list(split_request(parse_request(read_capture(f"{name}.pb")), max_bytes=1))
    assert len(single_span_requests) == EXPECTED[name]["span_count"]
    assert build_traces(*reversed(single_span_requests)) == build_traces(read_capture(f"{name}.json"))


def test_trace_without_content_is_unjudged_and_names_capture_setting():
    traces = [parse_trace(body)[0] for body in build_traces(read_capture("otel-openai-v2-nocontent.pb"))]
    assert [trace["trace_id"] for trace in traces] == [
        trace["trace_id"] for trace in EXPECTED["otel-openai-v2-nocontent"]["traces"]
    ]
    for trace in traces:
        assert trace["unjudged_reason"] == "content_missing"
        assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in trace["metadata"]["otel.advice"]


def test_file_accepts_one_json_request_per_line():
    lines = [read_capture(f"{name}.json").strip() for name in WITH_TEXT]
    assert build_traces(b"\r\n".join(lines) + b"\r\n") == build_traces(*lines)
