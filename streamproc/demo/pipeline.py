"""The real roles on librdkafka's embedded cluster, which runs on a loopback port inside this process."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from confluent_kafka import Producer, TopicPartition

from streamproc.batch.files import ParsedTrace
from streamproc.common.errors import StreamprocError
from streamproc.kafka.admin import TopicAdmin
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.kafka.topics import load_topic_definitions
from streamproc.pipeline.roles import load_role
from streamproc.pipeline.worker import Worker
from streamproc.settings import Settings, load_settings
from streamproc.settings.policy import PolicySettings

ROLES = ("gate", "judge", "groups", "store", "archive")
"""In the order in which a trace passes through them."""

# The embedded cluster drops a partition's oldest records past about 5 MB, read or not. So traces are sent in batches
# that fit in one partition of every topic, each after the previous one has been processed.
_MAX_BATCH_BYTES = 4_000_000
_DECISION_OVERHEAD_BYTES = 2000
_TIMEOUT_S = 30
_DRAIN_TIMEOUT_S = 120


@contextmanager
def start_embedded_broker() -> Iterator[str]:
    with Producer({"test.mock.num.brokers": 1, "log_level": 0}) as producer:
        (broker,) = producer.list_topics(timeout=_TIMEOUT_S).brokers.values()
        for name in load_topic_definitions():
            producer.list_topics(name, _TIMEOUT_S)  # a metadata request creates the topic
        yield f"{broker.host}:{broker.port}"


def build_demo_settings(bootstrap: str, directory: Path) -> Settings:
    """Only the user's policy and server variables are inherited, so the demo cannot reach a real deployment."""
    inherited_names = [
        "STREAMPROC_HTTP",
        "STREAMPROC_TOKENS",
        *(field.alias for field in PolicySettings.model_fields.values()),
    ]
    return load_settings(
        {
            **{name: value for name, value in os.environ.items() if name in inherited_names},
            "STREAMPROC_KAFKA": bootstrap,
            "STREAMPROC_STORE": f"sqlite:///{directory / 'demo.db'}",
            "STREAMPROC_DATA_DIR": str(directory),
            "STREAMPROC_ARCHIVE_FLUSH_S": "0.3",
            "STREAMPROC_JUDGE": "local",
            "STREAMPROC_JUDGE_SAMPLE_RATE": "1",
        }
    )


class Pipeline:
    def __init__(self, settings: Settings, roles: Iterable[str], cleanup: ExitStack) -> None:
        self._cluster = cluster = KafkaClientFactory(settings)
        self._partition_counts = TopicAdmin(cluster).check_topics()
        self._producer = cleanup.enter_context(closing(BufferedProducer(cluster)))
        self._observer = cleanup.enter_context(closing(cluster.create_consumer("demo")))
        self._worker = Worker(settings, roles)
        self._worker.start()
        cleanup.callback(self._worker.wait)
        cleanup.callback(self._worker.stop)

    def process_traces(self, traces: Iterable[ParsedTrace]) -> None:
        """Return when every trace has its decision and its part of the totals in the store."""
        batch_bytes = 0
        for trace, _, body in traces:
            size_bytes = len(body) + _DECISION_OVERHEAD_BYTES
            if batch_bytes + size_bytes > _MAX_BATCH_BYTES:
                self._wait_until_drained()
                batch_bytes = 0
            self._producer.send_record("raw-traces", body, trace["trace_id"])
            batch_bytes += size_bytes
        self._wait_until_drained()

    def wait(self) -> None:
        """Keep processing new records until interrupted. Raises the error of a role that fails."""
        self._worker.wait()

    def _wait_until_drained(self) -> None:
        self._producer.flush_and_verify()
        for role in ROLES:
            end_offsets = dict(self._fetch_end_offsets(role))
            deadline = time.monotonic() + _DRAIN_TIMEOUT_S
            # Read from the worker, since the embedded cluster discards offsets that were committed in a transaction.
            while any(
                self._worker.get_committed_offsets(role).get(topic_partition, 0) < end
                for topic_partition, end in end_offsets.items()
            ):
                if self._worker.error or time.monotonic() > deadline:
                    self._worker.stop()
                    self._worker.wait()  # raises the role's own error, if it has one
                    raise StreamprocError(f"the demo stopped at the {role} role")
                time.sleep(0.02)

    def _fetch_end_offsets(self, role: str) -> Iterator[tuple[tuple[str, int], int]]:
        for topic in load_role(role).sources:
            for partition in range(self._partition_counts[topic]):
                _, end = self._observer.get_watermark_offsets(TopicPartition(topic, partition), _TIMEOUT_S)
                yield (topic, partition), end
