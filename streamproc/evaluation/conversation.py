"""Merges a trace's `messages` and `tool_call_traces`, which often record the same calls, into what a judge reads."""

import re
from collections import Counter, defaultdict
from typing import Any, Literal, NamedTuple

import orjson

from streamproc.core.contracts.records import MessageDict, ToolCallDict, TraceDict
from streamproc.core.messages import extract_tool_calls, get_message_text, get_role, is_user_message, parse_json_text
from streamproc.core.reasoning import strip_reasoning
from streamproc.evaluation.readable_text import format_value

NO_RESULT_SUFFIX = " was called; no result is recorded"
_VALUE_TOKEN = re.compile(r"[\w.+-]+")


class Turn(NamedTuple):
    role: Literal["user", "assistant", "tool"]
    text: str


class Conversation(NamedTuple):
    system_prompt: str
    history: list[Turn]
    """The messages before the response, with the tool calls that precede the last user message."""
    tool_calls: list[str]
    """All other tool calls, in order."""


def build_conversation(trace: TraceDict, question: str, response: str) -> Conversation:
    """`history` omits a last message that repeats `response` or `question`."""
    messages = trace.get("messages")
    if not messages:
        return Conversation("", [], list(map(_format_call, trace["tool_call_traces"])))
    earlier_calls, calls = group_tool_calls(trace)
    history: list[Turn] = []
    for index, message in enumerate(messages):
        if turn := _build_turn(message):
            history.append(turn)
        history += (Turn("tool", _format_call(call)) for call in earlier_calls.get(index, ()))
    for repeated_turn in (Turn("assistant", response.strip()), Turn("user", question.strip())):
        if history[-1:] == [repeated_turn]:
            history.pop()
    system_texts = (format_value(get_message_text(message)) for message in messages if get_role(message) == "system")
    return Conversation("\n\n".join(dict.fromkeys(system_texts)), history, list(map(_format_call, calls)))


def group_tool_calls(trace: TraceDict) -> tuple[dict[int, list[ToolCallDict]], list[ToolCallDict]]:
    """Return the calls before the last user message, by message index, and all other calls. Each occurs once."""
    messages = trace.get("messages") or []
    last_user_index = max((index for index, message in enumerate(messages) if is_user_message(message)), default=0)
    earlier_calls: defaultdict[int, list[ToolCallDict]] = defaultdict(list)
    latest_calls: list[ToolCallDict] = []
    for index, call in extract_tool_calls(messages):
        (earlier_calls[index] if index < last_user_index else latest_calls).append(call)
    calls = _merge_calls(
        trace["tool_call_traces"], [c for group in earlier_calls.values() for c in group], latest_calls
    )
    return earlier_calls, calls


def _build_turn(message: MessageDict) -> Turn | None:
    role = get_role(message)
    if role in ("system", "tool"):
        return None
    text = get_message_text(message)
    text = format_value(text if role == "user" else strip_reasoning(text)).strip()
    if not text:
        return None
    if role == "user":
        return Turn("user", text)
    # Any other role, such as another agent's name, is history and not evidence.
    return Turn("assistant", text if role == "assistant" else f"[{role}] {text}")


def _merge_calls(
    traced_calls: list[ToolCallDict], earlier_calls: list[ToolCallDict], latest_calls: list[ToolCallDict]
) -> list[ToolCallDict]:
    """Return the latest turn's calls. A traced call's error is copied to the earlier call that it records."""
    unmatched_calls = {index: call.copy() for index, call in enumerate(traced_calls)}
    indexes: defaultdict[tuple[str, bytes], list[int]] = defaultdict(list)
    for index, call in unmatched_calls.items():
        indexes[call["name"], _encode_value(call.get("input"))].append(index)
    calls = list(unmatched_calls.values())

    def find_candidates(call: ToolCallDict) -> list[int]:
        return indexes[call["name"], _encode_value(call.get("input"))] or indexes[call["name"], _encode_value(None)]

    untraced_calls = []
    for call in reversed(latest_calls):
        if candidates := find_candidates(call):
            traced_call = calls[candidates.pop()]
            traced_call["input"] = call["input"]
            if _has_same_result(traced_call, call) or _count_result_tokens(traced_call) == _count_result_tokens(call):
                continue
            if traced_call.get("output") is None:
                traced_call["output"] = call.get("output")
                traced_call["error"] = traced_call.get("error") or call.get("error")
                continue
        untraced_calls.append(call)
    for call in reversed(earlier_calls):
        # With another result, the traced call is a repetition in the latest turn.
        if (candidates := find_candidates(call)) and _has_same_result(calls[candidates[-1]], call):
            call.update(unmatched_calls.pop(candidates.pop()))
    return [*unmatched_calls.values(), *reversed(untraced_calls)]


def _has_same_result(traced_call: ToolCallDict, call: ToolCallDict) -> bool:
    result = _encode_value(call.get("error") or call.get("output"))
    return result == _encode_value(traced_call.get("error") or traced_call.get("output"))


def _count_result_tokens(call: ToolCallDict) -> Counter[str]:
    """A framework gives the model a result as JSON, as a Python repr or in quotes. Their tokens are the same."""
    text = format_value(parse_json_text(call.get("error") or call.get("output")))
    return Counter(_VALUE_TOKEN.findall(text.lower().replace("none", "null")))


def _encode_value(value: Any) -> bytes:
    value = parse_json_text(value)
    if value is None or value == {}:
        return b""
    return value.encode() if isinstance(value, str) else orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def _format_call(call: ToolCallDict) -> str:
    signature, output = f"Tool {call['name']}({format_value(call.get('input'))})", format_value(call.get("output"))
    if error := format_value(call.get("error")) or ("timed out" if call["timed_out"] else ""):
        return f"{signature} failed: {error}" + (f"; its output: {output}" if output.strip() not in error else "")
    return f"{signature} returned: {output}" if output.strip() else signature + NO_RESULT_SUFFIX
