"""The examples of docs/reference/reports.md run as written."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.docs import read_code_blocks


def read_examples(language):
    return "".join(read_code_blocks("reference/reports.md", language))


def test_documented_examples_run(tmp_path):
    (tmp_path / "design.yaml").write_text(read_examples("yaml"))
    subprocess.run([sys.executable, "-c", read_examples("python")], cwd=tmp_path, check=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = ["bash", "-e", "-o", "pipefail", "-c", read_examples("sh")]
    output = subprocess.check_output(shell, cwd=tmp_path, env=os.environ | {"PATH": path}, encoding="utf-8")
    assert output.endswith("GO: with warnings from test\n")
    assert "2.48 million" in (tmp_path / "facts.html").read_text(encoding="utf-8")
