"""Record the OTLP that each framework exports, against a scripted model on loopback: `make recordings`."""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message

from scripts.recorder.environments import APPLICATIONS, ENVIRONMENTS, ROOT, install_application, read_versions
from scripts.recorder.frameworks import FRAMEWORKS, build_environment
from scripts.recorder.providers import INPUT_TOKENS, OUTPUT_TOKENS
from scripts.recorder.scenarios import SCENARIOS, build_expected_values
from scripts.recorder.server import RecordingServer, Run, get_session_id

RECORDINGS = ROOT / "tests" / "frameworks" / "recordings"
LOCAL_PATHS = {ENVIRONMENTS: "/opt/environments", APPLICATIONS: "/app", sys.base_prefix + "/lib": "/opt/python/lib"}


def replace_local_paths(text: str) -> str:
    for path, replacement in LOCAL_PATHS.items():
        text = text.replace(str(path), replacement)
    return text


def serialize_request(request: Message) -> bytes:
    portable = json_format.Parse(replace_local_paths(json_format.MessageToJson(request)), type(request)())
    return gzip.compress(portable.SerializeToString(), mtime=0)


def describe_run(run: Run, model: str) -> dict[str, Any]:
    """Return the script's expected values, after checking that the application ended as the script says."""
    expected = build_expected_values(run.name)
    answer, raised = run.outcome.get("answer") or None, run.outcome.get("raised")
    if answer != expected["answer"] or not run.spans.resource_spans:
        sys.exit(f"{run.name}: expected spans and the answer {expected['answer']!r}, got {run.outcome}")
    spans = (span for resource in run.spans.resource_spans for scope in resource.scope_spans for span in scope.spans)
    return expected | {
        "raised": raised and replace_local_paths(raised),
        "trace_ids": sorted({span.trace_id.hex() for span in spans}),
        "session_id": get_session_id(run.name),
        "model": model,
        "tokens": {
            "input": INPUT_TOKENS * run.successful_call_count,
            "output": OUTPUT_TOKENS * run.successful_call_count,
        },
    }


def record_framework(name: str, upgrade: bool) -> None:
    framework = FRAMEWORKS[name]
    command = install_application(framework.application, upgrade)
    scenario_names = [scenario for scenario in SCENARIOS if scenario not in framework.omitted_scenarios]
    with RecordingServer(scenario_names) as server, tempfile.TemporaryDirectory() as home:
        environment = {"PATH": os.environ["PATH"], "HOME": home} | build_environment(framework, server.url)
        subprocess.run(command, env=environment, cwd=home, check=True, timeout=900)
    scenarios = {run.name: describe_run(run, framework.model) for run in server.runs}
    output_directory = RECORDINGS / name
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(parents=True)
    for run in server.runs:
        (output_directory / f"{run.name}.spans.pb.gz").write_bytes(serialize_request(run.spans))
        if run.logs.resource_logs:
            (output_directory / f"{run.name}.logs.pb.gz").write_bytes(serialize_request(run.logs))
    expected = {"versions": read_versions(framework.application), "scenarios": scenarios}
    (output_directory / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n")
    print(f"{name}: {len(scenarios)} runs")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.recorder", description=__doc__)
    parser.add_argument("frameworks", nargs="*", metavar="FRAMEWORK", help=f"default: {', '.join(FRAMEWORKS)}")
    parser.add_argument("--upgrade", action="store_true", help="first move the pins to the current releases")
    arguments = parser.parse_args()
    if unknown := set(arguments.frameworks) - set(FRAMEWORKS):
        parser.error(f"unknown framework: {', '.join(sorted(unknown))}")
    for name in arguments.frameworks or FRAMEWORKS:
        record_framework(name, arguments.upgrade)


main()
