"""The Slices and Explain pages."""

from fastapi import APIRouter, Response

from streamproc import insights
from streamproc.insights.comparison.results import CompareBy
from streamproc.insights.parameters import ExplainParameters, StatsParameters
from streamproc.web.console.filters import Conditions, FilterForm, resolve_statistics_filters
from streamproc.web.console.rendering import PageRoute, get_error_status, render_page
from streamproc.web.services import WithServices

_MAX_SLICE_ROWS = 100
_DEFAULT_EXPLAIN_PERIOD = "24h"

router = APIRouter(route_class=PageRoute)


@router.get("/console/slices")
def render_slices(services: WithServices, form: FilterForm, conditions: Conditions, key: str = "") -> Response:
    """`key` is a metadata name. The menu offers those of the newest traces."""
    store = services.store
    filters = resolve_statistics_filters(store, form).add_conditions(conditions)
    try:
        newest_traces = insights.search_traces(store, filters.scope).traces
        keys = sorted({name for trace in newest_traces for name in trace.metadata})
        key = key or next(iter(keys), "")
        parameters = filters.build_parameters(StatsParameters, by=f"metadata.{key}", where=conditions)
        rows = sorted(parameters.run_query(store).rows, key=lambda row: -row.traces) if key else []
    except insights.InvalidQuery as error:
        return render_page("slices", get_error_status(error), filters=filters, key=key, keys=[], error=error)
    return render_page(
        "slices", filters=filters, key=key, keys=keys, rows=rows[:_MAX_SLICE_ROWS], row_count=len(rows), error=None
    )


@router.get("/console/explain")
def render_explanation(
    services: WithServices, form: FilterForm, conditions: Conditions, by: CompareBy = "prompt"
) -> Response:
    """Explain the change between two versions or, without them, between the period and the time before it."""
    versions = {name: form.get(name) for name in ("baseline", "candidate")}
    if form.keys() & versions.keys():
        form.pop(f"{by}_version", None)
    else:
        form.setdefault("since", _DEFAULT_EXPLAIN_PERIOD)
    filters = resolve_statistics_filters(services.store, form).add_conditions(conditions)
    parameters = filters.build_parameters(ExplainParameters, by=by, where=conditions, **versions)
    try:
        explanation = parameters.run_query(services.store)
    except insights.InvalidQuery as error:
        return render_page("explain", get_error_status(error), filters=filters, parameters=parameters, error=error)
    return render_page("explain", filters=filters, parameters=parameters, explanation=explanation, error=None)
