"""GenAI events that are log records. They hold the messages of the span that they name."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from streamproc.otlp.adapters import select_adapter
from streamproc.otlp.model_steps import read_conversation
from streamproc.otlp.spans import Attributes, Span, decode_attributes, decode_value, get_event_name, has_valid_ids
from streamproc.otlp.step_reader import is_own_service
from streamproc.otlp.steps import LogEntry, Step
from streamproc.otlp.values import coerce_object


def read_log_steps(request: ExportLogsServiceRequest) -> Iterator[tuple[str, Step]]:
    """Yield one step, with its trace id, for each span that has messages in `request`."""
    entries: defaultdict[tuple[str, str], list[LogEntry]] = defaultdict(list)
    occurrence_counts: Counter[str] = Counter()
    for resource in request.resource_logs:
        if is_own_service(decode_attributes(resource.resource.attributes)):
            continue
        for record in (record for scope in resource.scope_logs for record in scope.log_records):
            if has_valid_ids(record) and (name := get_event_name(record)) and (entry := _read_entry(record, name)):
                occurrence_counts[entry["id"]] += 1  # equal messages can have equal timestamps
                entry["id"] += str(occurrence_counts[entry["id"]])
                entries[record.trace_id.hex(), record.span_id.hex()].append(entry)
    for (trace_id, span_id), span_entries in entries.items():
        yield trace_id, build_log_step(span_id, span_entries)


def build_log_step(span_id: str, entries: list[LogEntry]) -> Step:
    return {
        "kind": "log",
        "span_id": "log-" + _compute_digest("".join(entry["id"] for entry in entries).encode()),
        "parent_id": span_id,
        "name": "",
        "start_ns": entries[0]["time_ns"],
        "end_ns": entries[-1]["time_ns"],
        "failed": False,
        "labels": {},
        "entries": entries,
    }


def read_log_entry(entry_id: str, time_ns: int, name: str, attributes: Attributes, body: object) -> LogEntry | None:
    """Return None if the event has no message."""
    fields = coerce_object(body)
    span = Span("", "", "", False, name, 0, 0, False, "", attributes | fields, 0, [(name, fields)], {})
    messages, reply = read_conversation(span, select_adapter(span.attributes, span.events))
    return {"id": entry_id, "time_ns": time_ns, "messages": messages, "reply": reply} if messages or reply else None


def _read_entry(record: LogRecord, name: str) -> LogEntry | None:
    entry_id = _compute_digest(record.SerializeToString(deterministic=True))
    time_ns = record.time_unix_nano or record.observed_time_unix_nano
    return read_log_entry(entry_id, time_ns, name, decode_attributes(record.attributes), decode_value(record.body))


def _compute_digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()
