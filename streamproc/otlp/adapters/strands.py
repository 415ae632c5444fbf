"""Strands Agents, which records a tool's input and output as message events of the tool's span."""

from typing import Any

from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.messages import parse_messages
from streamproc.otlp.spans import Span
from streamproc.otlp.values import coerce_objects, get_first_attribute


def _read_event_field(span: Span, event_name: str, key: str) -> Any:
    return next((body.get(key) for name, body in span.events if name == event_name), None)


def _read_part_field(span: Span, key: str, *part_keys: str) -> Any:
    """With `gen_ai_latest_experimental`, the input and the output are each one part of one message."""
    parts = (
        part for message in coerce_objects(span.attributes.get(key)) for part in coerce_objects(message.get("parts"))
    )
    return get_first_attribute(next(parts, {}), *part_keys)


def _read_tool_input(span: Span) -> Any:
    if "gen_ai.tool.name" not in span.attributes:
        return None
    return _read_event_field(span, "gen_ai.tool.message", "content") or _read_part_field(
        span, "gen_ai.input.messages", "arguments"
    )


def _read_tool_output(span: Span) -> Any:
    if "gen_ai.tool.name" not in span.attributes:
        return None
    blocks = _read_event_field(span, "gen_ai.choice", "message") or _read_part_field(
        span, "gen_ai.output.messages", "response", "result"
    )
    return next((message["content"] for message in parse_messages([{"content": blocks}], "assistant")), None)


def _read_tool_error(span: Span) -> Any:
    has_failed = "error" in (span.attributes.get("gen_ai.tool.status"), span.attributes.get("tool.status"))
    return (_read_tool_output(span) or "error") if has_failed else None


def _is_interrupted(span: Span) -> bool | None:
    choices = [body for _, body in span.events] + coerce_objects(span.attributes.get("gen_ai.output.messages"))
    return any(choice.get("finish_reason") == "interrupt" for choice in choices) or None


ADAPTER = Adapter(
    markers=("gen_ai.tool.name", "gen_ai.agent.tools"),
    input=(_read_tool_input,),
    output=(_read_tool_output,),
    error=(_read_tool_error,),
    interrupted=(_is_interrupted,),
)
