"""`make chaos`: faults under load, then a check for loss, double counts, bias and blocked partitions. Fails on any."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.chaos.fleet import ROLES
from benchmarks.chaos.trial import Trial
from tests.support.processes import reserve_refusing_address
from tests.support.services import build_isolated_environment

_SOAK_SAMPLE_COUNT = 10


def run_fault_trial(directory, arguments):
    with Trial(directory, arguments.seed, arguments.flood_every) as trial:
        trial.run(arguments.traces, arguments.faults, arguments.minutes * 60)
        trial.wait_until_drained()
        peaks_mb = trial.fleet.update_peak_memory()
        report = trial.check_results()
    for name, count in sorted(trial.faults.items()):
        print(f"{count:4} {name}")
    print(f"{trial.faults.total()} faults, {report.trace_count:,} traces, decisions: {dict(report.status_counts)}")
    print("\n".join(report.rates))
    print("Peak MB:", ", ".join(f"{role} {peak:.0f}" for role, peak in peaks_mb.items()))
    print("\n".join(report.findings) or "No loss, double count, wrong verdict, bias, blocked partition or crash.")
    return bool(report.findings)


def run_soak_test(directory, arguments):
    """The same traffic on one broker, with no faults. Prints each worker's resident megabytes as it goes."""
    with Trial(directory, arguments.seed, arguments.flood_every, brokers=1) as trial, ThreadPoolExecutor(1) as thread:
        running = thread.submit(trial.run, arguments.traces, 0, arguments.minutes * 60)
        print(f"| Minute | Traces | {' | '.join(ROLES)} |\n{'|---' * (len(ROLES) + 2)}|")
        for sample_number in range(1, _SOAK_SAMPLE_COUNT + 1):
            time.sleep(arguments.minutes * 60 / _SOAK_SAMPLE_COUNT)
            sizes = (psutil.Process(trial.fleet.workers[role][0].pid).memory_info().rss >> 20 for role in ROLES)
            minute = arguments.minutes * sample_number / _SOAK_SAMPLE_COUNT
            print(f"| {minute:g} | {trial.load.traces:,} | {' | '.join(map(str, sizes))} |")
        running.result()
        return bool(trial.fleet.list_failures())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--traces", type=int, default=2_000_000)
    parser.add_argument("--faults", type=int, default=320)
    parser.add_argument("--flood-every", type=int, default=2, help="one trace in N has a unique group and version")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--soak", action="store_true", help="no faults: show the workers' memory over time")
    parser.add_argument("--keep", type=Path, help="leave the logs and data in this new directory")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with reserve_refusing_address() as refused_address, tempfile.TemporaryDirectory() as scratch:
        os.environ.update(build_isolated_environment(refused_address))
        return (run_soak_test if arguments.soak else run_fault_trial)(arguments.keep or Path(scratch), arguments)


if __name__ == "__main__":
    sys.exit(main())
