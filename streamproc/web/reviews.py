"""`POST /api/reviews`, and the routes of labels and of judging on demand."""

from functools import partial
from typing import Annotated, Literal

import orjson
from anyio import from_thread
from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, StringConstraints

from streamproc import insights
from streamproc.annotations import on_demand, reviews, trace_labels
from streamproc.web.asgi_request import HttpError
from streamproc.web.auth import REQUIRE_READ_SCOPE, Principal, Reviewer
from streamproc.web.openapi import Problem
from streamproc.web.services import Services, WithServices

ReviewerName = Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)]

router = APIRouter()


class ReviewRequest(insights.Verdict):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=False)

    trace_id: str
    reviewer: ReviewerName = ""
    """Required if no tokens are configured. Otherwise the token's name is used."""


class LabelRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    trace_id: str
    status: Literal["PASS", "FAIL"]
    reviewer: ReviewerName = ""
    reference: Annotated[str, StringConstraints(max_length=10_000)] = ""
    """The expected answer, for the case that is exported from this trace."""


class OnDemandRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    trace_id: str
    policy_id: str


class Reviewed(BaseModel):
    """Contains no trace text, which requires the read scope."""

    trace_id: str
    policy_id: str
    overall_status: Literal["PASS", "FAIL"]
    revision: int
    reviewer: str
    published: bool


@router.post(
    "/api/reviews",
    operation_id="submit_review",
    response_description="The verdict is stored, and sent to the totals.",
    responses={
        202: {
            "model": Reviewed,
            "description": "The verdict is stored. The store role publishes it when Kafka recovers.",
        },
        404: {"model": Problem, "description": "The trace has no decision."},
        409: {"model": Problem, "description": "Another reviewer was first, or the trace was evaluated again."},
    },
)
def submit_review(services: WithServices, principal: Reviewer, request: ReviewRequest, response: Response) -> Reviewed:
    """Submit a reviewer's verdict on a trace that the judge has scored. Requires the review scope."""
    reviewer = _get_reviewer_name(principal, request.reviewer)
    verdict = request.model_copy(update={"reviewer": reviewer})
    receipt = reviews.submit_review(services.store, partial(_publish_decision, services), request.trace_id, verdict)
    # Without Kafka there is no store worker to recover the reviews that a crash or version 1 left unpublished.
    reviews.publish_pending_reviews(services.store, services.review_writer.save_review, 0)
    response.status_code = 200 if receipt.published else 202
    return Reviewed(**dict(receipt.decision), reviewer=reviewer, published=receipt.published)


@router.post("/api/labels", operation_id="submit_label", responses={404: {"model": Problem}})
def submit_label(services: WithServices, principal: Reviewer, request: LabelRequest) -> trace_labels.TraceLabel:
    """Label any trace, such as a gate failure. No decision or rate changes. Requires the review scope."""
    reviewer = _get_reviewer_name(principal, request.reviewer)
    return trace_labels.submit_label(services.store, request.trace_id, request.status, reviewer, request.reference)


@router.get("/api/labels", operation_id="list_labels", dependencies=[REQUIRE_READ_SCOPE])
def list_labels(services: WithServices, trace_id: str) -> list[trace_labels.TraceLabel]:
    """Each reviewer's latest label of one trace. Requires the read scope."""
    return trace_labels.list_labels(services.store, trace_id)


@router.post(
    "/api/on-demand-jobs", operation_id="submit_on_demand_job", status_code=202, responses={404: {"model": Problem}}
)
def submit_on_demand_job(services: WithServices, _: Reviewer, request: OnDemandRequest) -> OnDemandRequest:
    """Judge an UNJUDGED trace with negative feedback. Its decision gains `on_demand`. Requires the review scope."""
    job = on_demand.build_on_demand_job(services.store, request.trace_id, request.policy_id)
    _publish_record(services, "judge-jobs", orjson.dumps(job), on_demand.JOB_KEY)
    return request


def _get_reviewer_name(principal: Principal, requested_name: str) -> str:
    if name := principal.name or requested_name:
        return name
    raise HttpError(400, "reviewer is required when STREAMPROC_TOKENS is not set")


def _publish_record(services: Services, topic: str, value: bytes, key: str) -> None:
    async def publish_on_event_loop() -> None:
        await services.publisher.publish_records(topic, [(value, key)])

    from_thread.run(publish_on_event_loop)


def _publish_decision(services: Services, value: bytes, key: str) -> bool:
    if services.review_writer.save_review(value, key):
        return True
    try:
        _publish_record(services, "decisions", value, key)
    except HttpError:
        return False
    return True
