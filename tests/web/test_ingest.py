"""`POST /traces` and `POST /v1/traces` on a real server and broker."""

import gzip
import json
import re
import signal
import subprocess
import sys
import uuid
import zlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.otlp.requests import parse_request
from streamproc.otlp.spans import read_spans
from streamproc.web.ingest import MAX_BATCH_RECORDS
from tests.support.api import start_api
from tests.support.otlp import CAPTURES, make_chat_attributes, make_export_request, make_span
from tests.support.pipeline import Pipeline, read_metric
from tests.support.polling import wait_until
from tests.support.processes import Commands
from tests.support.traces import make_trace

pytestmark = pytest.mark.apache_kafka
PROTOBUF = {"content-type": "application/x-protobuf"}


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory, kafka):
    with (
        Commands(tmp_path_factory.mktemp("api")) as commands,
        Pipeline(commands, kafka, f"{generate_id()}-") as pipeline,
    ):
        pipeline.api = start_api(commands)
        pipeline.gate = pipeline.start_worker("gate", "store", STREAMPROC_SESSION_TIMEOUT_S="30")
        yield pipeline


@pytest.fixture
def api(pipeline):
    with httpx.Client(base_url=pipeline.api.url, timeout=90) as client:
        yield client


def generate_id():
    return uuid.uuid4().hex


def encode_trace(**fields):
    return json.dumps(make_trace(**{"trace_id": generate_id()} | fields)).encode()


def read_raw_traces(pipeline):
    return {record.key().decode(): record.value() for record in pipeline.read_records("raw-traces")}


def test_accepted_traces_reach_topic_unchanged(api, pipeline):
    bodies = [encode_trace() for _ in range(200)]
    with ThreadPoolExecutor(20) as executor:
        responses = list(executor.map(lambda body: api.post("/traces", content=body), bodies))
    stored = read_raw_traces(pipeline)
    for body, response in zip(bodies, responses, strict=True):
        trace_id = json.loads(body)["trace_id"]
        assert (response.status_code, response.json()) == (202, {"trace_id": trace_id, "status": "accepted"})
        assert stored[trace_id] == body
    assert read_metric(pipeline.api, "streamproc_http_requests_total", route="/traces", code="202") >= 200


def test_generated_trace_id_matches_decision(api):
    body = json.dumps(make_trace(final_response=generate_id()), indent=2) + "\n"
    trace_id = api.post("/traces", content=body).json()["trace_id"]
    assert api.post("/traces?wait=60", content=body).json()["trace_id"] == trace_id


def test_400_lists_all_violations_without_values(api):
    tools = [{"name": "ann@example.com", "latency_ms": -1, "timed_out": "no"}]
    response = api.post("/traces", content=encode_trace(tool_call_traces=tools, timestamp="ann@example.com"))
    assert (response.status_code, response.json()["error"]) == (400, "schema validation failed")
    assert {violation["path"] for violation in response.json()["violations"]} == {
        "$.tool_call_traces[0].latency_ms",
        "$.tool_call_traces[0].timed_out",
        "$.timestamp",
    }
    assert "example.com" not in response.text


@pytest.mark.parametrize(
    "join",
    [b"\n".join, b"\r\n".join, lambda bodies: b"\xef\xbb\xbf[\n" + b",\n".join(bodies) + b"]"],
    ids=["lines", "crlf", "array"],
)
@pytest.mark.parametrize(
    ("encoding", "compress"), [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)]
)
def test_batch_returns_result_per_record(api, pipeline, join, encoding, compress):
    first, last = encode_trace(), encode_trace()
    body = compress(join([first, b'{"prompt_version": 1}', last]))
    response = api.post("/traces", content=body, headers={"content-encoding": encoding})
    results = response.json()["results"]
    assert (response.status_code, response.json()["accepted"], response.json()["rejected"]) == (207, 2, 1)
    assert (results[1]["status"], len(results[1]["violations"])) == ("rejected", 10)
    stored = read_raw_traces(pipeline)
    assert [stored[results[index]["trace_id"]] for index in (0, 2)] == [first, last]


def test_uniform_batch_returns_202_or_400(api):
    lines = {"content-type": "application/x-ndjson"}
    assert api.post("/traces", content=encode_trace(), headers=lines).json()["accepted"] == 1
    assert api.post("/traces", content=b"[" + encode_trace() + b"]").status_code == 202
    assert api.post("/traces", content=b"[]").json() == {"accepted": 0, "rejected": 0, "results": []}
    assert api.post("/traces", content=b"[1, {}]").status_code == 400
    assert api.post("/traces", content=b"", headers=lines).status_code == 400


def test_gzip_accepts_multiple_members_and_rejects_truncation(api):
    body, headers = gzip.compress(encode_trace() + b"\n") + gzip.compress(encode_trace()), {"content-encoding": "gzip"}
    assert api.post("/traces", content=body, headers=headers).json()["accepted"] == 2
    assert "truncated" in api.post("/traces", content=body[:-4], headers=headers).json()["error"]
    assert api.post("/traces", content=b"{}", headers=headers).status_code == 400
    assert api.post("/traces", content=b"{}", headers={"content-encoding": "br"}).status_code == 415


def test_oversized_trace_body_or_batch_returns_413(api):
    remaining_bytes = MAX_TRACE_BYTES - len(encode_trace(final_response=""))
    assert api.post("/traces", content=encode_trace(final_response="x" * remaining_bytes)).status_code == 202
    assert api.post("/traces", content=encode_trace(final_response="x" * (remaining_bytes + 1))).status_code == 413
    assert api.post("/traces", content=iter([b" " * 2**20] * 17)).status_code == 413
    assert api.post("/traces", content=b"\n".join([encode_trace()] * (MAX_BATCH_RECORDS + 1))).status_code == 413


@pytest.mark.parametrize("path", ["/traces", "/v1/traces"])
def test_only_post_is_allowed(api, path):
    response = api.put(path)
    assert (response.status_code, response.headers["allow"]) == (405, "POST")


def test_wait_returns_decision_for_submitted_content(api):
    trace_id = generate_id()
    for final_response, status in [("Fine.", "UNJUDGED"), ("", "FAIL")]:
        response = api.post("/traces?wait=60", content=encode_trace(trace_id=trace_id, final_response=final_response))
        assert (response.status_code, response.json()["overall_status"]) == (200, status)
    batch = api.post(
        "/traces?wait=60", content=b"\n".join([encode_trace(final_response=""), b"{}", encode_trace()])
    ).json()
    assert [result.get("decision", {}).get("overall_status") for result in batch["results"]] == [
        "FAIL",
        None,
        "UNJUDGED",
    ]


def test_wait_timeout_returns_202(api, pipeline):
    pipeline.gate.send_signal(signal.SIGSTOP)
    try:
        response = api.post("/traces?wait=0.2", content=encode_trace())
    finally:
        pipeline.gate.send_signal(signal.SIGCONT)
    assert (response.status_code, response.json()["status"]) == (202, "accepted")
    assert response.json()["trace_id"] in read_raw_traces(pipeline)


@pytest.mark.parametrize("wait", ["soon", "-1", "nan", "61", ""])
def test_invalid_wait_is_rejected(api, wait):
    assert "wait must be" in api.post(f"/traces?wait={wait}", content=encode_trace()).json()["error"]


def test_get_trace_returns_current_decision_or_404(api):
    trace_id = f"a/b é {generate_id()}"
    missing = api.get(f"/traces/{trace_id}")
    assert (missing.status_code, missing.json()["trace_id"]) == (404, trace_id)
    assert "no decision yet" in missing.json()["error"]
    decision = api.post("/traces?wait=60", content=encode_trace(trace_id=trace_id)).json()
    wait_until(lambda: api.get(f"/traces/{trace_id}").json() == decision, "the stored decision")
    assert api.get(f"/traces/{trace_id}", params={"policy_id": decision["policy_id"]}).json() == decision
    assert api.get(f"/traces/{trace_id}", params={"policy_id": "another"}).status_code == 404


def test_otlp_response_uses_request_encoding(api, pipeline):
    capture = (CAPTURES / "otel-openai-v2-refund.pb").read_bytes()
    binary = api.post("/v1/traces", content=gzip.compress(capture), headers=PROTOBUF | {"content-encoding": "gzip"})
    text = api.post("/v1/traces", json=json.loads((CAPTURES / "otel-openai-v2-refund.json").read_bytes()))
    assert (binary.status_code, binary.headers["content-type"], binary.content) == (200, PROTOBUF["content-type"], b"")
    assert (text.status_code, text.json()) == (200, {})
    stored = [parse_request(record.value()) for record in pipeline.read_records("otlp-spans")]
    assert stored.count(parse_request(capture)) == 2
    assert api.post("/v1/traces", content=b"", headers=PROTOBUF).status_code == 200


def test_otlp_errors_return_rpc_status(api):
    binary = api.post("/v1/traces", content=b"\xff\xff", headers=PROTOBUF)
    assert binary.status_code == 400
    assert "protobuf" in Status.FromString(binary.content).message
    text = api.post("/v1/traces", json={"resourceSpans": 1})
    assert (text.status_code, text.json()["code"]) == (400, 3)
    assert api.post("/v1/traces", content=b"{}", headers={"content-type": "text/plain"}).status_code == 415


def test_large_otlp_request_rejects_only_invalid_spans(api, pipeline):
    trace_id = generate_id()
    spans = [
        make_span(n, make_chat_attributes("x" * size), trace_id=trace_id)
        for n, size in [(1, 3_000_000), (2, 5_000_000), (3, 3_000_000)]
    ]
    response = api.post(
        "/v1/traces", content=make_export_request(*spans, make_span(4, trace_id="00" * 16)), headers=PROTOBUF
    )
    assert ExportTraceServiceResponse.FromString(response.content).partial_success.rejected_spans == 2
    stored = (
        span for record in pipeline.read_records("otlp-spans") for span in read_spans(parse_request(record.value()))
    )
    assert sorted(span.name for span in stored if span.trace_id == trace_id) == ["span 1", "span 3"]


def test_api_logs_no_trace_text_and_exits_0_on_sigterm(pipeline):
    process = start_api(pipeline.commands)
    assert httpx.post(f"{process.url}/traces", content=encode_trace(timestamp="ann@example.com")).status_code == 400
    assert process.stop() == 0
    assert "example.com" not in process.output


def test_fuzzed_responses_conform_to_openapi(pipeline, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--checks", checks, "--seed", "1", "--max-examples", "15", "--phases", "fuzzing"]
    options += ["--suppress-health-check", "all", "--request-timeout", "90", "--generation-database", "none"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{pipeline.api.url}/openapi.json", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) generated", result.stdout)[1]) > 100
