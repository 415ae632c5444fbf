"""Maps exceptions raised by routes to HTTP error responses."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from streamproc.archive.errors import ArchiveUnavailableError
from streamproc.common.errors import StreamprocError
from streamproc.common.validation_errors import list_field_errors
from streamproc.insights import NotFound, ReviewConflict
from streamproc.store import StoreUnavailable
from streamproc.web.asgi_request import RETRY_AFTER_HEADERS, HttpError

EXPECTED_ERRORS = (StreamprocError, HTTPException, RequestValidationError)


async def handle_error(_: Request, error: Exception) -> Response:
    response = to_http_error(error).to_response()
    return Response(response.body, response.status, response.headers, response.content_type.decode())


def to_http_error(error: Exception) -> HttpError:
    """`error` must be one of `EXPECTED_ERRORS`."""
    match error:
        case HttpError():
            return error
        case StoreUnavailable() | ArchiveUnavailableError():
            return HttpError(503, str(error), RETRY_AFTER_HEADERS)
        case NotFound():
            return HttpError(404, str(error))
        case ReviewConflict():
            return HttpError(409, str(error))
        case HTTPException():
            return HttpError(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            violations = [{"path": field.path, "message": field.message} for field in list_field_errors(error)]
            return HttpError(400, "the request is not valid", violations=violations)
        case _:
            return HttpError(400, str(error))
