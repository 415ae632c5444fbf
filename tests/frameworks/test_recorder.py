"""The recordings and the framework pages agree with the recorder."""

import re

import pytest

from scripts.recorder.environments import APPLICATIONS, read_versions
from scripts.recorder.frameworks import FRAMEWORKS
from scripts.recorder.scenarios import SCENARIOS, build_expected_values
from tests.support.docs import read_code_blocks
from tests.support.recordings import EXPECTED, RUNS
from tests.support.services import ROOT

PAGES = ROOT / "docs" / "guides" / "frameworks"


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_recordings_are_current(name):
    framework, recorded = FRAMEWORKS[name], EXPECTED[name]

    assert recorded["versions"] == read_versions(framework.application)
    assert set(recorded["scenarios"]) == set(SCENARIOS) - set(framework.omitted_scenarios)
    for scenario, expected in recorded["scenarios"].items():
        assert build_expected_values(scenario).items() <= expected.items()


def test_recordings_hold_no_local_paths():
    pattern = re.compile(rb"[\w/.-]*/(?:site-packages|node_modules|lib/python3|application\.(?:py|mjs))")
    paths = {path for run in RUNS for request in run.read_requests().values() for path in pattern.findall(request)}

    assert paths
    assert [path for path in paths if not re.match(rb"\w?/*(opt|app)/", path)] == []


def test_pins_name_no_registry():
    paths = [*APPLICATIONS.glob("*/requirements.txt"), *APPLICATIONS.glob("*/package*.json")]

    assert len(paths) == len({framework.application for framework in FRAMEWORKS.values()})
    assert [path for path in paths if "://" in path.read_text()] == []


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_page_shows_the_recorded_instrumentation(name):
    framework = FRAMEWORKS[name]
    page = f"guides/frameworks/{framework.application}.md"
    (source,) = (APPLICATIONS / framework.application).glob("instrumentation.*")

    assert source.read_text() in read_code_blocks(page, "python" if source.suffix == ".py" else "js")
    for variable, value in framework.variables.items():
        assert variable.startswith("RECORDER_") or f"{variable}={value}" in (ROOT / "docs" / page).read_text()


def test_overview_shows_the_recorded_exporter():
    assert (APPLICATIONS / "tracing.py").read_text() in read_code_blocks("guides/frameworks/index.md", "python")


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_support_table_lists_the_recorded_version(name):
    link = f"({FRAMEWORKS[name].application}.md)"
    (row,) = (line for line in (PAGES / "index.md").read_text().splitlines() if line.startswith("|") and link in line)
    ((package, version),) = re.findall(r"`(\S+)` (\d\S+)", row)

    assert EXPECTED[name]["versions"][package] == version
