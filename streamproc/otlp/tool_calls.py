"""Extracts a run's tool calls from its tool spans and its messages. The answer is never its own evidence."""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from streamproc.core.contracts.records import ToolCallDict
from streamproc.otlp.limitations import INTERRUPTED
from streamproc.otlp.messages import Message, ToolRequest
from streamproc.otlp.outcome import Outcome
from streamproc.otlp.reviewer_calls import MIN_QUOTE_CHARACTERS
from streamproc.otlp.step_tree import StepTree, get_tool_requests
from streamproc.otlp.steps import Step, compute_duration_ms
from streamproc.otlp.values import coerce_payload, format_text, is_truncated_json


@dataclass(eq=False)
class _Exchange:
    """A tool call as the model saw it."""

    id: str
    name: str
    arguments: str = ""
    result: Message | None = None


def extract_tool_calls(tree: StepTree, outcome: Outcome) -> list[ToolCallDict]:
    """Return the tool spans, completed from the model's messages, and the calls that appear only in messages."""
    exchanges = _list_exchanges(tree.calls)
    tools = [step for step in tree.steps if step["kind"] == "tool" and not _is_duplicate(tree, step)]
    call_ids = {tool["call_id"] for tool in tools}
    by_id = {exchange.id: exchange for exchange in exchanges if exchange.id}
    unmatched: defaultdict[str, deque[_Exchange]] = defaultdict(deque)
    for exchange in exchanges:
        if not exchange.id or exchange.id not in call_ids:
            unmatched[exchange.name].append(exchange)
    pairs: list[tuple[Step | None, _Exchange]] = []
    for tool in tools:
        match = by_id.get(tool["call_id"]) or _pop_exchange(unmatched[tool["tool"]], tool["input"])
        if not _is_pending(tool, outcome):
            pairs.append((tool, match or _Exchange("", tool["tool"])))
    pairs += [(None, exchange) for queue in unmatched.values() for exchange in queue if exchange.result]
    positions = {exchange: index for index, exchange in enumerate(exchanges)}
    if all(exchange in positions for _, exchange in pairs):  # parallel calls start in any order
        pairs.sort(key=lambda pair: positions[pair[1]])
    return [
        _build_tool_call(tool, exchange, outcome) for tool, exchange in pairs if exchange.name != outcome.output_tool
    ]


def align_tool_names(steps: list[Step], messages: list[Message]) -> None:
    """Give each request its span's tool name. Semantic Kernel's messages omit the name of the plugin."""
    names = {step["call_id"]: step["tool"] for step in steps if step["kind"] == "tool" and step["call_id"]}
    for request in (request for message in messages for request in message.get("tool_calls", ())):
        if (name := names.get(request["id"], "")).endswith(f"-{request['function']['name']}"):
            request["function"]["name"] = name


def _is_pending(tool: Step, outcome: Outcome) -> bool:
    """A framework may open a tool's span before it finds that the call needs approval."""
    if outcome.limitation is INTERRUPTED and outcome.call and tool["start_ns"] >= outcome.call["start_ns"]:
        return tool.get("interrupted") or (tool["output"] is None and not tool["failed"])
    return tool.get("interrupted", False)


def _is_duplicate(tree: StepTree, tool: Step) -> bool:
    """Return whether a second instrumentation reports the same call as the parent span."""
    parent = next((step for step in tree.list_ancestors(tool) if step["kind"] != "other"), None)
    return parent is not None and parent["kind"] == "tool" and parent["tool"] == tool["tool"]


def _list_exchanges(calls: list[Step]) -> list[_Exchange]:
    """Return this run's tool requests with their results. Those before the last user message are history."""
    exchanges: list[_Exchange] = []
    by_id: dict[str, _Exchange] = {}

    def add_requests(requests: list[ToolRequest]) -> None:
        for request in requests:
            if not request["id"] or request["id"] not in by_id or by_id[request["id"]].result:
                exchanges.append(_Exchange(request["id"], **request["function"]))
                by_id[request["id"]] = exchanges[-1]

    for index, call in enumerate(calls):
        messages = call["messages"]
        # A later call adds only the results that follow the previous reply.
        boundary = "assistant" if index else "user"
        start = next(
            (position for position in range(len(messages), 0, -1) if messages[position - 1]["role"] == boundary), 0
        )
        for message in messages[start:]:
            add_requests(message.get("tool_calls", []))
            if message["role"] == "tool":
                call_id = message["tool_call_id"]
                pending = by_id.get(call_id) if call_id else None
                pending = pending or next((exchange for exchange in exchanges[-50:] if not exchange.result), None)
                if pending:
                    pending.result = pending.result or message
                elif not index:
                    exchanges.append(_Exchange(call_id, "unknown", result=message))
        add_requests(get_tool_requests(call))
    return exchanges


def _pop_exchange(queue: deque[_Exchange], arguments: Any) -> _Exchange | None:
    """Parallel calls of one tool can start in any order, so equal arguments take precedence."""
    if not queue:
        return None
    candidates = (queue[index] for index in range(min(len(queue), 50)))
    exchange = next((other for other in candidates if _has_arguments(other, arguments)), queue[0])
    queue.remove(exchange)
    return exchange


def _has_arguments(exchange: _Exchange, arguments: Any) -> bool:
    requested = coerce_payload(exchange.arguments)
    return bool(requested == arguments or (type(requested) is dict and list(requested.values()) == [arguments]))


def _build_tool_call(tool: Step | None, exchange: _Exchange, outcome: Outcome) -> ToolCallDict:
    arguments, output = (tool["input"], tool["output"]) if tool else (None, None)
    if exchange.arguments:  # a span may have the framework's envelope or injected parameters instead
        arguments = coerce_payload(exchange.arguments)
    result = exchange.result
    if result and (output is None or is_truncated_json(output)):
        output = coerce_payload(result["content"])
    entry: ToolCallDict = {
        "name": tool["tool"] if tool else exchange.name,
        "input": arguments,
        "output": output,
        "latency_ms": compute_duration_ms(tool) if tool else 0,
        "timed_out": tool["timed_out"] if tool else False,
    }
    if tool and tool["failed"]:
        error = tool.get("error") or {"type": "", "message": ""}
        details = (error["type"], error["message"], "" if output is None else format_text(output))
        # Frameworks repeat the message in the type or in the text that they give to the model.
        distinct = [
            text
            for text in dict.fromkeys(details)
            if text and not any(text in other and text != other for other in details)
        ]
        entry["output"], entry["error"] = None, ": ".join(distinct) or "the span has the status ERROR"
    elif result and result.get("is_error"):
        entry["output"], entry["error"] = None, result["content"] or "the result has the status error"
    elif (answer := outcome.response) and _contains_answer(output, answer):
        # Such as a tool that sends the answer, or an agent that was called as a tool.
        follows_answer = tool and outcome.call and outcome.call["end_ns"] <= tool["end_ns"]
        if _contains_answer(arguments, answer) or (
            follows_answer and outcome.call and not get_tool_requests(outcome.call)
        ):
            entry["output"] = None
    return entry


def _contains_answer(value: Any, answer: str) -> bool:
    if type(value) is str:
        return value.strip() == answer.strip() or (len(answer) >= MIN_QUOTE_CHARACTERS and answer in value)
    members = value.values() if type(value) is dict else value if type(value) is list else ()
    return any(_contains_answer(member, answer) for member in members)
