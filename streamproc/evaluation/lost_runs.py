"""Builds the notice that counts a dead-lettered trace in the totals, from the fields that can still be read."""

from contextlib import suppress
from datetime import datetime
from typing import Any, cast

from xxhash import xxh3_128_hexdigest

from streamproc.core.contracts.records import LOST, TraceDict, WaitingNoticeDict, format_time
from streamproc.core.validation.trace_labels import is_id, read_partial_trace
from streamproc.core.validation.trace_parser import strip_prefix
from streamproc.policy.policy import Policies

UNKNOWN_VERSION = "unknown"


def build_lost_notice(value: bytes | None, policies: Policies, received_at: str, offset: int) -> WaitingNoticeDict:
    """The notice has the id that the trace would have, so a later decision for the trace replaces it."""
    body = strip_prefix(value or b"")
    fields = read_partial_trace(body)
    content_hash = xxh3_128_hexdigest(body)
    metadata = fields.get("metadata")
    metadata = {k: v for k, v in metadata.items() if isinstance(v, str)} if isinstance(metadata, dict) else {}
    names = {
        "trace_id": _get_identifier(fields, "trace_id", "") or content_hash,
        "run_group_id": _get_identifier(fields, "run_group_id", ""),
        "prompt_version": _get_identifier(fields, "prompt_version", UNKNOWN_VERSION),
        "model_version": _get_identifier(fields, "model_version", UNKNOWN_VERSION),
        "application": _get_identifier(fields, "application", ""),
    }
    notice = names | {
        "timestamp": _parse_timestamp(fields.get("timestamp")) or received_at,
        "overall_status": LOST,
        "reasons": [],
        "gate_results": [],
        "total_latency_ms": 0,
        "tokens_used": {"input_tokens": 0, "output_tokens": 0},
        "content_hash": content_hash,
        "received_at": received_at,
        "received_offset": offset,
        "eval_timestamp": received_at,
        "policy_id": policies.select_policy(cast(TraceDict, names | {"metadata": metadata})).id,
        "revision": 0,
        "sample_rate": 0,
    }
    return cast(WaitingNoticeDict, notice)


def _get_identifier(fields: dict[str, Any], name: str, default: str) -> str:
    value = fields.get(name)
    return str(value) if is_id(value) or type(value) is int else default


def _parse_timestamp(value: object) -> str | None:
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str) and (timestamp := datetime.fromisoformat(value.upper())).tzinfo:
            return format_time(timestamp.timestamp())
    return None
