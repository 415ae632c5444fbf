import json
import os
import runpy
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from types import SimpleNamespace

import pytest
from cfnlint.api import lint
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from streamproc.analyst import aws_lambda
from streamproc.analyst.tools import STORE_TOOLS
from streamproc.common.errors import StreamprocError
from streamproc.settings.store import StoreSettings
from streamproc.store import StoreUnavailable, open_store
from tests.support.sample_history import make_sample_decisions, populate_store
from tests.support.services import ROOT
from tests.support.traces import make_decision

DEPLOY = ROOT / "deploy" / "analyst"
CALL_ALL_TOOLS_SCRIPT = """
import json, sys
initial_modules = set(sys.modules)
from streamproc.analyst import aws_lambda, tools
operations = set()
import botocore.handlers
botocore.handlers.BUILTIN_HANDLERS.append(("before-call", lambda model, **_: operations.add(model.name)))
required_arguments = {"compare_versions": {"baseline": "v1", "candidate": "v2"}, "get_trace": {"trace_id": "slow"}}
replies = []
for tool in tools.STORE_TOOLS:
    parameters = [{"name": name, "value": value} for name, value in required_arguments.get(tool.name, {}).items()]
    replies.append(aws_lambda.handler({"actionGroup": "a", "function": tool.name, "parameters": parameters}, None))
print(json.dumps([replies, list(operations), [name for name in sys.modules if name not in initial_modules]]))
"""


@pytest.fixture
def use_store(monkeypatch, sample_store_env):
    def select_store(environment):
        monkeypatch.setenv("STREAMPROC_STORE", environment["STREAMPROC_STORE"])
        aws_lambda._get_store.cache_clear()

    select_store(sample_store_env)
    yield select_store
    aws_lambda._get_store.cache_clear()


def invoke_as_agent(function, **arguments):
    event = {"messageVersion": "1.0", "actionGroup": "EvalQueryActions", "function": function}
    event["sessionAttributes"] = {"user": "ana"}
    if arguments:
        event["parameters"] = [{"name": name, "type": "string", "value": value} for name, value in arguments.items()]
    return aws_lambda.handler(event, SimpleNamespace(client_context=None))


def get_state_and_body(reply):
    response = reply["response"]["functionResponse"]
    return response.get("responseState"), response["responseBody"]["TEXT"]["body"]


def invoke_as_gateway(tool, **arguments):
    custom = {"bedrockAgentCoreToolName": f"EvalQueryActions___{tool}"}
    return aws_lambda.handler(arguments, SimpleNamespace(client_context=SimpleNamespace(custom=custom)))


def test_agent_and_gateway_get_equal_results(use_store):
    reply = invoke_as_agent("compare_versions", baseline="v1", candidate="v2", tolerance_points="95")
    state, body = get_state_and_body(reply)

    assert (reply["messageVersion"], reply["sessionAttributes"], state) == ("1.0", {"user": "ana"}, None)
    assert (reply["response"]["actionGroup"], reply["response"]["function"]) == ("EvalQueryActions", "compare_versions")
    assert json.loads(body)["outcome"] == "GO"
    assert json.loads(body) == invoke_as_gateway("compare_versions", baseline="v1", candidate="v2", tolerance_points=95)
    assert invoke_as_gateway("compare_versions", baseline="v1", candidate="v2")["outcome"] == "NO-GO"


def test_invalid_call_reprompts_but_store_outage_fails(use_store, tmp_path):
    assert get_state_and_body(invoke_as_agent("get_trace")) == ("REPROMPT", "trace_id: is required")
    assert invoke_as_gateway("get_trace") == {"error": "trace_id: is required"}
    with pytest.raises(StreamprocError, match="neither"):
        aws_lambda.handler({"apiPath": "/stats"}, None)

    use_store({"STREAMPROC_STORE": f"sqlite:///{tmp_path}/missing/store.db"})
    assert get_state_and_body(invoke_as_agent("get_pass_rates"))[0] == "FAILURE"
    with pytest.raises(StoreUnavailable):
        invoke_as_gateway("get_pass_rates")


def test_large_result_is_truncated_with_omitted_count(use_store, tmp_path):
    decisions = [make_decision(trace_id=str(n), prompt_version=f'{n}{"é" * 50}""""') for n in range(200)]
    use_store(populate_store(f"sqlite:///{tmp_path}/many.db", decisions))

    reply = invoke_as_agent("get_pass_rates")

    result = json.loads(get_state_and_body(reply)[1])
    assert 15_000 < len(json.dumps(reply)) < 25_000
    assert len(result["rows"]) + result["rows_left_out"] == 200


def iterate_dependencies(names):
    for name in names:
        yield canonicalize_name(name)
        requirements = map(Requirement, requires(name) or [])
        yield from iterate_dependencies(
            requirement.name
            for requirement in requirements
            if not requirement.marker or requirement.marker.evaluate({"extra": ""})
        )


def test_handler_needs_only_listed_packages_and_query_permission(dynamodb, namespace, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", dynamodb)
    url = f"dynamodb://{namespace}decisions"
    try:
        environment = os.environ | populate_store(url, make_sample_decisions())
        output = subprocess.check_output([sys.executable, "-c", CALL_ALL_TOOLS_SCRIPT], env=environment, cwd=ROOT)
    finally:
        open_store(StoreSettings(url=url)).teardown()
    replies, operations, modules = json.loads(output)

    assert [get_state_and_body(reply)[0] for reply in replies] == [None] * len(STORE_TOOLS)
    assert '"pass_rate":{"value":0.9,' in get_state_and_body(replies[0])[1]
    assert operations == ["Query"]
    owners = packages_distributions()
    imported = {canonicalize_name(owner) for name in modules for owner in owners.get(name, [])}
    listed = [line for line in (DEPLOY / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    optional_imports = {"certifi", "backports-zstd"}
    assert imported - optional_imports <= {"streamproc", *iterate_dependencies(listed)}


def test_template_is_current_and_passes_cfn_lint():
    template = (DEPLOY / "template.yaml").read_text()

    assert runpy.run_path(str(DEPLOY / "update_template.py"))["render_template"](template) == template
    assert [template.count(f"Name: {tool.name}") for tool in STORE_TOOLS] == [2] * len(STORE_TOOLS)
    assert lint(template, regions=["us-east-1"]) == []


def test_tools_fit_action_group_limits():
    assert len(STORE_TOOLS) <= 11
    build_agent_function = runpy.run_path(str(DEPLOY / "update_template.py"))["build_agent_function"]
    for tool in STORE_TOOLS:
        parameters = build_agent_function(tool).get("Parameters", {})
        assert len(parameters) <= 5
        assert {"application", *tool.schema["required"]} & tool.schema["properties"].keys() <= parameters.keys()
        for field in tool.schema["properties"].values():
            assert field["type"] in ("string", "number", "integer", "boolean")
            assert field["description"]
