"""Faults of records, topics, local state and agents, under a real worker."""

import logging
import threading
import time
from contextlib import closing, contextmanager

import orjson
import pytest
from prometheus_client import REGISTRY

import streamproc
from streamproc.kafka.topic_reader import TopicReader
from streamproc.pipeline import worker as worker_module
from streamproc.pipeline.worker import Worker
from tests.support.faults import LOG_LINE, corrupt_state_files, recreate_topic, send_compressed
from tests.support.pipeline import read_log_entries
from tests.support.polling import wait_until
from tests.support.traces import make_decision, make_trace

pytestmark = pytest.mark.apache_kafka


@pytest.fixture
def run_agents(pipeline, monkeypatch):
    @contextmanager
    def run_worker(*agents):
        monkeypatch.setattr(worker_module, "load_agents", lambda *_: agents)
        worker = Worker(pipeline.settings, [])
        worker.start()
        try:
            yield worker
        finally:
            worker.stop()
            for thread in worker._threads:
                thread.join(30)

    return run_worker


def make_traces(prefix, count):
    return [make_trace(trace_id=f"{prefix}{index}") for index in range(count)]


def read_trace_ids(pipeline):
    return {decision["trace_id"] for decision in pipeline.read_values("decisions")}


@pytest.mark.parametrize("topic_codec", ["lz4", "producer"])
def test_zstd_record_of_110_megabytes_becomes_a_dead_letter(pipeline, topic_codec):
    pipeline.set_topic_config("raw-traces", "compression.type", topic_codec)
    before, after = map(orjson.dumps, make_traces("t", 2))
    send_compressed(pipeline.cluster, "raw-traces", [before, LOG_LINE.encode() * 2_750_000, after], partition=0)

    worker = pipeline.start_worker("gate")

    wait_until(lambda: pipeline.is_drained("gate", "raw-traces"), "the commit", 30)
    assert read_trace_ids(pipeline) == {"t0", "t1"}
    headers = [dict(record.headers()) for record in pipeline.read_records("dead-letters")]
    assert [(header["reason"], header["source_offset"]) for header in headers] == [(b"too_large", b"1")]
    assert ("truncated_from_bytes" in headers[0]) == (topic_codec == "lz4")  # otherwise it cannot be decompressed
    assert "going back to the last commit" not in worker.output
    if topic_codec != "lz4":
        with closing(TopicReader(pipeline.cluster, "raw-traces")) as reader:
            assert [record.value() for batch in reader.read_batches() for record in batch] == [before, after]
        assert "skipped 1 record of" in pipeline.commands.run("replay", "--since", "2026-08-04", "--dry-run").stderr


def test_recreated_source_topic_is_read_from_its_start(pipeline):
    pipeline.send_records(make_traces("old", 50), partition=0)
    worker = pipeline.start_worker("gate")
    wait_until(lambda: pipeline.is_drained("gate", "raw-traces"), "the commit")

    recreate_topic(pipeline.cluster, "raw-traces")
    pipeline.reconnect()
    pipeline.send_records(make_traces("new", 100), partition=0)

    wait_until(lambda: len(read_trace_ids(pipeline)) == 150, "every trace's decision", 40)
    assert [entry["topic"] for entry in read_log_entries(worker) if "recreated" in entry["message"]] == [
        pipeline.cluster.qualify_name("raw-traces")
    ]


def test_corrupt_state_is_rebuilt_from_the_changelog(pipeline, tmp_path):
    decisions = [make_decision(trace_id=f"t{index}") for index in range(300)]
    pipeline.send_records(decisions[:200], "decisions", partition=0)
    worker = pipeline.start_worker("groups", STREAMPROC_DATA_DIR=tmp_path / "state")
    wait_until(lambda: pipeline.read_group_counts() == {"rg-001": 200}, "the first count")
    worker.stop()
    assert corrupt_state_files(tmp_path / "state", 0.1)

    pipeline.send_records(decisions, "decisions", partition=0)
    worker = pipeline.commands.start("worker", "groups", env={"STREAMPROC_DATA_DIR": tmp_path / "state"})

    worker.wait_until(lambda: pipeline.read_group_counts() == {"rg-001": 300}, "the second count")
    assert "is corrupt" in worker.output


def test_failing_agent_restarts_and_fails_the_probe_while_others_continue(pipeline, run_agents, monkeypatch):
    monkeypatch.setattr(worker_module, "_LIVENESS_TIMEOUT_S", 3)
    is_repaired = threading.Event()

    @streamproc.agent("raw-traces")
    async def raise_error(batches):
        async for _ in batches:
            if not is_repaired.is_set():
                raise KeyError

    @streamproc.agent("raw-traces")
    async def ignore_records(batches):
        async for _ in batches:
            pass

    pipeline.send_records([b"first"])
    with run_agents(raise_error, ignore_records) as worker:
        wait_until(lambda: not worker.is_alive, "the probe to fail")
        pipeline.send_records([b"second"])
        wait_until(lambda: pipeline.is_drained("ignore-records", "raw-traces"), "the other agent's commit", 20)
        is_repaired.set()
        wait_until(lambda: worker.is_alive and pipeline.is_drained("raise-error", "raw-traces"), "the recovery")


def test_missing_output_topic_is_named_and_fails_the_probe(pipeline, run_agents, monkeypatch, caplog):
    monkeypatch.setattr(worker_module, "_LIVENESS_TIMEOUT_S", 3)

    @streamproc.agent("raw-traces", table="raw")
    async def send_to_missing_topic(batches):
        async for _ in batches:
            batches.table.send_records("absent", [(b"value", b"key")])

    pipeline.send_records([b"record"])
    with caplog.at_level(logging.WARNING), run_agents(send_to_missing_topic) as worker:
        wait_until(
            lambda: any("absent; create them" in vars(entry).get("cause", "") for entry in caplog.records),
            "the topic's name",
            40,
        )
        wait_until(lambda: not worker.is_alive, "the probe to fail", 20)


def test_paused_agent_reports_its_lag_and_oldest_record(pipeline, run_agents):
    @streamproc.agent("raw-traces")
    async def pause_forever(batches):
        async for _ in batches:
            batches.set_capacity(0)

    def get_gauge(name):
        return REGISTRY.get_sample_value(f"streamproc_{name}", {"role": "pause-forever"}) or 0

    pipeline.set_topic_config("raw-traces", "message.timestamp.type", "CreateTime")
    pipeline.send_records([b"old"] * 10, partition=0, timestamp=int((time.time() - 4 * 86400) * 1000))
    with run_agents(pause_forever):
        for lag in (9, 10, 11):  # each takes a checkpoint
            wait_until(lambda lag=lag: get_gauge("lag_records") == lag, f"a lag of {lag}")
            pipeline.send_records([b"new"], partition=0)
        assert get_gauge("oldest_waiting_seconds") > 3.5 * 86400


def test_sudden_slowdown_is_checkpointed_within_the_batch(pipeline, run_agents):
    offsets = []

    @streamproc.agent("raw-traces")
    async def slow_down(batches):
        async for batch in batches:
            for record in batches.iterate_records(batch):
                offsets.append(record.offset())
                time.sleep(0.25 if record.value() == b"slow" else 0)

    pipeline.send_records([b"fast"] * 1000 + [b"slow"] * 1500, partition=0)
    with run_agents(slow_down):
        wait_until(lambda: pipeline.get_committed_count("slow-down", "raw-traces") > 1008, "two checkpoints", 30)

    assert offsets == list(range(pipeline.get_committed_count("slow-down", "raw-traces")))
