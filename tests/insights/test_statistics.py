"""The release gate and the intervals, in seeded simulation. `benchmarks/release_gate.py` runs more and longer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc import insights
from streamproc.insights.statistics.confidence_intervals import PassRate, Proportion
from streamproc.insights.statistics.sequential_test import Difference, compute_confidence_sequence
from tests.support.simulation import SimulatedStore, Version, measure_coverage, measure_outcome_rate


@pytest.mark.simulation
def test_equal_versions_rarely_return_no_go_under_repeated_polling():
    assert measure_outcome_rate("NO-GO", Version(0.7), Version(0.7), traces=600, batch=20, runs=60) <= 0.05


@pytest.mark.parametrize(
    ("baseline", "candidate"),
    [
        (Version(0.9), Version(0.879)),
        (Version(0.9, runs=20), Version(0.879, runs=20)),
        (Version(0.9), Version(0.879, sample_rates=(1, 0.05))),
    ],
    ids=["independent", "repeated", "unequally sampled"],
)
@pytest.mark.simulation
def test_drop_just_above_tolerance_rarely_returns_go(baseline, candidate):
    assert measure_outcome_rate("GO", baseline, candidate, traces=1500, batch=100, runs=40) <= 0.05


def test_drop_from_90_to_80_is_detected_within_1500_traces():
    assert measure_outcome_rate("NO-GO", Version(0.9), Version(0.8), traces=1500, batch=100, runs=60) >= 0.9


def test_equal_versions_eventually_return_go():
    assert measure_outcome_rate("GO", Version(0.97), Version(0.97), traces=6000, batch=500, runs=10) >= 0.9


def test_interval_covers_true_rate_with_sampling_and_gate_failures():
    assert measure_coverage(Version(0.85, 0.05, (0.02,)), traces=5000, runs=60) >= 0.9
    store = SimulatedStore(seed=0)
    store.add_traces("only", Version(0.85, 0.05, (0.02,)), 100_000)
    rate = insights.stats(store).rows[0].pass_rate
    assert rate.low < 0.95 * 0.85 < rate.high < rate.low + 0.04


def test_interval_covers_true_rate_with_repeated_inputs():
    assert measure_coverage(Version(0.8, 0.05, runs=10, repeat_probability=0.9), traces=500, runs=100) >= 0.9


def test_runs_of_one_input_return_not_enough_data():
    store = SimulatedStore(seed=0)
    store.add_traces("good", Version(1, runs=1000), 1000)
    store.add_traces("bad", Version(0, runs=1000), 1000)
    assert insights.compare(store, "good", "bad").outcome == "NOT_ENOUGH_DATA"
    assert insights.compare(store, "bad", "good").outcome == "NOT_ENOUGH_DATA"


def test_independent_traces_use_wilson_interval():
    assert dict(Proportion(81 / 263, 263).compute_interval()) == pytest.approx(
        {"value": 0.308, "low": 0.2553, "high": 0.3662}, abs=1e-4
    )


@pytest.mark.parametrize("value", [0, 1e-200, 1e-16])
def test_interval_of_two_near_zero_rates_keeps_its_width(value):
    rate = PassRate(Proportion(value, 10), Proportion(value, 10))
    assert rate.compute_interval().high == pytest.approx(0.2775**2, abs=1e-4)


proportions = st.builds(Proportion, st.floats(0, 1), st.just(0) | st.floats(0.01, 1e10))
rates = st.builds(PassRate, proportions, proportions)


@given(
    rates,
    st.builds(Difference, st.floats(-1, 1), st.floats(1e-20, 2), st.floats(0, 1), st.floats(0, 1)),
    st.floats(0, 1),
)
def test_interval_bounds_are_ordered_and_in_range(pass_rate, difference, tolerance):
    rate, change = pass_rate.compute_interval(), compute_confidence_sequence(difference, tolerance)
    assert 0 <= rate.low <= rate.value <= rate.high <= 1
    assert -1 <= change.low <= change.value <= change.high <= 1
