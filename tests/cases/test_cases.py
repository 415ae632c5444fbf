"""Runs each command of `data/cases.json` against a stub judge, and checks the keys of its `expect`."""

import json
import re
import shlex
from functools import reduce
from pathlib import Path

import pytest

from tests.support.bedrock_stub import get_prompt
from tests.support.openai_stub import OpenAIStub, make_error_response, make_scores

DATA_DIRECTORY = Path(__file__).parent / "data"
CASES = json.loads((DATA_DIRECTORY / "cases.json").read_bytes())


def create_openai_responder(script):
    def respond(body):
        if script.get("refuses_max_tokens") and "max_tokens" in body:
            message = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            return make_error_response(400, message, "unsupported_parameter")
        return script["message"]["content"] if "message" in script else make_scores(body)

    return respond


def list_failures(expected, result, prompts):
    """Return the keys of `expected` that do not hold."""
    decisions = [json.loads(line) for line in result.stdout.splitlines()]
    decision = decisions[0] if decisions else {}

    def get_field(path):
        return reduce(lambda value, key: (value or {}).get(key), path.split("."), decision)

    checks = {
        "exit": lambda code: result.returncode == code,
        "decisions": lambda count: len(decisions) == count,
        "status": lambda statuses: decision.get("overall_status") in statuses,
        "reasons_lack": lambda reasons: decision and not set(reasons) & set(decision["reasons"]),
        "fields": lambda fields: all(get_field(path) == value for path, value in fields.items()),
        "at_least": lambda fields: all((get_field(path) or 0) >= value for path, value in fields.items()),
        "prompt_contains": lambda texts: prompts and all(text in prompts for text in texts),
        "prompt_lacks": lambda texts: prompts and not any(text in prompts for text in texts),
        "output_lacks": lambda texts: not any(text in result.stdout for text in texts),
        "stderr_matches": lambda pattern: re.search(pattern, result.stderr),
        "any_of": lambda alternatives: any(not list_failures(option, result, prompts) for option in alternatives),
    }
    return [key for key, value in expected.items() if not checks[key](value)]


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_command_meets_expectations(case, cli, stub, monkeypatch):
    script = case.get("judge", {})
    if "reply" in script:
        stub.respond = lambda _: script["reply"]
    monkeypatch.chdir(DATA_DIRECTORY)

    with OpenAIStub(respond=create_openai_responder(script)) as openai_stub:
        environment = case.get("env", {}) | {"OPENAI_BASE_URL": openai_stub.base_url}
        result = cli(*shlex.split(case["command"])[1:], env=environment, check=False)

    prompts = [*map(get_prompt, stub.requests), *(body["messages"][-1]["content"] for body in openai_stub.requests)]
    assert not list_failures(case["expect"], result, "\n".join(prompts)), (result.stdout, result.stderr, prompts[:1])
