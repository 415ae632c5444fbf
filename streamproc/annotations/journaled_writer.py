"""Writes decisions to the store with their run groups and totals, as the `groups` and `store` roles would.

The stored decisions determine each trace's current contribution, so saving a trace again never counts it twice. That
requires decisions and totals to be written together, so a batch is first written to a local journal, and the next
save completes an interrupted batch.
"""

import fcntl
import os
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import orjson
from platformdirs import user_state_path
from xxhash import xxh3_64_hexdigest

from streamproc.annotations.carry_over import carry_stored_review
from streamproc.archive.archive import open_archive
from streamproc.core.aggregation.aggregator import Aggregator, RollupKey
from streamproc.core.contracts.records import WITHDRAWN, DecisionDict, RollupDict, RunGroupDict
from streamproc.core.contribution import Contribution, apply_contribution, build_contribution, merge_history
from streamproc.settings import Settings
from streamproc.store import Store, StoreUnavailable, get_current_decisions

WRITER_PREFIX = "file-"

_Record = TypeVar("_Record")
_Change = tuple[str, Contribution | None, Contribution]
"""A policy id, and a trace's contribution before and after."""


class _Batch(NamedTuple):
    decisions: list[DecisionDict]
    groups: list[RunGroupDict]
    rollups: list[RollupDict]
    removed_trace_ids: Sequence[str] = ()


def open_journal(settings: Settings) -> BinaryIO:
    return get_state_path(settings, "saves").open("a+b")


def get_state_path(settings: Settings, directory_name: str) -> Path:
    """Return a path that is specific to the store, in a private directory that this creates."""
    url = settings.store.url
    location = str(Path(url.removeprefix("sqlite:///")).resolve()) if url.startswith("sqlite:") else url
    directory = (settings.worker.data_dir or user_state_path("streamproc")) / directory_name
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory / xxh3_64_hexdigest(os.fsencode(location))


class JournaledWriter:
    def __init__(self, store: Store, journal: BinaryIO) -> None:
        self._store = store
        self._journal = journal
        self._writer = WRITER_PREFIX + uuid.uuid4().hex
        self._rollups: dict[RollupKey, RollupDict] = {}

    def save_decisions(self, decisions: list[DecisionDict]) -> None:
        with self._lock_journal():
            stored = self._store.decisions.get_histories(decision["trace_id"] for decision in decisions)
            reviews = (
                carry_stored_review(decision, history)
                for decision in decisions
                if (history := stored[decision["trace_id"]])
            )
            self._commit_batch(self._aggregate_decisions([*decisions, *filter(None, reviews)], stored))

    def remove_traces(self, trace_ids: list[str]) -> None:
        """Subtract the traces from the totals, and expire their decisions."""
        with self._lock_journal():
            changes: list[_Change] = []
            for history in self._store.decisions.get_histories(trace_ids).values():
                for policy_id, decision in get_current_decisions(history).items():
                    contribution = build_contribution(decision)
                    changes.append((policy_id, contribution, contribution._replace(status=WITHDRAWN)))
            self._commit_batch(self._aggregate_changes([], changes)._replace(removed_trace_ids=trace_ids))

    def save_claimed_review(self, review: DecisionDict) -> None:
        """Add a review that is stored as unpublished to the totals, and mark it as published."""
        with self._lock_journal():
            if self._store.reviews.is_unpublished(review):
                history = [
                    stored for stored in self._store.decisions.get_history(review["trace_id"]) if stored != review
                ]
                self._commit_batch(self._aggregate_decisions([review], {review["trace_id"]: history}))

    @contextmanager
    def _lock_journal(self) -> Iterator[None]:
        fcntl.flock(self._journal, fcntl.LOCK_EX)  # serializes the saves on this host
        try:
            self._recover_journaled_batch()
            yield
        finally:
            fcntl.flock(self._journal, fcntl.LOCK_UN)

    def _commit_batch(self, batch: _Batch) -> None:
        if archive := open_archive(self._store):  # `evaluate_and_save` archives the other decisions with their traces
            archive.write_decisions(decision for decision in batch.decisions if decision.get("review"))
        self._journal.write(orjson.dumps(list(batch)))
        self._journal.flush()
        self._write_batch(batch)

    def _recover_journaled_batch(self) -> None:
        self._journal.seek(0)
        with suppress(orjson.JSONDecodeError):  # empty, or truncated before any write to the store
            batch = _Batch(*orjson.loads(self._journal.read()))
            stored = self._store.decisions.get_histories(decision["trace_id"] for decision in batch.decisions)
            # Decisions are written first. If none is stored, no write succeeded or the store was recreated.
            is_partly_saved = any(decision in stored[decision["trace_id"]] for decision in batch.decisions)
            # Removed decisions are expired last, so a removal is incomplete while any is stored.
            if is_partly_saved or any(self._store.decisions.get_histories(batch.removed_trace_ids).values()):
                self._write_batch(batch)
        self._journal.truncate(0)

    def _aggregate_decisions(
        self, decisions: list[DecisionDict], stored_histories: Mapping[str, list[DecisionDict]]
    ) -> _Batch:
        histories: defaultdict[tuple[str, str], list[Contribution]] = defaultdict(list)
        for stored in stored_histories.values():
            for decision in stored:
                key = decision["policy_id"], decision["trace_id"]
                histories[key] = merge_history(histories[key], build_contribution(decision))
        changes: list[_Change] = []
        written_decisions = []
        for decision in decisions:
            key = decision["policy_id"], decision["trace_id"]
            before, histories[key] = apply_contribution(histories[key], build_contribution(decision), None)
            changes.append((decision["policy_id"], before, histories[key][-1]))
            written_decisions.append(_keep_counted_risk_score(decision, histories[key][-1]))
        return self._aggregate_changes(written_decisions, changes)

    def _aggregate_changes(self, decisions: list[DecisionDict], changes: list[_Change]) -> _Batch:
        groups = self._store.aggregates.get_run_groups(
            {(run.run_group_id, policy_id) for policy_id, *runs in changes for run in runs if run}
        )
        aggregator = Aggregator(lambda *key: groups.get(key), self._rollups.get)
        for change in changes:
            aggregator.replace_contribution(*change)
        now_s = time.time()
        rollups = aggregator.collect_changed_rollups(now_s, self._writer)
        self._rollups |= rollups
        return _Batch(decisions, aggregator.collect_changed_groups(now_s), list(rollups.values()))

    def _write_batch(self, batch: _Batch) -> None:
        rejected_items = [
            *self._store.decisions.put_decisions(_pair_with_json(batch.decisions)),
            *self._store.aggregates.put_run_groups(_pair_with_json(batch.groups)),
            *self._store.aggregates.put_rollups(_pair_with_json(batch.rollups)),
        ]
        if batch.removed_trace_ids:
            self._store.experiments.expire_decisions(batch.removed_trace_ids)
        self._journal.truncate(0)
        if rejected_items:
            raise StoreUnavailable(
                f"the store rejected {len(rejected_items)} of a batch's items: {rejected_items[0].reason}"
            )


def _keep_counted_risk_score(decision: DecisionDict, current: Contribution) -> DecisionDict:
    """`decision` can overwrite the one whose score is in the totals, which the next correction must subtract."""
    if current.risk_score is None or current.content_hash != decision["content_hash"] or decision.get("review"):
        return decision
    return decision | {"risk_score": current.risk_score}


def _pair_with_json(records: list[_Record]) -> list[tuple[_Record, bytes]]:
    return [(record, orjson.dumps(record)) for record in records]
