"""Times each query on a local archive, which it first fills if DIRECTORY does not exist.

python -m benchmarks.archive_queries DIRECTORY [TRACES]

Each query runs in a process of its own, on one core. Rows are stamped from 2,000 redacted traces, with ids, times,
sessions and tenants of their own, because redacting millions of traces would take far longer than the queries.
"""

import os
import random
import resource
import statistics
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import orjson
from arro3.core import RecordBatch
from deltalake import write_deltalake

from benchmarks.traffic import generate_trace_records
from streamproc import insights
from streamproc.archive.archive import open_archive
from streamproc.archive.delta import _build_array, _build_writer_properties
from streamproc.archive.rows import build_decision_row, build_trace_row
from streamproc.archive.summary.writer import update_summary
from streamproc.archive.tables import DECISIONS, TRACES
from streamproc.core.contracts.records import format_time, parse_epoch_us
from streamproc.core.contribution import compute_cluster_bin
from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from tests.support.archived_traces import make_run

TRACE_BYTES = 5000
TEMPLATE_COUNT = 2000
ROWS_PER_FILE = {"traces": 60_000, "decisions": 1_000_000}
TAIL_ROWS = 12_000
TENANT_COUNT = 200
TURNS_PER_SESSION = 5
SAMPLE_RATE = 0.05
START_US = parse_epoch_us(format_time(time.time() - 86_400)[:10] + "T00:00:00Z")
RARE_WORD = "Chargeback"  # in one trace of 2,000

QUERIES = {
    "trace by id": lambda store: insights.show_trace(store, "trace-12345").trace,
    "session": lambda store: insights.search_traces(store, where=["session_id=session-2469"]).traces,
    "word in 1 of 2,000 traces": lambda store: insights.search_traces(store, text=RARE_WORD.lower()).traces,
    "word in no trace": lambda store: not insights.search_traces(store, text="unheard of").traces,
    "rate of one tenant": lambda store: insights.stats(store, where=["metadata.tenant=tenant-7"]).rows,
    "rates by tenant": lambda store: insights.stats(store, by="metadata.tenant").rows,
    "explain": lambda store: insights.explain_change(store, baseline="v1", candidate="v2").slice_count,
}


def build_templates(archive):
    rng, templates = random.Random(1), []
    for number, (body, _) in enumerate(generate_trace_records(TRACE_BYTES, TEMPLATE_COUNT)):
        fields = orjson.loads(body) | {"run_group_id": ""}
        fields["user_input"] = fields["retrieval_snapshots"][0]["chunks"][0]["content"][-100:]
        fields["final_response"] += f" {RARE_WORD}" * (number == 0)
        status = rng.choices(["PASS", "FAIL"], [9, 1])[0] if rng.random() < SAMPLE_RATE else "UNJUDGED"
        trace, decision = make_run(status=status, sample_rate=SAMPLE_RATE, **fields)
        templates.append(
            (build_trace_row(trace, archive.pseudonymizer), build_decision_row(decision, archive.pseudonymizer))
        )
    return templates


def build_identity_columns(archive, start, count):
    """Return the columns in which the `TEMPLATE_COUNT` traces from number `start` differ from their templates."""
    numbers, rng = range(start, start + TEMPLATE_COUNT), random.Random(start)
    trace_ids = [f"trace-{number}" for number in numbers]
    session_ids = [f"session-{number // TURNS_PER_SESSION}" for number in numbers[::TURNS_PER_SESSION]]
    times_us = [START_US + number * 86_400 * 10**6 // count for number in numbers]
    by_session = {
        "session_id": session_ids,
        "session_key": list(map(archive.compute_key, session_ids)),
        "cluster_bin": list(map(compute_cluster_bin, session_ids)),
        "metadata_values": [[f"tenant-{rng.randrange(TENANT_COUNT)}", "production"] for _ in session_ids],
    }
    return (
        {name: [value for value in values for _ in range(TURNS_PER_SESSION)] for name, values in by_session.items()}
        | dict.fromkeys(("timestamp", "received_at", "written_at"), times_us)
        | {"trace_id": trace_ids, "trace_key": list(map(archive.compute_key, trace_ids))}
        | {"content_key": [rng.getrandbits(63) for _ in numbers]}
    )


def populate_archive(archive, count):
    """Write files of the size that compaction leaves. One row in a hundred is written twice, as after a restart."""
    archive.create_tables()
    constants = {"day": format_time(START_US / 1e6)[:10], "metadata_keys": ["tenant", "environment"]}
    for table, rows in zip((TRACES, DECISIONS), zip(*build_templates(archive), strict=True), strict=True):
        columns = table.columns
        templates = {
            name: _build_array([(row | constants).get(name) for row in rows], columns[name]) for name in columns
        }
        for file_start in range(0, count, ROWS_PER_FILE[table.name]):
            batches = []
            for start in range(file_start, min(file_start + ROWS_PER_FILE[table.name], count), TEMPLATE_COUNT):
                identity = build_identity_columns(archive, start, count)
                arrays = {name: _build_array(identity[name], columns[name]) for name in identity.keys() & columns}
                batch = RecordBatch.from_pydict(templates | arrays)
                batches += [batch, batch.slice(0, TEMPLATE_COUNT // 100)]
            write_deltalake(
                f"{archive.url}/{table.name}",
                batches,
                mode="append",
                target_file_size=2**28,
                writer_properties=_build_writer_properties(table),
            )


def open_benchmark_store(directory):
    return open_store(StoreSettings(url=f"sqlite:///{Path(directory) / 'store.db'}"))


def measure_query(directory, name):
    """Print the median of up to three runs, after the imports."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with open_benchmark_store(directory) as store:
        open_archive(store).query_rows("SELECT 1")
        wall_times, cpu_times = [], []
        while len(cpu_times) < 3 and sum(cpu_times) < 3:
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            assert QUERIES[name](store)
            wall_times.append(time.perf_counter() - wall_start)
            cpu_times.append(time.process_time() - cpu_start)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    cpu_s, wall_s = statistics.median(cpu_times), statistics.median(wall_times)
    print(f"{name:28}{cpu_s:7.2f} s CPU{wall_s:7.2f} s elapsed{peak_mb:7,.0f} MB peak")


def run_function(name, *arguments):
    """A child inherits its parent's peak memory, so the parent does no work."""
    code = f"from benchmarks.archive_queries import {name}; {name}{arguments!r}"
    subprocess.run([sys.executable, "-c", code], check=True)


def create_archive(directory, count):
    Path(directory).mkdir(parents=True)
    with open_benchmark_store(directory) as store:
        store.setup()
        populate_archive(open_archive(store), count)


def summarize_archive(directory):
    """As just before an update, the summary lacks the newest traces, and ten decisions on old ones."""
    with open_benchmark_store(directory) as store:
        archive, cpu_start = open_archive(store), time.process_time()
        [*_, row] = archive.query_rows(f"SELECT written_at FROM decisions ORDER BY 1 DESC LIMIT {TAIL_ROWS}")
        update_summary(archive, lag_s=time.time() - row["written_at"].timestamp())
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{'build the slice summary':28}{time.process_time() - cpu_start:7.2f} s CPU{peak_mb:24,.0f} MB peak")
        old_keys = ", ".join(str(archive.compute_key(f"trace-{number * 190_000}")) for number in range(10))
        rows = archive.query_rows(f"SELECT * FROM decisions WHERE trace_key IN ({old_keys})")
        for row in rows:
            row.update({name: parse_epoch_us(v.isoformat()) for name, v in row.items() if isinstance(v, datetime)})
        archive.write_rows(DECISIONS, rows)


def main(directory, count="5000000"):
    if not Path(directory).exists():
        run_function("create_archive", directory, int(count))
        run_function("summarize_archive", directory)
    for name in QUERIES:
        run_function("measure_query", directory, name)


if __name__ == "__main__":
    main(*sys.argv[1:])
