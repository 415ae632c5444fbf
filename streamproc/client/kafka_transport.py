"""Produces to `raw-traces` and `feedback`. The workers validate the records and dead-letter the invalid ones."""

from collections.abc import Sequence

from streamproc.client.sender import QueuedRecord
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer

_OPTIONS = {"allow.auto.create.topics": False, "log_level": 2}


class KafkaTransport:
    def __init__(self, cluster: KafkaClientFactory) -> None:
        self._cluster = cluster
        self._producer: BufferedProducer | None = None

    def send_batch(self, records: Sequence[QueuedRecord]) -> list[str]:
        producer = self._producer = self._producer or BufferedProducer(self._cluster, _OPTIONS)
        try:
            producer.send_records(records[0].topic, [(record.body, record.trace_id) for record in records])
            producer.flush_and_verify()
        except Exception:
            self.close()  # a producer cannot be reused after a delivery error
            raise
        return []

    def close(self) -> None:
        if self._producer:
            self._producer.close()
        self._producer = None
