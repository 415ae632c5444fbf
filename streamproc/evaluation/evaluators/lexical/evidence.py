"""Indexes all that can support a claim."""

from collections.abc import Sequence

from streamproc.evaluation.evaluators.lexical.claim_extraction import Claim
from streamproc.evaluation.evaluators.lexical.clauses import Context
from streamproc.evaluation.evaluators.lexical.fields import Fields, derive_terms, is_structured, remove_short_members
from streamproc.evaluation.evaluators.lexical.tokenizer import extract_terms, normalize_text, split_sentences

_MIN_STRUCTURED_FRACTION = 0.25  # of the sources' characters
_MIN_STATEMENT_OVERLAP = 0.75
_MAX_STATEMENT_COUNT = 500  # keeps the time linear


class Evidence:
    def __init__(self, question: str, sources: Sequence[str], statements: Sequence[str]) -> None:
        structured_sources = list(filter(is_structured, sources))
        structured_length = sum(map(len, structured_sources))
        self.is_structured = structured_length > _MIN_STRUCTURED_FRACTION * sum(map(len, sources))
        self.fields = Fields(structured_sources)
        self.context = Context(sentence for text in sources for sentence in _split_prose(text))
        self.source_terms = self.context.terms.union(*map(derive_terms, structured_sources))
        sentences = [sentence for text in statements for sentence in _split_normalized(text)]
        self.known_terms = self.source_terms.union(
            extract_terms(normalize_text(question)), *map(extract_terms, sentences)
        )
        self._statements = [
            set(extract_terms(sentence))
            for text in statements
            if text != question
            for sentence in _split_normalized(text)
            if not sentence.endswith(("?", "？"))
        ][:_MAX_STATEMENT_COUNT]

    def find_unsourced_terms(self, claim: Claim) -> set[str]:
        """Return the terms of `claim` that are neither in a source nor in a statement that `claim` repeats.

        A long system prompt has most words of its domain, so only one sentence of it can support a claim.
        """
        terms = claim.terms - self.source_terms
        for statement in self._statements:
            if terms and len(claim.terms & statement) >= _MIN_STATEMENT_OVERLAP * len(claim.terms):
                terms -= statement
        return terms


def _split_prose(source: str) -> list[str]:
    return _split_normalized(remove_short_members(source) if is_structured(source) else source)


def _split_normalized(text: str) -> list[str]:
    return split_sentences(normalize_text(text))
