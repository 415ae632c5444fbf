import random
from statistics import fmean

import pytest

from streamproc.core.active_sampling import MAX_DESIGN_EFFECT, MIN_RATE_MULTIPLIER, ActiveRate, compute_rate_multipliers
from streamproc.quota.pacing import Pacer, PacingInputs
from streamproc.settings.budget import BudgetSettings
from tests.quota.test_sampling import make_trace
from tests.support.scored_traffic import create_population

SCORES = {
    "a fifth fail": create_population(),
    "few fail": create_population(-6),
    "mostly uncertain": [0.5] * 75 + [0.001] * 25,
    "one outlier": [0.001] * 999 + [0.5],
    "equal": [0.2] * 100,
    "certain": [0.0, 1.0] * 50,
}


@pytest.mark.parametrize("name", SCORES)
def test_multipliers_keep_the_budget_a_floor_and_a_bounded_design_effect(name):
    multipliers = compute_rate_multipliers(SCORES[name])
    assert 0.98 < fmean(multipliers) < 1 + 1e-9
    assert min(multipliers) >= MIN_RATE_MULTIPLIER
    assert fmean(1 / multiplier for multiplier in multipliers) < MAX_DESIGN_EFFECT + 0.005


@pytest.mark.parametrize("rate", [0, 0.04, 0.9])
def test_adjusted_rate_stays_below_one_and_is_zero_only_without_a_budget(rate):
    active_rate = ActiveRate()
    rates = [active_rate.adjust_rate(rate, score) for score in SCORES["few fail"]]
    assert max(rates) < 1
    assert (min(rates) > 0) == (rate > 0)
    assert fmean(rates) == pytest.approx(rate, rel=0.06)


def test_pacer_favours_uncertain_traces_within_each_versions_budget():
    pacer, rng = Pacer(BudgetSettings(), PacingInputs(), 0), random.Random(0)
    scores_by_version = {"unscored": [None], "safe": [0.001, 0.01], "mixed": [0.02, 0.5, None]}
    rates = {version: {score: [] for score in scores} for version, scores in scores_by_version.items()}
    for number in range(12_000):
        for version, scores in scores_by_version.items():
            score = rng.choice(scores)
            rate, _ = pacer.sample_trace(make_trace(f"{version}{number}", version=version), score)
            if number > 8000:
                rates[version][score].append(rate)
    means = {version: list(map(fmean, by_score.values())) for version, by_score in rates.items()}
    [uniform_rate], (certain_rate, uncertain_rate, unscored_rate) = means["unscored"], means["mixed"]
    assert uncertain_rate > 1.5 * certain_rate
    assert [unscored_rate, fmean(means["safe"]), fmean(means["mixed"])] == pytest.approx([uniform_rate] * 3, rel=0.04)


def test_fixed_rate_with_a_budget_share_ignores_scores():
    pacer = Pacer(BudgetSettings(), PacingInputs(), 0, 0.5, max_rate=0.1, is_share_fixed=True)
    assert {pacer.sample_trace(make_trace(n), score)[0] for n, score in enumerate(create_population()[:600])} == {0.1}
