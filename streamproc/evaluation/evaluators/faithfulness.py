"""The `local` judge's evaluator: lexical faithfulness, with no model call."""

from streamproc.evaluation.evaluators.lexical import Assessment, check_faithfulness
from streamproc.evaluation.judge_input import JudgeInput
from streamproc.evaluation.protocol import EvaluationContext, EvaluationResult
from streamproc.evaluation.verdict import NOT_APPLICABLE, Sample, decide_verdict
from streamproc.policy.models import LOCAL
from streamproc.policy.policy import LOCAL_JUDGE_VERSION


def assess_judge_input(judge_input: JudgeInput) -> Assessment | None:
    question, response = judge_input.texts.get("question", ""), judge_input.texts.get("response", "")
    statements = judge_input.evidence[len(judge_input.sources) :]
    return check_faithfulness(question, response, judge_input.sources, statements, judge_input.assistant_turns)


class LexicalFaithfulnessEvaluator:
    name: str = LOCAL
    version: str = LOCAL_JUDGE_VERSION

    async def evaluate(self, trace: JudgeInput, context: EvaluationContext) -> EvaluationResult:
        assessment = assess_judge_input(trace)
        if assessment is None:
            return EvaluationResult(NOT_APPLICABLE)
        samples = [Sample({"faithfulness": assessment.faithfulness}, assessment.reasoning, unsure=assessment.unsure)]
        return EvaluationResult(decide_verdict(context.policy.rubric, context.policy.judge, samples, 1), samples)
