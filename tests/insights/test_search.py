"""`search` and `show`."""

import json

import httpx
import pytest

from streamproc import insights
from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from tests.support.api import serve_api
from tests.support.archived_traces import archive_runs, make_run
from tests.support.clustered_traffic import make_review
from tests.support.stores import save_decisions

SYNTAX_TEXTS = ["it's", "' OR 1=1 --", "100%", "a_b", "\\'", "back\\", ".*", "(?i", "nul\0", "$1", "traces; DROP"]


def find_ids(store, scope=None, **options):
    return [trace.trace_id for trace in insights.search_traces(store, scope or insights.Scope(), **options).traces]


def test_text_matches_question_or_response_in_any_case(sqlite_store):
    runs = [
        make_run("question", user_input="Où est ÉTIENNE?", timestamp="2026-08-04T10:00:00Z"),
        make_run("response", final_response="Ask étienne.", timestamp="2026-08-04T11:00:00Z"),
        make_run("reference", reference="Étienne"),
    ]
    archive_runs(sqlite_store, runs)
    assert find_ids(sqlite_store, text="Étienne") == ["response", "question"]
    assert find_ids(sqlite_store, insights.Scope(until="2026-08-04T11:00:00Z"), text="étienne") == ["question"]


def test_contains_filter_finds_earlier_turns_and_tool_errors(sqlite_store):
    complaint = {"role": "user", "content": 'This is "frustrating"'}
    call = {"name": "charge", "latency_ms": 5, "timed_out": False, "error": "502 from payments"}
    runs = [make_run("turn", messages=[complaint, {"role": "user", "content": "Bye"}]), make_run("other")]
    archive_runs(sqlite_store, [*runs, make_run("tool", tool_call_traces=[call])])
    assert "contains=TEXT" in insights.search_traces(sqlite_store, text="frustrating").note
    for text, trace_id in (('is "FRUSTRATING"', "turn"), ("502 from", "tool")):
        page = insights.search_traces(sqlite_store, where=[f"contains={text}"])
        assert [trace.trace_id for trace in page.traces] == [trace_id]


def test_sql_and_pattern_syntax_in_text_and_filters_is_data(sqlite_store):
    runs = [make_run(f"t{n}", final_response=text, metadata={text: text}) for n, text in enumerate(SYNTAX_TEXTS)]
    archive_runs(sqlite_store, [*runs, make_run("plain", final_response="1000 axb")])
    for number, text in enumerate(SYNTAX_TEXTS):
        assert find_ids(sqlite_store, text=text) == [f"t{number}"]
        if "=" not in text:
            assert find_ids(sqlite_store, where=[f"metadata.{text}={text}"]) == [f"t{number}"]


def test_filters_accept_originals_and_pseudonyms(sqlite_store):
    email = "ana@example.com"
    call = {"name": "refund", "latency_ms": 1, "timed_out": False, "error": "declined"}
    fields = {"user_id": email, "session_id": email, "metadata": {"owner": email}, "tool_call_traces": [call]}
    archive_runs(sqlite_store, [make_run("match", "FAIL", application="shop", **fields), make_run("other")])
    [trace] = insights.search_traces(sqlite_store, where=[f"user_id={email}"]).traces
    assert email not in trace.model_dump_json()
    filters = [
        f"{key}={value}" for key in ("user_id", "session_id", "metadata.owner") for value in (email, trace.user_id)
    ]
    filters += ["application=shop", "tool=refund", "failed_tool=refund", "status=fail", "reason=below_threshold"]
    for text in filters:
        assert find_ids(sqlite_store, where=[text]) == ["match"], text
    assert find_ids(sqlite_store, where=["reason=below"]) == find_ids(sqlite_store, where=[*filters, "tool=x"]) == []
    assert "user_id" in insights.search_traces(sqlite_store, text=email).note


def test_only_latest_content_and_current_decision_match(sqlite_store):
    old, reviewed = make_run("resent", final_response="old"), make_run("reviewed", "REVIEW")
    new = make_run("resent", "FAIL", "2026-08-04T10:05:00.000Z", final_response="new")
    runs = [old, new, reviewed, (reviewed[0], make_review(reviewed[1], "PASS")), (make_run("waiting")[0], None)]
    archive_runs(sqlite_store, runs)
    archive_runs(sqlite_store, [old, reviewed])
    statuses = [(trace.trace_id, trace.status) for trace in insights.search_traces(sqlite_store).traces]
    assert sorted(statuses) == [("resent", "FAIL"), ("reviewed", "PASS"), ("waiting", None)]
    assert find_ids(sqlite_store, text="old") == find_ids(sqlite_store, where=["status=REVIEW"]) == []
    assert find_ids(sqlite_store, where=["status=PASS"], limit=1) == ["reviewed"]
    assert insights.show_trace(sqlite_store, "resent").trace["final_response"] == "new"


def test_pages_list_every_trace_once_newest_first(sqlite_store):
    times = ["9999-01-01T00:00", *["2026-08-04T10:00"] * 4, "2026-08-04T09:00", "2026-07-01T00:00", "0001-01-01T00:00"]
    runs = [make_run(f"t{number}", timestamp=f"{time}:00Z") for number, time in enumerate(times)]
    archive_runs(sqlite_store, runs * 2)
    pages = [insights.search_traces(sqlite_store, limit=3)]
    while cursor := pages[-1].next_cursor:
        pages.append(insights.search_traces(sqlite_store, limit=3, cursor=cursor))
    traces = [trace for page in pages for trace in page.traces]
    assert [trace.timestamp[:16] for trace in traces] == times
    assert len({trace.trace_id for trace in traces}) == len(times)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": ["tenant=acme"]}, "unknown key 'tenant'.*metadata.NAME"),
        ({"where": ["metadata.=x"]}, "unknown key"),
        ({"where": ["acme"]}, "KEY=VALUE"),
        ({"where": ["status=OK"]}, "status should be one of"),
        ({"text": "x" * 1001}, "limit is 1,000"),
        ({"text": "\ud800"}, "text is not valid UTF-8"),
        ({"cursor": "1 OR 1"}, "cursor"),
    ],
)
def test_invalid_search_names_the_parameter(sqlite_store, options, message):
    with pytest.raises(insights.InvalidQuery, match=message):
        insights.search_traces(sqlite_store, **options)


@pytest.mark.parametrize("archive", ["off", None])
def test_queries_without_archive_name_the_setting(tmp_path, archive):
    with open_store(StoreSettings(url=f"sqlite:///{tmp_path}/store.db", archive=archive)) as store:
        store.setup()
        save_decisions(store, [make_run("t")[1]])
        with pytest.raises(insights.ArchiveOffError, match=r"search needs the archive.*STREAMPROC_ARCHIVE"):
            insights.search_traces(store)
        detail = insights.show_trace(store, "t")
        assert (detail.trace, len(detail.current)) == (None, 1)
        assert "STREAMPROC_ARCHIVE" in detail.note


def test_commands_print_whole_trace_with_escaped_control_characters(sqlite_store, run_command):
    chunks = [{"chunk_id": f"c{n}", "content": f"passage {n}", "score": 0.9} for n in range(12)]
    fields = {
        "retrieval_snapshots": [{"vector_store_id": "kb", "query": "q", "chunks": chunks}],
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}],
        "tool_call_traces": [{"name": "refund", "latency_ms": 1, "timed_out": False, "error": "declined"}],
        "final_response": "filler " * 50 + "needle \x1b[2J",
    }
    archive_runs(sqlite_store, [make_run("t", "FAIL", **fields)])
    assert "needle \\x1b[2J" in run_command("search", "NEEDLE")
    assert json.loads(run_command("search", "--where", "tool=refund", "--json"))["trace_id"] == "t"
    output = run_command("show", "t")
    for expected in ("passage 11", "Be brief.", "error: declined", "needle \\x1b[2J", "Decision: FAIL", "Scripted."):
        assert expected in output
    assert json.loads(run_command("show", "t", "--json"))["trace"]["messages"] == fields["messages"]
    assert "no trace or decision" in run_command("show", "absent", code=2)


def test_routes_take_repeated_filters_and_name_errors(sqlite_store, tmp_path):
    runs = [
        make_run(f"{v}-{t}", prompt_version=v, user_id=v, metadata={"tenant": t}) for v in ("v1", "v2") for t in "ab"
    ]
    archive_runs(sqlite_store, runs)
    with serve_api({"STREAMPROC_STORE": f"sqlite:///{tmp_path}/store.db"}) as url:

        def get_json(path, expected_status=200, **parameters):
            response = httpx.get(f"{url}/api/{path}", params=parameters, timeout=60)
            assert response.status_code == expected_status, response.text
            return response.json()

        [trace] = get_json("search", where=["user_id=v2", "metadata.tenant=a"])["traces"]
        assert get_json("trace", trace_id=trace["trace_id"])["trace"]["trace_id"] == "v2-a"
        assert [row["slice"] for row in get_json("stats", by="metadata.tenant")["rows"]] == ["a", "b"]
        assert "Nothing stands out" in get_json("explain", baseline="v1", candidate="v2")["summary"]
        assert "unknown key" in str(get_json("search", 400, where="tenant=a"))
        get_json("trace", 404, trace_id="absent")
