"""HTTP routes of the read-only queries. A route function's name is its OpenAPI operationId."""

from typing import Annotated

from fastapi import APIRouter, Query

from streamproc import insights
from streamproc.insights.parameters import (
    CalibrationParameters,
    CompareParameters,
    DecisionListParameters,
    ExplainParameters,
    HighVarianceParameters,
    ReviewQueueParameters,
    RiskyTraceParameters,
    RunGroupListParameters,
    SearchParameters,
    ShowParameters,
    StatsParameters,
    TimelineParameters,
    TraceHistoryParameters,
)
from streamproc.web.auth import REQUIRE_READ_SCOPE
from streamproc.web.openapi import Problem
from streamproc.web.services import WithServices

router = APIRouter(
    prefix="/api", dependencies=[REQUIRE_READ_SCOPE], generate_unique_id_function=lambda route: route.name
)


@router.get("/stats")
def get_stats(services: WithServices, parameters: Annotated[StatsParameters, Query()]) -> insights.Stats:
    """Pass rates, failures by gate and reason, latency, tokens and judge cost. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/timeline")
def get_timeline(services: WithServices, parameters: Annotated[TimelineParameters, Query()]) -> insights.Timeline:
    """Pass rates by hour or day. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/drift")
def get_drift(services: WithServices) -> insights.Drift:
    """Recent pass rates by application and version, against the same hours of earlier days. Requires the read scope."""
    return insights.drift(services.store)


@router.get("/compare")
def compare_versions(services: WithServices, parameters: Annotated[CompareParameters, Query()]) -> insights.Comparison:
    """The release gate. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/explain")
def explain_change(services: WithServices, parameters: Annotated[ExplainParameters, Query()]) -> insights.Explanation:
    """The slices, tools and reasons that account for a change in pass rate. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/decisions")
def list_decisions(
    services: WithServices, parameters: Annotated[DecisionListParameters, Query()]
) -> insights.DecisionPage:
    """Current decisions, newest trace first. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/high-variance")
def list_high_variance(
    services: WithServices, parameters: Annotated[HighVarianceParameters, Query()]
) -> insights.DecisionPage:
    """Traces on which the judge's samples disagree. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/risky-traces")
def list_risky_traces(
    services: WithServices, parameters: Annotated[RiskyTraceParameters, Query()]
) -> insights.RiskyTraces:
    """The unjudged traces with the highest risk score, which is an estimate. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/history", responses={404: {"model": Problem}}, response_model_exclude_unset=True)
def get_history(
    services: WithServices, parameters: Annotated[TraceHistoryParameters, Query()]
) -> insights.TraceHistory:
    """Every decision on one trace. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/search")
def search_traces(services: WithServices, parameters: Annotated[SearchParameters, Query()]) -> insights.TracePage:
    """Archived traces by text and filter, newest first. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/trace", responses={404: {"model": Problem}}, response_model_exclude_unset=True)
def show_trace(services: WithServices, parameters: Annotated[ShowParameters, Query()]) -> insights.TraceDetail:
    """One whole trace with its decisions. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/run-groups")
def list_run_groups(
    services: WithServices, parameters: Annotated[RunGroupListParameters, Query()]
) -> insights.RunGroupPage:
    """Run groups with two or more verdicts, ordered by last update. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/run-group", responses={404: {"model": Problem}})
def get_run_group(services: WithServices, run_group_id: str, policy_id: str) -> insights.RunGroupDetail:
    """One run group, with its runs. Requires the read scope."""
    return insights.run_group(services.store, run_group_id, policy_id)


@router.get("/review-queue")
def list_review_queue(
    services: WithServices, parameters: Annotated[ReviewQueueParameters, Query()]
) -> insights.DecisionPage:
    """Decisions that await review. Requires the read scope."""
    return parameters.run_query(services.store)


@router.get("/calibration")
def get_calibration(
    services: WithServices, parameters: Annotated[CalibrationParameters, Query()]
) -> insights.Calibration:
    """Agreement between the judge and reviewers. Requires the read scope."""
    return parameters.run_query(services.store)
