"""Reads a label file. Any invalid line is an error, since statistics from a subset would be misleading."""

import sys
from typing import Any

import orjson

from streamproc.common.errors import StreamprocError
from streamproc.common.json_framing import split_json_records
from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.insights.labels import Label

_FORMAT_HINT = 'a label is {"trace_id": "...", "faithful": true} or {"trace_id": "...", "status": "PASS"}'


def read_labels(name: str) -> dict[str, Label]:
    """`-` is standard input."""
    labels: dict[str, Label] = {}
    with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as stream:
        for line, record in split_json_records(stream, MAX_TRACE_BYTES):
            try:
                if isinstance(record, str):
                    raise ValueError(record)
                trace_id, label = _parse_label(orjson.loads(record))
                if labels.setdefault(trace_id, label) != label:
                    raise ValueError(f"{trace_id!r:.300} has a conflicting label on an earlier line")
            except orjson.JSONDecodeError as error:
                raise StreamprocError(f"{name}:{line}: not JSON ({error.msg}); {_FORMAT_HINT}") from None
            except ValueError as error:
                raise StreamprocError(f"{name}:{line}: {error}") from None
    if not labels:
        raise StreamprocError(f"{name} contains no labels; {_FORMAT_HINT}")
    return labels


def _parse_label(record: Any) -> tuple[str, Label]:
    match record:
        case {"trace_id": str() | int() as trace_id, "faithful": faithful} if faithful is not None:
            if faithful not in (True, False):
                raise ValueError(f"faithful should be true or false, without quotes, not {faithful!r:.40}")
            return str(trace_id), bool(faithful)
        case {"trace_id": str() | int() as trace_id, "status": status}:
            if (normalized_status := str(status).strip().upper()) not in ("PASS", "FAIL"):
                raise ValueError(f"status should be PASS or FAIL, not {status!r:.40}")
            return str(trace_id), "PASS" if normalized_status == "PASS" else "FAIL"
    raise ValueError(_FORMAT_HINT)
