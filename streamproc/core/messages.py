"""Reads a trace's `messages`: OpenAI's chat format, and Anthropic, Converse, Gemini and Vercel content blocks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson

from streamproc.core.contracts.records import MessageDict, ToolCallDict

_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_REASONING_TYPES = {"thinking", "redacted_thinking", "reasoning", "reasoningContent"}
_REQUEST_TYPES = {"tool_use", "toolUse", "tool-call", "functionCall", "function_call"}
_RESULT_TYPES = {"tool_result", "toolResult", "tool-result", "functionResponse", "function_response"}
_OMITTED_TYPES = _REASONING_TYPES | _REQUEST_TYPES | _RESULT_TYPES
_BINARY_TYPES = {"image", "image_url", "input_image", "input_audio", "audio", "video", "file", "input_file"}
_CALL_ID_KEYS = ("tool_call_id", "tool_use_id", "toolUseId", "toolCallId")


def get_role(message: MessageDict) -> str:
    role = message["role"].strip().lower()
    return _ROLES.get(role, role)


def is_user_message(message: MessageDict) -> bool:
    """False for a message that only returns tool results, which some APIs send with the role `user`."""
    return get_role(message) == "user" and bool(get_message_text(message))


def get_message_text(message: MessageDict) -> str:
    """Return the text without reasoning blocks and tool calls. An attachment becomes a placeholder."""
    return _format_content(_get_content(message)) or _format_content(message.get("refusal"))


def extract_tool_calls(messages: Sequence[MessageDict]) -> list[tuple[int, ToolCallDict]]:
    """Return each tool call with its result, and the index of the message that made it. Latencies are 0."""
    calls: list[tuple[int, ToolCallDict]] = []
    unanswered_calls: dict[str, list[ToolCallDict]] = {}
    for index, message in enumerate(messages):
        for call_id, name, arguments in _iterate_requests(message):
            call = _build_call(name, parse_json_text(arguments))
            calls.append((index, call))
            unanswered_calls.setdefault(str(call_id or ""), []).append(call)
        for call_id, content, is_error in _iterate_results(message):
            if candidates := unanswered_calls.get(str(call_id or "")) or unanswered_calls.get(""):
                call = candidates.pop(0)
            else:  # the application dropped the request from its history
                call = _build_call(message.get("name"), None)
                calls.append((index, call))
            if is_error:
                call["error"] = _format_content(content) or "error"
            else:
                call["output"] = _format_content(content)
    return calls


def get_call_arguments(call: Mapping[str, Any]) -> Any:
    return _get_first_value(call, "input", "arguments", "args")


def parse_json_text(value: Any) -> Any:
    """Return the object or array that a string encodes, or else `value`."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            parsed_value = orjson.loads(value)
            orjson.dumps([[[[[[parsed_value]]]]]])  # orjson parses deeper values than it can serialize inside a job
        except (orjson.JSONDecodeError, TypeError):
            return value
        return parsed_value
    return value


def _build_call(name: object, arguments: Any) -> ToolCallDict:
    return {"name": name if isinstance(name, str) else "", "input": arguments, "latency_ms": 0, "timed_out": False}


def _iterate_objects(value: Any) -> Iterator[dict[str, Any]]:
    return (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict))


def _get_first_value(fields: Mapping[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _get_content(message: Mapping[str, Any]) -> Any:
    return _get_first_value(message, "content", "parts")


def _get_block_type(block: dict[str, Any]) -> str:
    """Converse and Gemini have no `type`: they nest a block under a key that names it."""
    if block_type := block.get("type"):
        return str(block_type)
    keys = [key for key, value in block.items() if value is not None and not key.startswith("thought")]
    return keys[0] if len(keys) == 1 else ""


def _iterate_blocks(message: MessageDict, block_types: set[str]) -> Iterator[dict[str, Any]]:
    for block in _iterate_objects(_get_content(message)):
        if (block_type := _get_block_type(block)) in block_types:
            yield from _iterate_objects(block.get(block_type, block))


def _iterate_requests(message: MessageDict) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the id, name and arguments of each call."""
    requests = message.get("tool_calls") or message.get("function_call")
    for request in _iterate_objects(requests) if requests else _iterate_blocks(message, _REQUEST_TYPES):
        function = next(_iterate_objects(request.get("function")), request)
        name = _get_first_value(function, "name", "toolName")
        yield request.get("id") or _get_first_value(request, *_CALL_ID_KEYS), name, get_call_arguments(function)


def _iterate_results(message: MessageDict) -> Iterator[tuple[Any, Any, bool]]:
    """Yield the call id and content of each result, and whether it is an error."""
    blocks: list[Any] = list(_iterate_blocks(message, _RESULT_TYPES))
    for result in blocks or ([message] if get_role(message) == "tool" else ()):
        call_id = _get_first_value(result, *_CALL_ID_KEYS, *(("id",) if blocks else ()))
        content = _get_first_value(result, "content", "output", "result", "response")
        is_error = result.get("is_error") is True or result.get("status") == "error"
        if "toolCallId" in result and isinstance(content, dict) and content.keys() >= {"type", "value"}:  # Vercel
            content, is_error = content["value"], content["type"] in ("error-text", "error-json")
        yield call_id, content, is_error


def _format_content(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(filter(None, map(_format_block, content if isinstance(content, list) else [content])))


def _format_block(block: Any) -> str:
    if isinstance(block, dict):
        block_type = _get_block_type(block)
        if block_type in _OMITTED_TYPES or block.get("thought") is True:
            return ""
        if block_type in _BINARY_TYPES:
            return f"[{block_type.removeprefix('input_').removesuffix('_url')}]"
        if block_type in ("text", "input_text", "output_text", "refusal"):
            block = block.get("text", block.get("refusal", block.get("content", block)))
    return block if isinstance(block, str) else orjson.dumps(block).decode()
