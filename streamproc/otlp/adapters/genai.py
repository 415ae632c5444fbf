"""OpenTelemetry's GenAI conventions: attributes, and events, which are span events or log records."""

import re
from typing import Any

from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.spans import Attributes, Events, Span
from streamproc.otlp.values import coerce_object, coerce_string, unflatten_attributes

_ROLE_BY_EVENT = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_COMPOSITE_OPERATION = re.compile("agent|workflow|chain|task|plan|step|loop|cycle|graph|swarm", re.IGNORECASE)


def read_event_inputs(events: Events) -> list[Attributes] | None:
    return [{"role": _ROLE_BY_EVENT[name]} | body for name, body in events if name in _ROLE_BY_EVENT] or None


def read_event_outputs(events: Events) -> list[Attributes] | None:
    choices = [body for name, body in events if name == "gen_ai.choice"]
    return [_unwrap_choice(choice) for choice in choices] or None


def _unwrap_choice(choice: Attributes) -> Attributes:
    message = coerce_object(choice.get("message"))
    is_message = type(choice.get("message")) is dict or "role" in message or "content" in message
    return message if is_message else {"content": choice.get("message")} | choice


def _read_kind(span: Span) -> str | None:
    attributes = span.attributes
    if operation := coerce_string(attributes.get("gen_ai.operation.name")):
        # A provider may define its own operation names, but an agent span can also have a model and messages.
        has_output = "gen_ai.request.model" in attributes and "gen_ai.output.messages" in attributes
        return "chat" if has_output and not _COMPOSITE_OPERATION.search(operation) else operation
    if "gen_ai.tool.name" in attributes:
        return "tool"
    return "chat" if "gen_ai.request.model" in attributes or "gen_ai.system" in attributes else None


def _read_flattened_messages(span: Span, prefix: str) -> list[dict[str, Any]] | None:
    """Read the deprecated `PREFIX.N.content` attributes."""
    if f"{prefix}.0.role" not in span.attributes and f"{prefix}.0.content" not in span.attributes:
        return None
    return [
        message | {"tool_calls": unflatten_attributes(message, "tool_calls")}
        for message in unflatten_attributes(span.attributes, prefix)
    ]


ADAPTER = Adapter(
    markers=("gen_ai.",),
    kind=(_read_kind,),
    model=("gen_ai.response.model", "gen_ai.request.model"),
    input_tokens=("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    output_tokens=("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    instructions=("gen_ai.system_instructions",),
    input_messages=(
        "gen_ai.input.messages",
        lambda span: read_event_inputs(span.events),
        lambda span: _read_flattened_messages(span, "gen_ai.prompt"),
        "gen_ai.prompt",
    ),
    output_messages=(
        "gen_ai.output.messages",
        lambda span: read_event_outputs(span.events),
        lambda span: _read_flattened_messages(span, "gen_ai.completion"),
        "gen_ai.completion",
    ),
    uses_logs=(lambda span: span.attributes.get("rpc.system") == "aws-api" or None,),
    tool_definitions=("gen_ai.tool.definitions",),
    input=("gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text"),
    output=("gen_ai.tool.call.result",),
    name=("gen_ai.tool.name", "gen_ai.data_source.id"),
    call_id=("gen_ai.tool.call.id",),
    documents=("gen_ai.retrieval.documents",),
    labels={
        "gen_ai.conversation.id": "session.id",
        "gen_ai.prompt.version": "prompt_version",
    },
)
