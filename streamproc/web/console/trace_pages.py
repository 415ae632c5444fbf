"""The Decisions page and the page of one trace."""

from fastapi import APIRouter, Response

from streamproc import insights
from streamproc.annotations.trace_labels import list_labels
from streamproc.insights.parameters import DecisionListParameters
from streamproc.insights.scope import read_totals
from streamproc.insights.statistics.summary_statistics import GATE_FAILED
from streamproc.store import Store, sum_totals
from streamproc.web.auth import Reader
from streamproc.web.console.filters import FilterForm, resolve_list_filters
from streamproc.web.console.formatting import format_reason
from streamproc.web.console.rendering import PageRoute, render_page
from streamproc.web.console.trace_view import build_trace_view
from streamproc.web.services import WithServices

router = APIRouter(route_class=PageRoute)


@router.get("/console/decisions")
def render_decisions(services: WithServices, form: FilterForm) -> Response:
    filters = resolve_list_filters(services.store, form)
    parameters = filters.build_parameters(
        DecisionListParameters, status=form.get("status"), reason=form.get("reason"), cursor=form.get("cursor")
    )
    page = parameters.run_query(services.store)
    codes = {code for row in filters.stored_versions for code in row.reasons}
    codes |= {GATE_FAILED + gate for row in filters.stored_versions for gate in row.gate_failures}
    reasons = {code: format_reason(code) for code in sorted(codes, key=format_reason)}
    total_count = _count_decisions(services.store, parameters)
    return render_page(
        "decisions", filters=filters, parameters=parameters, page=page, reasons=reasons, total_count=total_count
    )


def _count_decisions(store: Store, parameters: DecisionListParameters) -> float | None:
    """Return None if the totals cannot tell: they count by status or by full reason code, and not by both."""
    totals = sum_totals(bucket.totals for bucket in read_totals(store, parameters))
    if parameters.reason:
        return None if parameters.status else totals.get(f"reason:{parameters.reason}")
    return totals[f"status:{parameters.status}" if parameters.status else "traces"]


@router.get("/console/trace")
def render_trace(
    services: WithServices, principal: Reader, id: str, policy_id: str | None = None, queued: bool = False
) -> Response:
    history = insights.show_trace(services.store, id)
    return render_page(
        "trace",
        history=history,
        decision=min(history.current, key=lambda current: current.policy_id != policy_id, default=None),
        view=build_trace_view(history.trace),
        labels=list_labels(services.store, id),
        principal=principal,
        queued=queued,
    )
