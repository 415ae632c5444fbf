import re

from playwright.sync_api import expect

from streamproc.common.escaping import escape_control_characters
from streamproc.web.console.rendering import build_url
from tests.support.api import serve_api
from tests.support.sample_history import (
    MARKUP,
    SPECIAL_CHARACTER_ID,
    make_markup_decisions,
    make_sample_decisions,
    populate_store,
)
from tests.support.traces import make_decision


def test_overview_links_to_failed_trace(open_console, api_url):
    with open_console(api_url) as page:
        expect(page.locator(".statistics")).to_contain_text("Traces1221 unjudged, 0 waiting")
        expect(page.get_by_role("row", name="v1")).to_contain_text("90.0%")
        page.locator(".chart .slot").first.hover()
        expect(page.get_by_role("tooltip")).to_contain_text(re.compile(r"4 Aug 00:00\s+v1: 100% \("))

        page.get_by_role("link", name="Gate: latency SLA").click()
        expect(page.locator("tbody tr")).to_have_count(1)
        page.get_by_role("link", name="slow").click()
        expect(page.get_by_role("row", name="Latency SLA")).to_contain_text(re.compile(r"Fail.*12000", re.DOTALL))
        expect(page.get_by_role("button", name="Pass", exact=True)).to_have_count(0)


def test_decision_list_filters_and_paginates(open_console, api_url):
    with open_console(api_url) as page:
        page.get_by_role("link", name="Decisions").click()
        page.get_by_label("Status").select_option("Pass")
        page.wait_for_url(re.compile("status=PASS"))
        page.get_by_label("Prompt version").select_option("v1")
        page.wait_for_url(re.compile("status=PASS.*prompt_version=v1"))
        expect(page.locator("tbody tr")).to_have_count(50)
        page.get_by_role("link", name="Older").click()
        expect(page.locator("tbody tr")).to_have_count(4)

        page.get_by_role("link", name="Newer").click()
        expect(page.locator("tbody tr")).to_have_count(50)
        expect(page.locator("main h2")).to_have_text("54 decisions")

        page.get_by_label("Search").fill(" v2-59 ")
        page.keyboard.press("Enter")
        for text in ("refund window", "You have 30 days.", "Scripted.", "Samples differ on faithfulness"):
            expect(page.locator("main")).to_contain_text(text)


def test_back_restores_the_filter_of_the_displayed_data(open_console, api_url):
    with open_console(api_url) as page:
        page.get_by_role("link", name="Decisions").click()
        for status, heading in (("Pass", "72 decisions"), ("Review", "2 decisions")):
            page.get_by_label("Status").select_option(status)
            expect(page.locator("main h2")).to_have_text(heading)
        page.go_back()
        expect(page.locator("main h2")).to_have_text("72 decisions")
        expect(page.get_by_label("Status")).to_have_value("PASS")

        page.get_by_label("Status").press("ArrowDown")
        expect(page.get_by_role("button", name="Apply")).to_be_visible()
        expect(page.locator("main h2")).to_have_text("72 decisions")
        page.keyboard.press("Enter")
        expect(page.locator("main h2")).to_have_text("47 decisions")


def test_trace_page_shows_samples_panel_and_claims(open_console, tmp_path):
    decision = make_decision("FAIL", trace_id="t", final_response="You have 30 days. Shipping\nis free.")
    decision["judge_result"] |= {
        "iterations": [
            {"faithfulness": 0.2, "reasoning": "Shipping is invented.", "model": "first"},
            {"faithfulness": 0.8, "reasoning": "Mostly supported.", "model": "second"},
        ],
        "panel": [
            {"model": "first", "status": "FAIL", "reasons": ["below_threshold:faithfulness"]},
            {"model": "second", "status": "PASS", "reasons": []},
        ],
        "claims": [
            {"claim": "You have 30 days.", "verdict": "supported", "quote": "30 days."},
            {"claim": "Shipping is free.", "verdict": "unsupported", "quote": ""},
        ],
    }
    with serve_api(populate_store(f"sqlite:///{tmp_path}/store.db", [decision])) as url, open_console(url) as page:
        page.goto(build_url("trace", id="t"))
        expect(page.locator("mark")).to_have_text(["Shipping is free."])
        for text in (
            "Sample 1 · first · Faithfulness 0.20 Shipping is invented.",
            "Sample 2 · second · Faithfulness 0.80 Mostly supported.",
            "Fail first Low faithfulness Pass second",
            "Supported You have 30 days. 30 days. Unsupported Shipping is free.",
        ):
            expect(page.locator("main")).to_contain_text(text)


def test_versions_page_compares_newest_versions(open_console, api_url):
    with open_console(api_url) as page:
        page.get_by_role("link", name="Versions").click()
        expect(page.locator(".banner h2")).to_have_text("NO-GO")
        expect(page.get_by_role("row", name="Low faithfulness").get_by_role("cell")).to_have_text(["6", "40"])
        page.get_by_label("Measure").select_option("Gates only")
        expect(page.locator(".banner h2")).to_have_text("Not enough data")


def test_versions_page_period_can_be_set_to_dates(open_console, api_url):
    with open_console(api_url) as page:
        page.get_by_role("link", name="Versions").click()
        page.get_by_role("button", name="Dates").click()
        page.get_by_label("From", exact=True).fill("2026-08-04T02:00")
        page.get_by_role("button", name="Set period").click()
        expect(page.locator(".banner")).to_contain_text("in the 4 hours in which both ran (2026-08-04 02:00 to 05:59")
        page.get_by_role("button", name="Dates").click()
        page.get_by_label("To", exact=True).fill("2026-08-04T04:00")
        page.get_by_label("From", exact=True).fill("")
        page.get_by_role("button", name="Set period").click()
        expect(page.locator(".banner")).to_contain_text("(2026-08-04 00:00 to 03:59")


def test_run_group_page_shows_unstable_scores(open_console, api_url):
    with open_console(api_url) as page:
        page.get_by_role("link", name="Run groups").click()
        page.get_by_role("link", name="flaky").click()
        expect(page.locator("h1")).to_contain_text("Unstable")
        expect(page.locator("main")).to_contain_text("0.60 ± 0.30")


def test_theme_follows_system_until_toggled(open_console, api_url):
    with open_console(api_url, color_scheme="dark") as page:
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
        page.get_by_role("button", name="Light or dark").click()
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", "rgb(247, 248, 250)")


def test_pages_escape_markup_and_fit_mobile_viewport(open_console, tmp_path):
    environment = populate_store(
        f"sqlite:///{tmp_path}/hostile.db", [*make_sample_decisions(), *make_markup_decisions()]
    )
    policy_id = next(make_markup_decisions())["policy_id"]
    targets = [
        build_url(""),
        build_url("versions", baseline="v1", candidate=MARKUP),
        build_url("decisions", prompt_version=MARKUP),
        build_url("decisions", reason=MARKUP),
        build_url("groups"),
        build_url("group", id=MARKUP, policy_id=policy_id),
        build_url("review"),
        build_url("trace", id=MARKUP),
        build_url("trace", id=MARKUP + "?"),
    ]
    with serve_api(environment) as url, open_console(url, viewport={"width": 390, "height": 800}) as page:
        for target in targets:
            page.goto(target)
            assert "<b>{{ 7*7 }}</b>" in page.locator("main").text_content(), target
            assert page.locator("main :is(img, b, i, [onerror])").count() == 0, target
            assert page.locator("html").evaluate("root => root.scrollWidth") == 390, target

        page.goto(build_url("decisions", status="REVIEW"))
        page.locator("tbody a").first.click()
        expect(page.locator("h1")).to_contain_text(SPECIAL_CHARACTER_ID)
        assert page.locator(".text").all_text_contents()[:3] == [escape_control_characters(MARKUP)] * 3

        page.goto("/")
        page.get_by_label("Prompt version").select_option(index=1)
        expect(page.locator(".statistics")).to_contain_text("Traces30 unjudged")
