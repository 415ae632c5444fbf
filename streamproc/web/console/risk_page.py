"""The Risk page."""

from fastapi import APIRouter, Response

from streamproc.insights.parameters import RiskyTraceParameters
from streamproc.web.console.filters import FilterForm, resolve_list_filters
from streamproc.web.console.rendering import PageRoute, render_page
from streamproc.web.services import WithServices

router = APIRouter(route_class=PageRoute)


@router.get("/console/risk")
def render_risk(services: WithServices, form: FilterForm) -> Response:
    filters = resolve_list_filters(services.store, form)
    result = filters.build_parameters(RiskyTraceParameters).run_query(services.store)
    return render_page("risk", filters=filters, result=result)
