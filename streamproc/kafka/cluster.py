"""Opens every Kafka client, so that all of them share one address, namespace, partitioner and security."""

import logging
from collections.abc import Mapping
from typing import Any

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient

from streamproc.kafka.security import build_security_config
from streamproc.kafka.topics import MAX_RECORD_BYTES
from streamproc.settings import Settings

_MAX_FETCH_BYTES = 256 * 1024
_PRODUCER_CONFIG = {
    "enable.idempotence": True,
    # A broker accepts any sequence number from a producer that is new to a partition. If the first of two requests is
    # rejected while the leader changes and the second succeeds, librdkafka reports both as delivered (KAFKA-14312).
    "max.in.flight.requests.per.connection": 1,
    "partitioner": "murmur2_random",
    "message.max.bytes": MAX_RECORD_BYTES,
    "compression.type": "lz4",
    "queue.buffering.max.kbytes": 32 * 1024,
}
_CONSUMER_CONFIG = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "earliest",
    "isolation.level": "read_committed",
    # Prefetching is bounded, and resumes at once: the default pause of a second would idle a busy worker.
    # From each broker. librdkafka decompresses a whole response at once, and lz4 expands up to 255 times: 64 MB.
    "fetch.max.bytes": _MAX_FETCH_BYTES,
    "message.max.bytes": _MAX_FETCH_BYTES,  # must not exceed fetch.max.bytes; a larger record batch is still fetched
    "queued.max.messages.kbytes": 16 * 1024,
    "queued.min.messages": 20_000,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
}

_librdkafka_log = logging.getLogger("librdkafka")
_librdkafka_log.addHandler(logging.NullHandler())  # a command without logging would print its raw lines


class KafkaClientFactory:
    def __init__(self, settings: Settings) -> None:
        self.bootstrap = settings.kafka.bootstrap
        self.namespace = settings.kafka.namespace
        self.output_topics: set[str] = set()
        """The topics to which a `BufferedProducer` of this factory has sent records."""
        self._common_config: dict[str, Any] = {
            "bootstrap.servers": self.bootstrap,
            "client.id": "streamproc",
            "logger": _librdkafka_log,
            "log.connection.close": False,
            "socket.keepalive.enable": True,
            "reconnect.backoff.max.ms": 2000,
            **build_security_config(settings.kafka_security),
        }

    def qualify_name(self, name: str) -> str:
        """Prefix a topic or consumer group name with the namespace."""
        return self.namespace + name

    def create_producer(self, options: Mapping[str, Any] | None = None) -> Producer:
        return Producer({**self._common_config, **_PRODUCER_CONFIG, **(options or {})})

    def create_consumer(self, group: str, options: Mapping[str, Any] | None = None) -> Consumer:
        """Auto-commit is off. A consumer that only uses `assign` never joins `group`."""
        return Consumer(
            {**self._common_config, **_CONSUMER_CONFIG, "group.id": self.qualify_name(group), **(options or {})}
        )

    def create_admin_client(self, options: Mapping[str, Any] | None = None) -> AdminClient:
        return AdminClient({**self._common_config, **(options or {})})
