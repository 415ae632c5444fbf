"""Reduces the spans of an export request to steps. Only attributes determine a span's kind."""

import re
from collections.abc import Iterable, Iterator

from streamproc.otlp.adapters import select_adapter
from streamproc.otlp.adapters.adapter import Adapter, read_field
from streamproc.otlp.documents import parse_chunks, parse_query
from streamproc.otlp.failures import add_failure
from streamproc.otlp.labels import read_labels
from streamproc.otlp.messages import is_message, parse_messages
from streamproc.otlp.model_steps import add_model_call, parse_tool_definitions
from streamproc.otlp.return_values import add_reply, add_return_value, parse_question
from streamproc.otlp.spans import Attributes, Span
from streamproc.otlp.steps import Kind, Step, has_output
from streamproc.otlp.values import coerce_count, coerce_payload, coerce_string, is_truncated_json, parse_json_value

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion", "llm", "generation"), "model"),
    **dict.fromkeys(("retrieval", "vector_db_retrieve", "retriever"), "retrieval"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent"), "agent"),
    **dict.fromkeys(("guardrail", "evaluator"), "guardrail"),
    "": "other",
}
_ATTRIBUTE_EVENTS = {"gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion"}
# An instrumented judge reports its own model calls, and judging those would never end.
_STREAMPROC_SERVICE = re.compile(r"(^|-)streamproc(-judge|-worker|-api)?$")


def is_own_service(resource: Attributes) -> bool:
    return bool(_STREAMPROC_SERVICE.search(coerce_string(resource.get("service.name"))))


def read_span_steps(spans: Iterable[Span]) -> Iterator[tuple[str, Step]]:
    """Yield each step with its trace id. Spans of streamproc's own services are omitted."""
    resource, resource_labels, is_omitted = None, {}, False
    # The mapping reads only the outermost return value, and a graph repeats its whole state in every node.
    superseded_parents: set[tuple[str, str]] = set()
    for span in sorted(spans, key=lambda span: span.start_ns):
        for name, body in span.events:
            if name in _ATTRIBUTE_EVENTS:
                span.attributes.update(body)
        adapter = select_adapter(span.attributes, span.events)
        if span.resource is not resource:
            resource = span.resource
            resource_labels = read_labels(resource, select_adapter(resource, []))
            is_omitted = is_own_service(resource)
        if not is_omitted:
            is_superseded = (span.trace_id, span.parent_id) in superseded_parents
            step = _read_step(span, adapter, resource_labels, is_superseded)
            if is_superseded or has_output(step):
                superseded_parents.add((span.trace_id, span.span_id))
            yield span.trace_id, step


def _read_step(span: Span, adapter: Adapter, resource_labels: dict[str, str], is_superseded: bool) -> Step:
    kind = KINDS.get(coerce_string(read_field(span, adapter.kind)).strip().lower(), "chain")
    step: Step = {
        "kind": kind,
        "span_id": span.span_id,
        "parent_id": span.parent_id,
        "name": span.name,
        "start_ns": span.start_ns,
        "end_ns": span.end_ns,
        "failed": False,
        "labels": resource_labels | read_labels(span.attributes, adapter, read_field(span, adapter.metadata)),
    }
    if span.parent_is_remote:
        step["entry"] = True
    if span.dropped_attributes:
        step["dropped_attributes"] = span.dropped_attributes
    if kind in ("model", "agent"):
        step["model"] = coerce_string(read_field(span, adapter.model))
        step["input_tokens"] = coerce_count(read_field(span, adapter.input_tokens))
        step["output_tokens"] = coerce_count(read_field(span, adapter.output_tokens))
    if kind == "agent" and (definitions := parse_tool_definitions(read_field(span, adapter.tool_definitions))):
        step["tools"] = definitions
    if kind == "model":
        add_model_call(span, adapter, step)
    elif kind == "tool":
        _add_tool_call(span, adapter, step)
    elif kind == "retrieval":
        step["source"] = coerce_string(read_field(span, adapter.name)) or span.name
        step["query"] = parse_query(read_field(span, adapter.input))
        step["chunks"] = parse_chunks(read_field(span, adapter.documents + adapter.output))
    elif kind != "guardrail" and not is_superseded:
        _add_input_and_output(span, adapter, step)
    recorded_error = coerce_string(read_field(span, adapter.error))
    if read_field(span, adapter.interrupted):
        step["interrupted"] = True
    elif span.failed or recorded_error:
        add_failure(span, step, recorded_error)
    return step


def _add_tool_call(span: Span, adapter: Adapter, step: Step) -> None:
    step["tool"] = coerce_string(read_field(span, adapter.name)) or span.name
    step["call_id"] = coerce_string(read_field(span, adapter.call_id))
    step["input"] = coerce_payload(read_field(span, adapter.input))
    step["output"] = output = coerce_payload(read_field(span, adapter.output))
    step["timed_out"] = False
    if type(output) is dict and is_message(output):  # LangChain returns a tool message
        for message in parse_messages([output], "tool"):
            if message["role"] == "tool":
                step["call_id"] = step["call_id"] or message["tool_call_id"]
                step["output"] = coerce_payload(message["content"])
                if message.get("is_error") and not span.failed:
                    add_failure(span, step, message["content"] or "")


def _add_input_and_output(span: Span, adapter: Adapter, step: Step) -> None:
    if question := parse_question(read_field(span, adapter.input_messages + adapter.input)):
        step["question"] = question
    if (messages := read_field(span, adapter.output_messages)) is None:
        add_return_value(step, read_field(span, adapter.output))
    elif not is_truncated_json(parse_json_value(messages)):
        add_reply(step, parse_messages(messages, "assistant"))
