import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson
import pytest

from streamproc.archive.archive import open_archive
from streamproc.archive.errors import ArchiveMissingError
from streamproc.archive.maintenance import ArchiveMaintenance, compact_tables, delete_expired_rows
from streamproc.archive.tables import TRACES
from streamproc.core.erasure import Tombstone
from streamproc.settings import InvalidSettingError, load_settings
from streamproc.settings.store import StoreSettings
from streamproc.store import PseudonymKeyError, open_store
from tests.support.archives import archive, connect_duckdb, dump_all_files, make_received_trace, read_files
from tests.support.stores import clock, sqlite_store
from tests.support.traces import PSEUDONYM_KEY, make_decision, make_trace

__all__ = ["archive", "clock", "sqlite_store"]

EMAIL = "dana@example.com"


def list_trace_ids(archive, condition="true"):
    return sorted(row["trace_id"] for row in archive.query_rows(f"SELECT trace_id FROM traces WHERE {condition}"))


def test_no_file_holds_a_private_value_or_the_key(archive):
    text = f"write to {EMAIL}"
    received = make_received_trace(
        user_id=EMAIL,
        session_id=EMAIL,
        metadata={"contact": EMAIL, EMAIL: "key", "password": "hunter2-Xq81", "tenant": "acme"},
        user_input=text,
        final_response=text,
        reference=text,
        messages=[{"role": "user", "content": [{"type": "text", "text": text}], "name": EMAIL}],
        tools=[{"name": "mail", "description": text}],
        tool_call_traces=[
            {"name": EMAIL, "latency_ms": 1, "timed_out": False, "input": {EMAIL: [text]}, "error": text}
        ],
        retrieval_snapshots=[
            {"vector_store_id": EMAIL, "query": text, "chunks": [{"chunk_id": EMAIL, "content": text, "score": 1}]}
        ],
        execution_steps=[{"step_index": 0, "description": text, "status": "SUCCESS", "extra": text}],
        spans=[{"span_id": "1", "name": text, "status": text}],
        error={"type": text, "message": text},
        unknown_field={"nested": text},
    )
    decision = make_decision("PASS") | {"review": {"reviewer": "Ana", "note": text}}
    decision["judge_result"]["iterations"][0]["reasoning"] = text

    archive.write_traces([received])
    archive.write_decisions([decision])

    content = dump_all_files(archive.url)
    assert b"write to [EMAIL_1]" in content
    assert [secret for secret in (EMAIL, "hunter2", PSEUDONYM_KEY) if secret.encode() in content] == []
    [row] = archive.query_rows(f"SELECT * FROM traces WHERE user_key = {archive.compute_key(EMAIL)}")
    assert row["user_id"] == row["session_id"] == archive.pseudonymizer.create_pseudonym(EMAIL)
    assert archive.compute_key(row["user_id"]) == row["user_key"]
    assert orjson.loads(row["trace"])["metadata"]["tenant"] == "acme"
    assert orjson.loads(row["trace"]).keys() == received.trace.keys()


def test_trace_without_private_values_is_stored_unchanged(sqlite_store):
    archive = open_archive(sqlite_store)
    timestamps = ["2016-12-31T23:59:60Z", "0001-01-01T00:00:00+14:00", "9999-12-31t23:59:59.123456789z"]
    traces = [make_received_trace(timestamp=timestamp, total_latency_ms=5.0) for timestamp in timestamps]

    archive.write_traces(traces)

    rows = archive.query_rows("SELECT trace, timestamp FROM traces ORDER BY written_at")
    assert [orjson.loads(row["trace"]) for row in rows] == [received.trace for received in traces]
    assert [row["timestamp"].year for row in rows] == [2016, 1970, 9999]


def test_concurrent_writes_compaction_and_erasure_lose_no_row(archive, monkeypatch):
    monkeypatch.setattr("streamproc.archive.maintenance._MAX_SMALL_FILES", 2)
    archive.write_traces([make_received_trace(trace_id="erased", final_response="Zanzibar")])
    tombstone = Tombstone("trace", archive.pseudonymizer.hash_identifier("erased"), 2**60)

    def write_traces(writer):
        for index in range(6):
            archive.write_traces([make_received_trace(trace_id=f"{writer}-{index}")])

    with ThreadPoolExecutor() as executor:
        tasks = [executor.submit(write_traces, writer) for writer in "abc"]
        while not all(task.done() for task in tasks):
            compact_tables(archive)
            archive.apply_tombstones([tombstone])
        for task in tasks:
            task.result()
    compact_tables(archive)
    archive.apply_tombstones([tombstone])

    assert list_trace_ids(archive, "erased_at IS NULL") == [f"{name}-{index}" for name in "abc" for index in range(6)]
    assert len(archive.storage.list_files(TRACES)) <= 2
    assert b"Zanzibar" not in dump_all_files(archive.url)


def test_retention_counts_from_the_write_and_deletes_files(archive, clock, monkeypatch):
    archive.write_traces([make_received_trace(trace_id="old", final_response="Zanzibar")])
    clock.now += 90 * 86_400
    archive.write_traces([make_received_trace(trace_id="new", timestamp="2001-01-01T00:00:00Z")])
    delete_expired_rows(archive)
    assert list_trace_ids(archive) == ["new", "old"]

    clock.now += 86_400
    monkeypatch.setattr("streamproc.archive.delta._UNUSED_FILE_HOURS", 0)
    ArchiveMaintenance(archive).run_tasks()

    assert list_trace_ids(archive) == ["new"]
    assert b"Zanzibar" not in dump_all_files(archive.url)


def test_deleted_tables_leave_no_file(archive):
    archive.write_traces([make_received_trace()])

    archive.delete_tables()

    assert read_files(archive.url) == {}
    with pytest.raises(ArchiveMissingError, match="streamproc setup"):
        list_trace_ids(archive)


def test_evaluate_save_writes_private_files_that_duckdb_reads(commands, tmp_path):
    traces = [make_trace(trace_id=f"t{n}", metadata={"tenant": f"c{n % 2}"}, total_latency_ms=n**9) for n in range(5)]
    commands.env = {"STREAMPROC_STORE": f"sqlite:///{tmp_path}/store.db", "STREAMPROC_JUDGE": "local"}

    commands.run("evaluate", "--save", "-", stdin="\n".join(orjson.dumps(trace).decode() for trace in traces))

    directory = tmp_path / "store.db.archive"
    assert {stat.S_IMODE(path.stat().st_mode) for path in (directory, *directory.rglob("*"))} == {0o700, 0o600}
    gate_failures = connect_duckdb(directory).sql(
        "SELECT metadata_values[list_position(metadata_keys, 'tenant')], count(*), count(*) FILTER (NOT gates_passed) "
        "FROM traces JOIN decisions USING (content_key) GROUP BY 1 ORDER BY 1"
    )
    assert gate_failures.fetchall() == [("c0", 3, 1), ("c1", 2, 1)]


def test_deltalake_is_not_imported_until_the_archive_is_used():
    modules = "streamproc.web.app, streamproc.pipeline.archive, streamproc.batch.saving, streamproc.cli.commands.erase"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'deltalake' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    ("store_url", "location", "expected"),
    [
        ("dynamodb://table", "", None),
        ("dynamodb://table", "s3://bucket/a/b/", "s3://bucket/a/b"),
        ("sqlite:////data/a.db", "", "/data/a.db.archive"),
        ("sqlite:////data/a.db", "off", None),
        ("sqlite:////data/a.db", "traces", str(Path.cwd() / "traces")),
    ],
)
def test_archive_location(store_url, location, expected):
    assert load_settings({"STREAMPROC_STORE": store_url, "STREAMPROC_ARCHIVE": location}).store.archive_url == expected


@pytest.mark.parametrize("location", ["s3://", "s3:/bucket", "gs://bucket/a", "s3://bucket/a?b"])
def test_invalid_archive_location_is_rejected(location):
    with pytest.raises(InvalidSettingError, match="STREAMPROC_ARCHIVE"):
        load_settings({"STREAMPROC_ARCHIVE": location})


@pytest.mark.parametrize(("first", "second"), [(None, "b" * 16), ("a" * 16, "b" * 16), ("a" * 16, None)])
def test_another_pseudonym_key_is_rejected(tmp_path, first, second):
    def create_pseudonym(key, name="store.db"):
        with open_store(StoreSettings(url=f"sqlite:///{tmp_path}/{name}", pseudonym_key=key)) as store:
            store.setup()
            return store.erasures.pseudonymizer.create_pseudonym(EMAIL)

    assert create_pseudonym(first) == create_pseudonym(first) != create_pseudonym(None, "other.db")
    with pytest.raises(PseudonymKeyError, match="STREAMPROC_PSEUDONYM_KEY"):
        create_pseudonym(second)
    assert b"a" * 16 not in (tmp_path / "store.db").read_bytes()
