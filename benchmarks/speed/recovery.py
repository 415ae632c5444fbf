"""Downtime after a worker exits, with the default session timeout."""

import itertools
import signal
import time

from benchmarks.speed.harness import BenchmarkHarness
from benchmarks.speed.pipeline import MILLION, SIZE
from benchmarks.traffic import generate_trace_records
from tests.support.polling import wait_until

_ROLES = ("gate", "groups")
_PROBE_COUNT = 200

_seeds = itertools.count(2)


def measure_failover(bootstrap, directory, stop_signal):
    """One of two busy workers gets the signal, and the other takes over its partitions."""
    with BenchmarkHarness(bootstrap, directory) as harness:
        signaled_worker, _ = harness.start_worker(*_ROLES), harness.start_worker(*_ROLES)
        _wait_for_probe_traces(harness)
        harness.produce_records(generate_trace_records(SIZE, 20_000))
        started = time.monotonic()
        signaled_worker.send_signal(stop_signal)
        _wait_for_probe_traces(harness)
        return time.monotonic() - started


def measure_state_rebuild(bootstrap, directory):
    """The only worker is killed, and a new one starts with an empty state directory."""
    with BenchmarkHarness(bootstrap, directory) as harness:
        harness.produce_records(generate_trace_records(SIZE, MILLION, lambda number: number))
        worker = harness.start_worker(*_ROLES)
        _wait_for_probe_traces(harness)
        started = time.monotonic()
        worker.send_signal(signal.SIGKILL)
        harness.commands.start("worker", *_ROLES)
        _wait_for_probe_traces(harness)
        return time.monotonic() - started


def _wait_for_probe_traces(harness):
    """Produce traces to every partition, and wait until both roles have committed them."""
    harness.produce_records(generate_trace_records(SIZE, _PROBE_COUNT, seed=next(_seeds)))
    wait_until(
        lambda: harness.offsets.is_drained("gate", "raw-traces") and harness.offsets.is_drained("groups", "decisions"),
        "totals",
        900,
    )
