"""Detects a clause that negates a clause of the context, or repeats it with a different number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from streamproc.evaluation.evaluators.lexical.tokenizer import extract_terms

_CLAUSE_END = re.compile(r"[;、()]|,(?!\d{3})| but | while | whereas | unless | if | because ")
_NEGATES_NEXT = (
    r"\b(?:not(?! only| just)|no|non|never|cannot|neither|without)\b"
    r"|不(?![仅但过同错断少久管])|没|无(?![论线])|未(?!来)|禁止"
)
_NEGATES_PREVIOUS = r"(?<!ばなり)(?<!ばいけ)ません|(?<!ばなら)(?<!ばいけ)(?<!少)ない|なかっ|不可(?![\u3400-\u9fff])"
_NEGATION = re.compile(f"(?P<previous>{_NEGATES_PREVIOUS})|{_NEGATES_NEXT}")
_NEGATION_WINDOW_CHARACTERS = 48
_MIN_WORD_OVERLAP = 0.75  # the fraction of a clause's words that a matching clause must contain
_MAX_CANDIDATES_PER_TERM = 32  # keeps the time linear when a context repeats itself


class Conflict(Enum):
    NEGATION = "negation"
    POSSIBLE_NEGATION = "possible negation"
    NUMBER = "number"


class _Clause(NamedTuple):
    words: set[str]
    numbers: set[str]
    negated: set[str]


def _find_negated_terms(clause: str) -> Iterator[str]:
    if clause.isascii() and not ("no" in clause or "ever" in clause or "ither" in clause or "without" in clause):
        return  # fast path: most clauses have no negation
    for negation in _NEGATION.finditer(clause):
        before = extract_terms(clause[max(0, negation.start() - _NEGATION_WINDOW_CHARACTERS) : negation.start()])[-1:]
        after = extract_terms(clause[negation.end() : negation.end() + _NEGATION_WINDOW_CHARACTERS])[:1]
        yield from before if negation["previous"] else after or before


def _parse_clauses(sentence: str) -> Iterator[_Clause]:
    for text in _CLAUSE_END.split(sentence):
        clause_terms = set(extract_terms(text))
        numbers = {term for term in clause_terms if term[0].isdecimal()}
        if clause_terms:
            yield _Clause(clause_terms - numbers, numbers, set(_find_negated_terms(text)))


def _detect_conflict(claim_clause: _Clause, context_clause: _Clause) -> Conflict | None:
    shared_terms = claim_clause.words & context_clause.words | claim_clause.numbers & context_clause.numbers
    if claim_clause.negated.isdisjoint(shared_terms) != context_clause.negated.isdisjoint(shared_terms):
        is_restatement = claim_clause.words <= context_clause.words and 2 * len(claim_clause.words) >= len(
            context_clause.words
        )
        return Conflict.NEGATION if is_restatement and len(shared_terms) > 1 else Conflict.POSSIBLE_NEGATION
    if claim_clause.numbers - context_clause.numbers and context_clause.numbers - claim_clause.numbers:
        return Conflict.NUMBER
    return None


class Context:
    """Normalized sentences, indexed by their terms."""

    def __init__(self, sentences: Iterable[str]) -> None:
        self._clauses = [clause for sentence in sentences for clause in _parse_clauses(sentence)]
        self._postings: defaultdict[str, list[int]] = defaultdict(list)
        for index, clause in enumerate(self._clauses):
            for term in clause.words | clause.numbers:
                self._postings[term].append(index)
        self.terms = frozenset(self._postings)
        self._negated = {term for clause in self._clauses for term in clause.negated}

    def find_conflict(self, sentence: str) -> Conflict | None:
        """Return a conflict only if none of the closest context clauses agrees with `sentence`."""
        for claim_clause in _parse_clauses(sentence):
            if not (claim_clause.numbers or claim_clause.negated or claim_clause.words & self._negated):
                continue
            conflicts = [
                _detect_conflict(claim_clause, context_clause)
                for context_clause in self._find_closest_clauses(claim_clause)
            ]
            if conflicts and all(conflicts):
                return conflicts[0]
        return None

    def _find_closest_clauses(self, claim_clause: _Clause) -> list[_Clause]:
        query_terms = claim_clause.words | claim_clause.numbers
        if len(query_terms) < 2 or not claim_clause.words:
            return []
        postings = sorted(
            (self._postings[term] for term in query_terms & self.terms), key=lambda posting: (len(posting), posting[0])
        )
        indexes = {index for posting in postings[:4] for index in posting[:_MAX_CANDIDATES_PER_TERM]}
        overlaps = {index: len(claim_clause.words & self._clauses[index].words) for index in sorted(indexes)}
        min_overlap = max(_MIN_WORD_OVERLAP * len(claim_clause.words), *overlaps.values(), 0)
        return [self._clauses[index] for index, overlap in overlaps.items() if overlap >= min_overlap]
