"""A function gate that hangs or crashes fails for that trace only."""

import psutil
import pytest

from streamproc import StreamprocError
from streamproc.policy.gates import function_process
from tests.support.judge_harness import load_policy, run_gates

PATH = "tests.support.faults:run_faulty_gate"


def get_failures(policies, **metadata):
    return [
        result["evidence"] for result in run_gates(policies, metadata=metadata)["gate_results"] if not result["passed"]
    ]


@pytest.mark.parametrize(
    ("fault", "evidence"),
    [("hang", "timed out after 1 s"), ("backtrack", "timed out after 1 s"), ("crash", "crashed its process")],
)
def test_faulty_call_fails_the_gate_and_leaves_no_process(monkeypatch, fault, evidence):
    policies, children = load_policy({"gates": {"functions": {"OWN": PATH}}}), set(psutil.Process().children())
    with monkeypatch.context() as patch:
        patch.setattr(function_process, "TIMEOUT_S", 60 if fault == "crash" else 1)
        assert get_failures(policies, gate_fault=fault) == [f"{PATH} {evidence}"]
    assert set(psutil.Process().children()) <= children
    assert get_failures(policies) == []


def test_child_that_died_between_calls_fails_no_trace():
    policies, children = load_policy({"gates": {"functions": {"OWN": PATH}}}), set(psutil.Process().children())
    assert get_failures(policies) == []
    (child,) = set(psutil.Process().children()) - children
    child.kill()
    child.wait()
    assert get_failures(policies) == []


def test_failed_import_in_the_child_is_an_error_and_not_a_verdict(tmp_path, monkeypatch):
    (module_path := tmp_path / "removed_checks.py").write_text("def check(trace): return True")
    monkeypatch.syspath_prepend(tmp_path)
    policies = load_policy({"gates": {"functions": {"OWN": "removed_checks:check"}}})
    module_path.unlink()
    with pytest.raises(StreamprocError, match="removed_checks:check cannot be imported"):
        get_failures(policies)
