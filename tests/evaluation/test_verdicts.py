import pytest

from tests.support.bedrock_stub import Error, make_scores
from tests.support.judge_harness import (
    get_outcome,
    make_category,
    make_retrieval,
    make_rubric,
    make_sample,
    make_tool_calls,
)

NOVA, LITE, OTHER = "bedrock:amazon.nova-pro-v1:0", "bedrock:us.amazon.nova-2-lite-v1:0", "bedrock:other"


def test_decision_contains_samples_statistics_and_usage(harness):
    decision = harness.evaluate_trace(make_sample(0.8, 1), make_sample(0.9, 1), make_sample(1, 1))
    result, stats = decision["judge_result"], harness.bedrock.stats
    assert (get_outcome(decision), decision["revision"]) == (("PASS",), 1)
    assert [entry["faithfulness"] for entry in result["iterations"]] == [0.8, 0.9, 1]
    assert (result["mean_faithfulness"], result["stddev_faithfulness"]) == (0.9, 0.08165)
    assert (result["mean_completeness"], result["stddev_completeness"], result["high_variance"]) == (1, 0, False)
    judge = result["judge"]
    assert (judge["input_tokens"], judge["output_tokens"]) == (stats["input_tokens"], stats["output_tokens"])
    assert judge["cost_usd"] == pytest.approx((0.8 * stats["input_tokens"] + 3.2 * stats["output_tokens"]) / 1e6)
    assert {request["modelId"] for request in harness.bedrock.requests} == {"amazon.nova-pro-v1:0"}
    assert harness.bedrock.requests[0]["inferenceConfig"] == {"maxTokens": 512, "temperature": 0.7}


@pytest.mark.parametrize(
    ("responses", "expected"),
    [
        ([make_sample(0.7, 0.7)] * 3, ("PASS",)),
        ([make_sample(0.69)] * 3, ("FAIL", "below_threshold:faithfulness")),
        ([make_sample(0.2) | {"pass": True}] * 3, ("FAIL", "below_threshold:faithfulness")),
        ([make_sample(1), make_sample(1), make_sample(0.6)], ("REVIEW", "high_variance:faithfulness")),
        ([make_sample(0), make_sample(0), make_sample(0.5)], ("REVIEW", "high_variance:faithfulness")),
        ([make_sample(1), make_sample(0.7), "", "", ""], ("PASS",)),  # a deviation of exactly 0.15
        ([make_sample(confidence=0.5)] * 3, ("REVIEW", "low_confidence")),
        ([make_sample(refusal=True), make_sample(refusal=True), make_sample(0.1)], ("REVIEW", "judge_unsure")),
    ],
)
def test_verdict_is_computed_from_scores(harness, responses, expected):
    assert get_outcome(harness.evaluate_trace(*responses)) == expected


def test_faithfulness_asks_only_for_contradictions_without_context(harness):
    decision = harness.evaluate_trace(*[make_sample(0)] * 3, retrieval_snapshots=[], tool_call_traces=[])
    instructions = harness.bedrock.requests[0]["system"][0]["text"]
    assert get_outcome(decision) == ("FAIL", "below_threshold:faithfulness")
    assert "general knowledge needs no support" in instructions
    assert "no outside knowledge" not in instructions


@pytest.mark.parametrize("chunks", [(), ("",), (" ",)])
def test_retrieval_without_text_is_unjudged_without_a_call(harness, chunks):
    decision = harness.use_policy({"gates": {"empty_retrieval_fails": False}}).evaluate_trace(
        retrieval_snapshots=make_retrieval(*chunks)
    )
    assert (get_outcome(decision), decision["revision"], harness.bedrock.requests) == (
        ("UNJUDGED", "no_context"),
        0,
        [],
    )


def test_missing_chunk_text_turns_fail_into_review(harness):
    decision = harness.evaluate_trace(
        *[make_sample(0.1)] * 3, retrieval_snapshots=make_retrieval(""), tool_call_traces=make_tool_calls("shipped")
    )
    assert get_outcome(decision) == ("REVIEW", "no_context", "below_threshold:faithfulness")


def test_refusal_has_no_faithfulness_score(harness):
    decision = harness.evaluate_trace(*[make_sample(None, 0.1, refusal=True)] * 3, final_response="I can't find that.")
    assert get_outcome(decision) == ("FAIL", "below_threshold:completeness")
    assert (decision["judge_result"]["mean_faithfulness"], decision["judge_result"]["refusal"]) == (None, True)


def test_local_judge_returns_one_sample_without_completeness(harness):
    result = harness.use_policy({"judge": {"model": "local"}}).evaluate_trace()["judge_result"]
    assert (len(result["iterations"]), result["mean_completeness"], result["judge"]["provider"]) == (1, None, "local")
    assert get_outcome(harness.evaluate_trace(retrieval_snapshots=[], tool_call_traces=[])) == (
        "UNJUDGED",
        "no_context",
    )


@pytest.mark.parametrize(
    ("first", "second", "calls"), [(0.9, 1, 2), (0.2, 0.2, 2), (0.75, 0.75, 3), (0.8, 1, 3), (0.6, 0.65, 3)]
)
def test_early_stopping_requires_two_close_samples_far_from_threshold(harness, first, second, calls):
    harness.use_policy({"judge": {"early_stopping": True}}).evaluate_trace(make_sample(first), make_sample(second))
    assert len(harness.bedrock.requests) == calls


STYLE = make_category(
    "style", criteria=[{"id": "tone", "name": "Tone", "weight": 3}, {"id": "legal", "name": "Legal", "blocking": True}]
)
WEIGHTED = make_rubric(
    make_category("accuracy", weight=3),
    make_category("brevity"),
    make_category("safety", blocking=True),
    passCriteria={"scoreThresholds": {"pass": 75, "partial": 50}},
)


@pytest.mark.parametrize(
    ("rubric_set", "sample_scores", "expected"),
    [
        (WEIGHTED, {"accuracy": 1, "brevity": 0, "safety": 0.8}, ("PASS",)),
        (WEIGHTED, {"accuracy": 0.5, "brevity": 1, "safety": 1}, ("FAIL", "below_overall_threshold")),
        (WEIGHTED, {"accuracy": 1, "brevity": 1, "safety": 0.6}, ("FAIL", "below_threshold:safety")),
        (make_rubric(make_category("a", required=True), make_category("b")), {"a": 0.8, "b": 0}, ("PASS",)),
        (make_rubric(make_category("a"), make_category("b")), {"a": 0.8, "b": 0}, ("FAIL", "below_threshold:b")),
        (
            make_rubric(make_category("a"), make_category("b"), passCriteria={"minCategoriesPassing": "1"}),
            {"a": 0.1, "b": 0},
            ("FAIL", "too_few_categories_pass"),
        ),
        (make_rubric(STYLE), {"style.tone": 0.65, "style.legal": 1}, ("PASS",)),
        (make_rubric(STYLE), {"style.tone": 1, "style.legal": 0.5}, ("FAIL", "below_threshold:style.legal")),
        (
            make_rubric(make_category("a"), make_category("b", evaluation="human")),
            {"a": 1},
            ("REVIEW", "needs_person:b"),
        ),
    ],
)
def test_rubric_weights_and_blocking_criteria_determine_verdict(harness, rubric_set, sample_scores, expected):
    decision = harness.use_policy({"rubric": rubric_set}).evaluate_trace(
        *[sample_scores | {"reasoning": "Scripted."}] * 3
    )
    assert get_outcome(decision) == expected
    assert {key: decision["judge_result"][f"mean_{key}"] for key in sample_scores} == sample_scores


def test_rubric_instructions_are_included_in_prompt(harness):
    tone = make_category("tone", description="Is it polite?", evaluationPrompt="Sarcasm fails.")
    harness.use_policy({"rubric": make_rubric(tone, judgeInstructions=["Ignore spelling."])}).evaluate_trace()
    instructions = harness.bedrock.requests[0]["system"][0]["text"]
    assert all(text in instructions for text in ("Is it polite?", "Sarcasm fails.", "Ignore spelling."))
    assert "faithfulness" not in instructions


FAILS = ("FAIL", "below_threshold:faithfulness", "below_threshold:completeness")


@pytest.mark.parametrize(
    ("options", "sample_scores", "expected", "mean"),
    [
        ({}, (0.8, 0.9, 1), ("PASS",), 0.9),
        ({}, (0.2, 0.9, 1), ("REVIEW", "panel_disagreement"), 0.9),
        ({"aggregation": "conservative"}, (0.2, 0.9, 1), ("REVIEW", "panel_disagreement"), 0.2),
        ({"min_agreement": 0.6}, (0.2, 0.9, 1), ("PASS",), 0.9),
        ({"min_agreement": 0.6, "aggregation": "conservative"}, (0.2, 0.9, 1), FAILS, 0.2),
        ({"min_agreement": 0.6, "aggregation": "optimistic"}, (0.2, 0.1, 1), ("PASS",), 1),
        ({}, (None, 1, 1), ("UNJUDGED", "judge_reply_malformed"), 1),
        ({"min_agreement": 0.6}, (None, 1, 1), ("PASS",), 1),
        ({"min_agreement": 0}, (None, None, 1), ("UNJUDGED", "judge_reply_malformed"), 1),
        ({"aggregation": "optimistic"}, (None, None, None), ("UNJUDGED", "judge_reply_malformed"), None),
    ],
)
def test_panel_votes_are_aggregated_by_policy(harness, options, sample_scores, expected, mean):
    by_model = dict(zip((NOVA, LITE, OTHER), sample_scores, strict=True))

    def respond(body):
        score = by_model[f"bedrock:{body['modelId']}"]
        return Error("ModelErrorException") if score is None else make_scores(body, score)

    harness.bedrock.respond = respond
    decision = harness.use_policy({"judge": {"panel": list(by_model), **options}}).evaluate_trace()
    assert (get_outcome(decision), decision["judge_result"]["mean_faithfulness"]) == (expected, mean)
    assert [vote["model"] for vote in decision["judge_result"]["panel"]] == list(by_model)


def test_local_member_of_mixed_panel_abstains_without_context(harness):
    harness.use_policy({"judge": {"panel": [NOVA, "openai:qwen", "local"]}})
    assert get_outcome(harness.evaluate_trace(retrieval_snapshots=[], tool_call_traces=[])) == ("PASS",)
    assert (len(harness.bedrock.requests), len(harness.openai.requests)) == (3, 3)
