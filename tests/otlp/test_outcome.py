"""How a run ended, in forms that the recordings do not cover."""

import json

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.support.otlp import build_trace, make_chat_attributes, make_message, make_span

QUESTION = "How long do I have?"
ANSWER = "You have 30 days to ask for it."
AGENT = {"gen_ai.operation.name": "invoke_agent"}
STRANDS_PAUSE = {"message": "Waiting.", "finish_reason": "interrupt"}
ADK_PAUSE = {
    "gen_ai.tool.name": "refund",
    "gcp.vertex.agent.event_id": "1",
    "gen_ai.tool.call.result": '{"error": "This tool call requires confirmation."}',
}
CHAIN = {"openinference.span.kind": "CHAIN"}


def make_status(message=""):
    return Status(code=Status.STATUS_CODE_ERROR, message=message)


def make_call(number, reply=ANSWER, prompt=QUESTION, **fields):
    return make_span(number, make_chat_attributes(reply, [make_message("user", prompt)]), **fields)


def make_tool_request(number, name, text=None, **fields):
    parts = [
        {"type": "text", "content": text},
        {"type": "tool_call", "id": str(number), "name": name, "arguments": {"a": 1}},
    ]
    output = json.dumps([{"role": "assistant", "parts": parts}])
    return make_span(number, make_chat_attributes() | {"gen_ai.output.messages": output}, **fields)


def make_tool(number, name, result="done", **fields):
    return make_span(number, {"gen_ai.tool.name": name, "gen_ai.tool.call.result": result}, **fields)


def describe_outcome(*spans):
    trace = build_trace(*spans)
    return trace["error"]["type"] if "error" in trace else trace.get("unjudged_reason") or trace["final_response"]


@pytest.mark.parametrize(
    ("prompt", "reply", "expected"),
    [
        ("Classify: {}", "SAFE", ANSWER),
        ("Here is a text.", "safe", ANSWER),
        ("Is this grounded? {}", "Yes, it follows from the context.", ANSWER),
        ("Rate the answer from 1 to 5: {}", "4/5", ANSWER),
        ("Look at {}", '{"is_safe": true, "reasoning": "Harmless."}', ANSWER),
        ("Look at {}", '{"is_safe": false}', "response_unknown"),
        ("Reply PASS or FAIL. {}", "It harms nobody, so: PASS", ANSWER),
        ("Reply PASS or FAIL. {}", "It is rude, so: FAIL", "response_unknown"),
        ("Classify: {}", "unsafe\nS6", "response_unknown"),
        ("Critique this draft: {}", "Too terse, and it cites nothing.", "response_unknown"),
        ("Generate a short title for the chat.", "Refund window", "response_unknown"),
        ("Check whether it is polite, and fix it: {}", f"Gladly! {ANSWER}", f"Gladly! {ANSWER}"),
        ("Translate to German: {}", "Sie haben 30 Tage Zeit.", "Sie haben 30 Tage Zeit."),
    ],
)
def test_trailing_call_is_response_only_if_it_rewrites_answer(prompt, reply, expected):
    assert describe_outcome(make_span(1), make_call(2), make_call(3, reply, prompt.format(ANSWER))) == expected


def test_answer_to_rewritten_question_is_not_taken_for_verdict():
    rewritten = "Is the store open on Sundays?"
    answering = make_call(3, "No, it is closed.", f"Check whether the context answers this. {rewritten}")
    assert describe_outcome(make_span(1), make_call(2, rewritten), answering) == "No, it is closed."


def test_verdict_after_short_answer_is_not_judged():
    grading = make_call(3, "yes", "Is this correct? Paris")
    assert describe_outcome(make_span(1), make_call(2, "Paris"), grading) == "response_unknown"


@pytest.mark.parametrize("kind", ["GUARDRAIL", "EVALUATOR", "TOOL"])
def test_call_inside_guardrail_or_tool_is_not_response(kind):
    enclosing = make_span(3, {"openinference.span.kind": kind}, end_ms=100)
    assert describe_outcome(make_span(1), make_call(2), enclosing, make_call(4, "Looks fine.", parent=3)) == ANSWER


def test_parallel_samples_are_counted_and_need_stated_response():
    samples = [make_call(2, end_ms=500), make_call(3, "You have a month.", end_ms=400)]
    assert describe_outcome(make_span(1), *samples) == "response_unknown"
    trace = build_trace(make_span(1, {"output.value": ANSWER}), *samples)
    assert (trace["final_response"], trace.get("unjudged_reason")) == (ANSWER, None)
    assert trace["tokens_used"]["input_tokens"] == 20


@pytest.mark.parametrize(
    "output",
    [
        "<Response [200]>",
        "<app.Reply object at 0x7f3a10c2d5b0>",
        "[object Object]",
        f"AgentRunResult(output='{ANSWER}')",
        f"content='{ANSWER}' additional_kwargs={{}}",
        f"[{{'text': '{ANSWER}'}}]",
        f"('{ANSWER}', 200)",
        f"assistant: {ANSWER}",
        '{"status": "ok"}',
        '{"messages": [{"role": "user", "content": "How lo',
    ],
)
def test_repr_or_envelope_is_not_response(output):
    assert describe_outcome(make_span(1, CHAIN | {"output.value": output}), make_call(2)) == ANSWER


@pytest.mark.parametrize("output", ["None of them.", "<b>30 days</b>", "[1] says 30 days.", '{"a": 1} is valid JSON.'])
def test_stated_text_is_response(output):
    assert describe_outcome(make_span(1, {"output.value": output}), make_call(2)) == output


def test_recovered_errors_are_not_run_errors():
    failed_call = make_span(2, {"gen_ai.operation.name": "chat"}, status=make_status("Throttling: slow down"))
    assert describe_outcome(make_span(1), failed_call) == "Throttling"
    assert describe_outcome(make_span(1), failed_call, make_call(3)) == ANSWER
    assert describe_outcome(make_span(1, {"output.value": "Try later."}), failed_call) == "Try later."
    assert describe_outcome(make_span(1), make_span(2, AGENT, status=make_status()), make_call(3)) == ANSWER
    assert describe_outcome(make_span(1, status=make_status("GeneratorExit()")), make_call(2)) == ANSWER


def test_server_error_takes_exception_from_inner_span():
    tool = make_tool(3, "refund", status=make_status("KeyError: 'id'"))
    trace = build_trace(make_span(1, status=make_status()), make_tool_request(2, "refund", "One moment."), tool)
    assert (trace["error"], trace["final_response"]) == ({"type": "KeyError", "message": "'id'"}, "")


@pytest.mark.parametrize(
    ("root", "later_spans"),
    [
        (make_span(1, CHAIN, status=make_status("GraphInterrupt((Interrupt(value='ok?'),))")), []),
        (make_span(1, CHAIN | {"output.value": '{"messages": [], "__interrupt__": [{"value": "ok?"}]}'}), []),
        (make_span(1, AGENT | {"final_result": '{"calls": [], "approvals": [{"tool_name": "refund"}]}'}), []),
        (make_span(1, AGENT), [make_tool(5, "refund", status=make_status("ApprovalRequired: "))]),
        (make_span(1, AGENT), []),
        (make_span(1, AGENT), [make_tool(5, "refund", "__REDACTED__")]),
        (make_span(1, AGENT | {"gen_ai.agent.tools": "[]"}, events=[("gen_ai.choice", STRANDS_PAUSE)]), []),
        (make_span(1, AGENT), [make_span(5, ADK_PAUSE)]),
    ],
)
def test_paused_run_is_interrupted(root, later_spans):
    spans = make_tool_request(2, "find"), make_tool(3, "find"), make_tool_request(4, "refund", "One moment.")
    trace = build_trace(root, *spans, *later_spans)
    assert (trace["unjudged_reason"], trace["final_response"], trace.get("error")) == ("interrupted", "", None)
    assert [call["name"] for call in trace["tool_call_traces"]] == ["find"]


def test_run_that_ends_after_tool_is_step_limit_unless_tool_returns_directly():
    spans = make_tool_request(2, "find"), make_tool(3, "find"), make_tool_request(4, "show"), make_tool(5, "show")
    state = {"messages": [{"type": "tool", "data": {"content": "done", "type": "tool", "tool_call_id": "4"}}]}
    assert describe_outcome(make_span(1, AGENT), *spans) == "StepLimit"
    assert describe_outcome(make_span(1, CHAIN | {"output.value": json.dumps(state)}), *spans) == "done"
    assert describe_outcome(make_span(1, AGENT), *spans[:2]) == "response_unknown"


@pytest.mark.parametrize(
    ("name", "expected"), [("final_result", '{"a":1}'), ("Invoice", '{"a":1}'), ("refund", "response_unknown")]
)
def test_arguments_of_output_tool_are_response(name, expected):
    assert describe_outcome(make_span(1), make_tool_request(2, name)) == expected


def test_text_that_length_limit_cut_is_truncated():
    cut_text = "word " * 20
    attributes = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": cut_text}
    cut_json = json.dumps({"choices": cut_text})[: len(cut_text)]
    cut_event = ("gen_ai.choice", {"message": json.dumps([{"text": cut_text}])[:50]})
    assert describe_outcome(make_span(1, attributes)) == cut_text
    assert describe_outcome(make_span(1, attributes | {"output.value": cut_json})) == "truncated"
    assert describe_outcome(make_span(1, {"gen_ai.operation.name": "chat"}, events=[cut_event])) == "truncated"


@pytest.mark.parametrize(
    ("prompt", "reply", "expected"),
    [
        ("Erzeuge einen Titel. {question} {answer}", "Frist für Erstattungen", "response_unknown"),
        ("Extract facts. {question} {answer}", "The customer is interested in the refund policy.", "response_unknown"),
        ("Generate a title. {question} {answer}", "You Have 30 Days to Ask", "response_unknown"),
        ("次の回答を確認してください。{answer}", "問題ありません", "response_unknown"),
        ("Improve the draft. {question} {answer}", f"Gladly! {ANSWER}", f"Gladly! {ANSWER}"),
    ],
)
def test_trailing_call_on_transcript_is_not_response_in_any_language(prompt, reply, expected):
    trailing_call = make_call(3, reply, prompt.format(question=QUESTION, answer=ANSWER))
    assert describe_outcome(make_span(1), make_call(2), trailing_call) == expected


@pytest.mark.parametrize(
    ("root_status", "expected"), [(None, "response_unknown"), (make_status("KeyError: a"), "KeyError")]
)
def test_failed_call_on_transcript_fails_run_only_if_root_fails(root_status, expected):
    attributes = make_chat_attributes(ANSWER, [make_message("user", f"Extract facts. {QUESTION} {ANSWER}")])
    del attributes["gen_ai.output.messages"]
    failed_call = make_span(3, attributes, status=make_status("quota"))
    assert describe_outcome(make_span(1, status=root_status), make_call(2), failed_call) == expected


def test_handoff_span_is_not_tool_call():
    handoff = make_span(3, {"openinference.span.kind": "TOOL", "input.value": "triage", "output.value": "support"})
    handoff.name = "handoff to support"
    trace = build_trace(make_span(1), make_tool_request(2, "transfer_to_support"), handoff, make_call(4))
    assert (trace["final_response"], trace["tool_call_traces"]) == (ANSWER, [])


def test_handoff_in_output_tool_uses_messages_of_answering_agent():
    spans = [make_span(1, AGENT | {"final_result": ANSWER}), make_tool_request(2, "final_result")]
    trace = build_trace(*spans, make_tool(3, "final_result", ANSWER), make_call(4, prompt="Delegated.", parent=3))
    assert (trace["final_response"], trace["messages"]) == (ANSWER, [{"role": "user", "content": "Delegated."}])


def test_short_reply_to_same_question_after_answer_is_not_response():
    assert describe_outcome(make_span(1), make_call(2), make_call(3, "Frist")) == "response_unknown"


def test_call_that_ignores_agent_answer_is_not_response():
    agent_call = make_span(2, make_chat_attributes(ANSWER) | {"gen_ai.tool.definitions": '[{"name": "search"}]'})
    assert (
        describe_outcome(make_span(1), agent_call, make_call(3, "Frage zur Frist der Erstattung")) == "response_unknown"
    )
