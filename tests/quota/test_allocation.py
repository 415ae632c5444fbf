from collections import Counter

import orjson
import pytest

from streamproc.policy.models import InvalidPolicyError
from streamproc.quota.allocation import CapacityAllocator
from streamproc.quota.budget import SECONDS_PER_DAY
from streamproc.quota.pacing import PacingInputs
from streamproc.settings.budget import BudgetSettings
from tests.support.judge_harness import load_policy
from tests.support.traces import make_trace

BUDGET_USD = 20
COST_USD = PacingInputs().usage.cost_usd
STEP_S = 60


def make_rule(name="shop", **fields):
    return {"name": name, "when": {"application": name}, **fields}


def simulate_day(rules, traces_per_step, sample_rate="auto"):
    """Return each application's fraction of the budget, and its sum of weights over its trace count."""
    settings = BudgetSettings(daily_budget_usd=BUDGET_USD, sample_rate=sample_rate)
    allocator = CapacityAllocator(settings, load_policy({"rules": rules}).rule_options, PacingInputs(), 0)
    counts, weights = Counter(), Counter()
    for now_s in range(0, SECONDS_PER_DAY, STEP_S):
        allocator.update_inputs(PacingInputs(spent_usd=counts.total() * COST_USD), now_s)
        for application, trace_count in traces_per_step.items():
            sample = allocator.rule_samplers.get(application, allocator.sample)
            trace = {"application": application, "run_group_id": "", "prompt_version": "v1", "model_version": "m"}
            for index in range(trace_count):
                rate, skip_reason = sample(trace | {"trace_id": f"{application}-{now_s}-{index}"})
                if not skip_reason:
                    counts[application] += 1
                    weights[application] += STEP_S / SECONDS_PER_DAY / rate / trace_count
    return {name: count * COST_USD / BUDGET_USD for name, count in counts.items()}, weights


@pytest.mark.parametrize(
    ("rule", "traces_per_step", "sample_rate", "expected_shares"),
    [
        ({"budget_share": 0.2}, {"shop": 50, "help": 5}, "auto", {"shop": 0.2, "help": 0.8}),
        ({"budget_share": 0.7}, {"shop": 5, "help": 50}, "auto", {"shop": 0.7, "help": 0.3}),
        ({"budget_share": 0.2}, {"shop": 20}, "auto", {"shop": 0.2}),
        ({"budget_share": 0.2}, {"shop": 20}, 0.5, {"shop": 0.2}),
        ({"budget_share": 0.9, "sample_rate": 0.1}, {"shop": 5, "help": 20}, "auto", {"shop": 0.24, "help": 0.76}),
        ({"sample_rate": 1}, {"shop": 1, "help": 20}, "auto", {"shop": 0.48, "help": 0.52}),
    ],
)
def test_rule_uses_its_share_and_other_traces_use_the_remainder(rule, traces_per_step, sample_rate, expected_shares):
    shares, weights = simulate_day([make_rule(**rule)], traces_per_step, sample_rate)
    assert shares == pytest.approx(expected_shares, abs=0.04)
    assert weights == pytest.approx(dict.fromkeys(expected_shares, 1), abs=0.15)


def test_small_application_with_the_same_versions_has_its_own_stratum():
    shares, _ = simulate_day([], {"shop": 50, "help": 1})
    assert shares["help"] > 0.2


def test_rules_select_by_application_and_set_the_sample_rate(cli, stub, write_traces, tmp_path):
    rules = [make_rule("sh*", sample_rate=0), make_rule("help", sample_rate=1)]
    (tmp_path / "policy.yaml").write_bytes(orjson.dumps({"rules": rules}))
    traces = [
        make_trace(trace_id="a", application="shop"),
        make_trace(trace_id="b", metadata={"service.name": "help"}),
        make_trace(trace_id="c"),
    ]
    env = {"STREAMPROC_POLICY": "policy.yaml", "STREAMPROC_STORE": "sqlite:///store.db"}
    output = cli("evaluate", write_traces(traces), "--save", env=env, check=False).stdout
    decisions = list(map(orjson.loads, output.splitlines()))
    assert [(entry.get("rule"), entry["sample_rate"]) for entry in decisions] == [("sh*", 0), ("help", 1), (None, 1)]
    assert f"Policy {decisions[0]['policy_id']} (rules help, sh*, since 2026-08-04)" in cli("stats", env=env).stdout

    output = cli("evaluate", "traces.jsonl", env=env | {"STREAMPROC_JUDGE_SAMPLE_RATE": 0}, check=False).stdout
    assert {orjson.loads(line)["overall_status"] for line in output.splitlines()} == {"UNJUDGED"}


def test_budget_shares_over_one_are_rejected():
    with pytest.raises(InvalidPolicyError, match=r"rules\[1\].budget_share: the sum"):
        load_policy({"rules": [make_rule("a", budget_share=0.6), make_rule("b", budget_share=0.5)]})
