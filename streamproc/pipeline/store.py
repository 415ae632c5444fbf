"""The `store` role: copies decisions, totals and feedback to the store, retrying through its outages."""

import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any

from confluent_kafka import Message

from streamproc.common.retry import RetryPolicy
from streamproc.core.validation.record_reader import InvalidRecordError, RecordReader
from streamproc.metrics.pipeline import STORE_FAILURES, STORE_SECONDS, STORE_WRITES
from streamproc.pipeline.feedback_reader import read_feedback_record
from streamproc.pipeline.store_maintenance import MAINTENANCE_INTERVAL_S, MaintenanceTasks
from streamproc.policy.models import LOCAL
from streamproc.runtime.agent import AgentContext, agent
from streamproc.runtime.batches import Batches
from streamproc.runtime.coalescer import Coalescer
from streamproc.runtime.sink import Sink
from streamproc.store import RejectedItem, Store, StoreUnavailable, open_store

PUTS: dict[str, Callable[[Store, Iterable[tuple[Any, bytes]]], list[RejectedItem]]] = {
    "decisions": lambda store, records: store.decisions.put_decisions(records),
    "run-groups": lambda store, records: store.aggregates.put_run_groups(records),
    "rollups": lambda store, records: store.aggregates.put_rollups(records),
}
_SCHEMAS = {"decisions": "decision.json", "run-groups": "run_group.json", "rollups": "rollup.json"}

log = logging.getLogger(__name__)


class StoreSink(Sink):
    retry_policy = RetryPolicy(initial_delay_s=0.2, max_delay_s=5)
    outage_error = StoreUnavailable

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._store = open_store(context.settings.store, retry_write=self.retry_through_outage)
        self._maintenance_store = open_store(context.settings.store)  # its writes fail in an outage
        self._readers = {topic: RecordReader(schema) for topic, schema in _SCHEMAS.items()}
        self.maintenance = MaintenanceTasks(self._maintenance_store, context)

    def plan_writes(self, records: list[Message]) -> Iterator[Callable[[], None]]:
        by_topic: defaultdict[str | None, list[Message]] = defaultdict(list)
        for record in records:
            by_topic[record.topic()].append(record)
        for topic in _SCHEMAS:
            if topic_records := by_topic[self.context.cluster.qualify_name(topic)]:
                yield partial(self._put_records, topic, topic_records)
        if feedback_records := by_topic[self.context.cluster.qualify_name("feedback")]:
            yield partial(self._put_feedback, feedback_records)

    def create_coalescer(self) -> Coalescer | None:
        """DynamoDB bills each write, and every partition of `groups` sends its changed rollups every second."""
        is_billed = self.context.settings.store.url.startswith("dynamodb:")
        return Coalescer(self.context.cluster.qualify_name("rollups")) if is_billed else None

    def report_outage(self, error: Exception) -> None:
        STORE_FAILURES.inc()
        log.warning("waiting for the store", extra={"cause": str(error)})

    def close_client(self) -> None:
        self._store.close()
        self._maintenance_store.close()

    def _put_feedback(self, records: list[Message]) -> None:
        self._store.erasures.prepare_write()
        valid, invalid = [], []
        for record in records:
            try:
                valid.append(read_feedback_record(record, self._store.erasures.pseudonymizer))
            except InvalidRecordError as error:
                invalid.append((record, str(error)))
        with STORE_SECONDS.time():
            self._store.feedback.put_feedback(valid)
        for record, message in invalid:
            self.send_dead_letter(record, "invalid_record", message)
        STORE_WRITES.labels("feedback").inc(len(valid))

    def _put_records(self, topic: str, records: list[Any]) -> None:
        read = self._readers[topic].read_record
        valid: list[Message] = []
        invalid = []
        sequences: dict[int, int] = {}

        def parse_records() -> Iterator[tuple[Any, bytes]]:
            for record in records:
                try:
                    parsed = read(value := record.value())
                    # Only a model can give one trace two verdicts. A conditional write costs a request, and stops
                    # a worker that resumes after its partition was reassigned from restoring the earlier one.
                    if (result := parsed.get("judge_result")) and _is_from_model(result):
                        sequences[len(valid)] = record.timestamp()[1]
                    yield parsed, value
                    valid.append(record)
                except InvalidRecordError as error:
                    invalid.append((record, str(error)))

        with STORE_SECONDS.time():
            if topic == "decisions":
                rejections = self._store.decisions.put_decisions(parse_records(), sequences)
            else:
                rejections = PUTS[topic](self._store, parse_records())
        for record, message in invalid:
            self.send_dead_letter(record, "invalid_record", message)
        for rejection in rejections:
            self.send_dead_letter(valid[rejection.index], "store_refused", rejection.reason)
        STORE_WRITES.labels(topic).inc(len(valid) - len(rejections))


def _is_from_model(judge_result: Any) -> bool:
    """On a topic other than `decisions`, `judge_result` is an unknown field of any type."""
    judge = judge_result.get("judge") if isinstance(judge_result, dict) else None
    return isinstance(judge, dict) and judge.get("provider") != LOCAL


@asynccontextmanager
async def open_store_sink(context: AgentContext) -> AsyncIterator[StoreSink]:
    with closing(StoreSink(context)) as sink, closing(sink.maintenance):
        yield sink


@agent(*_SCHEMAS, "feedback", name="store", lifespan=open_store_sink)
async def store_records(batches: Batches, sink: StoreSink) -> None:
    batches.run_periodically(MAINTENANCE_INTERVAL_S, lambda: sink.maintenance.start_tasks(batches.lag))
    try:
        await sink.write_batches(batches)
    finally:
        sink.maintenance.suspend_tasks()
