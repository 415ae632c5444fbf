"""Detects e-mail and IP addresses."""

import ipaddress
import re
from collections.abc import Iterator

from streamproc.core.redaction.scan import Finding, Scan, anchor_token, find_offsets

# Not \w: Chinese and Japanese put no space between a sentence and an address.
_LETTER = r"A-Za-z0-9\u00c0-\u052f"
_MAILBOX = rf"{_LETTER}._+\-"
_LOCAL_PART = re.compile(rf"{anchor_token(_MAILBOX)}[{_MAILBOX}]++(?:['%][{_MAILBOX}]++){{0,3}}\Z")
_DOMAIN = re.compile(rf"(?:[{_LETTER}-]{{1,63}}\.){{1,8}}(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z\u0400-\u04ff]{{2,24}}")
_URL_USER = re.compile(r"://(?:[^\s/:@]*:[^\s/@]*)?\Z")
_MAX_LOCAL_PART_CHARACTERS = 256

_IP_HINTS = {".": re.compile(rb"\.0{1,3}\.0{1,3}\.0"), ":": re.compile(rb":(?::|[0aA]{1,4}:[0aA]{1,4}:)")}
_IP = re.compile(
    rf"{anchor_token('A-Za-z0-9_.')}(?:\d{{1,3}}(?:\.\d{{1,3}}){{3}}"
    r"|(?:[23][0-9A-Fa-f]{3}|[Ff][C-Ec-e][0-9A-Fa-f]{2})(?::[0-9A-Fa-f]{0,4}){1,6}:[0-9A-Fa-f]{1,4}(?!:\w))(?!\w|\.\d)",
    re.ASCII,
)
_MAX_IP_CHARACTERS = 40
_VERSION_LABEL = re.compile(
    r"(?i)(?:version|\bver|\bv|build|release|firmware|section|clause|chapter|§|==|(?:upgrad|updat)ed? (?:to|from))"
    r"(?: is)?[\s\\\"':=.]{0,6}\Z"
)


def find_emails(scan: Scan) -> Iterator[Finding]:
    text = scan.text
    for separator in ("@", "%40"):  # %40 in a URL
        previous_end = 0
        for offset in find_offsets(text, separator) if separator[0] in text else ():
            if domain := _DOMAIN.match(text, offset + len(separator)):
                start = max(previous_end, offset - _MAX_LOCAL_PART_CHARACTERS)
                start = max(start, text.rfind(" ", start, offset))
                if (local_part := _LOCAL_PART.search(text, start, offset)) and not _is_login(text, local_part):
                    yield Finding(local_part.start(), domain.end(), "EMAIL", f"{local_part[0]}@{domain[0]}".lower())
            previous_end = offset


def _is_login(text: str, local_part: re.Match[str]) -> bool:
    """Return whether `local_part` is the user or the password in a URL, so that a host name follows it."""
    start = local_part.start()
    is_in_url = _URL_USER.search(text, max(0, start - 64), start) is not None
    return local_part[0] == "git" or (is_in_url and text[local_part.end()] == "@")


def find_ip_addresses(scan: Scan) -> Iterator[Finding]:
    for separator, pattern in _IP_HINTS.items():
        offset = scan.text.find(separator)
        while offset >= 0 and (hint := pattern.search(scan.shape, offset)):
            offset = hint.end()
            match = _IP.search(scan.text, max(0, hint.start() - _MAX_IP_CHARACTERS), hint.start() + _MAX_IP_CHARACTERS)
            while match and match.end() <= hint.start():
                match = _IP.search(scan.text, match.end(), hint.start() + _MAX_IP_CHARACTERS)
            if match and match.start() <= hint.start():
                offset = max(offset, match.end())
                if address := _parse_host_address(scan.text, match):
                    yield Finding(*match.span(), "IP", address)


def _parse_host_address(text: str, match: re.Match[str]) -> str | None:
    """Return None for a version number, a network, a netmask or a loopback address."""
    try:
        address = ipaddress.ip_address(match[0])
    except ValueError:
        return None
    if address.is_loopback or match[0].startswith(("0.", "255.")) or match[0].endswith(".0"):
        return None
    return None if _VERSION_LABEL.search(text, max(0, match.start() - 24), match.start()) else str(address)
