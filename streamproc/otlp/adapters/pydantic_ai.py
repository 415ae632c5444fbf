"""Pydantic AI, where it departs from the GenAI conventions."""

from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.adapters.genai import read_event_inputs, read_event_outputs
from streamproc.otlp.spans import Events, Span
from streamproc.otlp.values import coerce_objects, coerce_string


def _read_events(span: Span) -> Events:
    """Version 1 of its instrumentation puts the message events in one attribute."""
    return [(coerce_string(event.get("event.name")), event) for event in coerce_objects(span.attributes.get("events"))]


ADAPTER = Adapter(
    markers=("agent_name", "final_result", "events", "tool_arguments", "tool_response"),
    kind=(lambda span: "agent" if "agent_name" in span.attributes and "model_name" in span.attributes else None,),
    input_messages=(lambda span: read_event_inputs(_read_events(span)),),
    output_messages=(lambda span: read_event_outputs(_read_events(span)),),
    # A failed call records no messages, so the question comes from the agent.
    input=("tool_arguments", lambda span: span.attributes.get("pydantic_ai.all_messages") if span.failed else None),
    output=("final_result", "tool_response"),
)
