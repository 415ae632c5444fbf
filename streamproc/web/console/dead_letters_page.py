"""The Dead letters page. It shows headers and ids, because a dead letter's value is not redacted."""

from collections import Counter
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import KafkaException
from fastapi import APIRouter, Response

from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import format_time
from streamproc.core.validation.trace_labels import is_id, read_partial_trace
from streamproc.kafka.dead_letters import read_headers
from streamproc.kafka.topic_reader import TopicReader
from streamproc.web.console.rendering import PageRoute, render_page
from streamproc.web.services import WithServices

_MAX_RECORDS_PER_PARTITION = 200
_MAX_ROW_COUNT = 100

router = APIRouter(route_class=PageRoute)


class DeadLetterSummary(NamedTuple):
    timestamp: str
    trace_id: str | None
    headers: dict[str, str]

    @property
    def reason(self) -> str:
        return self.headers.get("reason", "unknown")


@router.get("/console/dead-letters")
def render_dead_letters(services: WithServices, reason: str | None = None) -> Response:
    try:
        with closing(TopicReader(services.cluster, "dead-letters", tail_count=_MAX_RECORDS_PER_PARTITION)) as reader:
            summaries = [_summarize_record(record) for batch in reader.read_batches() for record in batch]
    except (StreamprocError, KafkaException) as error:
        return render_page("dead_letters", 503, error_message=str(error))
    summaries.sort(key=lambda summary: summary.timestamp, reverse=True)
    matches = [summary for summary in summaries if reason in (None, summary.reason)]
    return render_page(
        "dead_letters",
        error_message=None,
        dead_letters=matches[:_MAX_ROW_COUNT],
        match_count=len(matches),
        reason_counts=Counter(summary.reason for summary in summaries),
        skipped_count=reader.skipped_count,
        selected_reason=reason,
    )


def _summarize_record(record: Any) -> DeadLetterSummary:
    trace_id = read_partial_trace(record.value()).get("trace_id")
    timestamp = format_time(record.timestamp()[1] / 1000)
    return DeadLetterSummary(timestamp, trace_id if is_id(trace_id) else None, read_headers(record))
