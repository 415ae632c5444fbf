"""A policy change during a judge backlog leaves every policy's rate unbiased, whichever role restarts first."""

import pytest

from streamproc import insights
from streamproc.store import open_store
from tests.support.bedrock_stub import get_prompt, make_scores
from tests.support.judged_pipeline import make_traces
from tests.support.polling import wait_until

pytestmark = pytest.mark.apache_kafka

NEW_POLICY = """
gates: {max_latency_ms: 5000}
judge: {model: "bedrock:amazon.nova-lite-v1:0", pass_score: 0.85}
"""
# Of ten traces, one fails both policies' gates, one only the new gates, one both thresholds, two only the new one.
KINDS = [(20_000, 90), (7000, 90), (100, 20), (100, 80), (100, 80), *[(100, 90)] * 5]
OLD_RATE, NEW_RATE = 0.8, 0.5
PHASE_SIZE = 60


def make_phase(name):
    return [
        trace
        for index, (latency_ms, score) in enumerate(KINDS * (PHASE_SIZE // len(KINDS)))
        for trace in make_traces([f"{name}{index}"], total_latency_ms=latency_ms, final_response=f"Score={score}.")
    ]


def gate_phase(pipeline, name, **env):
    pipeline.send_records(make_phase(name))
    worker = pipeline.start_worker("gate", **env)
    wait_until(lambda: pipeline.is_drained("gate", "raw-traces"), "the gates")
    worker.stop()


def read_stats(pipeline, trace_count):
    """Wait until `trace_count` traces are decided, and return the statistics by policy."""
    with open_store(pipeline.settings.store) as store:
        wait_until(
            lambda: sum(sum(row.status_counts.values()) for row in insights.stats(store).rows) == trace_count,
            "the totals",
        )
        return insights.stats(store, by="policy")


@pytest.fixture
def pipeline(judged_pipeline):
    judged_pipeline.stub.respond = lambda body: make_scores(body, int(get_prompt(body).split("Score=")[1][:2]) / 100)
    (judged_pipeline.commands.directory / "new.yaml").write_text(NEW_POLICY)
    judged_pipeline.start_worker("groups", "store")
    return judged_pipeline


@pytest.mark.parametrize("first_role", ["gate", "judge"])
def test_each_policy_keeps_its_true_rate(pipeline, first_role):
    gate_phase(pipeline, "old")
    if first_role == "gate":
        gate_phase(pipeline, "new", STREAMPROC_POLICY="new.yaml")
        old_judge = pipeline.start_worker("judge")
        read_stats(pipeline, 2 * PHASE_SIZE)
        old_judge.stop()
        pipeline.start_worker("judge", STREAMPROC_POLICY="new.yaml")
    else:
        pipeline.start_worker("judge", STREAMPROC_POLICY="new.yaml")
        gate_phase(pipeline, "late")
    gate_phase(pipeline, "last", STREAMPROC_POLICY="new.yaml")

    stats = read_stats(pipeline, 3 * PHASE_SIZE)
    new, old = sorted(stats.rows, key=lambda row: row.pass_rate.value)
    assert (old.pass_rate.value, new.pass_rate.value) == pytest.approx((OLD_RATE, NEW_RATE))
    assert (old.waiting, new.waiting) == (0, 0)
    assert ("2 judges" in (stats.policies[new.policy_id].note or "")) == (first_role == "gate")


def test_replay_under_new_policy_includes_waiting_traces(pipeline):
    gate_phase(pipeline, "old")
    old_failure_count = PHASE_SIZE // len(KINDS)
    read_stats(pipeline, old_failure_count)

    arguments = ("replay", "--since", "2026-08-04", "--sample-rate", "live")
    assert "54  skipped: no decision in the store yet" in pipeline.commands.run(*arguments).stderr
    pipeline.commands.run(*arguments, "--policy", "new.yaml")
    new = max(read_stats(pipeline, old_failure_count + PHASE_SIZE).rows, key=lambda row: row.judged)
    assert new.pass_rate.value == pytest.approx(NEW_RATE)


def test_undelivered_job_leaves_no_trace_waiting_under_the_old_policy(pipeline, tmp_path):
    (policy := tmp_path / "new.yaml").write_text(NEW_POLICY)
    pipeline.set_topic_config("judge-jobs", "max.message.bytes", "10")
    pipeline.send_records(make_phase("t"))
    worker = pipeline.start_worker("gate")
    worker.wait_until(lambda: "going back to the last commit" in worker.output, "the broker to reject the jobs")
    worker.kill()

    pipeline.set_topic_config("judge-jobs", "max.message.bytes", "1000000")
    gate_phase(pipeline, "t", STREAMPROC_POLICY=policy)

    notices, jobs = (
        {(record["policy_id"], record["trace_id"]) for record in pipeline.read_values(topic)}
        for topic in ("waiting", "judge-jobs")
    )
    assert len(jobs) == PHASE_SIZE * 0.8
    assert notices == jobs
