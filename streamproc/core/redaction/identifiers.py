"""Detects IBANs and the national ids that their format and checksum identify without a label."""

import re
from collections.abc import Iterator
from importlib import import_module

from streamproc.core.redaction.labels import find_label
from streamproc.core.redaction.scan import Finding, Scan, anchor_token

_START = anchor_token("A-Za-z0-9_")
# By `stdnum` module. A format of digits alone is listed only if it is too long to be valid by chance.
_CHECKED_FORMATS = {
    "us.ssn": r"[0-8]\d\d \d\d \d{4}",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "fr.nir": r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d",
    "ch.ssn": r"756\.\d{4}\.\d{4}\.\d\d",
    "be.nn": r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d",
    "se.personnummer": r"(?:19|20)?\d{6}-\d{4}",
    "fi.hetu": r"\d{6}[-A]\d{3}[\dA-Y]",
    "cl.rut": r"\d\d?\.\d{3}\.\d{3}-[\dKk]",
    "cn.ric": r"\d{6}(?:19|20)\d{9}[\dXx]",
    "kr.rrn": r"\d{6}-[1-8]\d{6}",
    "in_.aadhaar": r"(?<!\d )[2-9]\d{3} \d{4} \d{4}(?! \d)",
    "in_.pan": r"[A-Z]{3}P[A-Z]\d{4}[A-Z]",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "mx.curp": r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d",
}
_FORMATS_BY_MODULE = {module: re.compile(pattern) for module, pattern in _CHECKED_FORMATS.items()}
# United States, United Kingdom and Singapore.
_UNCHECKED_FORMATS = r"\d{3}-\d\d-\d{4}|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]|[STFG]\d{7}[A-Z]"
_NATIONAL_ID = re.compile(
    rf"{_START}(?<!\w-)(?:({_UNCHECKED_FORMATS})|{'|'.join(_CHECKED_FORMATS.values())})(?!\w|[-.]\d)", re.ASCII
)
_ALPHANUMERIC_SHAPE = re.compile(rb"AAAAA00(?:00A|A00A000A)")  # too few consecutive digits to be a digit run
_IBAN = re.compile(rf"{_START}(?=([A-Za-z]{{2}}\d\d(?:[ -]?[A-Za-z0-9]{{4}}){{2,7}}(?:[ -]?[A-Za-z0-9]{{1,3}})?))")
_MIN_IBAN_CHARACTERS = 15
_MAX_IBAN_CHARACTERS = 43
_MAX_PREFIX_CHARACTERS = 16  # before an identifier's first digit run


def find_alphanumeric_ids(scan: Scan) -> Iterator[Finding]:
    for hint in _ALPHANUMERIC_SHAPE.finditer(scan.shape):
        yield from find_national_ids(scan.text, *hint.span())


def find_national_ids(text: str, start: int, end: int) -> Iterator[Finding]:
    """Yield the national ids that overlap `text[start:end]`."""
    for match in _NATIONAL_ID.finditer(text, max(0, start - 4), end + 12):
        is_valid = match[1] or any(
            pattern.fullmatch(match[0]) and import_module(f"stdnum.{module}").is_valid(match[0])
            for module, pattern in _FORMATS_BY_MODULE.items()
        )
        if is_valid and find_label(text, match.start()) != ("PUBLIC", True):
            yield Finding(*match.span(), "ID", compact_identifier(match[0]))


def find_ibans(text: str, run_start: int) -> Iterator[Finding]:
    """Yield the IBAN whose first digit run begins at `run_start`."""
    for match in _IBAN.finditer(text, max(0, run_start - _MAX_PREFIX_CHARACTERS), run_start + _MAX_IBAN_CHARACTERS):
        if match.start() > run_start:
            return
        from stdnum import iban

        candidate = match[1]
        while len(candidate) >= _MIN_IBAN_CHARACTERS:  # the pattern may have consumed the words that follow
            if iban.is_valid(candidate, check_country=False):
                yield Finding(match.start(), match.start() + len(candidate), "ACCOUNT", compact_identifier(candidate))
                break
            candidate = candidate.rpartition(" ")[0]


def compact_identifier(identifier: str) -> str:
    return "".join(filter(str.isalnum, identifier)).upper()
