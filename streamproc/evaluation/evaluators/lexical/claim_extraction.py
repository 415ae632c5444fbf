"""Selects the sentences of a response that state something, without citations, refusals and courtesies."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from streamproc.evaluation.evaluators.lexical.tokenizer import extract_terms, normalize_text, split_sentences

_MAX_QUOTE_CHARACTERS = 200
_CITATION = re.compile(
    r"\b(?:passage|source|document|step|chunk)s? ?#?\d+(?:(?:,| and|, and| &) \d+)*|\[\d+\]|^\W*\d{1,2}[.)](?!\d)"
)
_APOLOGY = re.compile("sorry|apologi[sz]e|unfortunately|抱歉|对不起|申し訳[あごりざいません]*")
_SOURCE = r"(?:passages?|context|documents?|sources?|text|information)"
_REFUSAL = re.compile(
    r"(?:\b(?:(?:i|we) (?:\w+ )?(?:cannot|not) (?:\w+ ){0,2}(?:answer|find|know|say|tell|help|sure|information)"
    r"|(?:unable|not possible) to (?:answer|determine|provide|say|find)|no (?:\w+ )?(?:information|mention)"
    rf"|{_SOURCE} (?:\w+ ){{0,2}}not (?:\w+ )?(?:mention|provide|specify|contain|say|state|include)"
    r"|not (?:\w+ )?(?:mentioned|specified|stated))\b"
    r"|无法(?:回答|确定|找到)|不知道|没有?找到|[わ分]かりません|見つかりません|お答えできません)"
)
_AFTER_REFUSAL = re.compile(r"[;:]| but | however\b|但是?|しかし|が、")
# An offer or a request states nothing, unless it has a number.
_COURTESY = re.compile(
    r"\W*(?:(?:would|could|can|do|shall|should) (?:you|i|we)|is there anything|which|how (?:can|may|would))\b\D*\?\W*\Z"
    r"|\W*(?:(?:if|should) (?:you|there)[^\d]{0,120}, )?(?:please |just )?"
    r"(?:let (?:me|us) know|feel free to|do not hesitate|confirm)\b\D*\Z"
    r"|\W*(?:have a \w+ (?:day|trip|flight|journey)|safe travels|thank you for (?:your )?\w+)\W*\Z"
)


class Claim(NamedTuple):
    original: str
    normalized: str
    terms: set[str]

    @property
    def quotation(self) -> str:
        sentence = self.original.strip()
        return f'"{sentence[:_MAX_QUOTE_CHARACTERS]}{"…" if len(sentence) > _MAX_QUOTE_CHARACTERS else ""}"'


def extract_claims(response: str) -> Iterator[Claim]:
    for sentence in split_sentences(response):
        normalized = _APOLOGY.sub(" ", _CITATION.sub(" ", normalize_text(sentence)))
        if _REFUSAL.search(normalized):
            normalized = ";".join(part for part in _AFTER_REFUSAL.split(normalized) if not _REFUSAL.search(part))
        if not _COURTESY.match(normalized) and (claim_terms := set(extract_terms(normalized))):
            yield Claim(sentence, normalized, claim_terms)
