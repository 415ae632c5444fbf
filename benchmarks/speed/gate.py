"""The `gate` role beside its peers, each draining the same backlog in turn."""

import subprocess
import sys
import uuid
from collections import defaultdict
from contextlib import contextmanager

from benchmarks.speed.harness import BenchmarkHarness, measure_drain
from benchmarks.traffic import SIZES, generate_trace_records
from tests.support.services import ROOT, install_cached

STREAMPROC_GATE = "streamproc gate"
BARE_LOOP = "Bare confluent-kafka loop, our core"
PEERS = {
    BARE_LOOP: ("bare_loop", "core"),
    "Quix Streams": ("quix", "own"),
    "Quix Streams, our core": ("quix", "core"),
    "FastStream, batches": ("fast_stream", "own"),
    "FastStream, batches, our core": ("fast_stream", "core"),
    "Faust, per event": ("faust_per_event", "own"),
    "Faust, per event, our core": ("faust_per_event", "core"),
}
BACKLOG_COUNTS = {"0.6 KB": 400_000, "6 KB": 200_000, "60 KB": 40_000}
_MAX_RUN_S = 3


def install_peers():
    """Quix Streams needs older libraries than ours, so it and FastStream get an environment of their own."""

    def install_requirements(directory):
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        install = [directory / "bin/python", "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        # Two steps, since the second downgrades confluent-kafka, which our core does not import.
        subprocess.run([*install, "--editable", ROOT], check=True)
        subprocess.run([*install, "--requirement", ROOT / "benchmarks/peers/requirements.txt"], check=True)

    return install_cached("peers", install_requirements) / "bin/python"


def measure_gates(bootstrap, directory, repeats):
    """Return measurements by contender and size. Contenders alternate, so that machine load affects them equally."""
    measurements = defaultdict(list)
    for size in SIZES:
        with create_backlog(bootstrap, directory, size) as harness:
            for name in (STREAMPROC_GATE, *PEERS) * repeats:
                measurements[name, size].append(measure_contender(harness, name, size))
                print(f"{size:>7} {name:<38} {measurements[name, size][-1].cpu_us:7.1f} µs", file=sys.stderr)
    return measurements


@contextmanager
def create_backlog(bootstrap, directory, size):
    """Yield a harness whose `raw-traces` topic holds a backlog of traces of `size`."""
    with BenchmarkHarness(bootstrap, directory) as harness:
        harness.produce_records(generate_trace_records(SIZES[size], BACKLOG_COUNTS[size]))
        measure_contender(harness, BARE_LOOP, size)  # warms up the broker
        yield harness


def measure_contender(harness, name, size):
    total = BACKLOG_COUNTS[size]
    before = harness.offsets.get_written_count("decisions")
    if name == STREAMPROC_GATE:
        process = harness.commands.start("worker", "gate")
    else:
        module, work = PEERS[name]
        python = install_peers() if module in ("quix", "fast_stream") else sys.executable
        group = harness.cluster.qualify_name(uuid.uuid4().hex)
        process = harness.start_module(python, f"benchmarks.peers.{module}", WORK=work, GROUP=group)
    measurement = measure_drain(
        [process], lambda: harness.offsets.get_written_count("decisions") - before, total, _MAX_RUN_S
    )
    if name == STREAMPROC_GATE:
        process.stop()
        harness.delete_consumer_group("gate")
    process.kill()
    return measurement
