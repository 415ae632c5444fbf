"""Coerces attribute values. An application can set any value, so one of the wrong type counts as absent."""

import json
import math
import re
from typing import Any

import orjson

from streamproc.common.extended_json import parse_extended_json
from streamproc.otlp.spans import Attributes

MASKED = "__REDACTED__"
"""OpenInference's placeholder for redacted text."""

_MAX_PAYLOAD_DEPTH = 100
_JSON_DECODER = json.JSONDecoder()
_JSON_START = re.compile(r'\s*[{\["]')
_JSON_DOCUMENT_START = re.compile(r'\s*(?:\[\s*)*\{\s*"[^"]*"\s*:|\s*\[\s*\[\s*"')


def get_first_attribute(attributes: Attributes, *keys: str) -> Any:
    for key in keys:
        value = attributes.get(key)
        if value is not None and value != MASKED:
            return value
    return None


def coerce_string(value: Any) -> str:
    if type(value) is str:
        return "" if value == MASKED else value
    return str(value) if type(value) in (int, float) else ""


def coerce_count(value: Any) -> int:
    number = value if value is None or type(value) is int else coerce_number(value)
    return int(number) if number is not None and 0 <= number < 2**32 else 0


def coerce_number(value: Any) -> float | None:
    try:
        number = float(coerce_string(value))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def parse_json_value(value: Any) -> Any:
    """Return the object, array or string that `value` encodes as JSON, or else `value` unchanged."""
    if type(value) is str and _JSON_START.match(value):
        try:
            return parse_extended_json(value)
        except ValueError:
            pass
    return value


def is_truncated_json(value: Any) -> bool:
    """Return whether `value`, which `parse_json_value` returned, starts a JSON document and does not finish it."""
    if type(value) is not str or not _JSON_DOCUMENT_START.match(value):
        return False
    try:
        _JSON_DECODER.raw_decode(value.lstrip())  # succeeds if prose follows a whole document
    except (ValueError, RecursionError):
        return True
    return False


def format_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON."""
    try:
        return value if type(value) is str else orjson.dumps(value).decode()
    except orjson.JSONEncodeError:
        return "[nested too deeply]"


def unwrap_arguments(value: Any) -> Any:
    """Return the keyword arguments or the only argument of a recorded Python call, or else `value` unchanged."""
    if type(value) is not dict or value.keys() != {"args", "kwargs"}:
        return value
    positional, keywords = value["args"], value["kwargs"]
    if not positional:
        return keywords
    return positional[0] if type(positional) is list and len(positional) == 1 and not keywords else value


def coerce_object(value: Any) -> dict[str, Any]:
    value = parse_json_value(value)
    return value if type(value) is dict else {}


def coerce_objects(value: Any) -> list[dict[str, Any]]:
    value = parse_json_value(value)
    return [member for member in value if type(member) is dict] if type(value) is list else []


def coerce_payload(value: Any) -> Any:
    """Return a tool's input or output, left unparsed if it is nested deeper than `_MAX_PAYLOAD_DEPTH`."""
    payload = parse_json_value(value)
    if payload is None or (type(value) is str and value.count("{") + value.count("[") < _MAX_PAYLOAD_DEPTH):
        return None if payload == MASKED else payload
    level: list[Any] = [[payload]]
    for _ in range(_MAX_PAYLOAD_DEPTH):
        members = (member for parent in level for member in (parent.values() if type(parent) is dict else parent))
        level = [member for member in members if type(member) in (dict, list)]
        if not level:
            return None if payload == MASKED else payload
    return value if type(value) is str else None


def remove_key_prefix(attributes: Attributes, prefix: str) -> Attributes:
    return {key.removeprefix(prefix): value for key, value in attributes.items()}


def unflatten_attributes(attributes: Attributes, prefix: str, member_prefix: str = "") -> list[Attributes]:
    """Return the list that was flattened into keys of the form `PREFIX.N.MEMBER_PREFIXrest`."""
    members: dict[str, Attributes] = {}
    prefix += "."
    prefix_length = len(prefix)
    for key in attributes:
        if key.startswith(prefix):
            index, _, rest = key[prefix_length:].partition(".")
            if index in members:
                members[index][rest.removeprefix(member_prefix)] = attributes[key]
            elif index.isdecimal() and len(index) < 10:
                members[index] = {rest.removeprefix(member_prefix): attributes[key]}
    return [members[index] for index in sorted(members, key=int)] if members else []
