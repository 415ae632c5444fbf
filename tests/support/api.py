"""The API on a thread of the test's own process."""

import os
import re
from contextlib import contextmanager

import httpx

from streamproc.settings import load_settings
from streamproc.web.server import ApiServer
from tests.support.pipeline import read_log_entries


@contextmanager
def serve_api(environment):
    """Yield the URL. `environment` overrides the test's environment."""
    server = ApiServer(load_settings({**os.environ, **environment}))
    server.start()
    try:
        yield server.url
    finally:
        server.stop()


def start_api(commands, **env):
    """Start `streamproc api` and return the process, with a `url` attribute."""
    process = commands.start("api", env=env)
    urls = process.wait_until(
        lambda: [entry["url"] for entry in read_log_entries(process) if "url" in entry], "the API"
    )
    process.url = urls[0]
    return process


def get_page_text(url, status=200):
    response = httpx.get(url, timeout=60, follow_redirects=True)
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8"), (
        url,
        response.text[-600:],
    )
    assert response.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    return " ".join(re.sub("<[^>]*>", " ", response.text).split())
