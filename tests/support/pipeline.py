"""A pipeline in an isolated namespace, driven through its commands and topics."""

import io
import json
import os
import urllib.error
import urllib.request
from contextlib import chdir, redirect_stdout
from unittest.mock import patch

import orjson
import pytest
from confluent_kafka import KafkaError, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from prometheus_client.parser import text_string_to_metric_families

from streamproc.cli.main import main
from streamproc.kafka.admin import TopicAdmin
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.settings import load_settings
from tests.support.offsets import PARTITIONS, Offsets
from tests.support.polling import wait_until


class Pipeline(Offsets):
    def __init__(self, commands, kafka, namespace, **env):
        self.commands = commands
        commands.env |= {
            "STREAMPROC_KAFKA": kafka,
            "STREAMPROC_NAMESPACE": namespace,
            "STREAMPROC_PARTITIONS": str(PARTITIONS),
            "STREAMPROC_STORE": f"sqlite:///{commands.directory / 'store.db'}",
            "STREAMPROC_JUDGE_SAMPLE_RATE": "0",
            "STREAMPROC_SESSION_TIMEOUT_S": "3",
            **env,
        }
        self.settings = load_settings(commands.env)
        self.cluster = KafkaClientFactory(self.settings)
        super().__init__(self.cluster)
        self.reconnect()

    def reconnect(self):
        self.producer = BufferedProducer(self.cluster)

    def __enter__(self):
        # In this process, which saves an interpreter's start for each test.
        with (
            patch.dict(os.environ, self.commands.build_environment()),
            chdir(self.commands.directory),
            redirect_stdout(io.StringIO()),
        ):
            assert main(["setup"]) == 0
        return self

    def __exit__(self, *exception):
        for process in self.commands.started:
            process.kill()
        self.close()
        TopicAdmin(self.cluster).delete_topics()

    def send_records(self, records, topic="raw-traces", key=None, **options):
        """Send dicts as JSON, and anything else as it is."""
        for record in records:
            if isinstance(record, dict):
                self.producer.send_record(topic, orjson.dumps(record), key or record.get("trace_id"), **options)
            else:
                self.producer.send_record(topic, record, key, **options)
        self.producer.flush_and_verify()

    def set_topic_config(self, topic, name, value):
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        change = ConfigResource("topic", self.cluster.qualify_name(topic), incremental_configs=[entry])
        admin = self.cluster.create_admin_client()
        admin.incremental_alter_configs([change])[change].result()
        wait_until(lambda: admin.describe_configs([change])[change].result()[name].value == value, f"{name} to change")

    def start_worker(self, *roles, **env):
        """Start a worker, and return once it is ready."""
        process = self.commands.start("worker", *roles, env=env)
        process.wait_until(lambda: is_ready(process), "the worker to be ready")
        return process

    def read_records(self, topic):
        """Return all committed records of `topic`."""
        consumer = self.cluster.create_consumer("test-reader", {"enable.partition.eof": True, "fetch.wait.max.ms": 10})
        consumer.assign([TopicPartition(self.cluster.qualify_name(topic), number, 0) for number in range(PARTITIONS)])
        records, finished_partitions = [], set()

        def poll_records():
            while batch := consumer.consume(10_000, 0.02):
                records.extend(record for record in batch if not record.error())
                errors = (record for record in batch if record.error())
                finished_partitions.update(
                    record.partition() for record in errors if record.error() == KafkaError._PARTITION_EOF
                )
                if len(finished_partitions) == PARTITIONS:
                    return True
            return False

        wait_until(poll_records, f"the end of {topic}")
        consumer.close()
        return records

    def read_values(self, topic):
        return [orjson.loads(record.value()) for record in self.read_records(topic)]

    def wait_for_records(self, topic, count):
        """Wait until `topic` has at least `count` records, and return them."""
        return wait_until(lambda: len(records := self.read_records(topic)) >= count and records, f"{count} on {topic}")

    def read_latest_values(self, topic):
        """Return the latest value for each key of `topic`."""
        return [
            orjson.loads(value)
            for value in {record.key(): record.value() for record in self.read_records(topic)}.values()
        ]

    def read_group_counts(self):
        return {group["run_group_id"]: group["count"] for group in self.read_latest_values("run-groups")}

    def read_total(self, name):
        return sum(rollup["totals"].get(name, 0) for rollup in self.read_latest_values("rollups"))


def read_log_entries(process):
    return [json.loads(line) for line in process.output.splitlines(keepends=True) if line.endswith("}\n")]


def _request_path(process, path):
    address = next((entry["address"] for entry in read_log_entries(process) if entry["message"] == "listening"), None)
    return address and urllib.request.urlopen(f"http://{address}{path}", timeout=30)


def get_probe_status(process, path):
    try:
        response = _request_path(process, path)
    except urllib.error.HTTPError as error:
        return error.code
    return response and response.status


def is_ready(process):
    return get_probe_status(process, "/readyz") == 200


def read_metric(process, name, **labels):
    """Return the sum of the worker's samples that match `name` and `labels`."""
    families = text_string_to_metric_families(_request_path(process, "/metrics").read().decode())
    samples = (sample for family in families for sample in family.samples)
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


@pytest.fixture
def pipeline(commands, kafka, namespace):
    """Topics and a SQLite store, with the judge turned off."""
    with Pipeline(commands, kafka, namespace) as started:
        yield started
