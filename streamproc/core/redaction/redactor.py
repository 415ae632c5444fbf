"""Replaces findings with placeholders. A placeholder is a count, not a hash, so it reveals nothing about the value."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from streamproc.core.redaction.addresses import find_emails, find_ip_addresses
from streamproc.core.redaction.credentials import find_secrets, is_secret_member
from streamproc.core.redaction.identifiers import find_alphanumeric_ids
from streamproc.core.redaction.numbers import find_numbers
from streamproc.core.redaction.scan import Finding, Kind, Scan, find_offsets

PLACEHOLDER_PATTERN = r"\[[A-Z]+_\d+\]"

# Of two findings with the same span, the earlier detector's applies.
_TEXT_DETECTORS = find_secrets, find_emails
_ALL_DETECTORS = *_TEXT_DETECTORS, find_ip_addresses, find_numbers, find_alphanumeric_ids
# A name that no detector matches: snake_case, or too short for a key and with too few digits for a number.
_PLAIN_NAME = re.compile(r"[a-z_]*+|(?=.{0,19}\Z)(?![A-Z]{5})(?:[A-Za-z_#/-]*+[0-9]){0,5}+[A-Za-z_#/-]*+")
_MAX_REMEMBERED_VALUES = 32  # each costs one substring search of every later text
_MIN_REMEMBERED_CHARACTERS = 6
_MAX_KEY_CHARACTERS = 64
_WRAPPER_KEYS = frozenset(("value", "number"))  # these inherit the enclosing member's key as context


def redact_names(names: list[str]) -> list[str]:
    """Redact tool names or chunk ids. Names that cannot hold a private value are not scanned."""
    return names if all(map(_PLAIN_NAME.fullmatch, names)) else list(map(Redactor().redact_text, names))


class Redactor:
    """Redacts the texts of one trace, so that a value has the same placeholder wherever it appears in them."""

    def __init__(self, excluded_kinds: Collection[Kind] = ()) -> None:
        self._excluded_kinds = excluded_kinds
        self._placeholders: dict[Kind, dict[str, str]] = {}
        self._remembered: dict[str, Finding] = {}  # a value that a label identified may recur without the label

    def redact_text(self, text: str) -> str:
        if not self._remembered and _PLAIN_NAME.fullmatch(text):
            return text
        return self._replace_findings(text, 0, len(text))

    def redact_value(self, value: Any) -> Any:
        """Return a redacted copy of a JSON value. A member's key is context, and a private number becomes a string."""
        root = [value]
        pending: list[tuple[Any, Any, str]] = [(root, 0, "")]  # not recursive, because the input sets the depth
        while pending:
            parent, index, key = pending.pop()
            node = parent[index]
            if isinstance(node, dict):
                members = parent[index] = {self.redact_text(str(name)): child for name, child in node.items()}
                pending += ((members, name, key if name in _WRAPPER_KEYS else name) for name in reversed(members))
            elif isinstance(node, list | tuple):
                elements = parent[index] = list(node)
                pending += ((elements, position, key) for position in reversed(range(len(elements))))
            elif isinstance(node, str | int) and not isinstance(node, bool):
                text = str(node)
                if (redacted := self._redact_member(key[-_MAX_KEY_CHARACTERS:], text)) != text:
                    parent[index] = redacted
        return root[0]

    def _redact_member(self, key: str, text: str) -> str:
        if is_secret_member(key, text):
            finding = Finding(0, len(text), "SECRET", text)
            self._remember_value(text, finding)
            return self._get_placeholder(finding)
        if len(text) < 3 or (text.isalpha() and len(text) < 20):
            return text
        prefix = f'"{key}": "'
        return self._replace_findings(f'{prefix}{text}"', len(prefix), len(prefix) + len(text))

    def _replace_findings(self, text: str, start: int, end: int) -> str:
        """Return `text[start:end]` redacted. The rest of `text` is context."""
        scan = Scan(text)
        detectors = _ALL_DETECTORS if ord("0") in scan.shape else _TEXT_DETECTORS
        findings = [finding for detector in detectors for finding in detector(scan)]
        if not findings and not self._remembered:
            return text[start:end]
        for finding in findings:
            self._remember_value(text[finding.start : finding.end], finding)
        findings += self._find_remembered_values(text)
        segments: list[str] = []
        offset = start
        for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end)):
            if finding.end > offset and finding.kind not in self._excluded_kinds:
                if finding.start >= offset or not segments:  # findings that overlap share the first one's placeholder
                    segments += text[offset : finding.start], self._get_placeholder(finding)
                offset = finding.end
        return "".join(segments) + text[offset:end]

    def _remember_value(self, value: str, finding: Finding) -> None:
        if (
            finding.kind not in ("EMAIL", "IP")
            and len(self._remembered) < _MAX_REMEMBERED_VALUES
            and len(value) >= _MIN_REMEMBERED_CHARACTERS
            and not value.isalpha()  # it may also be an ordinary word
        ):
            self._remembered.setdefault(value, finding)

    def _find_remembered_values(self, text: str) -> Iterator[Finding]:
        for value, finding in self._remembered.items():
            for start in find_offsets(text, value):
                end = start + len(value)
                if not (text[start - 1 : start].isdecimal() or text[end : end + 1].isdecimal()):
                    yield finding._replace(start=start, end=end)

    def _get_placeholder(self, finding: Finding) -> str:
        placeholders = self._placeholders.setdefault(finding.kind, {})
        return placeholders.setdefault(finding.identity, f"[{finding.kind}_{len(placeholders) + 1}]")
