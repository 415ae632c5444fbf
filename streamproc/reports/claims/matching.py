"""Checks whether a quote, or a statement's numbers, occur in a source text."""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import groupby

from streamproc.reports.wire import CamelModel, Sparse

_WORD = re.compile(r"\d+|[^\W\d_]+")
_ELLIPSIS = re.compile(r"\.\.\.|…")
_FIGURE = re.compile(r"\d{1,3}(?:[,.'\u00a0\u202f]\d{3})+|\d+(?:[.,]\d+)?", re.ASCII)
_NOT_A_DIGIT = re.compile(r"\D")
_NUMBER = re.compile(r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\w)\.\d+", re.ASCII)
# str.lower() maps these two differently in a string than one character at a time.
_CONTEXT_FREE_LOWER = str.maketrans({"Σ": "σ", "İ": "i"})


class QuoteMatch(CamelModel):
    found: bool = False
    in_order: bool = False
    fragments: int = 0
    missing: Sparse[list[str]] = []


def normalize_text(text: str) -> str:
    """The runs of letters and the runs of digits, in lower case, joined by spaces: "No.12b" gives "no 12 b"."""
    words = _WORD.findall(text.translate(_CONTEXT_FREE_LOWER).lower())
    return " ".join(words if text.isascii() else filter(None, map(_remove_numerals, words)))


def quote_fragments(quote: str) -> list[str]:
    """The normalized parts of a quote between its ellipses."""
    return [fragment for part in _ELLIPSIS.split(quote) if (fragment := normalize_text(part))]


def match_quote(quote: str, text: str) -> QuoteMatch:
    """Looks for each fragment of `quote` as whole words in `text`, ignoring case and punctuation."""
    fragments = quote_fragments(quote)
    padded = f" {normalize_text(text)} "
    missing = [fragment for fragment in fragments if f" {fragment} " not in padded]
    found = bool(fragments) and not missing
    in_order = found and _are_in_order(fragments, padded)
    return QuoteMatch(found=found, in_order=in_order, fragments=len(fragments), missing=missing)


def figures(text: str) -> list[str]:
    """The distinct numbers in `text`, as digits alone, so that 1,250 and 1.250 are one figure."""
    return list(dict.fromkeys(_NOT_A_DIGIT.sub("", figure) for figure in _FIGURE.findall(text)))


def missing_figures(statement: str, texts: Iterable[str]) -> list[str]:
    """The figures of `statement` that are in none of `texts`."""
    source_numbers = {figure for text in texts for figure in figures(text)}
    return [figure for figure in figures(statement) if figure not in source_numbers]


def contains_value(text: str, value: float) -> bool:
    """Return whether `value` is a complete numeric token of `text`, with or without commas: 5 is not in 2025."""
    expected = Decimal(repr(abs(value)))
    return any(
        Decimal(number[0].replace(",", "")) == expected and (value >= 0 or text.endswith(("-", "−"), 0, number.start()))
        for number in _NUMBER.finditer(text)
    )


def _remove_numerals(word: str) -> str:
    """`\\w` also takes numerals such as ² and ½, which are neither letters nor decimal digits."""
    if word.isalpha() or word.isdecimal():
        return word
    return " ".join("".join(run) for is_letter, run in groupby(word, str.isalpha) if is_letter)


def _are_in_order(fragments: list[str], padded: str) -> bool:
    offset = 0
    for fragment in fragments:
        offset = padded.find(f" {fragment} ", offset)
        if offset < 0:
            return False
        offset += len(fragment) + 1
    return True
