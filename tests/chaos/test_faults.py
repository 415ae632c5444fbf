"""A short `make chaos`, after which the checker is shown a loss, a double count and a bias."""

import signal
from itertools import islice

import orjson
import pytest

from benchmarks.chaos import fleet, services
from benchmarks.chaos.checker import read_topic
from benchmarks.chaos.trial import Trial
from benchmarks.speed.harness import PARTITIONS
from streamproc.core.contracts.records import get_partition_key
from streamproc.kafka.producer import BufferedProducer

pytestmark = [pytest.mark.apache_kafka, pytest.mark.timeout(480)]


def test_faults_cause_no_loss_duplicate_or_bias_and_checker_detects_injected_ones(tmp_path):
    with Trial(tmp_path, seed=1, flood_every=20, sample_rate=0.02) as trial:
        trial.run(traces=16_000, faults=41, duration_s=27, outage_s=5)
        trial.wait_until_drained()
        report = trial.check_results()

        assert report.findings == []
        assert report.status_counts["PASS"] > 0
        assert len({line.split()[1] for line in report.rates if "application '': " in line and "true" in line}) == 2
        targets = (services.Judge, services.DynamoDB, services.Langfuse, trial.load)
        assert len(trial.faults) == len(fleet.FAULTS) + sum(len(target.faults) for target in targets) + 3

        send_duplicate_and_biased_sample(trial)
        trial.wait_until_drained()
        trial.load.other_traces["acknowledged-and-lost"] = None
        trial.dynamodb.statuses.popitem()
        trial.destination.verdicts.popitem()
        block_forward_role(trial)
        findings = "\n".join(trial.check_results().findings)

    assert "1 traces have no decision: acknowledged-and-lost" in findings
    assert "1 decisions are not in the store" in findings
    assert "1 verdicts did not reach the destination" in findings
    assert "1 pass rates are biased" in findings
    assert "forward-langfuse decisions[0]" in findings.partition("partitions are blocked")[2]
    assert "wrong verdict" not in findings
    for location in ("the topics", "the table", "the store"):
        assert f"totals are wrong in {location}" in findings


def send_duplicate_and_biased_sample(trial):
    """The added verdicts are all correct, and the totals agree with them. Only their selection is biased."""
    decisions = [orjson.loads(record.value()) for record in read_topic(trial.harness.cluster, "decisions")]
    failing = (
        decision
        for decision in decisions
        if decision["reasons"] == ["not_sampled"]
        and decision["application"] == ""
        and trial.policies.pass_scores[decision["policy_id"]] == 0.4
        and trial.load.get_expected(decision["trace_id"]).get_status(0.4) == "FAIL"
    )
    producer = BufferedProducer(trial.harness.cluster)
    for decision in islice(failing, 300):
        verdict = decision | {"overall_status": "FAIL", "reasons": ["below_threshold:faithfulness"], "revision": 1}
        producer.send_record("decisions", orjson.dumps(verdict), get_partition_key(verdict))
    for partition in range(PARTITIONS):  # only one partition's deduplication store has an entry for it
        producer.send_record("decisions", orjson.dumps(decisions[0]), partition=partition)
    producer.flush_and_verify()


def block_forward_role(trial):
    for worker in trial.fleet.workers["forward"]:
        worker.send_signal(signal.SIGSTOP)
    record = next(read_topic(trial.harness.cluster, "decisions"))
    producer = BufferedProducer(trial.harness.cluster)
    producer.send_record("decisions", record.value(), partition=0)
    producer.flush_and_verify()
    trial.wait_until_drained(stall_timeout_s=0.5)
