"""`gate`, `groups` and `store` together on 0.6 KB traces, as workers, groups and remembered ids grow."""

import random
import time
from itertools import islice

import orjson

from benchmarks.speed.harness import PARTITIONS, BenchmarkHarness, Measurement, get_cpu_seconds, get_peak_memory_mb
from benchmarks.speed.trivial_dynamodb import TrivialDynamoDB
from benchmarks.traffic import SIZES, generate_trace_records
from streamproc.core.contribution import build_contribution
from streamproc.kafka.topics import DAY_S
from streamproc.pipeline.deduplication import build_entry_prefix, build_trace_key
from streamproc.runtime.state_store import RocksDBStateStore
from tests.support.polling import wait_until
from tests.support.traces import make_decision

ROLES = ("gate", "groups", "store")
SIZE = SIZES["0.6 KB"]
BACKLOG_COUNT = 200_000
MILLION = 1_000_000
STORED_ID_COUNT = 30 * MILLION


def get_consecutive_group(number):
    return number // 5


def create_random_grouping(groups):
    rng = random.Random(groups)
    return lambda number: rng.randrange(groups)


def create_harness(bootstrap, directory, dynamodb):
    settings = {"AWS_ENDPOINT_URL_DYNAMODB": dynamodb.url, "STREAMPROC_SESSION_TIMEOUT_S": "45"}
    return BenchmarkHarness(bootstrap, directory, **settings)


def measure_cases(bootstrap, directory, repeats):
    """Yield pairs of case name and measurement."""
    with TrivialDynamoDB() as dynamodb:

        def measure_on_new_table(count, get_group, workers=1):
            with create_harness(bootstrap, directory, dynamodb) as harness:
                return measure_pipeline(harness, generate_trace_records(SIZE, count, get_group), workers)

        for _ in range(repeats):
            yield "Groups of five runs", measure_on_new_table(BACKLOG_COUNT, get_consecutive_group)
        yield "Groups of five runs, 4 workers", measure_on_new_table(BACKLOG_COUNT, get_consecutive_group, workers=4)
        yield "One group of a million", measure_on_new_table(MILLION, lambda number: 0)
        yield (
            "Runs spread at random over 1,000 groups",
            measure_on_new_table(BACKLOG_COUNT, create_random_grouping(1000)),
        )
        with create_harness(bootstrap, directory, dynamodb) as harness:
            yield from _measure_on_large_table(harness)


def _measure_on_large_table(harness):
    def generate_new_groups(seed):
        return generate_trace_records(SIZE, BACKLOG_COUNT, lambda number: seed * MILLION + number // 5, seed)

    yield (
        "A million groups of one run",
        measure_pipeline(harness, generate_trace_records(SIZE, MILLION, lambda number: number)),
    )
    yield "Groups of five runs, beside a million others", measure_pipeline(harness, generate_new_groups(seed=2))
    scattered = generate_trace_records(SIZE, BACKLOG_COUNT, create_random_grouping(MILLION), seed=3)
    yield "Runs spread at random over a million groups", measure_pipeline(harness, scattered)
    _populate_deduplication_store(harness, STORED_ID_COUNT)
    yield "Groups of five runs, 30 million ids remembered", measure_pipeline(harness, generate_new_groups(seed=4))


def measure_pipeline(harness, records, workers=1):
    """Measure CPU time from worker readiness until the store role has committed all of its input."""
    processes = [harness.start_worker(*ROLES, STREAMPROC_DATA_DIR=harness.directory / "state") for _ in range(workers)]
    records, before = list(records), harness.offsets.get_written_count("raw-traces")
    with harness.pause_processes(processes):
        harness.produce_records(records)
    cpu_before, started = get_cpu_seconds(processes), time.monotonic()
    total = before + len(records)
    wait_until(lambda: harness.offsets.get_committed_count("groups", "decisions") >= total, "the groups role", 900)
    for topic in ("decisions", "run-groups", "rollups"):
        wait_until(lambda topic=topic: harness.offsets.is_drained("store", topic), "the store role", 900)
    cpu, elapsed = get_cpu_seconds(processes) - cpu_before, time.monotonic() - started
    measurement = Measurement(cpu / len(records) * 1e6, len(records) / elapsed, get_peak_memory_mb(processes))
    for process in processes:
        process.stop()
    return measurement


def _populate_deduplication_store(harness, count):
    """Write deduplication entries directly to the stopped worker's state store, saving half an hour of traffic."""
    state_store = RocksDBStateStore(harness.directory / "state" / harness.cluster.qualify_name("groups"), DAY_S)
    history = orjson.dumps([build_contribution(make_decision())], default=tuple)
    for partition in range(PARTITIONS):
        keys = (
            build_entry_prefix(1) + build_trace_key(str(partition), str(number))
            for number in range(count // PARTITIONS)
        )
        while entries := dict.fromkeys(islice(keys, 50_000), history):
            state_store.apply_changes(partition, entries, state_store.get_checkpoint(partition))
    state_store.close()
