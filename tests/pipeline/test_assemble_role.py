"""From exporters and the Collector's topic to decisions."""

import httpx
import orjson
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from streamproc.otlp.assembly import MAX_SPANS
from streamproc.otlp.files import SpanFiles
from streamproc.store import open_store
from tests.support.api import serve_api
from tests.support.bedrock_stub import BedrockStub
from tests.support.otlp import (
    CAPTURES,
    EXPECTED,
    TRACE_ID,
    make_chat_attributes,
    make_export_request,
    make_log_record,
    make_logs_request,
    make_span,
)
from tests.support.pipeline import PARTITIONS, read_metric
from tests.support.polling import wait_until

pytestmark = pytest.mark.apache_kafka
SHORT_GRACE_ENV = {"STREAMPROC_SPAN_GRACE_S": "1"}


def get_reasons(records):
    return sorted(dict(record.headers())["reason"].decode() for record in records)


def test_sdk_exporter_spans_produce_a_decision(pipeline):
    worker = pipeline.start_worker("assemble", "gate", STREAMPROC_SPAN_GRACE_S="2")
    with serve_api(pipeline.commands.env) as url:
        provider = TracerProvider()
        exporter = OTLPSpanExporter(f"{url}/v1/traces", compression=Compression.Gzip, timeout=60)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        start = provider.get_tracer("shop").start_as_current_span
        with start("GET /ask", attributes={"streamproc.prompt_version": "v3"}) as root:
            with start("SELECT orders"):
                pass
            with pytest.raises(TimeoutError), start("tool", attributes={"gen_ai.tool.name": "carrier"}):
                raise TimeoutError
            with start("chat", attributes=make_chat_attributes()):
                pass
        provider.shutdown()

    (decision,) = (orjson.loads(record.value()) for record in pipeline.wait_for_records("decisions", 1))
    assert decision["trace_id"] == f"{root.get_span_context().trace_id:032x}"
    assert (decision["prompt_version"], decision["model_version"]) == ("v3", "m1")
    assert decision["reasons"] == ["gate_failed:TOOL_TIMEOUT"]
    assert read_metric(worker, "streamproc_spans_total", outcome="ignored") == 2


def test_log_records_from_api_and_collector_join_their_span(pipeline):
    question = make_log_record(1, "gen_ai.user.message", {"content": "Is it open?"})
    logs = make_logs_request(question, make_log_record(1, "", "password=hunter2"), make_log_record(0, "gen_ai.choice"))
    with serve_api(pipeline.commands.env) as url:
        response = httpx.post(f"{url}/v1/logs", content=logs, headers={"content-type": "application/x-protobuf"})
    assert ExportLogsServiceResponse.FromString(response.content).partial_success.rejected_log_records == 1
    (stored,) = pipeline.read_records("otlp-spans")
    assert b"hunter2" not in stored.value()
    choice = make_logs_request(make_log_record(1, "gen_ai.choice", {"message": {"content": "Until five."}}))
    pipeline.send_records([choice, make_export_request(make_span(1, {"gen_ai.operation.name": "chat"}))], "otlp-spans")

    pipeline.start_worker("assemble", **SHORT_GRACE_ENV)

    (trace,) = (orjson.loads(record.value()) for record in pipeline.wait_for_records("raw-traces", 1))
    assert (trace["user_input"], trace["final_response"]) == ("Is it open?", "Until five.")


def test_email_address_in_spans_is_redacted_everywhere(pipeline):
    address = "ann@example.com"
    retriever = {
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.content": f"Write to {address}.",
    }
    tool = {"gen_ai.tool.name": "mail", "gen_ai.tool.call.arguments": address, "gen_ai.tool.call.result": address}
    judged = make_export_request(
        make_span(1),
        make_span(2, retriever),
        make_span(3, tool),
        make_span(4, make_chat_attributes(f"I wrote to {address}.")),
    )
    textless = make_export_request(
        make_span(1, {"gen_ai.operation.name": "chat", "gen_ai.prompt": address}, trace_id="cd" * 16)
    )
    pipeline.send_records([judged, textless, address.encode()], "otlp-spans")
    with BedrockStub() as judge:
        env = SHORT_GRACE_ENV | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": judge.url, "STREAMPROC_JUDGE_SAMPLE_RATE": "1"}
        worker = pipeline.start_worker("assemble", "gate", "judge", "store", **env)
        decisions, dead_letters = (
            [record.value() for record in pipeline.wait_for_records("decisions", 2)],
            pipeline.wait_for_records("dead-letters", 1),
        )
    with open_store(pipeline.settings.store) as store:
        stored = wait_until(lambda: store.decisions.get_history(TRACE_ID), "the stored decision")
    assert "I wrote to" in str(judge.requests)
    assert "check that outputs are not masked" in str(worker.output)
    assert address not in str(
        [judge.requests, decisions, stored, worker.output, [record.headers() for record in dead_letters]]
    )


def test_collector_records_yield_one_trace_for_any_key_or_encoding(pipeline):
    requests = [file for name, capture in EXPECTED.items() for file in capture.get("split_requests", [f"{name}.json"])]
    bodies = [(CAPTURES / file).read_bytes() for file in reversed(requests)]
    for number, body in enumerate([b"\xff garbage", *bodies, *bodies]):
        pipeline.send_records(
            [body], "otlp-spans", key=f"key {number}" if number % 2 else None, partition=number % PARTITIONS
        )
    pipeline.send_records([b"[[]]"], "trace-steps", key="ab" * 16)
    bodies.append(make_export_request(make_span(2, make_chat_attributes())))
    pipeline.send_records(bodies[-1:], "otlp-spans")
    workers = [
        pipeline.commands.start("worker", "assemble", env=SHORT_GRACE_ENV | {"STREAMPROC_SPAN_TIMEOUT_S": "3"})
        for _ in "ab"
    ]

    files = SpanFiles()
    for body in bodies:
        files.add_file(body)
    expected = sorted(trace for trace in files.build_traces() if isinstance(trace, bytes))
    dead_letters = pipeline.wait_for_records("dead-letters", 2)
    pipeline.wait_for_records("raw-traces", len(expected))
    assert [worker.stop() for worker in workers] == [0, 0]
    assert sorted(record.value() for record in pipeline.read_records("raw-traces")) == expected
    assert get_reasons(dead_letters) == ["invalid_record", "not_otlp"]


def test_open_trace_survives_kill_and_waits_for_unread_spans(pipeline):
    env = SHORT_GRACE_ENV | {"STREAMPROC_SPAN_TIMEOUT_S": "4"}
    worker = pipeline.start_worker("assemble", **env)
    pipeline.send_records([make_export_request(make_span(2, make_chat_attributes()))], "otlp-spans")
    wait_until(lambda: pipeline.read_records("assemble-changelog"), "the step to be committed")
    worker.kill()

    # The trace's time runs out while its root env behind a backlog, and the next worker has no local state.
    backlog = make_export_request(*(make_span(number) for number in range(4, 102)))
    pipeline.send_records(
        [*[backlog] * 1500, make_export_request(make_span(1), make_span(3, make_chat_attributes()))],
        "otlp-spans",
        partition=0,
    )
    pipeline.start_worker("assemble", **env)
    (record,) = pipeline.wait_for_records("raw-traces", 1)
    assert orjson.loads(record.value())["tokens_used"]["input_tokens"] == 20
    assert pipeline.read_records("dead-letters") == []


def test_oversized_trace_is_counted_as_a_lost_run(pipeline):
    first = make_export_request(make_span(2, make_chat_attributes() | {"streamproc.prompt_version": "v3"}))
    rest = make_export_request(*(make_span(number, make_chat_attributes()) for number in range(3, MAX_SPANS + 4)))
    pipeline.send_records([first, rest], "otlp-spans", partition=0)

    pipeline.start_worker("assemble", "groups", **SHORT_GRACE_ENV)

    (rollup,) = (orjson.loads(record.value()) for record in pipeline.wait_for_records("rollups", 1))
    assert (rollup["application"], rollup["prompt_version"], rollup["totals"]) == ("shop", "v3", {"lost": 1})
    assert get_reasons(pipeline.read_records("dead-letters")) == ["too_large"]
