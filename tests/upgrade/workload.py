"""Traces and spans in the formats of the first release, and a judge whose verdict follows from the trace id."""

import json
import re
from collections import Counter

RUN_GROUPS = ("group-0", "group-1", "group-2")
START_NS = 1_785_837_600 * 10**9  # the traces' timestamp, so that all decisions share one hourly rollup
STATUS_BY_KIND = {"pass": "PASS", "fail": "FAIL", "unstable": "REVIEW", "slow": "FAIL"}
_SCORES_BY_KIND = {"pass": (0.9,), "fail": (0.2,), "unstable": (1.0, 0.5, 1.0)}


class ScriptedJudge:
    """A `respond` function for the Bedrock stub, which counts the calls for each trace."""

    def __init__(self):
        self.call_counts = Counter()

    def __call__(self, body):
        trace_id, kind = re.search(r"Response (\w+-(\w+)-\d+)", json.dumps(body)).groups()
        scores = _SCORES_BY_KIND[kind]
        score = scores[self.call_counts[trace_id] % len(scores)]
        self.call_counts[trace_id] += 1
        return {"faithfulness": score, "completeness": score, "reasoning": "Scripted.", "confidence": 0.9}


def make_traces(phase):
    """Return one trace of each kind for each run group, with the id `PHASE-KIND-GROUP_INDEX`."""
    return [
        {
            "trace_id": f"{phase}-{kind}-{index}",
            "run_group_id": run_group_id,
            "prompt_version": "v1",
            "model_version": "m1",
            "retrieval_snapshots": [
                {
                    "vector_store_id": "kb",
                    "query": "refund window",
                    "chunks": [{"chunk_id": "c1", "content": "Refunds are accepted for 30 days.", "score": 0.9}],
                }
            ],
            "tool_call_traces": [],
            "execution_steps": [{"step_index": 1, "description": "retrieve", "status": "SUCCESS"}],
            "final_response": f"Response {phase}-{kind}-{index}.",
            "tokens_used": {"input_tokens": 500, "output_tokens": 100},
            "total_latency_ms": 20_000 if kind == "slow" else 1000,
            "timestamp": "2026-08-04T10:00:00Z",
        }
        for index, run_group_id in enumerate(RUN_GROUPS)
        for kind in STATUS_BY_KIND
    ]


def get_expected_status(trace_id):
    return STATUS_BY_KIND[trace_id.split("-")[1]]


def make_spans(trace_id, response_id):
    """Return the root, retrieval and model spans of one OTLP trace, in that order."""

    def encode_message(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    retrieval = {
        "openinference.span.kind": "RETRIEVER",
        "input.value": "refund window",
        "retrieval.documents.0.document.content": "Refunds are accepted for 30 days.",
    }
    model = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m1",
        "gen_ai.usage.input_tokens": 500,
        "gen_ai.usage.output_tokens": 100,
        "gen_ai.input.messages": encode_message("user", "How long do I have?"),
        "gen_ai.output.messages": encode_message("assistant", f"Response {response_id}."),
    }
    return [_make_span(trace_id, number, attributes) for number, attributes in enumerate(({}, retrieval, model), 1)]


def _make_span(trace_id, number, attributes):
    return {
        "traceId": trace_id,
        "spanId": f"{number:016x}",
        "parentSpanId": "" if number == 1 else f"{1:016x}",
        "name": f"span {number}",
        "startTimeUnixNano": str(START_NS + (number - 1) * 10**8),
        "endTimeUnixNano": str(START_NS + (10 if number == 1 else number) * 10**8),
        "attributes": [
            {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
            for key, value in attributes.items()
        ],
    }
