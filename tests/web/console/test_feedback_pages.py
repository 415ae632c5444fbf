from playwright.sync_api import expect

from streamproc.annotations.trace_labels import list_labels
from streamproc.settings import load_settings
from streamproc.store import open_store
from tests.support.api import serve_api
from tests.support.archived_traces import archive_runs, make_run
from tests.support.feedback import save_feedback
from tests.support.sample_history import populate_store

COMMENT = "<img src=x onerror=alert(1)> is wrong"


def test_reviewer_finds_disagreement_and_confirms_negative_feedback(open_console, tmp_path):
    runs = [make_run("passed"), make_run("failed", "FAIL"), make_run("unjudged", "UNJUDGED")]
    environment = populate_store(f"sqlite:///{tmp_path}/store.db", [decision for _, decision in runs])
    with (
        open_store(load_settings(environment).store) as store,
        serve_api(environment) as url,
        open_console(url) as page,
    ):
        archive_runs(store, runs)
        save_feedback(store, {"trace_id": "passed", "value": 0, "comment": COMMENT}, {"trace_id": "failed", "value": 1})
        save_feedback(store, {"trace_id": "unjudged", "value": 0, "timestamp": "2026-08-04T11:00:00Z"})
        page.goto("/")
        expect(page.locator(".statistics > div", has_text="Negative feedback")).to_contain_text("21 positive")
        page.locator("tr", has_text="Negative").locator("strong").click()
        page.locator(".records a").click()
        expect(page.locator("h1")).to_contain_text("passed")
        expect(page.get_by_text(COMMENT)).to_be_visible()

        page.goto("/console/review?queue=feedback")
        article = page.locator("article:visible")
        expect(article).to_contain_text(COMMENT)
        article.get_by_label("Expected answer").fill("30 days.")
        article.get_by_role("button", name="Confirm failure").click()
        expect(article.get_by_role("button", name="Judge now")).to_be_visible()
        assert [(label.status, label.reference) for label in list_labels(store, "passed")] == [("FAIL", "30 days.")]
        assert [decision["overall_status"] for decision in store.decisions.get_history("passed")] == ["PASS"]
