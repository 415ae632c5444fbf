"""Faults to inject into a running pipeline. Each function takes a `KafkaClientFactory` or a directory."""

import os
import random
import re
import time
from contextlib import closing

from streamproc.kafka.admin import TopicAdmin
from streamproc.kafka.producer import BufferedProducer
from tests.support.polling import wait_until

LOG_LINE = "2026-08-04 10:00:00 INFO request served\n"


def send_compressed(cluster, topic, values, codec="zstd", partition=-1, **options):
    """Send `values` from a producer that has no size limit of its own."""
    config = {"compression.type": codec, "message.max.bytes": 10**9, "queue.buffering.max.kbytes": 2**20, **options}
    with closing(BufferedProducer(cluster, config)) as producer:
        for index, value in enumerate(values):
            producer.send_record(topic, value, str(index), partition=partition)
        producer.flush_and_verify()


def delete_topic(cluster, topic):
    admin, name = cluster.create_admin_client(), cluster.qualify_name(topic)
    admin.delete_topics([name])[name].result()
    wait_until(lambda: name not in admin.list_topics(timeout=30).topics, f"{topic} to be deleted")


def recreate_topic(cluster, topic):
    admin = TopicAdmin(cluster)
    partition_count = admin.fetch_partition_counts()[topic]
    delete_topic(cluster, topic)
    admin.provision_topics(partition_count)


def corrupt_state_files(data_directory, fraction=None):
    """Zero 64 bytes at `fraction` of the length of each RocksDB data file, and return the number of files."""
    paths = list(data_directory.rglob("*.sst"))
    for path in paths:
        with path.open("r+b") as file:
            file.seek(int((path.stat().st_size - 64) * (random.random() if fraction is None else fraction)))
            file.write(bytes(64))
    return len(paths)


def run_faulty_gate(trace):
    """A function gate, `tests.support.faults:run_faulty_gate`, that has the fault named in `metadata.gate_fault`."""
    match trace.get("metadata", {}).get("gate_fault"):
        case "slow":
            time.sleep(0.25)
        case "hang":
            time.sleep(3600)
        case "backtrack":  # holds the GIL
            re.fullmatch("(a+)+b", "a" * 100)
        case "crash":
            os._exit(9)
    return True
