"""The console's router: pages and static files."""

from pathlib import PurePath

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from streamproc.web.asgi_request import HttpError
from streamproc.web.auth import REQUIRE_READ_SCOPE
from streamproc.web.console import (
    dead_letters_page,
    experiments_page,
    group_pages,
    review_page,
    risk_page,
    search_pages,
    slice_pages,
    statistics_pages,
    trace_pages,
    versions_page,
)
from streamproc.web.console.rendering import PageRoute, load_assets

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_CACHE_HEADERS = {"cache-control": "max-age=31536000, immutable"}  # asset URLs include a content hash
_PAGE_MODULES = (
    statistics_pages,
    versions_page,
    experiments_page,
    slice_pages,
    search_pages,
    trace_pages,
    group_pages,
    risk_page,
    review_page,
    dead_letters_page,
)

router = APIRouter(include_in_schema=False, route_class=PageRoute)
for pages in _PAGE_MODULES:
    router.include_router(pages.router, dependencies=[REQUIRE_READ_SCOPE])


@router.get("/console/static/{name}")
async def get_static_file(name: str) -> Response:
    """Requires no token, so that the 401 page can load its style sheets."""
    if name not in load_assets():
        raise HttpError(404, "there is no such file")
    return Response(load_assets()[name], media_type=_MEDIA_TYPES[PurePath(name).suffix], headers=_CACHE_HEADERS)


@router.get("/console")
@router.get("/console/{rest:path}")
async def handle_unknown_page(rest: str = "") -> Response:
    if rest:
        raise HttpError(404, "there is no such page")
    return RedirectResponse("/")
