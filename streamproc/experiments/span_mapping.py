"""Maps the captured spans of a call to a trace, with the mapping that OTLP input uses."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from streamproc.experiments.target import CallResult
from streamproc.otlp.logs import build_log_step, read_log_entry
from streamproc.otlp.mapping import ADVICE_KEY, build_trace
from streamproc.otlp.spans import Attributes, Span
from streamproc.otlp.step_reader import read_span_steps
from streamproc.otlp.steps import LogEntry, Step

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

_TRACE_ID = "run"


def map_spans(result: CallResult) -> dict[str, Any]:
    """Return the trace's fields, or none if no model or agent ran."""
    root_id, spans, log_records = result.spans
    resource = _convert_attributes(spans[0].resource.attributes)
    start_ns, end_ns = result.start_ns, result.end_ns
    root = Span(_TRACE_ID, f"{root_id:016x}", "", False, "experiment", start_ns, end_ns, False, "", {}, 0, [], resource)
    steps = read_span_steps([root, *(_convert_span(span, resource) for span in spans)])
    fields: dict[str, Any] = dict(
        build_trace(_TRACE_ID, [*(step for _, step in steps), *_read_log_steps(log_records)]) or {}
    )
    # The target's result, not the spans, establishes the response and whether the run failed.
    fields.pop("error", None)
    if fields.get("unjudged_reason") in ("response_unknown", "content_missing"):
        del fields["unjudged_reason"], fields["metadata"][ADVICE_KEY]
    return fields


def _read_log_steps(records: list[Any]) -> Iterator[Step]:
    entries_by_span = defaultdict[int, list[LogEntry]](list)
    for index, record in enumerate(records):
        attributes = _convert_attributes(record.attributes)
        name = record.event_name or str(attributes.get("event.name", ""))
        time_ns = record.timestamp or record.observed_timestamp
        if name.startswith("gen_ai.") and (
            entry := read_log_entry(str(index), time_ns, name, attributes, _convert_value(record.body))
        ):
            entries_by_span[record.span_id].append(entry)
    return (build_log_step(f"{span_id:016x}", entries) for span_id, entries in entries_by_span.items())


def _convert_span(span: "ReadableSpan", resource: Attributes) -> Span:
    return Span(
        trace_id=_TRACE_ID,
        span_id=f"{span.context.span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else "",
        parent_is_remote=False,
        name=span.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        failed=not span.status.is_ok,
        status_message=span.status.description or "",
        attributes=_convert_attributes(span.attributes),
        dropped_attributes=span.dropped_attributes,
        events=[(event.name, _convert_attributes(event.attributes)) for event in span.events],
        resource=resource,
    )


def _convert_attributes(attributes: Mapping[str, Any] | None) -> Attributes:
    return {name: _convert_value(value) for name, value in (attributes or {}).items()}


def _convert_value(value: Any) -> Any:
    """The SDK stores a list as a tuple."""
    if isinstance(value, list | tuple):
        return list(map(_convert_value, value))
    return _convert_attributes(value) if isinstance(value, Mapping) else value
