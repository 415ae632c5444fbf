"""Writes traces and their decisions straight to a store's archive."""

import pytest

from streamproc.archive.archive import open_archive
from streamproc.archive.rows import ReceivedTrace
from tests.support.traces import make_decision, make_trace


def make_run(trace_id, status="PASS", received_at="2026-08-04T10:00:01.000Z", sample_rate=1.0, **fields):
    """Return a `ReceivedTrace` and its decision."""
    fields = {"trace_id": trace_id, "run_group_id": ""} | fields
    decision = make_decision(status, sample_rate=sample_rate, received_at=received_at, **fields)
    return ReceivedTrace(make_trace(**fields), decision["content_hash"], received_at, 0), decision


def archive_runs(store, runs):
    archive = open_archive(store)
    archive.write_traces([trace for trace, _ in runs])
    archive.write_decisions([decision for _, decision in runs if decision])


def approximate_rows(stats):
    """Return the rows as flat dicts that are equal up to rounding."""
    return [pytest.approx(row, abs=1e-7) for row in flatten_rows(stats)]


def flatten_rows(stats):
    return [dict(_flatten_fields(row.model_dump())) for row in stats.rows]


def _flatten_fields(fields, prefix=""):
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten_fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
