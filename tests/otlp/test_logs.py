"""GenAI events as log records."""

from itertools import permutations

import pytest
from google.protobuf.json_format import MessageToJson

from streamproc.otlp.files import SpanFiles
from streamproc.otlp.requests import parse_request, split_request
from tests.support.otlp import (
    build_traces,
    make_chat_attributes,
    make_export_request,
    make_log_record,
    make_logs_request,
    make_span,
)

SPANS = make_export_request(make_span(1), make_span(2, {"gen_ai.operation.name": "chat"}))
TURNS = [("user", "Yes"), ("assistant", "Are you sure?"), ("user", "Yes")]
CHOICE = make_log_record(2, "gen_ai.choice", {"message": {"content": "Done."}}, time_ms=9)


def make_turn_records(interval_ms):
    return [
        make_log_record(2, f"gen_ai.{role}.message", {"content": text}, time_ms=index * interval_ms)
        for index, (role, text) in enumerate(TURNS)
    ]


def assert_conversation(*requests):
    (trace,) = build_traces(*requests)
    assert [(message["role"], message["content"]) for message in trace["messages"]] == TURNS
    assert (trace["final_response"], len(trace["spans"])) == ("Done.", 2)


def test_records_join_their_span_in_any_order_and_count_once():
    logs = make_logs_request(*make_turn_records(1), CHOICE)
    for requests in permutations(split_request(parse_request(logs), max_bytes=1)):
        assert_conversation(*requests, SPANS, logs)


@pytest.mark.parametrize("is_json", [False, True])
def test_equal_records_with_equal_timestamps_are_kept(is_json):
    logs = make_logs_request(*make_turn_records(0), CHOICE)
    assert_conversation(SPANS, MessageToJson(parse_request(logs)).encode() if is_json else logs)


def test_details_event_has_messages_in_attributes():
    attributes = make_chat_attributes("Done.") | {"event.name": "gen_ai.client.inference.operation.details"}
    (trace,) = build_traces(SPANS, make_logs_request(make_log_record(2, "", attributes=attributes)))
    assert (trace["user_input"], trace["final_response"]) == ("How long do I have?", "Done.")


def test_records_without_spans_and_spans_without_model_are_reported():
    files = SpanFiles()
    files.add_file(make_logs_request(CHOICE, make_log_record(2, "", "connected")))
    files.add_file(make_export_request(make_span(1, {"http.route": "/"}, trace_id="cd" * 16)))

    (error,) = files.build_traces()

    assert error.reason == "incomplete"
    assert "export spans too" in str(error)
    assert [notice.partition(":")[0] for notice in files.list_notices()] == [
        "1 trace skipped",
        "1 spans or log records skipped",
    ]
