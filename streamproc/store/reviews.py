"""Stored reviews, and the queue of decisions that await one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf
from typing import Any, Literal

import orjson
from xxhash import xxh3_128_hexdigest

from streamproc.core.contracts.records import DecisionDict
from streamproc.store import layout
from streamproc.store.database import Database, is_valid_id
from streamproc.store.decisions import DecisionRepository, DecisionScan, get_current_decisions
from streamproc.store.feedback import FeedbackRepository
from streamproc.store.layout import DECISION_PARTITIONS, UNPUBLISHED_PARTITION
from streamproc.store.paging import IndexScan, QueryScope
from streamproc.store.review_leases import acquire_leases
from streamproc.store.tables import DECISION_INDEX, DECISIONS, TOTALS, DecisionRow, IndexRow, KeyRange, TotalsRow

Queue = Literal["all", "doubtful", "audit", "feedback"]

_UNPUBLISHED_BATCH_SIZE = 100
_HISTORY_BATCH_SIZE = 50
_LABELS_PREFIX = "labels#"
_LATEST_LABELS_PARTITION = "latest-labels"


class ReviewRepository:
    def __init__(self, database: Database, decisions: DecisionRepository, feedback: FeedbackRepository) -> None:
        self._feedback = feedback
        self._database = database
        self._decisions = decisions

    def claim_review(self, review: DecisionDict) -> bool:
        """Store `review` as unpublished. Return False if another review has its key."""
        row = self._build_row(review)._replace(list_id=UNPUBLISHED_PARTITION)
        return self._database.backend.put_if_absent(DECISIONS, row)

    def list_unpublished_reviews(self) -> list[DecisionDict]:
        """A review is unpublished until `confirm_review` or `put_decisions` writes it."""
        index_range = KeyRange(UNPUBLISHED_PARTITION, limit=_UNPUBLISHED_BATCH_SIZE)
        [index_rows] = self._database.read_unexpired(DECISION_INDEX, [index_range])
        rows = self._read_unpublished_rows([(row.trace_id, row.decision_id) for row in index_rows])
        return [orjson.loads(row.full_decision) for row in rows]

    def is_unpublished(self, review: DecisionDict) -> bool:
        return bool(self._read_unpublished_rows([(review["trace_id"], layout.build_decision_id(review))]))

    def confirm_review(self, review: DecisionDict) -> None:
        """Index a published review, and remove the decisions that it supersedes from the index and so the queue."""
        review_id, prefix = layout.build_decision_id(review), f"{review['policy_id']}#{review['content_hash']}#"

        def reindex_row(row: DecisionRow) -> DecisionRow | None:
            if row.expires_at <= self._database.clock():
                return None
            if row.decision_id == review_id:
                return self._build_row(orjson.loads(row.full_decision))
            is_superseded = row.list_id and not row.decision_id.startswith(prefix + "review")
            return row._replace(list_id=None) if is_superseded else None

        self._database.backend.rewrite_decisions([KeyRange.from_prefix(review["trace_id"], prefix)], reindex_row)

    def scan_queue(self, scope: QueryScope, queue: Queue, audit_slot_counts: Mapping[str, int]) -> DecisionScan:
        """Scan the decisions that await a review, newest trace first. Erased decisions are omitted.

        A trace is audited if its audit slot is below the entry of `audit_slot_counts` for its status.
        The `feedback` queue is not part of `all`, and is ordered by the time of the feedback.
        """
        if queue == "feedback":
            return self._feedback.scan_negative_traces(scope, partial(self._load_undecided_traces, scope))
        slot_counts: dict[str, float] = {} if queue == "doubtful" else dict(audit_slot_counts)
        if queue != "audit":
            slot_counts["REVIEW"] = inf
        partitions = [
            partition
            for partition in DECISION_PARTITIONS
            if partition.status in slot_counts
            and (
                partition.source == "audit"
                or partition.status == "REVIEW"
                or (partition.source == "judge" and slot_counts[partition.status] > 1)
            )
        ]
        scan = self._decisions.scan_partitions(scope, partitions)

        def is_candidate(row: IndexRow) -> bool:
            status = row.list_id.partition("#")[0]
            return layout.get_audit_slot(row.trace_id) < slot_counts[status] and scan.is_candidate(row)

        def load_unerased_decisions(rows: list[IndexRow]) -> list[DecisionDict]:
            return [decision for decision in scan.load_records(rows) if "erased_at" not in decision]

        return replace(scan, is_candidate=is_candidate, load_records=load_unerased_decisions)

    def lease_decisions(self, scan: DecisionScan, holder: str) -> DecisionScan:
        """Return a scan that leases its decisions to `holder`, and omits those that another holder has."""

        def load_leased_decisions(rows: list[Any]) -> list[DecisionDict]:
            decisions = scan.load_records(rows)
            trace_ids = list(dict.fromkeys(decision["trace_id"] for decision in decisions))
            leased_ids = acquire_leases(self._database, trace_ids, holder)
            return [decision for decision in decisions if decision["trace_id"] in leased_ids]

        return replace(scan, load_records=load_leased_decisions)

    def put_label(self, trace_id: str, label: Mapping[str, str]) -> None:
        """Replace the label that `label["reviewer"]` gave the trace."""
        body, expires_at = orjson.dumps(label).decode(), self._database.compute_expiry()
        latest = orjson.dumps([trace_id, label["labeled_at"], label["status"]]).decode()
        rows = [
            TotalsRow(_LABELS_PREFIX + trace_id, "by#" + label["reviewer"], body, None, expires_at),
            TotalsRow(_LATEST_LABELS_PARTITION, xxh3_128_hexdigest(trace_id.encode()), latest, None, expires_at),
        ]
        self._database.backend.put_rows(TOTALS, rows)
        self._feedback.dequeue_trace(trace_id)

    def erase_labels(self, trace_ids: Iterable[str]) -> None:
        """Remove the `reference` of the traces' labels, expired ones included."""
        ranges = [KeyRange(_LABELS_PREFIX + trace_id) for trace_id in trace_ids if is_valid_id(trace_id)]
        changed_rows = [
            row._replace(record=orjson.dumps(label | {"reference": ""}).decode())
            for rows in self._database.backend.read_ranges(TOTALS, ranges)
            for row in rows
            if (label := orjson.loads(row.record)).get("reference")
        ]
        if changed_rows:
            self._database.backend.put_rows(TOTALS, changed_rows)
            self._database.backend.wipe_free_space()

    def find_failed_trace_ids(self, scope: QueryScope) -> list[str]:
        """Return the traces whose latest review or label is FAIL. `scope` filters only the reviews."""
        [rows] = self._database.read_unexpired(TOTALS, [KeyRange(_LATEST_LABELS_PARTITION)])
        labels = [tuple(orjson.loads(row.record)) for row in rows]
        labels += [
            (decision["trace_id"], decision["eval_timestamp"], decision["overall_status"])
            for history in self.iterate_reviewed_histories(scope)
            for decision in get_current_decisions(history).values()
            if decision.get("review")
        ]
        latest_statuses = {trace_id: status for trace_id, _, status in sorted(labels)}
        return [trace_id for trace_id, status in latest_statuses.items() if status == "FAIL"]

    def list_labels(self, trace_id: str) -> list[dict[str, str]]:
        ranges = [KeyRange(_LABELS_PREFIX + trace_id)] if is_valid_id(trace_id) else []
        return [orjson.loads(row.record) for rows in self._database.read_unexpired(TOTALS, ranges) for row in rows]

    def iterate_reviewed_histories(self, scope: QueryScope) -> Iterator[list[DecisionDict]]:
        """Yield the history of each trace that has a review in `scope`, published or not."""
        partitions = [partition for partition in DECISION_PARTITIONS if partition.source == "person"]
        scan = self._decisions.scan_partitions(scope, partitions)
        shard_ids = [*scan.shard_ids, UNPUBLISHED_PARTITION]
        id_scan: IndexScan[IndexRow, Any] = replace(scan, shard_ids=shard_ids, load_records=_list_trace_ids)
        trace_ids = iter(dict.fromkeys(id_scan.iterate_records()))
        while histories := self._decisions.get_histories(islice(trace_ids, _HISTORY_BATCH_SIZE)):
            yield from histories.values()

    def _load_undecided_traces(self, scope: QueryScope, trace_ids: list[str]) -> list[DecisionDict]:
        """Return the latest decision in `scope` of each trace that is not reviewed, labelled or erased."""
        label_lists = self._database.read_unexpired(TOTALS, [KeyRange(_LABELS_PREFIX + id_) for id_ in trace_ids])
        unlabeled_ids = [trace_id for trace_id, labels in zip(trace_ids, label_lists, strict=True) if not labels]
        decisions = []
        for history in self._decisions.get_histories(unlabeled_ids).values():
            current = list(get_current_decisions(history).values())
            if not any(decision.get("review") or "erased_at" in decision for decision in current):
                decisions += [decision for decision in current if _is_in_scope(decision, scope)][-1:]
        return decisions

    def _read_unpublished_rows(self, keys: list[tuple[str, str]]) -> list[DecisionRow]:
        ranges = [KeyRange(trace_id, decision_id, decision_id) for trace_id, decision_id in keys]
        row_lists = self._database.read_unexpired(DECISIONS, ranges)
        return [row for rows in row_lists for row in rows if row.list_id == UNPUBLISHED_PARTITION]

    def _build_row(self, decision: DecisionDict) -> DecisionRow:
        return layout.build_decision_row(self._database.compute_expiry(), decision, orjson.dumps(decision))


def _is_in_scope(decision: DecisionDict, scope: QueryScope) -> bool:
    series = decision["policy_id"], decision["prompt_version"], decision["model_version"]
    return scope.covers(*series, decision.get("application", ""))


def _list_trace_ids(rows: list[IndexRow]) -> list[Any]:
    return [row.trace_id for row in rows]
