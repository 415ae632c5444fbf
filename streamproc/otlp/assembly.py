"""Buffers each trace's steps in a persistent table until the trace is complete. The caller supplies the time.

A trace's state is under `t/TRACE` and each batch of its steps under `s/TRACE/FIRST_SPAN`.
`d/SECOND/TRACE` indexes traces by due time. Nothing is cached in memory.
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Any, NamedTuple, Protocol

import orjson

from streamproc.core.contracts.records import dump_compact_json
from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.otlp.mapping import ADVICE_KEY, UnusableTraceError, build_trace
from streamproc.otlp.steps import Step
from streamproc.otlp.stored_steps import upgrade_step

MAX_SPANS = 5000
MAX_OTHER_SPANS = 1000
"""Further inner spans that are unrelated to an LLM are omitted. They count towards no other limit."""
MAX_BUFFERED_BYTES = 4 * MAX_TRACE_BYTES
CLOSED_RETENTION_S = 86_400
"""How long late spans of a closed trace are dropped. Otherwise they would be assembled as a complete trace."""

_LIMIT_MESSAGE = f"exceeds {MAX_SPANS:,} spans, {MAX_BUFFERED_BYTES:,} span bytes or {MAX_TRACE_BYTES:,} trace bytes"


class Table(Protocol):
    def get(self, key: tuple[int, bytes]) -> Any: ...

    def __setitem__(self, key: tuple[int, bytes], value: bytes) -> None: ...

    def pop(self, key: tuple[int, bytes], default: None, /) -> Any: ...

    def scan_prefix(self, partition: int, prefix: bytes) -> Iterator[tuple[bytes, bytes]]: ...


@dataclass
class PendingTraceState:
    """Stored as JSON: add fields with a default, and never change one."""

    due_s: int = 0
    span_ids: list[str] = field(default_factory=list)
    size_bytes: int = 0
    last_offset: int = 0
    has_root: bool = False
    has_output: bool = False
    too_large: bool = False
    closed: bool = False
    other_count: int = 0
    batch_ids: list[str] | None = None
    """None if each step is under its own span id."""


class AssemblyResult(NamedTuple):
    trace_id: str
    outcome: bytes | UnusableTraceError | None
    """The trace's JSON, the error that prevented assembly, or None if no model or agent ran."""
    advice: str | None
    """Why the trace will be unjudged."""
    steps: list[bytes]
    last_offset: int

    def build_partial_trace(self) -> bytes:
        """Return the JSON of what can still be read of a lost run: its id, its application and its versions."""
        fields: dict[str, Any] = {}
        with suppress(LookupError, TypeError, ValueError):
            for step in orjson.loads(b"[" + b",".join(self.steps) + b"]"):
                fields |= step["labels"] | ({"model_version": step["model"]} if step.get("model") else {})
        application = fields.get("application") or fields.get("service.name")
        return orjson.dumps(fields | {"trace_id": self.trace_id, "application": application, "metadata": fields})


class Assembler:
    """Assembles the traces of one table partition."""

    def __init__(self, table: Table, partition: int, grace_s: float, timeout_s: float) -> None:
        self._table = table
        self._partition = partition
        self._grace_s = grace_s
        self._timeout_s = timeout_s

    def add_steps(self, trace_id: str, steps: list[Step], offset: int, now_s: float) -> Counter[str]:
        """Return the counts of `kept`, `repeated` and `late` steps."""
        state = self._load_state(trace_id)
        if state.closed:
            return Counter(late=len(steps))
        existing_ids = set(state.span_ids)
        new_steps = {step["span_id"]: step for step in steps if step["span_id"] not in existing_ids}
        batch = [step for step in new_steps.values() if _admit_step(state, step)]
        encoded = dump_compact_json(batch)[1:-1]
        state.size_bytes += len(encoded)
        state.too_large |= state.size_bytes > MAX_BUFFERED_BYTES
        state.too_large |= len(state.span_ids) + len(batch) - state.other_count > MAX_SPANS
        if batch and not state.too_large:
            state.batch_ids = [*(state.batch_ids or state.span_ids), batch[0]["span_id"]]
            state.span_ids += [step["span_id"] for step in batch]
            self._table[self._build_key("s", trace_id, batch[0]["span_id"])] = encoded
        if batch:
            state.last_offset = offset
            is_ready = state.too_large or (state.has_root and state.has_output)
            self._schedule_trace(trace_id, state, now_s + (self._grace_s if is_ready else self._timeout_s))
        return Counter(kept=len(new_steps), repeated=len(steps) - len(new_steps))

    def list_due_traces(self, now_s: float, limit: int) -> list[str]:
        """Return up to `limit` ids of traces whose grace period or timeout has elapsed at `now_s`."""
        entries = (name.decode().split("/") for name, _ in self._table.scan_prefix(self._partition, b"d/"))
        return [entry[2] for entry in islice(takewhile(lambda entry: int(entry[1]) <= now_s, entries), limit)]

    def close_trace(self, trace_id: str, now_s: float) -> AssemblyResult | None:
        """Assemble a due trace. Return None if it is already closed, and delete its state."""
        state = self._load_state(trace_id)
        keys = [self._build_key("s", trace_id, span_id) for span_id in state.batch_ids or state.span_ids]
        steps = [self._table.pop(key, None) for key in keys]
        outcome, advice = (None, None) if state.closed else _assemble_trace(trace_id, state, steps)
        if outcome is None:
            self._table.pop(self._build_key("t", trace_id), None)
            self._table.pop(self._build_due_key(trace_id, state), None)
        else:
            self._schedule_trace(trace_id, PendingTraceState(state.due_s, closed=True), now_s + CLOSED_RETENTION_S)
        if state.closed:
            return None
        return AssemblyResult(trace_id, outcome, advice, [step for step in steps if step], state.last_offset)

    def _build_key(self, *parts: str) -> tuple[int, bytes]:
        return self._partition, "/".join(parts).encode()

    def _build_due_key(self, trace_id: str, state: PendingTraceState) -> tuple[int, bytes]:
        return self._build_key("d", f"{state.due_s:012}", trace_id)

    def _load_state(self, trace_id: str) -> PendingTraceState:
        stored = self._table.get(self._build_key("t", trace_id))
        return PendingTraceState(**orjson.loads(stored)) if stored else PendingTraceState()

    def _schedule_trace(self, trace_id: str, state: PendingTraceState, due_s: float) -> None:
        if state.due_s:
            self._table.pop(self._build_due_key(trace_id, state), None)
        state.due_s = math.ceil(due_s)
        self._table[self._build_due_key(trace_id, state)] = b"1"
        self._table[self._build_key("t", trace_id)] = dump_compact_json(state)


def _admit_step(state: PendingTraceState, step: Step) -> bool:
    """Record `step` in `state`, and return whether to store it."""
    if step["kind"] == "other" and step["parent_id"] and not step.get("entry"):
        if state.other_count >= MAX_OTHER_SPANS:
            return False
        state.other_count += 1
    state.has_root |= not step["parent_id"]
    state.has_output |= step["kind"] == "model" or bool(step.get("answer"))
    state.too_large |= bool(step.get("oversized"))
    return True


def _assemble_trace(
    trace_id: str, state: PendingTraceState, batches: list[Any]
) -> tuple[bytes | UnusableTraceError | None, str | None]:
    if state.too_large:
        return UnusableTraceError(trace_id, "too_large", _LIMIT_MESSAGE), None
    if None in batches:
        return UnusableTraceError(trace_id, "incomplete", "its earliest spans have expired"), None
    try:
        trace = build_trace(trace_id, list(map(upgrade_step, orjson.loads(b"[" + b",".join(batches) + b"]"))))
        encoded = orjson.dumps(trace)
    except UnusableTraceError as error:
        return error, None
    except (LookupError, TypeError, ValueError, AttributeError):  # or it would block its partition
        return UnusableTraceError(trace_id, "unreadable", "its steps are not in the assemble role's format"), None
    if trace is None:
        return None, None
    if len(encoded) > MAX_TRACE_BYTES:
        return UnusableTraceError(trace_id, "too_large", _LIMIT_MESSAGE), None
    return encoded, (trace["metadata"] or {})[ADVICE_KEY] if trace.get("unjudged_reason") else None
