"""Filters and deduplicates the records of `raw-traces` for a replay."""

import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from confluent_kafka import Message

from streamproc.core.contracts.records import TraceDict, format_record_time, format_time
from streamproc.core.contracts.trace_fields import get_application
from streamproc.core.validation.trace_parser import InvalidTrace, parse_trace
from streamproc.store import format_utc_second

# A trace arrives after its timestamp, unless its sender's clock or time zone is wrong.
_MAX_CLOCK_SKEW = timedelta(hours=14)


class SelectedTrace(NamedTuple):
    record: Message
    trace: TraceDict
    content_hash: str


class TraceFilter:
    def __init__(
        self,
        since: datetime,
        until: datetime | None,
        prompt_versions: Collection[str],
        model_version: str | None = None,
        application: str | None = None,
    ) -> None:
        """`since` and `until` are in UTC, and apply to each trace's `timestamp`."""
        self.arrived_since = since - _MAX_CLOCK_SKEW if since.year > 1 else None
        self._since = since.isoformat()[:19]
        self._until = (until or datetime.max.replace(tzinfo=UTC)).isoformat()[:19]
        self._prompt_versions = frozenset(prompt_versions)
        self._model_version = model_version
        self._application = application
        # A temporary file, because a week of traces has too many hashes for memory.
        self._seen = sqlite3.connect("")
        self._seen.execute("CREATE TABLE seen (content_hash BLOB PRIMARY KEY) WITHOUT ROWID")

    def select_traces(self, records: Iterable[Message]) -> Iterator[SelectedTrace]:
        now = format_time(time.time())
        for record in records:
            try:
                trace, content_hash, _ = parse_trace(record.value(), format_record_time(record.timestamp()[1], now))
            except InvalidTrace:  # the gate role dead-letters it
                continue
            if self._is_match(trace) and self._is_new(content_hash):
                yield SelectedTrace(record, trace, content_hash)

    def close(self) -> None:
        self._seen.close()

    def _is_match(self, trace: TraceDict) -> bool:
        if self._prompt_versions and trace["prompt_version"] not in self._prompt_versions:
            return False
        if self._model_version not in (None, trace["model_version"]):
            return False
        if self._application not in (None, get_application(trace)):
            return False
        return self._since <= format_utc_second(trace["timestamp"]) < self._until

    def _is_new(self, content_hash: str) -> bool:
        return bool(self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?)", [bytes.fromhex(content_hash)]).rowcount)
