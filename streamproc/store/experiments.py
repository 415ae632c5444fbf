"""Indexes the runs of experiments by suite and prompt version."""

from collections.abc import Iterable

import orjson
from xxhash import xxh3_128_hexdigest

from streamproc.core.contracts.records import DecisionDict
from streamproc.store.database import Database
from streamproc.store.decisions import DecisionRepository, get_current_decisions
from streamproc.store.errors import RejectedItem, StoreUnavailable
from streamproc.store.tables import DECISIONS, TOTALS, KeyRange, TotalsRow

_MAX_PROBED_ROWS = 50  # the pointers of replaced runs count too


class ExperimentRepository:
    """Does not use run groups, because a live pipeline overwrites the record of a group with the same id."""

    def __init__(self, database: Database, decisions: DecisionRepository) -> None:
        self._database = database
        self._backend = database.backend
        self._decisions = decisions

    def list_trace_ids(self, application: str, prompt_version: str) -> list[str]:
        (rows,) = self._database.read_unexpired(TOTALS, [KeyRange(_build_partition(application, prompt_version))])
        return [row.record for row in rows]

    def list_runs(self, application: str, prompt_version: str) -> list[DecisionDict]:
        """Return the current decision of each run."""
        histories = self._decisions.get_histories(self.list_trace_ids(application, prompt_version))
        return [decision for history in histories.values() for decision in get_current_decisions(history).values()]

    def get_run_times(self, keys: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """Return the timestamp of one run of each pair of application and prompt version, if one is found quickly."""
        ranges = [KeyRange(_build_partition(*key), limit=_MAX_PROBED_ROWS) for key in keys]
        trace_ids = [rows[0].record for rows in self._database.read_unexpired(TOTALS, ranges) if rows]
        decisions = (history[0] for history in self._decisions.get_histories(trace_ids).values() if history)
        return {(run["application"], run["prompt_version"]): run["timestamp"] for run in decisions}

    def add_trace_ids(self, application: str, prompt_version: str, trace_ids: Iterable[str]) -> None:
        self._put_pointers(_build_partition(application, prompt_version), trace_ids, self._database.compute_expiry())

    def remove_trace_ids(self, application: str, prompt_version: str, trace_ids: Iterable[str]) -> None:
        self._put_pointers(_build_partition(application, prompt_version), trace_ids, self._compute_past_expiry())

    def expire_decisions(self, trace_ids: Iterable[str]) -> None:
        """Make the traces' decisions unreadable. The caller subtracts them from the totals."""
        expires_at = self._compute_past_expiry()
        histories = self._database.read_unexpired(DECISIONS, list(map(KeyRange, trace_ids)))
        rows = [row._replace(expires_at=expires_at) for history in histories for row in history]
        _check_accepted(self._backend.put_rows(DECISIONS, rows))

    def _put_pointers(self, partition: str, trace_ids: Iterable[str], expires_at: int) -> None:
        rows = [TotalsRow(partition, trace_id, trace_id, None, expires_at) for trace_id in trace_ids]
        _check_accepted(self._backend.put_rows(TOTALS, rows))

    def _compute_past_expiry(self) -> int:
        return int(self._database.clock()) - 3600  # in the past also for a reader whose clock is behind


def _build_partition(application: str, prompt_version: str) -> str:
    return "experiment#" + xxh3_128_hexdigest(orjson.dumps([application, prompt_version]))


def _check_accepted(rejected_rows: list[RejectedItem]) -> None:
    if rejected_rows:
        raise StoreUnavailable(f"the store rejected an experiment's record: {rejected_rows[0].reason}")
