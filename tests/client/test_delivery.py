"""The client and the examples, against a real API and broker."""

import os
import subprocess
import sys

import pytest

from streamproc.client import Client, Counts
from tests.support.api import serve_api
from tests.support.docs import read_code_blocks
from tests.support.pipeline import Pipeline
from tests.support.services import ROOT

pytestmark = pytest.mark.apache_kafka
SECRET = "s" * 16

FORKING = """
import os, sys
from streamproc.client import Client

client = Client.kafka()
def record_trace(trace_id):
    with client.trace(prompt_version="v1", model_version="m1", trace_id=trace_id):
        pass

record_trace("warm")
client.flush(60)
record_trace("parent")
if os.fork() == 0:
    record_trace("child")
else:
    sys.exit(os.wait()[1])
"""


@pytest.fixture
def pipeline(commands, kafka, namespace):
    with Pipeline(commands, kafka, namespace) as started:
        yield started


def run_python(pipeline, *arguments, **env):
    env = os.environ | pipeline.commands.env | env
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, env=env, text=True, timeout=120)


def test_examples_produce_traces_and_consume_decisions(pipeline):
    pipeline.commands.start("worker", "gate")
    with serve_api(pipeline.commands.env) as url:
        for target in ([], [url]):
            assert run_python(pipeline, "examples/record_traces.py", *target) == "2 traces sent\n"
    output_lines = run_python(pipeline, "examples/consume_decisions.py", "4").splitlines()
    assert sorted(line.split()[::2] for line in output_lines) == [
        *[["FAIL", "gate_failed:TOOL_TIMEOUT"]] * 2,
        *[["UNJUDGED", "not_sampled"]] * 2,
    ]


def test_documented_example_sends_with_token_and_counts_rejection(pipeline, caplog, monkeypatch):
    monkeypatch.setenv("INGEST_TOKEN", SECRET)
    with serve_api(pipeline.commands.env | {"STREAMPROC_TOKENS": f"app:ingest:{SECRET}"}) as url:
        names = {}
        exec(read_code_blocks("guides/client.md", "python")[0].replace("http://127.0.0.1:8080", url), names)
        client: Client = names["client"]
        with client.trace(prompt_version="v" * 300, model_version="m1"):
            pass
        client.close(60)
    assert client.counts == Counts(sent=1, rejected=1)
    assert "$.prompt_version" in caplog.text
    assert [trace["final_response"] for trace in pipeline.read_values("raw-traces")] == ["You have 30 days."]


def test_forked_child_and_parent_each_flush_their_traces_at_exit(pipeline):
    run_python(pipeline, "-c", FORKING)
    assert sorted(trace["trace_id"] for trace in pipeline.read_values("raw-traces")) == ["child", "parent", "warm"]
