import re

import pytest

from tests.support.services import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in read_anchors(target), f"{path}#{anchor}"


def test_only_the_performance_page_describes_benchmark_hardware():
    assert [page.name for page in PAGES if "x86-64" in page.read_text()] == ["performance.md"]


@pytest.mark.parametrize("figure", [r"1\.4 traces a second", r"over 16 (shards|keys)"])
def test_capacity_figure_appears_on_one_page(figure):
    assert len([page for page in PAGES if re.search(figure, page.read_text())]) <= 1


def test_readme_links_every_page():
    readme = PAGES[0].read_text()

    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
