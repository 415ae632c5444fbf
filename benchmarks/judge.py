"""CPU time per judged trace (three calls to the stub, which runs in a separate process), and billed input tokens.

python -m benchmarks.judge
"""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections import Counter

import boto3
import orjson
import urllib3

from benchmarks.traffic import SIZES, generate_trace_records
from streamproc.core.sampling import create_fixed_rate_sampler
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.evaluation.judge import Judge
from streamproc.settings import load_settings
from tests.support.judge_harness import load_policy, run_judge

NOW = "2026-08-04T10:00:01.000Z"
TRACE_COUNT = 200
ROUND_COUNT = 5
CACHE_READ_PRICE_RATIO = 0.25


@contextlib.contextmanager
def run_stub_process(*options):
    """Yields the stub's URL."""
    command = [sys.executable, "-m", "tests.support.bedrock_stub", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as stub:
        try:
            yield stub.stdout.readline().strip()
        finally:
            stub.kill()


def fetch_stub_counts(url):
    return Counter(orjson.loads(urllib3.request("GET", f"{url}/stats").data))


def generate_jobs(policies, size_bytes, trace_count):
    gate_runner = GateRunner(policies, create_fixed_rate_sampler(1))
    for body, _ in generate_trace_records(size_bytes, trace_count):
        trace, content_hash, _ = parse_trace(body)
        job = gate_runner.run_gates(trace, content_hash, NOW, 0, NOW)
        if job["overall_status"] == "WAITING":
            yield job | {"trace": trace}


def measure_cpu_ms(size_bytes):
    """Return the CPU per trace of the judge, and of three boto3 `converse` calls whose responses are discarded."""
    policies = load_policy({})
    judge, jobs = Judge(policies, load_settings()), list(generate_jobs(policies, size_bytes, TRACE_COUNT))
    client = boto3.client("bedrock-runtime", "us-east-1")

    def call_judge(job):
        assert run_judge(judge.judge_job, job)["overall_status"] != "UNJUDGED"

    def call_boto3(job):
        messages = [{"role": "user", "content": [{"text": orjson.dumps(job["trace"]).decode()}]}]
        for _ in range(3):
            client.converse(modelId="amazon.nova-pro-v1:0", messages=messages)

    durations_ms = {call_judge: [], call_boto3: []}
    for function in [call_judge, call_boto3] * (1 + ROUND_COUNT):
        started_s = time.process_time()
        for job in jobs:
            function(job)
        durations_ms[function].append((time.process_time() - started_s) * 1000 / len(jobs))
    return [statistics.median(durations[1:]) for durations in durations_ms.values()]


def measure_billed_tokens(url, policy):
    """Return the billed input of a 2,000-token trace, in full-price tokens."""
    policies, initial_counts = load_policy(policy), fetch_stub_counts(url)
    run_judge(Judge(policies, load_settings()).judge_job, next(generate_jobs(policies, 7500, 20)))
    counts = fetch_stub_counts(url) - initial_counts
    return counts["input_tokens"] + counts["cache_write_tokens"] + CACHE_READ_PRICE_RATIO * counts["cache_read_tokens"]


def main():
    with run_stub_process() as url:
        credentials = {"AWS_ACCESS_KEY_ID": "stub", "AWS_SECRET_ACCESS_KEY": "stub", "AWS_REGION": "us-east-1"}
        os.environ.update(credentials, AWS_ENDPOINT_URL_BEDROCK_RUNTIME=url)
        for name, size_bytes in SIZES.items():
            judge_ms, boto3_ms = measure_cpu_ms(size_bytes)
            print(f"{name:>7}: {judge_ms:.2f} ms of CPU a trace; three bare boto3 calls: {boto3_ms:.2f} ms")
        cached, uncached = (measure_billed_tokens(url, {"judge": {"prompt_cache": flag}}) for flag in (True, False))
        print(
            f"billed input: {cached:.0f} tokens with the prompt cache, {uncached:.0f} without: {cached / uncached:.2f}x"
        )


if __name__ == "__main__":
    main()
