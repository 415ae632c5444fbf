"""The list of run groups, and one group's answers side by side."""

from typing import Literal, NamedTuple, cast

from fastapi import APIRouter, Response

from streamproc import insights
from streamproc.archive.errors import ArchiveUnavailableError
from streamproc.core.aggregation.run_group import is_unstable
from streamproc.core.contracts.decision import Decision
from streamproc.core.contracts.records import VersionRunsDict
from streamproc.insights.parameters import RunGroupListParameters
from streamproc.store import MAX_PAGE_SIZE, Store, format_utc_second, get_current_decisions
from streamproc.web.console.filters import FilterForm, resolve_list_filters
from streamproc.web.console.formatting import format_sentence
from streamproc.web.console.rendering import PageRoute, render_page
from streamproc.web.services import WithServices

router = APIRouter(route_class=PageRoute)


class RunView(NamedTuple):
    decision: Decision
    question: str | None
    response: str | None


@router.get("/console/groups")
def render_run_groups(services: WithServices, form: FilterForm, show: Literal["all", "unstable"] = "all") -> Response:
    filters = resolve_list_filters(services.store, form)
    parameters = filters.build_parameters(
        RunGroupListParameters, unstable_only=show == "unstable", cursor=form.get("cursor")
    )
    page = parameters.run_query(services.store)
    return render_page("groups", filters=filters, parameters=parameters, page=page, show=show)


@router.get("/console/group")
def render_run_group(services: WithServices, id: str, policy_id: str) -> Response:
    detail = insights.run_group(services.store, id, policy_id)
    histories = services.store.decisions.get_histories(run.trace_id for run in detail.runs)
    decisions = [Decision.model_validate(get_current_decisions(history)[policy_id]) for history in histories.values()]
    runs, text_note = list(map(_build_run_view, decisions)), None
    if any(run.response is None or run.response.endswith("[cut]") for run in runs):
        try:
            runs = _load_full_texts(services.store, id, runs)
        except (insights.ArchiveOffError, ArchiveUnavailableError) as error:
            text_note = f"Some answers are missing or truncated. {format_sentence(str(error))}"
    unstable_flags = [is_unstable(cast(VersionRunsDict, version.model_dump())) for version in detail.group.versions]
    return render_page("group", group=detail.group, runs=runs, unstable_flags=unstable_flags, text_note=text_note)


def _build_run_view(decision: Decision) -> RunView:
    excerpt = decision.excerpt
    return RunView(decision, excerpt.question, excerpt.response) if excerpt else RunView(decision, None, None)


def _load_full_texts(store: Store, run_group_id: str, runs: list[RunView]) -> list[RunView]:
    since = min(format_utc_second(run.decision.timestamp) for run in runs)
    # The bound lets the archive skip older files. A valid timestamp can be outside the range of `datetime`.
    scope = insights.Scope.model_validate({"since": since if "1970" <= since < "9999" else None})
    page = insights.search_traces(store, scope, where=[f"run_group_id={run_group_id}"], limit=MAX_PAGE_SIZE)
    traces = {trace.trace_id: trace for trace in page.traces}
    return [
        RunView(run.decision, trace.question, trace.response) if (trace := traces.get(run.decision.trace_id)) else run
        for run in runs
    ]
