"""Converts the messages of any convention or provider to OpenAI's chat format."""

from typing import Any, NotRequired, TypedDict

from streamproc.otlp.values import (
    MASKED,
    coerce_object,
    coerce_objects,
    coerce_string,
    format_text,
    get_first_attribute,
    parse_json_value,
)

_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    **dict.fromkeys(("ai", "model", "chatbot", "aimessagechunk"), "assistant"),
    "human": "user",
    "developer": "system",
    "function": "tool",
}
_TEXT, _REQUEST, _RESULT, _JSON, _REASONING, _BINARY = range(6)
_KIND_BY_PART_TYPE = {
    **dict.fromkeys(("text", "input_text", "output_text", "refusal"), _TEXT),
    **dict.fromkeys(("tool_call", "tool_use", "tool-call", "function_call"), _REQUEST),
    **dict.fromkeys(("tool_call_response", "tool_result", "tool-result", "function_call_output"), _RESULT),
    **dict.fromkeys(("reasoning", "thinking", "redacted_thinking", "redacted-reasoning"), _REASONING),
    **dict.fromkeys(("image", "image_url", "input_image", "input_audio", "audio", "input_file", "blob"), _BINARY),
}
# Bedrock's and Gemini's parts have no `type`: their one key names it.
_KIND_BY_PART_KEY = {
    **dict.fromkeys(("toolUse", "function_call", "functionCall"), _REQUEST),
    **dict.fromkeys(("toolResult", "function_response", "functionResponse"), _RESULT),
    **dict.fromkeys(("reasoningContent", "cachePoint"), _REASONING),
    **dict.fromkeys(("image", "document", "video", "inline_data", "inlineData", "file_data"), _BINARY),
    "json": _JSON,
}
_CALL_ID_KEYS = ("tool_call_id", "call_id", "toolCallId", "toolUseId", "tool_use_id", "id")


class FunctionCall(TypedDict):
    name: str
    arguments: str


class ToolRequest(TypedDict):
    id: str
    type: str
    function: FunctionCall


class Message(TypedDict):
    role: str
    content: str | None
    """None if no text was captured, as distinct from an empty string."""
    tool_calls: NotRequired[list[ToolRequest]]
    tool_call_id: NotRequired[str]
    is_error: NotRequired[bool]


def parse_messages(value: Any, default_role: str) -> list[Message]:
    """Parse a list of messages, one message, or plain text, each of which may be encoded as JSON."""
    parsed = parse_json_value(value)
    members = parsed if type(parsed) is list else [parsed]
    if type(value) is not list and not all(map(is_message, members)):
        members = [] if value is None else [{"content": value}]
    messages: list[Message] = []
    for member in members:
        _append_message(messages, _unwrap_message(member), default_role)
    return messages


def is_message(value: Any) -> bool:
    """Distinguishes a message from structured output."""
    message = _unwrap_message(value) if type(value) in (dict, list) else {}
    has_body = "content" in message or "parts" in message or "tool_calls" in message
    return has_body and coerce_string(message.get("role") or message.get("type")).lower() in _ROLES


def build_tool_request(call: dict[str, Any]) -> ToolRequest:
    function = call["function"] if type(call.get("function")) is dict else call
    arguments = get_first_attribute(function, "arguments", "input", "args")
    return {
        "id": _read_call_id(call),
        "type": "function",
        "function": {
            "name": coerce_string(function.get("name") or function.get("toolName")),
            "arguments": "" if arguments is None else format_text(arguments),
        },
    }


def _unwrap_message(member: Any) -> dict[str, Any]:
    """Remove LangChain's serialization envelopes, and convert its (role, content) pairs."""
    if type(member) is dict:
        inner = None if "role" in member else member.get("kwargs") or member.get("data")
        return {"type": member.get("type")} | inner if type(inner) is dict else member
    if type(member) is list and len(member) == 2:
        return {"role": member[0], "content": member[1]}
    return {"content": member}


def _append_message(messages: list[Message], source: dict[str, Any], default_role: str) -> None:
    """Append `source` as one message, or as several if it has tool results among its parts."""
    declared_role = source.get("role") or source.get("type")
    role = _ROLES.get(declared_role.lower(), default_role) if type(declared_role) is str else default_role
    content = source.get("parts") or source.get("content")
    if content is None and declared_role in ("function_call", "function_call_output"):  # OpenAI's Responses API
        role, content = "assistant", [source]
    initial_count = len(messages)
    texts: list[str] = []
    requests: list[ToolRequest] = []
    for part in _list_parts(content):
        kind, body = _classify_part(part)
        if kind == _REQUEST:
            requests.append(build_tool_request(body))
        elif kind == _RESULT:
            if requests:
                messages.append(_build_message("assistant", texts, requests))
                texts, requests = [], []
            messages.append(_build_result(body, get_first_attribute(body, "response", "result", "output", "content")))
        elif (text := _format_part(kind, body)) is not None:
            texts.append(text)
    if (calls := source.get("tool_calls")) and not requests:  # LangChain has them in both
        requests = [build_tool_request(call) for call in coerce_objects(calls)]
    if role == "tool" and len(messages) == initial_count:
        messages.append(_build_result(source, "\n".join(texts) if texts else content))
    elif texts or requests or (len(messages) == initial_count and content is not None and content != MASKED):
        messages.append(_build_message("user" if role == "tool" else role, texts, requests))


def _build_message(role: str, texts: list[str], requests: list[ToolRequest]) -> Message:
    if requests:
        return {"role": "assistant", "content": "\n".join(texts) or None, "tool_calls": requests}
    return {"role": role, "content": "\n".join(texts)}


def _build_result(source: dict[str, Any], output: Any) -> Message:
    is_error = source.get("status") == "error" or source.get("is_error") is True or source.get("isError") is True
    if type(output) is dict and output.keys() == {"type", "value"}:  # the Vercel AI SDK
        is_error, output = str(output["type"]).startswith("error"), output["value"]
    if type(output) is list and output and all(map(_is_part, output)):
        output = "\n".join(filter(None, (_format_part(*_classify_part(part)) for part in output)))
    content = None if output is None or output == MASKED else format_text(output)
    message: Message = {"role": "tool", "content": content, "tool_call_id": _read_call_id(source)}
    if is_error:
        message["is_error"] = True
    return message


def _read_call_id(source: dict[str, Any]) -> str:
    return coerce_string(get_first_attribute(source, *_CALL_ID_KEYS))


def _list_parts(content: Any) -> list[Any]:
    if type(content) is list:
        return content
    if type(content) is str and content.startswith("[{"):
        members = parse_json_value(content)
        if type(members) is list and all(map(_is_part, members)):
            return members
    return [] if content is None or content == MASKED else [format_text(content)]


def _is_part(member: Any) -> bool:
    """Distinguishes a list of parts from an answer that is a JSON array."""
    if type(member) is not dict:
        return False
    if type(member.get("type")) is str:
        return member["type"] in _KIND_BY_PART_TYPE
    return len(member) == 1 and ("text" in member or next(iter(member)) in _KIND_BY_PART_KEY)


def _classify_part(part: Any) -> tuple[int, Any]:
    """Return the kind of `part` and its body, which is an object for a tool request or result."""
    if type(part) is not dict:
        return _TEXT, part
    if part.get("thought"):
        return _REASONING, None
    if type(part_type := part.get("type")) is str:
        kind = _KIND_BY_PART_TYPE.get(part_type, _BINARY)
        return kind, get_first_attribute(part, "content", "text", "refusal") if kind == _TEXT else part
    for key, body in part.items():
        if key in _KIND_BY_PART_KEY and body is not None:
            kind = _KIND_BY_PART_KEY[key]
            return kind, body if kind == _JSON else {"type": key} | coerce_object(body)
    return _TEXT, get_first_attribute(part, "text", "content")


def _format_part(kind: int, body: Any) -> str | None:
    if kind == _BINARY:
        return f"[{coerce_string(body.get('modality') or body['type'])[:40]}]"
    if kind == _JSON:
        return format_text(body)
    return body if kind == _TEXT and type(body) is str and body != MASKED else None
