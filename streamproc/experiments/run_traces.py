"""Builds the trace of a run from its case, its telemetry and the target's result."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_128_hexdigest

from streamproc.batch.files import ParsedTrace
from streamproc.client.encoding import encode_json, to_string
from streamproc.core.contracts.records import format_time
from streamproc.core.messages import get_message_text
from streamproc.core.validation.trace_parser import InvalidTrace, get_ignored_fields, parse_trace
from streamproc.experiments.cases import Case
from streamproc.experiments.target import CallResult

_MAX_ERROR_CHARACTERS = 10_000
_RECORDED_FIELDS = (
    *("model_version", "messages", "tools", "retrieval_snapshots", "tool_call_traces", "execution_steps"),
    *("tokens_used", "metadata", "spans", "unjudged_reason"),
)


class InvalidTargetResult(Exception):
    """The target returned neither a response nor valid trace fields."""


class PlannedRun(NamedTuple):
    trace_id: str
    case: Case
    prompt_version: str


def plan_runs(cases: list[Case], application: str, prompt_version: str, run_count: int) -> list[PlannedRun]:
    """The trace id hashes the whole case, so that a resumed experiment runs an edited case again."""
    return [
        PlannedRun(
            xxh3_128_hexdigest(orjson.dumps([application, prompt_version, case, index], option=orjson.OPT_SORT_KEYS)),
            case,
            prompt_version,
        )
        for case in cases
        for index in range(run_count)
    ]


def build_run_trace(run: PlannedRun, result: CallResult) -> ParsedTrace:
    """An exception or an invalid result becomes the trace's `error`."""
    span_fields = {}
    if result.spans.spans:
        from streamproc.experiments.span_mapping import map_spans  # the OTLP mapping is slow to import

        span_fields = map_spans(result)
    if result.client_traces:
        span_fields |= _select_recorded_fields(result.client_traces[-1])  # the outermost recording ends last
    if (error := result.error) is None:
        try:
            return _build_trace(run, result, span_fields, _parse_result(result.value))
        except (InvalidTrace, InvalidTargetResult) as invalid_result:
            error = InvalidTargetResult(str(invalid_result))
    cause = {"type": type(error).__name__, "message": to_string(error)[:_MAX_ERROR_CHARACTERS]}
    try:
        return _build_trace(run, result, span_fields, {"error": cause})
    except (InvalidTrace, InvalidTargetResult):  # the spans exceed a trace's limits
        return _build_trace(run, result, {}, {"error": cause})


def _select_recorded_fields(body: bytes) -> dict[str, Any]:
    """What the client did not record must not replace what the spans did."""
    trace = orjson.loads(body)
    if not any(trace["tokens_used"].values()):
        del trace["tokens_used"]
    return {name: trace[name] for name in _RECORDED_FIELDS if trace.get(name)}


def _parse_result(value: object) -> dict[str, Any]:
    if isinstance(value, str):
        return {"final_response": to_string(value)}
    if not isinstance(value, Mapping):
        raise InvalidTargetResult(f"the target must return a string or a dict, not {type(value).__name__}")
    fields = {name: field for name, field in value.items() if field is not None}
    if not ("final_response" in fields or fields.get("messages") or fields.get("error")):
        raise InvalidTargetResult("the dict that the target returned has no `final_response`")
    return fields


def _build_trace(
    run: PlannedRun, result: CallResult, span_fields: dict[str, Any], result_fields: dict[str, Any]
) -> ParsedTrace:
    case = run.case
    record: dict[str, Any] = {
        "model_version": "unknown",
        "retrieval_snapshots": [],
        "tool_call_traces": [],
        "execution_steps": [],
        "tokens_used": {"input_tokens": 0, "output_tokens": 0},
        **({"messages": _list_messages(case)} if case.get("messages") else {}),
        **span_fields,
        "final_response": "",
        "total_latency_ms": max(result.end_ns - result.start_ns - result.delay_ns, 0) // 1_000_000,
        **result_fields,
        **{name: case[name] for name in ("user_input", "reference", "expected_tool_calls") if name in case},
        "trace_id": run.trace_id,
        "run_group_id": case["case_id"],
        "prompt_version": run.prompt_version,
        "timestamp": format_time(result.start_ns / 1e9),
    }
    if "messages" in result_fields and "final_response" not in result_fields:  # a chat log
        del record["final_response"]
        record["tool_call_traces"] = record["tool_call_traces"] or None
    if case.get("metadata") and isinstance(metadata := record.get("metadata", {}), dict):
        record["metadata"] = {key: to_string(value) for key, value in case["metadata"].items()} | metadata
    try:
        parsed_trace = parse_trace(encode_json(record))
    except TypeError as error:
        raise InvalidTargetResult(f"the result cannot be written as JSON: {error}") from None
    if ignored_names := [name for name in get_ignored_fields(parsed_trace[0]) if name in result_fields]:
        raise InvalidTargetResult(f"`{ignored_names[0]}` does not match eval_trace.json")
    return parsed_trace


def _list_messages(case: Case) -> list[Any]:
    messages: list[Any] = case["messages"]
    has_question = get_message_text(messages[-1]) == case["user_input"]
    return messages if has_question else [*messages, {"role": "user", "content": case["user_input"]}]
