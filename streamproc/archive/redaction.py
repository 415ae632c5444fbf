"""Redacts whole traces and decisions. Ids, versions, times and counts are kept, as they are in decisions."""

from collections.abc import Mapping
from typing import Any

from streamproc.core.contracts.records import DecisionDict, TraceDict
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.core.redaction import Redactor, redact_names

_KEPT = object()
_Schema = Mapping[str, Any]
"""By key: `_KEPT`, or the schema of an object or of a list's objects. Any other member is redacted."""


def _keep_fields(*names: str, **nested_schemas: _Schema) -> _Schema:
    return dict.fromkeys(names, _KEPT) | nested_schemas


_TEXT: _Schema = {}
_TRACE_SCHEMA = _keep_fields(
    *("trace_id", "run_group_id", "prompt_version", "model_version", "timestamp", "total_latency_ms"),
    *("application", "unjudged_reason", "session_id", "user_id", "metadata"),
    user_input=_TEXT,
    final_response=_TEXT,
    tokens_used=_keep_fields("input_tokens", "output_tokens"),
    retrieval_snapshots=_keep_fields(
        "unscaled_scores",
        vector_store_id=_TEXT,
        query=_TEXT,
        chunks=_keep_fields("score", content=_TEXT, chunk_id=_TEXT),
    ),
    tool_call_traces=_keep_fields("latency_ms", "timed_out", name=_TEXT),
    execution_steps=_keep_fields("step_index", "status", description=_TEXT),
    messages=_keep_fields(role=_TEXT, content=_TEXT),
    spans=_keep_fields("span_id", "parent_id", "start_ms", "duration_ms", "input_tokens", "output_tokens", name=_TEXT),
)
_JUDGE_RESULT_SCHEMA = _keep_fields("judge", "panel", "truncated", iterations=_keep_fields("model"))
_DECISION_TEXT_SCHEMAS = {
    "excerpt": _TEXT,
    "review": _keep_fields("reviewer", "drawn", "carried_from"),
    "judge_result": _JUDGE_RESULT_SCHEMA,
    "on_demand": _keep_fields("status", "reasons", "eval_timestamp", judge_result=_JUDGE_RESULT_SCHEMA),
}


def redact_trace(trace: TraceDict, pseudonymizer: Pseudonymizer) -> TraceDict:
    redacted = _redact_node(trace, _TRACE_SCHEMA, Redactor())
    for name in ("session_id", "user_id"):
        if identifier := redacted.get(name):
            redacted[name] = pseudonymizer.mask_identifier(identifier)
    if metadata := trace.get("metadata"):
        values = (pseudonymizer.mask_identifier(value, key) for key, value in metadata.items())
        redacted["metadata"] = dict(zip(redact_names(list(metadata)), values, strict=True))
    return redacted  # type: ignore[no-any-return]


def redact_decision(decision: DecisionDict) -> DecisionDict:
    """Under a policy with `redact: false`, the text of `decision` is still unredacted."""
    redactor, fields = Redactor(), dict(decision)
    for name, schema in _DECISION_TEXT_SCHEMAS.items():
        if name in fields:
            fields[name] = _redact_node(fields[name], schema, redactor)
    return fields  # type: ignore[return-value]


def _redact_node(node: Any, schema: _Schema, redactor: Redactor) -> Any:
    """Faster than `Redactor.redact_value`, which scans every key and number."""
    if isinstance(node, str):
        return redactor.redact_text(node)
    if not schema or not isinstance(node, list | dict):
        return redactor.redact_value(node)
    if isinstance(node, list):
        return [_redact_node(element, schema, redactor) for element in node]
    redacted, unknown_members = {}, {}
    for key, value in node.items():
        if (member_schema := schema.get(key)) is None:
            unknown_members[key] = value
        else:
            redacted[key] = value if member_schema is _KEPT else _redact_node(value, member_schema, redactor)
    return redacted | redactor.redact_value(unknown_members) if unknown_members else redacted
