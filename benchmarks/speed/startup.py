"""The whole run of each command that needs no Kafka, on a small input."""

import statistics
import time

from benchmarks.speed.trivial_dynamodb import TrivialDynamoDB
from streamproc import reports
from tests.support.processes import Commands

_RUN_COUNT = 9
_COMMANDS = (
    "--help",
    "evaluate --judge local one.jsonl",
    "evaluate --dry-run one.jsonl",
    "stats",
    "compare support-v1 support-v2",
    "calibrate",
    "export",
    "report check report.json",
    "report render report.json",
)


def measure_commands(directory):
    """Yields each command and its median seconds."""
    # An installed package has its bytecode compiled.
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": directory / "bytecode"}
    commands = Commands(directory, {"STREAMPROC_STORE": "sqlite:///startup.db", **compiled})
    sample = commands.run("demo", "--sample").stdout
    commands.run("evaluate", "--judge", "local", "--save", "-", stdin=sample)
    (directory / "one.jsonl").write_text(sample.partition("\n")[0])
    team = reports.Team(id="qa", name="QA", tasks=[reports.Task(id="tests", status="GO")])
    report = reports.SummaryReport(project="bench", version="1", teams=[team]).finalize()
    (directory / "report.json").write_text(report.to_json())
    for command in _COMMANDS:
        yield f"`{command}`", _measure_median_s(commands, command)
    with TrivialDynamoDB() as dynamodb:
        commands.env |= {"STREAMPROC_STORE": "dynamodb://startup", "AWS_ENDPOINT_URL_DYNAMODB": dynamodb.url}
        yield "`stats`, on DynamoDB", _measure_median_s(commands, "stats")


def _measure_median_s(commands, command):
    return statistics.median(_time_command(commands, command) for _ in range(_RUN_COUNT))


def _time_command(commands, command):
    started = time.monotonic()
    result = commands.run(*command.split(), check=False)
    if result.returncode == 2:
        raise RuntimeError(f"`{command}` failed: {result.stderr}")
    return time.monotonic() - started
