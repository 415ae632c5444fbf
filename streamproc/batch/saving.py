"""Evaluates traces and saves the results to the store and the archive."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

from streamproc.archive.archive import Archive, open_archive
from streamproc.archive.maintenance import compact_tables, delete_expired_rows
from streamproc.archive.rows import ReceivedTrace, build_decision_row, build_trace_row
from streamproc.archive.summary.writer import update_summary
from streamproc.archive.tables import DECISIONS, TRACES, Row
from streamproc.batch.batch_evaluator import BatchEvaluator
from streamproc.batch.files import ParsedTrace
from streamproc.batch.store_writer import persist_decisions, prepare_store
from streamproc.core.contracts.records import DecisionDict
from streamproc.risk.scoring import PublishedModels
from streamproc.store import open_store

_MAX_BATCH_CHARACTERS = 2**25
_BATCH_INTERVAL_S = 10


def evaluate_and_save(evaluator: BatchEvaluator, traces: Iterable[ParsedTrace]) -> Generator[DecisionDict, None, None]:
    """Yield one decision per trace. Close the generator if it is not exhausted, to save all that it has yielded."""
    with open_store(evaluator.settings.store) as store:
        prepare_store(store)
        evaluator.pseudonymizer = store.erasures.pseudonymizer
        if evaluator.settings.budget.uses_risk_model:
            models = PublishedModels()
            models.refresh_models(store)
            evaluator.set_risk_scorer(models.score_trace if models.models else None)
        if archive := open_archive(store):
            archive.create_tables()  # before any judge call is paid for
            decisions = _evaluate_and_archive(evaluator, traces, archive)
        else:
            decisions = (decision for decision in evaluator.evaluate_traces(traces))
        with closing(decisions), closing(persist_decisions(decisions, evaluator.settings)) as saved_decisions:
            yield from saved_decisions
        if archive:
            delete_expired_rows(archive)
            compact_tables(archive)
            update_summary(archive)


def _evaluate_and_archive(
    evaluator: BatchEvaluator, traces: Iterable[ParsedTrace], archive: Archive
) -> Generator[DecisionDict, None, None]:
    undecided_traces: deque[ParsedTrace] = deque()
    trace_rows: list[Row] = []
    decision_rows: list[Row] = []

    def record_traces() -> Iterator[ParsedTrace]:
        for trace in traces:
            undecided_traces.append(trace)
            yield trace

    def flush_rows() -> None:
        for table, rows in ((TRACES, trace_rows), (DECISIONS, decision_rows)):
            archive.write_rows(table, rows)
            rows.clear()

    character_count, flush_time_s = 0, time.monotonic() + _BATCH_INTERVAL_S
    try:
        for decision in evaluator.evaluate_traces(record_traces()):
            trace, content_hash, _ = undecided_traces.popleft()
            received = ReceivedTrace(trace, content_hash, decision["received_at"], decision["received_offset"])
            trace_rows.append(build_trace_row(received, archive.pseudonymizer))
            decision_rows.append(build_decision_row(decision, archive.pseudonymizer))
            yield decision
            character_count += len(trace_rows[-1]["trace"]) + len(decision_rows[-1]["decision"])
            if character_count > _MAX_BATCH_CHARACTERS or time.monotonic() > flush_time_s:
                flush_rows()
                character_count, flush_time_s = 0, time.monotonic() + _BATCH_INTERVAL_S
    finally:
        flush_rows()
