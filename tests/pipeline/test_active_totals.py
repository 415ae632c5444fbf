"""The sums of risk scores stay exact with real workers. The test runs the gates, to change their model at will."""

import random
import time

import orjson
import pytest

from streamproc import insights
from streamproc.core.active_sampling import ActiveRate
from streamproc.core.contracts.records import WAITING, format_time, get_partition_key
from streamproc.core.sampling import NOT_SAMPLED, create_sampling_test
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.insights.scope import sum_buckets
from streamproc.insights.statistics.risk_control import get_risk_control
from streamproc.store import open_store
from tests.support.archived_traces import approximate_rows, flatten_rows
from tests.support.bedrock_stub import get_prompt, make_scores
from tests.support.traces import NOW, make_trace

pytestmark = pytest.mark.apache_kafka

TRACE_COUNT = 900


class Gate:
    """Records each trace's highest rate and score."""

    def __init__(self, pipeline):
        self.rates, self.scores, self.sampled_ids = {}, {}, set()
        self._pipeline = pipeline
        self._active_rate, self._is_sampled, self._rate = ActiveRate(), create_sampling_test(), 0
        self._runner = GateRunner(pipeline.settings.policy.load_policies(), self._sample_trace)

    def _sample_trace(self, trace, risk_score=None):
        rate = self._rate if risk_score is None else self._active_rate.adjust_rate(self._rate, risk_score)
        return rate, None if self._is_sampled(trace, rate) else NOT_SAMPLED

    def send_traces(self, traces, scores, rate):
        self._rate = rate
        self._runner.score_risk = lambda trace, _: scores.get(trace["trace_id"])
        self._pipeline.send_records(traces)
        for sent in traces:
            trace, content_hash, _ = parse_trace(orjson.dumps(sent))
            now, trace_id = format_time(time.time()), trace["trace_id"]
            result = self._runner.run_gates(trace, content_hash, NOW, 0, now)
            self.rates[trace_id] = max(self.rates.get(trace_id, 0), result["sample_rate"])
            self.scores[trace_id] = max(self.scores.get(trace_id, 0), result.get("risk_score", 0))
            is_sampled = result["overall_status"] == WAITING
            send_record = self._pipeline.producer.send_record
            send_record("waiting" if is_sampled else "decisions", orjson.dumps(result), get_partition_key(result))
            if is_sampled:
                self.sampled_ids.add(trace_id)
                send_record("judge-jobs", orjson.dumps(result | {"trace": sent}), trace_id)
        self._pipeline.producer.flush_and_verify()

    def compute_expected_sums(self, passed_ids):
        weights = {name: (name in self.sampled_ids) / rate for name, rate in self.rates.items()}
        return {
            "traces": len(weights),
            "judged_weight": sum(weights.values()),
            "passed_weight": sum(weights[name] for name in passed_ids),
            "all1": sum(self.scores.values()),
            "gap0": sum(1 - weights[name] for name, score in self.scores.items() if score),
            "gap1": sum((1 - weights[name]) * score for name, score in self.scores.items()),
            "passed1": sum(weights[name] * (weights[name] - 1) * self.scores[name] for name in passed_ids),
        }


def test_totals_stay_exact_through_a_model_change_resends_reviews_and_a_replay(judged_pipeline):
    pipeline, rng = judged_pipeline, random.Random(0)
    first_scores = {f"t{number}": rng.choice([0.02, 0.1, 0.5]) for number in range(TRACE_COUNT)}
    second_scores = {name: round(score * rng.uniform(0.3, 1.5), 4) for name, score in first_scores.items()}
    passed_ids = {name for name, score in first_scores.items() if rng.random() > score}
    traces = [
        make_trace(
            trace_id=name,
            run_group_id="",
            session_id=f"s{index // 2}" if index % 3 else None,
            prompt_version="v2" if index % 10 == 0 else "v1",
            final_response=f"A {'correct' if name in passed_ids else 'hallucinated'} answer to {name}.",
            metadata={"tenant": "acme"},
        )
        for index, name in enumerate(first_scores)
    ]
    pipeline.stub.respond = lambda body: make_scores(body, 0.1 if "hallucinated answer" in get_prompt(body) else 0.9)
    worker = pipeline.start_worker("judge", "groups", "store", "archive", STREAMPROC_ARCHIVE_FLUSH_S="0.1")
    gate = Gate(pipeline)

    def read_totals():
        return sum_buckets(store.aggregates.get_daily_totals())

    def wait_for_exact_totals():
        expected = gate.compute_expected_sums(passed_ids)

        def read_sums():
            totals = read_totals()
            return {name: totals[name] + totals[f"risk:{name}"] + totals[f"binned_risk:{name}"] for name in expected}

        worker.wait_until(lambda: read_sums() == pytest.approx(expected), "exact totals")

    def publish_twice(value, key):
        pipeline.send_records([value, value], "decisions", key)
        return True

    with open_store(pipeline.settings.store) as store:
        gate.send_traces(traces[:100], {}, 0.15)
        gate.send_traces(traces[100:700], first_scores, 0.15)
        first_rates = dict(gate.rates)
        gate.send_traces(traces[50:150] + traces[400:], second_scores, 0.2)
        gate.send_traces(traces[600:650], {}, 0.1)
        assert any(gate.rates[name] > first_rates.get(name, 1) for name in gate.sampled_ids)
        wait_for_exact_totals()

        for name in sorted(gate.sampled_ids - passed_ids)[:5]:
            insights.submit_review(store, publish_twice, name, insights.Verdict(status="PASS", reviewer="Ana"))
            passed_ids.add(name)
        wait_for_exact_totals()
        assert get_risk_control(read_totals()).shift != 0

        worker.wait_until(lambda: pipeline.is_drained("store", "decisions"), "the store")
        pipeline.commands.run("replay", "--since", "2026-08-04", "--prompt", "v2", "--unjudged")
        gate.rates |= {trace["trace_id"]: 1 for trace in traces if trace["prompt_version"] == "v2"}
        gate.sampled_ids |= {name for name, rate in gate.rates.items() if rate == 1}
        wait_for_exact_totals()
        expected = approximate_rows(insights.stats(store))
        worker.wait_until(
            lambda: flatten_rows(insights.stats(store, where=["metadata.tenant=acme"])) == expected,
            "the archive to equal the totals",
        )
