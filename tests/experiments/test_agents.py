"""Real agents, in the recorder's pinned environments, against a scripted model on loopback."""

import json
import os
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from scripts.recorder.environments import APPLICATIONS, ENVIRONMENTS, install_application
from scripts.recorder.frameworks import FRAMEWORKS, build_environment
from scripts.recorder.providers import encode_reply
from scripts.recorder.scenarios import REFUND_ERROR, Reply, make_tool_reply
from scripts.recorder.server import EMPTY_PROTOBUF
from streamproc import insights
from streamproc.otlp.request_steps import read_request_steps
from tests.support.bedrock_stub import get_prompt
from tests.support.loopback_server import LoopbackServer


class ScriptedModel(LoopbackServer):
    """Answers `TOOL ORDER_ID` by calling that tool, and then with text. Also receives the application's spans."""

    def __init__(self):
        super().__init__()
        self.spans = ExportTraceServiceRequest()

    def handle(self, request, send):
        if request.path == "/v1/traces":
            self.spans.MergeFromString(request.body)
            return send(EMPTY_PROTOBUF)
        body = json.loads(request.body)
        tool, order_id = next(message for message in body["messages"] if message["role"] == "user")["content"].split()
        has_result = body["messages"][-1]["role"] == "tool"
        reply = Reply(f"Order {order_id} is handled.") if has_result else make_tool_reply(tool, order_id)
        return send(encode_reply(reply, body, request.path))


def make_case(case_id, tool, order_id):
    expected_calls = [{"name": "get_order", "input": {"order_id": case_id}}]
    return {"case_id": case_id, "user_input": f"{tool} {order_id}", "expected_tool_calls": expected_calls}


@pytest.mark.service
@pytest.mark.parametrize("name", ["pydantic-ai", "langgraph"])
def test_the_spans_of_a_real_agent_become_the_trace(name, judge, commands, write_traces, store, tmp_path):
    install_application(name)
    (site_packages,) = (ENVIRONMENTS / name).glob("lib/python*/site-packages")
    search_path = [APPLICATIONS, APPLICATIONS / name, Path(__file__).parent / "targets", site_packages]
    (tmp_path / "policy.yaml").write_text("{judge: {samples: 1}, gates: {max_latency_ms: 200000}}")
    cases = [make_case(f"A-{index}", "get_order", f"A-{index}") for index in range(8)]
    cases += [make_case("tool", "cancel_order", "tool"), make_case("input", "get_order", "B-1")]
    cases += [make_case("crash", "refund_order", "crash")]
    target = f"{name.replace('-', '_')}_target:answer_case"
    with ScriptedModel() as model:
        env = build_environment(FRAMEWORKS[name], model.url) | {"PYTHONPATH": os.pathsep.join(map(str, search_path))}
        arguments = write_traces(cases), "--target", target, "--prompt-version", "v2", "--json"
        runs = json.loads(commands.run("experiment", *arguments, env=env).stdout)["runs"]
    assert {run["case_id"]: run["reasons"] for run in runs if run["status"] != "PASS"} == {
        "tool": ["gate_failed:EXPECTED_TOOL_CALLS"],
        "input": ["gate_failed:EXPECTED_TOOL_CALLS"],
        "crash": ["gate_failed:RUN_ERROR"],
    }
    assert runs[-1]["explanations"][0] == f"RuntimeError: {REFUND_ERROR}"
    prompts = list(map(get_prompt, judge.requests))
    assert len(prompts) == 8
    assert all("Help with orders." in prompt and "shipped" in prompt for prompt in prompts)
    decision = insights.trace_history(store, runs[0]["trace_id"]).current[0]
    assert (decision.model_version, decision.tokens_used.input_tokens) == ("gpt-4o", 200)
    # The application exported the same spans, which a live pipeline must not count.
    exported = read_request_steps(model.spans)
    assert exported.steps == []
    assert exported.omitted_count > len(cases)
