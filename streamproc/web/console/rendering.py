"""Renders templates and error pages."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from xxhash import xxh3_64_hexdigest

from streamproc import insights
from streamproc.common.escaping import escape_control_characters
from streamproc.core.scores import get_score_stddevs, get_scores
from streamproc.web.console import formatting
from streamproc.web.console.highlighting import split_marked_segments
from streamproc.web.errors import EXPECTED_ERRORS, to_http_error

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",  # pages contain trace text
}


@cache
def load_assets() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in files(__package__).joinpath("static").iterdir()}


def build_url(page: str, *queries: Mapping[str, object], **overrides: object) -> str:
    """Later values override earlier ones, and None omits one. Ids go in the query: a path cannot contain `..`."""
    merged = {name: value for values in (*queries, overrides) for name, value in values.items()}
    query = urlencode({name: value for name, value in merged.items() if value is not None}, doseq=True)
    return f"/console/{page}".removesuffix("console/") + (f"?{query}" if query else "")


def _build_asset_url(name: str) -> str:
    return f"/console/static/{name}?{xxh3_64_hexdigest(load_assets()[name])}"


def _escape_control_characters(value: object) -> object:
    return escape_control_characters(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        extensions=["jinja2.ext.do"],
        autoescape=True,
        finalize=_escape_control_characters,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {function.__name__: function for function in formatting.FILTERS}
    environment.globals |= {
        "build_url": build_url,
        "build_asset_url": _build_asset_url,
        "get_error_status": get_error_status,
        "get_scores": get_scores,
        "split_marked_segments": split_marked_segments,
        "get_score_stddevs": get_score_stddevs,
    }
    return environment


def render_page(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_create_environment().get_template(f"{template}.html").render(values), status, _HEADERS)


def get_error_status(error: Exception) -> int:
    """An archive that is off is a valid configuration, and no fault of the request."""
    return 200 if isinstance(error, insights.ArchiveOffError) else 400


class PageRoute(APIRoute):
    """Renders an expected error as HTML instead of JSON."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        route_handler: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                return await route_handler(request)
            except EXPECTED_ERRORS as error:
                http_error = to_http_error(error)
                violations = http_error.details.get("violations", [])
                response = render_page(
                    "error", http_error.status, code=http_error.status, message=str(http_error), violations=violations
                )
                response.headers.update(http_error.headers or {})
                return response

        return handle_request
