"""What a risk model reads of a trace. Training and scoring build it with the same functions."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from streamproc.core.contracts.records import DecisionDict, ExcerptDict, TraceDict
from streamproc.core.redaction import Redactor
from streamproc.evaluation.judge_input import build_judge_input
from streamproc.evaluation.result_builder import MAX_TEXT_BYTES, build_excerpt

TextSource: TypeAlias = Literal["archive", "store"]
"""Where the training text came from: the archive has whole traces, and the store has truncated excerpts."""


class RiskInput(NamedTuple):
    """All text is redacted."""

    question: str
    response: str
    context: Sequence[str]
    statements: Sequence[str]
    """The system prompt and the user's earlier messages."""
    model_version: str
    latency_ms: int
    input_tokens: int
    output_tokens: int


def build_trace_input(trace: TraceDict, source: TextSource) -> RiskInput:
    """Return as much of `trace` as `source` retains, so that a model scores what it was trained on."""
    judge_input = build_judge_input(trace, Redactor().redact_text)
    if source == "store":
        return _build_excerpt_input(build_excerpt(judge_input, MAX_TEXT_BYTES), trace)
    texts, history = judge_input.texts, judge_input.history
    context = [*judge_input.context, *(turn.text for turn in history if turn.role == "tool")]
    statements = [texts.get("system prompt", ""), *(turn.text for turn in history if turn.role == "user")]
    return RiskInput(texts.get("question", ""), texts.get("response", ""), context, statements, *_get_usage(trace))


def build_decision_input(decision: DecisionDict) -> RiskInput | None:
    """Return None if the decision's text was erased. Under `redact: false` an excerpt is not yet redacted."""
    excerpt, redact = decision.get("excerpt"), Redactor().redact_text
    if not excerpt:
        return None
    question, response, *context = map(redact, (excerpt["question"], excerpt["response"], *excerpt["context"]))
    return _build_excerpt_input({"question": question, "response": response, "context": context}, decision)


def _build_excerpt_input(excerpt: ExcerptDict, run: TraceDict | DecisionDict) -> RiskInput:
    return RiskInput(excerpt["question"], excerpt["response"], excerpt["context"], (), *_get_usage(run))


def _get_usage(run: TraceDict | DecisionDict) -> tuple[str, int, int, int]:
    tokens = run["tokens_used"]
    return run["model_version"], run["total_latency_ms"], tokens["input_tokens"], tokens["output_tokens"]
