"""Statistics pages: overview and calibration."""

from collections import Counter

from fastapi import APIRouter, Response

from streamproc import insights
from streamproc.core.sampling import BUDGET_SPENT, NOT_SAMPLED
from streamproc.insights.statistics.summary_statistics import GATE_FAILED
from streamproc.store import Queue
from streamproc.web.console.filters import FilterForm, resolve_statistics_filters
from streamproc.web.console.rendering import PageRoute, render_page
from streamproc.web.console.trends import Trends
from streamproc.web.services import WithServices

_MAX_VERSION_ROWS = 25
_REVIEW_QUEUES: tuple[Queue, ...] = ("audit", "doubtful")

router = APIRouter(route_class=PageRoute)


@router.get("/")
def render_overview(services: WithServices, form: FilterForm) -> Response:
    store = services.store
    filters = resolve_statistics_filters(store, form)
    scope = filters.scope
    total = next(iter(insights.stats(store, scope, "policy", feedback=True).rows), None)
    if total is None or not total.traces:
        return render_page("overview", filters=filters, total=total)
    versions = sorted(insights.stats(store, scope).rows, key=lambda row: row.last_day, reverse=True)
    return render_page(
        "overview",
        filters=filters,
        total=total,
        failure_reasons=count_failure_reasons(total).most_common(),
        versions=versions[:_MAX_VERSION_ROWS],
        version_count=len(versions),
        trends=Trends(insights.timeline(store, scope)),
        **_select_drift(insights.drift(store), scope),
    )


@router.get("/console/calibration")
def render_calibration(services: WithServices, form: FilterForm) -> Response:
    filters = resolve_statistics_filters(services.store, form)
    calibration = insights.calibrate(services.store, filters.scope)
    queued_pages = {
        queue: insights.review_queue(services.store, filters.scope, queue=queue, limit=1) for queue in _REVIEW_QUEUES
    }
    next_queue = next((queue for queue, page in queued_pages.items() if page.decisions), None)
    return render_page("calibration", filters=filters, calibration=calibration, next_queue=next_queue)


def count_failure_reasons(statistics: insights.Figures) -> Counter[str]:
    """Count traces by reason code, omitting those that were only not sampled."""
    failure_reasons = Counter(
        {GATE_FAILED + gate: trace_count for gate, trace_count in statistics.gate_failures.items()} | statistics.reasons
    )
    del failure_reasons[NOT_SAMPLED], failure_reasons[BUDGET_SPENT]
    return failure_reasons


def _select_drift(drift: insights.Drift, scope: insights.Scope) -> dict[str, object]:
    """Drift spans policies, so the page's policy does not filter it."""
    application = next((row for row in drift.applications if scope.application in (None, row.application)), None)
    any_policy = scope.model_copy(update={"policy_id": None})
    versions = [
        row
        for row in drift.versions
        if row.is_drifting and any_policy.covers(row.policy_id, row.prompt_version, row.model_version, row.application)
    ]
    return {"application_drift": application, "drifted_versions": versions}
