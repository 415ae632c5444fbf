"""The `groups` role: aggregates decisions into run groups and rollups, and counts each trace once."""

import time
from functools import cache
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from streamproc.core.aggregation.aggregator import Aggregator, RollupKey, get_stored_key
from streamproc.core.aggregation.series_limiter import SeriesLimiter
from streamproc.core.contracts.records import DecisionDict, RollupDict, RunGroupDict, dump_compact_json
from streamproc.core.contribution import Contribution, apply_contribution, build_contribution
from streamproc.core.validation.record_reader import InvalidRecordError, RecordReader
from streamproc.metrics.pipeline import DUPLICATE_DECISIONS
from streamproc.pipeline.deduplication import DeduplicationStore, build_trace_key
from streamproc.runtime.agent import agent
from streamproc.runtime.batches import Batches
from streamproc.runtime.table import PartitionedTable

_GROUP, _ROLLUP, _SERIES_LIMITER = b"g", b"r", b"v"

Entry = tuple[bytes, str, Contribution, Contribution | None]
"""A trace's deduplication key, the policy id, a decision's contribution and the one that it supersedes."""


@agent("decisions", "waiting", name="groups", table="raw")
async def aggregate_decisions(batches: Batches) -> None:
    readers: dict[str, RecordReader[Any]] = {
        batches.context.cluster.qualify_name("decisions"): RecordReader("decision.json"),
        batches.context.cluster.qualify_name("waiting"): RecordReader("waiting_notice.json"),
    }
    aggregators = {partition: PartitionAggregator(batches.table, partition) for partition in batches.partitions}
    for aggregator in aggregators.values():
        batches.add_checkpoint_hook(aggregator.flush_changes)
    async for batch in batches:
        for partition, (entries, broker_time_s) in _read_entries(batch, readers, batches).items():
            aggregators[partition].add_entries(entries, broker_time_s)


def _read_entries(
    records: list[Any], readers: dict[str, RecordReader[Any]], batches: Batches
) -> dict[int, tuple[list[Entry], float]]:
    """Return each partition's entries, with the broker timestamp of the first."""
    by_partition: dict[int, tuple[list[Entry], float]] = {}
    for record in records:
        try:
            decision = readers[record.topic()].read_record(record.value())
            superseded = _parse_superseded(decision) if "supersedes" in decision else None
        except InvalidRecordError as error:
            batches.send_dead_letter(record, "invalid_record", str(error))
            continue
        policy_id, partition = decision["policy_id"], record.partition()
        key = build_trace_key(policy_id, decision["trace_id"])
        if partition not in by_partition:
            by_partition[partition] = [], record.timestamp()[1] / 1000
        by_partition[partition][0].append((key, policy_id, build_contribution(decision), superseded))
    return by_partition


class PartitionAggregator:
    def __init__(self, table: PartitionedTable, partition: int) -> None:
        self._table = table
        self._partition = partition
        self._deduplication_store = DeduplicationStore(table, partition)
        self._series_limiter = SeriesLimiter(
            lambda name: self._load_json(_SERIES_LIMITER + name),
            lambda name, value: table.__setitem__((partition, _SERIES_LIMITER + name), dump_compact_json(value)),
            lambda key: (partition, _build_rollup_name(key)) in table,
        )
        self._aggregator = self._create_aggregator()

    def add_entries(self, entries: list[Entry], broker_time_s: float) -> None:
        histories = self._deduplication_store.get_histories([entry[0] for entry in entries])
        replace, duplicate_count = self._aggregator.replace_contribution, 0
        for key, policy_id, latest, superseded in entries:
            before, history = apply_contribution(histories.get(key, []), latest, superseded)
            histories[key] = history
            duplicate_count += not replace(policy_id, before, history[-1])
        self._deduplication_store.put_histories(histories, broker_time_s)
        DUPLICATE_DECISIONS.inc(duplicate_count)

    def flush_changes(self) -> None:
        table, partition, dumps, now_s = self._table, self._partition, dump_compact_json, time.time()
        aggregator, self._aggregator = self._aggregator, self._create_aggregator()
        groups, rollups = [], []
        for group in aggregator.collect_changed_groups(now_s):
            key = dumps((group["run_group_id"], group["policy_id"]))
            value = table[partition, _GROUP + key] = dumps(group)
            groups.append((value, key))
        writer = f"{partition}-{now_s * 1000:.0f}"
        for rollup_key, rollup in aggregator.collect_changed_rollups(now_s, writer=writer).items():
            value = table[partition, _build_rollup_name(rollup_key)] = dumps(rollup)
            rollups.append((value, dumps((*rollup_key[:3], rollup["hour"], rollup["writer"]))))
        table.send_records("run-groups", groups)
        table.send_records("rollups", rollups)
        self._deduplication_store.flush_changes()

    def _create_aggregator(self) -> Aggregator:
        return Aggregator(self._load_group, self._load_rollup, self._series_limiter.route_changes)

    def _load_group(self, run_group_id: str, policy_id: str) -> RunGroupDict | None:
        group: RunGroupDict | None = self._load_json(_GROUP + orjson.dumps((run_group_id, policy_id)))
        return group

    def _load_rollup(self, key: RollupKey) -> RollupDict | None:
        rollup: RollupDict | None = self._load_json(_build_rollup_name(key))
        return rollup

    def _load_json(self, name: bytes) -> Any:
        stored = self._table.get((self._partition, name))
        return orjson.loads(stored) if stored else None


def _build_rollup_name(key: RollupKey) -> bytes:
    return _ROLLUP + orjson.dumps(get_stored_key(key))


@cache
def _get_contribution_adapter() -> TypeAdapter[Contribution]:
    return TypeAdapter(Contribution)


def _parse_superseded(decision: DecisionDict) -> Contribution | None:
    if decision["supersedes"] is None:
        return None
    try:
        superseded = _get_contribution_adapter().validate_python(decision["supersedes"])
    except ValidationError:
        superseded = None
    if superseded is None or superseded.status not in ("PASS", "FAIL", "REVIEW", "UNJUDGED"):
        raise InvalidRecordError("$.supersedes is not a valid contribution")
    return superseded
