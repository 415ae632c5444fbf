"""The views of a text that detectors search. All views have the same offsets as the text."""

import re
import string
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal["EMAIL", "PHONE", "CARD", "ACCOUNT", "ID", "IP", "SECRET"]

# Spaces, dashes, Arabic and Devanagari digits, and full-width forms other than sentence punctuation.
_ASCII_VARIANT = re.compile(
    r"[\u00a0\u2009\u202f\u3000\u2010-\u2015\u2212\u0660-\u0669\u06f0-\u06f9\u0966-\u096f"
    r"\uff08\uff09\uff0b\uff0d-\uff1a\uff1d\uff20-\uff5a]"
)
_SHAPES = bytes.maketrans((string.digits + string.ascii_letters).encode(), b"0" * 10 + b"a" * 26 + b"A" * 26)


class Finding(NamedTuple):
    start: int
    end: int
    kind: Kind
    identity: str  # equal for two spellings of one value


class Scan:
    __slots__ = ("encoded", "shape", "text")

    def __init__(self, text: str) -> None:
        self.text = text if text.isascii() else _ASCII_VARIANT.sub(_convert_to_ascii, text)
        self.encoded = self.text.encode("ascii", "replace")
        # Each digit is 0 and each letter a or A, so that a pattern starts with a literal, which `re` finds quickly.
        self.shape = self.encoded.translate(_SHAPES)


def anchor_token(token_characters: str) -> str:
    """Return a pattern for a token's start. A JSON escape such as `\\n` counts as white space."""
    return rf"(?:(?<![{token_characters}])(?!(?<=\\)[nrt])|(?<=\\[nrt]))"


def find_offsets(text: str, substring: str) -> Iterator[int]:
    offset = text.find(substring)
    while offset >= 0:
        yield offset
        offset = text.find(substring, offset + len(substring))


def _convert_to_ascii(match: re.Match[str]) -> str:
    character = match[0]
    if character.isdecimal():
        return str(int(character))
    normalized = unicodedata.normalize("NFKC", character)
    return normalized if normalized.isascii() else "-"
