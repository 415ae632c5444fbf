"""Runs the examples of the pages on files, Python and privacy."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from streamproc.core.redaction import Redactor
from tests.support.bedrock_stub import get_prompt, make_scores
from tests.support.docs import read_code_blocks
from tests.support.services import ROOT


def read_examples(page, language):
    return "".join(read_code_blocks(page, language))


@pytest.fixture
def working_directory(stub, rubric, tmp_path, monkeypatch):
    tie = {"reasoning": "Much the same.", "better": "tie"}
    stub.respond = lambda body: tie if "first response" in get_prompt(body) else make_scores(body)
    (tmp_path / "guide.md").write_text("Press the green button.")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_evaluate_guide_commands_run(working_directory):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = ["bash", "-eo", "pipefail", "-c", read_examples("guides/evaluate.md", "sh")]
    result = subprocess.run(script, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    lengths = {path.stem: len(path.read_bytes().splitlines()) for path in working_directory.glob("*.jsonl")}
    assert lengths == {"traces": 360, "decisions": 360, "reports": 360, "pairs": 180}
    assert "support-v2" in result.stdout
    assert "guide.md" in result.stdout


def test_python_guide_examples_run(working_directory, sample, write_traces, capsys):
    write_traces(sample[:20])
    exec(read_examples("guides/python.md", "python"), {})
    assert "support-v2 wins 0% of the pairs" in capsys.readouterr().out


def test_privacy_example_matches_redactor_output():
    text, redacted = read_examples("reference/privacy.md", "text").splitlines()
    assert Redactor().redact_text(text) == redacted


def test_readme_agent_example_matches_command_output(cli):
    summary = cli("evaluate", "--judge", "local", ROOT / "examples" / "failed_refund.json").stderr
    assert f"examples/failed_refund.json > decision.json\n{summary}```" in (ROOT / "README.md").read_text()
