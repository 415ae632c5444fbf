"""Every format renders the report's content, and escapes report text."""

import re

import pytest
import wcwidth
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from streamproc import reports
from streamproc.reports.rendering import FORMATS
from tests.reports import samples
from tests.support.services import require_program

MARKUP = "</title></dd><script>document.title='ran'</script><img src=x> **b** _i_ `c` [l](x) a|b &amp; ~~s~~"
CONTROLS = "\x1b[2J\x1b]0;title\x07\x9b\u202e\r\n# heading\n\n- item\n"
EVERY_FORMAT = [(kind, format) for kind, formats in FORMATS.items() for format in formats]
EXPECTED_CONTENT = {
    "rubric": ["refunds.md", "2/5", "The admin routes have no sign-in", "glossary", "77%", "make review", "FAIL"],
    "claims": ["Harbour ferries", "2480000 passengers", "6,795 a day", "No service on Sundays.", "paywall", "FAIL"],
    "summary": ["refunds", "beta", "214 modules", "the signing key expired", "NO-GO"],
}


@pytest.mark.parametrize(("kind", "format"), [pair for pair in EVERY_FORMAT if pair[1] != "json"])
def test_render_includes_content_without_modifying_report(kind, format):
    report = samples.BUILDERS[kind]()
    before = report.to_json()
    text = reports.render(report, format)
    assert [part for part in EXPECTED_CONTENT[kind] if part not in text] == []
    assert report.to_json() == before


@pytest.mark.parametrize(("kind", "format"), [pair for pair in EVERY_FORMAT if pair[1] != "json"])
def test_control_characters_are_escaped(kind, format):
    text = reports.render(samples.BUILDERS[kind](CONTROLS), format)
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text)
    assert "x1b" in text


@settings(max_examples=40)
@given(st.text(st.sampled_from("a 語é\u0301\u200d👩🔬❤\ufe0f\t\n\x1b-"), max_size=120))
def test_frame_width_is_constant_for_any_text(text):
    for report, format in [(samples.make_rubric_report(text), "detailed"), (samples.make_summary_report(text), "box")]:
        assert {wcwidth.width(line) for line in reports.render(report, format).splitlines()} == {80}


def test_rubric_box_format_is_ascii():
    report = reports.RubricReport(categories=[reports.CategoryResult(category="tone", score="pass")]).finalize()
    assert reports.render(report, "box").isascii()


def test_colour_adds_only_ansi_codes():
    report = samples.make_rubric_report()
    coloured, count = re.subn(r"\x1b\[\d+m", "", reports.render(report, "terminal", colour=True))
    assert count
    assert coloured == reports.render(report, "terminal")


def test_teams_are_rendered_in_dependency_order():
    report = samples.make_summary_report()
    report.teams.reverse()
    assert re.findall(r"(\w+)-agent", reports.render(report)) == ["build", "test", "release"]


def test_claim_with_unknown_verdict_is_rendered():
    assert "Newer (1)" in reports.render(reports.ClaimsReport(claims=[reports.Claim(id="a", verdict="newer")]))


def test_unrecognized_coverage_extension_is_ignored():
    assert "Coverage" not in reports.render(reports.RubricReport(extensions={"coverage": 0.8}))


@pytest.mark.parametrize("kind", FORMATS)
def test_markdown_escapes_markup_in_report_text(kind):
    def convert_to_html(text):
        markdown = reports.render(samples.BUILDERS[kind](text), "markdown")
        return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)

    marked_up = convert_to_html(MARKUP + CONTROLS)
    assert re.findall(r"<[^>]+>", marked_up) == re.findall(r"<[^>]+>", convert_to_html(""))
    assert "**b** _i_ `c` [l](x) a|b &amp;amp; ~~s~~" in marked_up


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_only_http_urls_are_linked(format):
    urls = ["javascript:alert(1)", "data:text/html,x", 'https://example.org/"onclick="x)']
    claim = reports.Claim(id="a", evidence=[reports.Evidence(url=url) for url in urls])
    text = reports.render(reports.ClaimsReport(claims=[claim]), format)
    [href] = re.findall(r'href="([^"]*)"', MarkdownIt().render(text) if format == "markdown" else text)
    assert re.fullmatch(r"https://example\.org/(&quot;|%22)onclick=.*", href)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"))


@pytest.mark.parametrize("kind", FORMATS)
def test_html_fits_narrow_viewport_without_scripts_or_requests(browser, kind, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(reports.render(samples.BUILDERS[kind](MARKUP + "x" * 200), "html"), encoding="utf-8")
    page = browser.new_page(viewport={"width": 360, "height": 700})
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(path.as_uri())

    assert requested == [path.as_uri()]
    assert page.locator("script, img").count() == 0
    assert MARKUP in page.text_content("main")
    assert page.locator("h1 .badge").evaluate("badge => getComputedStyle(badge).backgroundColor") == "rgb(191, 31, 43)"
    assert page.evaluate("document.documentElement.scrollWidth") == 360
