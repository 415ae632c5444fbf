import time
from functools import partial

import httpx
import orjson
import pytest
from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError

from streamproc.annotations.erasure import erase_subjects
from streamproc.archive.delta import _TABLE_PROPERTIES, _build_table
from streamproc.archive.errors import ArchiveUnavailableError
from streamproc.archive.maintenance import ArchiveMaintenance, compact_tables
from streamproc.archive.rows import ReceivedTrace, build_trace_row
from streamproc.archive.tables import TRACES
from streamproc.core.contracts.records import format_time
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.store import open_store
from tests.support.api import serve_api
from tests.support.archives import archive, dump_all_files, make_received_trace
from tests.support.stores import clock, pair_with_json, store
from tests.support.traces import PSEUDONYM_KEY, PSEUDONYMIZER, make_decision

__all__ = ["archive", "clock", "store"]

SECRET = "Zanzibar"
USER = "dana@example.com"
LOCAL_ONLY = pytest.mark.parametrize("archive", ["directory"], indirect=True)


def make_judged_decision(text=SECRET, **fields):
    decision = make_decision("PASS", **fields)
    decision["judge_result"]["iterations"][0]["reasoning"] = text
    return decision


def save_trace(archive, text=SECRET, **fields):
    decision = make_judged_decision(text, final_response=text, **fields)
    received = make_received_trace(final_response=text, **fields)
    archive.write_traces([ReceivedTrace(received.trace, decision["content_hash"], decision["received_at"], 0)])
    archive.write_decisions([decision])
    archive.store.decisions.put_decisions(pair_with_json([decision]))


def holds_text(store, trace_id):
    return SECRET.encode() in orjson.dumps(store.decisions.get_history(trace_id))


def test_erased_user_is_in_no_file_after_compaction_and_resend(archive, tmp_path, monkeypatch):
    monkeypatch.setattr("streamproc.archive.maintenance._MAX_SMALL_FILES", 1)
    monkeypatch.setattr(
        "streamproc.archive.delta._TABLE_PROPERTIES", _TABLE_PROPERTIES | {"delta.checkpointInterval": "2"}
    )
    save_trace(archive, trace_id="first", user_id=USER, metadata={"city": SECRET})
    save_trace(archive, "Madagascar", trace_id="other", user_id="lee")
    compact_tables(archive)
    for index in range(2):  # the log gets a checkpoint after the compaction
        save_trace(archive, trace_id=f"next-{index}", user_id=USER)
    assert SECRET.encode() in dump_all_files(archive.url)

    erasure = erase_subjects(archive.store, user_ids=[USER])
    save_trace(archive, trace_id="first", user_id=USER, metadata={"city": SECRET})
    save_trace(archive, trace_id="in-flight", user_id=USER)

    assert (
        erasure.decision_counts
        == dict.fromkeys(erasure.archived_trace_ids, 1)
        == {"first": 1, "next-0": 1, "next-1": 1}
    )
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.glob("store.db*") if path.is_file())
    content = dump_all_files(archive.url)
    assert (SECRET.encode() in content, b"Madagascar" in content) == (False, True)
    statuses = archive.query_rows("SELECT status, count(DISTINCT trace_id) AS trace_count FROM decisions GROUP BY 1")
    assert statuses == [{"status": "PASS", "trace_count": 5}]


@LOCAL_ONLY
def test_later_trace_is_kept_but_a_resend_with_a_new_timestamp_is_not(archive, clock):
    original = make_received_trace(trace_id="log", session_id="s", final_response=SECRET)
    archive.write_traces([original])
    erase_subjects(archive.store, session_ids=["s"])
    later = format_time(clock.now + 60)

    archive.write_traces(
        [
            original._replace(trace=original.trace | {"timestamp": later}, received_at=later),
            make_received_trace(later, trace_id="later", session_id="s", timestamp=later),
        ]
    )
    ArchiveMaintenance(archive).run_tasks()

    assert archive.query_rows("SELECT trace_id FROM traces WHERE trace IS NOT NULL") == [{"trace_id": "later"}]


@LOCAL_ONLY
def test_erasure_during_a_write_covers_that_write(archive, monkeypatch):
    archive.create_tables()

    def erase_before(write, user_id):
        def erase_and_write(table, rows):
            if rows and table.name != "totals":
                with open_store(archive.store.settings, archive.store.clock) as other_store:
                    monkeypatch.undo()
                    erase_subjects(other_store, user_ids=[user_id])
            return write(table, rows)

        return erase_and_write

    monkeypatch.setattr(archive.storage, "append_rows", erase_before(archive.storage.append_rows, "a"))
    archive.write_traces([make_received_trace(user_id="a", final_response=SECRET)])
    backend = archive.store._backend
    monkeypatch.setattr(backend, "put_rows", erase_before(backend.put_rows, "b"))
    archive.store.decisions.put_decisions(pair_with_json([make_judged_decision(trace_id="t", user_id="b")]))

    assert SECRET.encode() not in dump_all_files(archive.url)
    assert archive.store.decisions.get_history("t")
    assert not holds_text(archive.store, "t")


@LOCAL_ONLY
def test_maintenance_completes_an_erasure_that_failed_on_the_archive(archive, monkeypatch):
    def fail_query(*_):
        raise ArchiveUnavailableError("down")

    save_trace(archive, trace_id="t", user_id=USER)
    with monkeypatch.context() as patch:
        patch.setattr("streamproc.archive.archive.Archive.query_rows", fail_query)
        with pytest.raises(ArchiveUnavailableError):
            erase_subjects(archive.store, user_ids=[USER])
    assert not holds_text(archive.store, "t")
    assert SECRET.encode() in dump_all_files(archive.url)

    ArchiveMaintenance(archive).run_tasks()

    assert SECRET.encode() not in dump_all_files(archive.url)


def test_erasure_deletes_the_file_of_a_write_that_is_not_committed(archive):
    open_table = partial(DeltaTable, archive.storage._get_uri(TRACES), storage_options=archive.storage._options)
    save_trace(archive, "Madagascar", trace_id="other")
    stale_table = open_table()
    row = build_trace_row(make_received_trace(user_id=USER, final_response=SECRET), archive.pseudonymizer)
    data = _build_table(TRACES, [row | {"day": "2026-08-04"}])
    save_trace(archive, "Madagascar", trace_id="newer")
    with pytest.raises(CommitFailedError):
        write_deltalake(stale_table, data, mode="append", commit_properties=CommitProperties(max_commit_retries=0))
    running_table = open_table()
    assert SECRET.encode() in dump_all_files(archive.url)

    erase_subjects(archive.store, user_ids=[USER])

    assert SECRET.encode() not in dump_all_files(archive.url)
    assert len(archive.query_rows("SELECT trace FROM traces")) == 2
    with pytest.raises(CommitFailedError):  # the deleted file could have been this write's
        write_deltalake(running_table, data, mode="append")
    compact_tables(archive)
    assert SECRET.encode() not in dump_all_files(archive.url)


@pytest.mark.parametrize("use_pseudonym", [False, True])
def test_store_finds_users_and_sessions_without_an_archive(store, use_pseudonym):
    pseudonymizer = store.erasures.pseudonymizer
    labels = {
        "by-user": {"user_hash": pseudonymizer.hash_identifier(USER)},
        "by-session": {"session_id": pseudonymizer.mask_identifier("chat:" + USER)},
        "unattributed": {"user_hash": Pseudonymizer().hash_identifier(USER)},
        "unattributed-other": {"user_hash": Pseudonymizer().hash_identifier("lee")},
        "other": {"user_hash": PSEUDONYMIZER.hash_identifier(USER), "session_id": USER.partition("@")[0]},
    }
    records = pair_with_json([make_judged_decision(trace_id=name) | fields for name, fields in labels.items()])
    store.decisions.put_decisions(records)
    convert_id = pseudonymizer.create_pseudonym if use_pseudonym else str
    expected = ["other"] if use_pseudonym else ["unattributed-other", "other"]

    erase_subjects(store, user_ids=[convert_id(USER)], session_ids=[convert_id("chat:" + USER)])
    assert [name for name in labels if holds_text(store, name)] == expected

    with open_store(store.settings, store.clock) as restarted_store:
        restarted_store.decisions.put_decisions(records)
    assert [name for name in labels if holds_text(store, name)] == expected


@LOCAL_ONLY
def test_erasure_route_requires_the_erase_scope(archive, clock):
    clock.now = time.time()  # the API's clock decides which decisions have expired
    save_trace(archive, trace_id="t", user_id=USER)
    environment = {
        "STREAMPROC_STORE": archive.store.settings.url,
        "STREAMPROC_PSEUDONYM_KEY": PSEUDONYM_KEY,
        "STREAMPROC_TOKENS": f"ana:ingest+read+review:{'a' * 16},bo:erase:{'b' * 16}",
    }
    with serve_api(environment) as url:

        def post_erasure(secret, body):
            return httpx.post(f"{url}/api/erasures", json=body, auth=("", secret), timeout=60)

        assert post_erasure("a" * 16, {"user_ids": [USER]}).status_code == 403
        assert [post_erasure("b" * 16, body).status_code for body in ({}, {"user_ids": [""]})] == [400, 400]
        assert holds_text(archive.store, "t")
        response = post_erasure("b" * 16, {"user_ids": [USER]})

    assert response.json().items() >= {"decision_counts": {"t": 1}, "archived_trace_ids": ["t"]}.items()
    assert not holds_text(archive.store, "t")
    assert SECRET.encode() not in dump_all_files(archive.url)
