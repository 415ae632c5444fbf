"""Reads the application and the versions from a record that is not a valid trace."""

import re
from typing import Any

import orjson

from streamproc.core.limits import MAX_ID_BYTES

_LABEL_NAMES = ("application", "prompt_version", "model_version")
_MEMBER = re.compile(
    rb'"(application|prompt_version|model_version|service\.name|trace_id|run_group_id|timestamp)"'
    rb'\s*:\s*("(?:[^"\\]|\\.){0,1536}")'
)


def read_trace_labels(value: bytes | None) -> dict[str, str]:
    """Return those of `application`, `prompt_version` and `model_version` that hold a valid id."""
    record = read_partial_trace(value)
    return {name: record[name] for name in _LABEL_NAMES if is_id(record.get(name))}


def read_partial_trace(value: bytes | None) -> dict[str, Any]:
    """Return the fields that can be read, unvalidated. `application` defaults to the metadata's `service.name`."""
    try:
        record = orjson.loads(value or b"")
    except orjson.JSONDecodeError:
        record = _scan_members(value or b"")
    if not isinstance(record, dict):
        return {}
    metadata = record.get("metadata")
    if not is_id(record.get("application")) and isinstance(metadata, dict):
        record["application"] = metadata.get("service.name")
    return record


def is_id(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value.encode()) <= MAX_ID_BYTES


def _scan_members(value: bytes) -> dict[str, object]:
    """In invalid JSON the depth of a member is unknown, so a name with several values is omitted."""
    literals: dict[str, set[bytes]] = {}
    for name, literal in _MEMBER.findall(value):
        literals.setdefault(name.decode(), set()).add(literal)
    try:
        members = {name: orjson.loads(values.pop()) for name, values in literals.items() if len(values) == 1}
    except orjson.JSONDecodeError:
        return {}
    return members | {"metadata": members}
