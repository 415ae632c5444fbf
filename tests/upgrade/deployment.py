"""A deployment of either version, driven only through commands, HTTP and topics: it uses no code of the package."""

import json

import httpx
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from tests.support.polling import wait_until

PARTITION_COUNT = 2
SUBSCRIPTIONS = (
    ("assemble", "otlp-spans"),
    ("assemble", "trace-steps"),
    ("gate", "raw-traces"),
    ("judge", "judge-jobs"),
    ("groups", "waiting"),
    ("groups", "decisions"),
    ("store", "decisions"),
    ("store", "run-groups"),
    ("store", "rollups"),
)
"""Pairs of consumer group and topic, upstream first."""


class Deployment:
    def __init__(self, commands):
        self.commands = commands
        self._client = None

    def start_api(self):
        process = self.commands.start("api")

        def read_urls():
            lines = (line for line in process.output.splitlines(keepends=True) if line.endswith("}\n"))
            return [entry["url"] for entry in map(json.loads, lines) if "url" in entry]

        url = process.wait_until(read_urls, "the API's URL")[0]
        self._client = self.commands.enter_context(httpx.Client(base_url=url, timeout=60))
        return process

    def get_json(self, path, **parameters):
        return self._client.get(path, params=parameters).raise_for_status().json()

    def has_decision(self, trace_id):
        return self._client.get(f"/traces/{trace_id}").is_success

    def post_traces(self, traces):
        response = self._client.post("/traces", json=traces)
        assert response.status_code == 202, response.text

    def post_spans(self, spans):
        self._client.post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).raise_for_status()

    def post_review(self, trace_id, status, reviewer):
        response = self._client.post(
            "/api/reviews", json={"trace_id": trace_id, "status": status, "reviewer": reviewer}
        )
        assert response.status_code == 200, response.text

    def read_topic(self, topic):
        """Return all committed records of `topic`."""
        records, finished_partitions = [], set()
        with self._create_consumer("upgrade-reader") as consumer:
            consumer.assign(self._list_partitions(topic))

            def poll_records():
                for record in consumer.consume(1000, 0.02):
                    if not record.error():
                        records.append(record)
                    elif record.error().code() == KafkaError._PARTITION_EOF:
                        finished_partitions.add(record.partition())
                    else:
                        raise KafkaException(record.error())
                return len(finished_partitions) == PARTITION_COUNT

            wait_until(poll_records, f"the end of {topic}", interval_s=0)
        return records

    def redeliver_records(self, records):
        """Append each of `records` to its topic and partition again."""
        producer = Producer({"bootstrap.servers": self.commands.env["STREAMPROC_KAFKA"]})
        for record in records:
            producer.produce(record.topic(), record.value(), record.key(), record.partition())
        assert producer.flush(60) == 0

    def wait_until_drained(self, *groups):
        """Wait until each of the consumer `groups` has committed all of its input."""
        for group, topic in SUBSCRIPTIONS:
            if group in groups:
                self._wait_for_commit(group, topic)

    def _wait_for_commit(self, group, topic):
        # The high watermark will not do: it counts transaction markers, which a group need not commit.
        last_offsets = {record.partition(): record.offset() for record in self.read_topic(topic)}
        with self._create_consumer(group) as consumer:

            def is_committed():
                committed = consumer.committed(self._list_partitions(topic), 60)
                return all(committed[partition].offset > offset for partition, offset in last_offsets.items())

            wait_until(is_committed, f"{group} to commit {topic}")

    def _list_partitions(self, topic):
        name = self.commands.env["STREAMPROC_NAMESPACE"] + topic
        return [TopicPartition(name, partition, 0) for partition in range(PARTITION_COUNT)]

    def _create_consumer(self, group):
        return Consumer(
            {
                "bootstrap.servers": self.commands.env["STREAMPROC_KAFKA"],
                "group.id": self.commands.env["STREAMPROC_NAMESPACE"] + group,
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "fetch.wait.max.ms": 10,
            }
        )
