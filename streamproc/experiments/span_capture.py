"""Collects the spans and log records of each call from the application's global OpenTelemetry providers."""

import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakSet

from streamproc.core.experiments import EXPERIMENT_TRACE_ID_PREFIX

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

_LOGS_API_MODULES = ("opentelemetry.logs", "opentelemetry._logs")  # since 1.46, and before

_captures_by_trace_id: dict[int, "CapturedSpans"] = {}
_observed_providers: WeakSet[Any] = WeakSet()
_lock = threading.Lock()


class CapturedSpans(NamedTuple):
    root_id: int
    """The id of the parent of the outermost spans. That parent is not recorded."""
    spans: list["ReadableSpan"]
    log_records: list[Any]


@contextmanager
def capture_spans() -> Iterator[CapturedSpans]:
    """Capture the spans that start in the block's context and end before it exits."""
    captured = CapturedSpans(secrets.randbits(63) + 1, [], [])
    if "opentelemetry.sdk.trace" not in sys.modules:  # the SDK is the application's dependency
        yield captured
        return
    from opentelemetry import context, trace

    _observe_provider(trace.get_tracer_provider(), "add_span_processor", _create_span_processor)
    if logs_api := next(filter(None, map(sys.modules.get, _LOGS_API_MODULES)), None):
        _observe_provider(logs_api.get_logger_provider(), "add_log_record_processor", _LogProcessor)
    trace_id = int(EXPERIMENT_TRACE_ID_PREFIX + secrets.token_hex(8), 16)
    # A sampled parent overrides the ratio of a parent-based sampler.
    parent = trace.SpanContext(trace_id, captured.root_id, False, trace.TraceFlags(trace.TraceFlags.SAMPLED))
    _captures_by_trace_id[trace_id] = captured
    token = context.attach(trace.set_span_in_context(trace.NonRecordingSpan(parent)))
    try:
        yield captured
    finally:
        context.detach(token)
        del _captures_by_trace_id[trace_id]


def _observe_provider(provider: Any, method_name: str, create_processor: Callable[[], object]) -> None:
    with _lock:
        if provider not in _observed_providers and hasattr(provider, method_name):
            getattr(provider, method_name)(create_processor())
            _observed_providers.add(provider)


class _LogProcessor:
    """Has the methods of the SDK's `LogRecordProcessor`, whose module differs by version."""

    def on_emit(self, record: Any) -> None:
        if captured := _captures_by_trace_id.get(record.log_record.trace_id):
            captured.log_records.append(record.log_record)

    def enabled(self, *_: object, **__: object) -> bool:
        return bool(_captures_by_trace_id)

    def force_flush(self, *_: object, **__: object) -> bool:
        return True

    def shutdown(self, *_: object, **__: object) -> None:
        pass


def _create_span_processor() -> object:
    from opentelemetry.sdk.trace import SpanProcessor

    class CapturingProcessor(SpanProcessor):
        def on_end(self, span: "ReadableSpan") -> None:
            if captured := _captures_by_trace_id.get(span.context.trace_id):
                captured.spans.append(span)

    return CapturingProcessor()
