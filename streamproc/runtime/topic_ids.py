"""Topic ids, which distinguish a topic from a deleted one of the same name, whose offsets and state are invalid."""

import logging
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import TopicCollection
from confluent_kafka.admin import AdminClient

from streamproc.common.errors import StreamprocError
from streamproc.kafka.cluster import KafkaClientFactory

_TIMEOUT_S = 15
_CHECK_INTERVAL_S = 3

log = logging.getLogger(__name__)


class TopicRecreatedError(StreamprocError):
    """The consumer's positions belong to a deleted topic."""


def fetch_topic_id(admin: AdminClient, topic: str) -> str:
    metadata = admin.list_topics(topic, _TIMEOUT_S)
    if metadata.controller_id not in metadata.brokers:  # the embedded broker, which cannot delete a topic
        return str(metadata.cluster_id)
    descriptions = admin.describe_topics(TopicCollection([topic]), request_timeout=_TIMEOUT_S)
    return str(descriptions[topic].result().topic_id)


class SourceTopicMonitor:
    """Detects that a source was recreated, after which librdkafka would continue at the old topic's offsets.

    `topic_ids` holds the ids last seen, and outlives the session. Both methods raise `TopicRecreatedError`.
    """

    def __init__(self, cluster: KafkaClientFactory, topics: Sequence[str], topic_ids: dict[str, str]) -> None:
        self._admin = cluster.create_admin_client({"log_level": 0})
        self._topics = [cluster.qualify_name(topic) for topic in topics]
        self._topic_ids = topic_ids
        self._descriptions: Mapping[str, Future[Any]] = {}
        self._next_check_s = time.monotonic() + _CHECK_INTERVAL_S

    def fetch_ids(self) -> dict[str, str]:
        self._admin.poll(0)  # serves the OAuth callback
        self._descriptions = {}
        for topic in self._topics:
            self._compare_id(topic, fetch_topic_id(self._admin, topic))
        return dict(self._topic_ids)

    def check_ids(self) -> None:
        """Does not block: it reads the response to an earlier call's request, and ignores a failed one."""
        self._admin.poll(0)
        if not all(future.done() for future in self._descriptions.values()):
            return
        descriptions, self._descriptions = self._descriptions, {}
        for topic, future in descriptions.items():
            if not future.exception():
                self._compare_id(topic, str(future.result().topic_id))
        if time.monotonic() >= self._next_check_s:
            self._next_check_s = time.monotonic() + _CHECK_INTERVAL_S
            self._descriptions = self._admin.describe_topics(TopicCollection(self._topics), request_timeout=_TIMEOUT_S)

    def _compare_id(self, topic: str, topic_id: str) -> None:
        previous_id, self._topic_ids[topic] = self._topic_ids.get(topic, topic_id), topic_id
        if previous_id != topic_id:
            log.error("a source topic was recreated; its unread records are lost", extra={"topic": topic})
            raise TopicRecreatedError(f"{topic} has a new topic id, and is read from its start")
