"""Runs the commands of docs/guides/walkthrough.md, and compares their answers with those on the page."""

import json
import os
import subprocess

import pytest

from tests.support.api import start_api
from tests.support.bedrock_stub import BedrockStub, get_prompt, make_scores
from tests.support.docs import read_code_blocks
from tests.support.pipeline import Pipeline
from tests.support.polling import wait_until

pytestmark = pytest.mark.apache_kafka


def project_fields(response, documented):
    """The fields that the page shows, to its three decimal places."""
    if isinstance(response, dict) and isinstance(documented, dict):
        return {key: project_fields(response.get(key), value) for key, value in documented.items()}
    if isinstance(response, list) and isinstance(documented, list) and len(response) == len(documented):
        return list(map(project_fields, response, documented))
    return round(response, 3) if isinstance(response, float) else response


def test_walkthrough_responses_match_page(commands, kafka, namespace):
    _, clean, slow, invalid, runs, group = read_code_blocks("guides/walkthrough.md", "sh")
    passed, failed, rejected, unstable = map(json.loads, read_code_blocks("guides/walkthrough.md", "json"))
    judge = BedrockStub(respond=lambda body: make_scores(body, 0.3 if "90 days" in get_prompt(body) else 0.9))

    def run_script(script):
        env = os.environ | {"API": api.url}
        return subprocess.check_output(["sh", "-ec", script], cwd=commands.directory, env=env, text=True)

    with judge, Pipeline(commands, kafka, namespace, STREAMPROC_JUDGE_SAMPLE_RATE="") as pipeline:
        api = start_api(commands)
        pipeline.start_worker(AWS_ENDPOINT_URL_BEDROCK_RUNTIME=judge.url)

        assert project_fields(json.loads(run_script(clean)), passed) == passed
        calls = judge.stats["calls"]
        decision = json.loads(run_script(slow))
        assert project_fields(decision, failed) == failed
        assert "8000" in decision["gate_results"][1]["evidence"]
        assert ("judge_result" in decision, judge.stats["calls"]) == (False, calls)

        body, status = run_script(invalid.strip() + " -w '\n%{http_code}'").splitlines()
        assert (status, project_fields(json.loads(body), rejected)) == ("400", rejected)

        assert run_script(runs).count('"status":"accepted"') == 3
        wait_until(lambda: '"count":3' in run_script(group), "the group to have three runs")
        assert project_fields(json.loads(run_script(group)), unstable) == unstable
