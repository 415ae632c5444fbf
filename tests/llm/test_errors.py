import os
import time

import pytest
from prometheus_client import REGISTRY

from streamproc.llm.errors import ConfigurationError, JudgeUnavailableError, ThrottledError
from tests.support.bedrock_stub import HANG, Error, Stopped, get_prompt, make_scores
from tests.support.judge_harness import get_outcome, make_sample, make_tool_calls, run_judge
from tests.support.loopback_server import Response
from tests.support.openai_stub import make_error_response
from tests.support.processes import reserve_refusing_address

NOVA = "bedrock:amazon.nova-pro-v1:0"
OPENAI = {"judge": {"model": "openai:qwen"}}
TRANSIENT_ERRORS = [
    Error("ThrottlingException"),
    Error("ServiceQuotaExceededException"),
    Error("ModelNotReadyException"),
    Error("InternalServerException"),
    Error("ServiceUnavailableException"),
    Error("ModelTimeoutException"),
    Response(502, b"<html>Bad gateway</html>"),
    Response(200, b"\xff not JSON"),
    Response(200, {"output": {"message": {"content": [7]}}}),
]


def get_metric(name, **labels):
    return REGISTRY.get_sample_value(f"streamproc_judge_{name}", {"model": NOVA, **labels}) or 0


@pytest.mark.parametrize("error", TRANSIENT_ERRORS, ids=str)
def test_outage_raises_unless_retry_forever_is_set(harness, error):
    decision = harness.use_policy({}, retry_forever=True).evaluate_trace(*[error] * 30)
    assert (get_outcome(decision), len(decision["judge_result"]["iterations"])) == (("PASS",), 3)
    assert harness.limiter.delays_s[0] <= 0.5
    assert 15 <= harness.limiter.delays_s[-1] <= 30
    harness.bedrock.respond = lambda body: error
    with pytest.raises(JudgeUnavailableError):
        harness.use_policy({}).evaluate_trace()


def test_timeout_is_charged_but_outage_is_not(harness):
    harness.evaluate_trace(
        Error("InternalServerException"), Error("ThrottlingException"), Error("ModelTimeoutException")
    )
    assert [spend.cost_usd > 0 for spend in harness.limiter.spends[:3]] == [False, False, True]


def test_throttled_call_waits_for_retry_after(harness):
    before = get_metric("calls_total", outcome="throttled"), get_metric("tokens_total", kind="input")
    assert get_outcome(harness.evaluate_trace(Error("ThrottlingException", retry_after_s=60))) == ("PASS",)
    assert harness.limiter.delays_s == [60]
    assert get_metric("calls_total", outcome="throttled") == before[0] + 1
    assert get_metric("tokens_total", kind="input") == before[1] + harness.bedrock.stats["input_tokens"]


def test_timed_out_call_is_retried_until_deadline(harness):
    harness.bedrock.respond, harness.limiter.max_sleeps = lambda body: HANG, 1
    decision = harness.use_policy({}, retry_forever=True, STREAMPROC_JUDGE_TIMEOUT_S="0.1").evaluate_trace()
    assert (get_outcome(decision), decision["judge_result"]["judge"]["calls"]) == (("UNJUDGED", "deadline_exceeded"), 2)


@pytest.mark.parametrize(("calls", "expected"), [(1, ("UNJUDGED", "budget_spent")), (2, ("PASS",))])
def test_aborted_job_gets_verdict_only_with_two_samples(harness, calls, expected):
    harness.limiter.max_calls = calls
    assert get_outcome(harness.evaluate_trace()) == expected


@pytest.mark.parametrize("retry_forever", [True, False])
@pytest.mark.parametrize("code", ["InternalServerException", "ModelTimeoutException"])
def test_input_specific_failure_returns_unjudged(harness, retry_forever, code):
    harness.bedrock.respond = lambda body: Error(code) if "30 days" in get_prompt(body) else make_scores(body)
    assert get_outcome(harness.use_policy({}, retry_forever=retry_forever).evaluate_trace()) == (
        "UNJUDGED",
        "judge_error",
    )
    assert len(harness.bedrock.requests) <= 15


def test_rejected_trace_is_unjudged_without_retry_or_pause(harness):
    decision = harness.use_policy({}, retry_forever=True).evaluate_trace(
        Error("ValidationException", "Malformed input request.")
    )
    assert (get_outcome(decision), harness.judge.pause_reason) == (("UNJUDGED", "judge_rejected_input"), None)
    assert ["30 days" in get_prompt(request) for request in harness.bedrock.requests] == [True, False]


@pytest.mark.parametrize(
    "rejection", [Error("ValidationException", "Input is too long."), Stopped("model_context_window_exceeded")]
)
def test_oversized_prompt_is_truncated_before_retry(harness, rejection):
    harness.bedrock.respond = lambda body: rejection if len(get_prompt(body)) > 10_000 else make_scores(body)
    decision = harness.evaluate_trace(tool_call_traces=make_tool_calls("word " * 200_000))
    rejected_sizes = [size for request in harness.bedrock.requests if (size := len(get_prompt(request))) > 10_000]
    assert len(rejected_sizes) == len(set(rejected_sizes)) == 3
    assert (get_outcome(decision), decision["judge_result"]["truncated"]) == (("PASS",), ["context"])
    harness.bedrock.respond = lambda body: rejection
    assert get_outcome(harness.evaluate_trace()) == ("UNJUDGED", "input_too_long")


@pytest.mark.parametrize(
    ("error", "hint"),
    [
        (Error("AccessDeniedException"), "bedrock:InvokeModel"),
        (Error("ResourceNotFoundException"), "STREAMPROC_JUDGE"),
        (Error("ExpiredTokenException"), "renew"),
        (Error("ResourceNotFoundException", "Model use case details have not been submitted."), "use case details"),
        (Error("AccessDeniedException", "Denied due to INVALID_PAYMENT_INSTRUMENT."), "INVALID_PAYMENT_INSTRUMENT"),
        *((Error(code), "credentials") for code in ("InvalidClientTokenId", "IncompleteSignature", "RequestExpired")),
        (Error("ValidationException", "on-demand throughput isn't supported"), "=bedrock:us.amazon.nova-pro-v1:0"),
        (Error("ValidationException", "`temperature` is deprecated for this model."), "judge.temperature: null"),
    ],
)
def test_configuration_error_names_the_fix(harness, error, hint):
    harness.bedrock.respond = lambda body: error
    with pytest.raises(ConfigurationError, match=hint):
        harness.evaluate_trace()
    assert harness.limiter.delays_s == []


def test_expired_credentials_pause_judging_until_renewed(harness, tmp_path, caplog):
    credentials = tmp_path / "credentials"
    credentials.write_text("[default]\naws_access_key_id=old\naws_secret_access_key=x\n")
    os.environ["AWS_SHARED_CREDENTIALS_FILE"] = str(credentials)
    del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    harness.bedrock.expired_keys.add("old")
    pause_states = set()

    def renew_credentials():
        pause_states.add((harness.judge.pause_reason is not None, get_metric("paused")))
        credentials.write_text("[default]\naws_access_key_id=new\naws_secret_access_key=x\n")
        time.sleep(0.05)

    harness.limiter.on_sleep = renew_credentials
    assert get_outcome(harness.use_policy({}, retry_forever=True).evaluate_trace()) == ("PASS",)
    assert (pause_states, harness.judge.pause_reason, get_metric("paused"), harness.bedrock.stats["calls"]) == (
        {(True, 1)},
        None,
        0,
        4,
    )
    assert "renew the AWS credentials" in caplog.text


def test_missing_region_error_names_aws_region(harness):
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        os.environ.pop(name, None)
    with pytest.raises(ConfigurationError, match="AWS_REGION"):
        harness.use_policy({}).evaluate_trace()


def test_check_models_raises_when_model_returns_no_scores(harness):
    assert run_judge(harness.judge.check_models) == [f"{NOVA} returns valid scores"]
    harness.bedrock.respond = lambda body: "Hello!"
    with pytest.raises(ConfigurationError, match="returned no valid scores"):
        run_judge(harness.judge.check_models)


def test_disabled_options_are_omitted_from_request(harness):
    options = {"temperature": None, "structured_output": False, "prompt_cache": False}
    assert get_outcome(harness.use_policy({"judge": options}).evaluate_trace()) == ("PASS",)
    assert not any(word in str(harness.bedrock.requests) for word in ("temperature", "toolConfig", "cachePoint"))


def test_openai_transient_errors_are_retried(harness):
    harness.openai.api_key = "sesame"
    harness.openai.enqueue_responses(
        make_error_response(429, retry_after_s=7),
        make_error_response(503),
        make_error_response(500),
        Stopped("length", "{"),
        make_sample(0.8),
    )
    result = harness.use_policy(OPENAI, OPENAI_API_KEY="sesame\n").evaluate_trace()["judge_result"]
    assert ([iteration["faithfulness"] for iteration in result["iterations"]], harness.limiter.delays_s[0]) == (
        [0.8, 0.9, 0.9],
        7,
    )
    assert (result["judge"]["provider"], result["judge"]["model"]) == ("openai", "qwen")
    assert harness.judge.unpriced_models == ["openai:qwen"]


@pytest.mark.parametrize(
    ("response", "error", "hint"),
    [
        (make_error_response(401), ConfigurationError, "OPENAI_API_KEY"),
        (make_error_response(404), ConfigurationError, "model's name"),
        (make_error_response(429, code="insufficient_quota"), ConfigurationError, "credit"),
        (make_error_response(400, "response_format is not supported"), ConfigurationError, "structured_output"),
        (Response(200, b"<html>"), ConfigurationError, "/v1"),
        (make_error_response(429), ThrottledError, "429"),
        (Response(200, {"choices": []}), JudgeUnavailableError, "not a chat completion"),
    ],
)
def test_openai_persistent_errors_are_classified(harness, response, error, hint):
    harness.openai.respond = lambda body: response
    with pytest.raises(error, match=hint):
        harness.use_policy(OPENAI).evaluate_trace()


@pytest.mark.parametrize("key", ["sesame\nopen", "sesame"])
def test_error_omits_invalid_or_echoed_api_key(harness, key):
    harness.openai.respond = lambda body: make_error_response(400, f"Bad key {key}")
    with pytest.raises(ConfigurationError, match="key") as raised:
        harness.use_policy(OPENAI, OPENAI_API_KEY=key).evaluate_trace()
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    ("policy", "variable"), [({}, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"), (OPENAI, "OPENAI_BASE_URL")]
)
def test_connect_error_names_endpoint_variable(harness, policy, variable):
    with reserve_refusing_address() as address:
        os.environ[variable] = f"http://{address}"
        with pytest.raises(JudgeUnavailableError, match=variable):
            harness.use_policy(policy).evaluate_trace()


def test_invalid_usage_is_charged_whole_reservation(harness):
    message = {"content": [{"toolUse": {"input": make_sample()}}]}
    body = {"output": {"message": message}, "stopReason": "tool_use", "usage": {"inputTokens": -5, "outputTokens": 1}}
    assert harness.evaluate_trace(*[Response(200, body)] * 3)["judge_result"]["judge"]["output_tokens"] == 3 * 512
