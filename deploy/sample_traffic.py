"""Sends the demo's traces to the pipeline indefinitely, as new runs, for Compose's `traffic` profile."""

import time
import uuid

import orjson

from streamproc.core.contracts.records import format_time
from streamproc.demo.sample import generate_sample_traces
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.settings import load_settings

TRACES_PER_SECOND = 20


def main():
    producer = BufferedProducer(KafkaClientFactory(load_settings()))
    while True:
        run_suffix = uuid.uuid4().hex[:8]
        for trace in generate_sample_traces(time.time()):
            trace["trace_id"] += f"-{run_suffix}"
            trace["run_group_id"] += f"-{run_suffix}"
            trace["timestamp"] = format_time(time.time())
            producer.send_record("raw-traces", orjson.dumps(trace), trace["trace_id"])
            time.sleep(1 / TRACES_PER_SECOND)
        producer.flush_and_verify()


if __name__ == "__main__":
    main()
