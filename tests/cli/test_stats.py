"""`stats` by application, its intervals for clustered traffic, and pass^k."""

import json
from functools import partial
from itertools import chain

import pytest

from tests.support import clustered_traffic
from tests.support.clustered_traffic import PERIOD_ARGUMENTS, generate_sessions, make_review
from tests.support.stores import make_decisions, save_decisions, save_rollups
from tests.support.traces import make_decision, make_trace


@pytest.fixture
def run_command(cli, sqlite_store, clock, tmp_path):
    clock.now = 4e9  # the commands use the real clock, for which nothing may have expired
    env = {"STREAMPROC_STORE": f"sqlite:///{tmp_path}/store.db", "STREAMPROC_DATA_DIR": tmp_path}
    return lambda *arguments: cli(*arguments, env=env, check=False).stdout


@pytest.fixture
def read_rows(run_command):
    return lambda *arguments: json.loads(run_command("stats", "--json", *arguments))["rows"]


def make_group(name, statuses, **fields):
    """`statuses` has a letter for each run: P, F, U for unjudged, or G for a gate failure."""
    return [
        make_decision(
            {"P": "PASS", "U": "UNJUDGED"}.get(letter, "FAIL"),
            trace_id=f"{name}-{index}-{fields.get('application')}",
            run_group_id=name,
            total_latency_ms=99_000 if letter == "G" else 100,
            **fields,
        )
        for index, letter in enumerate(statuses)
    ]


def test_applications_with_the_same_version_are_not_pooled(run_command, read_rows, write_traces):
    traces = [
        make_trace(trace_id="shop", application="shop"),
        make_trace(trace_id="help", metadata={"service.name": "help"}, total_latency_ms=99_000),
        make_trace(trace_id="unnamed"),
    ]
    run_command("evaluate", "--judge", "local", "--save", write_traces(traces))

    rates = [(row["application"], row["gate_pass_rate"]["value"]) for row in read_rows("--by", "policy")]
    assert rates == [("", 1), ("help", 0), ("shop", 1)]
    for application, trace_id in (("shop", "shop"), ("help", "help"), ("", "unnamed")):
        assert [row["traces"] for row in read_rows("--application", application)] == [1]
        exported = run_command("export", "--application", application).splitlines()
        assert [json.loads(line)["trace_id"] for line in exported] == [trace_id]
    assert run_command("export", "--application", "shop", "--format", "csv").splitlines()[-1].endswith('"shop",""')
    assert ", application shop, 2026-08-04" in run_command("stats")
    assert ", application help" in run_command("stats", "--every", "day")
    assert "has the applications '', 'help', 'shop'" in run_command("stats", "--application", "shpo")


@pytest.mark.parametrize(
    ("generate_decisions", "arguments", "max_width"),
    [
        (partial(generate_sessions, session_count=50, turn_count=8), (), 0.18),
        (partial(generate_sessions, session_count=25, turn_count=20), (), 0.27),
        (partial(clustered_traffic.generate_reviewed_suite, hour_count=7), PERIOD_ARGUMENTS, 0.22),
        (partial(clustered_traffic.generate_replayed_suite, hour_count=7), PERIOD_ARGUMENTS, 0.22),
    ],
    ids=["8 turns", "20 turns", "reviewed hours", "replayed hours"],
)
@pytest.mark.simulation
def test_interval_covers_true_rate_of_clustered_traffic(
    read_rows, sqlite_store, generate_decisions, arguments, max_width
):
    save_rollups(sqlite_store, chain.from_iterable(map(generate_decisions, range(150))))

    coverage, width = clustered_traffic.summarize_intervals([row["pass_rate"] for row in read_rows(*arguments)])

    assert coverage >= 0.93
    assert width <= max_width


def test_missing_share_is_weighted_and_includes_a_spent_budget(read_rows, sqlite_store):
    def make_unjudged(count, reason, sample_rate, **fields):
        decisions = make_decisions(count, "UNJUDGED", f"{reason}{fields}", sample_rate=sample_rate, **fields)
        return [decision | {"reasons": [reason]} for decision in decisions]

    save_decisions(
        sqlite_store,
        make_decisions(200, prompt_version="timeouts")
        + make_unjudged(8, "judge_error", 0.01, prompt_version="timeouts")
        + make_unjudged(792, "not_sampled", 0.01, prompt_version="timeouts")
        + make_decisions(50, prompt_version="budget")
        + make_unjudged(20, "budget_spent", 1, prompt_version="budget")
        + make_unjudged(30, "budget_spent", 0, prompt_version="budget", model_version="gpt-4-0613"),
    )

    assert [row["missing_share"] for row in read_rows()] == pytest.approx([0.5, 0.8])


def test_pass_k_averages_over_the_groups_with_k_runs(run_command, read_rows, sqlite_store):
    groups = {"a": "PPPP", "b": "PPFG", "c": "GGGG", "d": "P"}
    decisions = [run for name, statuses in groups.items() for run in make_group(name, statuses)]
    save_decisions(sqlite_store, decisions + make_group("a", "FF", application="other"))

    row, other = read_rows("--pass-k")

    assert row["pass_k"] == pytest.approx({"1": 2.5 / 4, "2": (1 + 1 / 6) / 3, "3": 1 / 3, "4": 1 / 3})
    assert (row["pass_k_groups"], row["pass_k_groups_left_out"], other["pass_k"]) == (4, 0, {"1": 0, "2": 0})
    assert "0.625   0.389   0.333   0.333" in run_command("stats", "--pass-k")
    assert read_rows()[0]["pass_k"] is None


def test_pass_k_uses_reviewed_statuses(read_rows, sqlite_store):
    runs = make_group("a", "PF")
    save_decisions(sqlite_store, [*runs, make_review(runs[1], "PASS")])

    assert read_rows("--pass-k")[0]["pass_k"] == {"1": 1, "2": 1}


@pytest.mark.parametrize(
    ("full_rate_groups", "expected"), [((), ({}, 0, 4)), (("e", "f"), ({"1": 2 / 3, "2": 2 / 3}, 4, 2))]
)
def test_pass_k_is_not_biased_by_gate_failures_under_sampling(read_rows, sqlite_store, full_rate_groups, expected):
    decisions = make_group("a", "PP", sample_rate=0.5) + make_group("b", "UU", sample_rate=0.5)
    decisions += make_group("c", "GG") + make_group("d", "GG")
    save_decisions(sqlite_store, decisions + [run for name in full_rate_groups for run in make_group(name, "PP")])

    [row] = read_rows("--pass-k")

    assert (row["pass_k"], row["pass_k_groups"], row["pass_k_groups_left_out"]) == expected
