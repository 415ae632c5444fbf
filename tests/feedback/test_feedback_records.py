"""Validation, counting, the queue, the filter and erasure, without Kafka."""

import json

import orjson
import pytest

from streamproc import insights
from streamproc.annotations.erasure import erase_subjects
from streamproc.annotations.trace_labels import list_labels, submit_label
from streamproc.archive.archive import open_archive
from streamproc.core.contracts.records import format_time
from streamproc.core.validation.feedback_parser import parse_feedback
from streamproc.core.validation.record_reader import InvalidRecordError
from streamproc.settings import load_settings
from streamproc.store import open_store
from tests.support.archives import dump_all_files
from tests.support.command_fixtures import cli, write_traces
from tests.support.feedback import save_feedback
from tests.support.stores import clock, store
from tests.support.traces import make_decision, make_trace

__all__ = ["cli", "clock", "store", "write_traces"]


@pytest.fixture
def saved_store(cli, write_traces, monkeypatch, tmp_path):
    """Has the unjudged traces a to d, of which c is of v2 and fails a gate."""
    monkeypatch.setenv("STREAMPROC_STORE", f"sqlite:///{tmp_path}/store.db")
    traces = [make_trace(trace_id=name, user_id=f"author-{name}", prompt_version="v1") for name in "abd"]
    traces.append(make_trace(trace_id="c", prompt_version="v2", total_latency_ms=10**6))
    cli("evaluate", "--save", write_traces(traces), env={"STREAMPROC_JUDGE_SAMPLE_RATE": 0}, check=False)
    with open_store(load_settings().store) as opened:
        yield opened


def put_decisions(store, *trace_ids):
    decisions = [make_decision(trace_id=trace_id) for trace_id in trace_ids]
    store.decisions.put_decisions((decision, orjson.dumps(decision)) for decision in decisions)


def list_queued_ids(store, scope=insights.Scope()):  # noqa: B008
    return [decision.trace_id for decision in insights.review_queue(store, scope, queue="feedback").decisions]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"value": None}, "value: should be true, false"),
        ({"value": "secret"}, "value: should be true, false"),
        ({"value": 4}, "value: a number should be 1, 0 or -1"),
        ({"trace_id": ""}, "trace_id"),
        ({"trace_id": "é" * 200}, "trace_id: should have at most"),
        ({"name": "secret name"}, "name"),
        ({"comment": "secret" * 2000}, "comment"),
        ({"user_id": ["secret"]}, "user_id: should be an integer"),
        ({"timestamp": "secret"}, "timestamp"),
    ],
)
def test_invalid_feedback_error_names_the_field_and_quotes_nothing(fields, message):
    with pytest.raises(InvalidRecordError, match=message) as error:
        parse_feedback(orjson.dumps({"trace_id": "a", "value": 1} | fields))
    assert "secret" not in str(error.value)


def test_latest_feedback_of_each_user_and_name_is_current_in_any_arrival_order(store):
    older = {"trace_id": "a", "value": "down", "user_id": 1, "timestamp": format_time(store.clock() - 60)}
    save_feedback(store, older, older, {"trace_id": "a", "value": True, "user_id": "1"})
    save_feedback(store, older, {"trace_id": "a", "name": "stars", "value": 1, "user_id": 1})
    put_decisions(store, "a")
    records = store.feedback.get_feedback(["a"])["a"]
    assert {record.name: record.sentiment for record in records} == {"thumbs": "positive", "stars": None}
    assert (len(records), list_queued_ids(store)) == (2, [])


def test_queue_lists_a_trace_once_from_its_decision_until_its_label(store):
    for user_id, age_s in ((1, 60), (2, 0)):
        timestamp = format_time(store.clock() - age_s)
        save_feedback(store, {"trace_id": "a", "value": -1, "user_id": user_id, "timestamp": timestamp})
    assert list_queued_ids(store) == []
    put_decisions(store, "a", "b")
    assert (list_queued_ids(store), list_queued_ids(store, insights.Scope(prompt_version="other"))) == (["a"], [])
    submit_label(store, "a", "PASS", "ana")
    save_feedback(store, {"trace_id": "a", "value": -1, "user_id": 2})
    assert list_queued_ids(store) == []


def test_erasing_a_user_without_an_archive_removes_only_that_users_comments(store):
    save_feedback(store, *({"trace_id": "a", "value": 0, "user_id": name, "comment": f"By {name}"} for name in "uv"))
    assert erase_subjects(store, user_ids=["u"]).feedback_counts == {"a": 1}
    assert {record.comment for record in store.feedback.get_feedback(["a"])["a"]} == {None, "By v"}


def test_stats_search_and_show_count_current_feedback_and_keep_the_rates(saved_store, cli):
    rows_before = json.loads(cli("stats", "--json").stdout)["rows"]
    negative = {"trace_id": "a", "value": False, "comment": "Call +44 20 7946 0958\x1b[2J"}
    save_feedback(saved_store, negative, {"trace_id": "a", "value": 1, "user_id": 1}, {"trace_id": "b", "value": 0})
    save_feedback(saved_store, negative, *({"trace_id": name, "value": "up"} for name in ("b", "c", "unknown")))
    rows = json.loads(cli("stats", "--json").stdout)["rows"]
    assert [(row["feedback"]["positive"], row["feedback"]["negative"]) for row in rows] == [(1, 1), (1, 0)]
    assert rows[1]["feedback"]["positive_by_status"]["FAIL"] == 1
    assert [row | {"feedback": None} for row in rows] == rows_before
    assert "POSITIVE  NEGATIVE" in cli("stats", "--where", "user_id=author-a").stdout

    def search_ids(value):
        return sorted(
            trace.trace_id for trace in insights.search_traces(saved_store, where=[f"feedback={value}"]).traces
        )

    assert list(map(search_ids, ("negative", "positive", "any", "confirmed"))) == [
        ["a"],
        ["b", "c"],
        ["a", "b", "c"],
        [],
    ]
    for trace_id in "ab":
        submit_label(saved_store, trace_id, "FAIL", "ana")
    assert search_ids("confirmed") == ["a"]
    assert insights.stats(saved_store, where=["feedback=confirmed"]).rows[0].traces == 1
    assert "feedback should be one of" in cli("search", "--where", "feedback=bad", check=False).stderr
    output = cli("show", "a").stdout
    assert "Feedback: thumbs negative" in output
    assert "[PHONE_1]" in output
    assert "\x1b" not in output
    assert "Feedback: thumbs positive" in cli("show", "unknown").stdout


def test_erased_feedback_stays_erased_through_resends(saved_store, cli, tmp_path):
    erased = [
        {"trace_id": "a", "value": 0, "comment": "zebra, on an erased author's trace"},
        {"trace_id": "b", "value": 0, "comment": "zebra, by an erased user", "user_id": "bob@example.com"},
    ]
    save_feedback(saved_store, *erased, {"trace_id": "b", "value": 0, "comment": "giraffe", "user_id": "other"})
    submit_label(saved_store, "a", "FAIL", "ana", "zebra")
    assert "2 feedback records erased" in cli("erase", "--user-id", "author-a", "--user-id", "bob@example.com").stdout
    save_feedback(saved_store, *erased, {"trace_id": "a", "value": 0, "comment": "zebra, sent late", "user_id": 9})
    submit_label(saved_store, "a", "FAIL", "ben", "zebra")
    assert [label.reference for label in list_labels(saved_store, "a")] == ["", ""]
    database = b"".join(path.read_bytes() for path in tmp_path.glob("store.db*") if path.is_file())
    for content in (database, dump_all_files(open_archive(saved_store).url)):
        assert b"giraffe" in content
        assert b"zebra" not in content
        assert b"bob@" not in content
    assert insights.stats(saved_store, feedback=True).rows[0].feedback.negative == 2
