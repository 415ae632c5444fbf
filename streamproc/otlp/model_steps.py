"""Reads the messages and the tool definitions of a model call."""

import re
from typing import Any

from streamproc.core.contracts.records import ToolDefinitionDict
from streamproc.otlp.adapters.adapter import Adapter, read_field
from streamproc.otlp.messages import Message, parse_messages
from streamproc.otlp.output_tools import may_be_output_tool
from streamproc.otlp.spans import Span
from streamproc.otlp.steps import Step
from streamproc.otlp.values import (
    coerce_object,
    coerce_payload,
    coerce_string,
    get_first_attribute,
    is_truncated_json,
    parse_json_value,
)

_MIN_LENGTH_LIMIT = 64
_PARTS_START = re.compile(r'\[\{"(?:text|type|toolUse|toolResult|reasoningContent)"')


def add_model_call(span: Span, adapter: Adapter, step: Step) -> None:
    (instructions, inputs, outputs), is_truncated = _read_documents(span, adapter)
    definitions = parse_tool_definitions(read_field(span, adapter.tool_definitions))
    reply = _parse_reply(outputs)
    names = {request["function"]["name"] for request in reply.get("tool_calls", ())} if reply else set()
    # Every call of a tool loop repeats the history and the definitions, so only the new ones are parsed and stored.
    is_intermediate = names and span.parent_id and not any(map(may_be_output_tool, names))
    if is_intermediate and (messages := _parse_last_exchange(inputs)):
        step["continues"] = True
        definitions = [definition for definition in definitions if definition["name"] in names]
    else:
        messages = _parse_prompt(instructions, inputs)
    step["messages"] = messages
    if reply:
        step["reply"] = reply
    elif not messages and read_field(span, adapter.uses_logs):
        step["uses_logs"] = True
    if is_truncated or _has_cut_text(span, [*messages, reply] if reply else messages):
        step["truncated"] = True
    if definitions:
        step["tools"] = definitions


def read_conversation(span: Span, adapter: Adapter) -> tuple[list[Message], Message | None]:
    """Return the input messages and the reply."""
    (instructions, inputs, outputs), _ = _read_documents(span, adapter)
    return _parse_prompt(instructions, inputs), _parse_reply(outputs)


def _read_documents(span: Span, adapter: Adapter) -> tuple[list[Any], bool]:
    """Return the instructions, the inputs and the outputs, and whether a length limit cut any of them."""
    documents, is_truncated = [], False
    for sources in (adapter.instructions, adapter.input_messages, adapter.output_messages):
        value = read_field(span, sources)
        if type(value) is str:
            parsed = parse_json_value(value)
            if is_truncated_json(parsed):
                is_truncated, value = True, None
            elif type(parsed) is list and all(type(member) is dict and "role" in member for member in parsed):
                value = parsed
        documents.append(value)
    return documents, is_truncated


def _parse_prompt(instructions: Any, inputs: Any) -> list[Message]:
    messages = parse_messages(inputs, "user")
    if instructions and not (messages and messages[0]["role"] == "system"):
        parts = instructions.get("parts") if type(instructions) is dict else None
        messages[:0] = parse_messages([{"content": parts or instructions}], "system")
    return messages


def _parse_last_exchange(inputs: Any) -> list[Message]:
    """Return the previous reply and the tool results that follow it, or nothing if `inputs` ends otherwise."""
    reversed_messages: list[Message] = []
    for member in reversed(inputs) if type(inputs) is list else ():
        for message in reversed(parse_messages([member], "user")):
            reversed_messages.append(message)
            if message["role"] != "tool":
                return reversed_messages[::-1] if "tool_calls" in message and len(reversed_messages) > 1 else []
    return []


def _parse_reply(outputs: Any) -> Message | None:
    """Return the first choice."""
    replies = parse_messages(outputs, "assistant")
    # Items of one response, or a provider's own tool calls with their results, precede the text.
    if len(replies) > 1 and any(message["role"] == "tool" or not message["content"] for message in replies):
        return _merge_replies(replies)
    return replies[0] if replies else None


def _merge_replies(replies: list[Message]) -> Message:
    answered_ids = {message["tool_call_id"] for message in replies if message["role"] == "tool"}
    requests = [call for message in replies for call in message.get("tool_calls", ()) if call["id"] not in answered_ids]
    texts = [message["content"] for message in replies if message["role"] != "tool" and message["content"]]
    reply: Message = {"role": "assistant", "content": texts[-1] if texts else ""}
    if requests:
        reply["tool_calls"] = requests
    return reply


def _has_cut_text(span: Span, messages: list[Message]) -> bool:
    """Cut text has no mark, but a cut JSON attribute of the same span shows the length limit."""
    if span.events and any(
        _PARTS_START.match(text := message["content"] or "") and is_truncated_json(text) for message in messages
    ):
        return True
    for key in ("input.value", "output.value"):
        value = span.attributes.get(key)
        if (
            type(value) is str
            and len(value) >= _MIN_LENGTH_LIMIT
            and value[-1] not in "}]"
            and is_truncated_json(value)
        ):
            return any(len(message["content"] or "") == len(value) for message in messages)
    return False


def parse_tool_definitions(value: Any) -> list[ToolDefinitionDict]:
    members = parse_json_value(value)
    definitions = []
    for member in members if type(members) is list else ():
        fields = coerce_object(member)
        fields = coerce_object(fields.get("function") or fields.get("toolSpec") or fields)
        if name := coerce_string(fields.get("name")):
            definition: ToolDefinitionDict = {"name": name}
            if description := coerce_string(fields.get("description")):
                definition["description"] = description
            schema = get_first_attribute(fields, "parameters", "inputSchema", "input_schema", "parameters_json_schema")
            if parameters := coerce_object(schema):
                definition["parameters"] = coerce_payload(parameters.get("json", parameters))
            definitions.append(definition)
    return definitions
