"""What the judge is shown of a conversation and its tool calls."""

import base64
import json
import random

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.evaluation.conversation import Turn
from streamproc.evaluation.judge_input import JudgeInput, build_judge_input
from streamproc.evaluation.readable_text import format_value
from tests.support.bedrock_stub import get_prompt
from tests.support.judge_harness import get_outcome, make_sample, make_tool_calls
from tests.support.loopback_server import Response
from tests.support.openai_stub import make_scores
from tests.support.traces import make_trace

BINARY = random.Random(1).randbytes(600)
BASE64 = base64.b64encode(BINARY).decode()


def make_message(role, content):
    return {"role": role, "content": content}


def make_tool_messages(name, result):
    request = {"id": "c", "type": "function", "function": {"name": name, "arguments": '{"order": 1}'}}
    return [{"role": "assistant", "tool_calls": [request]}, {"role": "tool", "tool_call_id": "c", "content": result}]


def make_conversation(text="A-1"):
    return {
        "retrieval_snapshots": [],
        "final_response": "Refunded.",
        "tools": [{"name": "refund", "description": f"Refunds {text}", "parameters": {"title": text}}],
        "messages": [
            make_message("system", f"Confirm {text} first."),
            make_message(
                "user", [{"type": "text", "text": f"Where is {text}"}, {"type": "image_url", "image_url": {}}]
            ),
            *make_tool_messages("lookup", f"lost {text}"),
            make_message("assistant", f"<think>Hm.</think>Refund {text} now?"),
            make_message("user", "Yes, do that"),
            *make_tool_messages("refund", "Try later."),
            make_message("assistant", "Refunded."),
        ],
        "tool_call_traces": [
            *make_tool_calls(f"lost {text}", input={"order": 1}),
            *make_tool_calls(None, name="refund", input={"order": 1}, error=f"declined {text}"),
        ],
    }


def test_judge_sees_each_message_and_tool_call_once_in_every_sample(harness):
    harness.evaluate_trace(**make_conversation())
    (prompt,) = set(map(get_prompt, harness.bedrock.requests))
    assert orjson.loads(prompt) == {
        "system prompt": "Confirm A-1 first.",
        "tools": ['refund: Refunds A-1 Parameters: {"title":"A-1"}'],
        "conversation": [
            {"user": "Where is A-1\n[image]"},
            {"tool": 'Tool lookup({"order":1}) returned: lost A-1'},
            {"assistant": "Refund A-1 now?"},
        ],
        "context": ['Tool refund({"order":1}) failed: declined A-1; its output: Try later.'],
        "question": "Yes, do that",
        "response": "Refunded.",
    }


def test_conversation_fields_are_redacted(harness):
    decision = harness.evaluate_trace(**make_conversation("ada@example.com"))
    assert "ada@" not in str([harness.bedrock.requests, decision])
    assert get_prompt(harness.bedrock.requests[0]).count("[EMAIL_1]") == 7


def test_evidence_excludes_assistant_turns():
    judge_input = build_judge_input(make_trace(**make_conversation()), str)
    assert judge_input.assistant_turns == ["Refund A-1 now?"]
    assert judge_input.evidence[2:] == ["Confirm A-1 first.", "Yes, do that", "Where is A-1\n[image]"]
    assert [source.partition("(")[0] for source in judge_input.sources] == ["Tool refund", "Tool lookup"]


def test_repeated_call_with_new_result_stays_in_latest_turn():
    messages = [make_message("user", "Status?"), *make_tool_messages("lookup", "sent"), make_message("user", "Now?")]
    calls = make_tool_calls("lost", input={"order": 1})
    judge_input = build_judge_input(make_trace(messages=messages, tool_call_traces=calls), str)
    assert (judge_input.context[-1][-4:], judge_input.history[-1].text[-4:]) == ("lost", "sent")


def test_oldest_history_is_truncated_first():
    history = [Turn("user", f"Turn {number}. " + "word " * 50) for number in range(100)]
    original = JudgeInput({"system prompt": "rule " * 400, "response": "Yes."}, ["fact " * 400], history=history)
    truncated = original.truncate_to_tokens(2000)
    assert (truncated.texts, truncated.context) == (original.texts, original.context)
    assert truncated.truncated_fields == {"conversation"}
    assert truncated.history[0].text.endswith("[cut]")
    assert truncated.history[-8:] == history[-8:]


TEXTS = st.builds(lambda text, count: text * count, st.text(min_size=1, max_size=8), st.integers(1, 1000))


@given(
    TEXTS, st.lists(TEXTS, max_size=9), st.lists(TEXTS, max_size=9), st.lists(TEXTS, max_size=9), st.integers(256, 3000)
)
def test_truncated_conversation_fits_limit(text, context, turns, tools, max_tokens):
    history = [Turn("assistant", turn) for turn in turns]
    judge_input = JudgeInput({"system prompt": text, "response": text}, context, history=history, tools=tools)
    assert judge_input.truncate_to_tokens(max_tokens).token_count <= max_tokens + 2


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (f"![a](data:image/png;base64,{BASE64}) b", "![a]([binary: image/png]) b"),
        ({"data": BASE64}, '{"data":"[binary]"}'),
        (f"File:\n{base64.encodebytes(BINARY[:570]).decode()}End", "File:\n[binary]End"),
        (repr(b"\x89PNG" + bytes(range(128, 256)) * 3), "[binary]"),
        ({"type": "Buffer", "data": list(BINARY)}, "{[binary]}"),
        ("ACGT" * 100, "ACGT" * 100),
        (json.dumps({"a": "渡😀\x01"}), '{"a": "渡😀\\u0001"}'),
        ({"text": json.dumps(["é"])}, '{"text":"[\\"é\\"]"}'),
        ("Write \\u00e9 in JSON.", "Write \\u00e9 in JSON."),
    ],
)
def test_format_value_replaces_binary_content_and_escapes(value, expected):
    assert format_value(value) == expected


@pytest.mark.parametrize(
    ("criteria", "reference", "expected"),
    [
        (None, None, ["faithfulness", "completeness"]),
        (None, "30 days.", ["faithfulness", "completeness", "correctness"]),
        (["safety", "tool_use", "correctness"], None, ["tool_use", "safety"]),
        (["instruction_following", "goal_progress"], "30 days.", ["instruction_following", "goal_progress"]),
    ],
)
def test_criteria_are_scored_in_one_call(harness, criteria, reference, expected):
    harness.use_policy({"judge": {"criteria": criteria, "samples": 1}})
    result = harness.evaluate_trace(reference=reference)["judge_result"]
    assert {key: value for key, value in result.items() if key.startswith("mean_")} == {
        f"mean_{name}": 0.9 for name in expected
    }
    assert len(harness.bedrock.requests) == 1


def test_incorrect_response_fails_given_reference(harness):
    decision = harness.evaluate_trace(*[make_sample(correctness=0.1)] * 3, reference="60 days.")
    assert get_outcome(decision) == ("FAIL", "below_threshold:correctness")


@pytest.mark.parametrize("content", [None, "<think>Still checking"])
def test_reasoning_judge_gets_higher_output_limit(harness, content):
    def respond(body):
        if body["max_tokens"] > 6000:
            return make_scores(body)
        usage = {"prompt_tokens": 1, "completion_tokens": body["max_tokens"]}
        return Response(
            200, {"choices": [{"message": {"content": content}, "finish_reason": "length"}], "usage": usage}
        )

    harness.openai.respond = respond
    assert get_outcome(harness.use_policy({"judge": {"model": "openai:m"}}).evaluate_trace()) == ("PASS",)
    assert [body["max_tokens"] for body in harness.openai.requests] == [512, 4096, 16_384, 16_384, 16_384]


@pytest.mark.parametrize(
    ("output", "content", "entry_count"),
    [
        ("cancelled", '"cancelled"', 1),
        ({"paid": True, "note": None, "total": -5}, "{'total': -5, 'paid': True, 'note': None}", 1),
        ({"total": -5}, "{'total': 5}", 2),
    ],
)
def test_tool_result_in_another_encoding_is_deduplicated(harness, output, content, entry_count):
    request = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
    harness.evaluate_trace(
        retrieval_snapshots=[],
        messages=[
            {"role": "assistant", "tool_calls": [request]},
            {"role": "tool", "tool_call_id": "c1", "content": content},
        ],
        tool_call_traces=[{"name": "lookup", "input": {}, "output": output, "latency_ms": 1, "timed_out": False}],
    )
    assert len(orjson.loads(get_prompt(harness.bedrock.requests[0]))["context"]) == entry_count
