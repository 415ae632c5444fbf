"""Feedback by HTTP, topic and client through real workers, and judging on demand."""

import httpx
import pytest

from streamproc.annotations.erasure import erase_subjects
from streamproc.client import Client
from streamproc.pipeline.on_demand import reserve_on_demand_cost
from streamproc.store import open_store
from tests.support.api import serve_api
from tests.support.archives import dump_all_files
from tests.support.bedrock_stub import BedrockStub, make_scores
from tests.support.pipeline import Pipeline
from tests.support.polling import wait_until
from tests.support.traces import make_trace


@pytest.mark.apache_kafka
def test_unsampled_traces_get_feedback_and_on_demand_verdicts_outside_the_totals(commands, kafka, namespace):
    judge = BedrockStub(respond=lambda body: make_scores(body, 0.1) | {"reasoning": "It invents a zebra."})
    # The on-demand share, $0.015, is between the estimated costs of the short trace and the long one.
    env = {"STREAMPROC_ARCHIVE_FLUSH_S": "0.2", "STREAMPROC_JUDGE_DAILY_BUDGET_USD": "0.3"}
    with (
        judge,
        Pipeline(commands, kafka, namespace, AWS_ENDPOINT_URL_BEDROCK_RUNTIME=judge.url, **env) as pipeline,
        serve_api(commands.env) as url,
        httpx.Client(base_url=url, timeout=60) as api,
        open_store(pipeline.settings.store) as store,
    ):
        with Client.http(url) as http_client, Client.kafka(commands.env) as kafka_client:
            http_client.send_feedback("short", False, comment="Mail bob@example.com", user_id=7)
            http_client.send_feedback("short", 5)
            kafka_client.send_feedback("long", "down")
            assert http_client.flush()
            assert kafka_client.flush()
            assert (http_client.counts.sent, http_client.counts.rejected, kafka_client.counts.sent) == (1, 1, 1)
        response = api.post("/feedback", json=[{"trace_id": "liked", "value": 1}] * 2 + [{"value": 1}])
        assert (response.status_code, response.json()["results"][2]["error"]) == (207, "trace_id: is required")
        pipeline.send_records([{"trace_id": "liked", "value": "sideways"}], "feedback")
        pipeline.send_records(
            [
                make_trace(trace_id="short", user_id="author"),
                make_trace(trace_id="long", final_response="A long answer. " * 20_000),
                make_trace(trace_id="liked"),
            ]
        )
        pipeline.start_worker("gate", "judge", "groups", "store", "archive")

        def get_complete_row():
            row = next(iter(api.get("/api/stats").json()["rows"]), {})
            counts = row.get("feedback") or {}
            return (row.get("traces"), counts.get("positive"), counts.get("negative")) == (3, 1, 2) and row

        row = wait_until(get_complete_row, "three traces with feedback")
        wait_until(lambda: len(api.get("/api/review-queue?queue=feedback").json()["decisions"]) == 2, "the queue")
        assert len(pipeline.wait_for_records("dead-letters", 1)) == 1
        assert api.get("/api/trace?trace_id=short").json()["feedback"][0]["comment"] == "Mail [EMAIL_1]"

        def request_verdict(trace_id):
            return api.post("/api/on-demand-jobs", json={"trace_id": trace_id, "policy_id": row["policy_id"]})

        def get_result(trace_id):
            return store.decisions.get_current_decision(trace_id, row["policy_id"]).get("on_demand")

        assert "negative feedback" in request_verdict("liked").json()["error"]
        assert [request_verdict(trace_id).status_code for trace_id in ("short", "short", "long")] == [202] * 3
        wait_until(lambda: get_result("short") and get_result("long"), "both results")
        assert (get_result("short")["status"], get_result("long")["reasons"]) == ("FAIL", ["budget_spent"])
        assert judge.stats["calls"] == get_result("short")["judge_result"]["judge"]["calls"]

        pipeline.send_records([make_trace(trace_id="last")])
        pipeline.wait_for_records("decisions", 7)
        wait_until(lambda: pipeline.read_total("traces") == 4, "the totals")
        assert (pipeline.read_total("status:UNJUDGED"), pipeline.read_total("judged_weight")) == (4, 0)

        archive_url = pipeline.settings.store.archive_url
        wait_until(lambda: b"zebra" in dump_all_files(archive_url), "the archive to have the result")
        erase_subjects(store, user_ids=["author"])
        assert get_result("short")["judge_result"] is None
        detail = api.get("/api/trace?trace_id=short").text
        assert "zebra" not in detail
        assert "Mail" not in detail


def test_on_demand_spend_is_limited_to_its_share_of_each_day():
    table = {}
    reservations = [reserve_on_demand_cost(table, 0, 0.2, 10, now_s) for now_s in (0, 1, 2, 86_400)]
    assert reservations == [True, True, False, True]
