"""Reads the question and the answer from the input and the return value of an agent, a chain or a handler."""

import re
from typing import Any

from streamproc.otlp.messages import Message, is_message, parse_messages
from streamproc.otlp.steps import Step
from streamproc.otlp.values import coerce_payload, is_truncated_json, parse_json_value

_QUESTION_KEYS = ("question", "user_input", "user_msg", "query", "input", "message", "prompt")
_DEFERRED_CALLS_KEYS = {"calls", "approvals"}  # Pydantic AI's `DeferredToolRequests`
_MAX_REPR_PREFIX_CHARACTERS = 300
_REPR = re.compile(
    r"""(?:None|null|undefined|\[object\ \w+\])\Z
    | <[\w.]+(?:\ object\b|\ \[\d+\]>|[^>]*\ at\ 0x)   # <generator object ...>, <Response [200]>
    | [\[(]*\{'[^']*':\ | [\[(]+'[^']*'[,\])]          # a dict, a list or a tuple
    | [\[(]*[A-Z][\w.]*\((?:\w+=|\)\Z)                 # a dataclass
    | \w+=(?:['"\[{]|None\b|[A-Z]\w*\()                # str() of a pydantic model
    """,
    re.VERBOSE,
)


def find_question(messages: list[Message]) -> str:
    return next(
        (text for message in reversed(messages) if message["role"] == "user" and (text := message["content"])), ""
    )


def parse_question(value: Any) -> str:
    if value is None:
        return ""
    value = parse_json_value(value)
    if type(value) is dict and not is_message(value):
        value = value.get("messages") or next((value[key] for key in _QUESTION_KEYS if value.get(key)), None)
    if type(value) is str:
        return value if _is_prose(value) else ""
    members = value if type(value) is list else [value]
    return next(
        filter(None, (find_question(parse_messages([last], "user")) for last in members[::-1] if is_message(last))), ""
    )


def add_return_value(step: Step, value: Any) -> None:
    """Set `answer` if `value` is text or ends in a reply, and `output` if it is other data."""
    value = coerce_payload(value)
    if type(value) is str:
        if _is_prose(value):
            step["answer"] = value
        return
    if type(value) is dict and (value.get("__interrupt__") or value.keys() >= _DEFERRED_CALLS_KEYS):
        step["interrupted"] = True
    elif type(value) is dict and value.get("structured_response") is not None:  # LangGraph's structured output
        step["output"] = value["structured_response"]
    elif last_message := _find_last_message(value):
        messages = parse_messages([last_message], "assistant")
        add_reply(step, messages)
        if messages and messages[-1]["role"] == "tool" and not messages[-1].get("is_error"):
            step["answer"] = messages[-1]["content"]  # a tool that returns directly to the user
        if type(value) is dict and not is_message(value) and len(value) > 1:
            step["output"] = {key: member for key, member in value.items() if type(member) is str}
    elif value:
        step["output"] = value


def add_reply(step: Step, messages: list[Message]) -> None:
    """Set `answer` to the last of `messages`, unless it leaves the turn unfinished."""
    if (
        messages
        and (last := messages[-1])["role"] == "assistant"
        and "tool_calls" not in last
        and _is_prose(text := last["content"] or "")
    ):
        step["answer"] = text.removesuffix("\n")  # Strands appends a newline


def _find_last_message(value: Any) -> Any:
    members = value.get("messages", [value]) if type(value) is dict else value
    return members[-1] if type(members) is list and members and is_message(members[-1]) else None


def _is_prose(text: str) -> bool:
    return bool(text.strip()) and not _REPR.match(text[:_MAX_REPR_PREFIX_CHARACTERS]) and not is_truncated_json(text)
