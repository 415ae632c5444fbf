"""OpenInference. Applications also set `input.value` and `output.value` on plain spans."""

from typing import Any

from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.spans import Attributes, Span
from streamproc.otlp.values import remove_key_prefix, unflatten_attributes

_MESSAGE_PREFIXES = ("llm.input_messages.", "llm.output_messages.")


def _detect_handoff(span: Span) -> str | None:
    """The OpenAI Agents SDK's handoff is a TOOL span, but the messages have the call, under its real name."""
    return "chain" if span.name.startswith("handoff to ") and "tool.name" not in span.attributes else None


def _infer_kind(span: Span) -> str | None:
    """An SDK drops the oldest attributes first, and the kind may be among them."""
    if span.dropped_attributes and "gen_ai.operation.name" not in span.attributes:
        if any(key.startswith("retrieval.documents.") for key in span.attributes):
            return "retriever"
        if any(key.startswith(_MESSAGE_PREFIXES) for key in span.attributes):
            return "llm"
    return "llm" if "llm.model_name" in span.attributes and "gen_ai.operation.name" not in span.attributes else None


def _read_messages(span: Span, prefix: str) -> list[Attributes] | None:
    # A chain's flattened messages are an arbitrary subset of its `input.value`.
    if span.attributes.get("openinference.span.kind") in ("CHAIN", "AGENT"):
        return None
    return [_nest_message(fields) for fields in unflatten_attributes(span.attributes, prefix, "message.")] or None


def _nest_message(fields: Attributes) -> Attributes:
    if len(fields) == 2 and "content" in fields and "role" in fields:
        return fields
    calls = unflatten_attributes(fields, "tool_calls", "tool_call.")
    fields["tool_calls"] = [remove_key_prefix(call, "function.") for call in calls]
    if "function_call_name" in fields:
        arguments = fields.get("function_call_arguments_json")
        fields["tool_calls"].append({"name": fields["function_call_name"], "arguments": arguments})
    fields["parts"] = unflatten_attributes(fields, "contents", "message_content.") or None
    return fields


def _read_tool_definitions(span: Span) -> list[Any] | None:
    definitions: list[Any] = []
    while definition := span.attributes.get(f"llm.tools.{len(definitions)}.tool.json_schema"):
        definitions.append(definition)
    return definitions or None


ADAPTER = Adapter(
    markers=("openinference.", "llm.", "retrieval.", "tool.", "input.value", "output.value", "metadata"),
    kind=(_detect_handoff, "openinference.span.kind", _infer_kind),
    model=("gen_ai.response.model", "llm.model_name"),
    input_tokens=("llm.token_count.prompt",),
    output_tokens=("llm.token_count.completion",),
    input_messages=(
        lambda span: _read_messages(span, "llm.input_messages"),
        "llm.prompts",
        "llm.prompts.0.prompt.text",
    ),
    output_messages=(lambda span: _read_messages(span, "llm.output_messages"), "llm.choices.0.completion.text"),
    tool_definitions=(_read_tool_definitions,),
    input=("input.value",),
    output=("output.value",),
    name=("tool.name",),
    call_id=("tool.id",),
    documents=(lambda span: unflatten_attributes(span.attributes, "retrieval.documents", "document.") or None,),
    metadata=("metadata",),
    labels={"llm.prompt_template.version": "prompt_version"},
)
