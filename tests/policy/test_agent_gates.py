from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.policy.models import InvalidPolicyError
from tests.support.judge_harness import get_outcome, load_policy, make_retrieval, run_gates

DEFAULT_POLICIES = load_policy({})
MATCH_POLICIES = {
    match: load_policy({"gates": {"expected_tool_calls": {"match": match}}})
    for match in ("any_order", "in_order", "subset")
}
CALLS = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([{"x": 1}, {"x": 2}, None])), max_size=4)


def make_call(name, arguments=None, **fields):
    return {"name": name, "input": arguments, "latency_ms": 1, "timed_out": False, **fields}


def get_evidence(gates, **fields):
    results = run_gates(load_policy({"gates": gates}), **fields)["gate_results"]
    return {result["gate_name"]: result["evidence"] for result in results if not result["passed"]}


def test_run_error_fails_without_quoting_message():
    error = {"type": "KeyError", "message": "private"}
    assert get_evidence({}, error=error) == {"RUN_ERROR": "error 'KeyError' ended the run"}


def test_gates_are_listed_only_when_applicable():
    def list_added_gates(**fields):
        return [result["gate_name"] for result in run_gates(DEFAULT_POLICIES, **fields)["gate_results"][5:]]

    assert list_added_gates(error=None, expected_tool_calls=None, tools=[]) == []
    assert list_added_gates(expected_tool_calls=[]) == ["EXPECTED_TOOL_CALLS"]


def test_interrupted_run_is_unjudged_unless_it_failed():
    fields = {"unjudged_reason": "interrupted", "final_response": "", "expected_tool_calls": [{"name": "refund"}]}
    assert get_outcome(run_gates(DEFAULT_POLICIES, **fields)) == ("UNJUDGED", "interrupted")
    assert get_outcome(run_gates(DEFAULT_POLICIES, **fields, error={"type": "E"})) == ("FAIL", "gate_failed:RUN_ERROR")


@given(CALLS, CALLS, st.sampled_from(list(MATCH_POLICIES)))
def test_expected_tool_calls_agrees_with_exhaustive_search(expected, actual, match):
    orders = [actual] if match == "in_order" else permutations(actual, len(expected))
    is_match = (match == "subset" or len(actual) == len(expected)) and any(
        all(name == call[0] and value in (None, call[1]) for (name, value), call in zip(expected, order, strict=True))
        for order in orders
    )
    decision = run_gates(
        MATCH_POLICIES[match],
        expected_tool_calls=[{"name": name, "input": value} for name, value in expected],
        tool_call_traces=[make_call(*call) for call in actual],
    )
    assert (decision["overall_status"] != "FAIL") == is_match


@pytest.mark.parametrize(
    ("call", "expected_evidence"),
    [
        (make_call("book_seat", '{"paid": true, "row": 1.0}'), None),
        (make_call("book_seat", {"row": 1, "paid": 1}), "tool 'book_seat' was called with another input"),
        (
            make_call("book_seat", {"row": 1, "paid": True}, error="full"),
            "tool 'book_seat' lacks an expected successful call",
        ),
    ],
)
def test_expected_tool_calls_compares_filtered_successful_calls_as_json(call, expected_evidence):
    evidence = get_evidence(
        {"expected_tool_calls": {"tools": ["book_*"]}},
        expected_tool_calls=[{"name": "get_user"}, {"name": "book_seat", "input": {"row": 1, "paid": True}}],
        tool_call_traces=[make_call("search"), call],
    )
    assert evidence.get("EXPECTED_TOOL_CALLS") == expected_evidence


def test_tool_loop_counts_calls_with_equal_recorded_inputs():
    calls = [
        make_call("f", {"a": 1, "b": 2}),
        make_call("f", {"b": 2, "a": 1}),
        make_call("f", {}),
        *[make_call("g")] * 3,
    ]
    assert get_evidence({"max_repeated_tool_calls": 2}, tool_call_traces=calls) == {}
    assert get_evidence({"max_repeated_tool_calls": 1}, tool_call_traces=calls) == {
        "TOOL_LOOP": "tool 'f' was called 2 times with the same input"
    }


def test_tool_error_gate_is_optional():
    calls = [make_call("f", error="down"), make_call("g", error="")]
    assert get_evidence({}, tool_call_traces=calls) == {}
    assert get_evidence({"no_tool_error": True}, tool_call_traces=calls) == {"TOOL_ERROR": "tool 'f' failed"}


@pytest.mark.parametrize(
    ("call", "expected_evidence"),
    [
        (make_call("f", '{"a": 1}'), None),
        (make_call("f"), None),
        (make_call("invalid_schema", {}), None),
        (make_call("f", {}), "tool 'f' got an input that breaks the `required` rule of its schema"),
        (make_call("f", '{"a": '), "tool 'f' got an input that breaks the `type` rule of its schema"),
        (make_call("g", {}), "tool 'g' is not an offered tool"),
    ],
)
def test_tool_arguments_gate_validates_name_and_input(call, expected_evidence):
    tools = [
        {"name": "f", "parameters": {"type": "object", "required": ["a"]}},
        {"name": "invalid_schema", "parameters": {"type": "dict"}},
    ]
    gates = {"valid_tool_arguments": True}
    assert get_evidence(gates, tools=tools, tool_call_traces=[call]).get("TOOL_ARGUMENTS") == expected_evidence
    assert get_evidence(gates, tool_call_traces=[call]) == {}


def test_unscaled_scores_are_gated_only_by_explicit_threshold():
    (snapshot,) = make_retrieval("text")
    snapshot["chunks"][0]["score"] = 0.03
    fields, gates = {"retrieval_snapshots": [snapshot | {"unscaled_scores": True}]}, {"retrieval_min_score": 0.7}
    assert (list(get_evidence({}, **fields)), list(get_evidence(gates, **fields))) == ([], ["RETRIEVAL_QUALITY"])
    assert load_policy({"gates": gates}).default.id != DEFAULT_POLICIES.default.id


def test_response_gates_ignore_reasoning():
    gates = {"response_schema": {"type": "object"}, "forbidden_patterns": ["draft"]}
    assert get_evidence(gates, final_response="<think>A draft.</think>{}") == {}
    assert list(get_evidence({}, final_response="<think>A draft.</think>\n")) == ["RESPONSE_SCHEMA"]


def test_function_gate_replaces_agent_gate_of_same_name():
    assert get_evidence({"functions": {"RUN_ERROR": "builtins:bool"}}, error={"type": "E"}) == {}


def test_local_judge_rejects_criteria_that_need_a_model():
    with pytest.raises(InvalidPolicyError, match=r"judge\.criteria"):
        load_policy({"judge": {"model": "local", "criteria": ["faithfulness", "safety"]}})


def test_crashed_run_fails_no_gate_that_needs_complete_run():
    fields = {"error": {"type": "KeyError"}, "final_response": "", "expected_tool_calls": [{"name": "a"}]}
    assert list(get_evidence({}, **fields)) == ["RUN_ERROR"]


@pytest.mark.parametrize(
    "schema", [{"input_schema": {"required": ["x"]}}, {"inputSchema": {"json": {"required": ["x"]}}}]
)
def test_tool_arguments_reads_schema_in_anthropic_and_converse_formats(schema):
    fields = {"tools": [{"name": "a"} | schema], "tool_call_traces": [make_call("a", {"y": 1})]}
    assert list(get_evidence({"valid_tool_arguments": True}, **fields)) == ["TOOL_ARGUMENTS"]


@pytest.mark.parametrize("key", ["arguments", "args"])
def test_expected_call_compares_input_under_alternative_key(key):
    fields = {"expected_tool_calls": [{"name": "a", key: {"x": 1}}]}
    assert not get_evidence({}, tool_call_traces=[make_call("a", {"x": 1})], **fields)
    assert list(get_evidence({}, tool_call_traces=[make_call("a", {"x": 2})], **fields)) == ["EXPECTED_TOOL_CALLS"]
