"""One whole trace from the archive, with its decisions and feedback."""

from typing import Any

import orjson

from streamproc.archive.errors import ArchiveUnavailableError
from streamproc.archive.queries.literals import check_value
from streamproc.archive.queries.lookup import read_decision_bodies, read_trace_row
from streamproc.core.contracts.records import NOTICE_STATUSES
from streamproc.insights.archive_access import ArchiveOffError, query_archive
from streamproc.insights.decisions import TraceHistory, build_trace_history
from streamproc.insights.feedback import TraceFeedback, describe_feedback
from streamproc.insights.scope import EVERYTHING
from streamproc.store import NotFound, Store


class TraceDetail(TraceHistory):
    """`current` is empty until the trace is decided."""

    trace: dict[str, Any] | None
    """The latest content, redacted."""
    note: str | None
    """Why `trace` is None."""
    feedback: list[TraceFeedback]
    """Oldest first."""


def show_trace(store: Store, trace_id: str) -> TraceDetail:
    """Raises `NotFound`. Without an archive, the result has the decisions and a note."""
    check_value("trace_id", trace_id)
    history, row = store.decisions.get_history(trace_id), None
    note = "The archive does not have this trace: it is older than the archive, or has not been written yet."
    try:
        with query_archive(store, "The trace's full text", EVERYTHING) as row_filter:
            row = read_trace_row(row_filter.archive, trace_id)
            if not history:  # the store is the system of record, but the store role can lag
                records = map(orjson.loads, dict.fromkeys(read_decision_bodies(row_filter.archive, trace_id)))
                history = [record for record in records if record["overall_status"] not in NOTICE_STATUSES]
    except ArchiveOffError as error:
        note = f"{error}."
    except ArchiveUnavailableError as error:
        if not history:
            raise
        note = f"The trace's full text is unavailable: {error}"
    feedback = describe_feedback(store.feedback.get_feedback([trace_id])[trace_id])
    if not (row or history or feedback):
        raise NotFound(f"no trace or decision is stored under the id {trace_id!r:.300}")
    if row and row["erased_at"]:
        note = f"The trace's text was erased on {row['erased_at']:%Y-%m-%d}."
    trace = orjson.loads(row["trace"]) if row and row["trace"] else None
    return TraceDetail(
        **dict(build_trace_history(trace_id, history)), trace=trace, note=None if trace else note, feedback=feedback
    )
