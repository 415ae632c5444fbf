"""From a search to cases, and from their runs to the report."""

import orjson
import pytest
from playwright.sync_api import expect

from streamproc import Experiment
from streamproc.cli.main import main
from tests.support.api import get_page_text, serve_api
from tests.support.sample_history import MARKUP
from tests.support.traces import make_trace


@pytest.fixture
def url(monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMPROC_STORE", f"sqlite:///{tmp_path}/store.db")
    monkeypatch.setenv("STREAMPROC_JUDGE", "local")
    questions = [f"Refund of order {index}? {MARKUP}" for index in range(60)]
    questions += [questions[0].upper(), "When do you open?"]
    traces = (make_trace(trace_id=str(index), user_input=text) for index, text in enumerate(questions))
    (tmp_path / "traces.jsonl").write_bytes(b"\n".join(map(orjson.dumps, traces)))
    main(["evaluate", "--save", str(tmp_path / "traces.jsonl")])
    with serve_api({}) as api_url:
        yield api_url


def raise_error(case):
    raise ValueError(MARKUP + "x" * 300)


def test_an_exported_search_runs_as_a_suite_and_has_a_report(url, open_console, tmp_path):
    assert "No experiments yet" in get_page_text(f"{url}/console/experiments")
    assert "no case to export" in get_page_text(f"{url}/console/cases?q=refund&status=UNJUDGED", 404)
    path = tmp_path / "refunds.jsonl"
    with open_console(url, viewport={"width": 390, "height": 800}) as page:
        page.goto("/console/search?q=refund+of")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export as cases").click()
        download.value.save_as(path)
        assert len(path.read_text().splitlines()) == 60  # more than a page, and without the duplicate
        Experiment(path, "old", gates_only=True).run(lambda case: "It is refunded.")
        result = Experiment(path, "new", gates_only=True).run(raise_error, baseline="old")
        page.get_by_role("link", name="Experiments").click()
        expect(page.locator(".banner")).to_contain_text("NO-GO " + result.comparison.summary)
        expect(page.locator("article")).to_have_count(50)
        for text in ("Regressed", "Refund of order", "It is refunded.", f"ValueError: {MARKUP[:8]}"):
            expect(page.locator("article").first).to_contain_text(text)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("link", name="Next").click()
        expect(page.locator("article")).to_have_count(10)
        page.get_by_label("Candidate").select_option("old")
        expect(page.get_by_text("Every case passes")).to_be_visible()
    Experiment(path, "judged").run(lambda case: "It is refunded.")
    assert "'new' has no runs" in get_page_text(f"{url}/console/experiments?suite=x&candidate=new", 404).replace(
        "&#39;", "'"
    )
    assert "ran with gates only" in get_page_text(f"{url}/console/experiments?baseline=old", 400)
