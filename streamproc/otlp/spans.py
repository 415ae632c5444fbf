"""The spans of an export request, as plain values."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2

Attributes = dict[str, Any]
Events = list[tuple[str, Attributes]]

_NO_TRACE_ID = bytes(16)
_NO_SPAN_ID = bytes(8)
_ERROR_STATUS = trace_pb2.Status.STATUS_CODE_ERROR
_REMOTE_PARENT_FLAG = trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK


class Span(NamedTuple):
    trace_id: str
    span_id: str
    parent_id: str
    """Empty for the root."""
    parent_is_remote: bool
    name: str
    start_ns: int
    end_ns: int
    failed: bool
    status_message: str
    attributes: Attributes
    dropped_attributes: int
    events: Events
    resource: Attributes


def has_valid_ids(span: trace_pb2.Span | LogRecord) -> bool:
    return _are_valid_ids(span.trace_id, span.span_id)


def _are_valid_ids(trace_id: bytes, span_id: bytes) -> bool:
    return len(trace_id) == 16 and len(span_id) == 8 and trace_id != _NO_TRACE_ID and span_id != _NO_SPAN_ID


def get_event_name(record: LogRecord) -> str:
    """Return the name of a GenAI event, or an empty string for any other log record."""
    names = (pair.value.string_value for pair in record.attributes if pair.key == "event.name")
    name = record.event_name or next(names, "")
    return name if name.startswith("gen_ai.") else ""


def read_spans(request: ExportTraceServiceRequest) -> Iterator[Span]:
    """Omits the spans whose ids are invalid."""
    for resource_spans in request.resource_spans[:]:
        resource = decode_attributes(resource_spans.resource.attributes)
        for scope in resource_spans.scope_spans[:]:
            for span in scope.spans[:]:
                trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
                if not _are_valid_ids(trace_id, span_id):
                    continue
                start_ns, status, events = span.start_time_unix_nano, span.status, span.events
                has_failed = status.code == _ERROR_STATUS
                yield Span(
                    trace_id.hex(),
                    span_id.hex(),
                    "" if parent_id == _NO_SPAN_ID else parent_id[:16].hex(),
                    bool(span.flags & _REMOTE_PARENT_FLAG),
                    span.name,
                    start_ns,
                    max(start_ns, span.end_time_unix_nano),
                    has_failed,
                    status.message if has_failed else "",
                    decode_attributes(span.attributes),
                    span.dropped_attributes_count,
                    [(event.name, decode_attributes(event.attributes)) for event in events[:]] if events else [],
                    resource,
                )


def decode_attributes(pairs: Sequence[KeyValue]) -> Attributes:
    # Iterating a protobuf container ends in an `IndexError`, which costs more than the slice.
    return {pair.key: pair.value.string_value or decode_value(pair.value) for pair in pairs[:]}


def decode_value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [decode_value(member) for member in value.array_value.values]
        case "kvlist_value":
            return decode_attributes(value.kvlist_value.values)
        case "bytes_value":
            return value.bytes_value.hex()
        case scalar:
            return getattr(value, scalar)
