"""Reads the model steps of the first release, which stored texts, tool requests and results instead of messages."""

from typing import Any, cast

from streamproc.otlp.messages import Message, build_tool_request
from streamproc.otlp.steps import Step
from streamproc.otlp.values import format_text


def upgrade_step(stored: dict[str, Any]) -> Step:
    if "prompt" in stored:
        # The roles were not stored, and a user's text must not gain the authority of a system prompt.
        messages: list[Message] = [{"role": "user", "content": text} for text in stored["prompt"]]
        results = stored["results"]
        requests = [build_tool_request(request) for request in stored["requests"]]
        if answered := [request for request in requests if request["id"] in results]:
            messages.append({"role": "assistant", "content": None, "tool_calls": answered})
        messages += [
            {"role": "tool", "content": format_text(result), "tool_call_id": call_id}
            for call_id, result in results.items()
        ]
        stored["messages"] = messages
        if stored["wants_tools"]:
            pending = [request for request in requests if request["id"] not in results]
            stored["reply"] = {"role": "assistant", "content": stored["answer"], "tool_calls": pending or requests}
        elif stored["answer"] is not None:
            stored["reply"] = {"role": "assistant", "content": stored["answer"]}
    return cast(Step, stored)
