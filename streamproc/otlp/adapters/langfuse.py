"""Langfuse's SDKs, whose observations record the arguments and the return value of the application's functions."""

from typing import Any

from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.spans import Span
from streamproc.otlp.values import coerce_object, get_first_attribute, parse_json_value, unwrap_arguments

_PREFIX = "langfuse.observation."
_TYPE, _INPUT, _OUTPUT = f"{_PREFIX}type", f"{_PREFIX}input", f"{_PREFIX}output"


def _read_input(span: Span) -> Any:
    return unwrap_arguments(parse_json_value(get_first_attribute(span.attributes, "langfuse.trace.input", _INPUT)))


def _read_generation_input(span: Span) -> Any:
    if span.attributes.get(_TYPE) != "generation":
        return None
    value = unwrap_arguments(parse_json_value(span.attributes.get(_INPUT)))
    return value.get("messages", value) if type(value) is dict else value


def _read_generation_output(span: Span) -> Any:
    return span.attributes.get(_OUTPUT) if span.attributes.get(_TYPE) == "generation" else None


def _read_usage(span: Span, *keys: str) -> Any:
    return get_first_attribute(coerce_object(span.attributes.get(f"{_PREFIX}usage_details")), *keys)


def _read_error(span: Span) -> Any:
    has_failed = span.attributes.get(f"{_PREFIX}level") == "ERROR"
    return (span.attributes.get(f"{_PREFIX}status_message") or "error") if has_failed else None


ADAPTER = Adapter(
    markers=("langfuse.",),
    kind=(_TYPE,),
    model=(f"{_PREFIX}model.name",),
    input_tokens=(lambda span: _read_usage(span, "input", "input_tokens", "prompt_tokens"),),
    output_tokens=(lambda span: _read_usage(span, "output", "output_tokens", "completion_tokens"),),
    input_messages=(_read_generation_input,),
    output_messages=(_read_generation_output,),
    tool_definitions=(lambda span: coerce_object(span.attributes.get(_INPUT)).get("tools"),),
    input=(_read_input,),
    output=("langfuse.trace.output", _OUTPUT),
    error=(_read_error,),
    metadata=("langfuse.trace.metadata",),
    labels={
        "langfuse.session.id": "session.id",
        "langfuse.user.id": "user.id",
        "langfuse.environment": "deployment.environment.name",
        f"{_PREFIX}prompt.version": "prompt_version",
    },
    label_prefixes=("langfuse.trace.metadata.",),
)
