import base64
import random
import re

import httpx

from tests.support.otlp import CAPTURES
from tests.support.services import ROOT
from tests.support.traces import make_trace


def test_demo_rejects_worse_version_and_serves_console(commands, cli, sample, write_traces, tmp_path):
    (tmp_path / "tmp").mkdir()
    process = commands.start("demo", "--serve", env={"TMPDIR": tmp_path / "tmp"})
    url = process.wait_until(lambda: re.search(r"The console is at (\S+)/ ", process.output))[1]
    totals = cli("evaluate", "--judge", "local", write_traces(sample)).stderr.splitlines()[0]
    assert re.fullmatch(r"360 traces: [1-9]\d* PASS, [1-9]\d* FAIL, [1-9]\d* REVIEW, [1-9]\d* UNJUDGED", totals)
    assert totals in process.output
    version_rows = re.findall(r"(?m)^support-v\d  .*", process.output)
    assert len(version_rows) == 2
    assert version_rows == re.findall(r"(?m)^support-v\d  .*", (ROOT / "README.md").read_text())
    assert "Release support-v2 in place of support-v1? NO-GO" in process.output
    assert max(map(len, process.output.replace(str(tmp_path), "").splitlines())) <= 100

    with httpx.Client(base_url=url, timeout=90, follow_redirects=True, trust_env=False) as client:
        assert "support-v2" in client.get("/").text
        assert client.post("/traces?wait=60", json=make_trace(final_response="")).json()["overall_status"] == "FAIL"
    assert process.stop() == 0
    assert '"level"' not in process.output
    assert not list((tmp_path / "tmp").iterdir())


def test_demo_processes_input_beyond_broker_retention(commands, write_traces):
    rng = random.Random(1)
    large_traces = [
        make_trace(trace_id=f"t{number}", metadata={"padding": base64.b64encode(rng.randbytes(450_000)).decode()})
        for number in (1, 2)
        for _ in range(12)
    ]
    traces = [make_trace(trace_id="first"), *large_traces, b"oops\n"]
    result = commands.run("demo", write_traces(traces), CAPTURES / "otel-genai-langchain-timeout.pb", check=False)
    assert "\n4 traces: " in result.stdout
    assert result.returncode == 2
    assert re.fullmatch(r"\S+:26: not JSON.*\n1 bad record skipped\n", result.stderr)


def test_demo_names_the_judge_and_store_that_it_ignores(commands, write_traces, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("judge: {model: 'openai:qwen'}")
    path, env = write_traces([make_trace()]), {"STREAMPROC_STORE": f"sqlite:///{tmp_path}/own.db"}
    for variables, expected in (
        ({"STREAMPROC_JUDGE": "openai:qwen"}, "STREAMPROC_STORE, STREAMPROC_JUDGE, and keeps"),
        ({"STREAMPROC_POLICY": policy}, "STREAMPROC_STORE, the judge in STREAMPROC_POLICY, and keeps"),
    ):
        assert expected in " ".join(commands.run("demo", path, env=env | variables).stdout.split())
    assert not (tmp_path / "own.db").exists()
