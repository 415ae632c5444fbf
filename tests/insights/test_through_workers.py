"""Reviews and quality metrics with real `groups` and `store` workers."""

import os
import signal
import subprocess
import sys
import time

import pytest

from streamproc import insights
from streamproc.core.contracts.records import format_time
from streamproc.store import open_store
from tests.support.pipeline import Pipeline, read_metric
from tests.support.stores import make_decisions, save_decisions

pytestmark = pytest.mark.apache_kafka

CRASH_AFTER_CLAIM = """
import os, signal
from streamproc import insights
from streamproc.settings import load_settings
from streamproc.store import open_store

verdict = insights.Verdict(status="FAIL", reviewer="Ben")
store = open_store(load_settings().store)
insights.submit_review(store, lambda *_: os.kill(os.getpid(), signal.SIGKILL), "t-1", verdict)
"""


def test_reviews_update_totals_once_despite_duplicates_crash_and_expired_state(
    commands, kafka, dynamodb, namespace, monkeypatch
):
    monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", dynamodb)
    pipeline = Pipeline(commands, kafka, namespace, STREAMPROC_STORE=f"dynamodb://{namespace}decisions")
    now = format_time(time.time())

    def publish_twice(value, key):
        pipeline.send_records([value, value], "decisions", key)
        return True

    def wait_for_counts(group, total):
        def read_counts():
            [row] = insights.stats(store, by="policy").rows
            run_group = store.aggregates.get_run_group("g", row.policy_id) or {}
            return run_group.get("status_counts"), {status: n for status, n in row.status_counts.items() if n}

        worker.wait_until(lambda: read_counts() == (group, total), f"the counts {group} and {total}")

    with pipeline, open_store(pipeline.settings.store) as store:
        # Counted in the store and unknown to the workers, as a trace is days later.
        save_decisions(store, make_decisions(1, "REVIEW", "old", timestamp=format_time(time.time() - 5 * 86_400)))
        pipeline.send_records(make_decisions(3, "REVIEW", "t", run_group_id="g", timestamp=now), "decisions", "g")
        worker = pipeline.start_worker("groups", "store")
        wait_for_counts({"REVIEW": 3}, {"REVIEW": 4})

        for trace_id in ("t-0", "old-0"):
            assert insights.submit_review(
                store, publish_twice, trace_id, insights.Verdict(status="PASS", reviewer="Ana")
            )
        wait_for_counts({"PASS": 1, "REVIEW": 2}, {"PASS": 2, "REVIEW": 2})

        worker.kill()
        process = subprocess.run([sys.executable, "-c", CRASH_AFTER_CLAIM], env=os.environ | commands.env)
        assert process.returncode == -signal.SIGKILL
        pipeline.send_records(make_decisions(3, "REVIEW", "t", run_group_id="g", timestamp=now), "decisions", "g")
        worker = pipeline.start_worker("groups", "store")
        wait_for_counts({"PASS": 1, "FAIL": 1, "REVIEW": 1}, {"PASS": 2, "FAIL": 1, "REVIEW": 1})

        worker.wait_until(
            lambda: read_metric(worker, "streamproc_gate_pass_rate", prompt_version="v1.0") == 1, "gauges"
        )
        assert read_metric(worker, "streamproc_recovered_reviews_total") == 1
        assert [decision.trace_id for decision in insights.review_queue(store).decisions] == ["t-2"]
        assert store.reviews.list_unpublished_reviews() == []
        store.teardown()
