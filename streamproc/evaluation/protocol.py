"""The interface between the judge and its evaluators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from streamproc.core.contracts.records import ClaimVerdict
from streamproc.evaluation.judge_input import JudgeInput
from streamproc.evaluation.verdict import Sample, Verdict
from streamproc.llm.retrying_client import RetryingClient
from streamproc.llm.transport import UsageAccumulator
from streamproc.policy.policy import Policy


class CheckedClaim(NamedTuple):
    claim: str
    verdict: ClaimVerdict
    quote: str


class EvaluationResult(NamedTuple):
    verdict: Verdict
    samples: Sequence[Sample] = ()
    claims: Sequence[CheckedClaim] = ()


class EvaluationFailure(NamedTuple):
    """The evaluator could not reach a verdict. A failure is never converted to a score."""

    reason: str
    """A reason code for the decision."""
    samples: Sequence[Sample] = ()
    """The valid samples collected before the failure. They are recorded, but excluded from statistics."""

    @property
    def verdict(self) -> Verdict:
        return Verdict("UNJUDGED", [self.reason])


@dataclass(slots=True)
class EvaluationContext:
    """The state that the evaluators of one trace share."""

    policy: Policy
    client: RetryingClient
    usage: UsageAccumulator
    invalid_response_count: int = 0
    truncated_fields: frozenset[str] = frozenset()
    """An evaluator adds the name of each `JudgeInput` field that it did not read in full."""


class TraceEvaluator(Protocol):
    """One instance serves many concurrent traces on one event loop, so it keeps no per-trace state and never blocks."""

    name: str
    """Recorded in `judge_result`, as PROVIDER:MODEL or a single word."""
    version: str
    """Recorded as `judge_result.judge.prompt_version`. It must change whenever the scores can."""

    async def evaluate(self, trace: JudgeInput, context: EvaluationContext) -> EvaluationResult | EvaluationFailure:
        """`trace` is already redacted."""
