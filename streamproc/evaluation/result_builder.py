"""Builds a decision's `judge_result` and `excerpt`, redacted and truncated."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from statistics import median
from typing import Any

import orjson

from streamproc.core.contracts.records import ExcerptDict, JudgeMetadataDict, JudgeResultDict
from streamproc.evaluation.judge_input import JudgeInput, Redact, truncate_text
from streamproc.evaluation.panel import PanelEvaluation
from streamproc.evaluation.protocol import EvaluationContext, EvaluationResult
from streamproc.evaluation.verdict import compute_mean_confidence, compute_score_statistics
from streamproc.policy.models import LOCAL, JudgeOptions
from streamproc.policy.policy import PROMPT_VERSION

MAX_TEXT_BYTES = 2000
"""The limit of each text in a decision, unless the decision would be too large."""

_FULL_LENGTH_PASSAGE_COUNT = 8
_MAX_PASSAGE_COUNT = 50
_DIGITS = 6
_PANEL_AGGREGATIONS: dict[str, Callable[[Sequence[float]], float]] = {
    "majority": median,
    "conservative": min,
    "optimistic": max,
}


def build_judge_result(evaluation: PanelEvaluation, redact: Redact, max_text_bytes: int) -> JudgeResultDict:
    context, outputs, samples = evaluation.context, evaluation.member_outputs, evaluation.samples
    options, omitted_keys = context.policy.judge, _list_omitted_keys(evaluation)
    keys = [key for key in context.policy.rubric.keys if key not in omitted_keys]
    iterations = [
        {key: sample.scores.get(key) for key in keys}
        | {"reasoning": truncate_text(redact(sample.reasoning), max_text_bytes), "confidence": sample.confidence}
        | ({"model": member.name} if options.panel else {})
        for member, output in outputs
        for sample in output.samples
    ]
    confidence = compute_mean_confidence(samples)
    reasons = [reason for _, output in outputs for reason in output.verdict.reasons]
    version = outputs[0][0].version if len(outputs) == 1 else PROMPT_VERSION
    result: dict[str, Any] = {
        "iterations": iterations,
        **_compute_statistics(evaluation, omitted_keys),
        "high_variance": any(reason.startswith("high_variance:") for reason in reasons),
        "pass_score": options.pass_score,
        "confidence": None if confidence is None else round(confidence, _DIGITS),
        "invalid_replies": context.invalid_response_count,
        "refusal": 2 * sum(sample.refusal for sample in samples) > len(samples),
        "judge": build_judge_details(context, [member.name for member, _ in outputs], version, options),
    }
    if context.truncated_fields:
        result["truncated"] = sorted(context.truncated_fields)
    if options.panel:
        result["panel"] = [{"model": member.name, **output.verdict._asdict()} for member, output in outputs]
    if claims := [
        {
            "claim": truncate_text(claim, max_text_bytes),
            "verdict": verdict,
            "quote": truncate_text(redact(quote), max_text_bytes),
        }
        for _, output in evaluation.check_outputs
        if isinstance(output, EvaluationResult)
        for claim, verdict, quote in output.claims
    ]:
        result["claims"] = claims
    return result  # type: ignore[return-value]  # the rubric determines the keys


def build_excerpt(judge_input: JudgeInput, max_text_bytes: int) -> ExcerptDict:
    """The context holds as many passages as fit in the size of `_FULL_LENGTH_PASSAGE_COUNT` full-length ones."""
    passages = [truncate_text(source, max_text_bytes) for source in judge_input.sources[:_MAX_PASSAGE_COUNT]]
    total_sizes = accumulate(len(orjson.dumps(passage)) for passage in passages)
    passage_count = sum(size <= _FULL_LENGTH_PASSAGE_COUNT * max_text_bytes for size in total_sizes)
    excerpt: ExcerptDict = {
        "question": truncate_text(judge_input.texts.get("question", ""), max_text_bytes),
        "response": truncate_text(judge_input.texts.get("response", ""), 2 * max_text_bytes),
        "context": passages[:passage_count],
    }
    if omitted_count := len(judge_input.sources) - passage_count:
        excerpt["omitted_passage_count"] = omitted_count
    if reference := judge_input.texts.get("reference"):
        excerpt["reference"] = truncate_text(reference, max_text_bytes)
    return excerpt


def build_judge_details(
    context: EvaluationContext, names: Sequence[str], version: str, options: JudgeOptions
) -> JudgeMetadataDict:
    provider, _, model = names[0].partition(":") if len(names) == 1 else ("panel", "", ", ".join(names))
    usage, rubric_definition = context.usage, context.policy.rubric.definition
    return {
        "provider": provider,
        "model": model or provider,
        "prompt_version": version,
        "temperature": _get_temperature(context, names, options),
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cost_usd": round(usage.cost_usd, 9),
        "calls": usage.call_count,
        "rubric_id": rubric_definition["id"],
        "rubric_version": rubric_definition["version"],
        "rubric_hash": context.policy.rubric_hash,
    }


def _get_temperature(context: EvaluationContext, names: Sequence[str], options: JudgeOptions) -> float | None:
    """Return the temperature that was sent, or None if it was omitted or differs between the models."""
    temperatures = {
        None
        if "temperature" in context.client.capabilities[name].rejected_fields
        else options.resolve_for_model(name).temperature
        for name in names
        if name != LOCAL and name in options.models
    }
    return temperatures.pop() if len(temperatures) == 1 else None


def _list_omitted_keys(evaluation: PanelEvaluation) -> list[str]:
    """Most traces have no reference, so a category that needs one gets no null fields."""
    return [
        category.id
        for category in evaluation.context.policy.rubric.categories
        if category.needs_reference and not any(category.id in sample.scores for sample in evaluation.samples)
    ]


def _compute_statistics(evaluation: PanelEvaluation, omitted_keys: list[str]) -> dict[str, float | None]:
    """A standard deviation measures one model's noise, so a panel reports the maximum over its members."""
    policy = evaluation.context.policy
    member_statistics = [
        compute_score_statistics(policy.rubric, output.samples)
        for _, output in evaluation.member_outputs
        if output.verdict.status != "UNJUDGED"
    ]
    aggregate = _PANEL_AGGREGATIONS[policy.judge.aggregation]
    fields: dict[str, float | None] = {}
    for key in policy.rubric.names:
        if key in omitted_keys:
            continue
        scores = [statistics[key] for statistics in member_statistics if key in statistics]
        fields[f"mean_{key}"] = round(aggregate([score.mean for score in scores]), _DIGITS) if scores else None
        fields[f"stddev_{key}"] = round(max(score.stddev for score in scores), _DIGITS) if scores else None
    return fields
