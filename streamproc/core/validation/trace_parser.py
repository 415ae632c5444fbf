"""Parses and validates a trace, for Kafka, HTTP and file input alike."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import orjson
from fastjsonschema import JsonSchemaValueException, JsonSchemaValuesException
from xxhash import xxh3_128_hexdigest

from streamproc.common.errors import StreamprocError
from streamproc.common.extended_json import convert_extended_json
from streamproc.core.contracts.records import TraceDict
from streamproc.core.limits import MAX_NESTING, MAX_TRACE_BYTES, MAX_VIOLATIONS
from streamproc.core.validation.chat_log import convert_chat_log
from streamproc.core.validation.fast_validator import MAX_SCHEMA_DEPTH, compile_fast_validator
from streamproc.core.validation.full_validator import compile_full_validator
from streamproc.core.validation.normalization import TRACE_SCHEMA, normalize_fields

_validate_fast = compile_fast_validator(TRACE_SCHEMA)
# Free-form values with fewer brackets than this cannot exceed MAX_NESTING, wherever they start.
_MAX_UNCHECKED_BRACKETS = MAX_NESTING - MAX_SCHEMA_DEPTH - 1
# A Schema Registry value starts with a version byte and a 4-byte id or a 16-byte GUID; some editors add a BOM.
_PREFIX_BYTES = {b"\x00": 5, b"\x01": 17}
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_MESSAGES_BY_RULE = {
    "format": "must be an RFC 3339 date-time with an offset",
    "anyOf": "must match one of the types that eval_trace.json allows",
}


class Violation(NamedTuple):
    path: str
    """Such as `$.tool_call_traces[0].latency_ms`."""
    message: str


class InvalidTrace(StreamprocError):
    """`reason` is `empty`, `too_large`, `not_json`, `too_deep` or `schema`. No part of it quotes the trace."""

    def __init__(self, reason: str, violations: list[Violation]) -> None:
        self.reason = reason
        self.violations = violations
        details = "; ".join(f"{path} {message}" for path, message in violations)
        super().__init__(f"schema validation failed: {details}" if reason == "schema" else violations[0].message)


class NormalizedTrace(dict[str, Any]):
    """A trace that may differ from its JSON: a chat log, or a record with a field that was rewritten or ignored."""

    ignored_fields: Sequence[str] = ()


def parse_trace(value: bytes | None, received_at: str | None = None) -> tuple[TraceDict, str, bytes]:
    """Return the trace, whose `trace_id` is always set, its content hash and its JSON, which is not normalized.

    `received_at` is the default `timestamp` of a chat log; without it, the current time is. Raises `InvalidTrace`.
    """
    if not value:
        raise _build_error("empty", "the record is empty")
    body = value if value[0] == ord("{") else strip_prefix(value)
    if len(body) > MAX_TRACE_BYTES:
        raise _build_size_error(body)
    trace: TraceDict
    try:
        trace = orjson.loads(body)
        free_form = _validate_fast(trace)
    except KeyError:
        free_form = None
    except orjson.JSONDecodeError as error:
        body = _convert_extended_json(body, error)
        trace, free_form = orjson.loads(body), None
    if free_form is None:
        trace = normalize_trace(trace, received_at)
    elif free_form and _can_exceed_max_nesting(free_form):
        _check_nesting(trace)
    content_hash = xxh3_128_hexdigest(body)
    if not trace.get("trace_id"):
        trace["trace_id"] = content_hash
    return trace, content_hash, body


def get_ignored_fields(trace: object) -> Sequence[str]:
    """Return the names of the optional fields that `parse_trace` removed because their values had another shape."""
    return trace.ignored_fields if isinstance(trace, NormalizedTrace) else ()


def _convert_extended_json(body: bytes, error: orjson.JSONDecodeError) -> bytes:
    try:
        converted_body = convert_extended_json(body)
        orjson.loads(converted_body)
    except ValueError:
        raise _build_decode_error(error) from None
    if len(converted_body) > MAX_TRACE_BYTES:
        raise _build_size_error(converted_body)
    return converted_body


def _build_size_error(body: bytes) -> InvalidTrace:
    return _build_error("too_large", f"the trace has {len(body):,} bytes; the limit is {MAX_TRACE_BYTES:,}")


def normalize_trace(document: Any, received_at: str | None) -> Any:
    """Return a `NormalizedTrace`. Modifies `document`. Raises `InvalidTrace`."""
    if _can_exceed_max_nesting([document]):
        _check_nesting(document)
    if not isinstance(document, dict):
        _check_schema(document)
    ignored_fields = normalize_fields(document)
    if "final_response" not in document:
        if "messages" in ignored_fields:
            message = "must be a list of objects with a `role`, in a record without `final_response`"
            raise InvalidTrace("schema", [Violation("$.messages", message)])
        if document.get("messages") and not convert_chat_log(document, received_at):
            message = "must end with an assistant message, in a record without `final_response`"
            raise InvalidTrace("schema", [Violation("$.messages", message)])
    try:
        is_valid = _validate_fast(document) is not None
    except KeyError:
        is_valid = False
    if not is_valid:
        _check_schema(document)
    trace = NormalizedTrace(document)
    trace.ignored_fields = ignored_fields
    return trace


def _build_error(reason: str, message: str) -> InvalidTrace:
    return InvalidTrace(reason, [Violation("$", message)])


def _build_nesting_error() -> InvalidTrace:
    return _build_error("too_deep", f"the trace is nested more than {MAX_NESTING} levels deep")


def _build_decode_error(error: orjson.JSONDecodeError) -> InvalidTrace:
    if "depth" in error.msg:
        return _build_nesting_error()
    return _build_error("not_json", f"not JSON: {error.msg} at character {error.pos + 1}")


def strip_prefix(value: bytes) -> bytes:
    return value[_PREFIX_BYTES.get(value[:1], 0) :].removeprefix(_BYTE_ORDER_MARK)


def _can_exceed_max_nesting(values: list[Any]) -> bool:
    try:
        text = orjson.dumps(values)
    except TypeError:  # exceeds orjson's depth limit
        return True
    return len(text) > 2 * _MAX_UNCHECKED_BRACKETS and text.count(b"[") + text.count(b"{") > _MAX_UNCHECKED_BRACKETS


def _check_nesting(document: Any) -> None:
    level: list[Any] = [[document]]
    for _ in range(MAX_NESTING + 1):
        members = (member for parent in level for member in (parent.values() if type(parent) is dict else parent))
        level = [member for member in members if type(member) in (dict, list)]
        if not level:
            return
    raise _build_nesting_error()


@cache
def _get_full_validator() -> Callable[[Any], object]:
    return compile_full_validator(TRACE_SCHEMA)


def _check_schema(document: Any) -> None:
    try:
        _get_full_validator()(document)
    except JsonSchemaValuesException as failure:
        violations = [violation for error in failure.errors for violation in _iterate_violations(error)]
        raise InvalidTrace("schema", violations[:MAX_VIOLATIONS]) from None


def _iterate_violations(error: JsonSchemaValueException) -> Iterator[Violation]:
    name = error.name or "data"
    path = "$" + name.removeprefix("data")
    if error.rule == "required":
        yield from (
            Violation(f"{path}.{field}", "is required") for field in error.rule_definition if field not in error.value
        )
        return
    key = path.removeprefix("$.metadata.")
    if key != path and not (key.isidentifier() and len(key) <= 64):
        path = "$.metadata.*"  # the key is user input, and could hold trace text
    message = _MESSAGES_BY_RULE.get(error.rule or "") or error.message.removeprefix(name).strip()
    yield Violation(path, message)
