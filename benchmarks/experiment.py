"""Wall time and CPU of `streamproc experiment`, pydantic-evals and DeepEval on the same cases, in one run.

    python -m benchmarks.experiment [--cases 1000] [--concurrency 50] [--only streamproc]

The target and the judge each take 1 s a call, and each case gets one judge call. The judge is a stub on loopback.
The peers are installed in an environment under .cache, and exit if they try to reach another host.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scripts.recorder.environments import APPLICATIONS, ROOT, run_uv
from scripts.recorder.providers import encode_reply
from scripts.recorder.scenarios import Reply
from tests.support.loopback_server import LoopbackServer
from tests.support.openai_stub import make_scores

PEERS = Path(__file__).parent / "peers" / "experiments"
PEER_ENVIRONMENT = (ROOT / ".cache" / "experiment-peers").resolve()
CALL_DURATION_S = 1


class JudgeStub(LoopbackServer):
    """Replies in the format that each program requests."""

    call_count = 0

    def handle(self, request, send):
        body = json.loads(request.body)
        self.call_count += 1
        if b"completeness" in request.body:
            verdict = make_scores(body)
        elif body.get("tools"):
            verdict = {"reason": "It is correct.", "pass": True, "score": 0.9}
        else:
            verdict = {"reason": "It is correct.", "score": 9}
        self.loop.call_later(CALL_DURATION_S, send, encode_reply(Reply(structured=verdict), body, request.path))


def build_commands(concurrency):
    options = f"--target target:answer_case --prompt-version v1 --policy policy.yaml --concurrency {concurrency}"
    python = PEER_ENVIRONMENT / "bin" / "python"
    return {
        "streamproc": [sys.executable, "-m", "streamproc", "experiment", "cases.jsonl", *options.split()],
        "pydantic-evals": [python, PEERS / "run_pydantic_evals.py", str(concurrency)],
        "deepeval": [python, PEERS / "run_deepeval.py", str(concurrency)],
    }


def write_inputs(directory, case_count):
    cases = (
        {"case_id": str(index), "user_input": f"Where is order {index}?", "reference": f"Order {index} has shipped."}
        for index in range(case_count)
    )
    (directory / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    (directory / "policy.yaml").write_text("judge: {model: 'openai:gpt-4o', samples: 1}")


def measure_command(command, directory, judge_url):
    """Return the wall time and the CPU time in seconds, and the last line of output."""
    env = {
        "PYTHONPATH": os.pathsep.join(map(str, (PEERS, APPLICATIONS))),  # APPLICATIONS has the loopback guard
        "HOME": str(directory),
        "OPENAI_BASE_URL": f"{judge_url}/v1",
        "OPENAI_API_KEY": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
        "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
        "DO_NOT_TRACK": "1",
        "STREAMPROC_STORE": "sqlite:///experiments.db",
        "STREAMPROC_JUDGE_RPM": "1000000",
        "STREAMPROC_JUDGE_TPM": "1000000000",
    }
    before = os.times()
    start_s = time.monotonic()
    output = subprocess.run(command, cwd=directory, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    wall_s, after = time.monotonic() - start_s, os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return wall_s, cpu_s, output.splitlines()[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--concurrency", type=int, default=50)
    parser.add_argument("--only", choices=build_commands(1))
    arguments = parser.parse_args()
    if arguments.only != "streamproc":
        run_uv("venv", "--allow-existing", "--python", sys.executable, PEER_ENVIRONMENT)
        run_uv("pip", "install", "--compile-bytecode", "--python", PEER_ENVIRONMENT, "-r", PEERS / "requirements.txt")
    minimum_s = (math.ceil(arguments.cases / arguments.concurrency) + 1) * CALL_DURATION_S
    print(f"minimum wall time: {minimum_s} s; load average: {os.getloadavg()[0]:.1f}")
    for name, command in build_commands(arguments.concurrency).items():
        if arguments.only in (None, name):
            with tempfile.TemporaryDirectory() as directory, JudgeStub() as judge:
                write_inputs(Path(directory), arguments.cases)
                wall_s, cpu_s, summary = measure_command(command, directory, judge.url)
            print(
                f"{name}: {wall_s:.1f} s ({wall_s / minimum_s:.2f} times the minimum), {cpu_s:.2f} CPU s, "
                f"{judge.call_count:,} judge calls; {summary}",
                flush=True,
            )


if __name__ == "__main__":
    main()
