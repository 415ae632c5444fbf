"""Runs `demo --serve`, so that a verdict reaches the rates through Kafka and the real roles."""

import re
import time

import httpx
import pytest
from playwright.sync_api import expect

from streamproc.web.console.formatting import format_percent
from tests.support.api import serve_api
from tests.support.polling import wait_until
from tests.support.processes import Commands
from tests.support.sample_history import MARKUP, make_sample_decisions, populate_store
from tests.support.stores import make_decisions, save_decisions

# In one task, so that no delay of the test process separates the presses.
PRESS_KEYS = """keys => [...keys].forEach(
    key => document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true})))"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Commands(tmp_path_factory.mktemp("demo")) as commands:
        process = commands.start("demo", "--serve")
        yield process.wait_until(lambda: re.search(r"http://[\d.]+:\d+", process.output), "the console")[0]
        process.stop()


def get_totals(url):
    return httpx.get(f"{url}/api/stats", params={"by": "policy"}).json()["rows"][0]


def get_current_decision(url, trace_id):
    return httpx.get(f"{url}/api/history", params={"trace_id": trace_id}).json()["current"][0]


def get_visible_trace_id(page):
    return page.locator("article:visible h2").inner_text()


def open_queue(page, queue):
    page.evaluate("sessionStorage.tabId = '1'")  # the tests share a queue, so they must share its leases
    page.goto(f"/console/review?queue={queue}")
    page.get_by_label("Your name").fill("Ana")
    page.keyboard.press("Enter")


def test_keyboard_verdict_updates_rates(open_console, demo):
    before = get_totals(demo)
    with open_console(demo) as page:
        rate = page.locator(".statistics dd").first
        expect(rate).to_have_text(format_percent(before["pass_rate"]["value"]))
        open_queue(page, "doubtful")
        first = get_visible_trace_id(page)
        page.keyboard.press("j")
        second = get_visible_trace_id(page)
        page.keyboard.press("k")
        assert get_visible_trace_id(page) == first != second

        page.keyboard.press("n")
        page.keyboard.type("pf <b>fine</b>")
        page.keyboard.press("Enter")
        assert get_current_decision(demo, first)["overall_status"] == "REVIEW"
        page.keyboard.press("p")
        expect(page.get_by_role("status")).to_have_text(f"Passed {first}")
        assert get_visible_trace_id(page) == second
        page.keyboard.press("f")
        expect(page.get_by_role("status")).to_have_text(f"Failed {second}")

        wait_until(lambda: get_totals(demo)["reviewed"] == before["reviewed"] + 2, "the totals")
        after = get_totals(demo)
        changes = {status: count - before["status_counts"][status] for status, count in after["status_counts"].items()}
        assert changes == {"PASS": 1, "FAIL": 1, "REVIEW": -2, "UNJUDGED": 0}
        page.goto("/")
        assert (
            format_percent(after["pass_rate"]["value"])
            == rate.inner_text()
            != format_percent(before["pass_rate"]["value"])
        )

        page.goto(f"/console/trace?id={first}")
        expect(page.locator(".banner")).to_have_text("Ana decided: Pass pf <b>fine</b>")
        page.get_by_role("button", name="Fail").click()
        expect(page.locator(".banner")).to_have_text("Ana decided: Fail")
        expect(page.locator(".sample", has_text="revision 2")).to_contain_text("pf <b>fine</b>")
        wait_until(
            lambda: get_totals(demo)["status_counts"]["PASS"] == before["status_counts"]["PASS"], "the correction"
        )


def test_second_reviewer_sees_conflict(open_console, demo):
    with open_console(demo) as page:
        open_queue(page, "doubtful")
        trace_id = get_visible_trace_id(page)
        verdict = {"trace_id": trace_id, "status": "FAIL", "reviewer": MARKUP}
        assert httpx.post(f"{demo}/api/reviews", json=verdict, timeout=60).status_code == 200

        page.keyboard.press("p")

        expect(page.get_by_role("alert").first).to_have_text(f"{MARKUP} has already decided this trace: FAIL")
        assert get_visible_trace_id(page) == trace_id
        assert get_current_decision(demo, trace_id)["overall_status"] == "FAIL"
    wait_until(lambda: get_totals(demo)["status_counts"]["REVIEW"] == len(list_queue(demo, "doubtful")), "the totals")


def list_queue(url, queue):
    return httpx.get(f"{url}/api/review-queue", params={"queue": queue}).json()["decisions"]


def test_audit_hides_scores_and_updates_calibration(open_console, demo):
    audited = list_queue(demo, "audit")
    assert audited
    with open_console(demo) as page:
        open_queue(page, "audit")
        expect(page.locator("article:visible .scores")).to_be_hidden()
        page.keyboard.press("r")
        expect(page.locator("article:visible .scores")).to_be_visible()
        for decision in audited:
            expect(page.locator("article:visible h2")).to_have_text(decision["trace_id"])
            page.wait_for_load_state()
            page.keyboard.press("f" if decision["status"] == "FAIL" else "p")
        expect(page.locator("main")).to_contain_text("Nothing is waiting for review")

        page.get_by_role("link", name="See the calibration").click()
        expect(page.locator(".statistics")).to_contain_text("Agreement100%")
        expect(page.locator("main")).to_contain_text("The audit queue is empty")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.locator("html").evaluate("root => root.scrollWidth") == 390


def test_verdict_is_stored_under_token_name_without_kafka(open_console, tmp_path):
    secret = "a-secret-of-some-length"
    environment = populate_store(f"sqlite:///{tmp_path}/store.db", make_sample_decisions())
    with (
        serve_api(environment | {"STREAMPROC_TOKENS": f"bo:read+review:{secret}"}) as url,
        open_console(url, http_credentials={"username": "any", "password": secret}) as page,
    ):
        page.goto("/console/review?queue=doubtful")
        page.keyboard.press("f")
        expect(page.get_by_role("status")).to_contain_text("Failed v2-59. The verdict is stored, and the rates will")
        page.goto("/console/trace?id=v2-59")
        expect(page.locator(".banner")).to_have_text("bo decided: Fail")


@pytest.mark.parametrize("store", ["dynamodb"], indirect=True)
def test_concurrent_reviewers_get_different_traces(open_console, store, clock, namespace, pipeline):
    clock.now = time.time()
    save_decisions(store, make_decisions(12, "REVIEW"))
    environment = pipeline.commands.env | {"STREAMPROC_STORE": f"dynamodb://{namespace}decisions"}
    with serve_api(environment) as url, open_console(url) as first_tab:
        second_tab = first_tab.context.new_page()
        tabs = {"Ana": first_tab, "Ben": second_tab}
        for name, tab in tabs.items():
            tab.goto("/console/review")
            expect(tab.locator("#waiting")).to_have_text("12 waiting")
            tab.get_by_label("Your name").fill(name)
        first_tab.reload()
        first_ids, second_ids = (tab.locator("article h2").all_text_contents() for tab in tabs.values())
        assert (len(first_ids), len(second_ids), len({*first_ids, *second_ids})) == (10, 2, 12)

        for tab in tabs.values():
            tab.locator("article:visible button.PASS").click()
        for (name, tab), trace_id in zip(tabs.items(), (first_ids[0], second_ids[0]), strict=True):
            expect(tab.get_by_role("status")).to_have_text(f"Passed {trace_id}")
            assert get_current_decision(url, trace_id)["review"]["reviewer"] == name

        second_tab.keyboard.press("f")
        expect(second_tab.locator("main")).to_contain_text("Other reviewers have the remaining traces")
        expect(second_tab.locator("#waiting")).to_have_text("9 waiting")
        second_tab.get_by_role("button", name="Undo").click()
        second_tab.keyboard.press("p")
        expect(second_tab.get_by_role("status")).to_have_text(f"Passed {second_ids[1]}")


def test_repeated_keys_and_lost_response_decide_only_the_visible_trace(open_console, demo):
    with open_console(demo) as page:
        open_queue(page, "doubtful")
        first_id, second_id = page.locator("article h2").all_text_contents()[:2]
        page.route("**/api/reviews", lambda route: (route.fetch(), route.abort("aborted")), times=1)
        page.keyboard.press("p")
        expect(page.get_by_role("status")).to_have_text(f"The verdict is unconfirmed for {first_id}")
        page.evaluate(PRESS_KEYS, "PP")
        expect(page.get_by_role("status")).to_have_text(f"Passed {first_id}")

        page.keyboard.type("kf")
        expect(page.get_by_role("status")).to_have_text(f"Failed {first_id}")
        assert [get_current_decision(demo, trace_id)["revision"] for trace_id in (first_id, second_id)] == [3, 1]
