from subprocess import CompletedProcess

import orjson
import pytest

from streamproc.cli.main import main
from streamproc.demo.sample import generate_sample_traces
from tests.support.bedrock_stub import BedrockStub

SAMPLE_ENDS_S = 1_786_000_000


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Like `commands.run`, but in this process, which saves a start-up for each call."""
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments, env=None, check=True):
        capfd.readouterr()
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (env or {}).items():
                patch.setenv(name, str(value))
            result = CompletedProcess(arguments, main(list(map(str, arguments))), *capfd.readouterr())
        assert not check or result.returncode == 0, result.stderr
        return result

    return run_cli


@pytest.fixture
def stub(monkeypatch):
    """The default judge, for this process and its children, with no quota to wait for."""
    with BedrockStub() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.url)
        monkeypatch.setenv("STREAMPROC_JUDGE_RPM", "1000000")
        monkeypatch.setenv("STREAMPROC_JUDGE_TPM", "1000000000")
        yield server


@pytest.fixture
def write_traces(tmp_path):
    def write_file(traces, name="traces.jsonl"):
        path = tmp_path / name
        path.write_bytes(
            b"".join(trace if isinstance(trace, bytes) else orjson.dumps(trace) + b"\n" for trace in traces)
        )
        return path

    return write_file


@pytest.fixture
def sample():
    return list(generate_sample_traces(SAMPLE_ENDS_S))


@pytest.fixture
def rubric(tmp_path):
    path = tmp_path / "rubric.yaml"
    path.write_text(
        """
id: clarity-check
name: Clarity
version: "1"
categories:
  - id: clarity
    name: Clarity
    description: Can a newcomer follow it?
    required: true
    scale:
      type: categorical
      options:
        - {value: pass, criteria: [Every term is explained]}
        - {value: fail, criteria: [Jargon is left unexplained]}
"""
    )
    return path
