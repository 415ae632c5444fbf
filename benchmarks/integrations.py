"""CPU time of the assemble role, the forward role and the client: `python -m benchmarks.integrations`."""

import contextlib
import os
import tempfile
import time

import orjson

from benchmarks.speed.harness import BenchmarkHarness, get_cpu_seconds, get_peak_memory_mb
from streamproc.client import Client
from streamproc.otlp.requests import parse_request
from tests.support.destinations import Destinations
from tests.support.kafka import KafkaCluster
from tests.support.otlp import CAPTURES, EXPECTED
from tests.support.polling import wait_until
from tests.support.traces import make_decision

_CAPTURE = "openinference-langchain-refund"


def measure_role(harness, role, topic, records, is_done, **env):
    """Returns the worker's CPU seconds for these records, and its peak memory."""
    worker = harness.start_worker(role, **env)
    before_s = get_cpu_seconds([worker])
    harness.produce_records(records, topic)
    wait_until(is_done, f"the {role} role", timeout_s=900, interval_s=0.3)
    return get_cpu_seconds([worker]) - before_s, get_peak_memory_mb([worker])


def measure_assemble(harness, count):
    request, trace_id = (CAPTURES / f"{_CAPTURE}.pb").read_bytes(), bytes.fromhex(EXPECTED[_CAPTURE]["trace_id"])
    spans = sum(
        len(scope.spans) for resource in parse_request(request).resource_spans for scope in resource.scope_spans
    )
    records = ((request.replace(trace_id, os.urandom(16)), None) for _ in range(count))
    settings = {"STREAMPROC_SPAN_GRACE_S": "1"}
    spent_s, peak = measure_role(
        harness,
        "assemble",
        "otlp-spans",
        records,
        lambda: harness.offsets.get_written_count("raw-traces") >= count,
        **settings,
    )
    shape = f"{spans} spans and {len(request) // 1000} KB"
    print(f"assemble, {count:,} traces of {shape}: {count / spent_s:,.0f} a CPU-second, {peak:.0f} MB")


def measure_forward(harness, count):
    decision = make_decision()
    records = ((orjson.dumps(decision | {"trace_id": os.urandom(16).hex()}), None) for _ in range(count))
    with Destinations() as server:
        env, received = server.env | {"STREAMPROC_FORWARD": "otlp"}, server.received["otlp"]
        spent_s, peak = measure_role(
            harness, "forward", "decisions", records, lambda: len(received) >= 3 * count, **env
        )
    print(f"forward, {count:,} judged decisions to OTLP: {count / spent_s:,.0f} a CPU-second, {peak:.0f} MB")


def measure_client(harness, count):
    chunks = [{"content": "Refunds are accepted for 30 days. " * 6, "score": 0.9}] * 3
    with Client.kafka(harness.env) as client:
        thread_s, process_s = time.thread_time(), time.process_time()
        for _ in range(count):
            with client.trace(prompt_version="v1", model_version="m1", user_input="How long?") as trace:
                trace.retrieved("refunds", chunks)
                with trace.tool("orders", {"id": 1}) as call:
                    call.output = {"status": "sent"}
                trace.used(500, 8)
                trace.respond("You have 30 days.")
        thread_us = (time.thread_time() - thread_s) / count * 1e6
        client.flush(120)
        all_us = (time.process_time() - process_s) / count * 1e6
    print(f"client, {client.counts.sent:,} traces: {thread_us:.0f} µs each in the caller, {all_us:.0f} µs in all")


def main():
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        bootstrap = os.environ.get("STREAMPROC_TEST_KAFKA") or stack.enter_context(KafkaCluster(directory)).bootstrap
        for measure, count in (measure_client, 2000), (measure_forward, 5000), (measure_assemble, 500):
            for factor in (1, 10):
                with BenchmarkHarness(bootstrap, directory, STREAMPROC_METRICS="127.0.0.1:0") as harness:
                    measure(harness, count * factor)


if __name__ == "__main__":
    main()
