"""The Experiments page: the report of one version on one suite."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from streamproc.experiments.case_changes import group_case_changes
from streamproc.experiments.stored_results import list_suite_versions, read_stored_result
from streamproc.store import InvalidQuery
from streamproc.web.console.filters import WILDCARD
from streamproc.web.console.rendering import PageRoute, render_page
from streamproc.web.services import WithServices

_PAGE_SIZE = 50

router = APIRouter(route_class=PageRoute)


@router.get("/console/experiments")
def render_experiments(
    services: WithServices,
    suite: str | None = None,
    candidate: str | None = None,
    baseline: str | None = None,
    tolerance: Annotated[float, Query(ge=0, lt=100)] = 2,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """`suite` is its application, and `tolerance` is in points. By default, the latest version and the one before."""
    suites = list_suite_versions(services.store)
    if not suites:
        return render_page("experiments", suites=suites)
    suite = next(iter(suites)) if suite is None else suite
    versions = suites.get(suite, [])
    candidate = next(iter(versions), "") if candidate is None else candidate
    if baseline is None and candidate in versions[:-1]:
        baseline = versions[versions.index(candidate) + 1]
    baseline = None if baseline in (WILDCARD, candidate) else baseline
    query = {"suite": suite, "candidate": candidate, "baseline": baseline or WILDCARD, "tolerance": tolerance}
    values = {"suites": suites, "versions": versions, "query": query}
    try:
        result = read_stored_result(services.store, suite, candidate, baseline, tolerance / 100)
    except InvalidQuery as error:
        return render_page("experiments", 400, error=error, **values)
    sections = group_case_changes(result)
    entries = [(title, change) for title, changes in sections.items() for change in changes]
    return render_page(
        "experiments",
        error=None,
        result=result,
        sections=sections,
        entries=entries[offset : offset + _PAGE_SIZE],
        previous_offset=max(offset - _PAGE_SIZE, 0) if offset else None,
        next_offset=offset + _PAGE_SIZE if offset + _PAGE_SIZE < len(entries) else None,
        **values,
    )
