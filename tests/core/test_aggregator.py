from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.core.aggregation.aggregator import Aggregator
from streamproc.core.contribution import (
    Contribution,
    apply_contribution,
    build_contribution,
    current_decision,
    get_utc_hour,
)
from streamproc.core.limits import MAX_VERSIONS_PER_GROUP
from tests.support.traces import make_decision, make_job


def aggregate_decisions(decisions, by_rollup=False):
    """Use a new aggregator for each decision, as if each arrived in a separate checkpoint."""
    histories, groups, rollups = defaultdict(list), {}, {}

    def load_group(run_group_id, policy_id):
        return groups.get(run_group_id)

    for decision in decisions:
        aggregator = Aggregator(load_group, rollups.get)
        before, history = apply_contribution(histories[decision["trace_id"]], build_contribution(decision), None)
        histories[decision["trace_id"]] = history
        aggregator.replace_contribution("policy", before, history[-1])
        groups |= {group["run_group_id"]: group for group in aggregator.collect_changed_groups(0)}
        rollups |= aggregator.collect_changed_rollups(0, "writer")
    totals = Counter()
    for key, rollup in rollups.items():
        totals.update({(key, name) if by_rollup else name: total for name, total in rollup["totals"].items()})
    return groups, {name: total for name, total in totals.items() if abs(total) > 1e-6}


@st.composite
def generate_decision(draw, hour_count):
    number, content = draw(st.integers(0, 5)), draw(st.integers(0, 2))
    decision = make_decision(
        draw(st.sampled_from(["PASS", "FAIL", "REVIEW", "UNJUDGED"])),
        score=draw(st.sampled_from([0.2, 0.7, 1.0])),
        sample_rate=draw(st.sampled_from([1.0, 0.3])),
        trace_id=f"t{number}",
        run_group_id=["a", "b", ""][number % 3],
        session_id=draw(st.sampled_from([None, "s1", "s2"])),
        application=draw(st.sampled_from(["", "shop"])),
        model_version=draw(st.sampled_from(["m1", "m2"])),
        total_latency_ms=[100, 3000, 20_000][content],
        timestamp=f"2026-08-04T1{content % hour_count}:00:00Z",
    )
    if decision["overall_status"] == "UNJUDGED":
        decision["reasons"] = [draw(st.sampled_from(["not_sampled", "budget_spent"]))]
    elif draw(st.booleans()):
        decision |= {
            "review": {"reviewer": "kim", "note": ""},
            "judge_status": draw(st.sampled_from(["PASS", "REVIEW"])),
        }
    if content < 2:  # passes the gates
        decision["risk_score"] = draw(st.sampled_from([None, 0.1, 0.6]))
    return decision | {"received_offset": draw(st.integers(0, 3))}


def _select_current_decision(decisions):
    """It has the highest of its content's risk scores."""
    current = current_decision(decisions)
    scores = [other.get("risk_score") or 0 for other in decisions if other["content_hash"] == current["content_hash"]]
    return current | {"risk_score": max(scores) or None}


@pytest.mark.parametrize("hour_count", [1, 3])
@given(data=st.data())
def test_totals_equal_those_of_current_decisions_for_any_history(hour_count, data):
    history = data.draw(st.lists(generate_decision(hour_count), max_size=25))
    by_trace = defaultdict(list)
    for decision in history:
        by_trace[decision["trace_id"]].append(decision)
    current = list(map(_select_current_decision, by_trace.values()))

    groups, totals = aggregate_decisions(history)

    expected_groups, expected_totals = aggregate_decisions(current)
    assert totals == pytest.approx(expected_totals)
    assert totals.get("traces", 0) == len(by_trace)
    sizes = Counter(decision["run_group_id"] or decision["trace_id"] for decision in current)
    sizes_by_application = Counter(
        (decision["application"], decision["run_group_id"] or decision["trace_id"]) for decision in current
    )
    assert totals.get("group_nn", 0) + totals.get("cross_nn", 0) == sum(n**2 for n in sizes_by_application.values())
    # The products over run groups hold for all hours together. Every other sum holds for each rollup.
    actual_by_rollup, expected_by_rollup = (
        {
            key: total
            for key, total in aggregate_decisions(decisions, by_rollup=True)[1].items()
            if not key[1].startswith(("group_", "cross_"))
        }
        for decisions in (history, current)
    )
    assert actual_by_rollup == pytest.approx(expected_by_rollup)
    for name, group in groups.items():
        assert group["count"] == sizes[name]
        assert [group[k] for k in ("status_counts", "unstable")] == [
            expected_groups[name][k] for k in ("status_counts", "unstable")
        ]


def test_current_decision_is_highest_revision_of_latest_content():
    first = make_decision("PASS", trace_id="t")
    reviewed = first | {"overall_status": "FAIL", "revision": 2, "review": {"reviewer": "kim", "note": ""}}
    changed = make_decision("UNJUDGED", trace_id="t", final_response="Other.") | {"received_offset": 1}

    assert current_decision([reviewed, first]) is reviewed
    assert current_decision([reviewed, first | {"revision": 3}]) is reviewed
    assert current_decision([changed, first, reviewed]) is changed
    assert current_decision([first, reviewed, changed, first | {"received_offset": 2}]) is reviewed


@pytest.mark.parametrize(
    ("runs", "unstable"),
    [
        ([("PASS", 0.7, "v1"), ("PASS", 1.0, "v1")], False),
        ([("PASS", 0.7, "v1"), ("REVIEW", 0.39, "v1")], True),
        ([("PASS", 0.7, "v1"), ("FAIL", 0.69, "v1")], True),
        ([("PASS", 1.0, "v1"), ("FAIL", 0.1, "v2")], False),
    ],
)
def test_group_instability_is_computed_within_one_version(runs, unstable):
    groups, _ = aggregate_decisions(
        make_decision(status, score, trace_id=f"t{n}", prompt_version=version)
        for n, (status, score, version) in enumerate(runs)
    )

    assert groups["rg-001"]["unstable"] is unstable


def test_group_reports_mean_and_population_stddev():
    groups, totals = aggregate_decisions(make_decision(score=s, sample_rate=0.5, trace_id=str(s)) for s in (0.7, 0.9))

    statistics = groups["rg-001"]["versions"][0]["criteria"]["faithfulness"]
    assert (statistics["count"], statistics["mean"], statistics["stddev"]) == (2, 0.8, 0.1)
    assert (totals["judged"], totals["passed_weight"], totals["group_pp"]) == (2, 4, 16)


def test_waiting_count_is_independent_of_notice_and_decision_order():
    notice, decision = make_job(trace_id="t"), make_decision(trace_id="t")

    assert aggregate_decisions([notice, notice]) == ({}, {"waiting": 1})
    assert aggregate_decisions([notice, notice | {"overall_status": "WITHDRAWN"}]) == ({}, {})
    assert (
        aggregate_decisions([notice, decision])[1]
        == aggregate_decisions([decision, notice])[1]
        == aggregate_decisions([decision])[1]
    )


def test_group_caps_version_entries_but_counts_all_runs():
    groups, totals = aggregate_decisions(make_decision(trace_id=f"t{n}", prompt_version=f"v{n}") for n in range(80))

    assert (groups["rg-001"]["count"], totals["traces"]) == (80, 80)
    assert len(groups["rg-001"]["versions"]) == MAX_VERSIONS_PER_GROUP
    assert groups["rg-001"]["versions"][-1]["prompt_version"] == "v79"


@pytest.mark.parametrize(
    ("timestamp", "hour"),
    [
        ("2026-08-04T00:10:00+05:30", "2026-08-03T18"),
        ("2026-08-04t23:59:60z", "2026-08-04T23"),
        ("9999-12-31T23:00:00-10:00", "9999-12-31T23"),
    ],
)
def test_get_utc_hour_converts_offsets(timestamp, hour):
    assert get_utc_hour(timestamp) == hour


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"revision": 2, "content_hash": "other", "received_offset": 9}, False), ({"status": "FAIL"}, True)],
)
def test_replace_contribution_ignores_identity_fields(change, expected):
    contribution = build_contribution(make_decision())
    aggregator = Aggregator(lambda *_: None, lambda _: None)

    assert aggregator.replace_contribution("policy", contribution, contribution._replace(**change)) is expected


def test_contribution_keeps_its_persisted_field_order():
    expected = (
        *("received_at", "received_offset", "content_hash", "revision", "status", "run_group_id", "prompt_version"),
        *("model_version", "hour", "reasons", "gates_passed", "weight", "latency_ms", "input_tokens"),
        *("output_tokens", "reviewed", "scores", "judge_usage"),
    )

    assert Contribution._fields[: len(expected)] == expected
