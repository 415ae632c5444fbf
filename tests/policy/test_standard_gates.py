import orjson
import pytest

from streamproc.core.limits import MAX_DECISION_BYTES
from tests.support.traces import make_decision, make_job


def build_tool_fields(latency_ms, timed_out=False, name="search"):
    return {"tool_call_traces": [{"name": name, "latency_ms": latency_ms, "timed_out": timed_out}]}


def build_retrieval_fields(*scores):
    chunks = [{"chunk_id": f"c{n}", "content": "text", "score": score} for n, score in enumerate(scores)]
    return {"retrieval_snapshots": [{"vector_store_id": "vs", "query": "q", "chunks": chunks}]}


def build_token_fields(output_tokens):
    return {"tokens_used": {"input_tokens": 1, "output_tokens": output_tokens}}


def test_standard_gates_pass_values_equal_to_their_limits():
    job = make_job(
        total_latency_ms=10_000,
        **build_tool_fields(5000),
        **build_retrieval_fields(0.7, None),
        **build_token_fields(2048),
    )

    assert job["overall_status"] == "WAITING"
    assert [(gate["gate_name"], gate["threshold_used"]) for gate in job["gate_results"]] == [
        ("RESPONSE_SCHEMA", "non-empty"),
        ("TOOL_TIMEOUT", "5000ms"),
        ("RETRIEVAL_QUALITY", "0.700"),
        ("LATENCY_SLA", "10000ms"),
        ("TOKEN_BUDGET", "2048 tokens"),
    ]
    assert all(gate["passed"] and gate["evidence"] for gate in job["gate_results"])


@pytest.mark.parametrize(
    ("fields", "gate_name", "evidence"),
    [
        ({"final_response": " \n\u3000"}, "RESPONSE_SCHEMA", "whitespace"),
        (build_tool_fields(5001), "TOOL_TIMEOUT", "tool 'search' took 5001ms"),
        (build_tool_fields(10, timed_out=True), "TOOL_TIMEOUT", "tool 'search' timed out after 10ms"),
        (build_retrieval_fields(0.9, 0.69), "RETRIEVAL_QUALITY", "chunk 'c1' scored 0.69"),
        (build_retrieval_fields(), "RETRIEVAL_QUALITY", "no chunk"),
        ({"total_latency_ms": 10_001.0}, "LATENCY_SLA", "10001ms"),
        (build_token_fields(2049), "TOKEN_BUDGET", "2049"),
    ],
)
def test_gate_failure_evidence_names_the_violation(fields, gate_name, evidence):
    decision = make_job(**fields)

    (failed,) = (gate for gate in decision["gate_results"] if not gate["passed"])
    assert (decision["overall_status"], decision["revision"], decision["sample_rate"]) == ("FAIL", 1, 1)
    assert decision["reasons"] == [f"gate_failed:{gate_name}"]
    assert evidence in failed["evidence"]
    assert all(gate["passed"] for gate in make_job()["gate_results"])


def test_trace_without_retrieval_passes():
    assert make_job(retrieval_snapshots=[])["reasons"] == []


def test_evidence_is_redacted_and_bounded():
    calls = build_tool_fields(9000, name="mail dana@example.com " + "x" * 1000)["tool_call_traces"] * 2000
    text = orjson.dumps(make_decision(tool_call_traces=calls, **build_retrieval_fields(*[0.1] * 5000)))

    assert b"dana@" not in text
    assert b"and 1990 more" in text
    assert len(text) < MAX_DECISION_BYTES
