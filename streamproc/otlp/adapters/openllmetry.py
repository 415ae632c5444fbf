"""OpenLLMetry (Traceloop). Its model calls follow the GenAI conventions."""

from typing import Any

from streamproc.otlp.adapters.adapter import Adapter
from streamproc.otlp.spans import Span
from streamproc.otlp.values import (
    coerce_object,
    get_first_attribute,
    remove_key_prefix,
    unflatten_attributes,
    unwrap_arguments,
)

_RESULT_EVENT = "db.query.result"


def _read_kind(span: Span) -> Any:
    if "gen_ai.operation.name" in span.attributes or "openinference.span.kind" in span.attributes:
        return None
    declared_kind = get_first_attribute(span.attributes, "traceloop.span.kind", "llm.request.type")
    return declared_kind or ("retrieval" if _read_result_events(span) else None)


def _read_result_events(span: Span) -> list[dict[str, Any]] | None:
    return [remove_key_prefix(body, f"{_RESULT_EVENT}.") for name, body in span.events if name == _RESULT_EVENT] or None


def _read_tool_definitions(span: Span) -> list[dict[str, Any]] | None:
    has_functions = "llm.request.functions.0.name" in span.attributes
    return unflatten_attributes(span.attributes, "llm.request.functions") if has_functions else None


def _unwrap_envelope(span: Span, *keys: str) -> Any:
    """Remove the envelope around the input or output of a function or a LangChain run."""
    value = get_first_attribute(span.attributes, *keys)
    envelope = coerce_object(value) if type(value) is str and '"kwargs"' in value else {}
    if envelope.keys() == {"args", "kwargs"}:
        return unwrap_arguments(envelope)
    if "kwargs" in envelope:
        return get_first_attribute(envelope, "inputs", "outputs", "input_str", "output") or envelope
    return value


ADAPTER = Adapter(
    markers=("traceloop.", "llm.request.", _RESULT_EVENT),
    kind=(_read_kind,),
    tool_definitions=(_read_tool_definitions,),
    input=(
        "gen_ai.retrieval.query.text",
        lambda span: _unwrap_envelope(span, "gen_ai.tool.call.arguments", "traceloop.entity.input"),
    ),
    output=(lambda span: _unwrap_envelope(span, "gen_ai.tool.call.result", "traceloop.entity.output"),),
    name=("gen_ai.tool.name", "gen_ai.data_source.id", "traceloop.entity.name"),
    call_id=("traceloop.association.properties.lc_tool_call_id",),
    documents=(_read_result_events,),
    labels={"traceloop.prompt.version": "prompt_version"},
    label_prefixes=("traceloop.association.properties.",),
)
