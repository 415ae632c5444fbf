"""Pagination over sharded index partitions."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from streamproc.store.database import Database
from streamproc.store.errors import InvalidQuery
from streamproc.store.tables import KeyRange, Row, Table

MAX_PAGE_SIZE = 1000
_LATER_SHARD_LIMITS = (150, 400)
_MAX_EXTRA_LOOKUPS = 200
_ITERATION_BATCH_SIZE = 1000
_MAX_COUNT_BATCHES = 3
_MAX_VERIFIED_COUNT = 100
_SORT_KEY = re.compile(r"[0-9A-Za-z:.#-]{1,60}")

Record = TypeVar("Record")


class QueryScope(Protocol):
    """The filters of a query. `streamproc.insights.Scope` implements and documents them."""

    @property
    def policy_id(self) -> str | None: ...

    @property
    def application(self) -> str | None: ...

    @property
    def since(self) -> datetime | None: ...

    @property
    def until(self) -> datetime | None: ...

    @property
    def hours(self) -> tuple[str, str]: ...

    def covers(self, policy_id: str, prompt_version: str, model_version: str, application: str) -> bool: ...


class Page(NamedTuple, Generic[Record]):
    records: list[Record]
    next_cursor: str | None
    """None on the last page."""


class RecordCount(NamedTuple):
    value: int
    precision: Literal["exact", "approximate", "lower_bound"]


@dataclass(frozen=True)
class IndexScan(Generic[Row, Record]):
    """Merges shards by descending sort key. Every sort key starts with a UTC time."""

    database: Database
    table: Table[Row]
    shard_ids: Sequence[str]
    is_candidate: Callable[[Row], bool]
    """Filters index rows before their records are read."""
    load_records: Callable[[list[Row]], list[Record]]
    """Omits the records whose index row is stale, and those that do not match the query."""
    start_key: str
    end_key: str
    """Exclusive."""

    def fetch_page(
        self, limit: int, cursor: str | None, find_latest_hour: Callable[[str], str | None] | None = None
    ) -> Page[Record]:
        """The read count is bounded, so a page can be short or empty and still have a `next_cursor`.

        `find_latest_hour(hour)` returns the latest hour, up to `hour`, that can contain a match, or None if no hour
        can. The scan skips the hours in between.
        """
        if not 1 <= limit <= MAX_PAGE_SIZE:
            raise InvalidQuery(f"limit must be from 1 to {MAX_PAGE_SIZE}, got {limit}")
        records: list[Record] = []
        end_key: str | None = min(_decode_cursor(cursor), self.end_key) if cursor else self.end_key
        remaining_lookups = limit + _MAX_EXTRA_LOOKUPS
        for shard_limit in (limit + 2, *_LATER_SHARD_LIMITS):
            if end_key is None:
                break
            rows, end_key = self._read_candidates(end_key, shard_limit)
            while rows:
                batch, rows = rows[: limit - len(records)], rows[limit - len(records) :]
                records += self.load_records(batch)
                remaining_lookups -= len(batch)
                if len(records) == limit or remaining_lookups <= 0:
                    return Page(records, _encode_cursor(self.table.get_sort_key(batch[-1]) if rows else end_key))
            if end_key and find_latest_hour:
                hour = find_latest_hour(end_key[:13])
                end_key = min(end_key, hour + ":60") if hour else None
        return Page(records, _encode_cursor(end_key))

    def iterate_records(self) -> Iterator[Record]:
        """Yield all matching records, in constant memory."""
        end_key: str | None = self.end_key
        while end_key:
            rows, end_key = self._read_candidates(end_key, _ITERATION_BATCH_SIZE)
            for start in range(0, len(rows), _ITERATION_BATCH_SIZE):
                yield from self.load_records(rows[start : start + _ITERATION_BATCH_SIZE])

    def count_records(self) -> RecordCount:
        """The read count is bounded: a long list is counted by its index rows, which include stale ones."""
        rows: list[Row] = []
        end_key: str | None = self.end_key
        for _ in range(_MAX_COUNT_BATCHES):
            if end_key:
                batch, end_key = self._read_candidates(end_key, _ITERATION_BATCH_SIZE)
                rows += batch
        if end_key:
            return RecordCount(len(rows), "lower_bound")
        if len(rows) > _MAX_VERIFIED_COUNT:
            return RecordCount(len(rows), "approximate")
        return RecordCount(len(self.load_records(rows)), "exact")

    def _read_candidates(self, end_key: str, shard_limit: int) -> tuple[list[Row], str | None]:
        """Read at most `shard_limit` (2 or more) rows of each shard. Return the candidates and the next `end_key`."""
        if self.start_key >= end_key:
            return [], None
        get_sort_key = self.table.get_sort_key
        ranges = [KeyRange(shard_id, self.start_key, end_key, shard_limit) for shard_id in self.shard_ids]
        shards = self.database.backend.read_ranges(self.table, ranges)
        # Below the highest key at which a shard was truncated, the merged order would have gaps.
        next_end_key = max((get_sort_key(rows[-1]) for rows in shards if len(rows) == shard_limit), default=None)
        now_s, min_key = self.database.clock(), next_end_key or self.start_key
        candidates = [
            row
            for rows in shards
            for row in rows
            if min_key <= get_sort_key(row) < end_key and (row.expires_at or 0) > now_s and self.is_candidate(row)
        ]
        return sorted(candidates, key=get_sort_key, reverse=True), next_end_key


def _encode_cursor(sort_key: str | None) -> str | None:
    return sort_key and sort_key.encode().hex()


def _decode_cursor(cursor: str) -> str:
    with suppress(ValueError):
        if _SORT_KEY.fullmatch(sort_key := bytes.fromhex(cursor).decode()):
            return sort_key
    raise InvalidQuery("cursor must be the next_cursor of an earlier page")
