"""Intervals for a model or a period that holds only some runs of each group."""

import pytest

from streamproc import insights
from streamproc.core.contracts.records import format_time
from streamproc.core.contribution import build_supersedes_field
from streamproc.insights import Scope
from streamproc.insights.statistics.confidence_intervals import Proportion
from tests.support.stores import make_decisions, save_aggregates


def make_suite(passed, failed, **fields):
    """One run of each input of a fixed set."""
    runs = make_decisions(passed, **fields) + make_decisions(failed, "FAIL", **fields)
    return [run | {"run_group_id": f"input-{number}"} for number, run in enumerate(runs)]


def compute_width(estimate):
    return estimate.high - estimate.low


def test_model_interval_uses_only_its_own_runs_of_shared_inputs(sqlite_store):
    for model in "abcdef":
        save_aggregates(sqlite_store, make_suite(60, 40, model_version=model))
    rows = insights.stats(sqlite_store).rows + insights.stats(sqlite_store, by="prompt").rows
    assert [compute_width(row.pass_rate) for row in rows] == pytest.approx(
        [compute_width(Proportion(0.6, 100).compute_interval())] * 7, rel=0.05
    )


def test_nightly_suite_has_narrow_intervals_and_detects_drift(sqlite_store, clock):
    for days_ago in range(12, -1, -1):
        passed = 180 if days_ago else 120
        save_aggregates(
            sqlite_store, make_suite(passed, 200 - passed, timestamp=format_time(clock.now - days_ago * 86_400))
        )
    assert max(compute_width(point.pass_rate) for point in insights.timeline(sqlite_store).lines[0].points) < 0.15
    assert insights.drift(sqlite_store).versions[0].drop > 0.02


def test_runs_of_one_input_count_once_in_any_hour_order(sqlite_store):
    runs = make_decisions(600, run_group_id="one")
    save_aggregates(sqlite_store, [run | {"timestamp": f"2026-08-04T1{n % 3}:00:00Z"} for n, run in enumerate(runs)])
    for scope in (Scope(), Scope(since="2026-08-04T11:00"), Scope(until="2026-08-04T11:00")):
        assert insights.stats(sqlite_store, scope).rows[0].pass_rate.low < 0.25


def test_replay_with_lower_weights_does_not_narrow_interval(sqlite_store):
    runs = [run for hour in range(4) for run in make_suite(24, 16, timestamp=f"2026-08-04T1{hour}:00:00Z") * 3]
    sampled = [run | {"sample_rate": 0.25} for run in runs]
    save_aggregates(sqlite_store, sampled)
    save_aggregates(
        sqlite_store, [run | {"sample_rate": 1, "supersedes": build_supersedes_field(run)} for run in sampled]
    )
    [row] = insights.stats(sqlite_store).rows
    assert compute_width(row.pass_rate) == pytest.approx(
        compute_width(Proportion(0.6, 40).compute_interval()), rel=0.05
    )
