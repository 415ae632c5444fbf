from collections import Counter

import pytest

from tests.support.bedrock_stub import BedrockStub
from tests.support.judged_pipeline import JudgedPipeline, get_outcomes, make_trace_ids, make_traces
from tests.support.pipeline import read_metric
from tests.support.polling import wait_until

pytestmark = pytest.mark.apache_kafka


def sum_cost_usd(decisions):
    cost_by_trace = {
        decision["trace_id"]: decision["judge_result"]["judge"]["cost_usd"]
        for decision in decisions
        if "judge_result" in decision
    }
    return sum(cost_by_trace.values())


def test_three_workers_share_one_quota(commands, kafka, namespace):
    # The stub's limit allows for one limiter's burst in its short window. Three unshared quotas would exceed it.
    with (
        BedrockStub(requests_per_minute=3600, window_s=3) as stub,
        JudgedPipeline(commands, kafka, namespace, stub) as judged_pipeline,
    ):
        workers = [judged_pipeline.start_worker("judge", STREAMPROC_JUDGE_RPM="3000") for _ in range(3)]
        wait_until(
            lambda: all(read_metric(worker, "streamproc_assigned_partitions") for worker in workers), "all to have work"
        )
        judged_pipeline.send_jobs(make_trace_ids(120))
        wait_until(lambda: len(get_outcomes(judged_pipeline.read_values("decisions"))) == 120, "all verdicts")
        assert all(read_metric(worker, "streamproc_judge_jobs_ended_total", outcome="judged") for worker in workers)
        assert stub.stats["throttled"] < 0.02 * stub.stats["calls"]


def test_daily_budget_holds_across_workers_after_crash(judged_pipeline):
    cap = {"STREAMPROC_JUDGE_DAILY_BUDGET_USD": "0.3"}
    first, second = judged_pipeline.start_worker("judge", **cap), judged_pipeline.start_worker("judge", **cap)
    judged_pipeline.send_jobs(make_trace_ids(20, "early"))
    judged_pipeline.wait_for_decisions(20)
    wait_until(lambda: judged_pipeline.is_drained("judge", "judge-jobs"), "a commit")
    first.kill()
    assert second.stop() == 0

    worker = judged_pipeline.start_worker("gate", "judge", STREAMPROC_JUDGE_SAMPLE_RATE="auto", **cap)
    judged_pipeline.send_jobs(make_trace_ids(400))
    wait_until(lambda: len(get_outcomes(judged_pipeline.read_values("decisions"))) == 420, "all decisions")
    decisions = judged_pipeline.read_values("decisions")
    assert set(get_outcomes(decisions).values()) == {("PASS",), ("UNJUDGED", "budget_spent")}
    assert judged_pipeline.stub.stats["served"] == 3 * Counter(get_outcomes(decisions).values())["PASS",]
    assert 0.15 < sum_cost_usd(decisions) <= 0.3

    wait_until(lambda: 0.25 < read_metric(worker, "streamproc_judge_spent_today_usd") <= 0.3, "the spend to show")
    judged_pipeline.send_records(make_traces(make_trace_ids(300, "late")) + make_traces(["empty"], final_response=""))
    wait_until(lambda: len(get_outcomes(judged_pipeline.read_values("decisions"))) == 721, "the late traces' decisions")
    assert get_outcomes(judged_pipeline.read_values("decisions"))["empty"][0] == "FAIL"
    assert read_metric(worker, "streamproc_judge_jobs_total") < 150
