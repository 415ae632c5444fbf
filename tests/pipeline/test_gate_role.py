import os
import signal
import sys

import jsonschema
import orjson
import psutil
import pytest
from aiokafka.partitioner import DefaultPartitioner
from confluent_kafka import TopicPartition

from streamproc.common.resource_paths import SCHEMAS_DIRECTORY
from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.kafka.topics import load_topic_definitions
from tests.support.pipeline import PARTITIONS, get_probe_status, read_log_entries, read_metric
from tests.support.polling import wait_until
from tests.support.traces import make_decision, make_trace

pytestmark = pytest.mark.apache_kafka

SECRET = "dana@example.com"


def encode_trace_of_size(size, **fields):
    empty = orjson.dumps(make_trace(final_response="", **fields))
    return orjson.dumps(make_trace(final_response="x" * (size - len(empty)), **fields))


def wait_for_restarts(worker, restart_count):
    worker.wait_until(lambda: get_probe_status(worker, "/healthz"), "the metrics server")
    worker.wait_until(lambda: read_metric(worker, "streamproc_role_restarts_total") >= restart_count, "restarts")


def test_invalid_records_become_dead_letters_and_valid_ones_decisions(pipeline):
    invalid_records = {
        "empty": None,
        "not_json": b"\xff\xfe" + SECRET.encode(),
        "too_deep": b"[" * 100_000,
        "schema": orjson.dumps(make_trace(total_latency_ms=1e300, metadata={SECRET: 1})),
        "too_large": encode_trace_of_size(MAX_TRACE_BYTES + 1),
    }
    for number, record in enumerate(invalid_records.values()):
        pipeline.send_records([record, make_trace(trace_id=f"after-{number}")], key="same partition")
    pipeline.send_records([b"\x00\x00\x00\x00\x07" + orjson.dumps(make_trace(trace_id="registry"))])
    pipeline.send_records([encode_trace_of_size(MAX_TRACE_BYTES, trace_id="largest", total_latency_ms=99_999)])
    worker = pipeline.start_worker("gate")

    decisions = [orjson.loads(record.value()) for record in pipeline.wait_for_records("decisions", 7)]
    dead_letters = pipeline.wait_for_records("dead-letters", 5)

    assert {decision["trace_id"] for decision in decisions} == {
        "registry",
        "largest",
        *(f"after-{n}" for n in range(5)),
    }
    headers = [{name: value.decode() for name, value in dead_letter.headers()} for dead_letter in dead_letters]
    assert {
        header["reason"]: dead_letter.value() for header, dead_letter in zip(headers, dead_letters, strict=True)
    } == invalid_records
    assert {dead_letter.key() for dead_letter in dead_letters} == {b"same partition"}
    assert headers[3]["source_topic"] == pipeline.cluster.qualify_name("raw-traces")
    assert [violation["path"] for violation in orjson.loads(headers[3]["violations"])] == [
        "$.total_latency_ms",
        "$.metadata.*",
    ]
    assert SECRET not in str(headers) + worker.output
    assert read_metric(worker, "streamproc_dead_letters_total") == 5
    assert read_metric(worker, "streamproc_gate_failures_total", gate="LATENCY_SLA") == 1
    assert read_metric(worker, "streamproc_decisions_total", status="UNJUDGED") == 6


def test_worker_serves_probes(pipeline):
    worker = pipeline.start_worker("gate")

    assert (get_probe_status(worker, "/healthz"), get_probe_status(worker, "/elsewhere")) == (200, 404)
    assert worker.stop() == 0


def test_output_records_match_schemas_and_murmur2_partitioning(pipeline):
    pipeline.send_records(make_trace(run_group_id=f"g{n}" * (n % 2), total_latency_ms=n * 400) for n in range(50))
    pipeline.send_records([encode_trace_of_size(MAX_TRACE_BYTES)])
    pipeline.start_worker("gate", "groups", STREAMPROC_JUDGE_SAMPLE_RATE="1")
    wait_until(lambda: (pipeline.read_total("traces"), pipeline.read_total("waiting")) == (24, 27), "the totals")

    partitions = list(range(PARTITIONS))
    for topic in ("decisions", "judge-jobs", "waiting", "run-groups", "rollups"):
        schema = orjson.loads((SCHEMAS_DIRECTORY / load_topic_definitions()[topic].schema_file).read_bytes())
        for record in pipeline.wait_for_records(topic, 1):
            jsonschema.validate(orjson.loads(record.value()), schema)
            assert record.partition() == DefaultPartitioner()(record.key(), partitions, partitions)


def test_invalid_records_on_output_topics_stop_no_role(pipeline):
    pipeline.start_worker("gate", "groups", "store")
    pipeline.send_records([make_trace(trace_id="first")])
    decision = orjson.loads(pipeline.wait_for_records("decisions", 1)[0].value())
    invalid_records = [
        None,
        b"{}",
        b"[",
        decision | {"total_latency_ms": "slow"},
        decision | {"overall_status": "MAYBE"},
    ]

    pipeline.send_records(invalid_records, "decisions", key="rg-001")
    pipeline.send_records([make_trace(trace_id="second")])

    assert len(pipeline.wait_for_records("dead-letters", 2 * len(invalid_records))) == 2 * len(invalid_records)
    wait_until(lambda: pipeline.read_group_counts() == {"rg-001": 2}, "both traces to be counted")


def test_records_deleted_before_consumption_are_reported(pipeline):
    pipeline.send_records([make_trace(trace_id="read")], partition=0)
    worker = pipeline.start_worker("gate")
    pipeline.wait_for_records("decisions", 1)
    worker.stop()
    pipeline.send_records([make_trace(trace_id=f"t{n}") for n in range(5)], partition=0)
    admin = pipeline.cluster.create_admin_client()
    for deletion in admin.delete_records([TopicPartition(pipeline.cluster.qualify_name("raw-traces"), 0, 4)]).values():
        deletion.result()

    worker = pipeline.start_worker("gate")

    assert len(pipeline.wait_for_records("decisions", 3)) == 3
    assert read_metric(worker, "streamproc_deleted_unread_records_total") == 3
    assert [(entry["from"], entry["to"]) for entry in read_log_entries(worker) if entry["level"] == "error"] == [(1, 3)]


def test_offset_is_not_committed_while_broker_rejects_output(pipeline):
    pipeline.set_topic_config("decisions", "max.message.bytes", "100")
    pipeline.send_records([make_trace(trace_id="kept")])
    worker = pipeline.commands.start("worker", "gate")
    wait_for_restarts(worker, 1)

    pipeline.commands.run("setup")

    assert orjson.loads(pipeline.wait_for_records("decisions", 1)[0].value())["trace_id"] == "kept"
    assert "going back to the last commit" in worker.output


def test_repeated_restarts_leak_no_kafka_clients(pipeline):
    pipeline.set_topic_config("groups-changelog", "max.message.bytes", "100")
    pipeline.send_records([make_decision()], "decisions")
    worker = pipeline.commands.start("worker", "groups")

    def count_threads_after(restart_count):
        wait_for_restarts(worker, restart_count)
        return psutil.Process(worker.pid).num_threads()

    assert count_threads_after(1) + 12 > count_threads_after(5)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a signal be sent by a thread's id")
def test_sigterm_on_another_thread_stops_worker(pipeline):
    worker = pipeline.start_worker("gate")
    other_threads = [thread.id for thread in psutil.Process(worker.pid).threads() if thread.id != worker.pid]

    os.kill(other_threads[0], signal.SIGTERM)

    assert worker.wait(60) == 0


def test_chat_log_and_misshapen_field_reach_the_judge(pipeline):
    texts = {"user": "When?", "tool": "The shop opens at nine.", "assistant": "The shop opens at nine."}
    chat_log = {"trace_id": "chat", "messages": [{"role": role, "content": text} for role, text in texts.items()]}
    misshapen_trace = make_trace(trace_id="misshapen", messages="none", timestamp="2026-08-04 10:00:00+0200")
    crashed_trace = make_trace(trace_id="crashed", error={"type": "KeyError"})
    pipeline.send_records([chat_log, misshapen_trace, crashed_trace, {"application": "shop", "prompt_version": "v2"}])
    worker = pipeline.start_worker("gate", "judge", STREAMPROC_JUDGE="local", STREAMPROC_JUDGE_SAMPLE_RATE="1")

    (dead_letter,) = pipeline.wait_for_records("dead-letters", 1)
    records = (orjson.loads(record.value()) for record in pipeline.wait_for_records("decisions", 3))
    decisions = {decision["trace_id"]: decision for decision in records}

    assert decisions["chat"]["overall_status"] == "PASS"
    assert decisions["chat"]["timestamp"] == decisions["chat"]["received_at"]
    assert decisions["misshapen"]["timestamp"] == "2026-08-04T10:00:00+02:00"
    assert "judge_result" in decisions["misshapen"]
    assert decisions["crashed"]["reasons"] == ["gate_failed:RUN_ERROR"]
    assert {("application", b"shop"), ("prompt_version", b"v2")} <= set(dead_letter.headers())
    assert read_metric(worker, "streamproc_ignored_fields_total", field="messages") == 1
