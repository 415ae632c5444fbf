"""The Review page."""

from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import RedirectResponse

from streamproc import insights
from streamproc.annotations.audits import compute_audit_slot_counts
from streamproc.core.contracts.decision import Decision
from streamproc.insights.feedback import describe_feedback
from streamproc.insights.parameters import ReviewQueueParameters
from streamproc.store import Store
from streamproc.web.auth import Reader
from streamproc.web.console.filters import FilterForm, resolve_list_filters
from streamproc.web.console.rendering import PageRoute, build_url, render_page
from streamproc.web.console.trace_view import TraceView, build_trace_view
from streamproc.web.services import WithServices

_BATCH_SIZE = 10
_ARCHIVE_CONCURRENCY = 4

router = APIRouter(route_class=PageRoute)


@router.get("/console/review")
def render_review_queue(
    services: WithServices,
    principal: Reader,
    form: FilterForm,
    tab_id: Annotated[str | None, Query(pattern="^[0-9a-f]{1,32}$")] = None,
    include_leased: bool = False,
) -> Response:
    """Render a batch in full, so that keyboard navigation needs no request. It is leased to the browser's `tab_id`."""
    store = services.store
    filters = resolve_list_filters(store, form)
    parameters = filters.build_parameters(ReviewQueueParameters, queue=form.get("queue"), cursor=form.get("cursor"))
    scan = store.reviews.scan_queue(parameters, parameters.queue, compute_audit_slot_counts(store))
    is_leasing = "review" in principal.scopes and not include_leased
    batch_scan = store.reviews.lease_decisions(scan, tab_id) if tab_id and is_leasing else scan
    page = batch_scan.fetch_page(_BATCH_SIZE, parameters.cursor)
    if parameters.cursor and not (page.records or page.next_cursor):  # continue with the skipped traces
        return RedirectResponse(build_url("review", form, cursor=None))
    # The previous batch's last verdict stays on the page, so that it can be corrected.
    previous = store.decisions.get_current_decision(form.get("previous_id", ""), form.get("previous_policy_id", ""))
    reviewed = [previous] if previous and previous.get("review") else []
    decisions = list(map(Decision.model_validate, reviewed + page.records))
    is_redirecting = "review" in principal.scopes and not tab_id  # review_tab.js loads the page again, with an id
    feedback_ids = [decision.trace_id for decision in decisions] if parameters.queue == "feedback" else []
    return render_page(
        "review",
        filters=filters,
        parameters=parameters,
        decisions=decisions,
        views={} if is_redirecting else _load_trace_views(store, [decision.trace_id for decision in decisions]),
        feedback={
            id_: describe_feedback(records) for id_, records in store.feedback.get_feedback(feedback_ids).items()
        },
        has_feedback=store.feedback.has_feedback(),
        first_index=len(reviewed),
        waiting_count=scan.count_records(),
        next_cursor=page.next_cursor,
        principal=principal,
        tab_id=tab_id,
    )


def _load_trace_views(store: Store, trace_ids: list[str]) -> dict[str, TraceView | None]:
    """A view is None if the archive does not have the trace."""
    with ThreadPoolExecutor(_ARCHIVE_CONCURRENCY) as executor:
        details = executor.map(lambda trace_id: insights.show_trace(store, trace_id), trace_ids)
        return {detail.trace_id: build_trace_view(detail.trace) for detail in details}
