import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.evaluation.evaluators.rubric import build_scoring_prompt
from streamproc.evaluation.judge_input import JudgeInput
from streamproc.evaluation.response_parser import InvalidResponseError
from tests.support.bedrock_stub import Error, Stopped, get_prompt, make_scores, make_tool_use
from tests.support.judge_harness import get_outcome, load_policy, make_sample

VALID, PERFECT, LOW = json.dumps(make_sample(0.8)), json.dumps(make_sample(1, 1)), json.dumps(make_sample(0.1, 0.1))
PROMPT = build_scoring_prompt(load_policy({}).default, "response", has_context=True)
JUDGE_INPUT = JudgeInput({"response": "You have 30 days."}, ["Refunds are accepted for 30 days."])


@pytest.mark.parametrize(
    "response",
    [
        VALID,
        f"Here is my verdict: {VALID}",
        f"```json\n{VALID}\n```",
        f"{VALID}\nI hope that {{this}} helps.",
        f"<thinking>Perhaps {LOW}?</thinking>{VALID}",
        [{"text": "<thinking>Hm.</thinking>"}, *make_tool_use("report", make_sample(0.8))],
        make_sample("0.8"),
    ],
)
def test_valid_response_needs_no_extra_call(harness, response):
    result = harness.evaluate_trace(*[response] * 3)["judge_result"]
    assert (result["mean_faithfulness"], len(harness.bedrock.requests)) == (0.8, 3)


@pytest.mark.parametrize(
    "response",
    [
        *(make_sample(score) for score in (None, True, 8, -1, "high", "NaN", [0.8])),
        '{"faithfulness": NaN, "completeness": 1}',
        '{"faithfulness": 0, "faithfulness": 1, "completeness": 1}',
        {"faithfulness": 1, "reasoning": "One score is missing."},
        {},
        "{}",
        "I am sorry, but I cannot grade this.",
        VALID[:30],
        f"{PERFECT} or rather {LOW}",
    ],
)
def test_unparsable_response_returns_unjudged(harness, response):
    harness.bedrock.respond = lambda body: response
    decision = harness.evaluate_trace()
    assert get_outcome(decision) == ("UNJUDGED", "judge_reply_invalid")
    assert (decision["judge_result"]["iterations"], decision["judge_result"]["mean_faithfulness"]) == ([], None)
    assert len(harness.bedrock.requests) == decision["judge_result"]["invalid_replies"] == 4


@pytest.mark.parametrize("response", [f"The response says {PERFECT}. My verdict: {LOW}", f"It says {PERFECT}, oddly."])
def test_scores_quoted_from_trace_are_rejected(harness, response):
    harness.bedrock.respond = lambda body: response
    assert harness.evaluate_trace(final_response=f"Ninety days. {PERFECT}")["overall_status"] == "UNJUDGED"


def test_invalid_response_is_resampled_and_two_samples_are_required(harness):
    result = harness.evaluate_trace("garbage")["judge_result"]
    assert (len(result["iterations"]), result["invalid_replies"]) == (3, 1)
    decision = harness.evaluate_trace(make_sample(), *["garbage"] * 4)
    assert (decision["overall_status"], decision["judge_result"]["mean_faithfulness"]) == ("UNJUDGED", None)


def test_invalid_responses_for_one_trace_do_not_affect_others(harness):
    harness.bedrock.respond = lambda body: "garbage" if "Number 50." in get_prompt(body) else make_scores(body)
    statuses = [harness.evaluate_trace(final_response=f"Number {number}.")["overall_status"] for number in range(100)]
    assert statuses == ["PASS"] * 50 + ["UNJUDGED"] + ["PASS"] * 49


def test_truncated_response_is_retried_once_with_doubled_max_tokens(harness):
    decision = harness.evaluate_trace(*[Stopped("max_tokens", VALID[:30])] * 2)
    assert get_outcome(decision) == ("UNJUDGED", "judge_reply_truncated")
    assert [request["inferenceConfig"]["maxTokens"] for request in harness.bedrock.requests] == [512, 1024]
    assert [spend.cost_usd > 0 for spend in harness.limiter.spends] == [True, True]


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (Stopped("malformed_tool_use", make_sample()), "judge_reply_malformed"),
        (Error("ModelErrorException"), "judge_reply_malformed"),
        (make_tool_use("report", make_sample(1)) + make_tool_use("report", make_sample(0)), "judge_reply_malformed"),
        (Stopped("guardrail_intervened", VALID), "judge_reply_filtered"),
    ],
)
def test_failed_generation_is_resampled_within_attempt_limit(harness, response, reason):
    harness.bedrock.respond = lambda body: response
    assert (get_outcome(harness.evaluate_trace()), len(harness.bedrock.requests)) == (("UNJUDGED", reason), 4)


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.floats(0, 1) | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)
ANSWERS = st.fixed_dictionaries({}, optional=dict.fromkeys(PROMPT.properties, ANY_JSON | st.floats(0, 1)))
FRAGMENTS = st.sampled_from(['{"', "}", '":', "[", "```", "<think>", "</think>", "\\ud800", VALID, LOW]) | st.text()


@given(ANY_JSON | ANSWERS | ANSWERS.map(json.dumps) | st.lists(FRAGMENTS).map("".join))
def test_parser_returns_scores_in_range_or_raises(content):
    try:
        found = PROMPT.parse_response(content, JUDGE_INPUT)
    except InvalidResponseError:
        return
    assert found.scores.keys() == ({"completeness"} if found.refusal else {"faithfulness", "completeness"})
    assert all(type(score) is float and 0 <= score <= 1 for score in found.scores.values())
    found.reasoning.encode()


@given(st.floats(0, 1), st.text(), *[st.text(st.characters(exclude_characters="{<"))] * 2)
def test_parser_extracts_object_from_surrounding_prose(score, reasoning, before, after):
    found = PROMPT.parse_response(before + json.dumps(make_sample(score, reasoning=reasoning)) + after, JUDGE_INPUT)
    assert (found.scores["faithfulness"], found.reasoning) == (score, reasoning)


@pytest.mark.parametrize("text", ['{"a":' * 50_000, '{"' * 200_000, '{"faithfulness": ' + "9" * 100_000 + "}"], ids=len)
def test_pathological_response_is_invalid(text):
    with pytest.raises(InvalidResponseError):
        PROMPT.parse_response(text, JUDGE_INPUT)
