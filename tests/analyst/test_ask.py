import json
import re
from dataclasses import replace

import pytest

from streamproc.analyst import agent_loop
from streamproc.analyst.tools import STORE_TOOLS
from streamproc.cli.main import main
from tests.support.bedrock_stub import BedrockStub, Error, Stopped, make_tool_use
from tests.support.openai_stub import OpenAIStub, make_tool_call
from tests.support.sample_history import MARKUP, make_markup_decisions, populate_store


class ScriptedBedrock(BedrockStub):
    name = "bedrock:amazon.nova-pro-v1:0"
    make_tool_call = staticmethod(make_tool_use)

    @staticmethod
    def get_tool_results(body):
        blocks = [block for message in body["messages"] for block in message["content"]]
        return [block["toolResult"]["content"][0]["json"] for block in blocks if "toolResult" in block]


class ScriptedOpenAI(OpenAIStub):
    name = "openai:small"
    make_tool_call = staticmethod(make_tool_call)

    @staticmethod
    def get_tool_results(body):
        return [json.loads(message["content"]) for message in body["messages"] if message["role"] == "tool"]


@pytest.fixture(params=[ScriptedBedrock, ScriptedOpenAI])
def model(request, monkeypatch, sample_store_env):
    with request.param() as stub:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", stub.url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{stub.url}/v1")
        monkeypatch.setenv("STREAMPROC_JUDGE", stub.name)
        monkeypatch.setenv("STREAMPROC_STORE", sample_store_env["STREAMPROC_STORE"])
        monkeypatch.setattr(agent_loop, "_RETRY_POLICY", replace(agent_loop._RETRY_POLICY, max_delay_s=0))
        yield stub


only_bedrock = pytest.mark.parametrize("model", [ScriptedBedrock], indirect=True)


@pytest.fixture
def run_ask(capsys):
    def run_command(*arguments, exit_code=0):
        assert main(["ask", *arguments]) == exit_code, capsys.readouterr()
        output = capsys.readouterr()
        return output.err if exit_code else output.out

    return run_command


def test_ask_prints_answer_with_pass_rate_table(model, commands):
    def respond_with_best_version(body):
        best = max(model.get_tool_results(body)[0]["rows"], key=lambda row: row["pass_rate"]["value"])
        return f"<thinking>Easy.</thinking>{best['prompt_version']}, at {best['pass_rate']['value']:.0%}."

    model.enqueue_responses(
        model.make_tool_call("get_pass_rates", {"by": "prompt", "model_version": None, "since": ""})
    )
    model.respond = respond_with_best_version

    output = commands.run("ask", "which prompt version has the highest pass rate?").stdout

    assert output.startswith("v1, at 90%.\n\nFrom get_pass_rates")
    assert re.search(r"v1 +60 +0 +90\.0% \(", output)
    assert re.search(r"v2 +62 +1 +29\.5% \(", output)


def test_ask_json_includes_high_variance_query(model, run_ask):
    model.enqueue_responses(model.make_tool_call("get_high_variance_traces", {}))
    model.respond = lambda body: " and ".join(trace["trace_id"] for trace in model.get_tool_results(body)[0]["traces"])

    document = json.loads(run_ask("--json", "any", "outliers?"))

    assert document["answer"] == "v2-59 and v2-58"
    [query] = document["queries"]
    assert query["tool"] == "get_high_variance_traces"
    assert [trace["stddev"] for trace in query["result"]["traces"]] == [0.2, 0.2]
    assert "any outliers?" in json.dumps(model.requests[0])


def test_transcript_includes_every_store_tool_result(model, run_ask):
    required_arguments = {"compare_versions": {"baseline": "v1", "candidate": "v2"}, "get_trace": {"trace_id": "slow"}}
    model.enqueue_responses(
        [
            tool_call_block
            for tool in STORE_TOOLS
            for tool_call_block in model.make_tool_call(tool.name, required_arguments.get(tool.name, {}), tool.name)
        ],
        "Done.",
    )

    output = run_ask("everything?")

    assert re.findall(r"^From (\w+)", output, re.MULTILINE) == [tool.name for tool in STORE_TOOLS]
    assert not [result for result in model.get_tool_results(model.requests[-1]) if "error" in result]
    for expected_text in ("outcome: NO-GO", "change: -60.0% (", "LATENCY_SLA 1", "flaky"):
        assert expected_text in output


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("erase", {}, "there is no tool 'erase': choose one of get_pass_rates"),
        ("get_pass_rates", {"since": "last week"}, "is not a time such as"),
        ("get_pass_rates", {"promt": "v1"}, "unknown argument 'promt': get_pass_rates takes since"),
        ("list_decisions", {"limit": 1000}, "unknown argument 'limit'"),
        ("list_decisions", {"status": "GOOD"}, "status: should be"),
        ("get_trace", {"trace_id": "none"}, "no decision is stored"),
        ("get_trace", "v1-0", "arguments: should be a JSON object"),
    ],
)
def test_invalid_tool_call_returns_error_to_model(model, run_ask, name, arguments, message):
    model.enqueue_responses(model.make_tool_call(name, arguments), "I do not know.")

    assert "is not based on stored data" in run_ask("well?")
    assert message in model.get_tool_results(model.requests[-1])[0]["error"]


def test_ask_fails_after_max_turns(model, run_ask):
    model.respond = lambda body: model.make_tool_call("get_drift", {}, f"call{len(body['messages'])}")

    assert "returned no answer in 8 turns" in run_ask("well?", exit_code=2)
    assert len(model.requests) == agent_loop.MAX_TURNS
    assert "answer now" in model.get_tool_results(model.requests[-1])[-1]["error"]


def test_tool_calls_beyond_max_queries_are_skipped(model, run_ask):
    model.enqueue_responses(
        [
            tool_call_block
            for number in range(30)
            for tool_call_block in model.make_tool_call("get_drift", {}, f"call{number}")
        ],
        "Done.",
    )

    assert len(json.loads(run_ask("--json", "well?"))["queries"]) == agent_loop.MAX_QUERIES


def test_transcript_escapes_control_characters(model, run_ask, monkeypatch, tmp_path):
    url = f"sqlite:///{tmp_path}/hostile.db"
    monkeypatch.setenv("STREAMPROC_STORE", populate_store(url, make_markup_decisions())["STREAMPROC_STORE"])
    model.enqueue_responses(
        model.make_tool_call("get_trace", {"trace_id": MARKUP}, "a") + model.make_tool_call("get_pass_rates", {}, "b"),
        MARKUP,
    )

    output = run_ask("well?")

    assert model.get_tool_results(model.requests[-1])[0]["response"] == MARKUP
    assert "\\x1b[2J" in output
    assert not {"\x1b", "\u202e"} & set(output)


@only_bedrock
def test_ask_retries_throttling_and_omits_blank_blocks(model, run_ask):
    model.enqueue_responses(
        Error("ThrottlingException"),
        [{"text": "\n"}, *model.make_tool_call("get_drift", {})],
        Stopped("max_tokens", "It"),
    )

    assert run_ask("well?").startswith("It [truncated at the token limit]")


@only_bedrock
@pytest.mark.parametrize(
    ("reply", "call_count", "message"),
    [
        (Error("ServiceUnavailableException"), 4, "ServiceUnavailableException"),
        (Error("AccessDeniedException"), 1, "allow bedrock:InvokeModel"),
        (Error("ValidationException", "This model doesn't support tool use."), 1, "support tool use"),
        ("<thinking>Hm", 1, "returned an empty answer"),
    ],
)
def test_model_error_exits_with_its_cause(model, run_ask, reply, call_count, message):
    model.respond = lambda _: reply

    assert message in run_ask("well?", exit_code=2)
    assert len(model.requests) == call_count


@only_bedrock
def test_invalid_input_fails_before_calling_model(model, run_ask, monkeypatch, tmp_path):
    assert "pass --model" in run_ask("--model", "local", "well?", exit_code=2)
    assert "1 to 4,000 characters" in run_ask(" ", exit_code=2)
    assert "1 to 4,000 characters" in run_ask("x" * 4001, exit_code=2)
    assert "not valid Unicode" in run_ask("caf\udce9", exit_code=2)
    monkeypatch.setenv("STREAMPROC_STORE", f"sqlite:///{tmp_path}/missing/store.db")
    assert "store.db" in run_ask("well?", exit_code=2)
    assert not model.requests
