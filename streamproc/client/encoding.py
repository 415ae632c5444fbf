"""JSON encoding of arbitrary application values."""

from collections.abc import Mapping
from typing import Any

import orjson

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


def encode_json(value: Any) -> bytes:
    return orjson.dumps(value, _convert_to_builtin, _OPTIONS)


def snapshot_value(value: Any) -> Any:
    """Encode `value` now, because the application may mutate it later. Falls back to its string form."""
    try:
        return orjson.Fragment(encode_json(value))
    except TypeError:  # a reference cycle, an integer over 64 bits or a lone surrogate
        return to_string(value)


def to_string(value: Any) -> str:
    try:
        text = value if isinstance(value, str) else str(value)
    except Exception:
        return f"<{type(value).__name__}>"
    return text if text.isascii() else text.encode(errors="replace").decode()


def _convert_to_builtin(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # most model SDKs return pydantic models
        return value.model_dump()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, set | frozenset | tuple) else to_string(value)
