"""Quix Streams on raw bytes, at least once, with a checkpoint every second."""

from operator import itemgetter

from quixstreams import Application, message_context
from quixstreams.models import BytesSerializer

from benchmarks.peers import work

app = Application(
    broker_address=work.BOOTSTRAP,
    consumer_group=work.GROUP,
    auto_offset_reset="earliest",
    commit_interval=1,
    auto_create_topics=False,
    consumer_extra_config=work.CONSUMER,
    producer_extra_config=work.PRODUCER,
    loglevel="WARNING",
)
dead_letters = app.get_producer()


def evaluate_record(value, key, timestamp_ms, headers):
    try:
        return work.evaluate_record(value, timestamp_ms, message_context().offset)
    except ValueError as error:
        dead_letters.produce(work.DEAD_LETTERS, value, key, headers={"error": str(error)})
        dead_letters.flush()
        return None


class ValueSerializer(BytesSerializer):
    def __call__(self, value, ctx):
        return value[0]


decisions = app.topic(work.DECISIONS, key_serializer="str", value_serializer=ValueSerializer())
traces = app.dataframe(app.topic(work.SOURCE, value_deserializer="bytes"))
traces.apply(evaluate_record, metadata=True).filter(bool).to_topic(decisions, key=itemgetter(1))
work.tune_garbage_collector()
app.run()
