"""The store role against a throttled table, and with a worker that resumes after its partition was reassigned."""

import time
from contextlib import closing
from types import SimpleNamespace

import orjson
import pytest

from streamproc.pipeline.store import StoreSink
from streamproc.store import open_store
from tests.support.pipeline import Pipeline, read_metric
from tests.support.polling import wait_until
from tests.support.stores import make_decisions
from tests.support.throttled_dynamodb import ThrottledDynamoDB
from tests.support.traces import make_decision

pytestmark = pytest.mark.apache_kafka


def test_throttled_table_gets_each_item_once_and_offsets_advance(commands, kafka, namespace, dynamodb):
    decisions = make_decisions(900, "UNJUDGED") + make_decisions(100, run_group_id="g")
    with ThrottledDynamoDB(dynamodb, writes_per_s=100) as table:
        env = {"STREAMPROC_STORE": f"dynamodb://{namespace}decisions", "AWS_ENDPOINT_URL_DYNAMODB": table.url}
        with Pipeline(commands, kafka, namespace, **env) as pipeline:
            table.write_counts.clear()  # `setup` wrote the pseudonym key
            pipeline.send_records(decisions, "decisions")
            worker, committed_counts = pipeline.start_worker("store"), set()

            def has_committed(count):
                committed_counts.add(pipeline.get_committed_count("store", "decisions"))
                return max(committed_counts) >= count

            wait_until(lambda: has_committed(1) and table.write_counts.total() > 300, "the first writes")
            table.writes_per_s = 0  # other workers take all of the capacity
            wait_until(lambda: read_metric(worker, "streamproc_store_failures_total"), "a reported outage")
            table.writes_per_s = 100
            wait_until(lambda: has_committed(len(decisions)), "all offsets")

    assert len(committed_counts - {0}) >= 4
    assert table.write_counts.total() == len(table.write_counts) == 1100  # each verdict has a run pointer


def test_rollups_are_coalesced_and_not_committed_before_they_are_written(commands, kafka, namespace, dynamodb):
    names = {"policy_id": "p", "prompt_version": "v", "model_version": "m", "hour": "2026-08-04T10:00:00Z"}
    names |= {"writer": "w", "updated_at": "2026-08-04T10:00:00.000Z"}
    with ThrottledDynamoDB(dynamodb) as table:
        env = {"STREAMPROC_STORE": f"dynamodb://{namespace}decisions", "AWS_ENDPOINT_URL_DYNAMODB": table.url}
        with Pipeline(commands, kafka, namespace, **env) as pipeline:
            pipeline.start_worker("store")
            for sequence in range(1, 16):
                pipeline.send_records([names | {"sequence": sequence, "totals": {"traces": sequence}}], "rollups", "k")
                time.sleep(0.1)
                committed_count = pipeline.get_committed_count("store", "rollups")
                assert committed_count <= 1 or table.write_units["writers"] > 1
            wait_until(lambda: pipeline.is_drained("store", "rollups"), "the commit")
            assert table.write_units["writers"] <= 4
            assert orjson.loads(commands.run("stats", "--json").stdout)["rows"][0]["traces"] == 15


@pytest.mark.parametrize("backend", ["sqlite", "dynamodb"])
def test_resumed_worker_does_not_restore_earlier_verdict(commands, kafka, namespace, dynamodb, monkeypatch, backend):
    monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", dynamodb)
    env = {"STREAMPROC_STORE": f"dynamodb://{namespace}decisions", "AWS_ENDPOINT_URL_DYNAMODB": dynamodb}
    with Pipeline(commands, kafka, namespace, **(env if backend == "dynamodb" else {})) as pipeline:
        earlier = make_decision("PASS", trace_id="t")
        # The totals follow the order of the topic, even if the judges' clocks disagree with it.
        later = earlier | {"overall_status": "FAIL", "eval_timestamp": "2020-01-01T00:00:00.000Z"}
        for decision in (earlier, later):
            pipeline.send_records([decision], "decisions")
            time.sleep(0.002)  # distinct broker timestamps
        first, second = pipeline.read_records("decisions")
        context = SimpleNamespace(name="store", settings=pipeline.settings, cluster=pipeline.cluster, producer=None)

        with closing(StoreSink(context)) as sink, open_store(pipeline.settings.store) as store:
            for record, expected in ((first, earlier), (second, later), (first, later)):
                for write in sink.plan_writes([record]):
                    write()
                assert store.decisions.get_history("t") == [expected]
