"""Options that differ by model, reasoning models, the flex tier, and servers that truncate a prompt."""

import pytest

from streamproc.analyst.conversation import Conversation, InitialPrompt
from streamproc.analyst.tools import TOOLS
from streamproc.llm.chat import Usage
from streamproc.llm.errors import ConfigurationError, InputTooLongError, JudgeUnavailableError
from streamproc.llm.pricing import Prices
from streamproc.policy.models import InvalidPolicyError, Price
from streamproc.settings import load_settings
from streamproc.settings.judge import JudgeSettings
from tests.support.bedrock_stub import Error, Stopped, make_scores
from tests.support.judge_harness import (
    get_outcome,
    load_policy,
    make_category,
    make_retrieval,
    make_rubric,
    make_tool_calls,
    run_gates,
)
from tests.support.loopback_server import Response

NOVA, CLAUDE, GPT = "bedrock:amazon.nova-pro-v1:0", "bedrock:us.anthropic.claude-sonnet-5-5", "openai:gpt-6"
PRICES = {GPT: {"input": 2, "output": 8}}
PROSE = "The customer may return an unopened item within 30 days, and gets a refund to the original card. "


def get_ids(**judge):
    policy = load_policy({"judge": judge}).default
    return policy.id, policy.judge_id


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_default_options_work_with_reasoning_model(harness, model):
    harness.use_policy({"judge": {"model": model}})
    first, second = harness.evaluate_trace(), harness.evaluate_trace()
    assert get_outcome(first) == get_outcome(second) == ("PASS",)
    assert (second["judge_result"]["judge"]["calls"], second["judge_result"]["judge"]["temperature"]) == (3, None)


def test_raised_reasoning_limit_applies_to_later_traces(harness):
    reasoning = Stopped("max_tokens", [{"reasoningContent": {"reasoningText": {"text": "Thinking. " * 200}}}])
    harness.bedrock.respond = lambda body: (
        reasoning if body["inferenceConfig"]["maxTokens"] < 2000 else make_scores(body)
    )
    assert [harness.evaluate_trace()["judge_result"]["judge"]["calls"] for _ in range(2)] == [4, 3]


def test_error_that_quotes_the_trace_changes_no_option(harness):
    quoting_error = Error("ValidationException", "Malformed input: temperature tool_choice")
    assert get_outcome(harness.evaluate_trace(quoting_error)) == ("UNJUDGED", "judge_rejected_input")
    assert harness.evaluate_trace()["judge_result"]["judge"]["temperature"] == 0.7
    assert "toolConfig" in harness.bedrock.requests[-1]


def test_panel_members_get_their_own_options(harness):
    model_options = {
        CLAUDE: {"temperature": None, "structured_output": False, "effort": "low", "max_output_tokens": 4000},
        GPT: {"effort": "none", "temperature": 0.2, "max_output_tokens": 100},
    }
    harness.use_policy({"judge": {"panel": [NOVA, CLAUDE, GPT], "samples": 1, "model_options": model_options}})
    assert get_outcome(harness.evaluate_trace()) == ("PASS",)
    (nova, claude), gpt = harness.bedrock.requests, harness.openai.requests[-1]
    assert (nova["inferenceConfig"], "toolConfig" in nova) == ({"maxTokens": 512, "temperature": 0.7}, True)
    assert (claude["inferenceConfig"], claude["outputConfig"]) == ({"maxTokens": 4000}, {"effort": "low"})
    assert (gpt["reasoning_effort"], gpt["temperature"], gpt["max_completion_tokens"]) == ("none", 0.2, 100)


def test_claims_call_gets_output_limit_and_temperature_zero(harness):
    model_options = {NOVA: {"max_output_tokens": 5000, "temperature": 0.4}}
    harness.use_policy({"judge": {"claims": True, "model_options": model_options}}).evaluate_trace()
    assert harness.bedrock.requests[3]["inferenceConfig"] == {"maxTokens": 5000, "temperature": 0}


@pytest.mark.parametrize(
    "options", [{"effort": "low"}, {"temperature": None}, {"structured_output": False}, {"max_output_tokens": 900}]
)
def test_scoring_options_change_both_ids(options):
    for changed in (get_ids(**options), get_ids(model_options={NOVA: options})):
        assert not set(changed) & set(get_ids())
    assert get_ids(**options) != get_ids(**options, model_options={NOVA: {"effort": "high", "temperature": 0.7}})


def test_service_tier_and_unused_model_options_change_no_id():
    model_options = {NOVA: {"service_tier": "flex", "temperature": 0.7}, GPT: {"effort": "high"}}
    assert get_ids(service_tier="flex") == get_ids(model_options=model_options) == get_ids()


def test_unknown_model_option_error_names_the_valid_key():
    with pytest.raises(InvalidPolicyError, match="did you mean effort"):
        get_ids(model_options={NOVA: {"efort": "low"}})


@pytest.mark.parametrize(("model", "has_flex_tier", "factor"), [(NOVA, True, 0.5), (GPT, True, 0.5), (GPT, False, 1)])
def test_flex_price_applies_if_server_reports_the_tier(harness, model, has_flex_tier, factor):
    harness.openai.has_flex_tier = has_flex_tier
    costs, estimates = [], []
    for tier in ("default", "flex"):
        harness.use_policy({"judge": {"model": model, "service_tier": tier, "prompt_cache": False}, "prices": PRICES})
        costs.append(harness.evaluate_trace()["judge_result"]["judge"]["cost_usd"])
        estimates.append(harness.judge.estimate_job(run_gates(harness.policies)).cost_usd)
    assert costs[1] == pytest.approx(factor * costs[0]) != 0
    assert estimates[1] == pytest.approx(estimates[0] / 2)


def test_flex_timeout_is_longer_unless_set():
    default, configured = (load_settings(env).judge for env in ({}, {"STREAMPROC_JUDGE_TIMEOUT_S": "60"}))
    assert (default.get_timeout_s(False), default.get_timeout_s(True), configured.get_timeout_s(True)) == (60, 900, 60)


@pytest.mark.parametrize("model", [NOVA, "openai:qwen"])
def test_flex_call_outlasts_the_default_timeout(harness, monkeypatch, model):
    get_timeout_s = JudgeSettings.get_timeout_s
    monkeypatch.setattr(
        JudgeSettings, "get_timeout_s", lambda self, is_flex: get_timeout_s(self, True) if is_flex else 0.01
    )
    harness.bedrock.delay_s = harness.openai.delay_s = 0.05
    decision = harness.use_policy({"judge": {"model": model, "service_tier": "flex"}}).evaluate_trace()
    assert decision["judge_result"]["judge"]["calls"] == 3
    with pytest.raises(JudgeUnavailableError):
        harness.use_policy({"judge": {"model": model}}).evaluate_trace()


@pytest.mark.parametrize(
    "text",
    [PROSE * 180, '{"id":1234,"sku":"ab","ok":true},' * 500, "退货政策允许在三十天内退款。" * 450],
    ids=["prose", "json", "chinese"],
)
def test_prompt_that_server_truncates_is_shortened_and_recorded(harness, text):
    harness.openai.context_tokens = 4096
    decision = harness.use_policy({"judge": {"model": "openai:qwen"}}).evaluate_trace(
        tool_call_traces=make_tool_calls(text)
    )
    assert (decision["judge_result"]["truncated"], len(decision["judge_result"]["iterations"])) == (["context"], 3)
    assert len(harness.openai.requests) == 4


def test_text_with_long_tokens_is_not_taken_for_truncated(harness):
    harness.openai.context_tokens = 4096  # reports 2,048 tokens, which is plausible for this text
    retrieval = make_retrieval(("-" * 70 + " " * 30 + "\n") * 200)
    decision = harness.use_policy({"judge": {"model": "openai:qwen"}}).evaluate_trace(retrieval_snapshots=retrieval)
    assert "truncated" not in decision["judge_result"]


def test_analyst_disables_reasoning_for_tools_and_rejects_truncated_prompt(harness):
    settings = load_settings({"OPENAI_BASE_URL": harness.openai.base_url}).judge
    harness.openai.respond = lambda body: "No outliers."
    assert (
        Conversation(GPT, settings, InitialPrompt("Answer.", "Outliers?", TOOLS)).request_turn().text == "No outliers."
    )
    assert harness.openai.requests[-1]["reasoning_effort"] == "none"
    harness.openai.context_tokens = 4096
    with pytest.raises(InputTooLongError, match="OLLAMA_CONTEXT_LENGTH"):
        Conversation(GPT, settings, InitialPrompt(PROSE * 200, "Outliers?", TOOLS)).request_turn()


def test_any_category_id_is_a_valid_tool_property_for_claude(harness):
    ids = ["tone of voice", "tone_of_voice", "语气", "x" * 70]
    rubric = make_rubric(*map(make_category, ids))
    harness.bedrock.respond = lambda body: {
        key: 0.2 if key.startswith("tone_of_voice-") else value for key, value in make_scores(body).items()
    }
    harness.use_policy({"judge": {"model": "bedrock:anthropic.claude-haiku-4-5"}, "rubric": rubric})
    assert [harness.evaluate_trace()["judge_result"][f"mean_{name}"] for name in ids] == [0.2, 0.9, 0.9, 0.9]


@pytest.mark.parametrize(("model", "expected_usd"), [(CLAUDE, 2.5), (GPT, 2.5), (NOVA, 2)])
def test_default_cache_write_price(model, expected_usd):
    prices = Prices({model: Price(input=2, output=8)})
    assert prices.compute_spend(model, Usage(cache_write_tokens=1_000_000)).cost_usd == expected_usd


def test_openai_cache_writes_are_priced(harness):
    harness.openai.prompt_tokens_details = {"cached_tokens": 10, "cache_write_tokens": 100}
    harness.use_policy({"judge": {"model": GPT}, "prices": {GPT: {"input": 0, "output": 0, "cache_write": 1000}}})
    assert harness.evaluate_trace()["judge_result"]["judge"]["cost_usd"] == pytest.approx(0.3)


def test_signature_error_omits_bedrock_message(harness):
    headers = (("x-amzn-ErrorType", "InvalidSignatureException"),)
    harness.bedrock.respond = lambda body: Response(403, {"message": "x-amz-security-token:sesame"}, headers)
    with pytest.raises(ConfigurationError, match="credentials") as raised:
        harness.evaluate_trace()
    assert "sesame" not in str(raised.value)
