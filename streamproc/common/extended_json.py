"""The JSON that Python and JavaScript write, which may have NaN, Infinity and lone surrogates."""

import json
from typing import Any

import orjson


def convert_extended_json(text: str | bytes) -> bytes:
    """Return standard JSON: NaN and Infinity become strings, and a lone surrogate U+FFFD. Raises `ValueError`."""
    try:
        document = json.loads(text.decode() if isinstance(text, bytes) else text, parse_constant=str)
        converted = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return converted.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def parse_extended_json(text: str | bytes) -> Any:
    """Raises `orjson.JSONDecodeError`, with the position of the first departure from standard JSON."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        try:
            return orjson.loads(convert_extended_json(text))
        except ValueError:
            raise error from None
