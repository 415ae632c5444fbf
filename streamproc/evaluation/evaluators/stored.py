"""Evaluators that answer from a stored `judge_result`, so that a new threshold needs no model call."""

from typing import Any, cast

from streamproc.core.contracts.records import JudgeResultDict
from streamproc.evaluation.evaluators.claims import compute_claims_verdict
from streamproc.evaluation.judge_input import JudgeInput
from streamproc.evaluation.protocol import CheckedClaim, EvaluationContext, EvaluationFailure, EvaluationResult
from streamproc.evaluation.verdict import Sample, decide_verdict, get_min_sample_count
from streamproc.policy.policy import PROMPT_VERSION


class StoredScoresEvaluator:
    version: str = PROMPT_VERSION

    def __init__(self, model: str, result: JudgeResultDict) -> None:
        self.name = model
        self._result = result

    async def evaluate(self, trace: JudgeInput, context: EvaluationContext) -> EvaluationResult | EvaluationFailure:
        rubric, options, result = context.policy.rubric, context.policy.judge, self._result
        context.truncated_fields |= frozenset(result.get("truncated") or ())
        context.invalid_response_count = result.get("invalid_replies", 0)
        samples = [
            Sample(
                {key: fields[key] for key in rubric.keys if fields.get(key) is not None},
                fields["reasoning"],
                fields.get("confidence"),
                refusal=result.get("refusal", False),
            )
            for fields in cast(list[dict[str, Any]], result["iterations"])
            if fields.get("model") in (None, self.name)
        ]
        min_sample_count = get_min_sample_count(options.samples)
        if len(samples) < min_sample_count:
            vote = next(vote for vote in result.get("panel") or () if vote["model"] == self.name)
            return EvaluationFailure(vote["reasons"][0], samples)
        return EvaluationResult(decide_verdict(rubric, options, samples, min_sample_count), samples)


class StoredClaimsEvaluator:
    version: str = PROMPT_VERSION

    def __init__(self, model: str, result: JudgeResultDict) -> None:
        self.name = model
        self._claims = [
            CheckedClaim(claim["claim"], claim["verdict"], claim["quote"]) for claim in result.get("claims") or ()
        ]

    async def evaluate(self, trace: JudgeInput, context: EvaluationContext) -> EvaluationResult | EvaluationFailure:
        if not self._claims:  # the stored check failed
            return EvaluationFailure("judge_reply_invalid")
        return EvaluationResult(compute_claims_verdict(self._claims), claims=self._claims)
