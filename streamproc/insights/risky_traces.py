"""The unjudged traces of highest risk."""

from streamproc.common.result_model import Result
from streamproc.insights.decisions import DecisionSummary, summarize_decision
from streamproc.insights.scope import EVERYTHING, Scope
from streamproc.store import MAX_PAGE_SIZE, InvalidQuery, Store


class RiskyTrace(DecisionSummary):
    risk_score: float
    """The estimated chance that the judge would not pass the trace. It is not a verdict."""


class RiskyTraces(Result):
    traces: list[RiskyTrace]
    """By descending `risk_score`. None is below 0.1."""
    is_complete: bool
    """False if only the newest traces of a range of scores were ranked."""


def list_risky_traces(store: Store, scope: Scope = EVERYTHING, *, limit: int = 50) -> RiskyTraces:
    """The read count is bounded, however many traces are in `scope`."""
    if not 1 <= limit <= MAX_PAGE_SIZE:
        raise InvalidQuery(f"limit must be in [1, {MAX_PAGE_SIZE}], got {limit}")
    decisions, is_complete = [], True
    for scan in store.risk_models.scan_risk_bands(scope):
        page = scan.fetch_page(MAX_PAGE_SIZE, None)
        decisions += page.records
        is_complete &= page.next_cursor is None
        if len(decisions) >= limit:
            break
    scored = [(score, decision) for decision in decisions if (score := decision.get("risk_score"))]
    scored.sort(key=lambda pair: -pair[0])
    traces = [RiskyTrace(**dict(summarize_decision(decision)), risk_score=score) for score, decision in scored[:limit]]
    return RiskyTraces(traces=traces, is_complete=is_complete)
