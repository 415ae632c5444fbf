"""The steps of one trace as a tree, and its model calls, each counted once."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, takewhile

from streamproc.otlp.messages import Message, ToolRequest
from streamproc.otlp.steps import LogEntry, Step

_MAX_DEPTH = 100  # also ends a cycle of parent ids
_CLOCK_TOLERANCE_NS = 2_000_000  # JavaScript's start times are whole milliseconds


class StepTree:
    def __init__(self, unordered_steps: Iterable[Step]) -> None:
        ordered = sorted(unordered_steps, key=lambda step: (step["start_ns"], -step["end_ns"], step["span_id"]))
        self.steps = [step for step in ordered if step["kind"] != "log"]
        """In order of start time."""
        self._steps_by_id = {step["span_id"]: step for step in self.steps}
        if len(ordered) > len(self.steps):
            self._join_logs([step for step in ordered if step["kind"] == "log"])
        self.calls = self._select_model_calls()

    def list_ancestors(self, step: Step) -> list[Step]:
        """Return the parent first."""
        ancestors: list[Step] = []
        while (parent := self._steps_by_id.get(step["parent_id"])) and len(ancestors) < _MAX_DEPTH:
            ancestors.append(step := parent)
        return ancestors

    def find_root(self) -> Step | None:
        """Return the root span or, if the caller exports no spans, the span that it called."""
        orphans = [step for step in self.steps if step["parent_id"] not in self._steps_by_id]
        if root := next((step for step in orphans if not step["parent_id"]), None):
            return root
        for step in orphans:
            is_entry = step.get("entry") or (len(orphans) == 1 and step["kind"] in ("other", "chain", "agent"))
            if is_entry and all(contains_start(step, call) for call in self.calls):
                return step
        return None

    def list_messages(self, call: Step) -> list[Message]:
        """Return the whole input of `call`, including the history that only earlier calls store."""
        if not call["messages"] and "reply" not in call:  # some instrumentations record no input for a failed call
            call = next((earlier for earlier in reversed(self.calls) if earlier["messages"]), call)
        segments = [call["messages"]]
        for earlier in reversed(self.calls[: self.calls.index(call)]):
            if not call.get("continues"):
                break
            if "reply" in earlier and _requests_same_tools(earlier["reply"], call["messages"][0]):
                segments.append((call := earlier)["messages"])
        return [message for segment in reversed(segments) for message in segment]

    def _join_logs(self, logs: list[Step]) -> None:
        entries_by_span: defaultdict[str, dict[str, LogEntry]] = defaultdict(dict)
        for log in logs:
            entries_by_span[log["parent_id"]] |= {entry["id"]: entry for entry in log["entries"]}
        for span_id, entries_by_id in entries_by_span.items():
            if (step := self._steps_by_id.get(span_id)) and step["kind"] == "model":
                entries = sorted(entries_by_id.values(), key=lambda entry: entry["time_ns"])
                step["messages"] = step["messages"] or _list_logged_messages(entries)
                if reply := next((entry["reply"] for entry in entries if entry["reply"]), None):
                    step.setdefault("reply", reply)

    def _select_model_calls(self) -> list[Step]:
        """A framework and an SDK may both report a call, as parent and child or as overlapping spans."""
        calls = {step["span_id"]: step for step in self.steps if step["kind"] == "model"}
        if len(calls) > 1:
            for call in sorted(calls.values(), key=lambda call: -len(self.list_ancestors(call))):
                for ancestor in takewhile(lambda step: step["kind"] in ("model", "other"), self.list_ancestors(call)):
                    if ancestor["kind"] == "model" and "reply" in ancestor:
                        _complete_call(ancestor, call)
                        calls.pop(call["span_id"], None)
                        break
                    calls.pop(ancestor["span_id"], None)
        distinct: list[Step] = []
        for call in calls.values():
            if distinct and _is_same_call(distinct[-1], call):
                _complete_call(distinct[-1], call)
            else:
                distinct.append(call)
        return distinct


def contains_start(outer: Step, inner: Step) -> bool:
    return outer["start_ns"] - _CLOCK_TOLERANCE_NS <= inner["start_ns"] <= outer["end_ns"]


def get_reply_text(call: Step) -> str:
    return (call["reply"]["content"] or "") if "reply" in call else ""


def get_tool_requests(call: Step) -> list[ToolRequest]:
    return call["reply"].get("tool_calls", []) if "reply" in call else []


def _list_logged_messages(entries: list[LogEntry]) -> list[Message]:
    """Bedrock's instrumentation logs a tool result twice, and only the second record has its status."""
    messages: list[Message] = []
    for message in (message for entry in entries for message in entry["messages"]):
        if call_id := message.get("tool_call_id"):
            results = takewhile(lambda index: messages[index]["role"] == "tool", reversed(range(len(messages))))
            index = next((index for index in islice(results, 100) if messages[index]["tool_call_id"] == call_id), None)
            if index is not None:
                del messages[index]
        messages.append(message)
    return messages


def _list_call_ids(message: Message) -> list[str]:
    return [request["id"] or request["function"]["name"] for request in message.get("tool_calls", ())]


def _requests_same_tools(reply: Message, repeated: Message) -> bool:
    """A framework may assign its own call ids, or repeat parallel calls as separate messages."""
    names = [
        {request["function"]["name"] for request in message.get("tool_calls", ())} for message in (reply, repeated)
    ]
    return names[0] >= names[1]


def _is_same_call(outer: Step, inner: Step) -> bool:
    """Parallel samples of one prompt also overlap, but one instrumentation gives them one name."""
    if outer["name"] == inner["name"] or inner["end_ns"] > outer["end_ns"] + _CLOCK_TOLERANCE_NS:
        return False
    if inner["start_ns"] >= outer["end_ns"]:
        return False
    if "reply" in outer and "reply" in inner:
        outer_ids, inner_ids = _list_call_ids(outer["reply"]), _list_call_ids(inner["reply"])
        return get_reply_text(outer) == get_reply_text(inner) and outer_ids == inner_ids
    return 0 < outer["output_tokens"] == inner["output_tokens"] and outer["input_tokens"] == inner["input_tokens"]


def _complete_call(call: Step, duplicate: Step) -> None:
    """Copy to `call` what only `duplicate` records."""
    call["model"] = call["model"] or duplicate["model"]
    call["input_tokens"] = call["input_tokens"] or duplicate["input_tokens"]
    call["output_tokens"] = call["output_tokens"] or duplicate["output_tokens"]
    if not call["messages"] and not duplicate.get("continues"):
        call["messages"] = duplicate["messages"]
    if "reply" in duplicate:
        call.setdefault("reply", duplicate["reply"])
    if "tools" in duplicate:
        call.setdefault("tools", duplicate["tools"])
