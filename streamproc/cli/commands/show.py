"""`streamproc show`"""

import argparse
from collections.abc import Iterator
from typing import Any, cast

import orjson

from streamproc.cli.output import print_json
from streamproc.cli.query_options import open_configured_store
from streamproc.common.escaping import escape_control_characters, escape_line
from streamproc.core.contracts.decision import Decision
from streamproc.core.contracts.records import TraceDict
from streamproc.core.contracts.trace_fields import get_question
from streamproc.core.messages import get_message_text
from streamproc.core.scores import get_result_scores
from streamproc.insights.trace_detail import TraceDetail, show_trace

_HEADER_FIELDS = (
    *("timestamp", "application", "prompt_version", "model_version", "run_group_id", "session_id", "user_id"),
    *("total_latency_ms", "tokens_used", "metadata"),
)
_FORMATTED_FIELDS = {
    *_HEADER_FIELDS,
    *("trace_id", "messages", "user_input", "final_response", "tool_call_traces", "retrieval_snapshots"),
}

_Section = tuple[str, Any]
"""A heading and its content."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace_id", metavar="TRACE_ID")
    parser.add_argument("--json", action="store_true", help="write the trace, its decisions and its feedback as JSON")


def run(arguments: argparse.Namespace) -> int:
    with open_configured_store() as store:
        detail = show_trace(store, arguments.trace_id)
    if arguments.json:
        print_json(detail, exclude_unset=True)
    else:
        print("\n\n".join(_format_section(*section) for section in _iterate_sections(detail)))
    return 0


def _iterate_sections(detail: TraceDetail) -> Iterator[_Section]:
    fields = detail.trace or (detail.current and detail.current[0].model_dump()) or {}
    yield f"Trace {detail.trace_id}", {name: fields[name] for name in _HEADER_FIELDS if fields.get(name)}
    if detail.trace:
        yield from _iterate_trace_sections(cast(TraceDict, detail.trace))
    else:
        yield detail.note or "", None
        if excerpt := next((decision.excerpt for decision in detail.current if decision.excerpt), None):
            yield "Excerpt", excerpt.model_dump()
    for feedback in detail.feedback:
        heading = f"Feedback: {feedback.name} {feedback.sentiment or format(feedback.value, 'g')}, {feedback.timestamp}"
        yield heading, feedback.model_dump(include={"user_id", "comment"})
    if not detail.current:
        yield "No decision yet.", None
    for label, decisions in (("Decision", detail.current), ("Earlier decision", detail.earlier)):
        for decision in decisions:
            heading = f"{label}: {decision.overall_status}, policy {decision.policy_id}, {decision.eval_timestamp}"
            yield heading, _describe_decision(decision)


def _iterate_trace_sections(trace: TraceDict) -> Iterator[_Section]:
    for message in trace.get("messages") or ():
        other_fields = {name: value for name, value in message.items() if value and name not in ("role", "content")}
        text = get_message_text(message) or message.get("content")
        yield f"Message: {message['role']}", {"content": text, **other_fields} if other_fields else text
    yield "Question", get_question(trace)
    for call in trace["tool_call_traces"]:
        yield f"Tool call: {call['name']}", {name: value for name, value in call.items() if name != "name"}
    for snapshot in trace["retrieval_snapshots"]:
        yield f"Retrieval: {snapshot['vector_store_id']}", snapshot["query"]
        for chunk in snapshot["chunks"]:
            yield f"Chunk {chunk['chunk_id']}, score {_format_value(chunk['score'])}", chunk["content"]
    yield "Response", trace["final_response"]
    for name, value in trace.items():
        if value and name not in _FORMATTED_FIELDS:
            yield name, "\n".join(map(_format_value, value)) if isinstance(value, list) else value


def _describe_decision(decision: Decision) -> dict[str, Any]:
    fields: dict[str, Any] = {"reasons": ", ".join(decision.reasons) or None}
    fields |= {gate.gate_name: gate.evidence for gate in decision.gate_results if not gate.passed}
    if result := decision.judge_result or (decision.on_demand and decision.on_demand.judge_result):
        fields["scores"] = get_result_scores(cast(Any, result.model_dump()))
        fields |= {f"sample {number}": sample.reasoning for number, sample in enumerate(result.iterations, 1)}
        for number, claim in enumerate(result.claims or (), 1):
            fields[f"claim {number}, {claim.verdict}"] = claim.claim
    if review := decision.review:
        fields[f"reviewed by {review.reviewer}"] = review.note
    if on_demand := decision.on_demand:
        fields["judged on demand, in no pass rate"] = " ".join([on_demand.status, *on_demand.reasons])
    return fields


def _format_section(heading: str, content: Any) -> str:
    """Content is indented, so that a trace's text cannot be taken for a heading."""
    if isinstance(content, dict):
        content = "\n".join(f"{name}: {_format_value(value)}" for name, value in content.items() if value is not None)
    lines = escape_control_characters(_format_value(content)).splitlines() if content else []
    return "\n".join([escape_line(heading), *(f"  {line}" for line in lines)])


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()
