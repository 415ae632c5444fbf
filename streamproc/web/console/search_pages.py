"""The search box, its results and their export, and the page of one session."""

from contextlib import suppress
from itertools import chain, islice

import orjson
from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse, StreamingResponse

from streamproc import insights
from streamproc.archive.errors import ArchiveUnavailableError
from streamproc.experiments.case_export import iterate_cases
from streamproc.insights.parameters import SearchParameters
from streamproc.store import Store
from streamproc.web.console.filters import Conditions, FilterForm, resolve_list_filters
from streamproc.web.console.rendering import PageRoute, build_url, get_error_status, render_page
from streamproc.web.services import WithServices

_SESSION_PAGE_SIZE = 100
_CASES_PER_CHUNK = 100
_DOWNLOAD_HEADERS = {
    "content-disposition": 'attachment; filename="cases.jsonl"',
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}

router = APIRouter(route_class=PageRoute)


@router.get("/console/search")
def render_search(services: WithServices, form: FilterForm, conditions: Conditions, q: str = "") -> Response:
    """If `q` is the only parameter and is an id, redirect to its trace, session or user."""
    store, text = services.store, q.strip()
    if text and form.keys() == {"q"} and (url := _resolve_id_url(store, text)):
        return RedirectResponse(url)
    filters = resolve_list_filters(store, form).add_conditions(conditions)
    where = _add_status_condition(conditions, form)
    parameters = filters.build_parameters(SearchParameters, text=text, where=where, cursor=form.get("cursor"))
    try:
        page = parameters.run_query(store)
    except insights.InvalidQuery as error:
        return render_page("search", get_error_status(error), filters=filters, search_text=text, page=None, error=error)
    return render_page("search", filters=filters, search_text=text, page=page, error=None)


@router.get("/console/cases")
def download_cases(services: WithServices, form: FilterForm, conditions: Conditions, q: str = "") -> Response:
    """Takes the parameters of the search page. The first case is read at once, so that an error is a page."""
    scope, where = resolve_list_filters(services.store, form).scope, _add_status_condition(conditions, form)
    cases = iterate_cases(services.store, scope, text=q.strip(), where=where)
    if not (first_case := next(cases, None)):
        raise insights.NotFound("no matching trace has a question, so there is no case to export")
    lines = (orjson.dumps(case, option=orjson.OPT_APPEND_NEWLINE) for case in chain([first_case], cases))
    chunks = iter(lambda: b"".join(islice(lines, _CASES_PER_CHUNK)), b"")
    return StreamingResponse(chunks, headers=_DOWNLOAD_HEADERS, media_type="application/jsonl")


@router.get("/console/session")
def render_session(services: WithServices, form: FilterForm, id: str) -> Response:
    where = [f"session_id={id}"]
    try:
        page = insights.search_traces(services.store, where=where, limit=_SESSION_PAGE_SIZE, cursor=form.get("cursor"))
    except insights.ArchiveOffError as error:
        return render_page("session", session_id=id, form=form, page=None, error=error)
    if not (page.traces or "cursor" in form):
        raise insights.NotFound(f"the archive has no trace of the session {id!r:.300}")
    return render_page("session", session_id=id, form=form, page=page, error=None)


def _add_status_condition(conditions: list[str], form: dict[str, str]) -> list[str]:
    return [*conditions, f"status={form['status']}"] if form.get("status") else conditions


def _resolve_id_url(store: Store, text: str) -> str | None:
    if store.decisions.get_history(text):
        return build_url("trace", id=text)
    with suppress(insights.NotFound):
        return build_url("trace", id=insights.show_trace(store, text).trace_id)
    with suppress(insights.InvalidQuery, ArchiveUnavailableError):  # the text search reports the same error
        if insights.search_traces(store, where=[f"session_id={text}"], limit=1).traces:
            return build_url("session", id=text)
        if insights.search_traces(store, where=[f"user_id={text}"], limit=1).traces:
            return build_url("search", where=f"user_id={text}")
    return None
