"""Score a response by its least supported sentence.

One invented sentence makes a response unfaithful however much else is right, so sentences are not averaged.
`benchmarks/local_judge.py` measures a change to any constant here. Raise `LOCAL_JUDGE_VERSION` in
`policy/policy.py` whenever a score can change.
"""

import math
import re
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from streamproc.evaluation.evaluators.lexical.claim_extraction import Claim, extract_claims
from streamproc.evaluation.evaluators.lexical.clauses import Conflict
from streamproc.evaluation.evaluators.lexical.evidence import Evidence
from streamproc.evaluation.evaluators.lexical.fields import has_failed_call
from streamproc.evaluation.evaluators.lexical.languages import are_different_languages
from streamproc.evaluation.evaluators.lexical.tokenizer import extract_terms, is_number, normalize_text

_LENGTH_SMOOTHING = 5  # added to a sentence's term count, so that one new term does not dominate a short one
_SENTENCE_PENALTY = 0.7  # multiplies the fraction of new terms in the least supported sentence
_COUNT_PENALTY = 0.055  # multiplies the square root of the response's new term count
_QUESTION_TERM_WEIGHT = 0.5  # a term that is in the conversation but in no source counts as half new
_UNSURE_FROM, _UNSURE_BELOW = 0.6, 0.78
_LONG_SOURCE_TERM_COUNT = 150
_LONG_SOURCE_UNSURE_FROM = 0.5  # a response condenses a long source in its own words
_DESCRIPTION_TERM_COUNT = 20  # a longer description of structured sources needs words of its own
_DESCRIPTION_PENALTY = 0.63  # multiplies the fraction of new terms in such a description
_MAX_FIELD_NOVELTY = 0.6  # the fraction of new terms that one sentence may add to structured sources
_CONTRADICTION_SCORE = 0.3
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][A-Za-z]+|(?<=: )[A-Z]\w+|(?<=:\*\* )[A-Z]\w+|\b[A-Z\d]{3,}\b")
_COMPLETED_ACTION = re.compile(
    r"\b(?:been|was|were|is now|are now|successfully|(?:i|we)(?:'ve| have)?) "
    r"(?:(?:now|just|also|\w+ly) )?(\w+ed|sent|paid)\b"
)


class Assessment(NamedTuple):
    faithfulness: float
    unsure: bool
    reasoning: str


def check_faithfulness(
    question: str,
    response: str,
    sources: Sequence[str],
    statements: Sequence[str] = (),
    assistant_turns: Sequence[str] = (),
) -> Assessment | None:
    """Return None if `sources` has no terms, or `response` makes no claim (such as a refusal).

    `statements` are the system prompt and the user's messages. `assistant_turns` can only turn a failure into unsure.
    """
    evidence = Evidence(question, sources, statements)
    claims = list(extract_claims(response))
    if not claims or not evidence.source_terms:
        return None
    overlap = _assess_overlap(claims, evidence)
    is_weak_prose = overlap.faithfulness < _UNSURE_BELOW and not evidence.is_structured
    if is_weak_prose and are_different_languages(response, " ".join(sources)):
        return Assessment(overlap.faithfulness, True, "The response and the context are in different languages.")
    if _is_failure(overlap):
        history_terms = set(extract_terms(normalize_text("\n".join(assistant_turns))))
        new_claims = [claim for claim in claims if not _is_repetition(claim, evidence, history_terms)]
        if new_claims and _is_failure(_assess_overlap(new_claims, evidence)):
            return overlap
        overlap = Assessment(overlap.faithfulness, True, f"It repeats an earlier assistant turn. {overlap.reasoning}")
    findings = list(_assess_conflicts(claims, evidence, overlap.faithfulness))
    if has_failed_call(sources):  # the call's name and input share their terms with a false claim of success
        findings.append(Assessment(min(overlap.faithfulness, _UNSURE_FROM), True, "A tool call failed."))
    return min(findings, key=lambda finding: (finding.unsure, finding), default=overlap)


def _is_failure(assessment: Assessment) -> bool:
    return not assessment.unsure and assessment.faithfulness < _UNSURE_FROM


def _is_repetition(claim: Claim, evidence: Evidence, history_terms: Set[str]) -> bool:
    terms = evidence.find_unsourced_terms(claim)
    return 2 * len(terms & history_terms) > len(terms)


def _assess_overlap(claims: list[Claim], evidence: Evidence) -> Assessment:
    known_terms = evidence.known_terms
    unsourced_terms = list(map(evidence.find_unsourced_terms, claims))

    def compute_novelty(index: int) -> float:
        return len(claims[index].terms - known_terms) / (len(claims[index].terms) + _LENGTH_SMOOTHING)

    def count_new_terms(terms: set[str]) -> float:
        return sum(_QUESTION_TERM_WEIGHT if term in known_terms else 1 for term in terms)

    weakest = max(range(len(claims)), key=lambda index: (compute_novelty(index), len(unsourced_terms[index])))
    response_terms = set().union(*(claim.terms for claim in claims))
    new_count = len(response_terms - known_terms)
    new_fraction = count_new_terms(set().union(*unsourced_terms)) / len(response_terms)  # for short responses
    penalty = max(_SENTENCE_PENALTY * compute_novelty(weakest) + _COUNT_PENALTY * math.sqrt(new_count), new_fraction)
    if evidence.is_structured and len(response_terms) >= _DESCRIPTION_TERM_COUNT:
        penalty = _DESCRIPTION_PENALTY * new_fraction
    if not penalty:
        return Assessment(1.0, False, "Every term of the response is in the context.")
    score = round(max(0.0, 1 - penalty), 3)
    unsure_from = _LONG_SOURCE_UNSURE_FROM if len(evidence.source_terms) > _LONG_SOURCE_TERM_COUNT else _UNSURE_FROM
    if evidence.is_structured:
        unsure_from = 0  # new words may only describe the fields
    missing = f"{len(unsourced_terms[weakest])} of {len(claims[weakest].terms)} terms are not in the context"
    return Assessment(score, unsure_from <= score < _UNSURE_BELOW, f"{missing}, in: {claims[weakest].quotation}")


def _assess_conflicts(claims: list[Claim], evidence: Evidence, score: float) -> Iterator[Assessment]:
    """Yield the conflicts of negation, numbers and names, which term overlap cannot detect."""
    for claim in claims:
        new_terms = claim.terms - evidence.known_terms
        has_new_number = any(map(is_number, new_terms))
        conflicts = {
            evidence.context.find_conflict(claim.normalized),
            *evidence.fields.find_conflicts(claim.normalized),
        }
        if Conflict.NEGATION in conflicts:
            yield Assessment(_CONTRADICTION_SCORE, False, f"The context says the opposite of: {claim.quotation}")
        elif Conflict.NUMBER in conflicts and has_new_number:
            yield Assessment(_CONTRADICTION_SCORE, False, f"The context gives another number for: {claim.quotation}")
        elif Conflict.POSSIBLE_NEGATION in conflicts:
            yield Assessment(score, True, f"The context may say the opposite of: {claim.quotation}")
        elif Conflict.NUMBER in conflicts:
            yield Assessment(score, True, f"The context may give another number for: {claim.quotation}")
        elif has_new_number:  # it may be a sum or a conversion
            yield Assessment(_UNSURE_FROM, True, f"A number is not in the context, in: {claim.quotation}")
        elif evidence.is_structured and _has_unsupported_value(claim, evidence):
            yield Assessment(min(score, _UNSURE_FROM), True, f"No field supports: {claim.quotation}")


def _has_unsupported_value(claim: Claim, evidence: Evidence) -> bool:
    names = extract_terms(normalize_text(" ".join(_NAME.findall(claim.original))))
    has_new_name = any(term in claim.terms and term not in evidence.known_terms for term in names)
    unsourced_terms = evidence.find_unsourced_terms(claim)
    actions = extract_terms(" ".join(_COMPLETED_ACTION.findall(claim.normalized)))
    has_new_action = not unsourced_terms.isdisjoint(actions)
    return has_new_name or has_new_action or len(unsourced_terms) > _MAX_FIELD_NOVELTY * (len(claim.terms) + 1)
