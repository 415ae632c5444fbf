"""The pages that read the archive."""

import html
import re

import httpx
import orjson
import pytest

from streamproc.web.console.rendering import build_url
from streamproc.web.console.trace_view import build_span_views
from tests.support.api import get_page_text, serve_api
from tests.support.processes import Commands
from tests.support.sample_history import MARKUP
from tests.support.traces import make_trace

FAILING_SENTENCE = "Orders can be refunded within 90 days."
PASSAGES = [
    *(f"Gift cards of series {index} never expire." for index in range(9)),
    "Orders can be refunded within 30 days.",
]


def make_refund_trace(trace_id, passages=PASSAGES, **fields):
    chunks = [{"chunk_id": f"c{index}", "content": text, "score": 0.9} for index, text in enumerate(passages)]
    defaults = {
        "retrieval_snapshots": [{"vector_store_id": "help", "query": "refund", "chunks": chunks}],
        "final_response": PASSAGES[-1],
        "run_group_id": "",
    }
    return make_trace(trace_id=trace_id, **defaults | fields)


def make_traces():
    shared = {"session_id": "chat", "user_id": "ana@example.com", "run_group_id": "refund"}
    yield make_refund_trace(
        "wrong",
        final_response="Gift cards never expire. " * 200 + FAILING_SENTENCE,
        reference="Thirty days.",
        messages=[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Can I get a refund?"}],
        tool_call_traces=[{"name": "lookup", "latency_ms": 5, "timed_out": False, "error": "connection refused"}],
        spans=[{"span_id": "a", "name": "plan", "duration_ms": 40, "status": "FAILURE"}],
        timestamp="2026-08-04T10:00:00Z",
        **shared,
    )
    yield make_refund_trace(
        "slow",
        total_latency_ms=12_000,
        final_response="One moment.",
        timestamp="2026-08-04T10:01:00Z",
        messages=[{"role": "system", "content": "Be brief." * 120}],
        **shared,
    )
    yield make_refund_trace("long", [text + " More terms." * 200 for text in PASSAGES], metadata={"tenant": "acme"})
    yield make_refund_trace(
        "markup",
        [MARKUP],
        final_response=MARKUP,
        session_id=MARKUP,
        metadata={MARKUP: MARKUP, "tenant": MARKUP},
        messages=[{"role": MARKUP, "content": MARKUP}],
        tool_call_traces=[{"name": MARKUP, "latency_ms": 5, "timed_out": False, "input": MARKUP, "error": MARKUP}],
        spans=[{"span_id": "a", "name": MARKUP, "kind": MARKUP}],
    )

    for index in range(240):
        version, tenant = f"v{index % 2}", ("north", "south", "west")[index // 2 % 3]
        fields = {"final_response": FAILING_SENTENCE} if (version, tenant) == ("v1", "south") else {}
        yield make_refund_trace(
            f"shop{index}", application="shop", prompt_version=version, metadata={"tenant": tenant}, **fields
        )


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")
    (directory / "traces.jsonl").write_bytes(b"\n".join(map(orjson.dumps, make_traces())))
    variables = {"STREAMPROC_STORE": f"sqlite:///{directory}/store.db"}
    with Commands(directory) as commands:
        commands.env |= variables
        commands.run("evaluate", "--judge", "local", "--save", str(directory / "traces.jsonl"))
    return variables


@pytest.fixture(scope="module")
def url(environment):
    with serve_api(environment) as api_url:
        yield api_url


def test_trace_page_shows_the_whole_trace(url):
    text = get_page_text(url + build_url("trace", id="wrong"))
    expected = ["System Be brief.", "Error connection refused", "Thirty days.", "plan Error", *PASSAGES]
    assert [part for part in expected if part not in text] == []
    marked = re.findall("<mark[^>]*>(.*?)</mark>", httpx.get(url + build_url("trace", id="wrong")).text)
    assert marked == [FAILING_SENTENCE]
    assert "Answer One moment." in get_page_text(url + build_url("trace", id="slow"))


@pytest.mark.parametrize(
    ("parameters", "expected_ids"),
    [
        ({"q": "ONE MOMENT"}, ["slow"]),
        ({"q": "refunded", "where": "metadata.tenant=acme"}, ["long"]),
        ({"q": " chat "}, ["wrong", "slow"]),
        ({"q": "ana@example.com"}, ["slow", "wrong"]),
        ({"where": ["session_id=chat", "failed_tool=lookup"], "status": "FAIL"}, ["wrong"]),
        ({"where": "session_id=chat", "since": "2026-08-04T11:00"}, []),
    ],
)
def test_search_finds_traces_by_words_ids_and_filters(url, parameters, expected_ids):
    page = httpx.get(url + build_url("search", parameters), follow_redirects=True, timeout=60).raise_for_status()
    assert re.findall(r"/console/trace\?id=(\w+)", page.text) == expected_ids


def test_long_system_prompt_starts_collapsed(url):
    page = httpx.get(url + build_url("trace", id="slow")).text
    assert re.search("<details><summary>1,080 characters</summary><p[^>]*>Be brief", page)


def test_run_group_page_shows_every_answer(url):
    policy_id = httpx.get(f"{url}/traces/wrong").json()["policy_id"]
    text = get_page_text(url + build_url("group", id="refund", policy_id=policy_id))
    assert (FAILING_SENTENCE in text, "One moment." in text, "[cut]" in text) == (True, True, False)


@pytest.mark.parametrize(
    "target", [build_url("trace", id="markup"), build_url("session", id=MARKUP), build_url("search", q="<b>")]
)
def test_archived_text_is_escaped(url, target):
    page = httpx.get(url + target, timeout=60).raise_for_status().text
    assert "<b>{{ 7*7 }}</b>" in html.unescape(page)
    assert not re.search("<b>|<img src=x|\x1b|\u202e", page)


def test_pages_without_an_archive_name_the_setting(environment):
    with serve_api(environment | {"STREAMPROC_ARCHIVE": "off"}) as url:
        targets = [build_url("search", q="refund"), build_url("session", id="chat"), build_url("trace", id="slow")]
        targets += [build_url("slices"), build_url("explain")]
        assert [target for target in targets if "set STREAMPROC_ARCHIVE" not in get_page_text(url + target)] == []
        short_excerpt, long_excerpt = (get_page_text(url + build_url("search", q=name)) for name in ("wrong", "long"))
    assert [part for part in (*PASSAGES, "Thirty days.", "is truncated") if part not in short_excerpt] == []
    assert re.search(r"The judge read \d more passages", long_excerpt)


def test_slices_and_explanation_name_the_tenant_that_regressed(url):
    slices_text = get_page_text(url + build_url("slices", application="shop", where="metadata.tenant=south"))
    assert ("south 50.0%" in slices_text, "north" in slices_text) == (True, False)
    text = get_page_text(url + build_url("explain", application="shop", baseline="v0", candidate="v1"))
    assert re.search("Examples metadata.tenant = south Pass rate 100% 0% −33.3 shop", text)


def test_timeline_orders_spans_by_parent_and_survives_cycles():
    links = [("child", "root", 5), ("root", None, 10), ("x", "y", 20), ("y", "x", 30), ("orphan", "absent", 40)]
    spans = [{"span_id": name, "name": name, "parent_id": parent, "start_ms": start} for name, parent, start in links]
    views = build_span_views(spans)
    assert [(view.name, view.depth) for view in views] == [("root", 0), ("child", 1), ("orphan", 0), ("x", 0), ("y", 1)]
