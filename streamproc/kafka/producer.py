"""Produces asynchronously, and later verifies that the broker acknowledged every record."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaError, Message

from streamproc.common.errors import StreamprocError
from streamproc.kafka.cluster import KafkaClientFactory

_DELIVERY_TIMEOUT_S = 30


class DeliveryError(StreamprocError):
    """A record may not have reached the broker, so the input that produced it must be processed again."""


class BufferedProducer:
    """Thread-safe. Topic names exclude the namespace."""

    def __init__(self, cluster: KafkaClientFactory, options: Mapping[str, Any] | None = None) -> None:
        self._cluster = cluster
        errors: list[str] = []
        self._errors = errors

        def on_delivery(error: KafkaError | None, record: Message) -> None:
            if error and not errors:
                errors.append(f"{record.topic()}: {error.str()}")

        config = {
            "delivery.report.only.error": True,
            "on_delivery": on_delivery,
            "message.timeout.ms": _DELIVERY_TIMEOUT_S * 1000,
            **(options or {}),
        }
        self.client = cluster.create_producer({name: value for name, value in config.items() if value is not None})

    def send_record(self, topic: str, value: bytes | None, key: str | bytes | None = None, **options: Any) -> None:
        """Blocks only while the queue is full. `options` are those of `Producer.produce`."""
        self._cluster.output_topics.add(topic)
        name = self._cluster.qualify_name(topic)
        while True:
            try:
                return self.client.produce(name, value, key, **options)
            except BufferError:
                self._wait_for_capacity()

    def create_sender(self, topic: str, partition: int = -1) -> Callable[[bytes | None, Any], None]:
        """Return a faster `send_record(value, key)` for use within one batch."""
        self._cluster.output_topics.add(topic)
        name, produce = self._cluster.qualify_name(topic), self.client.produce

        def send(value: bytes | None, key: Any) -> None:
            try:
                produce(name, value, key, partition)
            except BufferError:
                self.send_record(topic, value, key, partition=partition)

        return send

    def send_records(self, topic: str, records: Sequence[tuple[bytes | None, Any]], partition: int = -1) -> None:
        """Send pairs of value and key."""
        if records:
            send = self.create_sender(topic, partition)
            for value, key in records:
                send(value, key)

    def flush_and_verify(self) -> None:
        """Block until every record is acknowledged. After one `DeliveryError`, every later call raises too."""
        if self.client.flush(_DELIVERY_TIMEOUT_S + 5):
            self._errors.append("timed out waiting for the broker")
        self._raise_if_failed()

    def close(self) -> None:
        """Discard queued and in-flight records."""
        self.client.purge(in_queue=True, in_flight=True, blocking=False)
        self.client.poll(0)

    def _wait_for_capacity(self) -> None:
        self.client.poll(0)
        self._raise_if_failed()
        time.sleep(0.002)

    def _raise_if_failed(self) -> None:
        if self._errors:
            raise DeliveryError(f"Kafka at {self._cluster.bootstrap} did not acknowledge a record: {self._errors[0]}")
