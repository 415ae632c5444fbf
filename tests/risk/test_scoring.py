import math
import socket
import time
from contextlib import closing
from types import SimpleNamespace

import httpx
import orjson
import pytest

from streamproc import insights
from streamproc.archive.redaction import redact_trace
from streamproc.batch.batch_evaluator import BatchEvaluator
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.pipeline.risk_scoring import RiskModelPoller
from streamproc.risk.features import FEATURE_VERSION, extract_features
from streamproc.risk.inputs import build_decision_input, build_trace_input
from streamproc.risk.scoring import CpuLimitedScorer, PublishedModels
from streamproc.settings import load_settings
from tests.support.api import get_page_text, serve_api
from tests.support.pipeline import read_metric
from tests.support.risk_traffic import RUBRIC_HASH, make_risk_trace, publish_constant_model
from tests.support.stores import Clock, make_decisions, save_decisions
from tests.support.traces import PSEUDONYMIZER

_CALL = {"name": "find", "latency_ms": 1, "timed_out": False, "input": {"email": "dana@example.com"}}
COMPLEX_TRACE = make_risk_trace(
    1,
    True,
    final_response="I wrote to dana@example.com and called +1 415 555 2671. " + "The parcel is late. " * 300,
    messages=[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "I am kim@example.com."}],
    tool_call_traces=[_CALL | {"error": "denied"}, _CALL | {"output": {"notes": "parcel shipped " * 400}}],
)


def extract_trace_features(trace, source):
    return extract_features(build_trace_input(trace, source))


def test_stored_excerpt_has_the_features_that_the_gate_computes():
    evaluator = BatchEvaluator(load_settings({"STREAMPROC_JUDGE": "local"}))
    [decision] = evaluator.evaluate_traces([parse_trace(orjson.dumps(COMPLEX_TRACE))])
    evaluator.close()
    assert decision["excerpt"]["response"].endswith("[cut]")
    assert extract_features(build_decision_input(decision)) == extract_trace_features(COMPLEX_TRACE, "store")


def test_archived_trace_has_the_features_that_the_gate_computes():
    archived = redact_trace(COMPLEX_TRACE, PSEUDONYMIZER)
    assert archived != COMPLEX_TRACE
    assert extract_trace_features(archived, "archive") == extract_trace_features(COMPLEX_TRACE, "archive")


def test_features_show_tool_errors_repeats_and_the_model():
    def extract_call_features(*calls, **fields):
        return extract_trace_features(make_risk_trace(1, False, tool_call_traces=list(calls), **fields), "archive")

    call, other_call = _CALL | {"output": "x"}, _CALL | {"input": {"email": "a"}, "output": "x"}
    assert extract_call_features(call, other_call).measures[9:13] == tuple(map(math.log1p, (2, 0, 0, 2)))
    assert extract_call_features(call, _CALL | {"error": "x"}).measures[9:13] == tuple(map(math.log1p, (2, 1, 1, 2)))
    assert extract_call_features(model_version="a").buckets != extract_call_features(model_version="b").buckets


@pytest.mark.parametrize("response", ["", "…", "退款需要三十天。", "9" * 5000, "Tool a(" * 2000])
def test_unusual_responses_have_finite_features(response):
    trace = make_risk_trace(1, False, final_response=response, retrieval_snapshots=[], total_latency_ms=10**400)
    assert all(map(math.isfinite, extract_trace_features(trace, "archive").measures))


def test_models_follow_the_store_and_apply_to_one_rubric(store):
    models, trace = PublishedModels(), make_risk_trace(1, False)
    for intercept, expected in ((0, 0.5), (100, 0.999)):
        publish_constant_model(store, intercept)
        models.refresh_models(store)
        assert (models.score_trace(trace, RUBRIC_HASH), models.score_trace(trace, "other")) == (expected, None)
    [entry] = store.risk_models.list_entries()
    body = store.risk_models.read_body(entry).encode()
    store.risk_models.retire_model(entry)
    store.risk_models.publish_model("newer", RUBRIC_HASH, FEATURE_VERSION + 1, body)
    store.risk_models.publish_model("invalid", RUBRIC_HASH, FEATURE_VERSION, b'{"intercept": 1}')
    models.refresh_models(store)
    assert not models.models


def test_scoring_error_leaves_the_trace_unscored(sqlite_store, caplog):
    publish_constant_model(sqlite_store)
    models = PublishedModels()
    models.refresh_models(sqlite_store)
    assert CpuLimitedScorer(models, 1).score_trace({"application": "shop"}, RUBRIC_HASH) is None
    assert "no risk score" in caplog.text


def test_scoring_stays_within_its_cpu_fraction(sqlite_store):
    publish_constant_model(sqlite_store)
    models, clock, cpu_readings = PublishedModels(), Clock(0), iter(range(10**6))
    models.refresh_models(sqlite_store)
    scorer = CpuLimitedScorer(models, 0.1, clock, lambda: next(cpu_readings) / 1000)  # 1 ms for each score
    traces, scores = [make_risk_trace(1, False), make_risk_trace(2, True)], []
    clock.now = 3600  # idle time adds only one second's allowance
    for index in range(2001):
        clock.now += 0.001
        scores.append(scorer.score_trace(traces[index % 2], RUBRIC_HASH))
    assert scores.count(0.5) == scorer.scored_count == pytest.approx(100 + 200, abs=2)
    assert scores.count(None) == scorer.skipped_count == 2001 - scorer.scored_count


@pytest.mark.apache_kafka
def test_gate_worker_scores_with_the_published_model(pipeline, sqlite_store, clock):
    clock.now = time.time()  # the worker has the real clock
    publish_constant_model(sqlite_store)
    env = {"STREAMPROC_STORE": sqlite_store.settings.url, "STREAMPROC_JUDGE_SAMPLE_RATE": "0.000001"}
    worker = pipeline.start_worker("gate", **env)
    worker.wait_until(lambda: read_metric(worker, "streamproc_risk_models") == 1, "the model")

    pipeline.send_records([make_risk_trace(1, True), make_risk_trace(2, True, application="other")])

    decisions = [orjson.loads(record.value()) for record in pipeline.wait_for_records("decisions", 2)]
    assert {record["application"]: record.get("risk_score") for record in decisions} == {"shop": 0.5, "other": None}


def test_store_that_never_responds_does_not_delay_the_gates(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", f"http://127.0.0.1:{server.getsockname()[1]}")
        server.settimeout(60)
        with closing(RiskModelPoller(load_settings({}))) as poller, server.accept()[0]:
            gate_runner = SimpleNamespace()
            poller.update_gates(gate_runner)  # while the poller's request is in flight
            assert gate_runner.score_risk is None


def save_scored_decisions(store, scores):
    unjudged = make_decisions(len(scores), "UNJUDGED")
    decisions = [decision | {"risk_score": score} for decision, score in zip(unjudged, scores, strict=True)]
    save_decisions(store, [*decisions, make_decisions(1, "FAIL")[0] | {"risk_score": 0.99}])


def test_risky_traces_are_unjudged_and_in_descending_order(store):
    save_scored_decisions(store, [0.3, 0.05, 0.8, 0.95, 0.1, 0.6, 0.4])
    assert [trace.risk_score for trace in insights.list_risky_traces(store).traces] == [0.95, 0.8, 0.6, 0.4, 0.3, 0.1]
    assert [trace.risk_score for trace in insights.list_risky_traces(store, limit=1).traces] == [0.95]
    assert len(insights.list_decisions(store, status="UNJUDGED", reason="not_sampled").decisions) == 7


def test_risky_traces_report_a_partial_ranking(sqlite_store):
    save_scored_decisions(sqlite_store, [0.8] * 1100)
    assert not insights.list_risky_traces(sqlite_store).is_complete


def test_console_marks_risk_scores_as_estimates(sqlite_store, clock):
    clock.now = time.time()  # the API has the real clock
    save_scored_decisions(sqlite_store, [0.8])
    with serve_api({"STREAMPROC_STORE": sqlite_store.settings.url}) as url:
        page = get_page_text(f"{url}/console/risk")
        assert "estimates, not verdicts" in page
        assert "about 80%" in page
        trace_id = httpx.get(f"{url}/api/risky-traces").json()["traces"][0]["trace_id"]
        assert "Estimated risk about 80%, not a verdict" in get_page_text(f"{url}/console/trace?id={trace_id}")
        assert "No unjudged trace" in get_page_text(f"{url}/console/risk?application=other")
        assert httpx.get(f"{url}/api/risky-traces").json()["traces"][0]["risk_score"] == 0.8
