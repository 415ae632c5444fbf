"""Runs a policy's evaluators on one trace or document, and combines their verdicts."""

from collections.abc import Sequence
from typing import NamedTuple

from streamproc.core.contracts.records import JudgeResultDict
from streamproc.evaluation.evaluators.claims import ClaimsEvaluator
from streamproc.evaluation.evaluators.faithfulness import LexicalFaithfulnessEvaluator
from streamproc.evaluation.evaluators.rubric import RubricEvaluator
from streamproc.evaluation.evaluators.stored import StoredClaimsEvaluator, StoredScoresEvaluator
from streamproc.evaluation.judge_input import JudgeInput
from streamproc.evaluation.prompt import Prompt
from streamproc.evaluation.protocol import EvaluationContext, EvaluationFailure, EvaluationResult, TraceEvaluator
from streamproc.evaluation.verdict import Sample, Verdict, combine_verdicts
from streamproc.policy.models import LOCAL
from streamproc.policy.policy import Policy

_GRADED_FIELDS = frozenset({"response", "document"})

EvaluatorOutput = tuple[TraceEvaluator, EvaluationResult | EvaluationFailure]


class PanelEvaluation(NamedTuple):
    verdict: Verdict
    context: EvaluationContext
    member_outputs: Sequence[EvaluatorOutput] = ()
    check_outputs: Sequence[EvaluatorOutput] = ()

    @property
    def samples(self) -> list[Sample]:
        return [sample for _, output in self.member_outputs for sample in output.samples]


class Panel(NamedTuple):
    members: Sequence[TraceEvaluator]
    """They vote, under the policy's `aggregation` and `min_agreement`."""
    checks: Sequence[TraceEvaluator] = ()
    """They run once the members have a verdict. A check can overrule a PASS, and cannot produce one."""

    async def run_evaluators(self, trace: JudgeInput, context: EvaluationContext) -> PanelEvaluation:
        member_outputs = [(member, await member.evaluate(trace, context)) for member in self.members]
        verdict = combine_verdicts([output.verdict for _, output in member_outputs], context.policy.judge)
        check_outputs = []
        for check in self.checks if verdict.status != "UNJUDGED" else ():
            output = await check.evaluate(trace, context)
            check_outputs.append((check, output))
            if verdict.status in ("PASS", output.verdict.status):
                verdict = Verdict(output.verdict.status, verdict.reasons + output.verdict.reasons)
        # The truncated part of the graded text may contain an error; that of any field may contain its support.
        truncated_fields = context.truncated_fields
        if (verdict.status == "PASS" and truncated_fields & _GRADED_FIELDS) or (
            verdict.status == "FAIL" and truncated_fields
        ):
            verdict = Verdict("REVIEW", ["input_truncated", *verdict.reasons])
        return PanelEvaluation(verdict, context, member_outputs, check_outputs)


def build_stored_panel(panel: Panel, result: JudgeResultDict) -> Panel:
    """Return `panel` with `result` in place of its model calls. `local` is free, so it runs again."""
    members = [
        member if member.name == LOCAL else StoredScoresEvaluator(member.name, result) for member in panel.members
    ]
    return Panel(members, [StoredClaimsEvaluator(check.name, result) for check in panel.checks])


def build_panel(policy: Policy, prompt: Prompt[Sample], has_context: bool) -> Panel:
    """Return the evaluators that `policy` selects. `prompt` is the scoring prompt of its models."""
    options = policy.judge
    members: list[TraceEvaluator] = [
        LexicalFaithfulnessEvaluator() if model == LOCAL else RubricEvaluator(model, prompt) for model in options.models
    ]
    if options.claims and has_context:
        return Panel(members, [ClaimsEvaluator(next(model for model in options.models if model != LOCAL))])
    return Panel(members)
