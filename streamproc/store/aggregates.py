"""Stored run groups, rollups, and hourly and daily totals."""

from collections.abc import Iterable
from functools import partial
from operator import itemgetter
from typing import Literal

import orjson

from streamproc.core.aggregation.aggregator import RollupKey
from streamproc.core.contracts.records import RollupDict, RunGroupDict
from streamproc.store import layout, rollups
from streamproc.store.batch import WriteBatch
from streamproc.store.database import Database, is_valid_id
from streamproc.store.errors import RejectedItem
from streamproc.store.paging import IndexScan, QueryScope
from streamproc.store.rollups import Bucket
from streamproc.store.tables import MAX_KEY, MIN_KEY, TOTALS, KeyRange, TotalsRow

_get_group_identity = itemgetter("run_group_id", "policy_id")
_get_rollup_identity = itemgetter("policy_id", "prompt_version", "model_version", "hour", "writer")

GroupSelection = Literal["unstable", "repeated", "all"]
"""`repeated` groups have two or more verdicts. `all` adds those with one verdict, or with several versions."""
_GROUP_SHARDS: dict[GroupSelection, list[str]] = {
    "unstable": layout.UNSTABLE_GROUP_SHARDS,
    "repeated": layout.UNSTABLE_GROUP_SHARDS + layout.STABLE_GROUP_SHARDS,
    "all": layout.UNSTABLE_GROUP_SHARDS + layout.STABLE_GROUP_SHARDS + layout.UNLISTED_GROUP_SHARDS,
}


class AggregateRepository:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._backend = database.backend

    def put_run_groups(self, records: Iterable[tuple[RunGroupDict, bytes]]) -> list[RejectedItem]:
        """`records` holds each run group with its JSON."""
        expires_at = self._database.compute_expiry()
        build_row = partial(layout.build_group_row, expires_at)
        build_pointer = partial(layout.build_group_pointer, expires_at)
        batch = WriteBatch(TOTALS, records, build_row, build_pointer, _get_group_identity)
        rejected_rows = self._backend.put_rows(TOTALS, batch.rows + batch.derived_values)
        if not rejected_rows:
            self._backend.delete_earlier_versions(batch.rows)
        return batch.list_rejected_records(row for row in rejected_rows if row.index < len(batch.rows))

    def put_rollups(self, records: Iterable[tuple[RollupDict, bytes]]) -> list[RejectedItem]:
        """`records` holds each rollup with its JSON."""
        batch = WriteBatch(TOTALS, records, rollups.build_rollup_row, rollups.get_rollup_key, _get_rollup_identity)
        rejected_rows = self._backend.put_unless_older(batch.rows)
        rollups.refresh_sums(self._backend, list(set(batch.derived_values)))
        return batch.list_rejected_records(rejected_rows)

    def get_run_group(self, run_group_id: str, policy_id: str) -> RunGroupDict | None:
        return self.get_run_groups([(run_group_id, policy_id)]).get((run_group_id, policy_id))

    def get_run_groups(self, keys: Iterable[tuple[str, str]]) -> dict[tuple[str, str], RunGroupDict]:
        """Read the `(run_group_id, policy_id)` keys in parallel. The result omits keys with no stored group."""
        ranges = [
            KeyRange.from_prefix(layout.build_group_partition(run_group_id), f"{policy_id}#", limit=1)
            for run_group_id, policy_id in keys
            if is_valid_id(run_group_id) and is_valid_id(policy_id)
        ]
        groups = (orjson.loads(row.record) for row in self._read_rows(ranges))
        return {_get_group_identity(group): group for group in groups}

    def list_run_trace_ids(self, run_group_id: str, policy_id: str, limit: int) -> list[str]:
        """Return the ids of the group's newest traces with a verdict. A trace may since have changed group."""
        key_range = KeyRange.from_prefix(layout.build_runs_partition(run_group_id), f"{policy_id}#", limit)
        return [row.record for row in self._read_rows([key_range])]

    def scan_run_groups(self, scope: QueryScope, selection: GroupSelection) -> IndexScan[TotalsRow, RunGroupDict]:
        """Scan groups by descending hour of their last update."""

        def is_candidate(pointer: TotalsRow) -> bool:
            return scope.policy_id is None or scope.policy_id == _parse_group_key(pointer)[1]

        def is_match(pointer: TotalsRow, group: RunGroupDict) -> bool:
            return layout.build_group_pointer(pointer.expires_at, group) == pointer and any(
                scope.covers(
                    group["policy_id"],
                    version["prompt_version"],
                    version["model_version"],
                    version.get("application", ""),
                )
                for version in group["versions"]
            )

        def load_groups(pointers: list[TotalsRow]) -> list[RunGroupDict]:
            keys = list(map(_parse_group_key, pointers))
            groups = map(self.get_run_groups(keys).get, keys)
            return [
                group for pointer, group in zip(pointers, groups, strict=True) if group and is_match(pointer, group)
            ]

        first_hour, last_hour = scope.hours
        shard_ids = _GROUP_SHARDS[selection]
        return IndexScan(self._database, TOTALS, shard_ids, is_candidate, load_groups, first_hour, last_hour + MAX_KEY)

    def get_rollups(self, key: RollupKey) -> list[RollupDict]:
        """Return each writer's latest rollup."""
        return [orjson.loads(row.record) for row in self._read_rows([KeyRange(layout.build_writers_partition(key))])]

    def get_daily_totals(self, first_day: str | None = None, last_day: str | None = None) -> list[Bucket]:
        """The bounds are UTC days such as `2026-08-04`, and are inclusive."""
        key_range = KeyRange(layout.DAYS_PARTITION, first_day or MIN_KEY, (last_day or "") + MAX_KEY)
        return list(map(rollups.parse_bucket, self._read_rows([key_range])))

    def get_hourly_totals(self, days: Iterable[str]) -> list[Bucket]:
        ranges = [KeyRange(layout.build_hours_partition(day)) for day in days]
        return list(map(rollups.parse_bucket, self._read_rows(ranges)))

    def _read_rows(self, ranges: list[KeyRange]) -> list[TotalsRow]:
        return [row for rows in self._database.read_unexpired(TOTALS, ranges) for row in rows]


def _parse_group_key(pointer: TotalsRow) -> tuple[str, str]:
    run_group_id, policy_id = orjson.loads(pointer.record)
    return run_group_id, policy_id
