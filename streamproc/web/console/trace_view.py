"""Arranges an archived trace for display: its conversation, tool calls and span timeline."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

from streamproc.core.contracts.records import ToolCallDict, TraceDict
from streamproc.core.contracts.trace_fields import get_question, get_response
from streamproc.core.messages import get_message_text, get_role, is_user_message
from streamproc.evaluation.conversation import group_tool_calls
from streamproc.evaluation.readable_text import format_value
from streamproc.web.console.formatting import format_count, format_identifier

_MAX_INDENT_DEPTH = 8
_MIN_WIDTH_PERCENT = 0.5


class ToolCallView(NamedTuple):
    name: str
    input: str
    output: str
    error: str
    latency_ms: int


class TurnView(NamedTuple):
    title: str
    text: str
    calls: list[ToolCallView]


class SpanView(NamedTuple):
    name: str
    detail: str
    depth: int
    is_failed: bool
    duration_ms: float | None
    offset_percent: float
    width_percent: float


class TraceView(NamedTuple):
    trace: TraceDict
    turns: list[TurnView]
    response: str
    error: str
    spans: list[SpanView]

    @property
    def question_index(self) -> int:
        return max((index for index, turn in enumerate(self.turns) if turn.title in ("User", "Question")), default=0)


def build_trace_view(record: Mapping[str, Any] | None) -> TraceView | None:
    if record is None:
        return None
    trace = cast(TraceDict, record)
    error = record.get("error") or {}
    error_text = ": ".join(filter(None, (error.get("type"), error.get("message"))))
    spans = build_span_views(record.get("spans") or [])
    return TraceView(trace, list(_iterate_turns(trace)), format_value(get_response(trace)), error_text, spans)


def _iterate_turns(trace: TraceDict) -> Iterator[TurnView]:
    earlier_calls, latest_calls = group_tool_calls(trace)
    messages, question = trace.get("messages") or [], get_question(trace)
    for index, message in enumerate(messages):
        role, calls = get_role(message), list(map(_build_call_view, earlier_calls.get(index, ())))
        text = "" if role == "tool" else format_value(get_message_text(message))  # a result is shown with its call
        if text or calls:
            yield TurnView(format_identifier(role), text, calls)
    if question and question not in map(get_message_text, filter(is_user_message, messages)):
        yield TurnView("Question", format_value(question), [])
    if latest_calls:
        yield TurnView("Tool calls", "", list(map(_build_call_view, latest_calls)))


def _build_call_view(call: ToolCallDict) -> ToolCallView:
    error = format_value(call.get("error")) or ("Timed out" if call["timed_out"] else "")
    input_text, output_text = format_value(call.get("input")), format_value(call.get("output"))
    return ToolCallView(call["name"], input_text, output_text, error, call["latency_ms"])


def build_span_views(spans: list[dict[str, Any]]) -> list[SpanView]:
    """Return every span once, each after its parent, even if parent ids are missing or form a cycle."""
    starts = [span.get("start_ms") or 0 for span in spans]
    durations = [max(span.get("duration_ms") or 0, 0) for span in spans]
    origin_ms = min(starts, default=0)
    total_ms = max(map(sum, zip(starts, durations, strict=True)), default=0) - origin_ms or 1
    span_ids = {span["span_id"] for span in spans}
    by_start = sorted(range(len(spans)), key=starts.__getitem__)
    children = defaultdict(list)
    for index in by_start:
        children[spans[index].get("parent_id")].append(index)
    roots_first = sorted(by_start, key=lambda index: spans[index].get("parent_id") in span_ids)
    stack = [(index, 0) for index in reversed(roots_first)]
    views: dict[int, SpanView] = {}
    while stack:
        index, depth = stack.pop()
        if index in views:
            continue
        span = spans[index]
        stack += [(child, depth + 1) for child in reversed(children.pop(span["span_id"], []))]
        width = max(100 * durations[index] / total_ms, _MIN_WIDTH_PERCENT)
        offset = min(100 * (starts[index] - origin_ms) / total_ms, 100 - width)
        is_failed = (span.get("status") or "").upper() in ("FAILURE", "ERROR")
        depth = min(depth, _MAX_INDENT_DEPTH)
        views[index] = SpanView(
            span["name"], _describe_span(span), depth, is_failed, span.get("duration_ms"), offset, width
        )
    return list(views.values())


def _describe_span(span: dict[str, Any]) -> str:
    input_tokens, output_tokens = span.get("input_tokens"), span.get("output_tokens")
    tokens = (input_tokens or output_tokens) and f"{format_count(input_tokens)} in, {format_count(output_tokens)} out"
    return " · ".join(filter(None, (span.get("kind"), tokens)))
