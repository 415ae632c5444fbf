"""The `forward` role: sends each decision's scores to the destinations, retrying through their outages."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from functools import partial

from confluent_kafka import Message

from streamproc.common.retry import RetryPolicy
from streamproc.core.validation.record_reader import InvalidRecordError, RecordReader
from streamproc.destinations.destination import BATCH_SIZE
from streamproc.destinations.registry import open_destination
from streamproc.destinations.scores import Score, build_decision_scores
from streamproc.http.errors import ServiceUnavailableError
from streamproc.metrics.ingest import FORWARD_FAILURES, FORWARDED
from streamproc.runtime.agent import Agent, AgentContext, agent
from streamproc.runtime.batches import Batches
from streamproc.runtime.sink import Sink
from streamproc.settings import Settings

_AGENT_NAME_PREFIX = "forward-"

log = logging.getLogger(__name__)


class DestinationSink(Sink):
    retry_policy = RetryPolicy(initial_delay_s=0.2, max_delay_s=30)
    outage_error = ServiceUnavailableError

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._destination_name = context.name.removeprefix(_AGENT_NAME_PREFIX)
        self._destination = open_destination(self._destination_name, context.settings.destinations)
        self._reader = RecordReader("decision.json")
        self.unconfirmed_scores: list[Score] = []
        """Sent again with the next scores, whose outcome shows whether the destination accepts any."""
        self._failure_counter = FORWARD_FAILURES.labels(self._destination_name)

    def plan_writes(self, records: list[Message]) -> Iterator[Callable[[], None]]:
        latest_scores: dict[tuple[str, str], Score] = {}
        for record in records:
            try:
                scores = build_decision_scores(self._reader.read_record(record.value()))
            except InvalidRecordError as error:
                self.send_dead_letter(record, "invalid_record", str(error))
            else:
                latest_scores |= {(score.trace_id, score.name): score for score in scores}
        scores = list(latest_scores.values())
        for start in range(0, len(scores), BATCH_SIZE):
            yield partial(self._send_scores, scores[start : start + BATCH_SIZE])

    def report_outage(self, error: Exception) -> None:
        self._failure_counter.inc()
        log.warning("waiting for a destination", extra={"role": self.context.name, "cause": str(error)})

    def close_client(self) -> None:
        self._destination.close()

    def _send_scores(self, scores: list[Score]) -> None:
        latest_scores = {(score.trace_id, score.name): score for score in self.unconfirmed_scores + scores}
        delivery = self._destination.send_batch(list(latest_scores.values()))
        self.unconfirmed_scores = delivery.unconfirmed_scores
        self.has_unconfirmed_writes = bool(delivery.unconfirmed_scores)
        if self.has_unconfirmed_writes:
            FORWARDED.labels(self._destination_name, "skipped").inc(delivery.skipped_count)
            status = delivery.error_responses[-1].status
            self.report_outage(ServiceUnavailableError(f"every score so far was rejected with HTTP {status}"))
            return
        for outcome, count in (
            ("sent", delivery.sent_count),
            ("skipped", delivery.skipped_count),
            ("refused", delivery.rejected_count),
        ):
            FORWARDED.labels(self._destination_name, outcome).inc(count)
        if delivery.rejected_count:
            log_fields = {
                "role": self.context.name,
                "scores": delivery.rejected_count,
                "status": delivery.error_responses[0].status,
            }
            log.error("a destination refused scores", extra=log_fields)


@asynccontextmanager
async def open_destination_sink(context: AgentContext) -> AsyncIterator[DestinationSink]:
    with closing(DestinationSink(context)) as sink:
        yield sink


@agent("decisions", name="forward", lifespan=open_destination_sink)
async def forward_scores(batches: Batches, sink: DestinationSink) -> None:
    sink.unconfirmed_scores, sink.has_unconfirmed_writes = [], False  # their records are delivered again
    await sink.write_batches(batches)


def create_forward_agents(settings: Settings) -> list[Agent]:
    """Return one agent per destination. Each has its own consumer group, so an outage of one blocks no other."""
    for name in settings.destinations.forward:
        open_destination(name, settings.destinations).close()  # an invalid setting fails at start-up
    return [replace(forward_scores, name=_AGENT_NAME_PREFIX + name) for name in settings.destinations.forward]
