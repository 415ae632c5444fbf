"""Pairwise comparison of two responses to one input. Both orders are judged, to cancel position bias."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamproc import reports  # lazy, so that judging traces loads no report model
from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import TraceDict
from streamproc.core.contracts.trace_fields import get_response
from streamproc.evaluation.evaluators.rubric import describe_rubric, get_applicable_categories
from streamproc.evaluation.judge_input import InputFeatures, JudgeInput, Redact, build_judge_input, truncate_text
from streamproc.evaluation.prompt import Prompt
from streamproc.evaluation.protocol import EvaluationContext
from streamproc.evaluation.response_parser import InvalidResponseError, extract_json_object, sanitize_text
from streamproc.evaluation.result_builder import build_judge_details
from streamproc.evaluation.sample_collection import build_single_sample_options, collect_samples
from streamproc.evaluation.verdict import TOLERANCE
from streamproc.policy.models import LOCAL
from streamproc.policy.policy import PROMPT_VERSION, Policy

_CHOICES = ["first", "second", "tie"]
_UNCERTAIN = "uncertain"
_MAX_TEXT_BYTES = 4000
_TASK = """You compare the "first response" and the "second response" of an application to one "question". The \
"context" is what it retrieved and what its tools returned; the "conversation" preceded them; a "reference" is an \
expected answer. Neither order nor length counts. Compare by these criteria:
{criteria}
First give your "reasoning" in a few sentences. "better" is "first", "second" or "tie"."""


class _Preference(NamedTuple):
    better: str
    reasoning: str


class _Vote(NamedTuple):
    winner: str
    reasoning: str
    reason: str | None = None
    """Why the winner is uncertain."""


def pair_traces(traces: Iterable[TraceDict], baseline: str, candidate: str) -> Iterator[tuple[TraceDict, TraceDict]]:
    """Pair the nth runs of the two prompt versions in each run group. Buffers those traces in memory."""
    if baseline == candidate:
        raise StreamprocError("a pair needs two different prompt versions")
    runs: defaultdict[str, dict[str, dict[str, TraceDict]]] = defaultdict(lambda: {baseline: {}, candidate: {}})
    for trace in traces:
        if trace["run_group_id"] and trace["prompt_version"] in (baseline, candidate):
            runs[trace["run_group_id"]][trace["prompt_version"]][trace["trace_id"]] = trace
    for group in runs.values():
        yield from zip(group[baseline].values(), group[candidate].values(), strict=False)


async def compare_responses(
    context: EvaluationContext, redact: Redact, a: TraceDict, b: TraceDict
) -> "reports.PairwiseComparison":
    from streamproc.evaluation.rubric_report import build_judge_metadata

    options = build_single_sample_options(context.policy.judge)
    if LOCAL in options.models:
        raise StreamprocError("`local` cannot compare two answers: name a model in STREAMPROC_JUDGE or the policy")
    input_a, input_b = build_judge_input(a, redact), build_judge_input(b, redact)
    shared_texts = input_b.texts | input_a.texts
    shared_texts.pop("response", None)
    responses = {"A": input_a.texts.get("response", ""), "B": input_b.texts.get("response", "")}
    chunks = sorted({*input_a.context, *input_b.context})  # sorted, so that the order favours neither response
    # What only one response saw, such as its own system prompt, would favour that response.
    if input_a.texts.get("system prompt") != input_b.texts.get("system prompt"):
        shared_texts.pop("system prompt")
    turns_b = set(input_b.history)
    history = [turn for turn in input_a.history if turn in turns_b]
    chunks += sorted({*input_a.sources, *input_b.sources} - {*chunks, *(turn.text for turn in history)})
    prompt = _build_comparison_prompt(context.policy, JudgeInput(shared_texts, chunks, history=history).features)

    async def request_vote(model: str, first: str, second: str) -> _Vote:
        texts = shared_texts | {"first response": responses[first], "second response": responses[second]}
        result = await collect_samples(context, model, options, prompt, JudgeInput(texts, chunks, history=history))
        if not result.samples:
            return _Vote(_UNCERTAIN, "", result.failure_reason)
        if result.judge_input.truncated_fields & {"first response", "second response"}:
            return _Vote(_UNCERTAIN, "", "input_truncated")
        better, reasoning = result.samples[0]
        return _Vote({"first": first, "second": second, "tie": "tie"}[better], f"With {first} first: {reasoning}")

    if get_response(a) == get_response(b):
        votes = [_Vote("tie", "The answers are the same.")]
    else:
        votes = [
            _combine_orders(await request_vote(model, "A", "B"), await request_vote(model, "B", "A"))
            for model in options.models
        ]
    vote = _combine_panel_votes(votes, options.min_agreement)
    details = build_judge_details(context, options.models, PROMPT_VERSION, options)
    return reports.PairwiseComparison(
        id=a["run_group_id"],
        input=truncate_text(shared_texts.get("question", ""), _MAX_TEXT_BYTES),
        output_a=truncate_text(responses["A"], _MAX_TEXT_BYTES),
        output_b=truncate_text(responses["B"], _MAX_TEXT_BYTES),
        winner=vote.winner,
        reasoning=truncate_text(redact(vote.reasoning), _MAX_TEXT_BYTES),
        judge=build_judge_metadata(details),
        metadata={
            "trace_id_a": a["trace_id"],
            "trace_id_b": b["trace_id"],
            "reasons": [vote.reason] if vote.reason else [],
            "cost_usd": details["cost_usd"],
        },
    )


def _build_comparison_prompt(policy: Policy, features: InputFeatures) -> Prompt[_Preference]:
    def parse_preference(content: object, judge_input: JudgeInput) -> _Preference:
        fields = extract_json_object(content, ["better"], judge_input)
        if fields.get("better") not in _CHOICES:
            raise InvalidResponseError
        return _Preference(fields["better"], sanitize_text(fields.get("reasoning")))

    criteria = "\n".join(describe_rubric(policy.rubric, get_applicable_categories(policy.rubric, *features)))
    properties = {"reasoning": {"type": "string"}, "better": {"type": "string", "enum": _CHOICES}}
    return Prompt(_TASK.format(criteria=criteria), properties, list(properties), 0, parse_preference)


def _combine_orders(a_first: _Vote, b_first: _Vote) -> _Vote:
    """A response wins only if it wins in both orders."""
    reasoning = f"{a_first.reasoning}\n{b_first.reasoning}".strip()
    if reason := a_first.reason or b_first.reason:
        return _Vote(_UNCERTAIN, reasoning, reason)
    if {a_first.winner, b_first.winner} == {"A", "B"}:
        return _Vote(_UNCERTAIN, reasoning, "order_changed_winner")
    return _Vote(a_first.winner if a_first.winner == b_first.winner else "tie", reasoning)


def _combine_panel_votes(votes: list[_Vote], min_agreement: float) -> _Vote:
    winner, count = Counter(vote.winner for vote in votes).most_common(1)[0]
    if 2 * count > len(votes) and count / len(votes) >= min_agreement - TOLERANCE:
        return next(vote for vote in votes if vote.winner == winner)
    return _Vote(_UNCERTAIN, "\n".join(vote.reasoning for vote in votes), "panel_disagreement")
