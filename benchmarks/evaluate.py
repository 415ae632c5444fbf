"""Time `streamproc evaluate`, gates only, beside a loop that only parses, validates and writes.

    python -m benchmarks.evaluate [--megabytes 1000] [--runs 3] [--sizes "0.6 KB" "6 KB" "60 KB"]

Figures are medians of whole processes' CPU time, start-up included. Output goes to /dev/null.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.traffic import SIZES, generate_trace_records

LOOP = """
import sys, fastjsonschema, orjson
from streamproc.common.resource_paths import SCHEMAS_DIRECTORY
from streamproc.core.validation.trace_parser import parse_trace
validate = fastjsonschema.compile(orjson.loads((SCHEMAS_DIRECTORY / "eval_trace.json").read_bytes()))
with open(sys.argv[1], "rb", 1 << 18) as lines, open(1, "wb", 1 << 18) as output:
    for line in lines:
        output.write(orjson.dumps({trace}, option=orjson.OPT_APPEND_NEWLINE))
"""
PROGRAMS = {
    "evaluate": ["-m", "streamproc", "evaluate"],
    "orjson and fastjsonschema": ["-c", LOOP.format(trace="validate(orjson.loads(line))")],
    "orjson and our validator": ["-c", LOOP.format(trace="parse_trace(line)[0]")],
}


def write_traces(path, size, megabytes):
    with path.open("wb") as file:
        for count, (record, _) in enumerate(generate_trace_records(size, sys.maxsize), 1):
            file.write(record + b"\n")
            if file.tell() >= megabytes * 1_000_000:
                return count
    raise AssertionError("the traces ran out")


def measure_program(program, path):
    """CPU seconds and peak resident megabytes."""
    environment = os.environ | {"STREAMPROC_JUDGE_SAMPLE_RATE": "0"}
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *program, path], env=environment, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{program} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    # A child's peak memory starts at its parent's, so another process makes the traces.
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1) as generator_process:
        path = Path(directory) / "traces.jsonl"
        for size in options.sizes:
            generator_process.submit(write_traces, path, SIZES[size], options.megabytes // 10).result()
            _, small_peak_mb = measure_program(PROGRAMS["evaluate"], path)
            count = generator_process.submit(write_traces, path, SIZES[size], options.megabytes).result()
            runs = [
                {name: measure_program(program, path) for name, program in PROGRAMS.items()}
                for _ in range(options.runs)
            ]
            cpu_s = {name: statistics.median(run[name][0] for run in runs) for name in PROGRAMS}
            print(f"{count:,} traces of {size}, {path.stat().st_size / 1e6:,.0f} MB")
            for name, seconds in cpu_s.items():
                print(f"  {name:26} {seconds:6.1f} s   evaluate takes {cpu_s['evaluate'] / seconds:.2f}x")
            peak_mb = max(run["evaluate"][1] for run in runs)
            print(f"  evaluate's peak memory: {peak_mb:.0f} MB, and {small_peak_mb:.0f} MB on a tenth of the file")


if __name__ == "__main__":
    main()
