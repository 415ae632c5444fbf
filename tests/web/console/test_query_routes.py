import re

import httpx
import pytest

from tests.support.api import serve_api
from tests.support.sample_history import make_sample_decisions, populate_store
from tests.support.services import ROOT


def get_json(url, route, **parameters):
    return httpx.get(f"{url}/api/{route}", params=parameters, timeout=60).raise_for_status().json()


def test_statistics_routes_return_sample_rates(api_url):
    rows = get_json(api_url, "stats", by="prompt")["rows"]
    assert [(row["prompt_version"], row["traces"], row["gate_failures"]) for row in rows] == [
        ("v1", 60, {}),
        ("v2", 62, {"LATENCY_SLA": 1}),
    ]
    [line] = get_json(api_url, "timeline", prompt_version="v1", since="2026-08-04T04:00:00Z")["lines"]
    assert [point["pass_rate"]["value"] for point in line["points"]] == [1, 0.4]
    assert get_json(api_url, "compare", baseline="v1", candidate="v2")["outcome"] == "NO-GO"
    assert get_json(api_url, "compare", baseline="v1", candidate="v2", tolerance=0.95)["outcome"] == "GO"
    assert get_json(api_url, "calibration")["pairs"] == 0
    assert get_json(api_url, "drift") == {"applications": [], "versions": []}


def test_decision_list_paginates_without_duplicates(api_url):
    trace_ids, page = [], {"next_cursor": ""}
    while page["next_cursor"] is not None:
        page = get_json(api_url, "decisions", status="FAIL", limit=20, cursor=page["next_cursor"])
        trace_ids += [decision["trace_id"] for decision in page["decisions"]]
    assert len(trace_ids) == len(set(trace_ids)) == 47


def test_high_variance_list_matches_doubtful_queue(api_url):
    assert get_json(api_url, "high-variance") == get_json(api_url, "review-queue", queue="doubtful")
    assert len(get_json(api_url, "high-variance")["decisions"]) == 2


def test_run_group_route_returns_its_runs(api_url):
    [group] = get_json(api_url, "run-groups")["groups"]
    runs = get_json(api_url, "run-group", run_group_id="flaky", policy_id=group["policy_id"])["runs"]
    assert {run["trace_id"] for run in runs} == {"v1-53", "v1-54"}


def test_history_route_returns_current_decision(api_url):
    assert get_json(api_url, "history", trace_id="slow")["current"] == [httpx.get(f"{api_url}/traces/slow").json()]


@pytest.mark.parametrize(
    ("target", "status", "message"),
    [
        ("stats?promt_version=v1", 400, "query.promt_version"),
        ("stats?since=soon", 400, "is not a time such as"),
        ("stats?since=1d&until=2d", 400, "since must be earlier"),
        ("decisions?limit=1001", 400, "query.limit"),
        ("compare?baseline=v1&candidate=v2&tolerance=2", 400, "query.tolerance"),
        ("history?trace_id=none", 404, "no decision is stored"),
    ],
)
def test_invalid_query_returns_its_cause(api_url, target, status, message):
    response = httpx.get(f"{api_url}/api/{target}")
    assert response.status_code == status
    assert message in response.text


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"reviewer": " "}, 400, "reviewer is required"),
        ({"status": "REVIEW"}, 400, "body.status"),
        ({"note": "x" * 1501}, 400, "body.note"),
        ({"trace_id": "slow"}, 400, "only the judge's verdicts"),
        ({"trace_id": "none"}, 404, "no decision is stored"),
        ({"content_hash": "stale"}, 409, "evaluated again"),
    ],
)
def test_invalid_review_is_rejected_without_write(api_url, change, status, message):
    response = httpx.post(
        f"{api_url}/api/reviews", json={"trace_id": "v2-59", "status": "PASS", "reviewer": "a"} | change
    )
    assert response.status_code == status
    assert message in response.text
    assert get_json(api_url, "history", trace_id="v2-59")["earlier"] == []


def test_api_routes_are_documented_and_require_their_scope(tmp_path):
    secrets = {scope: scope * 5 for scope in ("read", "review")}
    tokens = ",".join(f"{scope}:{scope}:{secret}" for scope, secret in secrets.items())
    with serve_api(
        populate_store(f"sqlite:///{tmp_path}/store.db", make_sample_decisions()) | {"STREAMPROC_TOKENS": tokens}
    ) as url:
        paths = httpx.get(f"{url}/openapi.json", auth=("", secrets["read"])).json()["paths"]
        routes = {(method.upper(), path) for path in paths if path.startswith("/api/") for method in paths[path]}
        for method, path in routes:
            wrong_secret = secrets["review" if method == "GET" else "read"]
            assert httpx.request(method, url + path).status_code == 401
            assert httpx.request(method, url + path, auth=("", wrong_secret)).status_code == 403

        verdict = {"trace_id": "v2-59", "status": "PASS", "reviewer": "someone else"}
        response = httpx.post(f"{url}/api/reviews", json=verdict, auth=("", secrets["review"]), timeout=60)
    assert (response.status_code, response.json()["reviewer"]) == (202, "review")
    assert "30 days" not in response.text
    assert routes == set(re.findall(r"\| `(GET|POST) (/api/[\w-]+)`", (ROOT / "docs/guides/console.md").read_text()))
