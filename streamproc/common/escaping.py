"""Escapes terminal control characters and bidirectional overrides in untrusted strings."""

import re

_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BREAKS = re.compile(r"[\t\n\r\u2028\u2029]+")


def escape_control_characters(text: str) -> str:
    """Write control characters, other than tabs and line breaks, as escapes such as `\\x1b`."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def escape_line(text: str) -> str:
    return text if text.isprintable() else escape_control_characters(_BREAKS.sub(" ", text))
