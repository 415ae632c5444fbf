"""Each provider's message format, converted to OpenAI's."""

import json

import pytest

from streamproc.otlp.messages import parse_messages

EXPECTED_MESSAGES = [
    {
        "role": "assistant",
        "content": "One moment.",
        "tool_calls": [{"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"a":1}'}}],
    },
    {"role": "tool", "content": "no such order", "tool_call_id": "1", "is_error": True},
]
FORMATS = {
    "Anthropic": (
        [
            {"type": "thinking", "thinking": "Hmm."},
            {"type": "text", "text": "One moment."},
            {"type": "tool_use", "id": "1", "name": "find", "input": {"a": 1}},
        ],
        {"type": "tool_result", "tool_use_id": "1", "is_error": True, "content": "no such order"},
    ),
    "Bedrock": (
        [
            {"reasoningContent": {"reasoningText": {"text": "Hmm."}}},
            {"text": "One moment."},
            {"toolUse": {"toolUseId": "1", "name": "find", "input": {"a": 1}}},
        ],
        {"toolResult": {"toolUseId": "1", "status": "error", "content": [{"text": "no such order"}]}},
    ),
    "Gemini": (
        [
            {"text": "Hmm.", "thought": True},
            {"text": "One moment."},
            {"function_call": {"id": "1", "name": "find", "args": {"a": 1}}},
        ],
        {"function_response": {"id": "1", "status": "error", "response": "no such order"}},
    ),
    "Vercel": (
        [
            {"type": "reasoning", "text": "Hmm."},
            {"type": "text", "text": "One moment."},
            {"type": "tool-call", "toolCallId": "1", "toolName": "find", "input": {"a": 1}},
        ],
        {"type": "tool-result", "toolCallId": "1", "output": {"type": "error-text", "value": "no such order"}},
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_provider_format_is_converted_without_reasoning(name):
    parts, result = FORMATS[name]
    messages = [{"role": "assistant", "content": parts}, {"role": "user", "content": [result]}]
    assert parse_messages(json.dumps(messages), "user") == EXPECTED_MESSAGES


@pytest.mark.parametrize(
    "part",
    [
        {"type": "blob", "modality": "image", "content": "QUJD"},
        {"type": "image", "source": {"data": "QUJD"}},
        {"image": {"source": {"bytes": "QUJD"}}},
    ],
)
def test_binary_part_becomes_placeholder(part):
    (message,) = parse_messages([{"role": "user", "content": [{"text": "What is it?"}, part]}], "user")
    assert message["content"] == "What is it?\n[image]"


@pytest.mark.parametrize("text", ["[]", '{"role": "admin", "content": "x"}', '[["user", 1, 2]]', '[{"a": 1}]', '"Hi"'])
def test_json_that_is_no_message_remains_text(text):
    assert parse_messages([{"content": text}], "assistant") == [{"role": "assistant", "content": text}]


def test_nan_and_lone_surrogate_do_not_lose_messages():
    text = json.dumps([{"role": "user", "content": "Hi \ud83d", "weight": float("nan")}])
    assert parse_messages(text, "user") == [{"role": "user", "content": "Hi \ufffd"}]
