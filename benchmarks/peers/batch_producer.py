"""The sending half of the peers that work on batches."""

from confluent_kafka import Producer

from benchmarks.peers import work

_failures = []
_producer = Producer(
    {
        "bootstrap.servers": work.BOOTSTRAP,
        "delivery.report.only.error": True,
        "on_delivery": lambda error, _: error and _failures.append(error),
        "queue.buffering.max.messages": 1_000_000,
        **work.PRODUCER,
    }
)


def send_decisions(records):
    evaluate_record, produce, topic = work.evaluate_record, _producer.produce, work.DECISIONS
    for record in records:
        try:
            value, key = evaluate_record(record.value(), record.timestamp()[1], record.offset())
        except ValueError as error:
            produce(work.DEAD_LETTERS, record.value(), record.key(), headers={"error": str(error)})
        else:
            produce(topic, value, key)


def flush_and_verify():
    if _producer.flush(30) or _failures:
        raise SystemExit(f"undelivered: {_failures[:1]}")
