"""A strict JSON parser: rejects duplicate keys, non-finite numbers and values that cannot be serialized again."""

import json
import math
import re
from collections import Counter
from typing import Any

from pydantic_core import to_json

from streamproc.common.errors import DocumentError, convert_document_errors
from streamproc.common.validation_errors import format_path

_MAX_DEPTH = 200  # pydantic cannot serialize values nested much deeper
TOO_DEEP_MESSAGE = "nested too deeply"
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def parse_json(text: str | bytes, error_type: type[Exception]) -> Any:
    """Raises `error_type`, with the location of the error."""
    with convert_document_errors(error_type):
        return require_serializable(_decode_json(text))


def _decode_json(text: str | bytes) -> Any:
    try:
        return json.loads(
            text, object_pairs_hook=_build_object, parse_float=_parse_finite_float, parse_constant=_parse_finite_float
        )
    except json.JSONDecodeError as error:
        raise DocumentError(_format_decode_error(error)) from None
    except UnicodeDecodeError as error:
        raise DocumentError(f"not UTF-8 text at byte {error.start}; save the file as UTF-8") from None
    except RecursionError:
        raise DocumentError(TOO_DEEP_MESSAGE) from None
    except ValueError:
        raise DocumentError("holds an integer of thousands of digits") from None


def require_serializable(value: Any) -> Any:
    """Return `value` if it can be serialized as JSON. This is the only check of a model's unknown fields."""
    try:
        to_json([[[[value]]]])  # the extra levels are those of a summary report that embeds it
    except ValueError as error:
        _raise_first_invalid_value(value, ())  # slow, so it runs only after a failure
        raise DocumentError(f"cannot be written as JSON: {error}") from None
    return value


def _format_decode_error(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "is empty"
    excerpt = error.doc[error.pos : error.pos + 20].partition("\n")[0]
    location = f"line {error.lineno}, column {error.colno}"
    if error.msg == "Extra data" and excerpt.startswith(("{", "[")):
        return f"has a second JSON value ({location}), as in JSON Lines; expected one document in a file"
    return f"not JSON: {error.msg} ({location}, {f'at {excerpt!r}' if excerpt else 'where the text ends'})"


class _InvalidValue:
    """Placeholder for an invalid value, whose path is determined after the document is parsed."""

    def __init__(self, cause: str) -> None:
        self.cause = cause


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any] | _InvalidValue:
    mapping = dict(pairs)
    if len(mapping) == len(pairs):
        return mapping
    [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
    return _InvalidValue(f"the key {key!r} appears twice")


def _parse_finite_float(text: str) -> float | _InvalidValue:
    number = float(text)
    return number if math.isfinite(number) else _InvalidValue(f"{text:.40} is not a finite number")


def _raise_first_invalid_value(value: Any, path: tuple[str | int, ...]) -> None:
    if len(path) > _MAX_DEPTH:
        raise DocumentError(f"{format_path(path[:5])}...: {TOO_DEEP_MESSAGE}")
    if isinstance(value, str) and _SURROGATE.search(value):
        value = _InvalidValue("holds text that is not valid Unicode")
    if isinstance(value, _InvalidValue):
        raise DocumentError(f"{format_path(path) or 'the document'}: {value.cause}")
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        _raise_first_invalid_value(key, path)
        _raise_first_invalid_value(child, (*path, key))
