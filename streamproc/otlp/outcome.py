"""Decides how a run ended: what the end user got, or the error, or why neither can be established."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from streamproc.core.contracts.records import RunErrorDict
from streamproc.otlp import limitations
from streamproc.otlp.limitations import Limitation
from streamproc.otlp.messages import ToolRequest
from streamproc.otlp.output_tools import has_output_tool_name, may_be_output_tool
from streamproc.otlp.reviewer_calls import is_rejection, is_review, may_be_review
from streamproc.otlp.step_tree import StepTree, contains_start, get_reply_text, get_tool_requests
from streamproc.otlp.steps import Step, has_output
from streamproc.otlp.values import coerce_object, format_text, parse_json_value

_ANSWER_KEYS = ("final_answer", "answer", "final_output", "response", "reply")
_MIN_CUT_CHARACTERS = 100
_MAX_REVIEWED_CALLS = 10
_MIN_LOOP_CALLS = 3


class Outcome(NamedTuple):
    response: str | None
    """None if no span has the text."""
    call: Step | None
    """The call that wrote the response, or else the run's last call."""
    error: RunErrorDict | None = None
    limitation: Limitation | None = None
    output_tool: str | None = None
    """The tool whose arguments are the response."""


def resolve_outcome(tree: StepTree, root: Step | None) -> Outcome:
    calls = _select_main_calls(tree)
    last, limitation = _find_last_call(calls)
    latest_start_ns = calls[-1]["start_ns"] if calls else 0
    if root and root["failed"]:
        return Outcome("", last, _describe_failure(tree, root))
    if any(step.get("interrupted") and step["end_ns"] >= latest_start_ns for step in tree.steps):
        return Outcome("", last, limitation=limitations.INTERRUPTED)
    scope = _find_scope(tree, last)
    if scope and (outcome := _read_stated_outcome(scope, calls, last)):
        if outcome.output_tool:  # the tool may hand off to another agent, whose call wrote the response
            writers = (call for call in reversed(tree.calls) if get_reply_text(call) == outcome.response)
            outcome = outcome._replace(call=next(writers, outcome.call))
        is_whole_run = all(contains_start(scope, call) for call in calls)
        return outcome if is_whole_run else outcome._replace(limitation=limitation)
    if failed_step := _find_final_failure(tree, last):
        if limitation is limitations.AMBIGUOUS_RESPONSE and not contains_start(failed_step, calls[-2]):
            return Outcome("", last, limitation=limitation)  # the application handled it, after a possible answer
        return Outcome("", last, _describe_failure(tree, failed_step))
    if last and get_tool_requests(last):
        return _resolve_tool_request(tree, calls, last)
    return Outcome(last["reply"]["content"] if last and "reply" in last else None, last, limitation=limitation)


def _select_main_calls(tree: StepTree) -> list[Step]:
    """Omit the calls that a guardrail, a tool or a retriever makes, unless there are no others."""
    if len(tree.calls) == 1:
        return tree.calls
    ancestor_kinds = [{step["kind"] for step in tree.list_ancestors(call)} for call in tree.calls]
    for omitted_kinds in ({"guardrail", "tool", "retrieval"}, {"guardrail"}):
        if calls := [call for call, kinds in zip(tree.calls, ancestor_kinds, strict=True) if not kinds & omitted_kinds]:
            return calls
    return tree.calls


def _find_last_call(calls: list[Step]) -> tuple[Step | None, Limitation | None]:
    """Return the last call that is not a review of an earlier one."""
    limitation = None
    for index in reversed(range(len(calls))):
        call, preceding = calls[index], calls[max(0, index - _MAX_REVIEWED_CALLS) : index]
        answered = [other for other in preceding if "reply" in other and _has_final_reply(other)]
        if any(is_review(call, other) for other in answered):
            limitation = limitation or (limitations.REJECTED_RESPONSE if is_rejection(call) else None)
            continue
        for other in answered:
            is_concurrent = other["end_ns"] > (call["start_ns"] + call["end_ns"]) // 2
            if may_be_review(call, other) or (
                is_concurrent and not is_review(other, call) and get_reply_text(other) != get_reply_text(call)
            ):
                limitation = limitation or limitations.AMBIGUOUS_RESPONSE
        return call, limitation
    return None, None


def _has_final_reply(call: Step) -> bool:
    requests = get_tool_requests(call)
    return any(has_output_tool_name(request["function"]["name"]) for request in requests) or not requests


def _find_scope(tree: StepTree, last: Step | None) -> Step | None:
    """Return the outermost span around `last` that states its return value."""
    if last and (ancestors := [step for step in tree.list_ancestors(last) if has_output(step)]):
        return ancestors[-1]
    # Two instrumentations that do not share a context report a chain and its calls as siblings.
    work = [step for step in tree.steps if step["kind"] in ("model", "tool", "retrieval")]
    for step in tree.steps:
        if has_output(step) and all(contains_start(step, inner) for inner in work):
            return next(filter(has_output, reversed(tree.list_ancestors(step))), step)
    return None


def _read_stated_outcome(scope: Step, calls: list[Step], last: Step | None) -> Outcome | None:
    output = scope.get("output") or coerce_object(scope.get("answer")) or None
    if output is not None:
        for call in reversed(calls):
            for request in get_tool_requests(call):
                if parse_json_value(request["function"]["arguments"]) == output:
                    return Outcome(format_text(output), call, output_tool=request["function"]["name"])
            if parse_json_value(get_reply_text(call)) == output:
                return Outcome(format_text(output), call)
    texts = (text for key in _ANSWER_KEYS if type(text := coerce_object(output).get(key)) is str and text.strip())
    answer = next(texts, None) or scope.get("answer")
    if not answer:
        values = set(_iterate_strings(output))
        writers = [call for call in calls if not get_tool_requests(call) and get_reply_text(call).strip() in values]
        return Outcome(get_reply_text(last), last) if last and last in writers else None
    # A later call that repeats the answer has it in its prompt, so the first of the longest wrote it.
    writers = [call for call in calls if (text := get_reply_text(call).strip()) and text in answer]
    if writer := max(writers, key=lambda call: len(get_reply_text(call)), default=None):
        text = get_reply_text(writer)
        if answer == f"assistant: {text}":  # str() of a chat message
            answer = text
        is_preamble = get_tool_requests(writer) and text.strip() == answer.strip()
        return None if is_preamble else Outcome(answer, writer)
    is_cut = last and len(answer) >= _MIN_CUT_CHARACTERS and get_reply_text(last).startswith(answer.removesuffix("..."))
    if last and is_cut and (answer.endswith("...") or answer[-1] not in ".!?\n"):
        return Outcome(get_reply_text(last), last)
    requests = get_tool_requests(last) if last else []
    return Outcome(answer, last, output_tool=next(filter(has_output_tool_name, map(_get_name, requests)), None))


def _iterate_strings(value: Any) -> Iterator[str]:
    if type(value) is str and value.strip():
        yield value.strip()
    for member in value.values() if type(value) is dict else value if type(value) is list else ():
        yield from _iterate_strings(member)


def _find_final_failure(tree: StepTree, last: Step | None) -> Step | None:
    """Return a failed span after which no answer came."""
    if last is None:
        return next((step for step in tree.steps if step["failed"] and step["kind"] == "agent"), None)
    for step in [*reversed(tree.list_ancestors(last)), last]:
        if step["failed"] and step["kind"] != "other":
            return step
    kinds = ("agent", "chain", "tool") if get_tool_requests(last) else ("agent",)
    later_steps = (step for step in tree.steps if step["start_ns"] >= last["end_ns"] and not get_reply_text(last))
    return next((step for step in later_steps if step["failed"] and step["kind"] in kinds), None)


def _describe_failure(tree: StepTree, failed_step: Step) -> RunErrorDict:
    """A server span may have only a status code, so the exception then comes from the last span that has one."""
    errors = [
        step["error"]
        for step in (failed_step, *sorted(tree.steps, key=lambda step: -step["end_ns"]))
        if "error" in step
    ]
    error = next((error for error in errors if error["message"]), errors[0] if errors else None)
    return {
        "type": (error and error["type"]) or "Error",
        "message": (error and error["message"]) or "the span has the status ERROR",
    }


def _resolve_tool_request(tree: StepTree, calls: list[Step], last: Step) -> Outcome:
    """The run ended without an error on a request for a tool: structured output, a step limit or a pause."""
    requests = get_tool_requests(last)
    names = set(map(_get_name, requests))
    tools = (step for step in tree.steps if step["kind"] == "tool" and step["start_ns"] >= last["start_ns"])
    was_executed = any(tool["output"] is not None for tool in tools)
    if request := next((request for request in requests if _is_output_tool(request, last, was_executed)), None):
        arguments = format_text(parse_json_value(request["function"]["arguments"]))
        return Outcome(arguments or None, last, output_tool=_get_name(request))
    earlier_names = {_get_name(request) for call in calls if call is not last for request in get_tool_requests(call)}
    if earlier_names and (was_executed or (names <= earlier_names and len(calls) >= _MIN_LOOP_CALLS)):
        message = f"the run stopped after {len(calls)} model calls without an answer"
        return Outcome("", last, {"type": "StepLimit", "message": message})
    is_paused = not was_executed and any(step["kind"] in ("agent", "chain") for step in tree.list_ancestors(last))
    return Outcome("", last, limitation=limitations.INTERRUPTED if is_paused else limitations.UNANSWERED_REQUEST)


def _is_output_tool(request: ToolRequest, call: Step, was_executed: bool) -> bool:
    name, is_only_tool = _get_name(request), len(call.get("tools", ())) <= 1
    return has_output_tool_name(name) or (may_be_output_tool(name) and is_only_tool and not was_executed)


def _get_name(request: ToolRequest) -> str:
    return request["function"]["name"]
