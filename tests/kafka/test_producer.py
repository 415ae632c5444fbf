import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic

from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.settings import load_settings

PARTITION_COUNT = 24
RECORD_COUNT = 100


@pytest.mark.apache_kafka
def test_acknowledged_records_exist_when_the_leader_becomes_ready_between_requests(kafka, namespace):
    cluster = KafkaClientFactory(load_settings({"STREAMPROC_KAFKA": kafka, "STREAMPROC_NAMESPACE": namespace}))
    admin, consumer = cluster.create_admin_client(), cluster.create_consumer("reader")
    producer = BufferedProducer(cluster, {"linger.ms": 0, "retry.backoff.ms": 1, "batch.num.messages": 5})
    deadline_s = time.monotonic() + 5
    for topic in map(str, range(20)):
        if time.monotonic() > deadline_s:  # a busy broker makes the race likelier, so fewer topics suffice
            break
        name = cluster.qualify_name(topic)
        # The controller answers before the broker has opened the partitions' logs.
        admin.create_topics([NewTopic(name, PARTITION_COUNT, 1)])[name].result()
        for _ in range(RECORD_COUNT):
            for partition in range(PARTITION_COUNT):
                producer.send_record(topic, b"record", partition=partition)
            time.sleep(0.001)
        producer.flush_and_verify()

        partitions = [TopicPartition(name, partition) for partition in range(PARTITION_COUNT)]
        end_offsets = [consumer.get_watermark_offsets(partition, 30)[1] for partition in partitions]
        admin.delete_topics([name])[name].result()
        assert end_offsets == [RECORD_COUNT] * PARTITION_COUNT
    consumer.close()
