"""Writes an experiment's runs to the archive."""

from collections.abc import Collection, Mapping
from functools import partial

from streamproc.archive.archive import CONFLICT_RETRY_POLICY, Archive, is_transient_error
from streamproc.archive.maintenance import compact_tables, delete_expired_rows
from streamproc.archive.queries.literals import format_keys
from streamproc.archive.rows import ReceivedTrace
from streamproc.archive.tables import DECISIONS, TRACES
from streamproc.core.contracts.records import DecisionDict
from streamproc.core.validation.trace_parser import parse_trace

_BATCH_SIZE = 5000


def archive_runs(
    archive: Archive, decisions: list[DecisionDict], bodies: Mapping[str, bytes], removed_ids: Collection[str]
) -> None:
    """`bodies` has the JSON of each decision's trace. A run that keeps its trace id supersedes its old rows."""
    archive.create_tables()
    for table in (TRACES, DECISIONS) if removed_ids else ():
        predicate = f"trace_key IN ({format_keys(map(archive.compute_key, removed_ids))})"
        CONFLICT_RETRY_POLICY.call(partial(archive.storage.delete_rows, table, predicate), is_transient_error)
    for start in range(0, len(decisions), _BATCH_SIZE):
        batch = decisions[start : start + _BATCH_SIZE]
        archive.write_traces(
            ReceivedTrace(
                parse_trace(body)[0] | {"application": decision["application"]},
                decision["content_hash"],
                decision["received_at"],
                decision["received_offset"],
            )
            for decision in batch
            if (body := bodies.get(decision["trace_id"]))
        )
        archive.write_decisions(batch)
    delete_expired_rows(archive)  # without Kafka, no archive role does this
    compact_tables(archive)
