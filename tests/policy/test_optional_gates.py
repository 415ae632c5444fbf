import sys
import types

import pytest

from tests.support.judge_harness import load_policy, run_gates

FAILED_STEP = [{"step_index": 2, "description": "mail ada@example.com", "status": "FAILURE"}]
TOTAL = {"response_schema": {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}}


def get_failures(gates, **fields):
    results = run_gates(load_policy({"gates": gates}), **fields)["gate_results"]
    return {result["gate_name"]: result["evidence"] for result in results if not result["passed"]}


def test_optional_gates_are_disabled_by_default():
    assert len(run_gates(load_policy({}))["gate_results"]) == 5
    assert get_failures({}, execution_steps=FAILED_STEP) == {}


def test_step_and_input_token_gates_report_evidence():
    assert get_failures({"no_failed_step": True, "max_input_tokens": 500}) == {}
    assert get_failures({"no_failed_step": True, "max_input_tokens": 499}, execution_steps=FAILED_STEP) == {
        "FAILED_STEP": "step 'mail [EMAIL_1]' failed at index 2",
        "INPUT_TOKENS": "the trace took 500 input tokens",
    }


@pytest.mark.parametrize(
    ("response", "evidence"),
    [
        ('{"total": 3}', None),
        ('{"total": "ada@example.com"}', 'at /total: the value is not of type "number"'),
        ("{}", 'at /: "total" is a required property'),
        ("Three.", "the response is not JSON (line 1, column 1)"),
    ],
)
def test_response_schema_gate_reports_evidence(response, evidence):
    assert get_failures(TOTAL, final_response=response).get("RESPONSE_JSON") == evidence


def test_pattern_gates_report_evidence():
    assert get_failures({"required_patterns": [r"\d+ days"], "forbidden_patterns": ["(?i)sorry"]}) == {}
    assert get_failures({"required_patterns": ["days", "Regards"], "forbidden_patterns": ["30"]}) == {
        "REQUIRED_PATTERN": "pattern 'Regards' is missing",
        "FORBIDDEN_PATTERN": "pattern '30' matches at character 9",
    }


def test_pattern_timeout_fails_the_gate():
    failures = get_failures({"forbidden_patterns": ["(a|aa)+$"]}, final_response="a" * 200 + "!")
    assert failures["FORBIDDEN_PATTERN"].endswith("took too long to check")


@pytest.mark.parametrize(
    ("function", "evidence"),
    [
        (lambda trace: trace.clear() is None, None),
        (lambda trace: False, "checks:check returned False"),
        (lambda trace: None, "checks:check returned NoneType"),
        (lambda trace: "it names ada@example.com", "it names [EMAIL_1]"),
        (lambda trace: trace["secret"], "checks:check raised KeyError"),
        (lambda trace: sys.exit(0), "checks:check raised SystemExit"),
    ],
)
def test_function_gate_passes_only_on_true(monkeypatch, function, evidence):
    monkeypatch.setitem(sys.modules, "checks", types.SimpleNamespace(check=function))
    assert get_failures({"functions": {"OWN": "checks:check"}}).get("OWN") == evidence
