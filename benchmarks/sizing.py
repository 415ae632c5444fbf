"""CPU and memory of each role in a separate process, as the chart runs it, for docs/operations/sizing.md.

python -m benchmarks.sizing
"""

import contextlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson
import urllib3

from benchmarks.speed.harness import BenchmarkHarness, get_cpu_seconds, get_peak_memory_mb
from benchmarks.speed.trivial_dynamodb import TrivialDynamoDB
from benchmarks.traffic import SIZES, generate_trace_records
from tests.support import otlp
from tests.support.api import start_api
from tests.support.bedrock_stub import BedrockStub
from tests.support.kafka import KafkaCluster
from tests.support.polling import wait_until
from tests.support.processes import reserve_refusing_address
from tests.support.services import build_isolated_environment
from tests.support.throttled_dynamodb import count_write_units

UNJUDGED_TRACES = 200_000
JUDGED_TRACES = 1500
ASSEMBLED_TRACES = 20_000
POSTED_TRACES = 5000
SOURCES = {
    "gate": ["raw-traces"],
    "judge": ["judge-jobs"],
    "groups": ["decisions"],
    "store": ["decisions", "run-groups", "rollups"],
}
UNJUDGED_ROLES = ("gate", "groups", "store")
NO_QUOTA = {"STREAMPROC_JUDGE_SAMPLE_RATE": "1", "STREAMPROC_JUDGE_RPM": "1e7", "STREAMPROC_JUDGE_TPM": "1e11"}


class MeteredDynamoDB(TrivialDynamoDB):
    write_units = 0

    def handle(self, request, post_trace):
        body = orjson.loads(request.body)
        items = [write["PutRequest"]["Item"] for batch in body.get("RequestItems", {}).values() for write in batch]
        for item in [body["Item"]] if "Item" in body else items:
            self.write_units += sum(count_write_units(item).values())
        super().handle(request, post_trace)


@contextlib.contextmanager
def report_usage(processes, size, count):
    before = {name: get_cpu_seconds([process]) for name, process in processes.items()}
    yield
    for name, process in processes.items():
        cpu_us = (get_cpu_seconds([process]) - before[name]) / count * 1e6
        print(
            f"{size:>7} {name:<9} {cpu_us:8.0f} µs a trace {get_peak_memory_mb([process]):5.0f} MB at most", flush=True
        )


def measure_roles(harness, size, count, roles, reported_roles):
    workers = {role: harness.start_worker(role, STREAMPROC_DATA_DIR=harness.directory / role) for role in roles}
    with report_usage({role: workers[role] for role in reported_roles}, size, count):
        with harness.pause_processes(workers.values()):
            harness.produce_records(generate_trace_records(SIZES[size], count))
        for role in roles:
            for topic in SOURCES[role]:
                wait_until(lambda role=role, topic=topic: harness.offsets.is_drained(role, topic), role, 900, 0.5)
    for worker in workers.values():
        worker.stop()


def measure_pipeline(create_harness, size, count, roles, reported_roles, **env):
    with MeteredDynamoDB() as dynamodb, create_harness(AWS_ENDPOINT_URL_DYNAMODB=dynamodb.url, **env) as harness:
        measure_roles(harness, size, count, roles, reported_roles)
        state = sum(path.stat().st_size for path in (harness.directory / "groups").rglob("*.sst"))
        print(f"{dynamodb.write_units / count:.1f} write units and {state / count:.0f} bytes of groups' state a trace")


def measure_assemble(harness, size):
    prompt = [otlp.make_message("user", "word " * (SIZES[size] // 5))]
    root, chat = {"service": "shop"}, otlp.make_chat_attributes(prompt=prompt)
    ids = (f"{number + 1:032x}" for number in range(ASSEMBLED_TRACES))
    requests = [
        (
            otlp.make_export_request(
                otlp.make_span(2, chat, trace_id=trace_id), otlp.make_span(1, root, trace_id=trace_id)
            ),
            None,
        )
        for trace_id in ids
    ]
    worker = harness.start_worker("assemble")
    with report_usage({"assemble": worker}, size, ASSEMBLED_TRACES):
        harness.produce_records(requests, "otlp-spans")
        wait_until(lambda: harness.offsets.get_written_count("raw-traces") >= ASSEMBLED_TRACES, "the traces", 900, 0.5)


def measure_ingest(harness, size):
    api, http = start_api(harness.commands), urllib3.PoolManager(maxsize=32)

    def post_trace(record):
        response = http.request(
            "POST", f"{api.url}/traces", body=record[0], headers={"Content-Type": "application/json"}
        )
        assert response.status == 202

    post_trace(next(generate_trace_records(SIZES[size], 1)))
    with report_usage({"api": api}, size, POSTED_TRACES), ThreadPoolExecutor(32) as threads:
        list(threads.map(post_trace, generate_trace_records(SIZES[size], POSTED_TRACES)))


def main():
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(build_isolated_environment(stack.enter_context(reserve_refusing_address())))
        bootstrap = os.environ.get("STREAMPROC_TEST_KAFKA") or stack.enter_context(KafkaCluster(directory)).bootstrap
        bedrock = stack.enter_context(BedrockStub(delay_s=1, keep_requests=False))
        judging = NO_QUOTA | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": bedrock.url}

        def create_harness(**env):
            return BenchmarkHarness(bootstrap, directory, STREAMPROC_SESSION_TIMEOUT_S="120", **env)

        for size in ("0.6 KB", "6 KB"):
            print("None judged")
            measure_pipeline(create_harness, size, UNJUDGED_TRACES, UNJUDGED_ROLES, UNJUDGED_ROLES)
            print("All judged")
            measure_pipeline(create_harness, size, JUDGED_TRACES, SOURCES, ["judge"], **judging)
            for measure in (measure_assemble, measure_ingest):
                with create_harness() as harness:
                    measure(harness, size)


if __name__ == "__main__":
    main()
