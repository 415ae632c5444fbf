"""Locates the sentences of a response that the judge found fault with."""

import re
from itertools import groupby
from typing import NamedTuple

from streamproc.core.contracts.decision import Decision
from streamproc.core.redaction import PLACEHOLDER_PATTERN
from streamproc.policy.models import LOCAL

_FAILING_VERDICTS = ("contradicted", "unsupported", "quote_not_found")
_TRUNCATION_SUFFIX = re.compile(r"( \[cut\]|\.\.\.|…)$")
_LOCAL_QUOTATION = re.compile(r': "(.+)"$', re.DOTALL)
_SENTENCE_REMAINDER = r"[^.!?\n]*[.!?]?"


class TextSegment(NamedTuple):
    text: str
    is_marked: bool


def split_marked_segments(response: str, decision: Decision | None) -> list[TextSegment]:
    """Return all of `response`, split where a failing sentence of `decision` starts or ends."""
    mask = bytearray(len(response))
    for sentence in _list_failing_sentences(decision) if decision else ():
        if match := re.search(_build_pattern(sentence), response):
            mask[match.start() : match.end()] = b"\x01" * len(match[0])
    segments, start = [], 0
    for is_marked, run in groupby(mask):
        end = start + len(bytes(run))
        segments.append(TextSegment(response[start:end], bool(is_marked)))
        start = end
    return segments


def _list_failing_sentences(decision: Decision) -> list[str]:
    """A model's free-form reasoning also quotes correct text, so only checked claims and `local` name a sentence."""
    result = decision.judge_result
    if result is None:
        return []
    sentences = [claim.claim for claim in result.claims or () if claim.verdict in _FAILING_VERDICTS]
    if (decision.judge_status or decision.overall_status) != "PASS":
        reasonings = (sample.reasoning for sample in result.iterations if LOCAL in (sample.model, result.judge.model))
        sentences += [match[1] for match in map(_LOCAL_QUOTATION.search, reasonings) if match]
    return sentences


def _build_pattern(sentence: str) -> str:
    """Whitespace can differ, and the archive numbers its redaction placeholders independently of the judge."""
    prefix, truncation_count = _TRUNCATION_SUFFIX.subn("", sentence)
    parts = [
        r"\s+".join(map(re.escape, re.split(r"\s+", part))) for part in re.split(PLACEHOLDER_PATTERN, prefix.strip())
    ]
    return PLACEHOLDER_PATTERN.join(parts) + (_SENTENCE_REMAINDER if prefix and truncation_count else "")
