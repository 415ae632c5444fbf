"""Times each console page and query route over HTTP, on a SQLite store that `benchmarks.store_queries` has filled.

python -m benchmarks.console FILE
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from streamproc.web.console.rendering import build_url
from tests.support.api import start_api
from tests.support.processes import Commands, reserve_refusing_address

RUN_COUNT = 7


def list_targets(client):
    [group] = client.get("/api/run-groups?limit=1").json()["groups"]
    group_id, policy_id = group["run_group_id"], group["policy_id"]
    return [
        build_url(""),
        build_url("", since="*"),
        build_url("", since="24h"),
        build_url("versions"),
        build_url("decisions"),
        build_url("decisions", prompt_version="v1", status="FAIL"),
        build_url("decisions", prompt_version="none"),
        build_url("trace", id="trace-7"),
        build_url("groups"),
        build_url("groups", prompt_version="v1"),
        build_url("group", id=group_id, policy_id=policy_id),
        build_url("review"),
        build_url("calibration"),
        *(f"/api/{name}" for name in ("stats", "timeline", "drift", "compare?baseline=v3&candidate=v4", "decisions")),
        *(f"/api/{name}" for name in ("high-variance", "history?trace_id=trace-7", "run-groups", "review-queue")),
        f"/api/run-group?run_group_id={group_id}&policy_id={policy_id}",
        "/api/calibration",
    ]


def measure_target(client, server, target):
    """The first response's time, then the median time and the server's mean CPU time, in milliseconds."""
    times_s, cpu_s = [], []
    for _ in range(RUN_COUNT + 1):
        start = time.perf_counter()
        client.get(target).raise_for_status()
        times_s.append(time.perf_counter() - start)
        cpu_s.append(sum(server.cpu_times()[:2]))
    return 1000 * times_s[0], 1000 * statistics.median(times_s[1:]), 1000 * (cpu_s[-1] - cpu_s[0]) / RUN_COUNT


def main(name):
    with (
        tempfile.TemporaryDirectory() as directory,
        reserve_refusing_address() as refused_address,
        Commands(Path(directory)) as commands,
    ):
        ports = dict.fromkeys(("STREAMPROC_HTTP", "STREAMPROC_METRICS"), "127.0.0.1:0")
        api = start_api(
            commands, STREAMPROC_STORE=f"sqlite:///{Path(name).absolute()}", STREAMPROC_KAFKA=refused_address, **ports
        )
        with httpx.Client(base_url=api.url, timeout=60) as client:
            print(f"{client.get('/api/stats?by=policy').json()['rows'][0]['traces']:,} traces")
            print(f"{'ms':60} {'first':>7} {'median':>7} {'CPU':>7}")
            for target in list_targets(client):
                timings_ms = measure_target(client, psutil.Process(api.pid), target)
                print(f"{target[:60]:60}", *(f"{timing_ms:7.0f}" for timing_ms in timings_ms))


if __name__ == "__main__":
    main(*sys.argv[1:])
