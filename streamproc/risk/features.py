"""The features of a risk model. Increment `FEATURE_VERSION` with any change to them, or to the tokenizer."""

import re
from array import array
from collections import Counter
from collections.abc import Sequence, Set
from itertools import pairwise
from math import log1p, sqrt
from typing import NamedTuple

from xxhash import xxh32_intdigest

from streamproc.evaluation.evaluators.lexical.tokenizer import is_number, split_sentences
from streamproc.risk.inputs import RiskInput
from streamproc.risk.terms import split_terms

FEATURE_VERSION = 1

# Few buckets, so that many words share each one and a weight does not identify a word.
_TERM_BUCKET_COUNT = 4096
_MODEL_BUCKET_COUNT = 256
FIRST_MODEL_BUCKET = 2 * _TERM_BUCKET_COUNT
BUCKET_COUNT = FIRST_MODEL_BUCKET + _MODEL_BUCKET_COUNT
_LENGTH_SMOOTHING = 5  # added to a term count, so that one new term does not dominate a short sentence
_MAX_COUNT = 10**9
_TOOL_CALL = re.compile(r"Tool ([^\s(]+)\((.*?)\) (returned: |failed: |was called;)", re.DOTALL)


class Features(NamedTuple):
    measures: Sequence[float]
    """Overlap with the context, tool calls and lengths, in a fixed order."""
    buckets: Sequence[int]
    """Distinct hashes of the response's terms, of those that are not in the context, and of the model version."""


def extract_features(risk_input: RiskInput) -> Features:
    context_terms = split_terms("\n".join(risk_input.context))
    question_terms = set(split_terms(risk_input.question))
    statement_terms = split_terms("\n".join(risk_input.statements))
    known_terms = question_terms.union(context_terms, statement_terms)
    sentences = list(filter(None, map(split_terms, split_sentences(risk_input.response))))
    response_terms = set[str]().union(*sentences)
    new_terms = response_terms - known_terms
    sentence_pairs = [set(pairwise(terms)) for terms in sentences]
    known_pairs = set[tuple[str, str]]().union(*sentence_pairs).intersection(pairwise(context_terms))
    counts = (
        *(len(risk_input.response), len(sentences), len(response_terms), len(context_terms), len(question_terms)),
        *(risk_input.latency_ms, risk_input.input_tokens, risk_input.output_tokens),
        sum(map(is_number, new_terms)),
        *_count_tool_calls(risk_input.context),
    )
    measures = (
        *(log1p(min(max(count, 0), _MAX_COUNT)) for count in counts),
        sqrt(len(new_terms)),
        _compute_fraction(new_terms, response_terms),
        _compute_fraction(question_terms - response_terms, question_terms),
        _compute_fraction(response_terms - new_terms, known_terms),
        *_summarize_novelty([set(terms) for terms in sentences], known_terms),
        *_summarize_novelty(sentence_pairs, known_pairs),
    )
    # Numbers are not hashed: they are often identifiers.
    term_buckets = {
        term: xxh32_intdigest(term.encode()) % _TERM_BUCKET_COUNT for term in response_terms if term.isalpha()
    }
    buckets = {
        *term_buckets.values(),
        *(_TERM_BUCKET_COUNT + term_buckets[term] for term in term_buckets.keys() & new_terms),
        FIRST_MODEL_BUCKET + xxh32_intdigest(risk_input.model_version.encode()) % _MODEL_BUCKET_COUNT,
    }
    return Features(measures, array("H", sorted(buckets)))


def _compute_fraction(part: Set[object], whole: Set[object]) -> float:
    return len(part) / (len(whole) + _LENGTH_SMOOTHING)


def _summarize_novelty(sentences: Sequence[Set[object]], known: Set[object]) -> tuple[float, float, float]:
    """Return the highest, the second highest and the mean fraction of a sentence that is not in `known`."""
    fractions = sorted((_compute_fraction(sentence - known, sentence) for sentence in sentences), reverse=True)
    highest, second_highest, *_ = *fractions[:2], 0.0, 0.0
    return highest, second_highest, sum(fractions) / max(len(fractions), 1)


def _count_tool_calls(context: Sequence[str]) -> tuple[int, int, int, int]:
    """Return the calls, the failed ones, those that repeat an input, and the calls of the most frequent tool."""
    calls = [call.groups() for entry in context if (call := _TOOL_CALL.match(entry))]
    failure_count = sum(outcome == "failed: " for _, _, outcome in calls)
    repeat_count = len(calls) - len({call[:2] for call in calls})
    return len(calls), failure_count, repeat_count, max(Counter(call[0] for call in calls).values(), default=0)
