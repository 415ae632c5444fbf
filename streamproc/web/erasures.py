"""`POST /api/erasures`"""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from streamproc.annotations.erasure import Erasure, erase_subjects
from streamproc.web.asgi_request import HttpError
from streamproc.web.auth import REQUIRE_ERASE_SCOPE
from streamproc.web.services import WithServices

_Ids = Annotated[list[Annotated[str, Field(min_length=1, max_length=1000)]], Field(max_length=100)]

router = APIRouter()


class ErasureRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    trace_ids: _Ids = []
    user_ids: _Ids = []
    session_ids: _Ids = []


@router.post("/api/erasures", operation_id="erase_text", dependencies=[REQUIRE_ERASE_SCOPE])
def erase_text(services: WithServices, request: ErasureRequest) -> Erasure:
    """Remove the text of traces, users or sessions from the store and the archive. Requires the erase scope."""
    if not (request.trace_ids or request.user_ids or request.session_ids):
        raise HttpError(400, "trace_ids, user_ids or session_ids is required")
    return erase_subjects(services.store, **request.model_dump())
