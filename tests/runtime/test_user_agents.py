"""The examples of docs/guides/agents.md, and `streamproc worker MODULE:AGENT`."""

import asyncio
import random
import shutil
import signal
import sys
import threading
from collections import Counter
from contextlib import contextmanager

import faust
import orjson
import pytest

from streamproc import StreamprocError, get_topics
from streamproc.pipeline.roles import load_agents
from tests.support.docs import read_code_blocks
from tests.support.offsets import PARTITIONS
from tests.support.pipeline import read_log_entries, read_metric
from tests.support.processes import Process
from tests.support.services import ROOT
from tests.support.traces import make_trace

EXAMPLES = ROOT / "examples"
COUNTER = "status_counter:count_statuses"


@contextmanager
def produce_decisions(pipeline):
    """Produce continuously, and yield the counts by partition and status."""
    counts, stop_event, rng = Counter(), threading.Event(), random.Random(1)

    def produce_until_stopped():
        while not stop_event.wait(0.005):
            partition, status = rng.randrange(PARTITIONS), rng.choice(["PASS", "FAIL", "REVIEW"])
            pipeline.producer.send_record("decisions", orjson.dumps({"overall_status": status}), partition=partition)
            counts[partition, status] += 1

    thread = threading.Thread(target=produce_until_stopped)
    thread.start()
    try:
        yield counts
    finally:
        stop_event.set()
        thread.join()
    pipeline.producer.flush_and_verify()


def wait_for_checkpoint(pipeline, worker, partition_count):
    """Wait until `worker` has that many partitions, and all records produced so far are committed."""

    def count_partitions():
        assignments = [entry["partitions"] for entry in read_log_entries(worker) if entry["message"] == "assigned"]
        return len(assignments[-1])

    worker.wait_until(lambda: count_partitions() == partition_count, f"{partition_count} partitions")
    written_count = pipeline.get_written_count("decisions")
    worker.wait_until(lambda: pipeline.get_committed_count("count-statuses", "decisions") >= written_count, "a commit")


def wait_for_more_records(worker):
    record_count = read_metric(worker, "streamproc_records_total")
    worker.wait_until(lambda: read_metric(worker, "streamproc_records_total") > record_count, "more records")


@pytest.mark.apache_kafka
def test_table_counts_exactly_through_kill_rebalance_and_freeze(pipeline):
    shutil.copy(EXAMPLES / "status_counter.py", pipeline.commands.directory)
    data_directory = pipeline.commands.directory / "reused"
    with produce_decisions(pipeline) as expected_counts:
        killed = pipeline.start_worker(COUNTER, STREAMPROC_DATA_DIR=data_directory)
        wait_for_checkpoint(pipeline, killed, 4)
        wait_for_more_records(killed)
        killed.kill()

        survivor = pipeline.start_worker(COUNTER, STREAMPROC_DATA_DIR=data_directory)
        frozen = pipeline.start_worker(COUNTER)
        wait_for_checkpoint(pipeline, frozen, 2)
        wait_for_checkpoint(pipeline, survivor, 2)

        wait_for_more_records(frozen)
        frozen.send_signal(signal.SIGSTOP)
        wait_for_checkpoint(pipeline, survivor, 4)
        assert survivor.stop() == 0  # nothing would now overwrite a stale count from the frozen worker
    pipeline.send_records([b"not JSON"], "decisions")
    frozen.send_signal(signal.SIGCONT)
    frozen.wait_until(lambda: read_metric(frozen, "streamproc_role_restarts_total"), "the zombie to be fenced")
    wait_for_checkpoint(pipeline, frozen, 4)
    assert frozen.stop() == 0

    changelog = pipeline.read_records("count-statuses-changelog")
    assert {
        (record.partition(), orjson.loads(record.key())): int(record.value()) for record in changelog
    } == expected_counts
    assert str(sorted(expected_counts.items())) in frozen.output
    assert [dict(record.headers())["role"] for record in pipeline.read_records("dead-letters")] == [b"count-statuses"]


@pytest.mark.apache_kafka
def test_ordinary_faust_app_reads_compressed_decisions(pipeline, tmp_path):
    pipeline.send_records(make_trace(trace_id=f"t{index}", final_response="") for index in range(50))
    pipeline.start_worker("gate")

    command = [sys.executable, EXAMPLES / "faust_app.py", "worker", "--without-web"]
    with Process(command, tmp_path / "faust.log", pipeline.commands.env, tmp_path) as app:
        app.wait_until(lambda: all(f"FAIL 't{index}'" in app.output for index in range(50)), "all 50 failures")


@pytest.mark.apache_kafka
def test_missing_source_topic_stops_the_worker(pipeline):
    source = "import streamproc\n@streamproc.agent('orders')\nasync def read_orders(batches): pass"
    (pipeline.commands.directory / "shop.py").write_text(source)

    result = pipeline.commands.run("worker", "shop:read_orders", check=False)

    assert (result.returncode, "orders; create them" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import missing_module", "cannot import user_module:target: ModuleNotFoundError"),
        ("async def target(batches): pass", "is not an agent"),
        ("@agent\nasync def target(batches): pass", "one or more topic names"),
        ("@agent('decisions')\ndef target(batches): pass", "async def"),
        ("@agent('decisions', name='store')\nasync def target(batches): pass", "reserved"),
        ("@agent('decisions', name='../up')\nasync def target(batches): pass", "must match"),
        ("@agent('decisions', table=True)\nasync def target(batches): pass", "table must be"),
        ("@agent('decisions')\nasync def target(batches): pass\nother = target", "2 agents are named 'target'"),
    ],
)
def test_invalid_agent_is_rejected(tmp_path, monkeypatch, source, message):
    (tmp_path / "user_module.py").write_text(f"from streamproc import agent\n{source}")
    monkeypatch.syspath_prepend(tmp_path)

    try:
        with pytest.raises(StreamprocError, match=message):
            load_agents(["user_module:target", "user_module:other"], None)
    finally:
        sys.modules.pop("user_module", None)


def test_guide_quotes_the_examples():
    counter_block, faust_block = read_code_blocks("guides/agents.md", "python")

    assert counter_block in (EXAMPLES / "status_counter.py").read_text()
    assert faust_block in (EXAMPLES / "faust_app.py").read_text()


def test_get_topics_returns_public_topics_with_namespace_and_codec():
    async def get_topics_on_event_loop():
        return get_topics(faust.App("test"), {"STREAMPROC_NAMESPACE": "evals."})

    topics = asyncio.run(get_topics_on_event_loop())

    assert {topic.get_topic_name(): topic.schema.value_serializer for topic in topics.values()} == {
        **{f"evals.{name}": "json" for name in ("decisions", "judge-jobs", "rollups", "run-groups")},
        **{f"evals.{name}": "raw" for name in ("dead-letters", "feedback", "otlp-spans", "raw-traces")},
    }
