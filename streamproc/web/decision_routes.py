"""`GET /traces/{id}`"""

from operator import itemgetter
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Response

from streamproc.core.contracts.decision import Decision
from streamproc.store import get_current_decisions
from streamproc.web.asgi_request import HttpError
from streamproc.web.auth import REQUIRE_READ_SCOPE
from streamproc.web.openapi import Problem
from streamproc.web.services import WithServices

router = APIRouter(dependencies=[REQUIRE_READ_SCOPE])


@router.get(
    "/traces/{trace_id:path}",
    operation_id="get_decision",
    summary="Get a trace's current decision",
    response_model=Decision,
    responses={404: {"model": Problem, "description": "The trace has no decision yet."}},
)
def get_decision(
    services: WithServices,
    trace_id: str,
    policy_id: Annotated[str, Query(description="By default, the policy of the trace's latest decision.")] = "",
) -> Response:
    """Requires the read scope."""
    by_policy = get_current_decisions(services.store.decisions.get_history(trace_id))
    latest = max(by_policy.values(), key=itemgetter("eval_timestamp"), default=None)
    decision = by_policy.get(policy_id) if policy_id else latest
    if decision is None:
        raise HttpError(404, "there is no decision yet for this trace", trace_id=trace_id)
    return Response(orjson.dumps(decision), media_type="application/json")
