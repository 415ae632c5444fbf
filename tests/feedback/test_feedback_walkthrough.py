"""Runs the commands of docs/guides/feedback-walkthrough.md, and compares their output with that on the page."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.api import serve_api
from tests.support.bedrock_stub import BedrockStub, get_prompt, make_scores
from tests.support.docs import read_code_blocks
from tests.support.pipeline import Pipeline
from tests.support.polling import wait_until

pytestmark = pytest.mark.apache_kafka
PAGE = "guides/feedback-walkthrough.md"


def score_against_reference(body):
    """Only the reviewer's reference reveals that 90 days is wrong."""
    prompt = get_prompt(body)
    return make_scores(body, 0.1 if "30 days" in prompt and "90 days" in prompt else 0.9)


def test_thumbs_down_becomes_a_case_that_blocks_a_failing_prompt(commands, kafka, namespace):
    send, list_queue, confirm, export, run_failing, run_fixed = read_code_blocks(PAGE, "sh")
    [case], (no_go, go) = read_code_blocks(PAGE, "json"), read_code_blocks(PAGE, "text")

    def run_script(script, exit_code=0):
        env = os.environ | commands.env | {"API": url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        result = subprocess.run(["sh", "-ec", script], cwd=commands.directory, env=env, text=True, capture_output=True)
        assert result.returncode == exit_code, result.stdout + result.stderr
        return result.stdout

    def get_stats_row():
        return next(iter(httpx.get(f"{url}/api/stats", timeout=60).json()["rows"]), {})

    with (
        BedrockStub(respond=score_against_reference) as judge,
        Pipeline(
            commands,
            kafka,
            namespace,
            STREAMPROC_JUDGE_SAMPLE_RATE="1",
            STREAMPROC_ARCHIVE_FLUSH_S="0.2",
            AWS_ENDPOINT_URL_BEDROCK_RUNTIME=judge.url,
        ) as pipeline,
        serve_api(commands.env) as url,
    ):
        pipeline.start_worker("gate", "judge", "groups", "store", "archive")
        run_script(send)
        [queued] = wait_until(lambda: json.loads(run_script(list_queue))["decisions"], "the queue to have the trace")
        assert (queued["trace_id"], queued["status"]) == ("refund-1", "PASS")
        wait_until(lambda: (get_stats_row().get("feedback") or {}).get("negative"), "the archive to have the feedback")
        wait_until(lambda: get_stats_row()["judged"], "the totals to have the verdict")
        assert httpx.get(f"{url}/api/search?where=feedback=confirmed", timeout=60).json()["traces"] == []

        run_script(confirm)
        assert json.loads(run_script(list_queue))["decisions"] == []
        assert json.loads(run_script(export)) == json.loads(case)
        assert no_go.strip() in run_script(run_failing, exit_code=1).splitlines()
        assert go.strip() in run_script(run_fixed).splitlines()
        row = get_stats_row()
        assert (row["traces"], row["pass_rate"]["value"], row["feedback"]["negative_by_status"]["PASS"]) == (1, 1, 1)
