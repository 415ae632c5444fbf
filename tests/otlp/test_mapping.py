"""Synthetic spans, for cases that the captures do not cover."""

import json

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.support.otlp import (
    build_trace,
    build_traces,
    make_chat_attributes,
    make_export_request,
    make_message,
    make_span,
)

ANSWER = "You have 30 days to ask for it."
QUESTION = "How long do I have?"
CONTEXT = "Refunds are accepted for 30 days."
ERROR = Status(code=Status.STATUS_CODE_ERROR)
REMOTE_PARENT = 0x300


def build_outcomes(*spans, **options):
    return build_traces(make_export_request(*spans, **options))


def make_retrieval_attributes(documents):
    attributes = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": QUESTION}
    return attributes | ({} if documents is None else {"gen_ai.retrieval.documents": json.dumps(documents)})


def make_tool_attributes(name, arguments, result):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
        "gen_ai.tool.call.result": json.dumps(result),
    }


def list_context(trace):
    return [
        chunk["content"]
        for snapshot in trace["retrieval_snapshots"]
        for chunk in snapshot["chunks"]
        if chunk["content"]
    ]


BARE = {key: value for key, value in make_chat_attributes().items() if not key.endswith("messages")}
PROMPT = [make_message("system", CONTEXT), make_message("user", QUESTION)]
FORMS = {
    "structured": (
        BARE | {"gen_ai.input.messages": PROMPT, "gen_ai.output.messages": [make_message("assistant", ANSWER)]},
        [],
    ),
    "instructions apart": (make_chat_attributes() | {"gen_ai.system_instructions": json.dumps(PROMPT[0]["parts"])}, []),
    "details event": (BARE, [("gen_ai.client.inference.operation.details", make_chat_attributes(prompt=PROMPT))]),
    "message events": (
        BARE,
        [
            ("gen_ai.system.message", {"content": CONTEXT}),
            ("gen_ai.user.message", {"content": json.dumps([{"text": QUESTION}])}),
            ("gen_ai.choice", {"message": json.dumps([{"text": ANSWER}])}),
        ],
    ),
    "content events": (
        BARE,
        [
            (
                "gen_ai.content.prompt",
                {"gen_ai.prompt": json.dumps([{"role": "system", "content": CONTEXT}, make_message("user", QUESTION)])},
            ),
            ("gen_ai.content.completion", {"gen_ai.completion": ANSWER}),
        ],
    ),
    "older names": (
        {
            "gen_ai.system": "openai",
            "gen_ai.request.model": "m1",
            "gen_ai.usage.prompt_tokens": 10,
            "gen_ai.usage.completion_tokens": "5",
            "gen_ai.prompt.0.role": "system",
            "gen_ai.prompt.0.content": CONTEXT,
            "gen_ai.prompt.1.role": "user",
            "gen_ai.prompt.1.content": QUESTION,
            "gen_ai.completion.0.content": ANSWER,
        },
        [],
    ),
    "Semantic Kernel": (
        BARE | {"gen_ai.operation.name": "chat.completions", "gen_ai.system": "openai"},
        [
            ("gen_ai.system.message", {"gen_ai.event.content": json.dumps({"content": CONTEXT})}),
            ("gen_ai.user.message", {"gen_ai.event.content": json.dumps({"content": QUESTION})}),
            ("gen_ai.choice", {"gen_ai.event.content": json.dumps({"message": {"content": ANSWER}})}),
        ],
    ),
    "OpenInference": (
        {
            "openinference.span.kind": "LLM",
            "llm.model_name": "m1",
            "llm.token_count.prompt": 10,
            "llm.token_count.completion": 5,
            "llm.input_messages.0.message.role": "system",
            "llm.input_messages.0.message.content": CONTEXT,
            "llm.input_messages.1.message.role": "user",
            "llm.input_messages.1.message.contents.0.message_content.text": QUESTION,
            "llm.output_messages.0.message.content": ANSWER,
        },
        [],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_all_message_formats_yield_same_trace(form):
    attributes, events = FORMS[form]
    other_spans = make_span(1), make_span(2, make_retrieval_attributes([{"id": "c1"}]))
    trace = build_trace(*other_spans, make_span(3, attributes, events=events))
    assert trace == build_trace(*other_spans, make_span(3, make_chat_attributes(prompt=PROMPT)))
    assert (trace["user_input"], trace["final_response"], list_context(trace)) == (QUESTION, ANSWER, [CONTEXT])


@pytest.mark.parametrize(
    ("recorded", "trusted"),
    [
        ([0.9, 0.4], True),
        ([0.9, None, 0.4], True),
        ([0.1, 0.4], False),
        ([0.2], False),
        ([0.3, 0.3], False),
        ([7.5, 0.4], False),
        ([0.5, -0.76], False),
        ([None, None], False),
    ],
)
def test_score_that_may_be_distance_is_unknown(recorded, trusted):
    documents = [{"content": CONTEXT, "score": score} for score in recorded]
    (snapshot,) = build_trace(
        make_span(1), make_span(2, make_retrieval_attributes(documents)), make_span(3, make_chat_attributes())
    )["retrieval_snapshots"]
    assert [chunk["score"] for chunk in snapshot["chunks"]] == (recorded if trusted else [None] * len(recorded))


def test_empty_retrieval_differs_from_unrecorded_retrieval():
    empty, unrecorded = (
        build_trace(
            make_span(1),
            make_span(2, make_retrieval_attributes(value)),
            make_span(3, make_chat_attributes(prompt=PROMPT)),
        )
        for value in ([], None)
    )
    assert [value["chunks"] for value in empty["retrieval_snapshots"]] == [[]]
    assert list_context(unrecorded) == [CONTEXT]


def test_retrieval_with_dropped_attributes_adds_prompt_context():
    rest = {"retrieval.documents.69.document.content": "The last of seventy."}
    trace = build_trace(
        make_span(1), make_span(2, rest, dropped_attributes_count=14), make_span(3, make_chat_attributes(prompt=PROMPT))
    )
    assert CONTEXT in list_context(trace)
    assert trace["metadata"]["otel.dropped_attributes"] == "14"


def test_instruction_without_retrieval_is_not_context():
    assert (
        build_trace(
            make_span(
                1, make_chat_attributes(prompt=[make_message("system", "Be kind."), make_message("user", QUESTION)])
            )
        )["retrieval_snapshots"]
        == []
    )


def test_answer_in_later_prompt_or_earlier_turn_is_not_context():
    root = {"openinference.span.kind": "CHAIN", "input.value": QUESTION, "output.value": ANSWER}
    writing = make_chat_attributes(prompt=[PROMPT[0], make_message("assistant", ANSWER), PROMPT[1]])
    checking = make_chat_attributes("safe", [make_message("user", f"Is this safe? {ANSWER}")])
    trace = build_trace(
        make_span(1, root), make_span(2, make_retrieval_attributes(None)), make_span(3, writing), make_span(4, checking)
    )
    assert (trace["final_response"], list_context(trace)) == (ANSWER, [CONTEXT])
    assert trace["tokens_used"] == {"input_tokens": 20, "output_tokens": 10}


def test_draft_is_not_context_for_its_revision():
    draft = "You have ninety days to ask for it."
    revising = make_chat_attributes(prompt=[PROMPT[0], make_message("user", f"Improve this: {draft}")])
    trace = build_trace(
        make_span(1),
        make_span(2, make_retrieval_attributes(None)),
        make_span(3, make_chat_attributes(draft, PROMPT)),
        make_span(4, revising),
    )
    assert list_context(trace) == [CONTEXT, "Improve this: [earlier model output]"]


def test_tool_output_that_echoes_answer_is_removed():
    root = {"openinference.span.kind": "AGENT", "input.value": QUESTION, "output.value": ANSWER}
    looked_up, echoed = (
        make_tool_attributes("faq", {"q": "refund"}, ANSWER),
        make_tool_attributes("final_answer", {"answer": ANSWER}, ANSWER),
    )
    trace = build_trace(
        make_span(1, root),
        make_span(2, looked_up),
        make_span(3, make_chat_attributes("Calling it.")),
        make_span(4, echoed),
    )
    assert [call["output"] for call in trace["tool_call_traces"]] == [ANSWER, None]


def test_tool_call_without_span_is_read_from_messages():
    request_message = {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "1", "name": "faq", "arguments": '{"q": 1}'}],
    }
    result_message = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": CONTEXT}]}
    trace = build_trace(make_span(1, make_chat_attributes(prompt=[PROMPT[1], request_message, result_message])))
    assert trace["tool_call_traces"] == [
        {"name": "faq", "input": {"q": 1}, "output": CONTEXT, "latency_ms": 0, "timed_out": False}
    ]


@pytest.mark.parametrize(
    ("error_type", "message", "timed_out"),
    [("httpx.ReadTimeout", "", True), ("", "deadline exceeded", True), ("ValueError", "timeout must be > 0", False)],
)
def test_timeout_is_distinguished_from_other_errors(error_type, message, timed_out):
    failed = Status(code=Status.STATUS_CODE_ERROR, message=message)
    trace = build_trace(
        make_span(1),
        make_span(2, make_tool_attributes("t", 1, 2) | {"error.type": error_type}, status=failed),
        make_span(3, make_chat_attributes()),
    )
    assert trace["tool_call_traces"][0]["timed_out"] is timed_out
    assert [step["status"] for step in trace["execution_steps"]] == ["FAILURE", "SUCCESS"]


def test_call_reported_by_two_instrumentations_counts_once():
    assert (
        build_trace(make_span(1), make_span(2, make_chat_attributes()), make_span(3, make_chat_attributes(), parent=2))[
            "tokens_used"
        ]["input_tokens"]
        == 10
    )


@pytest.mark.parametrize(("operation", "input_tokens"), [("converse", 20), ("invoke_agent", 10)])
def test_custom_operation_is_model_call_unless_agent(operation, input_tokens):
    trace = build_trace(
        make_span(1),
        make_span(2, make_chat_attributes() | {"gen_ai.operation.name": operation}),
        make_span(3, make_chat_attributes()),
    )
    assert trace["tokens_used"]["input_tokens"] == input_tokens


def test_json_answer_is_preserved():
    answer = '[{"type": "refund", "days": 30}]'
    attributes = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": answer}
    assert build_trace(make_span(1, attributes))["final_response"] == answer


def test_labels_are_read_from_any_span():
    root = {
        "streamproc.run_group_id": "g1",
        "streamproc.prompt_version": "v7",
        "streamproc.team": "a",
        "session.id": "s",
    }
    trace = build_trace(make_span(1, root), make_span(2, make_chat_attributes()))
    assert (trace["run_group_id"], trace["prompt_version"]) == ("g1", "v7")
    assert trace["metadata"] == {"service.name": "shop", "session.id": "s", "team": "a"}
    assert (trace["timestamp"], trace["total_latency_ms"]) == ("2026-08-04T10:00:00.000Z", 1000)


@pytest.mark.parametrize("attributes", [BARE, make_chat_attributes() | {"gen_ai.output.messages": "[]"}])
def test_failed_call_is_error_with_or_without_content(attributes):
    trace = build_trace(make_span(1, attributes | {"error.type": "Throttling"}, status=ERROR))
    assert (trace["final_response"], trace["error"]["type"]) == ("", "Throttling")


def test_unjudged_trace_has_reason_and_advice():
    masked = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "__REDACTED__"}
    tool_request = json.dumps([{"role": "assistant", "parts": [{"type": "tool_call", "name": "faq"}]}])
    for span, reason, advice in [
        (make_span(1, masked), "content_missing", "content capture"),
        (make_span(1, BARE | {"rpc.system": "aws-api"}), "content_missing", "/v1/logs"),
        (make_span(1, make_chat_attributes() | {"gen_ai.output.messages": "[]"}), "content_missing", "no output"),
        (make_span(1, {"gen_ai.operation.name": "invoke_agent"}), "content_missing", "no model span"),
        (make_span(1, BARE | {"gen_ai.output.messages": tool_request}), "response_unknown", "requests a tool"),
        (make_span(2, make_chat_attributes()), "response_unknown", "root span"),
        (make_span(1, BARE | {"gen_ai.output.messages": tool_request[:30]}), "truncated", "LENGTH_LIMIT"),
        (make_span(1, BARE, dropped_attributes_count=2), "truncated", "COUNT_LIMIT"),
    ]:
        trace = build_trace(span)
        assert trace["unjudged_reason"] == reason
        assert advice in trace["metadata"]["otel.advice"]


def test_entry_span_replaces_missing_root():
    entry = make_span(2, flags=REMOTE_PARENT, end_ms=510)
    assert build_trace(entry, make_span(3, make_chat_attributes(), parent=2))["total_latency_ms"] == 500
    assert (
        build_trace(entry, make_span(3, make_chat_attributes(), parent=2), make_span(99, make_chat_attributes()))[
            "unjudged_reason"
        ]
        == "response_unknown"
    )


def test_non_llm_and_streamproc_traces_are_omitted():
    assert build_outcomes(make_span(1, {"http.route": "/"}), make_span(2, {"db.system": "postgresql"})) == []
    assert build_outcomes(make_span(1, {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "e"})) == []
    assert build_outcomes(make_span(1, make_chat_attributes()), service="prod-streamproc-judge") == []


def test_deeply_nested_tool_output_remains_string():
    deep = "[" * 500 + "]" * 500
    trace = build_trace(
        make_span(1),
        make_span(2, make_tool_attributes("t", 1, 2) | {"gen_ai.tool.call.result": deep}),
        make_span(3, make_chat_attributes()),
    )
    assert trace["tool_call_traces"][0]["output"] == deep


def test_deeply_nested_tool_schema_is_omitted():
    definitions = '[{"name": "find", "parameters": {"enum": ' + "[" * 500 + "]" * 500 + "}}]"
    trace = build_trace(make_span(1, make_chat_attributes() | {"gen_ai.tool.definitions": definitions}))
    assert trace["tools"] == [{"name": "find", "parameters": None}]


def test_application_is_answering_service_unless_stated():
    gateway = make_export_request(make_span(1), service="gateway")
    (trace,) = build_traces(gateway, make_export_request(make_span(2, make_chat_attributes()), service="support"))
    assert trace["application"] == "support"
    stated = build_trace(make_span(1, {"streamproc.application": "billing"}), make_span(2, make_chat_attributes()))
    assert stated["application"] == "billing"


def test_spans_include_those_unrelated_to_llm():
    trace = build_trace(make_span(1), make_span(2, {"db.system": "postgresql"}), make_span(3, make_chat_attributes()))
    assert [
        (span["kind"], span["start_ms"], span["duration_ms"], span.get("input_tokens")) for span in trace["spans"]
    ] == [
        ("other", 0, 1000, None),
        ("other", 10, 5, None),
        ("model", 20, 5, 10),
    ]
