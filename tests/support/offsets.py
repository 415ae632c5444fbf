"""The end offsets of a topic and the offsets that a role has committed."""

from confluent_kafka import OFFSET_END, KafkaException, TopicPartition

PARTITIONS = 4
_TIMEOUT_S = 60


class Offsets:
    def __init__(self, cluster):
        self._cluster = cluster
        self._consumers = {}

    def get_end_offsets(self, topic):
        return _list_offsets(self._get_consumer("reader").offsets_for_times(self._list_partitions(topic), _TIMEOUT_S))

    def get_committed_offsets(self, role, topic):
        return _list_offsets(self._get_consumer(role).committed(self._list_partitions(topic), _TIMEOUT_S))

    def get_written_count(self, topic):
        return sum(self.get_end_offsets(topic))

    def get_committed_count(self, role, topic):
        return sum(self.get_committed_offsets(role, topic))

    def is_drained(self, role, topic):
        return self.get_committed_count(role, topic) >= self.get_written_count(topic)

    def close(self):
        while self._consumers:
            self._consumers.popitem()[1].close()

    def _get_consumer(self, group):
        if group not in self._consumers:
            self._consumers[group] = self._cluster.create_consumer(group, {"isolation.level": "read_uncommitted"})
        return self._consumers[group]

    def _list_partitions(self, topic):
        return [
            TopicPartition(self._cluster.qualify_name(topic), partition, OFFSET_END) for partition in range(PARTITIONS)
        ]


def _list_offsets(topic_partitions):
    for topic_partition in topic_partitions:
        if topic_partition.error:
            raise KafkaException(topic_partition.error)
    return [max(0, topic_partition.offset) for topic_partition in topic_partitions]
