"""FastStream in batches of 5,000, with a confluent-kafka producer that is flushed before each acknowledgement."""

import uvloop
from faststream import AckPolicy, FastStream
from faststream.confluent import KafkaBroker, KafkaMessage

from benchmarks.peers import work
from benchmarks.peers.batch_producer import flush_and_verify, send_decisions

broker = KafkaBroker(work.BOOTSTRAP, logger=None, allow_auto_create_topics=False, config=work.CONSUMER)


async def skip_decoding(message):
    return None


@broker.subscriber(
    work.SOURCE,
    group_id=work.GROUP,
    batch=True,
    max_records=5000,
    auto_offset_reset="earliest",
    ack_policy=AckPolicy.ACK,
    decoder=skip_decoding,
)
async def evaluate_gates(message: KafkaMessage):
    send_decisions(message.raw_message)
    flush_and_verify()


work.tune_garbage_collector()
uvloop.run(FastStream(broker, logger=None).run())
