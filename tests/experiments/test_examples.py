import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.docs import read_code_blocks
from tests.support.services import ROOT

EXAMPLE = ROOT / "examples" / "regression_suite"


@pytest.fixture
def workspace(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "workspace", ignore=shutil.ignore_patterns("__pycache__"))


def commit_files(workspace):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--allow-empty", "--message", "Change"]):
        subprocess.run(["git", *arguments], cwd=workspace, check=True, capture_output=True)


@pytest.mark.parametrize(("prefix", "exit_code", "outcome"), [("WRONG ", 1, "NO-GO"), ("", 0, "NOT ENOUGH DATA")])
def test_the_workflow_fails_only_on_a_regression(judge, workspace, tmp_path, prefix, exit_code, outcome):
    commit_files(workspace)
    agent = workspace / "support_agent.py"
    agent.write_text(agent.read_text().replace("return next(", f"return {prefix!r} + next("))
    commit_files(workspace)
    workflow = yaml.safe_load((EXAMPLE / "workflow.yml").read_text().replace("${{ github.workspace }}", str(workspace)))
    env = os.environ | workflow["env"] | {"RUNNER_TEMP": tmp_path, "GITHUB_STEP_SUMMARY": tmp_path / "summary"}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    scripts = [step["run"] for step in workflow["jobs"]["experiment"]["steps"] if "streamproc" in step.get("run", "")]
    steps = [subprocess.run(["bash", "-e", "-c", script], cwd=workspace, env=env) for script in scripts]
    assert [step.returncode for step in steps] == [0, exit_code]
    summary = (tmp_path / "summary").read_text()
    assert summary.splitlines()[0].endswith(outcome)
    assert ("WRONG Two years." in summary) == bool(prefix)


def test_the_pytest_example_of_the_guide_passes(judge, workspace):
    (code,) = read_code_blocks("guides/experiments.md", "python")[-1:]
    assert code in (EXAMPLE / "test_suite.py").read_text()
    subprocess.run([sys.executable, "-m", "pytest", "--quiet", "--disable-plugin-autoload"], cwd=workspace, check=True)
    assert len(judge.requests) == 5
