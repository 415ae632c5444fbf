"""Lists of current decisions, newest trace first, and one trace's history."""

from collections.abc import Callable, Iterator
from functools import cache

from streamproc.annotations.audits import compute_audit_slot_counts
from streamproc.common.result_model import Result
from streamproc.core.contracts.decision import Decision
from streamproc.core.contracts.records import DecisionDict, Status
from streamproc.core.scores import get_score_stddevs, get_scores
from streamproc.insights.scope import EVERYTHING, Scope, read_hourly_totals, read_totals
from streamproc.store import Bucket, NotFound, Page, Queue, Store, get_current_decisions, is_reason_match

_MAX_PREVIEW_CHARACTERS = 200


class DecisionSummary(Result):
    trace_id: str
    policy_id: str
    application: str = ""
    run_group_id: str
    prompt_version: str
    model_version: str
    timestamp: str
    status: Status
    reasons: list[str]
    content_hash: str
    revision: int
    total_latency_ms: int
    scores: dict[str, float]
    """The judge's mean for each criterion."""
    stddev: float | None
    """The largest deviation between the judge's samples."""
    reviewer: str | None
    question: str | None
    """Its start, if the trace was judged."""
    response: str | None


class DecisionPage(Result):
    decisions: list[DecisionSummary]
    next_cursor: str | None
    """None at the end. A page can be short, even empty, and still have a next."""


class TraceHistory(Result):
    trace_id: str
    current: list[Decision]
    """One for each policy, the latest first."""
    earlier: list[Decision]
    """Superseded revisions and contents, the latest first."""


def list_decisions(
    store: Store,
    scope: Scope = EVERYTHING,
    *,
    status: Status | None = None,
    reason: str | None = None,
    limit: int = 50,
    cursor: str | None = None,
) -> DecisionPage:
    """`reason` is a reason code, such as `gate_failed:LATENCY_SLA`, or its part before the colon."""
    scan = store.decisions.scan_decisions(scope, status, reason)
    return _summarize_page(scan.fetch_page(limit, cursor, _create_hour_finder(store, scope, status, reason)))


def high_variance(
    store: Store, scope: Scope = EVERYTHING, *, limit: int = 50, cursor: str | None = None
) -> DecisionPage:
    """List the unreviewed traces on which the judge's samples disagree."""
    return list_decisions(store, scope, status="REVIEW", reason="high_variance", limit=limit, cursor=cursor)


def review_queue(
    store: Store, scope: Scope = EVERYTHING, *, queue: Queue = "all", limit: int = 50, cursor: str | None = None
) -> DecisionPage:
    """List REVIEW decisions (`doubtful`), and a random sample of the judge's verdicts, drawn by status (`audit`)."""
    scan = store.reviews.scan_queue(scope, queue, compute_audit_slot_counts(store))
    return _summarize_page(scan.fetch_page(limit, cursor))


def all_decisions(
    store: Store, scope: Scope = EVERYTHING, *, status: Status | None = None, reason: str | None = None
) -> Iterator[DecisionDict]:
    """Yield every current decision as it is stored, in constant memory."""
    return store.decisions.scan_decisions(scope, status, reason).iterate_records()


def trace_history(store: Store, trace_id: str) -> TraceHistory:
    """Raises `NotFound`."""
    history = store.decisions.get_history(trace_id)
    if not history:
        raise NotFound(f"no decision is stored for the trace {trace_id!r:.300}")
    return build_trace_history(trace_id, history)


def build_trace_history(trace_id: str, history: list[DecisionDict]) -> TraceHistory:
    """`history` is in write order."""
    current = list(get_current_decisions(history).values())
    return TraceHistory(
        trace_id=trace_id,
        current=[Decision.model_validate(decision) for decision in reversed(history) if decision in current],
        earlier=[Decision.model_validate(decision) for decision in reversed(history) if decision not in current],
    )


def summarize_decision(decision: DecisionDict) -> DecisionSummary:
    excerpt, review = decision.get("excerpt"), decision.get("review")
    summary = {
        "status": decision["overall_status"],
        "scores": get_scores(decision),
        "stddev": max(get_score_stddevs(decision).values(), default=None),
        "reviewer": review["reviewer"] if review else None,
        "question": excerpt and excerpt["question"][:_MAX_PREVIEW_CHARACTERS],
        "response": excerpt and excerpt["response"][:_MAX_PREVIEW_CHARACTERS],
    }
    return DecisionSummary.model_validate({**decision, **summary})


def _summarize_page(page: Page[DecisionDict]) -> DecisionPage:
    return DecisionPage(decisions=list(map(summarize_decision, page.records)), next_cursor=page.next_cursor)


def _create_hour_finder(
    store: Store, scope: Scope, status: Status | None, reason: str | None
) -> Callable[[str], str | None]:
    """The totals let a scan skip the hours with no match, such as all hours since a version was retired."""

    def has_match(bucket: Bucket) -> bool:
        if status and not bucket.totals.get(f"status:{status}"):
            return False
        return reason is None or any(
            count and is_reason_match(name, f"reason:{reason}") for name, count in bucket.totals.items()
        )

    @cache
    def list_matching_days() -> list[str]:
        return sorted({bucket.period[:10] for bucket in read_totals(store, scope) if has_match(bucket)})

    def find_latest_hour(max_hour: str) -> str | None:
        buckets = read_hourly_totals(store, scope, [day for day in list_matching_days() if day <= max_hour][-2:])
        return max(
            (bucket.period for bucket in buckets if bucket.period <= max_hour and has_match(bucket)), default=None
        )

    return find_latest_hour
