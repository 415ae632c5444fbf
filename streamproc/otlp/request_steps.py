"""Reduces an export request, of spans or of log records, to steps."""

from typing import NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from streamproc.core.experiments import EXPERIMENT_TRACE_ID_PREFIX
from streamproc.otlp.logs import read_log_steps
from streamproc.otlp.requests import ExportRequest, count_invalid_items, count_items
from streamproc.otlp.spans import read_spans
from streamproc.otlp.step_reader import read_span_steps
from streamproc.otlp.steps import Step


class RequestSteps(NamedTuple):
    steps: list[tuple[str, Step]]
    """Each with its trace id."""
    invalid_count: int
    omitted_count: int
    """Valid spans and log records that yield no step."""


def read_request_steps(request: ExportRequest) -> RequestSteps:
    if isinstance(request, ExportLogsServiceRequest):
        steps = list(read_log_steps(request))
        read_count = sum(len(step["entries"]) for _, step in steps)
    else:
        steps = list(read_span_steps(read_spans(request)))
        read_count = len(steps)
    unread_count = count_items(request) - read_count
    invalid_count = count_invalid_items(request) if unread_count else 0
    live_steps = [entry for entry in steps if not entry[0].startswith(EXPERIMENT_TRACE_ID_PREFIX)]
    return RequestSteps(live_steps, invalid_count, unread_count - invalid_count + len(steps) - len(live_steps))
