"""Keeps erased text out of one batch of decisions, and indexes the rest so that it can be erased later."""

import orjson

from streamproc.core.contracts.records import DecisionDict, format_time
from streamproc.core.erasure import Subjects, build_subjects, can_hold_text, erase_decision
from streamproc.store import layout
from streamproc.store.erasures import ErasureRepository
from streamproc.store.tables import DecisionRow

_SUBJECT_FIELDS = ("trace_id", "content_hash", "timestamp", "received_at", "user_hash", "session_id")


class ErasureGuard:
    """A batch in which no decision can hold text makes no request."""

    def __init__(self, erasures: ErasureRepository, expires_at: int) -> None:
        self._erasures = erasures
        self._expires_at = expires_at
        self._tombstone_count: int | None = None
        self._unerased: list[DecisionDict] = []

    def build_row(self, decision: DecisionDict, body: bytes) -> DecisionRow:
        if can_hold_text(decision):
            if self._tombstone_count is None:
                self._tombstone_count = self._erasures.prepare_write()
            if self._tombstone_count and (erased_at := self._get_erasure_time(decision)):
                body = orjson.dumps(erase_decision(decision, erased_at))
            else:
                row = layout.build_decision_row(self._expires_at, decision, body)  # raises for a malformed decision
                self._unerased.append({name: decision.get(name) for name in _SUBJECT_FIELDS})  # type: ignore[arg-type]
                return row
        return layout.build_decision_row(self._expires_at, decision, body)

    def index_decisions(self) -> None:
        self._erasures.index_traces(
            (decision["trace_id"], self._build_subjects(decision))
            for decision in self._unerased
            if decision.get("user_hash") or decision.get("session_id")
        )

    def find_missed_erasures(self) -> list[str]:
        """After the write, return the ids of the traces that were erased during it."""
        if not self._unerased or self._erasures.refresh_tombstones() == self._tombstone_count:
            return []
        return [decision["trace_id"] for decision in self._unerased if self._get_erasure_time(decision)]

    def _get_erasure_time(self, decision: DecisionDict) -> str | None:
        erased_at_us = self._erasures.tombstones.get_erasure_time(self._build_subjects(decision))
        return format_time(erased_at_us / 1e6) if erased_at_us else None

    def _build_subjects(self, decision: DecisionDict) -> Subjects:
        return build_subjects(decision, self._erasures.pseudonymizer)
