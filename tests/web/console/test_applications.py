"""The application filter of the console, the routes and the analyst's tools."""

import re

import httpx
import orjson

from streamproc.analyst.tools import call_tool
from streamproc.evaluation.lost_runs import build_lost_notice
from streamproc.settings import load_settings
from tests.support.api import serve_api
from tests.support.stores import make_decisions, save_aggregates, save_decisions, sqlite_store
from tests.support.traces import NOW

__all__ = ["sqlite_store"]


def test_queries_filter_by_application_and_show_lost_runs(sqlite_store, clock, tmp_path):
    clock.now = 4e9  # the API uses the real clock, for which nothing may have expired
    save_decisions(
        sqlite_store, make_decisions(9, application="shop") + make_decisions(2, "FAIL", application="<help>")
    )
    policies = load_settings({}).policy.load_policies()
    records = [orjson.dumps({"application": name}) for name in ("<help>", "only-lost")]
    save_aggregates(sqlite_store, [build_lost_notice(record, policies, NOW, 0) for record in records])

    with serve_api({"STREAMPROC_STORE": f"sqlite:///{tmp_path}/store.db"}) as url:

        def get_response(path, **parameters):
            return httpx.get(url + path, params=parameters, timeout=60).raise_for_status()

        default_page, help_page = get_response("/").text, get_response("/", application="<help>").text
        lost_page = get_response("/", application="only-lost").text
        decisions_page = get_response("/console/decisions", application="<help>").text
        rows = get_response("/api/stats", application="shop", pass_k=True).json()["rows"]

    assert re.search(r'value="shop" selected', default_page)
    assert ("100.0%" in default_page, "Lost runs" in default_page) == (True, False)
    assert ("Lost runs: 1." in help_page, "Lost runs: 1." in lost_page, "<help>" in help_page) == (True, True, False)
    assert ("v1.0-FAIL-0" in decisions_page, "v1.0-PASS-0" in decisions_page) == (True, False)
    assert [(row["traces"], row["pass_k"]) for row in rows] == [(9, {})]
    result = call_tool(sqlite_store, "get_pass_rates", {"application": "<help>", "by": "policy"})
    assert [(row["application"], row["traces"], row["lost"]) for row in result["rows"]] == [("<help>", 2, 1)]
