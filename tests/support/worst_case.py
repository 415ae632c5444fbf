"""Valid input that takes the most memory for its size, and scenarios that make each role drain it."""

import base64
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson
import urllib3
import yaml

from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.web.ingest import MAX_BATCH_RECORDS
from tests.support import otlp
from tests.support.api import start_api
from tests.support.bedrock_stub import BedrockStub, Error, make_scores
from tests.support.destinations import Destinations
from tests.support.faults import LOG_LINE, send_compressed
from tests.support.loopback_server import Response
from tests.support.pipeline import read_metric
from tests.support.polling import wait_until
from tests.support.processes import reserve_refusing_address
from tests.support.services import ROOT
from tests.support.traces import make_decision, make_job, make_trace

_PAYLOAD_BYTES = MAX_TRACE_BYTES - 4096
_TIMEOUT_S = 600


def _repeat_element(element):
    return b"[" + b",".join([element] * (_PAYLOAD_BYTES // (len(element) + 1))) + b"]"


PAYLOADS = {
    "nested": lambda: _repeat_element(b"[" * 190 + b"]" * 190),
    "nested_objects": lambda: _repeat_element(b'{"":' * 190 + b"0" + b"}" * 190),
    "rows": lambda: _repeat_element(b'{"a":1}'),
    "compressible": lambda: orjson.dumps("\U0001f600" + "a" * _PAYLOAD_BYTES),  # 4 bytes a character when parsed
    "incompressible": lambda: orjson.dumps(
        base64.b64encode(random.Random(0).randbytes(_PAYLOAD_BYTES * 3 // 4)).decode()
    ),
    "log_lines": lambda: orjson.dumps(LOG_LINE * 21_000),
}
"""Functions that return a tool's output as JSON."""


def generate_records(shape, count, make_record=make_trace):
    """Yield traces, or with `make_job` judge jobs, whose tool output has the shape `shape`."""
    payload = PAYLOADS[shape]()
    for index in range(count):
        calls = [{"name": "lookup", "latency_ms": 5, "timed_out": False, "output": "PAYLOAD"}]
        record = make_record(trace_id=f"{shape}-{index}", tool_call_traces=calls)
        yield orjson.dumps(record).replace(b'"PAYLOAD"', payload)


def get_memory_limit_mib(role):
    values = yaml.safe_load((ROOT / "helm/streamproc/values.yaml").read_text())
    limit = (values if role == "api" else values["roles"])[role]["resources"]["limits"]["memory"]
    return int(limit[:-2]) * {"Mi": 1, "Gi": 1024}[limit[-2:]]


def get_peak_memory_mib(process):
    """The kernel's high-water mark of resident memory. Linux only."""
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def _wait_until_drained(pipeline, worker, group, topic):
    worker.wait_until(lambda: pipeline.is_drained(group, topic), f"{group} to drain {topic}", _TIMEOUT_S)
    assert not pipeline.get_written_count("dead-letters"), "the input must be valid"
    return worker


def _wait_until_blocked(worker):
    """Return once the worker has read no record for 3 seconds."""
    counts = [0]

    def has_stopped_reading():
        counts.append(read_metric(worker, "streamproc_records_total"))
        return counts[-1] and counts[-1] == counts[-2]

    wait_until(has_stopped_reading, "backpressure", _TIMEOUT_S, interval_s=3)


def drain_gate(pipeline, shape, count):
    send_compressed(pipeline.cluster, "raw-traces", generate_records(shape, count))
    worker = pipeline.start_worker("gate", STREAMPROC_JUDGE_SAMPLE_RATE="1")
    return _wait_until_drained(pipeline, worker, "gate", "raw-traces")


def drain_judge(pipeline, shape, count):
    """The judge is unavailable until the worker's buffers are full."""
    pipeline.send_records(generate_records(shape, count, make_job), "judge-jobs")
    with BedrockStub(respond=lambda _: Error("ServiceUnavailableException"), keep_requests=False) as stub:
        quota = {"STREAMPROC_JUDGE_RPM": "1e7", "STREAMPROC_JUDGE_TPM": "1e11"}
        worker = pipeline.start_worker("judge", AWS_ENDPOINT_URL_BEDROCK_RUNTIME=stub.url, **quota)
        wait_until(lambda: stub.stats["calls"], "a call", _TIMEOUT_S)
        _wait_until_blocked(worker)
        stub.respond = make_scores
        _wait_until_drained(pipeline, worker, "judge", "judge-jobs")
    assert [decision["overall_status"] for decision in pipeline.read_values("decisions")] == ["PASS"] * count
    return worker


def _post_bodies(url, bodies, expected_status, content_type="application/json"):
    """Post 64 at a time, and retry after 408 or 503 unless that is `expected_status`."""
    retries = urllib3.Retry(_TIMEOUT_S, allowed_methods=None, status_forcelist={408, 503} - {expected_status})
    options = {"retries": retries.new(respect_retry_after_header=expected_status != 503), "timeout": _TIMEOUT_S}

    def post_body(body):
        response = urllib3.request("POST", url, body=body, headers={"content-type": content_type}, **options)
        assert response.status == expected_status, response.data[:1000]

    with ThreadPoolExecutor(64) as executor:
        list(executor.map(post_body, bodies))


def _build_bodies(shape, count):
    """Half of the traces alone, and the others as JSON Lines of four."""
    records, single_count = list(generate_records(shape, count)), count // 2
    return records[:single_count] + [b"\n".join(records[start : start + 4]) for start in range(single_count, count, 4)]


def drain_api(pipeline, shape, count):
    """The requests wait for decisions while no gate runs."""
    api = start_api(pipeline.commands)
    _post_bodies(f"{api.url}/traces?wait=3", _build_bodies(shape, count), 202)
    return api


def overload_api_without_kafka(pipeline, shape, count):
    with reserve_refusing_address() as address:
        api = start_api(pipeline.commands, STREAMPROC_KAFKA=address)
        _post_bodies(f"{api.url}/traces", _build_bodies(shape, count), 503)
    return api


def drain_api_of_small_traces(pipeline, count):
    """Each request has the most records that one may have, and waits for their decisions."""
    trace = make_trace(retrieval_snapshots=[], tool_call_traces=[], execution_steps=[], metadata={})
    body = b"\n".join(orjson.dumps(trace | {"trace_id": f"t{index}"}) for index in range(MAX_BATCH_RECORDS))
    api = start_api(pipeline.commands)
    _post_bodies(f"{api.url}/traces?wait=5", [body] * count, 202)
    return api


def _build_small_spans(request_index, trace_count):
    """A request of runs that each have one call to a model, and 999 empty spans."""
    spans = []
    for index in range(trace_count):
        trace_id = f"{request_index + 1:016x}{index:016x}"
        spans += [otlp.make_span(number, trace_id=trace_id) for number in range(1, 1000)]
        spans.append(otlp.make_span(1000, otlp.make_chat_attributes(), trace_id=trace_id))
    return otlp.make_export_request(*spans)


def drain_api_of_small_spans(pipeline, count):
    api = start_api(pipeline.commands)
    _post_bodies(f"{api.url}/v1/traces", [_build_small_spans(0, 230)] * count, 200, "application/x-protobuf")
    return api


def drain_assemble_of_small_spans(pipeline, count):
    send_compressed(pipeline.cluster, "otlp-spans", (_build_small_spans(index, 55) for index in range(count)))
    worker = pipeline.start_worker("assemble")
    worker.wait_until(lambda: pipeline.get_written_count("raw-traces") >= 55 * count, "every trace", _TIMEOUT_S)
    return worker


def _send_largest_decisions(pipeline, count):
    """Each has its own run group, and nearly the 64 KB that a decision may have."""
    decision = make_decision()
    decision["excerpt"]["context"] = ["\U0001f600" + "a" * 2000] * 30
    values = (decision | {"trace_id": f"{index + 1:032x}", "run_group_id": f"g{index}"} for index in range(count))
    pipeline.send_records(values, "decisions")


def drain_groups(pipeline, count):
    _send_largest_decisions(pipeline, count)
    return _wait_until_drained(pipeline, pipeline.start_worker("groups"), "groups", "decisions")


def drain_store(pipeline, count, dynamodb):
    """`dynamodb` has a `url`, and fails every request while its `is_available` is false."""
    _send_largest_decisions(pipeline, count)
    dynamodb.is_available = False
    worker = pipeline.start_worker(
        "store", STREAMPROC_STORE="dynamodb://decisions", AWS_ENDPOINT_URL_DYNAMODB=dynamodb.url
    )
    _wait_until_blocked(worker)
    dynamodb.is_available = True
    return _wait_until_drained(pipeline, worker, "store", "decisions")


def _drain_archive(pipeline, topic):
    """The archive's directory is a file until the worker's buffers are full."""
    directory = pipeline.commands.directory / "store.db.archive"
    moved_directory = directory.rename(directory.with_name("moved"))
    directory.touch()
    worker = pipeline.start_worker("archive")
    _wait_until_blocked(worker)
    directory.unlink()
    moved_directory.rename(directory)
    return _wait_until_drained(pipeline, worker, "archive", topic)


def drain_archive(pipeline, shape, count):
    send_compressed(pipeline.cluster, "raw-traces", generate_records(shape, count))
    return _drain_archive(pipeline, "raw-traces")


def drain_archive_of_decisions(pipeline, count):
    _send_largest_decisions(pipeline, count)
    return _drain_archive(pipeline, "decisions")


def drain_forward(pipeline, count):
    _send_largest_decisions(pipeline, count)
    with Destinations() as server:
        server.overrides["phoenix"] = lambda _: Response(503, {})
        worker = pipeline.start_worker("forward", STREAMPROC_FORWARD="phoenix", **server.env)
        _wait_until_blocked(worker)
        server.overrides.clear()
        return _wait_until_drained(pipeline, worker, "forward-phoenix", "decisions")


def drain_assemble(pipeline, shape, count):
    """Each run has one tool call, whose result has the shape `shape`."""
    payload = PAYLOADS[shape]().decode()
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup"}

    def build_request(trace_id):
        return otlp.make_export_request(
            otlp.make_span(1, trace_id=trace_id),
            otlp.make_span(2, attributes | {"gen_ai.tool.call.result": payload}, trace_id=trace_id),
            otlp.make_span(3, otlp.make_chat_attributes(), trace_id=trace_id),
        )

    send_compressed(pipeline.cluster, "otlp-spans", (build_request(f"{index + 1:032x}") for index in range(count)))
    worker = pipeline.start_worker("assemble")
    # A result that is too deep to parse stays a string, whose escaped quotes can exceed the limit of a trace.
    topics = ("raw-traces", "dead-letters")
    worker.wait_until(lambda: sum(map(pipeline.get_written_count, topics)) >= count, "every trace", _TIMEOUT_S)
    return worker
