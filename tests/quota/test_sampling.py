import pytest

from streamproc.core.sampling import MAX_RUNS_PER_GROUP_HASH, create_fixed_rate_sampler, create_sampling_test
from streamproc.quota.budget import SECONDS_PER_DAY
from streamproc.quota.pacing import COLD_START_TRACES, Pacer, PacingInputs
from streamproc.settings.budget import BudgetSettings
from tests.support.simulated_day import BURST_HOUR, simulate_day


def make_trace(number, group="", version="v1"):
    return {"trace_id": f"t{number}", "run_group_id": group, "prompt_version": version, "model_version": "m"}


def get_sampled_ids(sample, traces):
    return [trace["trace_id"] for trace in traces if sample(trace)[1] is None]


def test_sampled_set_is_monotonic_in_sample_rate():
    traces = [make_trace(number) for number in range(20_000)]
    low_rate_ids, high_rate_ids = (
        get_sampled_ids(create_fixed_rate_sampler(0.1), traces),
        get_sampled_ids(create_fixed_rate_sampler(0.3), traces),
    )
    assert set(low_rate_ids) < set(high_rate_ids)
    assert (len(low_rate_ids), len(high_rate_ids)) == pytest.approx((2000, 6000), rel=0.06)


def test_runs_of_one_group_are_sampled_together():
    sample = create_fixed_rate_sampler(0.5)
    counts = {
        len(get_sampled_ids(sample, [make_trace(f"{group}-{run}", f"g{group}") for run in range(5)]))
        for group in range(200)
    }
    assert counts == {0, 5}


@pytest.mark.parametrize("group", ["a", "b", "c", "d"])
def test_huge_group_is_sampled_at_configured_rate(group):
    count = len(
        get_sampled_ids(create_fixed_rate_sampler(0.2), [make_trace(number, group) for number in range(20_000)])
    )
    assert count == pytest.approx(4000, abs=200 + MAX_RUNS_PER_GROUP_HASH)


@pytest.mark.parametrize("run_count", [40, 100])
@pytest.mark.parametrize("second_rate", [0.1, 0.2, 0.4])
def test_resent_runs_of_large_groups_are_included_at_their_highest_rate(run_count, second_rate):
    traces = [make_trace(f"{group}-{run}", f"g{group}") for group in range(600) for run in range(run_count)]
    is_sampled = create_sampling_test()
    first, second = ({t["trace_id"] for t in traces if is_sampled(t, rate)} for rate in (0.2, second_rate))
    assert first <= second if second_rate > 0.2 else second <= first
    assert len(first | second) / len(traces) == pytest.approx(max(0.2, second_rate), abs=0.04)


def test_pacer_samples_every_trace_at_cold_start_and_low_traffic():
    pacer = Pacer(BudgetSettings(), PacingInputs(), 0)
    assert {pacer.sample_trace(make_trace(number)) for number in range(COLD_START_TRACES)} == {(1, None)}
    for second in range(7200):
        pacer.update_inputs(PacingInputs(), second)
        if second > 3600 and second % 2:
            assert pacer.sample_trace(make_trace(second)) == (1, None)


@pytest.mark.parametrize("get_version", [lambda _: "v1", str], ids=["one version", "all different"])
def test_pacer_bounds_backlog_with_unbiased_weights_in_burst(get_version):
    pacer = Pacer(BudgetSettings(), PacingInputs(), 0)
    outcomes = (pacer.sample_trace(make_trace(number, version=get_version(number))) for number in range(300_000))
    weights = [1 / rate for rate, skip_reason in outcomes if not skip_reason]
    assert len(weights) < 3500  # about 40 minutes of the default quota
    assert sum(weights) == pytest.approx(300_000, rel=0.35)


def test_pacer_returns_budget_spent_until_next_day():
    pacer = Pacer(BudgetSettings(daily_budget_usd=10), PacingInputs(spent_usd=10), SECONDS_PER_DAY - 1)
    assert pacer.sample_trace(make_trace(1)) == (0, "budget_spent")
    pacer.update_inputs(PacingInputs(), SECONDS_PER_DAY)
    assert pacer.sample_trace(make_trace(2))[0] > 0


@pytest.mark.simulation
def test_simulated_day_spends_budget_evenly_with_intervals_covering_true_rates():
    day = simulate_day(BudgetSettings(daily_budget_usd=100), traces_a_day=200_000, seed=1)
    assert 95 <= sum(day.spent_by_hour_usd) <= 100
    assert 40 < sum(day.spent_by_hour_usd[:12]) < 60
    assert day.spent_by_hour_usd[BURST_HOUR] < 2 * 100 / 24
    assert day.max_wait_s < 1800
    assert day.verdicts["canary"] / day.traces["canary"] > 5 * day.verdicts["stable"] / day.traces["stable"]
    for version, true_rate in day.true_rates.items():
        assert day.estimates[version].low <= true_rate <= day.estimates[version].high
