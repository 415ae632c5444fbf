"""`streamproc api` under wrk, beside an empty handler on the same server: `python -m benchmarks.http_ingest`."""

import argparse
import contextlib
import gc
import gzip
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import TopicPartition

from benchmarks.speed.harness import PARTITIONS, BenchmarkHarness, get_cpu_seconds, get_peak_memory_mb
from benchmarks.traffic import SIZES, generate_trace_records
from streamproc.settings import load_settings
from streamproc.web.server import ApiServer
from tests.support.api import start_api
from tests.support.kafka import KafkaCluster
from tests.support.otlp import CAPTURES
from tests.support.processes import reserve_port

CONNECTIONS = 2000

# Sends the files named 1, 2, ... in turn. Arguments: their directory, their number, and pairs of header and value.
_SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  for at = 3, #arguments, 2 do wrk.headers[arguments[at]] = arguments[at + 1] end
  for number = 1, tonumber(arguments[2]) do
    local file = io.open(arguments[1] .. "/" .. number, "rb")
    requests[number] = wrk.format("POST", nil, nil, file:read("*a"))
    file:close()
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
"""
# Gives each trace a new id, and prints the id in each 202.
_AUDIT_SCRIPT = """
local body, sent = nil, 0
function init(arguments) body = io.open(arguments[1] .. "/1"):read("*a") end
function request()
  sent = sent + 1
  return wrk.format("POST", nil, nil, (body:gsub('"trace_id":"', '%0audit-' .. sent .. '-')))
end
function response(status, headers, response_body)
  if status == 202 then print(response_body:match('audit[^"]*')) end
end
"""


class LoadResult(NamedTuple):
    per_s: float
    per_cpu_s: float
    """Of the server's process, with all its threads."""
    error_count: int


async def handle_empty_request(scope, receive, send):
    """Reads nothing and responds with no body."""
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 202, "headers": [(b"content-length", b"0")]})
        await send({"type": "http.response.body"})


def serve_empty_handler():
    gc.freeze()  # as `streamproc api` does
    gc.set_threshold(200_000, 10, 10)
    ApiServer(load_settings(), handle_empty_request).run()


def run_wrk(url, bodies, connections, seconds, headers=(), script=_SCRIPT):
    with tempfile.TemporaryDirectory() as directory:
        for name, content in [*enumerate(bodies, start=1), ("script.lua", script.encode())]:
            Path(directory, str(name)).write_bytes(content)
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", f"{directory}/script.lua"]
        return subprocess.check_output(["wrk", *options, url, "--", directory, str(len(bodies)), *headers], text=True)


def wait_until_idle(server):
    before_s = -1
    while (now_s := get_cpu_seconds([server])) - before_s > 0.015:
        before_s = now_s
        time.sleep(0.5)


def measure_requests(server, path, bodies, connections, seconds, headers=()):
    before_s = get_cpu_seconds([server])
    output = run_wrk(server.url + path, bodies, connections, seconds, headers)
    wait_until_idle(server)  # requests that wrk left behind are charged, though not counted
    rejected_count = sum(map(int, re.findall(r"Non-2xx or 3xx responses: (\d+)", output)))
    socket_error_count = sum(map(int, re.findall(r"(?:connect|read|write|timeout) (\d+)", output)))
    response_count = int(re.search(r"(\d+) requests in", output)[1])
    rate = float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1]) * (1 - rejected_count / max(response_count, 1))
    return LoadResult(
        rate,
        (response_count - rejected_count) / (get_cpu_seconds([server]) - before_s),
        rejected_count + socket_error_count,
    )


def print_row(name, runs, traces_per_request=1):
    per_s, per_cpu_s = (statistics.median(run[field] for run in runs) * traces_per_request for field in (0, 1))
    print(f"| {name} | {per_s:,.0f} | {per_cpu_s:,.0f} | {sum(run.error_count for run in runs)} |", flush=True)


def generate_bodies(size, count):
    return [body for body, _ in generate_trace_records(SIZES[size], count)]


def compare_single_traces(api, empty, seconds, rounds):
    """The two servers take turns, so that a busy machine slows both."""
    bodies = generate_bodies("0.6 KB", 1000)
    pairs = [
        [measure_requests(server, "/traces", bodies, CONNECTIONS, seconds) for server in (empty, api)]
        for _ in range(rounds)
    ]
    print_row("Empty handler", [pair[0] for pair in pairs])
    print_row("One 0.6 KB trace a request", [pair[1] for pair in pairs])
    return [statistics.median(ours[field] / bare[field] for bare, ours in pairs) for field in (0, 1)]


def measure_other_bodies(api, seconds):
    small = generate_bodies("0.6 KB", 1000)
    lines, array = b"\n".join(small), b"[" + b",".join(small) + b"]"
    as_lines = ("content-type", "application/x-ndjson")
    spans = CAPTURES / "openinference-langchain-refund"
    cases = [
        ("1,000 of 0.6 KB, JSON Lines", "/traces", lines, 1000, as_lines),
        ("1,000 of 0.6 KB, gzip", "/traces", gzip.compress(lines), 1000, (*as_lines, "content-encoding", "gzip")),
        ("1,000 of 0.6 KB, an array", "/traces", array, 1000, ()),
        ("10,000 of 0.6 KB, JSON Lines", "/traces", b"\n".join(generate_bodies("0.6 KB", 10_000)), 10_000, as_lines),
        ("100 of 6 KB, JSON Lines", "/traces", b"\n".join(generate_bodies("6 KB", 100)), 100, as_lines),
        ("One 60 KB trace a request", "/traces", generate_bodies("60 KB", 1)[0], 1, ()),
    ]
    for suffix, media_type in (".pb", "application/x-protobuf"), (".json", "application/json"):
        body = spans.with_suffix(suffix).read_bytes()
        name = f"OTLP, one trace of {len(body) // 1000} KB, {media_type}"
        cases.append((name, "/v1/traces", body, 1, ("content-type", media_type)))
    for name, path, body, traces_per_request, headers in cases:
        connections = 100 if traces_per_request == 1 else 4
        print_row(name, [measure_requests(api, path, [body], connections, seconds, headers)], traces_per_request)


def verify_accepted_traces(harness, api, seconds):
    """Kills the API under load, then looks for each accepted id on the topic, which must have been empty."""
    killer = subprocess.Popen(["sh", "-c", f"sleep {seconds}; kill -9 {api.pid}"])
    output = run_wrk(f"{api.url}/traces", generate_bodies("0.6 KB", 1), CONNECTIONS, seconds + 1, script=_AUDIT_SCRIPT)
    killer.wait()
    missing = set(re.findall(r"^audit\S+", output, re.MULTILINE))
    accepted = len(missing)
    consumer = harness.cluster.create_consumer("audit")
    consumer.assign(
        [TopicPartition(harness.cluster.qualify_name("raw-traces"), number, 0) for number in range(PARTITIONS)]
    )
    while missing and (records := consumer.consume(10_000, 5)):
        missing.difference_update(record.key().decode() for record in records)
    consumer.close()
    print(f"{accepted:,} responses of 202 before kill -9; {len(missing)} of their traces are missing from the topic.")
    return accepted > 0 and not missing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=15)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--kafka", default=os.environ.get("STREAMPROC_TEST_KAFKA"), help="by default, one is started")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        bootstrap = arguments.kafka or stack.enter_context(KafkaCluster(directory)).bootstrap
        addresses = {"STREAMPROC_HTTP": "127.0.0.1:0", "STREAMPROC_METRICS": "127.0.0.1:0"}
        harness = stack.enter_context(
            BenchmarkHarness(bootstrap, directory, STREAMPROC_STORE=f"sqlite:///{directory}/store.db", **addresses)
        )
        nothing_lost = verify_accepted_traces(harness, start_api(harness.commands), arguments.seconds)

        api, port = start_api(harness.commands), reserve_port()
        empty = harness.start_module(
            sys.executable, __spec__.name, STREAMPROC_HTTP=f"127.0.0.1:{port}", EMPTY_HANDLER="1"
        )
        empty.wait_for_port(port)
        empty.url = f"http://127.0.0.1:{port}"
        print("| Body | Traces a second | Traces a CPU-second | Failed requests |\n|---|---|---|---|")
        ratios = compare_single_traces(api, empty, arguments.seconds, arguments.rounds)
        measure_other_bodies(api, arguments.seconds)
        print("Single traces reach {:.2f} of the empty handler's rate, and {:.2f} by CPU time.".format(*ratios))
        print(f"The API's memory peaked at {get_peak_memory_mb([api]):.0f} MB.")
    return 0 if nothing_lost else 1


if __name__ == "__main__":
    sys.exit(serve_empty_handler() if os.environ.get("EMPTY_HANDLER") else main())
