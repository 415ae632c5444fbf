"""`gate` and the pipeline of a baseline commit and of the working tree, measured alternately in one run."""

import sys
from collections import defaultdict

from benchmarks.speed import gate, pipeline
from benchmarks.speed.trivial_dynamodb import TrivialDynamoDB
from benchmarks.traffic import SIZES, generate_trace_records
from tests.support.commits import extract_commit, select_source
from tests.support.services import ROOT

BASELINE, CURRENT = "baseline", "current"


def measure_commits(bootstrap, directory, commit_hash, repeats, sizes):
    """Return a list of `repeats` measurements for each case and for each of `BASELINE` and `CURRENT`."""
    sources = {BASELINE: extract_commit(commit_hash), CURRENT: ROOT}
    # Each version runs first in every second round, which cancels a linear drift in the machine's speed.
    order = [version for index in range(repeats) for version in (BASELINE, CURRENT)[:: -1 if index % 2 else 1]]
    measurements = defaultdict(lambda: defaultdict(list))

    def add_measurement(case, version, measurement):
        measurements[case][version].append(measurement)
        print(f"{case:<32} {version:<8} {measurement.cpu_us:7.1f} µs", file=sys.stderr)

    for size in sizes:
        with gate.create_backlog(bootstrap, directory, size) as harness:
            for version in order:
                select_source(harness.commands, sources[version])
                add_measurement(f"gate, {size}", version, gate.measure_contender(harness, gate.STREAMPROC_GATE, size))
    with TrivialDynamoDB() as dynamodb:
        for version in order:
            with pipeline.create_harness(bootstrap, directory, dynamodb) as harness:
                select_source(harness.commands, sources[version])
                records = generate_trace_records(SIZES["0.6 KB"], pipeline.BACKLOG_COUNT)
                add_measurement("gate, groups and store, 0.6 KB", version, pipeline.measure_pipeline(harness, records))
    return measurements
