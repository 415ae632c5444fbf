"""Semantic Kernel, which has its own operation names and puts each message event's body in one JSON attribute."""

from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.adapters.genai import read_event_inputs, read_event_outputs
from streamproc.otlp.spans import Events, Span
from streamproc.otlp.values import coerce_object

_BODY = "gen_ai.event.content"
_OPERATIONS = ("chat.completions", "chat.streaming_completions", "text.completions", "text.streaming_completions")


def _read_events(span: Span) -> Events:
    return [(name, coerce_object(body[_BODY])) for name, body in span.events if _BODY in body]


ADAPTER = Adapter(
    markers=("gen_ai.system",),
    kind=(lambda span: "chat" if span.attributes.get("gen_ai.operation.name") in _OPERATIONS else None,),
    input_tokens=("gen_ai.response.prompt_tokens",),
    output_tokens=("gen_ai.response.completion_tokens",),
    input_messages=(lambda span: read_event_inputs(_read_events(span)),),
    output_messages=(lambda span: read_event_outputs(_read_events(span)),),
)
