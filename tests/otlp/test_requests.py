import json
import random

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from streamproc.otlp import message_count_limit
from streamproc.otlp.requests import (
    InvalidOtlpError,
    count_invalid_items,
    parse_request,
    split_request,
)
from streamproc.otlp.spans import read_spans
from tests.support.otlp import make_chat_attributes, make_export_request, make_span

DESCRIPTOR = ExportTraceServiceRequest.DESCRIPTOR


def make_json_request(**fields):
    fields = {"traceId": "AB" * 16, "spanId": "cd" * 8} | fields
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [fields]}]}], "fromTheFuture": 1}).encode()


def test_json_accepts_uppercase_hex_string_integers_and_unknown_fields():
    attributes = [{"key": "n", "value": {"intValue": "7"}}, {"key": "empty", "value": {"stringValue": ""}}]
    body = make_json_request(
        startTimeUnixNano="12", endTimeUnixNano=15, attributes=attributes, parentSpanId="", links=None
    )
    (parsed_span,) = read_spans(parse_request(body))
    assert (parsed_span.trace_id, parsed_span.start_ns, parsed_span.end_ns, parsed_span.attributes) == (
        "ab" * 16,
        12,
        15,
        {"n": 7, "empty": ""},
    )


@pytest.mark.parametrize(
    "body",
    [
        b"[]",
        b"{",
        b'{"resourceSpans": {}}',
        make_json_request(traceId="not an id"),
        make_json_request(name=5),
        make_json_request(startTimeUnixNano=-1),
        make_json_request(attributes=[{"value": json.loads('{"arrayValue":{"values":[' * 60 + "]}}" * 60)}]),
    ],
)
def test_invalid_json_request_is_rejected(body):
    with pytest.raises(InvalidOtlpError):
        parse_request(body, is_json=True)


def test_spans_with_invalid_ids_are_counted_and_omitted():
    request = parse_request(
        make_export_request(make_span(1), make_span(2, trace_id="00" * 16), make_span(3, trace_id="ab"))
    )
    assert (count_invalid_items(request), len(list(read_spans(request)))) == (2, 1)


def test_large_request_is_split_within_max_bytes():
    request = parse_request(
        make_export_request(*(make_span(number, make_chat_attributes("x" * 1000)) for number in range(1, 31)))
    )
    parts = list(split_request(request, 15_000))
    assert len(parts) == 3
    assert max(map(len, parts)) <= 15_000
    assert [parsed_span for part in parts for parsed_span in read_spans(parse_request(part))] == list(
        read_spans(request)
    )


def test_message_limit_counts_exactly_without_parsing(monkeypatch):
    body = make_export_request(make_span(1, {"a": [1, 2]}), make_span(2, {"b": "\x12\x00" * 300}))
    resource_and_scope, spans = 6, 2 + 5 + 2
    for limit, exceeds_limit in (resource_and_scope + spans, False), (resource_and_scope + spans - 1, True):
        monkeypatch.setattr(message_count_limit, "MAX_MESSAGES", limit)
        assert message_count_limit.protobuf_exceeds_message_limit(body, DESCRIPTOR) is exceeds_limit
    monkeypatch.setattr(message_count_limit, "MAX_MESSAGES", 100)
    assert not any(
        message_count_limit.protobuf_exceeds_message_limit(random.Random(seed).randbytes(300), DESCRIPTOR)
        for seed in range(300)
    )
