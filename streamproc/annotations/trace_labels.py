"""Labels: a reviewer's opinion of any trace. Unlike a review, a label changes no decision and no rate."""

from typing import Literal

from streamproc.common.result_model import Result
from streamproc.core.contracts.records import format_time
from streamproc.core.redaction import Redactor
from streamproc.store import NotFound, Store


class TraceLabel(Result):
    status: Literal["PASS", "FAIL"]
    reviewer: str
    labeled_at: str
    reference: str = ""
    """The answer that the reviewer expects, redacted. A case exported from the trace gets it."""


def submit_label(
    store: Store, trace_id: str, status: Literal["PASS", "FAIL"], reviewer: str, reference: str = ""
) -> TraceLabel:
    """Replaces the earlier label of `reviewer`. Raises `NotFound`."""
    if not (history := store.decisions.get_history(trace_id)):
        raise NotFound(f"no decision is stored for the trace {trace_id!r:.300}")
    label = TraceLabel(
        status=status,
        reviewer=reviewer,
        labeled_at=format_time(store.clock()),
        reference=Redactor().redact_text(reference.strip()),
    )
    store.reviews.put_label(trace_id, label.model_dump())
    if label.reference:  # checked after the write, so that a concurrent erasure cannot miss it
        store.erasures.refresh_tombstones()
        if any(map(store.erasures.is_erased, history)):
            store.reviews.erase_labels([trace_id])
            return label.model_copy(update={"reference": ""})
    return label


def list_labels(store: Store, trace_id: str) -> list[TraceLabel]:
    return list(map(TraceLabel.model_validate, store.reviews.list_labels(trace_id)))
