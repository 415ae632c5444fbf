"""`make bench`: the pipeline beside its peers on a private Apache Kafka. For docs/internals/performance.md."""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.speed import baseline, gate, latency, pipeline, recovery, startup
from benchmarks.speed.chart import render_chart
from benchmarks.speed.harness import Measurement
from benchmarks.traffic import SIZES
from tests.support.commits import FIRST_RELEASE, resolve_commit
from tests.support.kafka import KafkaCluster
from tests.support.processes import reserve_refusing_address
from tests.support.services import build_isolated_environment

DEFAULT_PARTS = ("gate", "pipeline", "latency", "recovery", "startup", "evaluate")
PARTS = (*DEFAULT_PARTS, "baseline")
_SMALL_SIZE = "0.6 KB"


class FullSpeedKafka(KafkaCluster):
    java_options = ()


class BenchmarkRun:
    """Each part has a `measure_PART` method."""

    def __init__(self, bootstrap, directory, arguments):
        self._bootstrap = bootstrap
        self._directory = directory
        self._arguments = arguments
        self._repeats = arguments.repeats

    def measure_gate(self):
        rounds = gate.measure_gates(self._bootstrap, self._directory, self._repeats)
        gates = {key: _compute_medians(measurements) for key, measurements in rounds.items()}
        names = (gate.STREAMPROC_GATE, *gate.PEERS)
        rows = [
            (
                size,
                name,
                *_format_cells(
                    gates[name, size], _compute_median_ratio(rounds[name, size], rounds[gate.STREAMPROC_GATE, size])
                ),
            )
            for size in SIZES
            for name in names
        ]
        _print_table(("Trace", "Worker", "CPU µs a trace", "Times ours", "Traces a second", "Peak MB"), rows)
        if self._arguments.chart:
            rates = {size: {name: 1e6 / gates[name, size].cpu_us for name in names} for size in SIZES}
            self._arguments.chart.write_text(render_chart(rates, gate.STREAMPROC_GATE))

    def measure_pipeline(self):
        """The machine's speed drifts, so the bare loop runs before and after every case."""
        measurements, ratios = defaultdict(list), defaultdict(list)
        with gate.create_backlog(self._bootstrap, self._directory, _SMALL_SIZE) as harness:
            after = gate.measure_contender(harness, gate.BARE_LOOP, _SMALL_SIZE).cpu_us
            for name, measurement in pipeline.measure_cases(self._bootstrap, self._directory, self._repeats):
                measurements[name].append(measurement)
                before, after = after, gate.measure_contender(harness, gate.BARE_LOOP, _SMALL_SIZE).cpu_us
                ratios[name].append(measurement.cpu_us / statistics.mean((before, after)))
                print(f"{name:<50} {measurement.cpu_us:7.1f} µs {ratios[name][-1]:5.2f}x", file=sys.stderr)
        rows = (
            (name, *_format_cells(_compute_medians(measurements[name]), statistics.median(ratios[name])))
            for name in measurements
        )
        _print_table(("Traffic", "CPU µs a trace", "Times the bare loop", "Traces a second", "Peak MB"), rows)

    def measure_baseline(self):
        commit = self._arguments.commit
        cases = baseline.measure_commits(
            self._bootstrap, self._directory, resolve_commit(commit), self._repeats, self._arguments.sizes
        )
        rows = []
        for case, by_version in cases.items():
            old, new = by_version[baseline.BASELINE], by_version[baseline.CURRENT]
            ratios = _compute_paired_ratios(new, old)
            values = (_compute_medians(old).cpu_us, _compute_medians(new).cpu_us, statistics.median(ratios))
            rows.append((case, *(f"{value:.2f}" for value in values), f"{min(ratios):.2f} to {max(ratios):.2f}"))
        _print_table(("Case", f"CPU µs a trace at {commit}", "CPU µs a trace now", "Ratio", "Range of ratios"), rows)

    def measure_latency(self):
        with gate.create_backlog(self._bootstrap, self._directory, _SMALL_SIZE) as harness:
            rate = gate.measure_contender(harness, gate.STREAMPROC_GATE, _SMALL_SIZE).traces_per_s / 3
        paths = {
            f"Broker to gate decision, at {rate:,.0f} traces a second": latency.measure_gate_latency(
                self._bootstrap, self._directory, rate
            ),
            "POST to judged decision": latency.measure_verdict_latency(self._bootstrap, self._directory),
        }
        rows = [(path, *(f"{ms:.0f}" for ms in percentiles)) for path, percentiles in paths.items()]
        _print_table(("Path", "p50 ms", "p99 ms"), rows)

    def measure_recovery(self):
        def measure_median_failover(stop_signal):
            return statistics.median(
                recovery.measure_failover(self._bootstrap, self._directory, stop_signal) for _ in range(3)
            )

        pauses = {
            "SIGTERM": measure_median_failover(signal.SIGTERM),
            "`kill -9`": measure_median_failover(signal.SIGKILL),
            "`kill -9`, with a million groups and no local state": recovery.measure_state_rebuild(
                self._bootstrap, self._directory
            ),
        }
        _print_table(("After", "Seconds until work resumes"), [(name, f"{s:.1f}") for name, s in pauses.items()])

    def measure_startup(self):
        rows = ((command, f"{seconds:.2f}") for command, seconds in startup.measure_commands(self._directory))
        _print_table(("Command", "Seconds"), rows)

    def measure_evaluate(self):
        subprocess.run([sys.executable, "-m", "benchmarks.evaluate"], check=True)


def _compute_medians(measurements):
    return Measurement(*map(statistics.median, zip(*measurements, strict=True)))


def _compute_paired_ratios(measurements, baselines):
    """Return the CPU ratio within each round, since the machine's speed drifts between rounds."""
    return [current.cpu_us / base.cpu_us for current, base in zip(measurements, baselines, strict=True)]


def _compute_median_ratio(measurements, baselines):
    return statistics.median(_compute_paired_ratios(measurements, baselines))


def _format_cells(measurement, ratio):
    rate = round(measurement.traces_per_s, -2)
    return f"{measurement.cpu_us:.1f}", f"{ratio:.2f}", f"{rate:,.0f}", f"{measurement.peak_mb:.0f}"


def _print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=DEFAULT_PARTS, help=f"any of {', '.join(PARTS)}; all but baseline by default"
    )
    parser.add_argument("--repeats", type=int, default=5, help="runs of each worker, of which the median is shown")
    parser.add_argument("--chart", type=Path, help="write the gate's chart to this SVG file")
    parser.add_argument("--commit", default=FIRST_RELEASE, help="the commit that `baseline` compares with")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="trace sizes for `baseline`")
    arguments = parser.parse_args()
    if "baseline" in arguments.parts and not resolve_commit(arguments.commit):
        parser.error(f"--commit {arguments.commit} is not in the git history")
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(unknown)}")
    with reserve_refusing_address() as refused_address, tempfile.TemporaryDirectory() as directory:
        os.environ.update(build_isolated_environment(refused_address))
        with FullSpeedKafka(Path(directory) / "kafka") as kafka:
            run = BenchmarkRun(kafka.bootstrap, Path(directory), arguments)
            for part in arguments.parts:
                getattr(run, f"measure_{part}")()


if __name__ == "__main__":
    main()
