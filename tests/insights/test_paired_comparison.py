import json

import pytest

from tests.support.release_situations import measure_paired_outcomes
from tests.support.sample_history import MARKUP
from tests.support.stores import make_decisions, save_aggregates, save_decisions, submit_test_review


@pytest.fixture
def add_suite(sqlite_store, run_command, clock):
    def add_suite(version, counts, first_index=0, **fields):
        """`counts` has the number of consecutive inputs with each status."""
        fields = {"prompt_version": version} | fields
        runs = [run for status, count in counts.items() for run in make_decisions(count, status, **fields)]
        runs = [run | {"run_group_id": f"input-{index:03}"} for index, run in enumerate(runs, first_index)]
        missing = {"reasons": ["judge_error"]} if "sample_rate" not in fields else {}
        save_decisions(
            sqlite_store, [run | missing if run["overall_status"] == "UNJUDGED" else run for run in runs], clock.now
        )

    return add_suite


@pytest.fixture
def run_paired(run_command):
    return lambda *arguments, code: json.loads(
        run_command("compare", "old", "new", "--paired", "--json", *arguments, code=code)
    )


def test_20_new_failures_in_200_inputs_return_no_go_and_are_listed(add_suite, run_command, run_paired, tmp_path):
    add_suite("old", {"PASS": 180, "FAIL": 20})
    add_suite("new", {"PASS": 160, "FAIL": 40})
    assert "--paired compares them" in run_command("compare", "old", "new", code=3)
    comparison = run_paired("--report", "gate.md", code=1)
    assert "on 200 paired inputs (20 regressed, 0 improved;" in comparison["summary"]
    assert "-10.0 points (-14.2 to -5.6)" in comparison["summary"]
    assert [row["run_group_id"] for row in comparison["inputs"]["regressed"]] == [f"input-{n}" for n in range(160, 180)]
    assert "input-179" in (tmp_path / "gate.md").read_text()
    assert "  input-160  0% to 100%" in run_command("compare", "new", "old", "--paired")


def test_identical_results_return_go_whatever_is_reviewed(add_suite, run_paired, sqlite_store, clock):
    for version in ("old", "new"):
        add_suite(version, {"PASS": 180, "REVIEW": 20})
    reviews = [submit_test_review(sqlite_store, f"old-REVIEW-{index}", "PASS") for index in range(20)]
    save_decisions(sqlite_store, reviews, clock.now)
    assert "+0.0 points (-1.4 to +1.4)" in run_paired(code=0)["summary"]


def test_missing_candidate_verdicts_withhold_go(add_suite, run_paired):
    add_suite("old", {"PASS": 200})
    add_suite("new", {"PASS": 192, "UNJUDGED": 8})
    comparison = run_paired(code=3)
    assert comparison["inputs"]["without_verdict"] == 8
    assert comparison["change"]["low"] < -0.04


@pytest.mark.parametrize(("sampled_count", "code"), [(20, 0), (100, 3), (300, 3)])
def test_sampled_inputs_are_counted_and_used_only_with_gates_only(add_suite, run_paired, sampled_count, code):
    for version in ("old", "new"):
        add_suite(version, {"PASS": 200})
        add_suite(version, {"FAIL": sampled_count}, first_index=200, sample_rate=0.5)
    assert run_paired(code=code)["inputs"]["sampled"] == sampled_count
    assert run_paired("--gates-only", code=0)["inputs"]["compared"] == 200 + sampled_count


def test_versions_without_shared_inputs_return_not_enough_data(add_suite, run_paired, run_command):
    add_suite("old", {"PASS": 50})
    add_suite("new", {"PASS": 50}, first_index=50)
    assert "--paired" not in run_command("compare", "old", "new", code=3)
    assert "same run_group_id" in run_paired(code=3)["summary"]


def test_waiting_runs_postpone_the_single_look(add_suite, run_paired, sqlite_store):
    for version in ("old", "new"):
        add_suite(version, {"PASS": 200})
    save_aggregates(sqlite_store, [make_decisions(1, prompt_version="new")[0] | {"overall_status": "WAITING"}])
    assert "waiting for the judge" in run_paired(code=3)["summary"]


def test_models_are_paired(add_suite, run_paired):
    add_suite("v1", {"PASS": 100}, model_version="old")
    add_suite("v1", {"PASS": 80, "FAIL": 20}, model_version="new", prefix="new")
    assert run_paired("--by", "model", code=1)["change"]["value"] == pytest.approx(-0.2)


def test_input_ids_are_escaped(run_command, sqlite_store, clock, tmp_path):
    for version, status in (("old", "PASS"), ("new", "FAIL")):
        save_decisions(sqlite_store, make_decisions(1, status, prompt_version=version, run_group_id=MARKUP), clock.now)
    output = run_command("compare", "old", "new", "--paired", "--report", "gate.html", code=3)
    assert "100% to 0%" in output
    assert output.replace("\n", "").isprintable()
    assert "<img" not in (tmp_path / "gate.html").read_text()


def test_drop_from_90_to_80_on_200_inputs_is_detected_in_70_percent_of_suites():
    outcomes = measure_paired_outcomes(0.9, 0.8, correlation=0.3, run_count=1000)
    assert outcomes["NO-GO"] >= 0.7
    assert outcomes["covered"] >= 0.93


@pytest.mark.parametrize(("candidate_rate", "wrong_outcome"), [(0.879, "GO"), (0.881, "NO-GO")])
def test_change_at_the_tolerance_rarely_returns_wrong_outcome(candidate_rate, wrong_outcome):
    assert measure_paired_outcomes(0.9, candidate_rate, correlation=0.6, run_count=1000)[wrong_outcome] <= 0.05


@pytest.mark.parametrize(("input_count", "code"), [(195, 0), (180, 3), (120, 3)])
def test_unfinished_candidate_suite_withholds_go(add_suite, run_paired, input_count, code):
    add_suite("old", {"PASS": 200})
    add_suite("new", {"PASS": input_count})
    summary = run_paired("--tolerance", "5", code=code)["summary"]
    assert (f"no run of {200 - input_count} of the 200 inputs" in summary) == bool(code)
    run_paired("--tolerance", "5", "--max-without-verdict", "50", code=0)
