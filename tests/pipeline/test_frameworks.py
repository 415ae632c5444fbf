"""Recorded runs of agent frameworks, from the API's OTLP routes to decisions and the release gate."""

import json
import time
import urllib.request

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from streamproc.otlp.files import SpanFiles
from tests.support.api import serve_api
from tests.support.polling import wait_until
from tests.support.recordings import NO_LATENCY_LIMITS, RUNS, get_outcome, list_spans

pytestmark = pytest.mark.apache_kafka
WORKER_ENV = NO_LATENCY_LIMITS | {"STREAMPROC_SPAN_GRACE_S": "1"}


def export_runs(pipeline, runs):
    """Each of `runs` maps signals to requests. Call this before a worker starts, so that no grace period expires."""
    with serve_api(pipeline.commands.env) as url:
        for requests in runs:
            for signal, body in requests.items():
                request = urllib.request.Request(f"{url}/v1/{signal}", body, {"Content-Type": "application/x-protobuf"})
                urllib.request.urlopen(request, timeout=60).close()


def copy_run(run, index, prompt_version, start_ns):
    """Return the run's requests under a new trace id, session, prompt version and start time."""
    requests = {
        signal: body.replace(bytes.fromhex(run.trace_id), (index + 1).to_bytes(16)).replace(
            b"session-", b"%07d-" % index
        )
        for signal, body in run.read_requests().items()
    }
    request = ExportTraceServiceRequest.FromString(requests["traces"])
    spans = list_spans(request)
    offset_ns = start_ns - min(span.start_time_unix_nano for span in spans)
    for span in spans:
        span.start_time_unix_nano += offset_ns
        span.end_time_unix_nano += offset_ns
    for resource in request.resource_spans:
        (attribute,) = (item for item in resource.resource.attributes if item.key == "streamproc.prompt_version")
        attribute.value.string_value = prompt_version
    return requests | {"traces": request.SerializeToString()}


def test_stream_builds_the_same_traces_as_files(judged_pipeline):
    files = SpanFiles()
    for run in RUNS:
        for request in run.read_requests().values():
            files.add_file(request)

    export_runs(judged_pipeline, (run.read_requests() for run in RUNS))
    judged_pipeline.start_worker("assemble", "gate", "judge", **WORKER_ENV)

    outcomes = {item["trace_id"]: get_outcome(item) for item in judged_pipeline.wait_for_decisions(len(RUNS))}
    assert {run: outcomes[run.trace_id] for run in RUNS} == {run: run.expected_outcome for run in RUNS}
    assert sorted(record.value() for record in judged_pipeline.read_records("raw-traces")) == sorted(
        files.build_traces()
    )
    assert judged_pipeline.read_records("dead-letters") == []


def test_version_with_half_of_its_runs_crashing_gets_no_go(judged_pipeline):
    crashed = [run for run in RUNS if run.is_failed and run.expected["answer"] is None]
    answered = [run._replace(scenario="first_turn") for run in crashed]
    versions = [(run, "stable") for run in answered * 2] + [(run, "crashing") for run in answered + crashed]
    start_ns = time.time_ns() - 60 * 10**9

    export_runs(judged_pipeline, (copy_run(run, index, name, start_ns) for index, (run, name) in enumerate(versions)))
    judged_pipeline.start_worker("assemble", "gate", "judge", "groups", "store", **WORKER_ENV)

    def read_complete_stats():
        rows = json.loads(judged_pipeline.commands.run("stats", "--by", "prompt", "--json").stdout)["rows"]
        return sum(row["traces"] for row in rows) == len(versions) and rows

    judged_pipeline.wait_for_decisions(len(versions))
    rows = wait_until(read_complete_stats, "the totals of every run")
    assert {row["prompt_version"]: row["pass_rate"]["value"] for row in rows} == {"stable": 1, "crashing": 0.5}
    result = judged_pipeline.commands.run("compare", "stable", "crashing", check=False)
    assert result.returncode == 1
    assert "NO-GO" in result.stdout
