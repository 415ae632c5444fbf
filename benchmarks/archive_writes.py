"""CPU time to archive a trace, and lookup times: `python -m benchmarks.archive_writes [TRACE_COUNT]`."""

import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import orjson

from streamproc.annotations.erasure import erase_subjects
from streamproc.archive.archive import open_archive
from streamproc.archive.maintenance import compact_tables
from streamproc.archive.rows import ReceivedTrace
from streamproc.core.contracts.records import format_time
from streamproc.core.sampling import create_fixed_rate_sampler
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.settings import load_settings
from streamproc.store import open_store
from tests.support.traces import make_trace

BATCH_SIZE = 2500  # what the role's 16 MB buffer holds
WORDS = " ".join(path.read_text() for path in sorted(Path("docs/guides").glob("*.md"))).split()
PROSE = [word for word in WORDS if word.rstrip(".,").isalpha()]


def build_trace(index, rng):
    """A trace of about 5 KB, with an order number and an e-mail address in its question."""

    def build_text(word_count):
        return " ".join(rng.choices(PROSE, k=word_count))

    chunks = [{"chunk_id": f"doc-{number}", "content": build_text(150), "score": 0.9} for number in range(4)]
    return make_trace(
        trace_id=f"trace-{index}",
        user_id=f"user-{index // 50}",
        session_id=f"session-{index // 5}",
        metadata={"tenant": f"tenant-{index % 200}"},
        user_input=f"{build_text(20)} Order {rng.randrange(10**6)}, user{index}@example.com",
        final_response=build_text(120),
        retrieval_snapshots=[{"vector_store_id": "docs", "query": build_text(8), "chunks": chunks}],
    )


def measure_query_ms(archive, sql_template, identifiers):
    durations_ms = []
    for identifier in identifiers:
        started_s = time.perf_counter()
        assert archive.query_rows(sql_template.format(archive.compute_key(identifier)))
        durations_ms.append(1000 * (time.perf_counter() - started_s))
    return statistics.median(durations_ms)


def run_benchmark(trace_count, directory):
    settings, rng, now = (
        load_settings({"STREAMPROC_STORE": f"sqlite:///{directory}/a.db"}),
        random.Random(0),
        format_time(time.time()),
    )
    store = open_store(settings.store)
    store.setup()
    archive = open_archive(store)
    archive.create_tables()
    run_gates = GateRunner(settings.policy.load_policies(), create_fixed_rate_sampler(0)).run_gates
    write_cpu_s = compaction_cpu_s = 0
    for start in range(0, trace_count, BATCH_SIZE):
        bodies = [orjson.dumps(build_trace(index, rng)) for index in range(start, start + BATCH_SIZE)]
        decisions = [orjson.dumps(run_gates(*parse_trace(body)[:2], now, 0, now)) for body in bodies]
        started_s = time.process_time()
        archive.write_traces(ReceivedTrace(*parse_trace(body)[:2], now, 0) for body in bodies)
        archive.write_decisions(map(orjson.loads, decisions))
        written_s = time.process_time()
        compact_tables(archive)
        write_cpu_s += written_s - started_s
        compaction_cpu_s += time.process_time() - written_s
    print(f"{trace_count:,} traces of {len(bodies[0]):,} bytes")
    for task, cpu_s in (("write", write_cpu_s), ("compact", compaction_cpu_s)):
        print(f"CPU to {task} a trace: {1e6 * cpu_s / trace_count:.0f} µs")
    indexes = rng.sample(range(trace_count), 7)
    for kind, divisor in (("trace", 1), ("session", 5)):
        sql = f"SELECT * FROM traces WHERE {kind}_key = {{}}"
        print(
            f"by {kind}: {measure_query_ms(archive, sql, [f'{kind}-{index // divisor}' for index in indexes]):.0f} ms"
        )
    started_s = time.perf_counter()
    erase_subjects(store, user_ids=["user-1"])
    print(f"erase a user: {time.perf_counter() - started_s:.1f} s")
    stored_bytes = sum(path.stat().st_size for path in Path(archive.url).rglob("*.parquet"))
    print(f"{stored_bytes // trace_count:,} bytes a trace; peak memory {resource.getrusage(0).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_benchmark(int(sys.argv[1]) if sys.argv[1:] else 50_000, temporary_directory)
