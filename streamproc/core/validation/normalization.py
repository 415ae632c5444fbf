"""Rewrites the accepted variants of a trace's fields to the form that `eval_trace.json` describes."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import orjson
from fastjsonschema import JsonSchemaValuesException

from streamproc.common.resource_paths import SCHEMAS_DIRECTORY
from streamproc.core.validation.fast_validator import compile_fast_validator
from streamproc.core.validation.full_validator import compile_full_validator

TRACE_SCHEMA = orjson.loads((SCHEMAS_DIRECTORY / "eval_trace.json").read_bytes())

# Producers may use these names for their own data, so a value of another shape is ignored instead of rejected.
_LENIENT_FIELDS = (
    *("application", "session_id", "user_id", "messages", "tools", "error", "expected_tool_calls", "spans"),
    "unjudged_reason",
)
_LENIENT_ITEM_FIELDS = (("tool_call_traces", "error", str), ("retrieval_snapshots", "unscaled_scores", bool))
_TIMESTAMP = re.compile(r"(?a)(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d:\d\d(?:\.\d+)?) ?(?:[Zz]|UTC|([+-]\d\d)(?::?(\d\d))?)")


def normalize_fields(record: dict[str, Any]) -> list[str]:
    """Modify `record` in place. Return the names of the fields that were removed for their shape."""
    if isinstance(timestamp := record.get("timestamp"), str) and (match := _TIMESTAMP.fullmatch(timestamp)):
        date, time, offset_hours, offset_minutes = match.groups()
        record["timestamp"] = f"{date}T{time}" + (f"{offset_hours}:{offset_minutes or '00'}" if offset_hours else "Z")
    _convert_integer_ids(record, "session_id", "user_id")
    for span in _list_objects(record, "spans"):
        _convert_integer_ids(span, "span_id", "parent_id")
    for tool in _list_objects(record, "tools"):
        _flatten_tool(tool)
    ignored_fields = [name for name in _LENIENT_FIELDS if name in record and not _get_validator(name)(record[name])]
    for name in ignored_fields:
        del record[name]
    for list_name, name, expected_type in _LENIENT_ITEM_FIELDS:
        items = [
            item for item in _list_objects(record, list_name) if not isinstance(item.get(name), expected_type | None)
        ]
        for item in items:
            del item[name]
        if items:
            ignored_fields.append(f"{list_name}[].{name}")
    return ignored_fields


def _list_objects(record: dict[str, Any], name: str) -> list[dict[str, Any]]:
    items = record.get(name)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _convert_integer_ids(record: dict[str, Any], *names: str) -> None:
    record.update({name: str(record[name]) for name in names if type(record.get(name)) is int})


def _flatten_tool(tool: dict[str, Any]) -> None:
    """OpenAI nests a definition under `function`, and Converse under `toolSpec`. A built-in tool has only a `type`."""
    if "name" not in tool:
        key = "toolSpec" if "toolSpec" in tool else "function"
        tool.update(tool.pop(key) if isinstance(tool.get(key), dict) else {"name": tool.get("type")})


@cache
def _get_validator(name: str) -> Callable[[Any], bool]:
    schema = TRACE_SCHEMA["properties"][name]
    validate_fast, validate_fully = compile_fast_validator(schema), compile_full_validator(schema)

    def is_valid(value: Any) -> bool:
        try:
            if validate_fast(value) is None:
                validate_fully(value)
        except (KeyError, JsonSchemaValuesException):
            return False
        return True

    return is_valid
