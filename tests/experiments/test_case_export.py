import json

from streamproc import Experiment
from tests.support.traces import make_trace

HISTORY = [{"role": "user", "content": "Where is it?"}, {"role": "assistant", "content": "Shall I cancel it?"}]
LAST_TURN = {"role": "user", "content": "Yes"}


def test_export_writes_each_distinct_redacted_input_as_a_runnable_case(cli, write_traces, tmp_path):
    run_steps = [{"role": "assistant", "tool_calls": []}, {"role": "tool", "content": "cancelled"}]
    variations = [
        {"user_input": "is it  LATE?"},
        {"user_input": "Is it late?", "reference": "No.", "expected_tool_calls": []},
        {"user_input": "Yes"},
        {"user_input": None, "messages": [{"role": "system", "content": "Be brief."}, *HISTORY, LAST_TURN, *run_steps]},
        {"user_input": "Write to bob@example.com"},
        {"user_input": "Erased?", "trace_id": "erased"},
        {"user_input": "Another tenant's?", "metadata": {"tenant": "other"}},
    ]
    traces = [
        make_trace(**{"trace_id": str(index), "metadata": {"tenant": "acme"}} | fields)
        | {"timestamp": f"2026-08-04T10:00:0{index}Z"}
        for index, fields in enumerate(variations)
    ]
    cli("evaluate", "--save", write_traces(traces), env={"STREAMPROC_JUDGE_SAMPLE_RATE": 0})
    cli("erase", "erased")
    cli("export", "--format", "cases", "--where", "metadata.tenant=acme", "-o", "suite.jsonl")
    cases = [json.loads(line) for line in (tmp_path / "suite.jsonl").read_text().splitlines()]
    assert len({case.pop("case_id") for case in cases}) == 4
    assert [case.pop("metadata") for case in cases] == [{"tenant": "acme"}] * 4
    assert cases == [
        {"user_input": "Write to [EMAIL_1]"},
        {"user_input": "Yes", "messages": [*HISTORY, LAST_TURN]},
        {"user_input": "Yes"},
        {"user_input": "Is it late?", "reference": "No.", "expected_tool_calls": []},
    ]
    assert (
        Experiment("suite.jsonl", "v1", gates_only=True).run(lambda case: "Done.").format_counts().startswith("4 PASS")
    )
    assert json.loads(cli("export", "--format", "cases", "TENANT'S").stdout)["user_input"] == "Another tenant's?"
    assert "require --format cases" in cli("export", "late", check=False).stderr
