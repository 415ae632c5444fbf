"""`explain` finds a planted cause, and rarely reports one that is not there."""

import json

import pytest

from streamproc import insights
from streamproc.analyst.tools import call_tool
from streamproc.archive.queries import current_rows
from tests.support.archived_traces import archive_runs, make_run
from tests.support.clustered_traffic import make_review
from tests.support.sliced_traffic import TENANTS, TOOLS, Traffic, find_first_cause

RUN_COUNT = 10
SIDES = {"v1": "2026-08-03T10:00:00Z", "v2": "2026-08-04T10:00:00Z"}
VERSIONS = {"baseline": "v1", "candidate": "v2"}


@pytest.mark.parametrize(
    ("traffic", "planted"),
    [
        (Traffic(), TENANTS[0]),
        (Traffic(), TOOLS[0]),
        (Traffic(), None),
        (Traffic(600, 150, sample_rate=0.2, turns_per_session=5), None),
        (Traffic(overall_fall=0.05), None),
    ],
    ids=["tenant", "tool", "none", "none in sampled sessions", "none in a general fall"],
)
@pytest.mark.simulation
def test_first_cause_among_200_slices_is_the_planted_one(traffic, planted):
    correct_count = sum(find_first_cause(seed, traffic, planted) == planted for seed in range(RUN_COUNT))
    assert correct_count >= 0.9 * RUN_COUNT


def make_runs(version, tenant, pass_count, fail_count, **fields):
    fields = {"prompt_version": version, "timestamp": SIDES[version], "metadata": {"tenant": tenant}} | fields
    statuses = ["PASS"] * pass_count + ["FAIL"] * fail_count
    return [make_run(f"{version}-{tenant}-{status}-{n}", status, **fields) for n, status in enumerate(statuses)]


def make_stable_runs():
    return [run for version in SIDES for tenant in ("a", "b") for run in make_runs(version, tenant, 72, 8)]


def test_effect_of_a_gate_failure_is_the_share_that_would_have_passed(sqlite_store):
    slow_runs = [make_run(f"slow-{n}", prompt_version="v2", total_latency_ms=70_000) for n in range(40)]
    archive_runs(sqlite_store, make_runs("v1", "a", 20, 60) + make_runs("v2", "a", 10, 30) + slow_runs)
    explanation = insights.explain_change(sqlite_store, **VERSIONS)
    effects = {reason.value: reason.effect for reason in explanation.reasons}
    assert effects["gate_failed:LATENCY_SLA"] == pytest.approx(explanation.change.value) == -0.125


def test_fall_in_one_tenant_is_explained_by_command_and_analyst(sqlite_store, run_command):
    runs = make_stable_runs() + make_runs("v1", "acme", 54, 6) + make_runs("v2", "acme", 15, 45)
    archive_runs(sqlite_store, runs + runs[-30:])
    explanation = insights.explain_change(sqlite_store, **VERSIONS)
    [cause], [reason] = explanation.causes, explanation.reasons
    assert (cause.key, cause.value, cause.baseline, cause.candidate) == ("metadata.tenant", "acme", 0.9, 0.25)
    assert cause.effect == pytest.approx(explanation.change.value) == -39 / 220
    assert [trace_id[:12] for trace_id in cause.examples] == ["v2-acme-FAIL"] * 3
    assert (reason.value, reason.candidate) == ("below_threshold:faithfulness", pytest.approx(61 / 220))
    assert "1. metadata.tenant=acme: its pass rate fell from 90.0% to 25.0%" in run_command("explain", "v1", "v2")
    by_time = json.loads(run_command("explain", "--since", "2026-08-04", "--until", "2026-08-05", "--json"))
    assert [cause["value"] for cause in by_time["causes"]] == ["acme"]

    assert call_tool(sqlite_store, "explain_change", VERSIONS)["summary"] == explanation.summary
    arguments = {"filter": "metadata.tenant=acme", "status": "FAIL", "prompt_version": "v1"}
    traces = call_tool(sqlite_store, "search_traces", arguments)["traces"]
    assert [trace["trace_id"][:12] for trace in traces] == ["v1-acme-FAIL"] * 6
    assert call_tool(sqlite_store, "show_trace", {"trace_id": cause.examples[0]})["metadata"] == {"tenant": "acme"}
    rows = call_tool(sqlite_store, "get_slice_rates", {"metadata_key": "tenant"})["rows"]
    assert {row["slice"]: row["pass_rate"]["value"] for row in rows} == {"a": 0.9, "b": 0.9, "acme": 0.575}


def test_new_failing_tool_is_explained_by_its_share_without_a_judge(sqlite_store, monkeypatch):
    monkeypatch.setattr(current_rows, "_MAX_SHARD_ROWS", 120)
    call = {"name": "refund", "latency_ms": 1, "timed_out": True}
    runs = [make_run(f"{v}-{n}", "UNJUDGED", prompt_version=v) for v in SIDES for n in range(100)]
    archive_runs(sqlite_store, runs + make_runs("v2", "a", 0, 40, tool_call_traces=[call], metadata=None))
    explanation = insights.explain_change(sqlite_store, **VERSIONS)
    assert (explanation.baseline.traces, explanation.candidate.traces) == (100, 140)
    assert explanation.measure == "gate_pass_rate"
    assert ("tool", "refund", "share") in [(cause.key, cause.value, cause.measure) for cause in explanation.causes]
    assert [reason.value for reason in explanation.reasons] == ["gate_failed:TOOL_TIMEOUT"]


def test_reviews_and_one_failing_session_do_not_stand_out(sqlite_store):
    runs = (
        make_stable_runs() + make_runs("v1", "c", 30, 0, session_id="1") + make_runs("v2", "c", 0, 30, session_id="2")
    )
    reviews = [(trace, make_review(decision, "FAIL")) for trace, decision in make_runs("v2", "a", 72, 0)]
    archive_runs(sqlite_store, runs + reviews)
    explanation = insights.explain_change(sqlite_store, **VERSIONS)
    assert explanation.causes == explanation.reasons == []
    assert "Nothing stands out" in explanation.summary
    assert explanation.candidate.rate == pytest.approx(144 / 190)


def test_sides_that_cannot_be_compared_are_rejected(sqlite_store, run_command):
    runs = [make_run(f"{v}{name}", prompt_version=v, application=name) for v in SIDES for name in ("shop", "help")]
    trace, decision = make_run("other", prompt_version="v3", application="shop")
    archive_runs(sqlite_store, [*runs, (trace, decision | {"policy_id": "other"})])
    for arguments, message in [
        (("v1", "v2"), "'help', 'shop' with --application"),
        (("v1", "v3"), "share no policy"),
        (("v1", "v9"), "no archived trace matches the side 'prompt v9'"),
        (("v1",), "both a baseline and a candidate"),
        ((), "or since"),
        (("v1", "v2", "--where", "status=FAIL"), "cannot filter by status"),
    ]:
        assert message in run_command("explain", *arguments, code=2)
    assert "Nothing stands out" in run_command("explain", "v1", "v2", "--application", "shop")
