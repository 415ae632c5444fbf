"""Re-drives each dead letter to its source topic once, if it would now be accepted."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from datetime import datetime
from typing import Any, NamedTuple

from confluent_kafka import Message

from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import format_time
from streamproc.core.validation.feedback_parser import parse_feedback
from streamproc.core.validation.record_reader import RecordReader
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.dead_letters import read_headers
from streamproc.kafka.producer import BufferedProducer
from streamproc.kafka.topic_reader import TopicReader
from streamproc.kafka.topics import load_topic_definitions
from streamproc.otlp.requests import parse_request
from streamproc.pipeline.store import PUTS
from streamproc.store import Store

RECEIPTS_TOPIC = "replay-receipts"
RE_DRIVEN = "re-driven"


class DeadLetter(NamedTuple):
    record: Any
    headers: dict[str, str]

    @property
    def receipt(self) -> bytes:
        return b"%d/%d" % (self.record.partition(), self.record.offset())

    @property
    def arrived_s(self) -> float:
        return float(self.record.timestamp()[1] / 1000)


def read_pending_dead_letters(
    cluster: KafkaClientFactory, batches: Iterable[list[Message]], until: datetime | None, reasons: Collection[str]
) -> Iterator[list[DeadLetter]]:
    """Yield batches of the dead letters that match `until` and `reasons` and have no replay receipt."""
    with closing(TopicReader(cluster, RECEIPTS_TOPIC)) as reader:
        receipts = {record.key() for batch in reader.read_batches() for record in batch}
    for batch in batches:
        yield [
            dead_letter
            for dead_letter in map(_parse_dead_letter, batch)
            if dead_letter.receipt not in receipts
            and (not reasons or dead_letter.headers.get("reason") in reasons)
            and (not until or dead_letter.arrived_s < until.timestamp())
        ]


def _parse_dead_letter(record: Any) -> DeadLetter:
    return DeadLetter(record, read_headers(record))


class DeadLetterReplay:
    """With `producer=None` this is a dry run that only counts outcomes."""

    def __init__(self, cluster: KafkaClientFactory, store: Store, producer: BufferedProducer | None) -> None:
        self.outcomes = Counter[str]()
        self._store = store
        self._producer = producer
        self._sources = {cluster.qualify_name(name): topic for name, topic in load_topic_definitions().items()}
        self._readers: dict[str, Callable[[bytes], Any]] = {
            topic.name: RecordReader(topic.schema_file).read_record
            for topic in self._sources.values()
            if topic.schema_file and topic.name != "raw-traces"
        }

    def redrive_batch(self, dead_letters: list[DeadLetter]) -> None:
        receipts = []
        for dead_letter in dead_letters:
            outcome = self._redrive_record(dead_letter)
            self.outcomes[outcome] += 1
            if outcome == RE_DRIVEN:
                receipts.append((b"", dead_letter.receipt))
        if receipts and self._producer:
            self._producer.flush_and_verify()  # a receipt must never precede its record
            self._producer.send_records(RECEIPTS_TOPIC, receipts)
            self._producer.flush_and_verify()

    def _redrive_record(self, dead_letter: DeadLetter) -> str:
        headers, value = dead_letter.headers, dead_letter.record.value()
        source, role = self._sources.get(headers.get("source_topic", "")), headers.get("role")
        # Any other reader of `decisions` would make the totals see the record a second time.
        if source is None or role not in source.consumers or (source.name == "decisions" and role == "forward"):
            return "cannot be re-driven"
        if "truncated_from_bytes" in headers:
            return "was truncated"
        try:
            content = self._parse_value(source.name, value)
        except StreamprocError:
            return f"still invalid: {headers.get('reason')}"
        if "trace_id" in content and self._is_outdated(content["trace_id"], dead_letter):
            return "its trace has been resent or erased"
        if not self._producer:
            return RE_DRIVEN
        if role == "store" and source.name in PUTS:  # written directly, so that `groups` does not consume it twice
            return "still rejected by the store" if PUTS[source.name](self._store, [(content, value)]) else RE_DRIVEN
        self._producer.send_record(source.name, value, dead_letter.record.key())
        return RE_DRIVEN

    def _parse_value(self, topic: str, value: bytes) -> Any:
        """Return the record in the type of `topic`, or `{}` if it has no schema. Raise if `value` is invalid."""
        if topic == "raw-traces":
            return parse_trace(value)[0]
        if topic == "feedback":
            parse_feedback(value or b"")
            return {}
        if topic == "otlp-spans":
            parse_request(value or b"")
        return self._readers[topic](value) if topic in self._readers else {}

    def _is_outdated(self, trace_id: str, dead_letter: DeadLetter) -> bool:
        arrived_at = format_time(dead_letter.arrived_s)
        return any(
            "erased_at" in decision or decision["received_at"] > arrived_at
            for decision in self._store.decisions.get_history(trace_id)
        )
