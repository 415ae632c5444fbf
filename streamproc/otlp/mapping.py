"""Maps the steps of one OpenTelemetry trace to a streamproc trace."""

from collections.abc import Iterable
from typing import cast

from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import MessageDict, TokensUsedDict, TraceDict, TraceSpanDict, format_time
from streamproc.otlp import context, limitations
from streamproc.otlp.limitations import Limitation
from streamproc.otlp.outcome import Outcome, resolve_outcome
from streamproc.otlp.return_values import find_question
from streamproc.otlp.step_tree import StepTree
from streamproc.otlp.steps import Step, compute_duration_ms
from streamproc.otlp.tool_calls import align_tool_names, extract_tool_calls

UNKNOWN = "unknown"
"""Placeholder for a prompt or model version that no span records."""

ADVICE_KEY = "otel.advice"
"""The metadata key that explains a trace's `unjudged_reason`."""

_SESSION_LABELS = ("session.id", "session_id", "sessionId", "thread_id", "conversation_id")
_USER_LABELS = ("user.id", "user_id", "userId")


class UnusableTraceError(StreamprocError):
    """Reported, and never scored. `reason` is `incomplete`, `too_large` or `unreadable`."""

    def __init__(self, trace_id: str, reason: str, detail: str) -> None:
        self.trace_id = trace_id
        self.reason = reason
        super().__init__(f"trace {trace_id}: {detail}")


def build_trace(trace_id: str, unordered_steps: list[Step]) -> TraceDict | None:
    """Return the trace, whatever the order of the steps, or None if no model or agent ran.

    Raises `UnusableTraceError`.
    """
    tree = StepTree(unordered_steps)
    steps, root = tree.steps, tree.find_root()
    if not tree.calls and len(steps) < len(unordered_steps):
        raise UnusableTraceError(trace_id, "incomplete", limitations.MODEL_SPANS_MISSING)
    if not tree.calls and not any(map(_is_run, steps)):
        return None
    outcome = resolve_outcome(tree, root)
    call, first = outcome.call, root or steps[0]
    messages = tree.list_messages(call) if call else []
    question = context.extract_question(tree, call, messages)
    if call:
        messages = context.remove_drafts(tree, call, messages, question)
    labels: dict[str, str] = {}
    for step in [*reversed(steps), call or first]:
        labels |= step["labels"]
    trace: TraceDict = {
        "trace_id": trace_id,
        "application": labels.pop("application", None) or labels.get("service.name"),
        "prompt_version": labels.pop("prompt_version", UNKNOWN),
        "model_version": next(filter(None, (step.get("model") for step in (call or first, *steps))), UNKNOWN),
        "run_group_id": labels.pop("run_group_id", ""),
        "user_input": question or None,
        "reference": labels.pop("reference", None),
        "final_response": outcome.response or "",
        "retrieval_snapshots": context.extract_retrieval_snapshots(steps, messages, question),
        "tool_call_traces": extract_tool_calls(tree, outcome),
        "execution_steps": [
            {"step_index": index, "description": step["name"], "status": "FAILURE" if step["failed"] else "SUCCESS"}
            for index, step in enumerate((step for step in steps if step["kind"] != "other"), start=1)
        ],
        "tokens_used": _sum_tokens(tree),
        # A streamed response outlives the handler that returned it.
        "total_latency_ms": max(0, max(first["end_ns"], (call or first)["end_ns"]) - first["start_ns"]) // 1_000_000,
        "timestamp": format_time(first["start_ns"] / 1e9),
        "metadata": labels,
        "spans": _list_spans(tree, first["start_ns"]),
    }
    _add_session_and_user(trace, labels, [*(tree.list_ancestors(call)[::-1] if call else ()), *steps])
    if messages:
        align_tool_names(steps, messages)
        trace["messages"] = cast(list[MessageDict], messages)
    if tools := {tool["name"]: tool for step in steps for tool in step.get("tools", ())}:
        trace["tools"] = list(tools.values())
    if outcome.error:
        trace["error"] = outcome.error
    elif limitation := _find_limitation(outcome, root):
        trace["unjudged_reason"], labels[ADVICE_KEY] = limitation
    if dropped_count := sum(step.get("dropped_attributes", 0) for step in steps):
        labels["otel.dropped_attributes"] = str(dropped_count)
    return trace


def _is_run(step: Step) -> bool:
    """Return whether `step` stands for a run whose model calls have no spans."""
    return step["kind"] == "agent" or (step["kind"] == "chain" and bool(step.get("question") and step.get("answer")))


def _find_limitation(outcome: Outcome, root: Step | None) -> Limitation | None:
    call = outcome.call
    if root is None:
        return limitations.ROOT_MISSING
    if call and call.get("truncated"):
        return limitations.VALUE_TRUNCATED
    # If only the oldest turns are lost, the trace is judged as any other whose history is shortened.
    if call and call.get("dropped_attributes") and (outcome.response is None or not find_question(call["messages"])):
        return limitations.ATTRIBUTES_DROPPED
    if outcome.response is None:
        return limitations.explain_missing_text(call)
    return outcome.limitation


def _add_session_and_user(trace: TraceDict, labels: dict[str, str], outermost_first: list[Step]) -> None:
    if not labels.keys().isdisjoint(_SESSION_LABELS):
        trace["session_id"] = session_id = _find_label(outermost_first, _SESSION_LABELS)
        if "session.id" in labels:
            labels["session.id"] = session_id
    if not labels.keys().isdisjoint(_USER_LABELS):
        trace["user_id"] = _find_label(outermost_first, _USER_LABELS)
        labels.pop("user.id", None)


def _find_label(steps: Iterable[Step], names: tuple[str, ...]) -> str:
    return next(step["labels"][name] for step in steps for name in names if name in step["labels"])


def _sum_tokens(tree: StepTree) -> TokensUsedDict:
    """An agent's span repeats the sum over its calls, so it counts only if they record none."""
    counted = tree.calls
    if not any(call["input_tokens"] or call["output_tokens"] for call in counted):
        agents = [step for step in tree.steps if step.get("input_tokens") or step.get("output_tokens")]
        agent_ids = {agent["span_id"] for agent in agents}
        counted = [
            agent for agent in agents if agent_ids.isdisjoint(step["span_id"] for step in tree.list_ancestors(agent))
        ]
    return {
        "input_tokens": sum(step["input_tokens"] for step in counted),
        "output_tokens": sum(step["output_tokens"] for step in counted),
    }


def _list_spans(tree: StepTree, origin_ns: int) -> list[TraceSpanDict]:
    spans: dict[str, TraceSpanDict] = {
        step["span_id"]: {
            "span_id": step["span_id"],
            "parent_id": step["parent_id"] or None,
            "name": step["name"],
            "kind": step["kind"],
            "start_ms": (step["start_ns"] - origin_ns) // 1_000_000,
            "duration_ms": compute_duration_ms(step),
            "status": "FAILURE" if step["failed"] else "SUCCESS",
        }
        for step in tree.steps
    }
    for call in tree.calls:
        span = spans[call["span_id"]]
        span["input_tokens"], span["output_tokens"] = call["input_tokens"], call["output_tokens"]
    return list(spans.values())
