"""Detects phone numbers in a run of digits."""

import re
from collections.abc import Iterator

from streamproc.core.redaction.labels import find_label
from streamproc.core.redaction.scan import Finding, anchor_token

NUMBER_START = rf"{anchor_token('A-Za-z0-9_')}(?<![A-Za-z0-9][.-](?=\d))(?<![$€£¥])"
NUMBER_END = r"(?![A-Za-wyz\d_]|[.-]\d)"  # x may start an extension

_INTERNATIONAL = re.compile(
    rf"(?:%2[Bb]|{NUMBER_START}(?:\+ ?(?!\d+\.\d+(?![.\d]))|00 ?|011[ -]))"
    rf"([1-9](?:[ .()/-]{{0,3}}\d){{7,14}}){NUMBER_END}"
)
_NATIONAL = re.compile(
    rf"""{NUMBER_START}(?:
        (?:\+?1[ .-]?)?[1-9]\d\d[.-]\d{{3}}[ .-]\d{{4}}                     # North American
      | [2-9]\d\d\ [2-9]\d\d\ (?!\d\d00)\d{{4}}(?!\ \d)                     # unless round, or in a list
      | (?:[18][ .-]?)?\(\d{{2,5}}\)[ .-]?\d{{3,5}}(?:[ .-]?\d{{4}}|[ -]\d{{3}}|(?:[ -]\d\d){{2}})  # area code
      | 0[1-9]\d{{0,3}}[ ./-]{{1,3}}(?:\d{{3,4}}[ .-]\d{{3,4}}|\d{{6,8}})   # with a trunk prefix
      | 0[1-9]\d{{0,2}}[ -]\d{{2,3}}(?:[ .-]\d\d){{2,3}}                    # with a trunk prefix, in pairs
      | 0[1-9](?:[.-]\d\d){{4}}
      | 07[1-9]\d{{8}}                                                      # British mobile
      | 1[3-9]\d[ -]\d{{4}}[ -]\d{{4}}                                      # Chinese mobile
    ){NUMBER_END}""",
    re.VERBOSE,
)
_ANY_FORMAT = re.compile(rf"{NUMBER_START}\(?\d(?:[ .()/-]{{0,3}}\d){{6,14}}{NUMBER_END}")
_DATE_OR_AMOUNT = re.compile(
    r"(?:\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./]\d{4}|\d+\.\d+|(?:19|20)\d\d ?- ?(?:19|20)\d\d"
    r"|\d{1,3}(?:[ .]\d{3})*[ .]?000|1[5-9]\d{8}(?:\d{3})?)(?![-.\d]| \d)"  # or round, or a Unix time
)
_UNIT = re.compile(
    r" ?(?:%|[$€£¥]|(?:times|rows|bytes|ms|tokens|records|users|units|items|seconds|people|USD|EUR|[kKMG]B)\b)"
)
_MIN_DISTANT_DIGITS = 9  # a shorter number needs an adjacent label
_IDENTITY_DIGITS = 9  # excludes the country code and the trunk prefix


def find_phones(text: str, start: int, end: int) -> Iterator[Finding]:
    for match in _INTERNATIONAL.finditer(text, start, end):
        if length := _measure_international_number(text, match):
            yield _create_finding(text, match.start(), match.start(1) + length)
    matches = list(_NATIONAL.finditer(text, start, end))
    for match in matches or _ANY_FORMAT.finditer(text, start, end):
        label = find_label(text, match.start())
        if matches:
            is_phone = label != ("PUBLIC", True)
        else:
            is_long = len(extract_digits(match[0])) >= _MIN_DISTANT_DIGITS
            is_phone = label.kind == "PHONE" and (label.is_adjacent or is_long) and not has_unit(text, match.end())
        if is_phone and not _DATE_OR_AMOUNT.match(match[0]):
            yield _create_finding(text, *match.span())


def extract_digits(number: str) -> str:
    return "".join(filter(str.isdecimal, number))


def has_unit(text: str, offset: int) -> bool:
    return _UNIT.match(text, offset) is not None


def _measure_international_number(text: str, match: re.Match[str]) -> int:
    """Return the length of the phone number at the start of `match[1]`, or 0 if there is none."""
    import phonenumbers

    has_plus = match[0].startswith(("+", "%"))
    if has_unit(text, match.end()) or (not has_plus and find_label(text, match.start()) == ("PUBLIC", True)):
        return 0
    for candidate in dict.fromkeys((match[1], match[1].rpartition(" ")[0])):  # another number may follow
        try:
            if phonenumbers.is_valid_number(phonenumbers.parse(f"+{candidate}")):
                return len(candidate)
        except phonenumbers.NumberParseException:
            break
    # A mistyped number reveals nearly all of the real one.
    return len(match[1]) if has_plus and not _DATE_OR_AMOUNT.match(match[1]) else 0


def _create_finding(text: str, start: int, end: int) -> Finding:
    return Finding(start, end, "PHONE", extract_digits(text[start:end]).lstrip("0")[-_IDENTITY_DIGITS:])
