from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.api import serve_api
from tests.support.pipeline import pipeline
from tests.support.sample_history import make_sample_decisions, populate_store
from tests.support.services import require_program
from tests.support.stores import clock, store

__all__ = ["clock", "pipeline", "store"]

TIMEOUT_MS = 60_000


@pytest.fixture(scope="session")
def api_url(tmp_path_factory):
    """The URL of an API over a read-only store with the sample decisions."""
    with serve_api(
        populate_store(f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db", make_sample_decisions())
    ) as url:
        yield url


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop, which other modules' tests need
def browser():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=require_program("chromium"), args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def open_console(browser):
    """Opens a page. The test fails on any script error, policy violation or request to another site."""

    @contextmanager
    def open_page(url, **options):
        errors = []

        def record_console_error(message):
            if message.type == "error" and "responded with a status" not in message.text:
                errors.append(message.text)

        with browser.new_context(base_url=url, **options) as context:
            context.set_default_timeout(TIMEOUT_MS)
            context.on("console", record_console_error)
            context.on("weberror", lambda failure: errors.append(failure.error))
            context.on("request", lambda request: request.url.startswith(url) or errors.append(request.url))
            page = context.new_page()
            page.goto("/")
            yield page
        assert not errors

    return open_page
