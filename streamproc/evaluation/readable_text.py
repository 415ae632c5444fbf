"""Makes a trace's values readable for a judge: no binary content, and no escape sequence in place of a letter."""

import re
from typing import Any

import orjson

from streamproc.core.messages import parse_json_text

_BASE64 = r"[A-Za-z0-9+/]"
_BINARY = re.compile(
    rf"""data:(?P<media_type>[\w.+-]{{1,32}}/[\w.+-]{{1,80}})(?:;[\w=.-]{{1,40}}){{0,3}};base64,(?:[\w+/=%-]|\\/){{32,}}+
      # A segment of a token, such as a JWT, is left whole for redaction.
      | (?<![\w+/.-])
        (?P<base64>{_BASE64}{{256,}}+={{0,2}}+(?![\w-]|\.\w)
          | (?:{_BASE64}{{60,76}}+(?:\r?\n|\\n)){{4,}}+(?:{_BASE64}*+={{1,2}})?)
      | \bb'(?=[^']{{0,16}}\\x)(?:[^'\\]|\\+.){{256,}}+'
      | "type":\ ?"Buffer",\ ?"data":\ ?\[[\d,\ ]{{256,}}+\]""",
    re.VERBOSE | re.ASCII,
)
_MIN_BINARY_CHARACTERS = 48
_BINARY_MARKERS = (";base64,", "\\x", '"Buffer"')
_BASE64_TO_ZEROS = bytes(0 if re.match(_BASE64, chr(code)) else 1 for code in range(256))
_BASE64_LINE = bytes(60)
_CHARACTER_CLASSES = tuple(map(re.compile, ("[a-z]", "[A-Z]", r"\d")))
# Each level of JSON inside a JSON string doubles the backslashes.
_ESCAPES = re.compile(r"(?:\\{1,8}u(?!00(?:[01].|22|5c))[0-9a-f]{4})+", re.IGNORECASE)


def format_value(value: Any) -> str:
    """Format a string or a JSON value. None and an empty object become ""."""
    if value is None or value == {}:
        return ""
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    if "\\u" in text and (not isinstance(value, str) or value[0] == '"' or parse_json_text(value) is not value):
        text = _ESCAPES.sub(_decode_escapes, text)
    return _BINARY.sub(_replace_binary, text) if len(text) >= _MIN_BINARY_CHARACTERS and _may_be_binary(text) else text


def _may_be_binary(text: str) -> bool:
    """True for every text that `_BINARY` matches, and many times faster than that search."""
    has_marker = any(marker in text for marker in _BINARY_MARKERS)
    return has_marker or _BASE64_LINE in text.encode(errors="replace").translate(_BASE64_TO_ZEROS)


def _decode_escapes(match: re.Match[str]) -> str:
    return bytes.fromhex(re.sub(r"[\\uU]", "", match[0])).decode("utf-16-be", "replace")


def _replace_binary(match: re.Match[str]) -> str:
    if match["base64"] and not all(pattern.search(match[0]) for pattern in _CHARACTER_CLASSES):
        return match[0]  # such as a DNA sequence or a long number
    return f"[binary: {match['media_type']}]" if match["media_type"] else "[binary]"
