"""What the client records, and how it handles transport failures."""

import asyncio
import logging
import threading
from decimal import Decimal

import pytest
from pydantic import BaseModel

from streamproc import StreamprocError
from streamproc.client import Client, Counts
from streamproc.client.sender import MAX_PENDING_BYTES
from streamproc.core.validation.trace_parser import parse_trace
from tests.support.loopback_server import LoopbackServer, Response
from tests.support.polling import wait_until

VERSIONS = {"prompt_version": "v1", "model_version": "m1"}


class RecordingTransport:
    """A transport that blocks unless `open` is set."""

    def __init__(self):
        self.traces = []
        self.open = threading.Event()
        self.open.set()

    def send_batch(self, traces):
        self.open.wait()
        self.traces += [parse_trace(trace.body)[0] for trace in traces]
        return []

    def close(self):
        pass


@pytest.fixture
def transport():
    return RecordingTransport()


@pytest.fixture
def client(transport):
    with Client(lambda: transport) as instance:
        yield instance
        transport.open.set()


@pytest.fixture
def flush_traces(client, transport):
    return lambda: client.flush(60) and transport.traces


def test_recording_produces_valid_trace(client, flush_traces):
    with client.trace(**VERSIONS, user_input="How long?", metadata={"attempt": 2}) as trace:
        with trace.step("retrieve"):
            chunks = ["Plain.", {"content": "Near.", "chunk_id": 7, "score": 0.8}, {"content": "Far.", "score": 3.2}]
            trace.retrieved("refunds", chunks, store="faq")
        with trace.tool("orders", {"id": 1}) as call:
            call.output = order = {"status": "sent"}
        order["status"] = "changed later"
        trace.used(100, 10)
        trace.used(50, None)
        trace.respond("30 days.")
    (recorded,) = flush_traces()
    assert (recorded["trace_id"], recorded["final_response"]) == (trace.trace_id, "30 days.")
    assert (recorded["user_input"], recorded["metadata"]) == ("How long?", {"attempt": "2"})
    assert recorded["tokens_used"] == {"input_tokens": 150, "output_tokens": 10}
    assert [tuple(chunk.values()) for chunk in recorded["retrieval_snapshots"][0]["chunks"]] == [
        ("chunk-1", "Plain.", None),
        ("7", "Near.", 0.8),
        ("chunk-3", "Far.", None),
    ]
    assert [(tool["input"], tool["output"]) for tool in recorded["tool_call_traces"]] == [
        ({"id": 1}, {"status": "sent"})
    ]
    assert [step["description"] for step in recorded["execution_steps"]] == ["retrieve", "orders"]
    assert client.counts == Counts(sent=1)


@pytest.mark.parametrize(
    ("error", "timed_out"),
    [(TimeoutError(), True), (type("ReadTimeout", (OSError,), {})(), True), (asyncio.CancelledError(), False)],
)
def test_application_exception_propagates_and_is_recorded(client, flush_traces, error, timed_out):
    with pytest.raises(type(error)) as caught, client.trace(**VERSIONS) as trace, trace.tool("carrier"):
        raise error
    (recorded,) = flush_traces()
    assert caught.value is error
    assert (recorded["final_response"], recorded["tool_call_traces"][0]["timed_out"]) == ("", timed_out)
    assert [step["status"] for step in recorded["execution_steps"]] == ["FAILURE", "FAILURE"]


class Order(BaseModel):
    total: Decimal


class Unprintable:
    def __str__(self):
        raise RuntimeError


def test_tool_output_accepts_any_value(client, flush_traces):
    cycle = []
    cycle.append(cycle)
    cases = [
        (Order(total=Decimal("1.5")), {"total": "1.5"}),
        ({1: {2}}, {"1": [2]}),
        (float("nan"), None),
        (2**80, str(2**80)),
        (cycle, "[[...]]"),
        ("half \ud83d", "half ?"),
        (Unprintable(), "<Unprintable>"),
    ]
    with client.trace(**VERSIONS) as trace:
        for value, _ in cases:
            with trace.tool("t") as call:
                call.output = value
        trace.respond("half \ud83d")
    assert [tool["output"] for tool in flush_traces()[0]["tool_call_traces"]] == [expected for _, expected in cases]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda trace: trace.retrieved("q", None),
        lambda trace: trace.retrieved("q", [{"text": "the wrong key"}]),
        lambda trace: trace.used("many"),
        lambda trace: trace.respond("x" * 5_000_000),
    ],
)
def test_unrecordable_trace_is_dropped_with_warning(client, caplog, misuse):
    with client.trace(**VERSIONS) as trace:
        misuse(trace)
    assert client.counts == Counts(dropped=1)
    assert "dropped a trace" in caplog.text


def test_blocked_transport_drops_traces_over_queue_limit(client, transport, flush_traces):
    transport.open.clear()
    for _ in range(50):
        with client.trace(**VERSIONS) as trace:
            trace.respond("x" * 1_000_000)
    capacity = MAX_PENDING_BYTES // 1_000_000
    assert client.counts == Counts(pending=capacity, dropped=50 - capacity)
    assert not client.flush(0.01)
    transport.open.set()
    assert len(flush_traces()) == capacity


def test_client_is_thread_safe(client, flush_traces):
    def record_traces():
        for _ in range(500):
            with client.trace(**VERSIONS):
                pass

    threads = [threading.Thread(target=record_traces) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({trace["trace_id"] for trace in flush_traces()}) == client.counts.sent == 2000


class Proxy(LoopbackServer):
    """Returns `error_responses` first, and then accepts at most two traces per request."""

    def __init__(self, *error_responses):
        super().__init__()
        self.error_responses = list(error_responses)

    def handle(self, request, send):
        results = [{"status": "accepted"} for _ in request.body.splitlines()]
        default_response = Response(202, {"results": results}) if len(results) <= 2 else Response(413, b"<html>")
        send(self.error_responses.pop(0) if self.error_responses else default_response)


def test_batch_is_retried_after_errors_and_split_after_413(caplog):
    with Proxy(Response(503, {}), Response(200, b"<html>Sign in")) as proxy, Client.http(proxy.url) as client:
        for _ in range(9):
            with client.trace(**VERSIONS):
                pass
        assert client.flush(60)
    assert (client.counts, proxy.error_responses) == (Counts(sent=9), [])
    assert [record.levelno for record in caplog.records] == [logging.WARNING]


def test_close_times_out_and_warns_when_api_is_unavailable(caplog):
    with Proxy(*[Response(401, {})] * 100) as proxy:
        client = Client.http(proxy.url)
        with client.trace(**VERSIONS):
            pass
        wait_until(lambda: "401: check the key" in caplog.text)
        client.close(0)
        with client.trace(**VERSIONS):
            pass
    assert client.counts == Counts(dropped=2)
    assert "closed with 1 traces unconfirmed" in caplog.text


def test_invalid_url_raises_at_construction():
    with pytest.raises(StreamprocError, match="http://"):
        Client.http("localhost:8080")


def test_recording_includes_conversation_fields_and_errors(client, flush_traces):
    messages = [{"role": "user", "content": "Refund it."}]
    fields = {"application": "shop", "tools": [{"name": "refund"}], "expected_tool_calls": []}
    fields["spans"] = [{"span_id": "1", "name": "refund"}]

    def run_application():
        with client.trace(**VERSIONS, **fields, session_id=7, user_id="u", messages=messages) as trace:
            messages.append({"role": "assistant", "content": "One moment."})
            with trace.tool("refund"):
                raise ValueError("declined")

    with pytest.raises(ValueError, match="declined"):
        run_application()

    (trace,) = flush_traces()
    assert trace.items() >= (fields | {"session_id": "7", "user_id": "u", "messages": messages}).items()
    assert trace["error"] == {"type": "ValueError", "message": "declined"}
    assert trace["tool_call_traces"][0]["error"] == "ValueError: declined"


def test_interrupted_run_has_no_error(client, flush_traces):
    recording = client.trace(**VERSIONS)
    recording.set_messages([{"role": "user", "content": "Refund it."}])
    recording.mark_interrupted()
    with pytest.raises(RuntimeError), recording:
        raise RuntimeError

    (trace,) = flush_traces()
    assert (trace["unjudged_reason"], trace.get("error"), len(trace["messages"])) == ("interrupted", None, 1)
