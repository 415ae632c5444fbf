"""The assemble role's watermark: every span produced before `time_s` has been consumed from both of its topics.

After a restart or under a backlog, a trace's timeout can expire while its remaining spans are still unread, perhaps
on another worker's partition. Traces are therefore closed by the watermark, not by the wall clock.
"""

import logging
import threading
import time
from collections.abc import Collection, Mapping

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaException, TopicPartition

from streamproc.kafka.cluster import KafkaClientFactory

_TIMEOUT_S = 10
_POLL_INTERVAL_S = 0.1

log = logging.getLogger(__name__)

Offsets = dict[tuple[str, int], int]


class Watermark:
    def __init__(
        self,
        cluster: KafkaClientFactory,
        group: str,
        spans_topic: str,
        steps_topic: str,
        assigned_partitions: Collection[int],
    ) -> None:
        self.time_s = 0.0
        self._cluster = cluster
        self._group = group
        self._spans_topic = cluster.qualify_name(spans_topic)
        self._steps_topic = cluster.qualify_name(steps_topic)
        self._assigned_partitions = assigned_partitions
        self._processed_offsets: Offsets = {}
        self._advance_requested = threading.Event()
        self._closed = threading.Event()
        threading.Thread(target=self._run_advance_loop, name=f"{group}-watermark", daemon=True).start()

    def mark_processed(self, next_offsets: Mapping[tuple[str, int], int]) -> None:
        """Record this worker's progress ahead of its commit. The output must already be acknowledged."""
        self._processed_offsets.update(next_offsets)

    def request_advance(self) -> None:
        """Start advancing `time_s` to the current time, in the background."""
        self._advance_requested.set()

    def close(self) -> None:
        self._closed.set()
        self._advance_requested.set()

    def _run_advance_loop(self) -> None:
        self._consumer = self._cluster.create_consumer(self._group)
        while not self._closed.is_set() and self._advance_requested.wait():
            self._advance_requested.clear()
            started_s = time.time()
            try:
                self._consumer.poll(0)  # serves the OAuth callback
                topics = self._consumer.list_topics(self._spans_topic, timeout=_TIMEOUT_S).topics
                self._wait_for_end_offsets(self._spans_topic, topics[self._spans_topic].partitions)
                self._wait_for_end_offsets(self._steps_topic, self._assigned_partitions)
                self.time_s = started_s
            except KafkaException as error:
                log.warning("traces stay open until Kafka is available", extra={"cause": error.args[0].str()})
                self._closed.wait(1)
        self._consumer.close()

    def _wait_for_end_offsets(self, topic: str, partitions: Collection[int]) -> None:
        end_offsets = self._fetch_offsets(topic, partitions, OFFSET_END)
        while not self._closed.is_set():
            end_offsets = {
                partition: end
                for partition, end in end_offsets.items()
                if end > self._processed_offsets.get((topic, partition), 0)
            }
            if not end_offsets:
                return
            committed = self._consumer.committed(
                [TopicPartition(topic, partition) for partition in end_offsets], _TIMEOUT_S
            )
            earliest = self._fetch_offsets(topic, end_offsets, OFFSET_BEGINNING)
            positions = {
                topic_partition.partition: max(topic_partition.offset, earliest[topic_partition.partition])
                for topic_partition in committed
            }
            if end_offsets := {partition: end for partition, end in end_offsets.items() if end > positions[partition]}:
                self._closed.wait(_POLL_INTERVAL_S)

    def _fetch_offsets(self, topic: str, partitions: Collection[int], logical_offset: int) -> dict[int, int]:
        requests = [TopicPartition(topic, partition, logical_offset) for partition in partitions]
        results = self._consumer.offsets_for_times(requests, _TIMEOUT_S) if requests else []
        if error := next((topic_partition.error for topic_partition in results if topic_partition.error), None):
            raise KafkaException(error)
        return {topic_partition.partition: topic_partition.offset for topic_partition in results}
