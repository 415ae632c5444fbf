"""Decisions as each product's requests."""

import random

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from streamproc.destinations.registry import open_destination
from streamproc.destinations.scores import build_decision_scores
from streamproc.http.sync_client import ServiceUnavailableError
from streamproc.settings import InvalidSettingError, load_settings
from tests.support.loopback_server import Response
from tests.support.processes import reserve_refusing_address
from tests.support.traces import make_decision

UUID = "01984f0e-7a3b-7c2d-8e4f-5a6b7c8d9e0f"
HEX = UUID.replace("-", "")
NAMES = ["streamproc.verdict", "streamproc.faithfulness", "streamproc.completeness"]


def send_decisions(server, name, *decisions, **env):
    destination = open_destination(name, load_settings(server.env | env).destinations)
    return destination.send_batch([score for decision in decisions for score in build_decision_scores(decision)])


def select_fields(entries, *keys):
    return [tuple(entry.get(key) for key in keys) for entry in entries]


def test_otlp_receives_evaluation_events_for_trace(server):
    assert send_decisions(server, "otlp", make_decision("FAIL", 0.25, trace_id=HEX)).sent_count == 3
    events = server.received["otlp"]
    assert set(select_fields(events, "event", "trace_id")) == {("gen_ai.evaluation.result", HEX)}
    assert select_fields(
        events, *(f"gen_ai.evaluation.{key}" for key in ("score.value", "score.label", "explanation"))
    ) == [
        (0, "FAIL", "below_threshold:faithfulness"),
        (0.25, None, "Scripted."),
        (0.25, None, "Scripted."),
    ]
    assert [event["gen_ai.evaluation.name"] for event in events] == NAMES


def test_langfuse_score_ids_are_stable_across_decisions(server):
    send_decisions(server, "langfuse", make_decision(trace_id="t1"), make_decision("FAIL", 0.5, trace_id="t1"))
    scores = server.received["langfuse"]
    assert select_fields(scores[:3], "trace_id", "name", "value") == list(
        zip(["t1"] * 3, NAMES, ["PASS", 0.9, 0.9], strict=True)
    )
    assert select_fields(scores[:3], "id", "timestamp") == select_fields(scores[3:], "id", "timestamp")
    assert len({score["id"] for score in scores}) == 3


def test_proxy_from_environment_is_used_with_credentials(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", server.url.replace("http://", "ada:open%20sesame@"))
    with (
        reserve_refusing_address() as address,
        pytest.raises(ServiceUnavailableError, match="404"),
    ):  # the stub forwards nothing
        send_decisions(server, "langfuse", make_decision(), LANGFUSE_BASE_URL=f"http://{address}")
    assert server.last_request.path == f"http://{address}/api/public/scores"
    assert server.last_request.headers["proxy-authorization"] == "Basic YWRhOm9wZW4gc2VzYW1l"


def test_phoenix_annotator_kind_matches_decision_source(server):
    reviewed = make_decision("FAIL", trace_id=UUID) | {"review": {"reviewer": "ana", "note": "Wrong year."}}
    send_decisions(
        server, "phoenix", make_decision(trace_id=UUID), make_decision(trace_id=UUID, total_latency_ms=99_000), reviewed
    )
    judged, _, _, gated, review = server.received["phoenix"]
    assert select_fields([judged, gated, review], "trace_id", "name", "annotator_kind") == [
        (HEX, "streamproc.verdict", "LLM"),
        (HEX, "streamproc.verdict", "CODE"),
        (HEX, "streamproc.review", "HUMAN"),
    ]
    assert gated["result"]["explanation"].startswith("LATENCY_SLA: ")
    assert review["result"] == {"score": 0, "label": "FAIL", "explanation": "Wrong year."}


def test_opik_skips_unsupported_trace_ids(server):
    delivery = send_decisions(
        server, "opik", make_decision(trace_id=HEX), make_decision(trace_id="ab" * 16), OPIK_PROJECT_NAME="p"
    )
    assert (delivery.sent_count, delivery.skipped_count) == (3, 3)
    assert select_fields(server.received["opik"], "id", "project_name", "value", "category_name") == [
        (UUID, "p", 1, "PASS"),
        (UUID, "p", 0.9, None),
        (UUID, "p", 0.9, None),
    ]


def test_unjudged_values_produce_no_scores():
    assert build_decision_scores(make_decision("UNJUDGED")) == []
    decision = make_decision()
    decision["judge_result"]["mean_faithfulness"] = None
    assert [score.name for score in build_decision_scores(decision)] == [
        "streamproc.verdict",
        "streamproc.completeness",
    ]


@pytest.mark.parametrize("name", ["otlp", "langfuse", "phoenix", "opik"])
def test_extreme_timestamps_and_longest_explanations_are_accepted(server, name):
    times = ["0001-01-01T00:00:00+10:00", "9999-12-31T23:59:59Z", "2016-12-31T23:59:60Z", "2026-08-04t10:00:00z"]
    decisions = [make_decision(trace_id=HEX) | {"timestamp": time} for time in times * 30]
    for decision in decisions:
        decision["judge_result"]["iterations"][0]["reasoning"] = "\x01" * 20_000
    assert send_decisions(server, name, *decisions).sent_count == len(server.received[name]) == 360


def test_rejected_score_does_not_fail_its_batch(server):
    server.overrides["langfuse"] = lambda body: b'"t7"' in body and Response(400, {})
    delivery = send_decisions(server, "langfuse", *(make_decision(trace_id=f"t{number}") for number in range(50)))
    assert (delivery.sent_count, delivery.rejected_count, len(server.received["langfuse"])) == (147, 3, 147)


def test_partial_success_is_counted_without_retry(server):
    partial = ExportLogsServiceResponse(partial_success={"rejected_log_records": 2}).SerializeToString()
    server.overrides["otlp"] = lambda _: Response(200, partial)
    server.overrides["langfuse"] = lambda _: Response(207, {"accepted": 1, "rejected": 2, "errors": []})
    for name in server.overrides:
        delivery = send_decisions(server, name, make_decision(trace_id=HEX))
        assert (delivery.sent_count, delivery.rejected_count) == (1, 2)


@pytest.mark.parametrize("status", [307, 401, 404, 429, 500, 503])
def test_auth_error_redirect_or_outage_raises_service_unavailable(server, status):
    headers = (("Retry-After", 7), ("Location", f"{server.url}/api/public/scores"))
    server.overrides["phoenix"] = lambda _: Response(status, {}, headers)
    with pytest.raises(ServiceUnavailableError, match=f"returned HTTP {status}") as outage:
        send_decisions(server, "phoenix", make_decision(trace_id=HEX))
    assert outage.value.retry_after_s == 7


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("langfuse", {"LANGFUSE_BASE_URL": ""}, "LANGFUSE_BASE_URL: must be set"),
        ("langfuse", {"LANGFUSE_SECRET_KEY": ""}, "LANGFUSE_SECRET_KEY: must be set"),
        ("phoenix", {"PHOENIX_ENDPOINT": "secret-value:6006"}, "must start with http"),
        ("opik", {"OPIK_API_KEY": "secret-value\r\nx: y"}, "invalid in HTTP"),
        ("otlp", {"OTEL_EXPORTER_OTLP_LOGS_HEADERS": "secret-value"}, "name=value"),
        ("otlp", {"STREAMPROC_FORWARD": "otlp,secret-value"}, "STREAMPROC_FORWARD"),
    ],
)
def test_invalid_setting_error_omits_its_value(server, name, env, message):
    with pytest.raises(InvalidSettingError, match=message) as failure:
        send_decisions(server, name, **env)
    assert "secret-value" not in str(failure.value)


def make_scores(count, prefix="t"):
    decisions = (make_decision(trace_id=f"{prefix}{number}") for number in range(count))
    return [score for decision in decisions for score in build_decision_scores(decision)]


def test_langfuse_without_list_support_receives_every_score(server):
    server.is_langfuse_v416, bodies = True, []
    server.overrides["langfuse"] = bodies.append
    delivery = open_destination("langfuse", load_settings(server.env).destinations).send_batch(make_scores(50))
    assert (delivery.sent_count, delivery.rejected_count, len(server.received["langfuse"])) == (150, 0, 150)
    assert len(bodies) < 160


def test_destination_that_rejects_every_score_is_an_outage(server):
    destination = open_destination("langfuse", load_settings(server.env).destinations)
    server.overrides["langfuse"] = lambda _: Response(400, {})
    assert destination.send_batch(make_scores(9)).unconfirmed_scores == make_scores(9)
    with pytest.raises(ServiceUnavailableError, match="rejects every score"):
        destination.send_batch(make_scores(10))
    server.overrides.clear()
    assert destination.send_batch(make_scores(10)).sent_count == 30
    server.overrides["langfuse"] = lambda _: Response(400, {})
    with pytest.raises(ServiceUnavailableError, match="rejects every score"):
        destination.send_batch(make_scores(1, "next"))


def test_destination_that_recovers_during_a_batch_receives_every_score(server):
    responses = iter([Response(400, {})] * 12)
    server.overrides["langfuse"] = lambda _: next(responses, None)
    delivery = open_destination("langfuse", load_settings(server.env).destinations).send_batch(make_scores(5))
    assert (delivery.sent_count, delivery.rejected_count) == (15, 0)


def test_many_invalid_traces_do_not_block_a_working_destination(server):
    destination = open_destination("langfuse", load_settings(server.env).destinations)
    server.overrides["langfuse"] = lambda body: b'"invalid' in body and Response(400, {})
    destination.send_batch(make_scores(1))
    assert destination.send_batch(make_scores(12, "invalid")).rejected_count == 36


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"environment": "Production"}, "production"),
        ({"deployment.environment.name": "staging"}, "staging"),
        ({"environment": "langfuse-eval"}, "default"),
        ({"environment": "eu west"}, "default"),
    ],
)
def test_langfuse_score_has_environment_of_trace(server, metadata, expected):
    send_decisions(server, "langfuse", make_decision(metadata=metadata))
    assert [score["environment"] for score in server.received["langfuse"]] == [expected] * 3


def test_opik_skips_random_trace_ids_with_version_7_bits(server):
    rng, (score, *_) = random.Random(1), make_scores(1)
    scores = [score._replace(trace_id=rng.randbytes(16).hex()) for _ in range(2000)]
    assert open_destination("opik", load_settings(server.env).destinations).send_batch(scores).skipped_count == 2000
