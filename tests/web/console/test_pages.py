"""Console tests that need no browser."""

import html
import re
import time
from collections import Counter

import httpx
import pytest

from streamproc import insights
from streamproc.core.contracts.records import format_time
from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from streamproc.store.backends.dynamodb_client import DynamoDBClient
from streamproc.web.console import formatting
from streamproc.web.console.charts import Point, Series, build_bar_chart, build_rate_chart
from streamproc.web.console.rendering import build_url
from tests.support.api import get_page_text, serve_api
from tests.support.sample_history import make_sample_decisions, populate_store
from tests.support.stores import make_decisions, save_decisions
from tests.support.traces import make_decision

PAGES = [build_url(name) for name in ("", "versions", "decisions", "groups", "risk", "review", "calibration")]


@pytest.fixture
def serve_decisions(tmp_path):
    return lambda decisions: serve_api(populate_store(f"sqlite:///{tmp_path}/store.db", decisions))


def test_empty_store_pages_show_hints(serve_decisions):
    with serve_decisions([]) as url:
        texts = [get_page_text(url + page) for page in PAGES]
    hints = [*["No decisions yet"] * 3, "No run groups", "No unjudged trace", "No decisions yet", "No verdicts"]
    assert [hint for hint, text in zip(hints, texts, strict=True) if hint not in text] == []


def test_pages_return_503_when_store_is_unavailable(tmp_path):
    with serve_api({"STREAMPROC_STORE": f"sqlite:///{tmp_path}/missing/store.db"}) as url:
        assert all("The store is unavailable" in get_page_text(url + page, 503) for page in PAGES)


@pytest.mark.parametrize(
    ("target", "status", "message"),
    [
        (build_url("", since="soon"), 400, "is not a time such as"),
        (build_url("", since="1d", until="2d"), 400, "must be earlier"),
        (build_url("", since="24h"), 200, "No traces match these filters"),
        (build_url("decisions", status="GOOD"), 400, "status should be"),
        (build_url("decisions", cursor="zz"), 400, "cursor"),
        (build_url("versions", baseline="v1", candidate="v1"), 200, "are the same version"),
        (build_url("versions", baseline="v1", candidate="v9"), 200, "There are no traces of"),
        (build_url("versions", tolerance="nan"), 400, "tolerance should be"),
        (build_url("versions", tolerance=150), 400, "tolerance should be less than 100"),
        (build_url("trace", id="none"), 404, "No trace or decision is stored"),
        (build_url("trace"), 400, "id is required"),
        (build_url("group", id="none", policy_id="none"), 404, "No run group"),
        (build_url("nowhere"), 404, "no such page"),
        ("/console/static/routes.py", 404, "no such file"),
    ],
)
def test_invalid_url_renders_error_message(api_url, target, status, message):
    assert message in get_page_text(api_url + target, status)


def test_pages_require_read_scope_and_verdict_form_review_scope(tmp_path):
    secrets = {scope: scope * 5 for scope in ("ingest", "read")}
    tokens = ",".join(f"{scope}:{scope}:{secret}" for scope, secret in secrets.items())
    with serve_api(
        populate_store(f"sqlite:///{tmp_path}/store.db", make_sample_decisions()) | {"STREAMPROC_TOKENS": tokens}
    ) as url:
        for page in (*PAGES, build_url("trace", id="v1-0"), build_url("group", id="flaky", policy_id="p")):
            assert httpx.get(url + page).headers["www-authenticate"].startswith("Basic")
            assert httpx.get(url + page, auth=("", secrets["ingest"])).status_code == 403
        queue = httpx.get(url + build_url("review"), auth=("", secrets["read"])).text
    assert "lacks the review scope" in queue
    assert 'class="verdict' not in queue


def test_overview_omits_pass_rate_without_judged_traces(serve_decisions):
    with serve_decisions([make_decision("UNJUDGED")]) as url:
        overview = get_page_text(url)
        assert "Only one prompt version" in get_page_text(url + build_url("versions"))
    assert "Pass rate – No trace is judged yet" in overview
    assert "Gate pass rate by hour, 2026" in overview


def test_overview_never_combines_policies(serve_decisions):
    old = make_decision("FAIL", trace_id="a", prompt_version="v1", timestamp="2026-08-01T10:00:00Z")
    with serve_decisions([old | {"policy_id": "earlier"}, make_decision(trace_id="b", prompt_version="v2")]) as url:
        assert "Pass rate 100%" in get_page_text(url)
        assert "Pass rate 0%" in get_page_text(url + build_url("", policy_id="earlier"))
        assert "streamproc replay" in get_page_text(url + build_url("versions", baseline="v1", candidate="v2"))
        assert get_page_text(url + build_url("decisions")).count("refund window") == 2


def test_pages_render_extreme_timestamps_and_empty_versions(serve_decisions):
    times = ("0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2026-08-04T23:59:59-11:00", "9999-12-31T23:59:59Z")
    decisions = [
        make_decision(trace_id=timestamp, timestamp=timestamp, prompt_version="v" * (n % 2))
        for n, timestamp in enumerate(times)
    ]
    with serve_decisions(decisions) as url:
        for page in PAGES:
            assert len(httpx.get(url + page).raise_for_status().content) < 100_000
        assert "Traces 2 0 unjudged" in get_page_text(url + build_url("", prompt_version="", since="*"))


def make_version_decisions(version, status, hour):
    fields = {"prompt_version": version, "model_version": f"m-{version}", "timestamp": f"2026-08-04T{hour}:00:00Z"}
    return [run | {"run_group_id": f"input-{index}"} for index, run in enumerate(make_decisions(60, status, **fields))]


@pytest.mark.parametrize(
    ("baseline", "candidate", "hour"), [("v9", "v10", 10), ("v9", "v10", 15), ("zeta", "alpha", 15)]
)
def test_versions_page_defaults_to_the_later_version_as_candidate(serve_decisions, baseline, candidate, hour):
    decisions = make_version_decisions(baseline, "PASS", 10) + make_version_decisions(candidate, "FAIL", hour)
    with serve_decisions(decisions) as url:
        text = html.unescape(get_page_text(url + build_url("versions")))
        assert f"NO-GO From '{baseline}' to '{candidate}'" in text
        text = html.unescape(get_page_text(url + build_url("versions", by="model", traffic="paired")))
        assert f"NO-GO From 'm-{baseline}' to 'm-{candidate}', on 60 paired inputs" in text
        assert "input-0 100% 0%" in text


def test_versions_address_keeps_its_pair_and_period(serve_decisions, tmp_path):
    with serve_decisions(make_version_decisions("v1", "PASS", 10) + make_version_decisions("v2", "FAIL", 11)) as url:
        address = httpx.get(url + build_url("versions", since="9999d"), timeout=60, follow_redirects=True).url
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:00Z", address.params["since"])
        populate_store(f"sqlite:///{tmp_path}/store.db", make_version_decisions("v3", "PASS", 12))
        assert "From 'v1' to 'v2'" in html.unescape(get_page_text(address))


def test_overview_shows_drift_banner_on_significant_drop(serve_decisions):
    def make_aged_decision(number, status, days_ago):
        timestamp = format_time(now - days_ago * 86_400)
        return make_decision(status, trace_id=f"{status}{number}", run_group_id="", timestamp=timestamp)

    now = time.time()
    with serve_decisions(
        [*(make_aged_decision(n, "PASS", 3) for n in range(60)), *(make_aged_decision(n, "FAIL", 0) for n in range(60))]
    ) as url:
        assert re.search(r"Drift\. The pass rate of \S+ on \S+ is at least \d\d\.\d points below", get_page_text(url))


def test_trace_page_shows_erasure_notice(serve_decisions, tmp_path):
    with serve_decisions([make_decision(trace_id="gone")]) as url:
        with open_store(StoreSettings(url=f"sqlite:///{tmp_path}/store.db")) as store:
            insights.erase(store, ["gone"])
        text = get_page_text(url + build_url("trace", id="gone"))
    assert "text was erased" in text
    assert "30 days" not in text


def test_list_covers_the_same_hours_as_the_overview(api_url):
    period = {"since": "2026-08-04T01:15", "until": "2026-08-04T02:25"}
    assert "Traces 40 " in get_page_text(api_url + build_url("", period))
    assert "40 decisions" in (text := get_page_text(api_url + build_url("decisions", period)))
    assert text.count("refund window") == 40


def test_unstable_groups_are_those_of_the_selected_version(serve_decisions):
    runs = [("v1", "PASS"), ("v1", "FAIL"), ("v2", "PASS"), ("v2", "PASS"), ("v2", "PASS")]
    decisions = [
        make_decision(status, trace_id=f"t{index}", run_group_id="mixed", prompt_version=version)
        for index, (version, status) in enumerate(runs)
    ]
    with serve_decisions(decisions) as url:
        assert "Unstable 2 runs" in get_page_text(url + build_url("groups", show="unstable", prompt_version="v1"))
        assert "No unstable" in get_page_text(url + build_url("groups", show="unstable", prompt_version="v2"))
        assert "Stable 3 runs" in get_page_text(url + build_url("groups", prompt_version="v2"))


def test_review_returns_to_skipped_traces_after_the_last_page(api_url):
    text = get_page_text(api_url + build_url("review", queue="doubtful", cursor=b"2000".hex()))
    assert ("2 waiting" in text, "v2-59" in text) == (True, True)


def test_gate_failure_takes_a_label_that_changes_no_decision(serve_decisions):
    with serve_decisions([make_decision(trace_id="slow", total_latency_ms=12_000)]) as url:
        statuses = [
            httpx.post(
                f"{url}/api/labels", json={"trace_id": trace_id, "status": status, "reviewer": "Ana"}
            ).status_code
            for trace_id, status in (("slow", "FAIL"), ("slow", "PASS"), ("absent", "PASS"))
        ]
        labels = httpx.get(f"{url}/api/labels", params={"trace_id": "slow"}).json()
        text = get_page_text(url + build_url("trace", id="slow"))
    assert (statuses, [label["status"] for label in labels]) == ([200, 200, 404], ["PASS"])
    assert ("slow Fail" in text, "Ana labelled it: Pass" in text) == (True, True)


def test_dead_letters_page_shows_reasons_and_no_record_text(pipeline):
    headers = {"reason": "invalid_trace", "error": "timestamp is required", "role": "gate"}
    pipeline.producer.send_record("dead-letters", b'{"trace_id": "lost", "x": "secret"}', None, headers=headers)
    pipeline.producer.send_record("dead-letters", b"secret", None, headers={"reason": "not_json"})
    pipeline.producer.flush_and_verify()
    with serve_api(pipeline.commands.env) as url:
        text = get_page_text(url + build_url("dead-letters", reason="invalid_trace"))
    assert ("All 2" in text, "Not JSON 1" in text, "secret" in text) == (True, True, False)
    assert re.search("1 dead letter .* Invalid trace timestamp is required lost gate", text)


def test_missing_point_leaves_gap_in_line():
    points = [Point(1, 0.9, 1), Point(0.5, 0.4, 0.6), None, Point(0, 0, 0.1)]

    chart = build_rate_chart("abcd", [Series("v1", "", points)], formatting.format_percent)

    assert [shape.path for shape in chart.shapes if shape.kind == "line"] == ["M12.5 0.0L37.5 50.0"]
    assert [tooltip.text for tooltip in chart.tooltips[1:3]] == ["b\nv1: 50.0% (40.0% to 60.0%)", "c\nNo data"]


@pytest.mark.parametrize(
    ("lowest", "bottom"), [(1, "90.0%"), (0.86, "85.0%"), (0.61, "60.0%"), (0.19, "0%"), (0, "0%")]
)
def test_rate_axis_starts_below_lowest_bound(lowest, bottom):
    labels = build_rate_chart(["day"], [Series("v1", "", [Point(1, lowest, 1)])], formatting.format_percent).y_labels

    assert (labels[0].text, labels[-1].text) == (bottom, "100%")


@pytest.mark.parametrize("highest", [0, 1, 3, 9, 10, 11, 999, 12_345_678])
def test_bar_axis_covers_maximum(highest):
    chart = build_bar_chart(["day"], [Series("n", "", [Point(highest, highest, highest)])], str)

    assert chart.y_labels[-1].offset == 0
    assert float(chart.y_labels[-1].text) >= highest


def test_format_percent_never_rounds_to_0_or_100():
    formatted = [formatting.format_percent(fraction) for fraction in (None, 0, 0.0001, 0.738, 0.9999, 1)]
    assert formatted == ["–", "0%", "<0.1%", "73.8%", ">99.9%", "100%"]


@pytest.mark.parametrize("store", ["dynamodb"], indirect=True)
def test_dynamodb_request_count_is_independent_of_decision_count(store, clock, namespace, monkeypatch):
    operations, call = [], DynamoDBClient.call_operation
    monkeypatch.setattr(
        DynamoDBClient, "call_operation", lambda self, name, *rest: operations.append(name) or call(self, name, *rest)
    )
    clock.now = time.time()
    kinds = [make_decision(status, prompt_version=status) for status in ("PASS", "REVIEW")]

    def count_requests_after_saving(numbers):
        save_decisions(store, [kinds[n % 2] | {"trace_id": f"t{n}", "run_group_id": f"g{n // 2}"} for n in numbers])
        operations.clear()
        for page in PAGES:
            get_page_text(url + page)
        return Counter(operations)

    with serve_api({"STREAMPROC_STORE": f"dynamodb://{namespace}decisions"}) as url:
        small_store_counts, large_store_counts = (
            count_requests_after_saving(range(210)),
            count_requests_after_saving(range(210, 1050)),
        )
    assert small_store_counts == large_store_counts
    assert small_store_counts.keys() == {"query"}
