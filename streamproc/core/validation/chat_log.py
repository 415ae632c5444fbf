"""Converts a chat log, a record with `messages` and no `final_response`, to a trace."""

import time
from typing import Any

import orjson

from streamproc.core.contracts.records import MessageDict, ToolCallDict, format_time
from streamproc.core.messages import extract_tool_calls, get_message_text, get_role

_UNKNOWN_VERSION = "unknown"


def convert_chat_log(record: dict[str, Any], received_at: str | None) -> bool:
    """Add the fields that `record` lacks. Return False if it has neither a response nor an `error`."""
    messages: list[MessageDict] = record["messages"]
    if (system_prompt := record.get("system")) and get_role(messages[0]) != "system":  # Anthropic and Converse
        messages.insert(0, {"role": "system", "content": system_prompt})
    has_response = get_role(messages[-1]) == "assistant"
    calls = extract_tool_calls(messages)
    defaults = {
        "prompt_version": _UNKNOWN_VERSION,
        "model_version": _UNKNOWN_VERSION,
        "run_group_id": "",
        "retrieval_snapshots": [],
        "tool_call_traces": [call for _, call in calls],
        "execution_steps": [],
        "tokens_used": {"input_tokens": 0, "output_tokens": 0},
        "total_latency_ms": 0,
        "timestamp": received_at or format_time(time.time()),
    }
    record.update({name: value for name, value in defaults.items() if record.get(name) is None})
    for name in ("trace_id", "run_group_id"):
        if type(record.get(name)) is int:
            record[name] = str(record[name])
    if isinstance(metadata := record.get("metadata"), dict):
        record["metadata"] = {
            key: value if isinstance(value, str) else orjson.dumps(value).decode() for key, value in metadata.items()
        }
    record["final_response"] = ""
    if has_response:
        final_calls = [call for index, call in calls if index == len(messages) - 1]
        record["final_response"] = get_message_text(messages.pop()) or _format_calls(final_calls)
    return has_response or bool(record.get("error"))


def _format_calls(calls: list[ToolCallDict]) -> str:
    return "\n".join(orjson.dumps({"name": call["name"], "arguments": call["input"]}).decode() for call in calls)
