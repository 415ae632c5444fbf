"""The Versions page: the release gate."""

import re
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import RedirectResponse

from streamproc import insights
from streamproc.insights.comparison.results import TOLERANCE, CompareBy
from streamproc.insights.parameters import CompareParameters
from streamproc.insights.scope import read_hourly_totals
from streamproc.store import Store
from streamproc.web.console.filters import WILDCARD, FilterForm, resolve_statistics_filters
from streamproc.web.console.rendering import PageRoute, build_url, render_page
from streamproc.web.console.statistics_pages import count_failure_reasons
from streamproc.web.console.trends import Trends
from streamproc.web.services import WithServices

_MAX_ORDERED_VERSIONS = 3

router = APIRouter(route_class=PageRoute)


@router.get("/console/versions")
def render_versions(
    services: WithServices,
    form: FilterForm,
    tolerance: Annotated[float, Query(ge=0, lt=100)] = 100 * TOLERANCE,
    measure: Literal["all", "gates"] = "all",
    by: CompareBy = "prompt",
    traffic: Literal["live", "paired"] = "live",
) -> Response:
    """Compare two versions, by default the two newest. `tolerance` is in percentage points."""
    store = services.store
    form.pop(f"{by}_version", None)
    filters = resolve_statistics_filters(store, form)
    names = _list_versions_by_age(store, filters.scope, by)
    candidate = form.get("candidate", _find_newest_version(names, excluded=form.get("baseline")))
    baseline = form.get("baseline", _find_newest_version(names, excluded=candidate))
    choices = {"baseline": baseline, "candidate": candidate, "by": by}
    render_comparison = partial(
        render_page,
        "versions",
        filters=filters,
        tolerance=tolerance,
        measure=measure,
        traffic=traffic,
        **choices,
    )
    if baseline is None or candidate is None:
        return render_comparison(comparison=None, error_message=None)
    # The address must name the same comparison later, so the defaults and the relative times are written into it.
    scope = filters.scope
    pinned = {
        name: value
        for name, value in {
            "baseline": baseline,
            "candidate": candidate,
            "application": scope.application,
            "since": WILDCARD if scope.since is None else scope.since.isoformat()[:13] + ":00Z",
            "until": scope.until and scope.until.isoformat()[:16] + "Z",
        }.items()
        if value is not None and (name not in form or (name in ("since", "until") and _is_relative_time(form[name])))
    }
    if pinned:
        return RedirectResponse(build_url("versions", form, pinned))
    parameters = filters.build_parameters(
        CompareParameters,
        policy_id=form.get("policy_id"),  # not the page's default, so that a mismatch fails as in `streamproc compare`
        tolerance=tolerance / 100,
        gates_only=measure == "gates",
        paired=traffic == "paired",
        **choices,
    )
    try:
        comparison = parameters.run_query(store)
    except insights.InvalidQuery as error:
        return render_comparison(comparison=None, error_message=str(error))
    scope = scope.model_copy(update={"policy_id": comparison.policy_id, "application": comparison.application})
    sides = [side.figures for side in (comparison.baseline, comparison.candidate) if side.figures]
    trends = Trends(insights.timeline(store, scope, by), (baseline, candidate)) if len(sides) == 2 else None
    return render_comparison(
        comparison=comparison, trends=trends, failure_reasons=list(map(count_failure_reasons, sides))
    )


def _is_relative_time(text: str) -> bool:
    return bool(re.fullmatch(r"\d+[mhdw]", text.strip().lower()))


def _list_versions_by_age(store: Store, scope: insights.Scope, by: CompareBy) -> list[str]:
    """Return the newest versions, ordered by their first hour and then by name, with `v9` before `v10`."""
    first_days: dict[str, str] = {}
    for row in sorted(insights.stats(store, scope, by).rows, key=lambda row: row.first_day):
        if row.traces:
            first_days.setdefault(getattr(row, f"{by}_version"), row.first_day)
    first_hours: dict[str, str] = {}
    buckets = read_hourly_totals(store, scope, set(list(first_days.values())[-_MAX_ORDERED_VERSIONS:]))
    for bucket in sorted(buckets, key=lambda bucket: bucket.period):
        if first_days.get(version := getattr(bucket, f"{by}_version")) == bucket.period[:10]:
            first_hours.setdefault(version, bucket.period)
    return sorted(first_hours, key=lambda name: (first_hours[name], re.sub(r"\d+", lambda n: n[0].zfill(20), name)))


def _find_newest_version(versions: list[str], excluded: str | None) -> str | None:
    return next((version for version in reversed(versions) if version != excluded), None)
