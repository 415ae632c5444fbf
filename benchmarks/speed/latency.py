"""Latency of one trace: through the gate under load, and from a POST to its judged decision."""

import http.client
import multiprocessing
import statistics
import time
from datetime import datetime
from itertools import islice
from typing import NamedTuple
from urllib.parse import urlsplit

import orjson
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from benchmarks.speed.harness import PARTITIONS, BenchmarkHarness
from benchmarks.traffic import SIZES, generate_trace_records
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.settings import load_settings
from tests.support.api import start_api
from tests.support.bedrock_stub import BedrockStub

_LOAD_S = 20
_WARM_UP_S = 3
_BURSTS_PER_S = 200
_SAMPLE_INTERVAL = 10
_POST_COUNT = 300
_WARM_UP_POSTS = 10


class Latency(NamedTuple):
    p50_ms: float
    p99_ms: float

    @classmethod
    def from_samples(cls, seconds):
        percentiles = statistics.quantiles(seconds, n=100)
        return cls(percentiles[49] * 1000, percentiles[98] * 1000)


def measure_gate_latency(bootstrap, directory, traces_per_s):
    """From the broker's append, which comes before its acknowledgement, until a consumer holds the decision."""
    with BenchmarkHarness(bootstrap, directory) as harness:
        harness.start_worker("gate")
        consumer = harness.cluster.create_consumer("reader")
        harness.callback(consumer.close)
        topic = harness.cluster.qualify_name("decisions")
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(PARTITIONS)])
        per_burst = round(traces_per_s / _BURSTS_PER_S)
        sender = multiprocessing.get_context("spawn").Process(target=_send_at_fixed_rate, args=(harness.env, per_burst))
        sender.start()
        latencies_s = []
        for _ in range(0, per_burst * _BURSTS_PER_S * _LOAD_S, _SAMPLE_INTERVAL):
            *_, record = consumer.consume(_SAMPLE_INTERVAL, 60)
            received_at = datetime.fromisoformat(orjson.loads(record.value())["received_at"])
            latencies_s.append(time.time() - received_at.timestamp())
        sender.join()
    return Latency.from_samples(latencies_s[len(latencies_s) * _WARM_UP_S // _LOAD_S :])


def _send_at_fixed_rate(env, per_burst):
    bursts = _BURSTS_PER_S * _LOAD_S
    records = iter(list(generate_trace_records(SIZES["0.6 KB"], per_burst * bursts)))
    producer, started = BufferedProducer(KafkaClientFactory(load_settings(env))), time.monotonic()
    for burst in range(bursts):
        time.sleep(max(0, started + burst / _BURSTS_PER_S - time.monotonic()))
        producer.send_records("raw-traces", list(islice(records, per_burst)))
    producer.flush_and_verify()


def measure_verdict_latency(bootstrap, directory):
    """`POST /traces?wait=`, one at a time, with every role running and a judge stub that responds immediately."""
    quota = {"STREAMPROC_JUDGE_RPM": "1000000", "STREAMPROC_JUDGE_TPM": "1000000000"}
    with BedrockStub() as stub, BenchmarkHarness(bootstrap, directory) as harness:
        harness.commands.env |= quota | {
            "STREAMPROC_JUDGE_SAMPLE_RATE": "1",
            "STREAMPROC_STORE": f"sqlite:///{harness.directory / 'store.db'}",
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": stub.url,
        }
        harness.commands.run("setup", "--only", "store")
        harness.start_worker()
        connection = http.client.HTTPConnection(urlsplit(start_api(harness.commands).url).netloc)
        harness.callback(connection.close)
        latencies_s = []
        for body, _ in generate_trace_records(SIZES["0.6 KB"], _POST_COUNT):
            started = time.monotonic()
            connection.request("POST", "/traces?wait=30", body, {"Content-Type": "application/json"})
            decision = orjson.loads(connection.getresponse().read())
            if decision["overall_status"] == "PASS":  # the others failed a gate
                latencies_s.append(time.monotonic() - started)
    return Latency.from_samples(latencies_s[_WARM_UP_POSTS:])
