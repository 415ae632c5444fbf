"""Has a model score a response or a document against a rubric. A prompt change requires a new `PROMPT_VERSION`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from streamproc.evaluation.examples import EXAMPLES_INSTRUCTION, format_examples
from streamproc.evaluation.judge_input import JudgeInput
from streamproc.evaluation.prompt import Prompt
from streamproc.evaluation.protocol import EvaluationContext, EvaluationFailure, EvaluationResult
from streamproc.evaluation.response_parser import InvalidResponseError, extract_json_object, parse_score, sanitize_text
from streamproc.evaluation.sample_collection import collect_samples
from streamproc.evaluation.verdict import Sample, can_stop_early, decide_verdict, get_min_sample_count
from streamproc.policy.policy import PROMPT_VERSION, Policy
from streamproc.policy.rubric import Category, Rubric

_SUBJECTS = {
    "response": 'You grade the "response" of an application to a "question". The "context" is what it retrieved, then '
    'its tool calls in order, each with its result or error. Where present, the "system prompt" holds its '
    'instructions, "tools" lists what it could call, the "conversation" is what preceded the response, oldest first, '
    'and a "reference" is an expected answer.',
    "document": 'You grade the "document".',
}
_SCORE_SCHEMA = {"type": "number", "minimum": 0, "maximum": 1}
_TOKENS_PER_CRITERION = 40
# Constant, so that scores stay comparable when `judge.pass_score` changes.
_SCALE = (
    "Give each criterion a score from 0 to 1, whatever its own scale: 0.7 or more if it passes, "
    "under 0.35 if it fails outright, and between them if it is partly met."
)


class RubricEvaluator:
    version: str = PROMPT_VERSION

    def __init__(self, model: str, prompt: Prompt[Sample]) -> None:
        self.name = model
        self._prompt = prompt

    async def evaluate(self, trace: JudgeInput, context: EvaluationContext) -> EvaluationResult | EvaluationFailure:
        rubric, options = context.policy.rubric, context.policy.judge
        stop_condition = partial(can_stop_early, rubric, options) if options.early_stopping else None
        result = await collect_samples(context, self.name, options, self._prompt, trace, stop_condition)
        context.truncated_fields |= result.judge_input.truncated_fields
        min_sample_count = get_min_sample_count(options.samples)
        if len(result.samples) < min_sample_count:
            return EvaluationFailure(result.failure_reason, result.samples)
        return EvaluationResult(decide_verdict(rubric, options, result.samples, min_sample_count), result.samples)


def get_applicable_categories(rubric: Rubric, has_context: bool, has_reference: bool = False) -> list[Category]:
    categories = []
    for category in rubric.categories:
        if not category.criteria or (category.needs_reference and not has_reference):
            continue
        if not has_context and category.definition_without_context:
            categories.append(category._replace(definition=category.definition_without_context))
        elif has_context or not category.needs_context:
            categories.append(category)
    return categories


def build_scoring_prompt(
    policy: Policy, subject: str, has_context: bool, has_reference: bool = False
) -> Prompt[Sample]:
    categories = get_applicable_categories(policy.rubric, has_context, has_reference)
    keys = [criterion.key for category in categories for criterion in category.criteria]
    context_keys = {
        criterion.key for category in categories if category.needs_context for criterion in category.criteria
    }
    lines = [
        _SUBJECTS[subject],
        _SCALE,
        *describe_rubric(policy.rubric, categories),
        'First give your "reasoning" in a few sentences. "confidence", from 0 to 1, is how sure you are of the scores.',
    ]
    properties = {"reasoning": {"type": "string"}, **dict.fromkeys(keys, _SCORE_SCHEMA), "confidence": _SCORE_SCHEMA}
    if subject == "response":
        lines.append('"refusal" is true only if the response declines to answer and states no other fact.')
        properties["refusal"] = {"type": "boolean"}
    if examples := format_examples(policy) if subject == "response" else "":
        lines.append(EXAMPLES_INSTRUCTION)

    def parse_sample(content: object, judge_input: JudgeInput) -> Sample:
        fields = extract_json_object(content, keys, judge_input, examples)
        refusal = subject == "response" and fields.get("refusal") is True
        # A refusal states nothing that the context could support.
        scores = {key: parse_score(fields.get(key)) for key in keys if not (refusal and key in context_keys)}
        if not isinstance(fields.get("reasoning", ""), str):
            raise InvalidResponseError
        confidence = None if fields.get("confidence") is None else parse_score(fields["confidence"])
        return Sample(scores, sanitize_text(fields.get("reasoning")), confidence, refusal=refusal)

    min_tokens = _TOKENS_PER_CRITERION * len(keys) if len(keys) > 2 else 0
    return Prompt(
        "\n".join(lines), properties, ["reasoning", *keys, "confidence"], min_tokens, parse_sample, examples=examples
    )


def describe_rubric(rubric: Rubric, categories: list[Category]) -> Iterator[str]:
    for category in categories:
        definition = category.definition
        composite = bool(definition.get("criteria"))
        label = definition["name"] if composite else f'"{category.id}"'
        yield f"{label}: {definition.get('description') or definition['name']}"
        if prompt := definition.get("evaluationPrompt"):
            yield f"  {prompt}"
        yield from (f"  {line}" for line in _describe_scale(definition.get("scale") or {}))
        for band, example in (definition.get("examples") or {}).items():
            if isinstance(example, dict) and example.get("excerpt"):
                yield f"  example of {band}: {example['excerpt']} ({example.get('reasoning', '')})"
        for criterion in category.criteria if composite else ():
            yield f'  "{criterion.key}": {criterion.definition.get("name", "")}'
            yield from (f"    {line}" for line in _describe_levels(criterion.definition))
    if template := rubric.definition.get("judgePromptTemplate"):
        yield f"The rubric's own guidance, whose placeholders and answer format do not apply here:\n{template}"
    yield from rubric.definition.get("judgeInstructions") or ()


def _describe_scale(scale: dict[str, Any]) -> Iterator[str]:
    for option in scale.get("options") or ():
        yield f"{option.get('value')}: {'; '.join(option.get('criteria') or [option.get('label', '')])}"
    threshold = scale.get("passingThreshold") or {}
    if items := scale.get("requiredItems"):
        yield f"to pass, {threshold.get('required') or 'all'} of: {'; '.join(items)}"
    if items := scale.get("optionalItems"):
        yield f"to pass, at least {threshold.get('optional', 0)} of: {'; '.join(items)}"
    if likert := scale.get("likertConfig"):
        passing = likert.get("passThreshold", likert["max"] - 1)
        yield f"on its own scale of {likert['min']} to {likert['max']}, {passing} or more passes"
        for anchor in likert.get("anchors") or ():
            yield f"{anchor['value']}: {anchor.get('description') or anchor.get('label', '')}"


def _describe_levels(criterion: dict[str, Any]) -> Iterator[str]:
    for band in ("pass", "partial", "fail"):
        level = criterion.get(band) or {}
        if indicators := [
            indicator for indicator in (level.get("description"), *(level.get("indicators") or ())) if indicator
        ]:
            yield f"{band}: {'; '.join(indicators)}"
