"""Produces records from the event loop, and resolves each request's future when the broker acknowledges them."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.web.asgi_request import RETRY_AFTER_HEADERS, HttpError

_POLL_INTERVAL_S = 0.002
_LOG_INTERVAL_S = 10
_MISSING_TOPIC_CODES = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION)
_PRODUCER_OPTIONS = {
    "message.timeout.ms": 5000,  # half of an OpenTelemetry exporter's deadline, so that it can retry
    "linger.ms": 2,
    "queue.buffering.max.kbytes": 64 * 1024,
    "allow.auto.create.topics": False,
    "topic.metadata.propagation.max.ms": 1000,
    "log_level": 2,
}

Record = tuple[bytes, str | None]

log = logging.getLogger(__name__)


class _Batch:
    """The records of one event loop iteration for one topic. Their requests succeed or fail together."""

    def __init__(self, topic: str, build_error: Callable[[str, KafkaError], HttpError]) -> None:
        self.topic = topic
        self.records: list[Record] = []
        self.waiters: list[asyncio.Future[None]] = []
        self.in_flight_count = 0
        self.loop = asyncio.get_running_loop()
        self._build_error = build_error

    def on_delivery(self, error: KafkaError | None, _: Message) -> None:
        self.in_flight_count -= 1
        if error is not None and self.waiters:
            self.resolve_futures(self._build_error(self.topic, error))
        elif not self.in_flight_count:
            self.resolve_futures(None)

    def resolve_futures(self, error: HttpError | None) -> None:
        waiters, self.waiters = self.waiters, []
        for waiter in waiters:
            if waiter.done():  # cancelled
                continue
            if error:
                waiter.set_exception(HttpError(error.status, str(error), error.headers))
            else:
                waiter.set_result(None)


class Publisher:
    """Delivery reports are served on the loop's own thread, so nothing here needs a lock.

    Records are produced once per loop iteration, since each call alone would wake the producer for a tiny request.
    """

    def __init__(self, cluster: KafkaClientFactory) -> None:
        self._cluster = cluster
        self._producer: Producer = cluster.create_producer(_PRODUCER_OPTIONS)
        self._producer.poll(0)  # serves the OAuth callback
        self._pending_batches: dict[str, _Batch] = {}
        self._is_polling = False
        self._next_log_time = 0.0

    def publish_records(self, topic: str, records: Sequence[Record]) -> "asyncio.Future[None]":
        """`records` holds at least one (value, key) pair. The future fails with 503 unless all are acknowledged."""
        batch = self._pending_batches.get(topic)
        if batch is None:
            batch = self._pending_batches[topic] = _Batch(
                self._cluster.qualify_name(topic), self._build_unavailable_error
            )
            batch.loop.call_soon(self._produce_batch, topic)
        future = batch.loop.create_future()
        batch.records += records
        batch.waiters.append(future)
        return future

    def close(self) -> None:
        self._producer.purge(blocking=False)
        self._producer.flush(1)

    def _produce_batch(self, topic: str) -> None:
        batch = self._pending_batches.pop(topic)
        records, batch.records = batch.records, []
        batch.in_flight_count = len(records)
        name, produce, on_delivery = batch.topic, self._producer.produce, batch.on_delivery
        try:
            for value, key in records:
                produce(name, value, key, on_delivery=on_delivery)
        except BufferError:
            batch.resolve_futures(HttpError(503, "the queue to Kafka is full; retrying is safe", RETRY_AFTER_HEADERS))
        except KafkaException as error:
            batch.resolve_futures(self._build_unavailable_error(name, error.args[0]))
            if error.args[0].code() == KafkaError._FATAL:
                self._replace_producer()
        if not self._is_polling:
            self._is_polling = True
            batch.loop.call_later(_POLL_INTERVAL_S, self._poll_deliveries, batch.loop)

    def _poll_deliveries(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            self._producer.poll(0)
        except KafkaException:  # only a fatal error is raised here
            self._replace_producer()
        self._is_polling = len(self._producer) > 0
        if self._is_polling:
            loop.call_later(_POLL_INTERVAL_S, self._poll_deliveries, loop)

    def _replace_producer(self) -> None:
        self.close()  # fails its pending futures
        self._producer = self._cluster.create_producer(_PRODUCER_OPTIONS)

    def _build_unavailable_error(self, topic: str, error: KafkaError) -> HttpError:
        cause = f"{topic} is missing: run `streamproc setup`" if error.code() in _MISSING_TOPIC_CODES else error.str()
        if (now := time.monotonic()) >= self._next_log_time:
            self._next_log_time = now + _LOG_INTERVAL_S
            log.warning("responding with 503", extra={"kafka": self._cluster.bootstrap, "cause": cause})
        return HttpError(503, f"Kafka did not acknowledge the record ({cause}); retrying is safe", RETRY_AFTER_HEADERS)
