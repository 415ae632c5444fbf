"""Captured OTLP requests with their expected values, and a way to write small ones."""

import json
from pathlib import Path

from opentelemetry.exporter.otlp.proto.common._internal import _encode_attributes, _encode_value
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from streamproc.core.validation.trace_parser import parse_trace
from streamproc.otlp.files import SpanFiles

CAPTURES = Path(__file__).parents[1] / "otlp" / "captures"
EXPECTED = json.loads((CAPTURES / "expected.json").read_text())["samples"]
TRACE_ID = "ab" * 16
START_NS = 1_785_837_600 * 10**9


def make_span(number, attributes=None, *, parent=1, start_ms=None, end_ms=None, trace_id=TRACE_ID, events=(), **fields):
    """Span 1 is the root and lasts a second. The others are its children, in the order of their numbers."""
    start_ms = (number - 1) * 10 if start_ms is None else start_ms
    end_ms = end_ms or (1000 if number == 1 else start_ms + 5)
    return Span(
        trace_id=bytes.fromhex(trace_id),
        span_id=number.to_bytes(8),
        parent_span_id=b"" if number == parent else parent.to_bytes(8),
        name=f"span {number}",
        start_time_unix_nano=START_NS + start_ms * 10**6,
        end_time_unix_nano=START_NS + end_ms * 10**6,
        attributes=_encode_attributes(attributes),
        events=[Span.Event(name=name, attributes=_encode_attributes(body)) for name, body in events],
        **fields,
    )


def make_export_request(*spans, service="shop"):
    request = ExportTraceServiceRequest()
    resource = {"attributes": _encode_attributes({"service.name": service})}
    request.resource_spans.add(resource=resource).scope_spans.add(spans=spans, scope={"name": "home.made"})
    return request.SerializeToString()


def make_log_record(span_number, event_name, body="", *, time_ms=0, attributes=None):
    return LogRecord(
        trace_id=bytes.fromhex(TRACE_ID),
        span_id=span_number.to_bytes(8),
        observed_time_unix_nano=START_NS + time_ms * 10**6,
        event_name=event_name,
        body=_encode_value(body),
        attributes=_encode_attributes(attributes),
    )


def make_logs_request(*records):
    return ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": records}]}]).SerializeToString()


def build_traces(*requests):
    """Return each validated trace, or the error that prevented it."""
    files = SpanFiles()
    for request in requests:
        files.add_file(request)
    return [parse_trace(result)[0] if isinstance(result, bytes) else result for result in files.build_traces()]


def build_trace(*spans):
    (trace,) = build_traces(make_export_request(*spans))
    return trace


def make_message(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def make_chat_attributes(response="You have 30 days to ask for it.", prompt=None):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m1",
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.input.messages": json.dumps(prompt or [make_message("user", "How long do I have?")]),
        "gen_ai.output.messages": json.dumps([make_message("assistant", response)]),
    }
