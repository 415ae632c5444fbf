import pytest

from streamproc.settings import load_settings
from streamproc.store import open_store
from tests.support.bedrock_stub import get_prompt, make_scores
from tests.support.command_fixtures import cli, stub, write_traces

__all__ = ["cli", "stub", "write_traces"]


@pytest.fixture(autouse=True)
def store(monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMPROC_STORE", f"sqlite:///{tmp_path}/store.db")
    with open_store(load_settings().store) as opened:
        yield opened


@pytest.fixture
def judge(stub, monkeypatch, tmp_path):
    """Takes one sample, and fails a response that contains WRONG."""

    def score_response(body):
        is_wrong = "WRONG" in get_prompt(body)
        return make_scores(body, 0.1 if is_wrong else 0.9) | {"reasoning": "It is false." if is_wrong else "It holds."}

    (tmp_path / "policy.yaml").write_text("judge: {samples: 1}")
    monkeypatch.setenv("STREAMPROC_POLICY", str(tmp_path / "policy.yaml"))
    stub.respond = score_response
    return stub
