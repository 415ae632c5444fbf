"""Produces an unprocessable record to `dead-letters`, so that its offset can be committed."""

import logging
from collections.abc import Sequence
from typing import Any

import orjson
from confluent_kafka import Message

from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.core.validation.trace_labels import read_trace_labels
from streamproc.core.validation.trace_parser import Violation
from streamproc.kafka.producer import BufferedProducer
from streamproc.metrics.pipeline import DEAD_LETTERS

_MAX_VALUE_BYTES = MAX_TRACE_BYTES + 256 * 1024
_MAX_KEY_BYTES = 64 * 1024
_MAX_ERROR_CHARACTERS = 2000

log = logging.getLogger(__name__)


def send_dead_letter(
    producer: BufferedProducer,
    role: str,
    record: Message,
    reason: str,
    error: str,
    violations: Sequence[Violation] = (),
) -> None:
    """`reason` is a code from a small fixed set. `error` is a readable message, and must not quote the record."""
    value, key = record.value(), record.key()
    source = {
        "source_topic": str(record.topic()),
        "source_partition": str(record.partition()),
        "source_offset": str(record.offset()),
    }
    headers = {"reason": reason, "error": error[:_MAX_ERROR_CHARACTERS], "role": role, **source}
    if role == "gate":
        headers |= read_trace_labels(value)
    if violations:
        headers["violations"] = orjson.dumps([violation._asdict() for violation in violations]).decode()
    if value and len(value) > _MAX_VALUE_BYTES:
        headers["truncated_from_bytes"] = str(len(value))
    producer.send_record(
        "dead-letters", value and value[:_MAX_VALUE_BYTES], key and key[:_MAX_KEY_BYTES], headers=headers
    )
    DEAD_LETTERS.labels(role, reason).inc()
    log.warning("dead letter", extra={"role": role, "reason": reason, **source})


def read_headers(record: Any) -> dict[str, str]:
    return {name: (value or b"").decode(errors="replace") for name, value in record.headers() or ()}
