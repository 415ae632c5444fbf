"""Each recorded run, as a trace and through `streamproc evaluate`."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from streamproc.otlp.files import SpanFiles
from tests.support.bedrock_stub import get_prompt
from tests.support.recordings import EXPECTED, NO_LATENCY_LIMITS, RUNS, get_outcome, list_spans


def build_trace(run, **replaced_requests):
    files = SpanFiles()
    for request in (run.read_requests() | replaced_requests).values():
        files.add_file(request)
    (trace,) = files.build_traces()
    return json.loads(trace)


def get_expected_error(run, call):
    """The OpenAI Agents SDK replaces the text of an error that it reports to the model."""
    is_redacted = (run.framework, run.scenario) == ("openai-agents", "tool_error")
    return "Tool execution failed" if is_redacted else call["error"]


def parse_response(run, text):
    return json.loads(text) if isinstance(run.expected["answer"], dict) else text


@pytest.mark.parametrize("run", RUNS, ids=str)
def test_trace_matches_script(run):
    trace, expected = build_trace(run), run.expected

    assert (trace["application"], trace["prompt_version"]) == ("support", "v1")
    assert trace["model_version"] == (run.get_if_exported("model") or "unknown")
    assert trace.get("session_id") == run.get_if_exported("session_id")
    assert trace["tokens_used"] == {f"{name}_tokens": count for name, count in expected["tokens"].items()}
    assert bool(trace.get("error")) == run.is_failed
    assert trace.get("unjudged_reason") == run.unjudged_reason
    assert trace.get("user_input") == (run.get_if_exported("question") if run.is_failed else expected["question"])
    if run.unjudged_reason != "response_unknown":
        assert parse_response(run, trace["final_response"]) == ("" if run.is_failed else expected["answer"] or "")


@pytest.mark.parametrize("run", RUNS, ids=str)
def test_tool_calls_match_script(run):
    calls, expected_calls = build_trace(run)["tool_call_traces"], run.expected["tools"]
    if run.scenario == "step_limit":  # frameworks count steps differently
        assert len(calls) in (2, 3)
        expected_calls = expected_calls * len(calls)
    if (run.framework, run.scenario) == ("boto3", "tool_crash"):  # no span or result shows that the call was made
        expected_calls = []

    # Semantic Kernel prefixes the name of the plugin.
    assert [(call["name"].removeprefix("shop-"), call["input"]) for call in calls] == [
        (call["name"], call["input"]) for call in expected_calls
    ]
    for call, expected in zip(calls, expected_calls, strict=True):
        if "error" in expected:
            assert get_expected_error(run, expected) in call["error"]
        else:
            assert not call.get("error")
            assert run.is_failed or expected["input"]["order_id"] in json.dumps(call["output"])


@pytest.mark.parametrize("run", [run for run in RUNS if run.expected["cause"]], ids=str)
def test_run_error_names_the_cause(run):
    error = build_trace(run)["error"]

    assert run.expected["cause"] in f"{error['type']}: {error['message']}"


@pytest.mark.parametrize("run", [run for run in RUNS if run.unjudged_reason == "response_unknown"], ids=str)
def test_output_value_on_the_root_span_establishes_the_response(run):
    request = ExportTraceServiceRequest.FromString(run.read_requests()["traces"])
    (root,) = (span for span in list_spans(request) if not span.parent_span_id)
    root.attributes.add(key="output.value", value={"string_value": run.expected["answer"]})

    trace = build_trace(run, traces=request.SerializeToString())

    assert (trace["user_input"], trace["final_response"]) == (run.expected["question"], run.expected["answer"])
    assert "unjudged_reason" not in trace


@pytest.mark.parametrize("framework", EXPECTED)
def test_evaluate_decides_each_run_from_its_evidence(framework, cli, stub):
    runs = [run for run in RUNS if run.framework == framework]

    result = cli("evaluate", *(path for run in runs for path in run.paths), env=NO_LATENCY_LIMITS, check=False)

    decisions = map(json.loads, result.stdout.splitlines())
    assert {decision["trace_id"]: get_outcome(decision) for decision in decisions} == {
        run.trace_id: run.expected_outcome for run in runs
    }
    prompts = {(prompt := json.loads(get_prompt(request)))["question"]: prompt for request in stub.requests}
    for run in runs:
        if run.expected_outcome == ("PASS",):
            check_judge_input(run, prompts.pop(run.expected["question"]))
    assert prompts == {}


def check_judge_input(run, prompt):
    expected, conversation = run.expected, prompt.get("conversation", [])
    assert parse_response(run, prompt["response"]) == expected["answer"], run
    assert expected["system"] in prompt["system prompt"], run
    history = [{message["role"]: message["content"]} for message in expected["history"]]
    assert [turn for turn in conversation if "tool" not in turn][: len(history)] == history, run
    assert "SAFE" not in json.dumps(prompt), run
    evidence = [*prompt.get("context", []), *(turn["tool"] for turn in conversation if "tool" in turn)]
    assert expected["answer"] not in evidence, run
    for call in expected["tools"]:
        result = get_expected_error(run, call) if "error" in call else "returned"
        texts = call["name"], call["input"]["order_id"], result
        assert sum(all(text in entry for text in texts) for entry in evidence) == 1, run
    if history:  # the previous turn's tool result
        assert any("get_order" in entry and "shipped" in entry for entry in evidence), run
