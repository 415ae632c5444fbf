"""The outermost ASGI application: authenticates every request, serves ingest and forwards the rest to FastAPI."""

from functools import cache
from typing import Protocol

from prometheus_client import Counter
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamproc.metrics.ingest import HTTP_REQUESTS
from streamproc.web.asgi_request import AsgiRequest, HttpError, HttpResponse
from streamproc.web.auth import Authenticator, Principal

_MAX_FORWARDED_BODY_BYTES = 256 * 1024


class IngestHandler(Protocol):
    async def handle_post(self, request: AsgiRequest, principal: Principal) -> HttpResponse: ...

    def build_error_response(self, request: AsgiRequest, error: HttpError) -> HttpResponse: ...


class Gateway:
    def __init__(self, authenticator: Authenticator, ingest_handlers: dict[str, IngestHandler], app: ASGIApp) -> None:
        self._authenticator = authenticator
        self._ingest_handlers = ingest_handlers
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, route = AsgiRequest(scope, receive), scope["path"]
        handler = self._ingest_handlers.get(route)
        try:
            principal = self._authenticator.authenticate_request(request.headers)
            if handler is None:
                route = "other"
                return await self._forward_request(request, principal, receive, send)
            if scope["method"] != "POST":
                raise HttpError(405, "only POST is allowed here", {"allow": "POST"})
            principal.require_scope("ingest")
            response = await handler.handle_post(request, principal)
        except HttpError as error:
            route, response = (
                (route, handler.build_error_response(request, error)) if handler else ("other", error.to_response())
            )
        finally:
            request.release_buffers()
        status, body, content_type, extra_headers = response
        headers = [(b"content-type", content_type), (b"content-length", b"%d" % len(body))]
        if extra_headers:
            headers += [(name.encode(), value.encode()) for name, value in extra_headers.items()]
        _get_request_counter(route, status).inc()
        await send({"type": "http.response.start", "status": status, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    async def _forward_request(self, request: AsgiRequest, principal: Principal, receive: Receive, send: Send) -> None:
        """Read the body here, so that its size limit applies to every route."""
        scope = request.scope
        scope["principal"] = principal
        buffered_messages = [{"type": "http.request", "body": await request.read_body(_MAX_FORWARDED_BODY_BYTES)}]

        async def receive_buffered() -> Message:
            return buffered_messages.pop() if buffered_messages else await receive()

        async def send_with_metrics(message: Message) -> None:
            if message["type"] == "http.response.start":
                _get_request_counter(getattr(scope.get("route"), "path", "other"), message["status"]).inc()
            await send(message)

        await self._app(scope, receive_buffered, send_with_metrics)


@cache
def _get_request_counter(route: str, status: int) -> Counter:
    return HTTP_REQUESTS.labels(route, status)
