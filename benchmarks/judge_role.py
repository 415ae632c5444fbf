"""The `judge` agent on Apache Kafka, against the Bedrock stub in a separate process, at 1 s a call.

python -m benchmarks.judge_role [throughput] [quota] [wrong-quota]

`throughput` exits with status 1 if one worker misses `MIN_TRACES_PER_S` or `MAX_CPU_MS`.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import orjson

from benchmarks.judge import fetch_stub_counts, generate_jobs, run_stub_process
from benchmarks.speed.harness import BenchmarkHarness, get_cpu_seconds, get_peak_memory_mb
from benchmarks.traffic import SIZES
from streamproc.settings import load_settings
from tests.support.kafka import KafkaCluster
from tests.support.processes import reserve_refusing_address
from tests.support.services import build_isolated_environment

CALL_DURATION_S = 1
CALLS_PER_TRACE = 3
MIN_TRACES_PER_S = 600
MAX_CPU_MS = 1.5
QUOTA_RPM = 1200
QUOTA_DURATION_S = 120


def produce_jobs(harness, size, trace_count):
    """Return the number of jobs: some of the traces fail a gate."""
    jobs = generate_jobs(load_settings({}).policy.load_policies(), SIZES[size], trace_count)
    harness.produce_records(((orjson.dumps(job), job["trace_id"]) for job in jobs), "judge-jobs")
    return harness.offsets.get_written_count("judge-jobs")


def drain_backlog(harness, job_count):
    """Return the traces per second, CPU milliseconds per trace and peak megabytes of one worker.

    The interval runs from the worker's readiness to the last decision, so it includes the ramp-up and the tail.
    """
    worker = harness.start_worker("judge")
    started_s, initial_cpu_s = time.monotonic(), get_cpu_seconds([worker])
    worker.wait_until(lambda: harness.offsets.get_written_count("decisions") >= job_count, "all decisions", 300)
    duration_s, cpu_s = time.monotonic() - started_s, get_cpu_seconds([worker]) - initial_cpu_s
    return job_count / duration_s, cpu_s * 1000 / job_count, get_peak_memory_mb([worker])


def measure_throughput(create_harness, options):
    is_target_met = True
    for size in options.sizes:
        with (
            run_stub_process("--delay-s", CALL_DURATION_S) as url,
            create_harness(url, STREAMPROC_JUDGE_RPM="1e7", STREAMPROC_JUDGE_TPM="1e11") as harness,
        ):
            job_count = produce_jobs(harness, size, options.traces)
            traces_per_s, cpu_ms, peak_mb = drain_backlog(harness, job_count)
            call_count = fetch_stub_counts(url)["served"]
        if call_count != CALLS_PER_TRACE * job_count:
            raise RuntimeError(f"expected {CALLS_PER_TRACE} calls for each of {job_count} jobs, got {call_count}")
        print(
            f"one worker, {job_count} traces of {size}: {traces_per_s:.0f} traces/s, {cpu_ms:.2f} ms of CPU each, "
            f"{peak_mb:.0f} MB"
        )
        is_target_met &= traces_per_s >= MIN_TRACES_PER_S and cpu_ms < MAX_CPU_MS
    return is_target_met


def measure_quota_use(create_harness, options, configured_rpm=QUOTA_RPM):
    with (
        run_stub_process("--delay-s", CALL_DURATION_S, "--rpm", QUOTA_RPM) as url,
        create_harness(url, STREAMPROC_JUDGE_RPM=str(configured_rpm)) as harness,
    ):
        for _ in range(3):
            harness.start_worker("judge")
        produce_jobs(harness, "0.6 KB", 10_000)
        initial_counts = fetch_stub_counts(url)
        time.sleep(QUOTA_DURATION_S)
        counts = fetch_stub_counts(url) - initial_counts
    used, throttled = counts["served"] / (QUOTA_RPM * QUOTA_DURATION_S / 60), counts["throttled"] / counts["calls"]
    print(f"three workers, set to {configured_rpm} of {QUOTA_RPM} a minute: {used:.1%} used, {throttled:.2%} throttled")
    return True


def main():
    benchmarks = {
        "throughput": measure_throughput,
        "quota": measure_quota_use,
        "wrong-quota": partial(measure_quota_use, configured_rpm=2 * QUOTA_RPM),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(benchmarks))
    parser.add_argument("--traces", type=int, default=30_000, help="the backlog of `throughput`")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["0.6 KB", "6 KB"])
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(build_isolated_environment(stack.enter_context(reserve_refusing_address())))
        bootstrap = os.environ.get("STREAMPROC_TEST_KAFKA") or stack.enter_context(KafkaCluster(directory)).bootstrap

        def create_harness(url, **variables):
            return BenchmarkHarness(bootstrap, directory, AWS_ENDPOINT_URL_BEDROCK_RUNTIME=url, **variables)

        outcomes = [benchmarks[name](create_harness, options) for name in options.names]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
