"""Finds the runs of digits in a text, and classifies each as a card, an account, an id or a phone number."""

import re
from collections.abc import Iterator

from streamproc.core.redaction.identifiers import compact_identifier, find_ibans, find_national_ids
from streamproc.core.redaction.labels import find_label
from streamproc.core.redaction.phones import NUMBER_END, NUMBER_START, extract_digits, find_phones, has_unit
from streamproc.core.redaction.scan import Finding, Scan

# Matches `Scan.shape`. Skips ISO dates and the suffixes of snake_case names, which are frequent in tool output.
_DIGIT_RUN = re.compile(rb"0(?<![0_]0)(?!000-00-00(?![-0]))(?<!0000-0)(?:[ .()/-]{0,3}+0){5,}+")
_CARD = re.compile(
    rf"{NUMBER_START}(?=(\d{{13,19}}|\d{{4}}(?:[ .-]\d{{4}}){{3}}|\d{{4}}[ .-]\d{{6}}[ .-]\d{{4,5}}){NUMBER_END})"
)
_ISSUED_CARD = re.compile(r"4\d{15}(?:\d{3})?|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:35|6\d)\d{14,17}")
_MIN_CARD_CHARACTERS = 13
_PREFIX = re.compile(r"(?:(?<![A-Za-z0-9])(?:[A-Z]{2}\d\d ?[A-Z]{4} ?|[A-Z][A-Z\d]{0,5}-?))?\Z")
_SUFFIX = re.compile(r"(?:-?[A-Z][A-Z\d]{0,7}(?![a-z]))?")
_DATE_OR_AMOUNT = re.compile(r"\d\d?[./-]\d\d?[./-](?:19|20)\d\d|\d+\.\d+|\d{1,3}(?:[ .]?000)+|\d{4} ?- ?[0-2]\d{3}")
_MIN_DISTANT_CHARACTERS = 8  # a shorter number needs an adjacent label
_MAX_IDENTIFIER_CHARACTERS = 48


def find_numbers(scan: Scan) -> Iterator[Finding]:
    text = scan.text
    for run in _DIGIT_RUN.finditer(scan.shape):
        start, end = run.span()
        window = max(0, start - 3), end + 2  # includes a leading +, %2B or (, and lookahead
        if end - start >= _MIN_CARD_CHARACTERS:
            yield from _find_cards(text, *window)
        yield from find_ibans(text, start)
        yield from find_national_ids(text, start, end)
        yield from _find_labelled_identifiers(text, start, end)
        yield from find_phones(text, *window)


def _find_cards(text: str, start: int, end: int) -> Iterator[Finding]:
    from stdnum import luhn

    for match in _CARD.finditer(text, start, end):
        digits, label = extract_digits(match[1]), find_label(text, match.start())
        is_public_id = digits == match[1] and label == ("PUBLIC", True)
        # A mistyped card number reveals nearly all of the real one.
        if label.kind == "CARD" or (not is_public_id and _ISSUED_CARD.fullmatch(digits) and luhn.is_valid(digits)):
            yield Finding(*match.span(1), "CARD", digits)


def _find_labelled_identifiers(text: str, start: int, end: int) -> Iterator[Finding]:
    if end - start > _MAX_IDENTIFIER_CHARACTERS or _DATE_OR_AMOUNT.fullmatch(text, start, end) or has_unit(text, end):
        return
    if (prefix := _PREFIX.search(text, max(0, start - 10), start)) and (suffix := _SUFFIX.match(text, end)):
        start, end = prefix.start(), suffix.end()
    kind, is_adjacent = find_label(text, start)
    is_amount = text.endswith(("$", "€", "£", "¥"), 0, start)
    if (
        (kind == "ID" or kind == "ACCOUNT")
        and (is_adjacent or end - start >= _MIN_DISTANT_CHARACTERS)
        and not is_amount
    ):
        yield Finding(start, end, kind, compact_identifier(text[start:end]))
