"""What every peer does to a record: `evaluate_record` returns the decision's JSON and key.

With WORK=own it is written as an engineer would on that framework, with orjson and fastjsonschema as they come. With
WORK=core it calls streamproc's core. Both raise ValueError for a record that belongs on `dead-letters`.
"""

import functools
import gc
import os
import time
from datetime import UTC, datetime

import fastjsonschema
import orjson
from xxhash import xxh3_128_hexdigest

from streamproc.common.resource_paths import SCHEMAS_DIRECTORY

BOOTSTRAP = os.environ["STREAMPROC_KAFKA"]
GROUP = os.environ["GROUP"]
SOURCE, DECISIONS, DEAD_LETTERS = (
    os.environ["STREAMPROC_NAMESPACE"] + name for name in ("raw-traces", "decisions", "dead-letters")
)
PRODUCER = {
    "enable.idempotence": True,
    "max.in.flight.requests.per.connection": 1,
    "partitioner": "murmur2_random",
    "compression.type": "lz4",
}
CONSUMER = {"fetch.queue.backoff.ms": 10}


def tune_garbage_collector():
    gc.freeze()
    gc.set_threshold(200_000, 10, 10)


@functools.lru_cache(maxsize=64)
def _format_time(epoch_ms):
    return datetime.fromtimestamp(epoch_ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _build_standalone_evaluator():
    validate = fastjsonschema.compile(
        orjson.loads((SCHEMAS_DIRECTORY / "eval_trace.json").read_bytes()), use_default=False
    )

    def build_gate_result(name, threshold, failure, pass_evidence):
        return {
            "gate_name": name,
            "passed": not failure,
            "evidence": failure or pass_evidence,
            "threshold_used": threshold,
        }

    def evaluate_record(value, timestamp_ms, offset):
        trace = validate(orjson.loads(value))
        snapshots, latency_ms, tokens = trace["retrieval_snapshots"], trace["total_latency_ms"], trace["tokens_used"]
        chunks = [chunk for snapshot in snapshots for chunk in snapshot["chunks"]]
        slow = [
            f"tool {call['name']!r} took {call['latency_ms']}ms"
            for call in trace["tool_call_traces"]
            if call["timed_out"] or call["latency_ms"] > 5000
        ]
        weak = [
            f"chunk {c['chunk_id']!r} scored {c['score']}"
            for c in chunks
            if c["score"] is not None and c["score"] < 0.7
        ]
        too_long = tokens["output_tokens"] > 2048 and f"{tokens['output_tokens']} output tokens"
        gates = [
            build_gate_result(
                "RESPONSE_SCHEMA", "non-empty", not trace["final_response"].strip() and "empty", "has text"
            ),
            build_gate_result("TOOL_TIMEOUT", "5000ms", "; ".join(slow), "no slow tool"),
            build_gate_result(
                "RETRIEVAL_QUALITY", "0.700", "; ".join(weak) if chunks else snapshots and "no chunk", "no weak chunk"
            ),
            build_gate_result(
                "LATENCY_SLA", "10000ms", latency_ms > 10_000 and f"total latency was {latency_ms}ms", "in time"
            ),
            build_gate_result("TOKEN_BUDGET", "2048 tokens", too_long, "within budget"),
        ]
        reasons = [f"gate_failed:{result['gate_name']}" for result in gates if not result["passed"]]
        content_hash = xxh3_128_hexdigest(value)
        decision = {
            "trace_id": trace.get("trace_id") or content_hash,
            "run_group_id": trace["run_group_id"],
            "prompt_version": trace["prompt_version"],
            "model_version": trace["model_version"],
            "timestamp": trace["timestamp"],
            "overall_status": "FAIL" if reasons else "UNJUDGED",
            "reasons": reasons or ["not_sampled"],
            "gate_results": gates,
            "total_latency_ms": latency_ms,
            "tokens_used": tokens,
            "content_hash": content_hash,
            "received_at": _format_time(timestamp_ms),
            "received_offset": offset,
            "eval_timestamp": _format_time(int(time.time() * 10) * 100),
            "policy_id": "0123456789abcdef",
            "revision": 1 if reasons else 0,
            "sample_rate": 1.0 if reasons else 0.0,
        }
        return orjson.dumps(decision), decision["run_group_id"] or decision["trace_id"]

    return evaluate_record


def _build_core_evaluator():
    from streamproc.core.contracts.records import get_partition_key
    from streamproc.core.sampling import create_fixed_rate_sampler
    from streamproc.core.validation.trace_parser import InvalidTrace, parse_trace
    from streamproc.evaluation.gate_runner import GateRunner
    from streamproc.settings import load_settings

    run_gates = GateRunner(load_settings().policy.load_policies(), create_fixed_rate_sampler(0)).run_gates

    def evaluate_record(value, timestamp_ms, offset):
        try:
            trace, content_hash, _ = parse_trace(value)
        except InvalidTrace as error:
            raise ValueError(str(error)) from None
        decision = run_gates(
            trace, content_hash, _format_time(timestamp_ms), offset, _format_time(int(time.time() * 10) * 100)
        )
        return orjson.dumps(decision), get_partition_key(decision)

    return evaluate_record


evaluate_record = _build_core_evaluator() if os.environ["WORK"] == "core" else _build_standalone_evaluator()
