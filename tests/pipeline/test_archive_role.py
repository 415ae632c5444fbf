"""The archive role beside the others: kills, outages, erasure and the pseudonym key."""

import orjson
import pytest

from streamproc.core.pseudonyms import Pseudonymizer
from tests.support.archives import connect_duckdb, dump_all_files
from tests.support.docs import read_code_blocks
from tests.support.pipeline import Pipeline, read_metric
from tests.support.polling import wait_until
from tests.support.traces import make_trace

pytestmark = pytest.mark.apache_kafka

SECRET = "Zanzibar"
USER = "dana@example.com"
ENVIRONMENT = {"STREAMPROC_JUDGE": "local", "STREAMPROC_JUDGE_SAMPLE_RATE": "0.5", "STREAMPROC_ARCHIVE_FLUSH_S": "0.1"}
SOURCES = {
    "gate": ["raw-traces"],
    "judge": ["judge-jobs"],
    "groups": ["waiting", "decisions"],
    "store": ["decisions", "rollups"],
    "archive": ["raw-traces", "waiting", "decisions"],
}


def wait_until_drained(pipeline, roles):
    for role in roles:
        for topic in SOURCES[role]:
            wait_until(lambda role=role, topic=topic: pipeline.is_drained(role, topic), f"{role} to read {topic}")


def generate_traces(start, stop):
    return (make_trace(trace_id=f"t{n}", total_latency_ms=9 if n % 10 else 20_000) for n in range(start, stop))


def test_archive_equals_totals_after_an_outage_a_kill_and_resends(commands, kafka, namespace, tmp_path):
    directory = tmp_path / "store.db.archive"
    with Pipeline(commands, kafka, namespace, **ENVIRONMENT) as pipeline:
        moved_directory = directory.rename(tmp_path / "moved")
        directory.write_text("not a directory")
        worker = pipeline.start_worker(*SOURCES)
        pipeline.send_records([*generate_traces(0, 300), b"not a trace"])
        wait_until(lambda: pipeline.read_total("traces") == 300, "the totals, during the outage")
        worker.wait_until(lambda: read_metric(worker, "streamproc_archive_failures_total", operation="write"))
        assert not pipeline.is_drained("archive", "raw-traces")

        worker.kill()
        directory.unlink()
        moved_directory.rename(directory)
        pipeline.send_records(generate_traces(200, 400))
        pipeline.start_worker(*SOURCES)
        wait_until_drained(pipeline, SOURCES)

        connection = connect_duckdb(directory)
        assert connection.sql("SELECT count(DISTINCT content_key) FROM traces").fetchall() == [(400,)]
        documented_query = read_code_blocks("reference/archive.md", "sql")[0]
        counts = [(f"status:{status}", count) for _, status, count in connection.sql(documented_query).fetchall()]
        assert [(name, pipeline.read_total(name)) for name, _ in counts] == counts
        assert sum(count for _, count in counts) == 400
        notices = connection.sql("SELECT DISTINCT status FROM decisions WHERE decision IS NULL ORDER BY 1")
        assert notices.fetchall() == [("LOST",), ("WAITING",)]


@pytest.mark.parametrize("has_archive", [True, False])
def test_erased_user_stays_erased_after_resend_and_replay(commands, kafka, namespace, tmp_path, has_archive):
    environment = ENVIRONMENT | {"STREAMPROC_ARCHIVE": "" if has_archive else "off"}
    roles = [role for role in SOURCES if has_archive or role != "archive"]
    traces = [
        make_trace(trace_id=f"{name}-{number}", user_id=user_id, final_response=f"Your parcel is in {name}.")
        for user_id, name in ((USER, SECRET.lower()), ("lee@example.com", "madagascar"))
        for number in range(12)
    ]
    for trace in traces:
        trace["final_response"] = trace["final_response"].title()

    def read_all_files():
        store_files = (path.read_bytes() for path in tmp_path.glob("store.db*") if path.is_file())
        return b"".join(store_files) + dump_all_files(str(tmp_path / "store.db.archive"))

    with Pipeline(commands, kafka, namespace, **environment) as pipeline:
        pipeline.start_worker(*roles)
        pipeline.send_records(traces)
        wait_until_drained(pipeline, roles)
        assert SECRET.encode() in read_all_files()

        erased_ids = orjson.loads(commands.run("erase", "--user-id", USER, "--json").stdout)
        pipeline.send_records(traces)
        wait_until_drained(pipeline, roles)
        replay = commands.run("replay", "--sample-rate", "1", "--since", "2026-01-01")
        wait_until_drained(pipeline, roles)

        assert erased_ids
        assert all(trace_id.startswith(SECRET.lower()) for trace_id in erased_ids)
        assert "12  skipped: erased" in replay.stdout + replay.stderr
        content = read_all_files()
        assert [text.encode() in content for text in (SECRET, USER, "Madagascar")] == [False, False, True]


def test_gate_stops_on_another_key_but_not_on_a_store_outage(pipeline):
    result = pipeline.commands.run("worker", "gate", env={"STREAMPROC_PSEUDONYM_KEY": "k" * 16}, check=False)
    assert result.returncode == 2
    assert "STREAMPROC_PSEUDONYM_KEY is not the key" in result.stderr

    pipeline.start_worker("gate", STREAMPROC_STORE="dynamodb://unreachable")
    pipeline.send_records([make_trace(user_id=USER, session_id=USER)])

    [record] = pipeline.wait_for_records("decisions", 1)
    assert orjson.loads(record.value())["session_id"] == Pseudonymizer().create_pseudonym(USER)
