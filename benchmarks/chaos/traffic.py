"""Builds traces whose true outcome is known. The judge stub returns the score that the response names."""

import json
from typing import NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import Status

from benchmarks.chaos.policies import OVERSAMPLED_MODEL
from tests.support.otlp import make_chat_attributes, make_message, make_span
from tests.support.traces import make_trace

EXAMPLE = make_trace()
DEFAULT_SCORE = 0.9
_SCORES = (0.9, 0.5, 0.1)
_FLOOD_HOUR = "2026-08-04T11:00:00Z"


class Expected(NamedTuple):
    score: float | None
    """None if the trace fails a gate."""
    run_group_id: str = ""

    def get_status(self, pass_score):
        return "PASS" if self.score is not None and self.score >= pass_score else "FAIL"


def get_expected(number, flood_every):
    """One trace in `flood_every` has a unique group. One in ten is in a single huge group."""
    if number % flood_every == 1:
        run_group_id = f"own-{number}"
    else:
        run_group_id = "huge" if number % 10 == 0 else f"small-{number // 20}"
    score = None if number % 20 == 0 else _SCORES[-1 if _is_oversampled(number) else number % 3]
    return Expected(score, run_group_id)


def build_trace(number, flood_every):
    score, run_group_id = get_expected(number, flood_every)
    trace = EXAMPLE | {"trace_id": f"t{number}", "run_group_id": run_group_id}
    if score is None:
        trace["total_latency_ms"] = 60_000
    else:
        trace["final_response"] = _build_response(score)
    if _is_oversampled(number):
        trace["model_version"] = OVERSAMPLED_MODEL
    if number % flood_every == 1:
        trace |= {"prompt_version": f"t{number}", "timestamp": _FLOOD_HOUR}
    return trace


def build_agent_run(number):
    """Return the trace id, the outcome, the child spans and the root span. One run in five ends in an exception."""
    trace_id, score = f"{number + 1:032x}", None if number % 5 == 0 else _SCORES[number % 3]
    tool_call = {"type": "tool_call", "id": "call-1", "name": "lookup", "arguments": {"order": number}}
    planning = make_chat_attributes() | {
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [tool_call]}])
    }
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "lookup",
        "gen_ai.tool.call.id": "call-1",
        "gen_ai.tool.call.result": "Refunds are accepted for 30 days.",
    }
    prompt = [
        make_message("user", "How long do I have?"),
        {"role": "assistant", "parts": [tool_call]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call-1", "response": "30 days."}]},
    ]
    steps = [planning, tool] + ([] if score is None else [make_chat_attributes(_build_response(score), prompt)])
    children = [make_span(index, attributes, trace_id=trace_id) for index, attributes in enumerate(steps, start=2)]
    status = Status(code=Status.STATUS_CODE_ERROR, message="KeyError") if score is None else Status()
    root = make_span(1, {"gen_ai.operation.name": "invoke_agent"}, trace_id=trace_id, status=status)
    return trace_id, Expected(score), children, root


def _is_oversampled(number):
    return number % 50 == 2


def _build_response(score):
    return f"You have 30 days. stub-score={score}"
