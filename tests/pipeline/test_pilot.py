"""Runs the commands of docs/guides/pilot.md."""

import json
import shlex
import subprocess

import httpx
import pytest

from tests.support.api import start_api
from tests.support.docs import read_code_blocks
from tests.support.openai_stub import OpenAIStub
from tests.support.pipeline import Pipeline
from tests.support.polling import wait_until
from tests.support.traces import make_trace

pytestmark = pytest.mark.apache_kafka


def test_pilot_judges_without_aws_and_keeps_data_across_restart(commands, kafka, namespace):
    _, exports, setup, servers, send, stats = read_code_blocks("guides/pilot.md", "sh")
    script = f"{exports}env | grep -e ^STREAMPROC_ -e ^OPENAI_"
    exported = subprocess.check_output(["sh", "-ec", script], cwd=commands.directory, env={}, text=True)
    env = dict(line.split("=", 1) for line in exported.splitlines())
    env |= dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "STREAMPROC_JUDGE_SAMPLE_RATE"], "")

    def run_block(block, *extra_arguments):
        for line in block.splitlines():
            command, _, output_name = line.partition(" > ")
            output = commands.run(*shlex.split(command)[1:], *extra_arguments).stdout
            if output_name:
                (commands.directory / output_name).write_text(output)
        return output

    def count_traces(status=None):
        rows = json.loads(run_block(stats, "--json"))["rows"]
        return sum(row["status_counts"][status] if status else row["traces"] for row in rows)

    with (
        OpenAIStub() as judge,
        Pipeline(commands, kafka, namespace, **env | {"OPENAI_BASE_URL": judge.base_url}) as pipeline,
    ):
        assert "openai:qwen3:8b returns valid scores" in run_block(setup)
        assert servers == "streamproc worker &\nstreamproc api &\n"
        worker = pipeline.start_worker()
        run_block(send)
        wait_until(lambda: count_traces("PASS"), "a verdict")
        assert worker.stop() == 0
        trace_count, pass_count = count_traces(), count_traces("PASS")

        pipeline.send_records([make_trace(trace_id="while-stopped", final_response="")])
        pipeline.start_worker()
        url = f"{start_api(commands).url}/traces/while-stopped"
        wait_until(lambda: httpx.get(url, trust_env=False).status_code == 200, "the trace that waited in Kafka")
        wait_until(lambda: count_traces() > trace_count, "the totals to continue")
        assert count_traces("PASS") >= pass_count
    assert {request["model"] for request in judge.requests} == {"qwen3:8b"}
    assert (commands.directory / "pilot" / "store.db").exists()
