"""OTLP export requests of spans or log records, read from protobuf or JSON and split to fit a Kafka record."""

import base64
import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar, cast

import orjson
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from streamproc.common.errors import StreamprocError
from streamproc.common.extended_json import parse_extended_json
from streamproc.otlp.spans import get_event_name, has_valid_ids

ExportRequest = ExportTraceServiceRequest | ExportLogsServiceRequest

_HEX_FIELDS = {"trace_id", "span_id", "parent_span_id"}
_INTEGER_TYPES = {
    FieldDescriptor.CPPTYPE_INT32,
    FieldDescriptor.CPPTYPE_INT64,
    FieldDescriptor.CPPTYPE_UINT32,
    FieldDescriptor.CPPTYPE_UINT64,
}
_MAX_MESSAGE_DEPTH = 100  # protobuf's own limit, so that what was read as JSON can be read again as protobuf
_MAX_REPEATED_BYTES = 32 * 1024 * 1024

_LOGS_JSON = re.compile(rb'\s*\{\s*"resource_?[lL]ogs"')
_LIST_FIELDS = {
    ExportTraceServiceRequest: ("resource_spans", "scope_spans", "spans"),
    ExportLogsServiceRequest: ("resource_logs", "scope_logs", "log_records"),
}

_Request = TypeVar("_Request", bound=ExportRequest)
_Convert = Callable[[Any, int], Any]


class InvalidOtlpError(StreamprocError):
    """The message never contains request content."""


def decode_request(body: bytes, request_type: type[_Request], is_json: bool) -> _Request:
    """Protobuf's own JSON parser is much slower, and decodes OTLP's hex ids as base64."""
    try:
        if not is_json:
            return cast(_Request, request_type.FromString(body))
        document = parse_extended_json(body.removeprefix(codecs.BOM_UTF8))
        return request_type(**_convert_message(request_type.DESCRIPTOR, document, 0))
    except DecodeError:
        raise InvalidOtlpError("not an OTLP export request in protobuf") from None
    except orjson.JSONDecodeError as error:
        raise InvalidOtlpError(f"not JSON: {error.msg} at character {error.pos + 1}") from None
    except (TypeError, ValueError, OverflowError):
        raise InvalidOtlpError("not an OTLP export request: a value has the wrong type or is out of range") from None


def parse_request(body: bytes, is_json: bool | None = None) -> ExportRequest:
    """Parse spans or log records, which share a topic. No protobuf request starts with a brace."""
    if body.startswith(b"{") if is_json is None else is_json:
        if _LOGS_JSON.match(body):
            return decode_request(body, ExportLogsServiceRequest, True)
        return decode_request(body, ExportTraceServiceRequest, True)
    # Protobuf has no type tag. A log record has numbers where a span has its ids, so it never yields a span id.
    try:
        request = decode_request(body, ExportTraceServiceRequest, False)
    except InvalidOtlpError:
        return decode_request(body, ExportLogsServiceRequest, False)
    if any(span.trace_id or span.span_id for _, _, spans in _iterate_scopes(request) for span in spans):
        return request
    with suppress(InvalidOtlpError):
        logs = decode_request(body, ExportLogsServiceRequest, False)
        if any(
            record.time_unix_nano or record.observed_time_unix_nano or record.trace_id for record in list_items(logs)
        ):
            return logs
    return request


def list_items(request: ExportRequest) -> list[Any]:
    """Return the spans or the log records."""
    return [item for _, _, items in _iterate_scopes(request) for item in items[:]]


def count_items(request: ExportRequest) -> int:
    return sum(len(items) for _, _, items in _iterate_scopes(request))


def count_invalid_items(request: ExportRequest) -> int:
    """Count the spans, or the GenAI events, that lack a trace id or a span id."""
    items = list_items(request)
    return sum(
        not has_valid_ids(item)
        for item in (filter(get_event_name, items) if isinstance(request, ExportLogsServiceRequest) else items)
    )


def remove_other_logs(request: ExportLogsServiceRequest) -> None:
    """Keep only the GenAI events, so that an application's ordinary logs are never stored."""
    for _, _, records in _iterate_scopes(request):
        events = list(filter(get_event_name, records))
        if len(events) < len(records):
            del records[:]
            records.extend(events)


def split_request(request: ExportRequest, max_bytes: int) -> Iterator[bytes]:
    """Yield `request` as protobuf requests, each within `max_bytes` unless it contains a single span or record."""
    serialized = request.SerializeToString()
    if len(serialized) <= max_bytes:
        yield serialized
        return
    part = bytearray()
    remaining_bytes = len(serialized) + _MAX_REPEATED_BYTES
    resources_field, scopes_field, items_field = _LIST_FIELDS[type(request)]
    for resource, scope, items in _iterate_scopes(request):
        for item in items:
            single_item_request = type(request)()
            scopes = getattr(getattr(single_item_request, resources_field).add(resource=resource), scopes_field)
            scopes.add(scope=scope, **{items_field: [item]})
            encoded = single_item_request.SerializeToString()
            if (remaining_bytes := remaining_bytes - len(encoded)) < 0:
                raise InvalidOtlpError("the resource's attributes are too large to repeat for each span")
            if part and len(part) + len(encoded) > max_bytes:
                yield bytes(part)
                part.clear()
            part += encoded  # protobuf merges concatenated messages
    if part:
        yield bytes(part)


def _iterate_scopes(request: ExportRequest) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each resource and scope with its spans or log records."""
    resources_field, scopes_field, items_field = _LIST_FIELDS[type(request)]
    for resource in getattr(request, resources_field)[:]:
        for scope in getattr(resource, scopes_field)[:]:
            yield resource.resource, scope.scope, getattr(scope, items_field)


def _decode_id(text: str) -> bytes:
    """OTLP has hex ids of 16 or 32 digits. Protobuf's `MessageToJson` writes base64, which is padded."""
    return base64.b64decode(text, validate=True) if str.endswith(text, "=") else bytes.fromhex(text)


def _convert_message(descriptor: Any, document: Any, depth: int) -> dict[str, Any]:
    if type(document) is not dict:
        raise InvalidOtlpError(f"not an OTLP export request: {descriptor.name} must be an object")
    if depth >= _MAX_MESSAGE_DEPTH:
        raise InvalidOtlpError(f"the request is nested more than {_MAX_MESSAGE_DEPTH} levels deep")
    converters = _get_field_converters(descriptor)
    arguments = {}
    for key, value in document.items():
        if key in converters and value is not None:
            name, convert = converters[key]
            arguments[name] = convert(value, depth + 1) if convert else value
    return arguments


def _convert_messages(descriptor: Any, documents: Any, depth: int) -> list[dict[str, Any]]:
    if type(documents) is not list:
        raise InvalidOtlpError(f"not an OTLP export request: expected an array of {descriptor.name}")
    return [_convert_message(descriptor, document, depth) for document in documents]


@cache
def _get_field_converters(descriptor: Any) -> dict[str, tuple[str, _Convert | None]]:
    return {
        key: (field.name, _select_converter(field))
        for field in descriptor.fields
        for key in (field.json_name, field.name)
    }


def _select_converter(field: Any) -> _Convert | None:
    if field.message_type:
        return partial(_convert_messages if field.is_repeated else _convert_message, field.message_type)
    if field.name in _HEX_FIELDS:
        return lambda value, _: _decode_id(value)
    if field.type == FieldDescriptor.TYPE_BYTES:
        return lambda value, _: base64.b64decode(value)
    if field.cpp_type in _INTEGER_TYPES:
        return lambda value, _: int(value)
    if field.type == FieldDescriptor.TYPE_DOUBLE:
        return lambda value, _: float(value)
    return None
