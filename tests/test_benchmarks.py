"""CI runs no benchmark in full, so these tests detect the ones that a refactoring breaks."""

import importlib

import pytest

from benchmarks import agent_conversations, evaluate
from streamproc.demo.sample import generate_sample_traces
from tests.support.services import ROOT

# A peer connects to Kafka on import.
MODULE_PATHS = sorted(path for path in (ROOT / "benchmarks").rglob("*.py") if "peers" not in path.parts)


@pytest.mark.parametrize("name", [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in MODULE_PATHS])
def test_benchmark_module_imports(name):
    importlib.import_module(name)


@pytest.mark.parametrize("name", evaluate.PROGRAMS)
def test_evaluate_benchmark_program_exits_successfully(name, tmp_path):
    path = tmp_path / "traces.jsonl"
    evaluate.write_traces(path, size=600, megabytes=0.01)
    cpu_s, _ = evaluate.measure_program(evaluate.PROGRAMS[name], path)
    assert cpu_s > 0


def test_agent_conversations_benchmark_counts_agreement():
    traces = [trace for trace in generate_sample_traces(0) if "expected_tool_calls" in trace][:3]
    traces[0] = traces[0] | {"tool_call_traces": []}
    counts = agent_conversations.count_outcomes(traces, {trace["trace_id"]: "PASS" for trace in traces}, ["*"])
    assert (counts["gate agrees with the label"], counts["judge's input has every message"]) == (2, 3)
