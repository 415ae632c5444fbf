import pytest

from streamproc import insights, reports
from streamproc.insights import InvalidQuery, PolicyMismatch, Scope
from streamproc.insights.release_report import build_release_report
from tests.support.stores import make_decisions, save_aggregates


@pytest.fixture
def add_traces(sqlite_store):
    def add_traces(version, passed, failed=0, policy_id="p", **fields):
        decisions = make_decisions(passed, prompt_version=version, **fields) + make_decisions(
            failed, "FAIL", prompt_version=version, **fields
        )
        save_aggregates(sqlite_store, [decision | {"policy_id": policy_id} for decision in decisions])

    return add_traces


@pytest.fixture
def compare_versions(sqlite_store):
    return lambda *scope, **options: insights.compare(sqlite_store, "old", "new", *scope, **options)


@pytest.mark.parametrize(
    ("passed", "failed", "tolerance", "outcome"),
    [(970, 30, 0.02, "GO"), (700, 300, 0.02, "NO-GO"), (700, 300, 0.3, "GO"), (9, 1, 0.02, "NOT_ENOUGH_DATA")],
)
def test_compare_outcome_matches_release_report(add_traces, compare_versions, passed, failed, tolerance, outcome):
    add_traces("old", 900, 100)
    add_traces("new", passed, failed)
    comparison = compare_versions(tolerance=tolerance)
    assert comparison.outcome == outcome
    assert comparison.change.value == pytest.approx(passed / (passed + failed) - 0.9)
    report = reports.SummaryReport.from_json(build_release_report(comparison).to_json())
    assert report.is_go == (outcome == "GO")
    assert not reports.lint_summary(report).issues
    assert report.embedded_reports.custom["Baseline"]["Pass rate"].startswith("90.0%")


def test_version_without_traces_returns_not_enough_data(add_traces, compare_versions):
    add_traces("old", 10)
    comparison = compare_versions()
    assert (comparison.outcome, comparison.candidate.figures) == ("NOT_ENOUGH_DATA", None)
    assert comparison.summary == "There are no traces of 'new' yet. There are traces of 'old'."


def test_go_is_withheld_above_max_without_verdict(sqlite_store, add_traces, compare_versions):
    add_traces("old", 900, 100)
    add_traces("new", 1000)
    unsampled = [decision | {"policy_id": "p"} for decision in make_decisions(100, "UNJUDGED", prompt_version="new")]
    save_aggregates(sqlite_store, unsampled)
    assert compare_versions().outcome == "GO"
    save_aggregates(sqlite_store, [decision | {"reasons": ["judge_error"]} for decision in unsampled])
    assert compare_versions().outcome == "NOT_ENOUGH_DATA"
    assert "GO is withheld: 9.1% of the traffic of 'new' has no verdict" in compare_versions(tolerance=0.1).summary
    assert compare_versions(tolerance=0.1, max_without_verdict=0.1).outcome == "GO"


def test_unjudged_versions_require_gates_only_for_go(sqlite_store, compare_versions):
    save_aggregates(
        sqlite_store,
        make_decisions(1000, "UNJUDGED", prompt_version="old") + make_decisions(1000, "UNJUDGED", prompt_version="new"),
    )
    assert (compare_versions().outcome, compare_versions().change) == ("NOT_ENOUGH_DATA", None)
    assert "--gates-only" in compare_versions().summary
    assert compare_versions(gates_only=True).outcome == "GO"


def test_candidate_failing_all_gates_returns_no_go(add_traces, compare_versions):
    add_traces("old", 90, 10)
    add_traces("new", 100, total_latency_ms=99_000)
    assert compare_versions().outcome == "NO-GO"


def test_policy_mismatch_error_names_replay_command(add_traces, compare_versions):
    add_traces("old", 1000, policy_id="before", timestamp="2026-08-01T10:00:00Z")
    add_traces("new", 1000, policy_id="before", timestamp="2026-08-02T10:00:00Z")
    add_traces("new", 500, 500, policy_id="now")
    replay = "streamproc replay --since 2026-08-01 --prompt=old --policy-id now --unjudged --sample-rate live"
    with pytest.raises(PolicyMismatch, match=f"before and 'new' under now.*cost .1.00 then.*{replay}"):
        compare_versions()
    add_traces("old", 1000, policy_id="now", timestamp="2026-08-01T10:00:00Z")
    assert (compare_versions().outcome, compare_versions().policy_id, compare_versions().checks[-1].name) == (
        "NO-GO",
        "now",
        "same-policy",
    )
    add_traces("new", 1, policy_id="before")
    with pytest.raises(InvalidQuery, match="choose one of before, now"):
        compare_versions()
    assert compare_versions(Scope(policy_id="before")).outcome == "GO"


def test_model_change_adds_warning(add_traces, compare_versions):
    add_traces("old", 1000, model_version="small")
    add_traces("new", 1000, model_version="large")
    assert (compare_versions().outcome, compare_versions().checks[-1].name) == ("GO", "same-models")


def test_tiny_sample_asks_for_more_traces_and_not_another_tolerance(add_traces, compare_versions):
    add_traces("old", 3)
    add_traces("new", 2)
    summary = compare_versions().summary
    assert "the sample is too small" in summary
    assert "--tolerance" not in summary
