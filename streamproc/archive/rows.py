"""Converts traces and decisions to redacted rows."""

from typing import NamedTuple, cast

import orjson

from streamproc.archive.redaction import redact_decision, redact_trace
from streamproc.archive.tables import Row, convert_to_key
from streamproc.core.contracts.records import (
    NOTICE_STATUSES,
    DecisionDict,
    EvaluationDict,
    TraceDict,
    WaitingNoticeDict,
    parse_epoch_us,
)
from streamproc.core.contracts.trace_fields import get_application, get_question, get_response
from streamproc.core.contribution import build_contribution, get_judge_status
from streamproc.core.erasure import can_hold_text, hash_content, remove_text
from streamproc.core.feedback import FeedbackRecord
from streamproc.core.pseudonyms import Pseudonymizer


class ReceivedTrace(NamedTuple):
    trace: TraceDict
    content_hash: str
    received_at: str
    received_offset: int


def build_trace_row(received: ReceivedTrace, pseudonymizer: Pseudonymizer) -> Row:
    trace = redact_trace(received.trace, pseudonymizer)
    metadata, calls, error = trace.get("metadata") or {}, trace["tool_call_traces"], trace.get("error")
    user_id = trace.get("user_id") or None
    return _build_run_columns(trace, *received[1:], pseudonymizer) | {
        "application": get_application(received.trace),
        "user_id": user_id,
        "user_key": user_id and convert_to_key(pseudonymizer.hash_identifier(user_id)),
        "metadata_keys": list(metadata),
        "metadata_values": list(metadata.values()),
        "tools": list(dict.fromkeys(call["name"] for call in calls)),
        "failed_tools": list(dict.fromkeys(call["name"] for call in calls if call["timed_out"] or call.get("error"))),
        "error_type": error["type"] if error else None,
        "question": get_question(trace),
        "response": get_response(trace),
        "trace": orjson.dumps(trace).decode(),
    }


def build_decision_row(decision: DecisionDict | WaitingNoticeDict, pseudonymizer: Pseudonymizer) -> Row:
    """The numeric columns hold the decision's contribution to the totals. A notice's row has no JSON."""
    contribution, user_hash = build_contribution(decision), decision.get("user_hash")
    scores = contribution.scores or {}
    input_tokens, output_tokens, cost_usd = contribution.judge_usage or (0, 0, 0)
    arrival = decision["content_hash"], decision["received_at"], decision["received_offset"]
    row = _build_run_columns(decision, *arrival, pseudonymizer)
    if contribution.status not in NOTICE_STATUSES:
        row |= _build_json_columns(cast(DecisionDict, decision))
    return row | {
        "application": contribution.application,
        "user_key": convert_to_key(user_hash[:16]) if user_hash else None,
        "policy_id": decision["policy_id"],
        "revision": int(contribution.revision),
        "reviewed": contribution.reviewed,
        "status": contribution.status,
        "reasons": contribution.reasons,
        "gates_passed": contribution.gates_passed,
        "sample_rate": decision["sample_rate"],
        "weight": contribution.weight,
        "risk_score": contribution.risk_score,
        "cluster_bin": contribution.cluster_bin,
        "score_names": list(scores),
        "score_values": list(scores.values()),
        "judge_id": contribution.judge_id,
        "judge_input_tokens": int(input_tokens),
        "judge_output_tokens": int(output_tokens),
        "judge_cost_usd": cost_usd,
        "rule": contribution.rule,
        "eval_timestamp": parse_epoch_us(decision["eval_timestamp"]),
    }


def build_feedback_row(record: FeedbackRecord, pseudonymizer: Pseudonymizer) -> Row:
    return {
        "trace_id": record.trace_id,
        "timestamp": record.time_us,
        "received_at": record.time_us,
        "trace_key": convert_to_key(pseudonymizer.hash_identifier(record.trace_id)),
        "content_key": convert_to_key(record.feedback_id),
        "user_key": convert_to_key(record.user_hash) if record.user_hash else None,
        "name": record.name,
        "value": record.value,
        "sentiment": record.sentiment,
        "comment": record.comment,
        "user_id": record.user_id,
    }


def _build_json_columns(decision: DecisionDict) -> Row:
    without_text, has_text = orjson.dumps(remove_text(decision)).decode(), can_hold_text(decision)
    return {
        "judge_status": get_judge_status(decision),
        "decision": orjson.dumps(redact_decision(decision)).decode() if has_text else without_text,
        "decision_without_text": without_text if has_text else None,
    }


def _build_run_columns(
    run: TraceDict | EvaluationDict, content_hash: str, received_at: str, offset: int, pseudonymizer: Pseudonymizer
) -> Row:
    trace_id, session_id = run["trace_id"], run.get("session_id") or None
    return {
        "trace_id": trace_id,
        "timestamp": parse_epoch_us(run["timestamp"]),
        "received_at": parse_epoch_us(received_at),
        "trace_key": convert_to_key(pseudonymizer.hash_identifier(trace_id)),
        "content_key": convert_to_key(hash_content(trace_id, content_hash, pseudonymizer)),
        "session_key": session_id and convert_to_key(pseudonymizer.hash_identifier(session_id)),
        "content_hash": content_hash,
        "received_offset": int(offset),  # JSON Schema counts 1.0 as an integer
        "prompt_version": run["prompt_version"],
        "model_version": run["model_version"],
        "run_group_id": run["run_group_id"],
        "session_id": session_id,
        "total_latency_ms": int(run["total_latency_ms"]),
        "input_tokens": int(run["tokens_used"]["input_tokens"]),
        "output_tokens": int(run["tokens_used"]["output_tokens"]),
    }
