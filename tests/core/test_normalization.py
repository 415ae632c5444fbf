import json

import orjson
import pytest

from streamproc.core.contracts.trace_fields import get_application, get_question
from streamproc.core.reasoning import strip_reasoning
from streamproc.core.validation.record_reader import RecordReader
from streamproc.core.validation.trace_labels import read_trace_labels
from streamproc.core.validation.trace_parser import InvalidTrace, get_ignored_fields, parse_trace
from tests.support.traces import NOW, make_job, make_trace

USER, ASSISTANT = {"role": "user", "content": "When?"}, {"role": "assistant", "content": "At nine."}
TOOL_REQUEST = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": '{"a": 1}'}}]}
MISSHAPEN_FIELDS = [
    ("application", {"name": "shop"}),
    ("session_id", True),
    ("user_id", "u" * 257),
    ("messages", ["hello"]),
    ("messages", 3),
    ("tools", ["search"]),
    ("error", "none"),
    ("error", False),
    ("error", {}),
    ("expected_tool_calls", "search"),
    ("spans", [{"id": 1}]),
    ("unjudged_reason", "other"),
]


def parse_record(record):
    return parse_trace(json.dumps(record).encode(), NOW)[0]


@pytest.mark.parametrize(("name", "value"), MISSHAPEN_FIELDS)
def test_misshapen_optional_field_is_ignored_in_trace_and_job(name, value):
    trace = parse_record(make_trace(trace_id="t", **{name: value}))
    assert (trace, get_ignored_fields(trace)) == (make_trace(trace_id="t"), [name])

    job = make_job() | {"trace": make_trace(**{name: value})}
    assert RecordReader("judge_job.json").read_record(orjson.dumps(job))["trace"] == make_trace()


def test_misshapen_tool_error_is_ignored():
    call = {"name": "f", "latency_ms": 1, "timed_out": False}
    trace = parse_record(make_trace(tool_call_traces=[call | {"error": {"code": 0}}, call | {"error": "down"}]))
    assert trace["tool_call_traces"] == [call, call | {"error": "down"}]
    assert get_ignored_fields(trace) == ["tool_call_traces[].error"]


def test_integer_ids_and_nested_tool_definitions_are_normalized():
    tools = [{"type": "function", "function": {"name": "f"}}, {"type": "web_search"}]
    trace = parse_record(make_trace(session_id=7, user_id=0, tools=tools, spans=[{"span_id": 1, "name": "run"}]))
    assert (trace["session_id"], trace["user_id"], trace["spans"][0]["span_id"]) == ("7", "0", "1")
    assert [tool["name"] for tool in trace["tools"]] == ["f", "web_search"]
    assert not get_ignored_fields(trace)


@pytest.mark.parametrize(
    ("timestamp", "expected"),
    [
        ("2026-08-04 10:00:00.5+00:00", "2026-08-04T10:00:00.5+00:00"),
        ("2026-08-04T10:00:00-0330", "2026-08-04T10:00:00-03:30"),
        ("2026-08-04 10:00:00 +0200", "2026-08-04T10:00:00+02:00"),
        ("2026-08-04 10:00:00+02", "2026-08-04T10:00:00+02:00"),
        ("2026-08-04 10:00:00 UTC", "2026-08-04T10:00:00Z"),
    ],
)
def test_timestamp_is_rewritten_as_rfc_3339(timestamp, expected):
    assert parse_record(make_trace(timestamp=timestamp))["timestamp"] == expected


def test_nan_and_lone_surrogate_are_replaced_idempotently():
    body = json.dumps(make_trace(final_response="😀 \ud83d", extra=[float("nan"), float("-inf")])).encode()
    parsed_trace = parse_trace(body)
    assert (parsed_trace[0]["final_response"], parsed_trace[0]["extra"]) == ("😀 \ufffd", ["NaN", "-Infinity"])
    assert parse_trace(parsed_trace[2]) == parsed_trace
    with pytest.raises(InvalidTrace, match="total_latency_ms must be integer"):
        parse_record(make_trace(total_latency_ms=float("nan")))


def test_chat_log_becomes_trace_with_tool_calls():
    messages = [USER, TOOL_REQUEST, {"role": "tool", "tool_call_id": "c", "content": "nine"}]
    trace = parse_record({"messages": [*messages, ASSISTANT], "metadata": {"attempt": 2}, "trace_id": 5})
    assert (trace["final_response"], trace["messages"], get_question(trace)) == ("At nine.", messages, "When?")
    assert (trace["prompt_version"], trace["model_version"], trace["timestamp"]) == ("unknown", "unknown", NOW)
    assert (trace["trace_id"], trace["metadata"]) == ("5", {"attempt": "2"})
    assert trace["tool_call_traces"] == [
        {"name": "f", "input": {"a": 1}, "output": "nine", "latency_ms": 0, "timed_out": False}
    ]


@pytest.mark.parametrize(
    ("request_block", "result_block"),
    [
        (
            {"type": "tool_use", "id": "c", "name": "f", "input": {}},
            {"type": "tool_result", "tool_use_id": "c", "content": "down", "is_error": True},
        ),
        (
            {"toolUse": {"toolUseId": "c", "name": "f", "input": {}}},
            {"toolResult": {"toolUseId": "c", "content": [{"text": "down"}], "status": "error"}},
        ),
    ],
)
def test_chat_log_with_content_blocks_is_read(request_block, result_block):
    answer = [{"type": "thinking", "thinking": "Ten?"}, {"type": "text", "text": "At nine."}]
    contents = [("assistant", [request_block]), ("user", [result_block]), ("assistant", answer)]
    trace = parse_record({"messages": [USER, *({"role": role, "content": content} for role, content in contents)]})
    assert (get_question(trace), trace["final_response"]) == ("When?", "At nine.")
    assert [(call["name"], call["error"]) for call in trace["tool_call_traces"]] == [("f", "down")]


def test_chat_log_ending_in_tool_call_has_it_as_response():
    assert parse_record({"messages": [USER, TOOL_REQUEST]})["final_response"] == '{"name":"f","arguments":{"a":1}}'


def test_chat_log_without_response_is_invalid_unless_it_has_error():
    assert parse_record({"messages": [USER], "error": {"type": "Timeout"}})["final_response"] == ""
    with pytest.raises(InvalidTrace, match=r"\$.messages must end with an assistant message"):
        parse_record({"messages": [USER]})
    with pytest.raises(InvalidTrace, match=r"\$.messages must be a list of objects"):
        parse_record({"messages": ["When?"]})


def test_application_defaults_to_service_name():
    metadata = {"service.name": "shop"}
    traces = [make_trace(application="desk", metadata=metadata), make_trace(metadata=metadata), make_trace()]
    assert list(map(get_application, traces)) == ["desk", "shop", ""]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b'{"prompt_version": "v2", "model_version": 3}', {"prompt_version": "v2"}),
        (b'{"metadata": {"service.name": "shop"}}', {"application": "shop"}),
        (b'{"application": "a", "prompt_version": "v2", "final_resp', {"application": "a", "prompt_version": "v2"}),
        (b'{"prompt_version": "v2", "extra": {"prompt_version": "v1"', {}),
        (b"[]", {}),
        (None, {}),
    ],
)
def test_read_trace_labels_returns_readable_labels(value, expected):
    assert read_trace_labels(value) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n<think>Ten?</think>\n\nNine.", "Nine."),
        ("<thinking>Ten?</thinking><reasoning>No.</reasoning>Nine.", "Nine."),
        ("[THINK]Ten?[/THINK]Nine.", "Nine."),
        ("Ten?\n</think>\nNine.", "Nine."),
        ("<|channel|>analysis<|message|>Ten?<|end|><|start|>assistant<|channel|>final<|message|>Nine.", "Nine."),
        ("<think>Ten, or", ""),
    ],
)
def test_strip_reasoning_returns_answer(text, expected):
    assert strip_reasoning(text) == expected


@pytest.mark.parametrize(
    "text",
    ["Use <think> and </think> tags.", "<think> is a tag.", "End with </think>\nand stop.", "```\nx\n</think>\n```"],
)
def test_strip_reasoning_keeps_text_that_mentions_tags(text):
    assert strip_reasoning(text) == text


def make_vercel_messages(output):
    call = {"toolCallId": "c", "toolName": "f"}
    return [
        {"role": "assistant", "content": [call | {"type": "tool-call", "input": {"a": 1}}]},
        {"role": "tool", "content": [call | {"type": "tool-result", "output": output}]},
        ASSISTANT,
    ]


GEMINI_MESSAGES = [
    {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {"a": 1}}, "thoughtSignature": "c2ln"}]},
    {"role": "user", "parts": [{"text": None, "function_response": {"name": "f", "response": {"hour": 9}}}]},
    {"role": "model", "parts": [{"text": "Let me think.", "thought": True}, {"text": "At nine."}]},
]


@pytest.mark.parametrize(
    ("messages", "result"),
    [
        (GEMINI_MESSAGES, {"output": '{"hour":9}'}),
        (make_vercel_messages({"type": "json", "value": {"hour": 9}}), {"output": '{"hour":9}'}),
        (make_vercel_messages({"type": "error-text", "value": "closed"}), {"error": "closed"}),
    ],
)
def test_chat_log_in_gemini_or_vercel_format_has_response_and_tool_call(messages, result):
    trace = parse_record({"messages": [USER, *messages]})
    assert (get_question(trace), trace["final_response"]) == ("When?", "At nine.")
    assert trace["tool_call_traces"] == [{"name": "f", "input": {"a": 1}, "latency_ms": 0, "timed_out": False} | result]


def test_chat_log_in_converse_format_keeps_system_prompt_and_tools():
    system_prompt = [{"text": "Be brief."}]
    trace = parse_record(
        {"system": system_prompt, "tools": [{"toolSpec": {"name": "f"}}], "messages": [USER, ASSISTANT]}
    )
    assert trace["messages"] == [{"role": "system", "content": system_prompt}, USER]
    assert trace["tools"] == [{"name": "f"}]
