"""Stored decisions, by trace id and through the index."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any

import orjson

from streamproc.core.contracts.records import DecisionDict, format_time
from streamproc.core.contribution import current_decision
from streamproc.core.erasure import erase_decision
from streamproc.core.experiments import is_experiment
from streamproc.store import layout
from streamproc.store.batch import WriteBatch
from streamproc.store.database import Database, is_valid_id
from streamproc.store.erasure_guard import ErasureGuard
from streamproc.store.erasures import ErasureRepository
from streamproc.store.errors import RejectedItem, StoreUnavailable
from streamproc.store.layout import DECISION_PARTITIONS, IndexPartition
from streamproc.store.paging import IndexScan, QueryScope
from streamproc.store.tables import DECISION_INDEX, DECISIONS, MAX_KEY, MIN_KEY, TOTALS, DecisionRow, IndexRow, KeyRange

DecisionScan = IndexScan[Any, DecisionDict]


class DecisionRepository:
    def __init__(self, database: Database, erasures: ErasureRepository) -> None:
        self._erasures = erasures
        self._database = database
        self._backend = database.backend

    def put_decisions(
        self, records: Iterable[tuple[DecisionDict, bytes]], sequences: Mapping[int, int] | None = None
    ) -> list[RejectedItem]:
        """`records` holds each decision with its JSON.

        A record whose index is in `sequences` does not replace one that was put with a higher sequence. `sequences`
        is read after `records` is exhausted.
        """
        expires_at = self._database.compute_expiry()
        guard = ErasureGuard(self._erasures, expires_at)
        batch = WriteBatch(DECISIONS, records, guard.build_row, partial(layout.build_run_pointer, expires_at))
        guard.index_decisions()
        if sequences:
            rejected_rows = self._put_sequenced_rows(batch.rows, list(map(sequences.get, batch.record_indexes)))
        else:
            rejected_rows = self._backend.put_rows(DECISIONS, batch.rows)
        self._backend.put_rows(TOTALS, layout.limit_pointers_per_group(batch.derived_values))
        if erased_ids := guard.find_missed_erasures():
            self.rewrite_decisions(erased_ids, partial(erase_decision, erased_at=format_time(self._database.clock())))
        return batch.list_rejected_records(rejected_rows)

    def get_history(self, trace_id: str) -> list[DecisionDict]:
        """Return the trace's decisions under all policies, oldest first."""
        return self.get_histories([trace_id])[trace_id]

    def get_histories(self, trace_ids: Iterable[str]) -> dict[str, list[DecisionDict]]:
        """Return the history of each trace, read in parallel."""
        histories: dict[str, list[DecisionDict]] = {trace_id: [] for trace_id in trace_ids}
        for rows in self._database.read_unexpired(DECISIONS, _build_trace_ranges(histories)):
            for row in rows:
                histories[row.trace_id].append(orjson.loads(row.full_decision))
        for history in histories.values():
            history.sort(key=itemgetter("eval_timestamp", "revision"))
        return histories

    def get_current_decision(self, trace_id: str, policy_id: str) -> DecisionDict | None:
        return get_current_decisions(self.get_history(trace_id)).get(policy_id)

    def rewrite_decisions(
        self, trace_ids: Iterable[str], transform: Callable[[DecisionDict], DecisionDict]
    ) -> dict[str, int]:
        """Overwrite each decision of the traces with `transform(decision)`. Return the decision count by trace id."""
        counts = dict.fromkeys(trace_ids, 0)

        def rewrite_row(row: DecisionRow) -> DecisionRow:
            counts[row.trace_id] += 1
            return row._replace(full_decision=orjson.dumps(transform(orjson.loads(row.full_decision))).decode())

        # Includes expired rows, which stay readable for days until DynamoDB deletes them.
        if rejected_rows := self._backend.rewrite_decisions(_build_trace_ranges(counts), rewrite_row):
            raise StoreUnavailable(f"the store rejected a rewritten decision: {rejected_rows[0].reason}")
        if any(counts.values()):
            self._backend.wipe_free_space()
        return counts

    def scan_decisions(self, scope: QueryScope, status: str | None = None, reason: str | None = None) -> DecisionScan:
        """Scan current decisions, newest trace first. `reason` is a reason code or its part before the colon."""
        return self.scan_partitions(scope, _select_partitions(status, reason), reason)

    def scan_partitions(
        self, scope: QueryScope, partitions: Iterable[IndexPartition], reason: str | None = None
    ) -> DecisionScan:
        application = scope.application
        application_suffix = layout.build_application_suffix(application)

        def is_candidate(row: IndexRow) -> bool:
            # The substring test is a fast prefilter.
            if reason is not None and not (
                reason in row.reasons and any(is_reason_match(code, reason) for code in row.reasons.split())
            ):
                return False
            if application is not None and layout.get_application_suffix(row.list_position) != application_suffix:
                return False
            policy_id = row.decision_id.partition("#")[0]
            return scope.covers(policy_id, row.prompt_version, row.model_version, application or "")

        def load_decisions(rows: list[IndexRow]) -> list[DecisionDict]:
            # The index has only a hash of the application, which does not show whether it is an experiment's.
            decisions = self._load_current_decisions(rows)
            return [decision for decision in decisions if application or not is_experiment(decision.get("application"))]

        return IndexScan(
            self._database,
            DECISION_INDEX,
            [shard_id for partition in partitions for shard_id in partition.shard_ids],
            is_candidate,
            load_decisions,
            scope.since.isoformat()[:19] if scope.since else MIN_KEY,
            scope.until.isoformat()[:19] if scope.until else MAX_KEY,
        )

    def _put_sequenced_rows(self, rows: list[DecisionRow], sequences: list[int | None]) -> list[RejectedItem]:
        plain_indexes = [index for index, sequence in enumerate(sequences) if sequence is None]
        sequences_by_index = {index: sequence for index, sequence in enumerate(sequences) if sequence is not None}
        sequenced_indexes = list(sequences_by_index)
        plain_rejections = self._backend.put_rows(DECISIONS, [rows[index] for index in plain_indexes])
        sequenced_rejections = self._backend.put_decisions_unless_older(
            [rows[index] for index in sequenced_indexes], list(sequences_by_index.values())
        )
        return [
            RejectedItem(indexes[item.index], item.reason)
            for indexes, items in ((plain_indexes, plain_rejections), (sequenced_indexes, sequenced_rejections))
            for item in items
        ]

    def _load_current_decisions(self, rows: list[IndexRow]) -> list[DecisionDict]:
        histories = self.get_histories(row.trace_id for row in rows)
        return [
            decision
            for row in rows
            for decision in get_current_decisions(histories[row.trace_id]).values()
            if layout.build_decision_id(decision) == row.decision_id
        ]


def get_current_decisions(history: Iterable[DecisionDict]) -> dict[str, DecisionDict]:
    """Return one trace's current decision by policy id."""
    by_policy = defaultdict(list)
    for decision in history:
        by_policy[decision["policy_id"]].append(decision)
    return {
        policy_id: decisions[0] if len(decisions) == 1 else current_decision(decisions)
        for policy_id, decisions in by_policy.items()
    }


def is_reason_match(code: str, reason: str) -> bool:
    """Return whether `reason` is `code` or its part before a colon."""
    return code == reason or code.startswith(reason + ":")


def _build_trace_ranges(trace_ids: Iterable[str]) -> list[KeyRange]:
    return [KeyRange(trace_id) for trace_id in trace_ids if is_valid_id(trace_id)]


def _select_partitions(status: str | None, reason: str | None) -> list[IndexPartition]:
    partitions = [partition for partition in DECISION_PARTITIONS if status in (None, partition.status)]
    if reason is None:
        return partitions
    is_gate_reason = is_reason_match(reason, "gate_failed")
    return [
        partition
        for partition in partitions
        if partition.status != "PASS" and (partition.status == "FAIL" and partition.source == "gates") == is_gate_reason
    ]
