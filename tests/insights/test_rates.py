import pytest
from prometheus_client import REGISTRY

from streamproc import insights
from streamproc.core.contracts.records import format_time
from streamproc.insights import InvalidQuery, Scope
from streamproc.insights.drift_gauges import MAX_VERSIONS, DriftGauges
from tests.support.stores import make_decisions, save_aggregates, save_decisions
from tests.support.traces import make_job


def test_pass_rate_is_gate_rate_times_weighted_judge_rate(store):
    save_decisions(
        store,
        make_decisions(10, total_latency_ms=99_000)
        + make_decisions(60, "UNJUDGED")
        + make_decisions(20)
        + make_decisions(5, "REVIEW"),
    )
    save_decisions(store, make_decisions(5, "FAIL", "rare", score=0.2, sample_rate=0.2))
    [row] = insights.stats(store).rows
    assert (row.traces, row.judged, row.unjudged, row.without_verdict) == (100, 30, 60, 0)
    assert row.gate_pass_rate.value == 0.9
    assert row.pass_rate.value == pytest.approx(0.9 * 20 / 50)
    assert row.review_rate == pytest.approx(0.9 * 5 / 50)
    assert row.mean_scores["faithfulness"] == pytest.approx(0.55)
    assert row.gate_failures == {"LATENCY_SLA": 10}
    assert row.reasons == {"not_sampled": 60, "below_threshold:faithfulness": 5, "high_variance:faithfulness": 5}
    assert (row.usage.median_latency_up_to_ms, row.usage.p95_latency_up_to_ms) == (1500, None)
    assert (row.usage.input_tokens, row.usage.judge_input_tokens, row.usage.judge_cost_usd) == (50_000, 27_000, 0.03)


def test_waiting_traces_count_as_passing_gates(sqlite_store):
    save_decisions(sqlite_store, make_decisions(5, total_latency_ms=99_000))
    save_aggregates(sqlite_store, [make_job(trace_id=str(number)) for number in range(95)])
    [row] = insights.stats(sqlite_store).rows
    assert (row.traces, row.waiting, row.gate_pass_rate.value, row.pass_rate) == (100, 95, 0.95, None)


def test_stats_separates_policies_and_lists_latest_first(sqlite_store):
    older = [
        decision | {"policy_id": "older"} for decision in make_decisions(9, "FAIL", timestamp="2026-08-01T00:00:00Z")
    ]
    save_decisions(
        sqlite_store, older + make_decisions(2, model_version="a") + make_decisions(1, prefix="b", model_version="b")
    )
    for by, traces in {"version": [2, 1, 9], "model": [2, 1, 9], "prompt": [3, 9], "policy": [3, 9]}.items():
        assert [row.traces for row in insights.stats(sqlite_store, by=by).rows] == traces


def test_scope_times_have_hourly_resolution(store):
    hours = ["03T23", "04T00", "04T12", "05T06", "06T00", "06T23"]
    save_decisions(
        store,
        [
            decision
            for n, hour in enumerate(hours)
            for decision in make_decisions(2**n, prefix=hour, timestamp=f"2026-08-{hour}:30:00Z")
        ],
    )

    def count_traces(**times):
        return sum(row.traces for row in insights.stats(store, Scope(**times)).rows)

    assert count_traces() == 63
    assert count_traces(since="2026-08-04", until="2026-08-06") == 2 + 4 + 8
    assert count_traces(since="2026-08-04T14:45+02:00", until="2026-08-06T00:01") == 4 + 8 + 16
    assert count_traces(since="2026-08-04T01:00", until="2026-08-04T12:00") == 0
    by_day = insights.timeline(store)
    assert (by_day.step, [point.traces for point in by_day.lines[0].points]) == ("day", [1, 6, 8, 48])
    by_hour = insights.timeline(store, Scope(since="2026-08-05T06:00"))
    assert [(point.start[8:13], point.traces) for point in by_hour.lines[0].points] == [
        ("05T06", 8),
        ("06T00", 16),
        ("06T23", 32),
    ]


def test_minimum_and_maximum_dates_are_supported(store):
    save_decisions(
        store,
        make_decisions(1, timestamp="0001-01-01T00:00:00Z")
        + make_decisions(1, "FAIL", timestamp="9999-12-31T23:59:59Z"),
    )
    assert len(insights.timeline(store).lines[0].points) == 2
    assert insights.stats(store, Scope(until="0001-01-02")).rows[0].traces == 1
    assert insights.list_run_groups(store, Scope(until="0001-01-01")).groups == []


def test_invalid_time_ranges_raise_descriptive_errors(sqlite_store):
    with pytest.raises(ValueError, match="not a time such as"):
        Scope(since="99999999999d")
    with pytest.raises(InvalidQuery, match="earlier than until"):
        Scope(since="1h", until="2h")
    save_decisions(
        sqlite_store,
        [
            decision
            for n in range(10, 25)
            for decision in make_decisions(1, prefix=str(n), timestamp=f"2026-08-{n}T00:00:00Z")
        ],
    )
    with pytest.raises(InvalidQuery, match="at most 14 days"):
        insights.timeline(sqlite_store, step="hour")


def make_traffic(clock, version, hours_ago, passed, failed, **failure):
    fields = {"prompt_version": version, "timestamp": format_time(clock.now - 3600 * hours_ago)}
    name = f"{version}-{hours_ago}"
    return make_decisions(passed, "PASS", f"{name}-p", **fields) + make_decisions(
        failed, "FAIL", f"{name}-f", **fields, **failure
    )


def read_gauges(name):
    samples = (sample for family in REGISTRY.collect() for sample in family.samples if sample.name == name)
    return {sample.labels["prompt_version"]: sample.value for sample in samples}


def test_drift_reports_only_significant_drops_from_baseline(sqlite_store, clock):
    for version in ("steady", "sudden", "unlucky", "slow", "retired"):
        save_decisions(sqlite_store, make_traffic(clock, version, 72, 450, 50))
    save_decisions(sqlite_store, make_traffic(clock, "steady", 0, 178, 22) + make_traffic(clock, "unlucky", 0, 3, 3))
    save_decisions(
        sqlite_store, make_traffic(clock, "sudden", 10, 1800, 200) + make_traffic(clock, "sudden", 0, 60, 40)
    )
    save_decisions(sqlite_store, make_traffic(clock, "slow", 20, 100, 100) + make_traffic(clock, "new", 0, 50, 50))
    save_decisions(sqlite_store, make_traffic(clock, "slow", 68, 450, 50) + make_traffic(clock, "unmatched", 5, 9, 9))
    drift_gauges = DriftGauges(sqlite_store)
    drift_gauges.refresh_gauges()
    drops = read_gauges("streamproc_pass_rate_drop")
    assert 0.1 < drops.pop("sudden") < 0.3
    assert 0.2 < drops.pop("slow") < 0.4
    assert 0.2 < drops.pop("new") < 0.4
    assert drops == {"steady": 0, "unlucky": 0}
    assert read_gauges("streamproc_pass_rate")["steady"] == 0.89
    clock.now += 86_400
    drift_gauges.refresh_gauges()
    assert read_gauges("streamproc_pass_rate") == read_gauges("streamproc_gate_pass_rate") == {}


def test_gauges_are_limited_to_versions_with_most_traces(sqlite_store, clock):
    save_decisions(
        sqlite_store,
        [decision for number in range(60) for decision in make_traffic(clock, str(number), 0, number + 1, 0)],
    )
    drift_gauges = DriftGauges(sqlite_store)
    drift_gauges.refresh_gauges()
    versions = sorted(map(int, read_gauges("streamproc_pass_rate")))
    drift_gauges.clear_gauges()
    assert versions == list(range(60 - MAX_VERSIONS, 60))
