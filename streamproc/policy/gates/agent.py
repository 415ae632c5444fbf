"""The gates on a run's error and its tool calls. Their evidence never quotes an input, an output or a message."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import orjson

from streamproc.core.contracts.records import ExpectedToolCallDict, ToolCallDict, TraceDict
from streamproc.core.contracts.trace_fields import get_tool_schema
from streamproc.core.messages import get_call_arguments, parse_json_text
from streamproc.policy.gates.standard import Gate, format_violations
from streamproc.policy.models import ExpectedToolCallOptions, GateOptions

_SCHEMA_CACHE_SIZE = 256


def build_agent_gates(options: GateOptions) -> Iterator[Gate]:
    yield Gate("RUN_ERROR", "no error", "no error", _check_run_error, required_field="error")
    yield _build_expected_calls_gate(options.expected_tool_calls)
    if options.max_repeated_tool_calls is not None:
        yield _build_tool_loop_gate(options.max_repeated_tool_calls)
    if options.no_tool_error:
        yield Gate("TOOL_ERROR", "no error", "no failed call", _check_tool_errors)
    if options.valid_tool_arguments:
        yield Gate("TOOL_ARGUMENTS", "JSON Schema", "all valid", _check_tool_arguments, required_field="tools")


def _check_run_error(trace: TraceDict) -> str | None:
    error = trace.get("error")
    return format_violations("error", [(error["type"], "ended the run")]) if error else None


def _is_failed(call: ToolCallDict) -> bool:
    return bool(call.get("error")) or call["timed_out"]


def _check_tool_errors(trace: TraceDict) -> str | None:
    violations = [(call["name"], "failed") for call in trace["tool_call_traces"] if _is_failed(call)]
    return format_violations("tool", violations) if violations else None


def _encode_input(value: Any) -> bytes:
    """Equal JSON values get equal bytes, whatever their key order, and whether or not they are encoded in a string."""
    return orjson.dumps(_normalize_numbers(parse_json_text(value)), option=orjson.OPT_SORT_KEYS)


def _normalize_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _normalize_numbers(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_normalize_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value


def _build_tool_loop_gate(limit: int) -> Gate:
    def check_trace(trace: TraceDict) -> str | None:
        calls = trace["tool_call_traces"]
        if len(calls) <= limit:
            return None
        # Inputs that were not recorded may differ.
        counts = Counter(
            (call["name"], _encode_input(call["input"])) for call in calls if call.get("input") is not None
        )
        violations = [
            (name, f"was called {count} times with the same input")
            for (name, _), count in counts.items()
            if count > limit
        ]
        return format_violations("tool", violations) if violations else None

    return Gate("TOOL_LOOP", f"{limit} calls", "no loop", check_trace)


def _build_expected_calls_gate(options: ExpectedToolCallOptions) -> Gate:
    is_compared = re.compile("|".join(map(fnmatch.translate, options.tools))).match

    def check_trace(trace: TraceDict) -> str | None:
        expected_calls = [call for call in trace.get("expected_tool_calls") or () if is_compared(call["name"])]
        actual_calls = [
            call for call in trace["tool_call_traces"] if is_compared(call["name"]) and not _is_failed(call)
        ]
        violations = _compare_calls(expected_calls, actual_calls, options.match)
        return format_violations("tool", violations) if violations else None

    return Gate(
        "EXPECTED_TOOL_CALLS",
        options.match,
        "as expected",
        check_trace,
        required_field="expected_tool_calls",
        needs_complete_run=True,
    )


def _compare_calls(
    expected_calls: Sequence[ExpectedToolCallDict], actual_calls: Sequence[ToolCallDict], match: str
) -> list[tuple[str, str]]:
    actual = [
        (call["name"], _encode_input({} if call.get("input") is None else call["input"])) for call in actual_calls
    ]
    expected = [
        (call["name"], None if (arguments := get_call_arguments(call)) is None else _encode_input(arguments))
        for call in expected_calls
    ]
    # Expectations with an input are matched first, so that one without cannot consume the call that they need.
    exact_counts = Counter((name, value) for name, value in expected if value is not None)
    remaining_names = Counter(name for name, _ in (Counter(actual) - exact_counts).elements())
    any_input_names = Counter(name for name, value in expected if value is None)
    missing_names = Counter(name for name, _ in (exact_counts - Counter(actual)).elements())
    missing_names += any_input_names - remaining_names
    extra_names = remaining_names - any_input_names
    violations = [
        (name, "was called with another input" if name in extra_names else "lacks an expected successful call")
        for name in missing_names
    ]
    if match != "subset":
        violations += [(name, "has an unexpected call") for name in extra_names if name not in missing_names]
    if match == "in_order" and not violations:
        for index, ((name, value), actual_call) in enumerate(zip(expected, actual, strict=True)):
            if name != actual_call[0] or value not in (None, actual_call[1]):
                return [(name, f"was expected at index {index}")]
    return violations


def _check_tool_arguments(trace: TraceDict) -> str | None:
    schemas = {tool["name"]: get_tool_schema(tool) for tool in trace.get("tools") or ()}
    violations = []
    for call in trace["tool_call_traces"]:
        name, arguments = call["name"], call.get("input")
        if name not in schemas:
            violations.append((name, "is not an offered tool"))
        elif arguments is not None and isinstance(schemas[name], dict):
            find_violation = _compile_schema(orjson.dumps(schemas[name]))
            if keyword := find_violation({} if arguments == "" else parse_json_text(arguments)):
                violations.append((name, f"got an input that breaks the `{keyword}` rule of its schema"))
    return format_violations("tool", violations) if violations else None


@lru_cache(_SCHEMA_CACHE_SIZE)
def _compile_schema(schema_json: bytes) -> Callable[[Any], str | None]:
    """Return a function that names the keyword that a value violates. An invalid schema constrains nothing."""
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(orjson.loads(schema_json), retriever=reject_remote_reference)
    except (ValueError, jsonschema_rs.ReferencingError):
        return lambda _: None

    def find_violation(value: Any) -> str | None:
        try:
            validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            return error.kind.name
        except ValueError:  # nested too deeply to validate
            return None
        return None

    return find_violation


def reject_remote_reference(uri: str) -> None:
    raise ValueError("a $ref must point inside the schema")
