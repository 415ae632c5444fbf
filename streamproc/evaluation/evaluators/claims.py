"""Has a model match each claim of a response to a quote from its context.

The response is split here and not by the model, which could otherwise omit the claims that it cannot support.
"""

import re
from typing import Any

from streamproc.evaluation.evaluators.lexical import split_sentences
from streamproc.evaluation.judge_input import JudgeInput
from streamproc.evaluation.prompt import Prompt
from streamproc.evaluation.protocol import CheckedClaim, EvaluationContext, EvaluationFailure, EvaluationResult
from streamproc.evaluation.response_parser import InvalidResponseError, extract_json_object, sanitize_text
from streamproc.evaluation.sample_collection import build_single_sample_options, collect_samples
from streamproc.evaluation.verdict import Verdict
from streamproc.policy.policy import PROMPT_VERSION

_MAX_CLAIMS = 30
_TOKENS_PER_CLAIM = 100
_MIN_QUOTE_CHARACTERS = 4
# Scripts without spaces are tokenized by character, and a number keeps its sign and point: 5 is not in 2.5 or -5.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?:(?<!\w)-)?\d+(?:[.,]\d+)*|[^\W\d_{_UNSPACED}]+|[{_UNSPACED}]")
_VERDICTS = ["supported", "contradicted", "unsupported", "no_claim"]
_TASK = """You check numbered claims against the "context". Use no outside knowledge.
"claims" is a list with exactly one entry for each claim: its "number", a "quote" and a "verdict".
supported: the context bears out all of the claim. contradicted: the context says otherwise. For these two, the quote \
is the passage that shows it, copied word for word from one place in the context.
unsupported: the context does not settle it. no_claim: it states no fact, as in a greeting, a question or a refusal. \
For these two, the quote is empty."""
_ENTRY_SCHEMA = {
    "type": "object",
    "properties": {
        "number": {"type": "integer"},
        "quote": {"type": "string"},
        "verdict": {"type": "string", "enum": _VERDICTS},
    },
    "required": ["number", "quote", "verdict"],
}


class ClaimsEvaluator:
    version: str = PROMPT_VERSION

    def __init__(self, model: str) -> None:
        self.name = model

    async def evaluate(self, trace: JudgeInput, context: EvaluationContext) -> EvaluationResult | EvaluationFailure:
        claims = split_claims(trace.texts["response"])
        options = build_single_sample_options(context.policy.judge)
        claims_input = build_claims_input(claims, trace.evidence)
        result = await collect_samples(context, self.name, options, build_claims_prompt(claims), claims_input)
        truncated_fields = result.judge_input.truncated_fields
        context.truncated_fields |= {"context" if name == "context" else "response" for name in truncated_fields}
        if not result.samples:
            return EvaluationFailure(result.failure_reason)
        return EvaluationResult(compute_claims_verdict(result.samples[0]), claims=result.samples[0])


def split_claims(response: str) -> list[str]:
    """Return one claim per sentence. Beyond `_MAX_CLAIMS`, adjacent sentences are joined, so that all are checked."""
    sentences = [sentence.strip() for sentence in split_sentences(response) if sentence.strip()] or [response]
    step = -(-len(sentences) // _MAX_CLAIMS)
    return [" ".join(sentences[start : start + step]) for start in range(0, len(sentences), step)]


def build_claims_input(claims: list[str], context: list[str]) -> JudgeInput:
    return JudgeInput({f"claim {number}": claim for number, claim in enumerate(claims, 1)}, context)


def build_claims_prompt(claims: list[str]) -> Prompt[list[CheckedClaim]]:
    def parse_claims(content: object, judge_input: JudgeInput) -> list[CheckedClaim]:
        entries = extract_json_object(content, ["claims"], judge_input).get("claims")
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InvalidResponseError
        entries_by_number = {str(entry.get("number")): entry for entry in entries}
        numbers = [str(number) for number in range(1, len(claims) + 1)]
        if len(entries) != len(claims) or entries_by_number.keys() != set(numbers):
            raise InvalidResponseError
        context = [_normalize_words(chunk) for chunk in judge_input.context]
        return [
            _verify_claim(claim, entries_by_number[number], context)
            for number, claim in zip(numbers, claims, strict=True)
        ]

    properties = {"claims": {"type": "array", "items": _ENTRY_SCHEMA, "minItems": len(claims), "maxItems": len(claims)}}
    return Prompt(_TASK, properties, ["claims"], _TOKENS_PER_CLAIM * (len(claims) + 1), parse_claims)


def compute_claims_verdict(claims: list[CheckedClaim]) -> Verdict:
    verdicts = {claim.verdict for claim in claims}
    if "contradicted" in verdicts:
        return Verdict("FAIL", ["claim_contradicted"])
    review_reasons = [f"claim_{verdict}" for verdict in ("unsupported", "quote_not_found") if verdict in verdicts]
    return Verdict("REVIEW" if review_reasons else "PASS", review_reasons)


def _verify_claim(claim: str, entry: dict[str, Any], context: list[str]) -> CheckedClaim:
    verdict, quote = entry.get("verdict", ""), sanitize_text(entry.get("quote")).strip()
    if verdict not in _VERDICTS:
        raise InvalidResponseError
    if verdict in ("unsupported", "no_claim"):
        return CheckedClaim(claim, verdict, "")
    if sum(map(str.isalnum, quote)) >= _MIN_QUOTE_CHARACTERS and _is_quoted(quote, context):
        return CheckedClaim(claim, verdict, quote)
    return CheckedClaim(claim, "quote_not_found", "")


def _is_quoted(quote: str, context: list[str]) -> bool:
    """Match a contiguous span, ignoring case, spacing and punctuation. An ellipsis could omit a negation."""
    words = _normalize_words(quote)
    return any(words in chunk for chunk in context)


def _normalize_words(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.casefold()))} "
