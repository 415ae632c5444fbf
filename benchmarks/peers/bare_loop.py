"""A confluent-kafka batch loop with no framework and no metrics: flush, then commit, once a second."""

import time

from confluent_kafka import Consumer

from benchmarks.peers import work
from benchmarks.peers.batch_producer import flush_and_verify, send_decisions

consumer = Consumer(
    {
        "bootstrap.servers": work.BOOTSTRAP,
        "group.id": work.GROUP,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        **work.CONSUMER,
    }
)
consumer.subscribe([work.SOURCE])
work.tune_garbage_collector()
committed_at = time.monotonic()
while True:
    records = consumer.consume(2000, 0.05)
    send_decisions(records)
    if records and time.monotonic() - committed_at > 1:
        flush_and_verify()
        consumer.commit(asynchronous=False)
        committed_at = time.monotonic()
