"""The `ai.*` attributes of the Vercel AI SDK. Its newer format follows the GenAI conventions."""

from typing import Any

from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.spans import Span
from streamproc.otlp.values import coerce_object, coerce_string, get_first_attribute

_KIND_BY_OPERATION = {
    "doGenerate": "chat",
    "doStream": "chat",
    "toolCall": "tool",
    **dict.fromkeys(("generateText", "streamText", "generateObject", "streamObject"), "agent"),
}


def _read_kind(span: Span) -> str:
    return _KIND_BY_OPERATION.get(coerce_string(span.attributes["ai.operationId"]).rpartition(".")[2], "chain")


def _read_prompt(span: Span) -> Any:
    prompt = coerce_object(span.attributes.get("ai.prompt"))
    return prompt.get("messages") or prompt.get("prompt")


def _read_outputs(span: Span) -> list[dict[str, Any]] | None:
    attributes = span.attributes
    text = get_first_attribute(
        attributes, "ai.response.object", "ai.response.text", "ai.result.object", "ai.result.text"
    )
    calls = get_first_attribute(attributes, "ai.response.toolCalls", "ai.result.toolCalls")
    return None if text is None and calls is None else [{"parts": [{"text": text}], "tool_calls": calls}]


ADAPTER = Adapter(
    markers=("ai.operationId",),
    kind=(_read_kind,),
    model=("ai.response.model", "ai.model.id"),
    input_tokens=("ai.usage.inputTokens", "ai.usage.promptTokens"),
    output_tokens=("ai.usage.outputTokens", "ai.usage.completionTokens"),
    input_messages=("ai.prompt.messages", _read_prompt),
    output_messages=(_read_outputs,),
    tool_definitions=("ai.prompt.tools",),
    input=("ai.toolCall.args", "ai.toolCall.input"),
    output=("ai.toolCall.result", "ai.toolCall.output"),
    name=("ai.toolCall.name",),
    call_id=("ai.toolCall.id",),
    label_prefixes=("ai.telemetry.metadata.",),
)
