"""Peak resident memory of each role and the API on the worst valid input, against the chart's limits. Linux only.

python -m benchmarks.memory [ROLE]... [--input NAME]...

Exits with 1 if any peak exceeds its limit.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path

from benchmarks.speed.trivial_dynamodb import TrivialDynamoDB
from tests.support import worst_case
from tests.support.kafka import KafkaCluster
from tests.support.loopback_server import Response
from tests.support.pipeline import Pipeline
from tests.support.processes import Commands, reserve_refusing_address
from tests.support.services import build_isolated_environment

DECISION_COUNT = 20_000
# Enough of each shape to exceed every limit if it were all held in memory.
TRACE_COUNTS = {
    "nested": 16,
    "nested_objects": 16,
    "rows": 24,
    "compressible": 150,
    "incompressible": 150,
    "log_lines": 1500,
}
TRACE_SCENARIOS = {
    "gate": worst_case.drain_gate,
    "judge": worst_case.drain_judge,
    "assemble": worst_case.drain_assemble,
    "archive": worst_case.drain_archive,
    "api": worst_case.drain_api,
}


class UnreliableDynamoDB(TrivialDynamoDB):
    is_available = True

    def handle(self, request, send):
        return super().handle(request, send) if self.is_available else send(Response(503, {}))


def drain_store(pipeline, count):
    with UnreliableDynamoDB() as dynamodb:
        return worst_case.drain_store(pipeline, count, dynamodb)


OTHER_SCENARIOS = {
    "assemble": {"small_spans": partial(worst_case.drain_assemble_of_small_spans, count=8)},
    "api": {
        "small_spans": partial(worst_case.drain_api_of_small_spans, count=12),
        "small_traces": partial(worst_case.drain_api_of_small_traces, count=20),
        "no_kafka": partial(worst_case.overload_api_without_kafka, shape="nested_objects", count=64),
    },
    "groups": {"decisions": partial(worst_case.drain_groups, count=DECISION_COUNT)},
    "store": {"decisions": partial(drain_store, count=DECISION_COUNT)},
    "archive": {"decisions": partial(worst_case.drain_archive_of_decisions, count=DECISION_COUNT)},
    "forward": {"decisions": partial(worst_case.drain_forward, count=DECISION_COUNT)},
}


def list_scenarios(role):
    trace_scenarios = {
        shape: partial(TRACE_SCENARIOS[role], shape=shape, count=count)
        for shape, count in TRACE_COUNTS.items()
        if role in TRACE_SCENARIOS
    }
    return trace_scenarios | OTHER_SCENARIOS.get(role, {})


def measure_peak_mib(bootstrap, run_scenario):
    with (
        tempfile.TemporaryDirectory() as directory,
        Commands(Path(directory)) as commands,
        Pipeline(commands, bootstrap, f"memory-{uuid.uuid4().hex[:8]}-", STREAMPROC_SESSION_TIMEOUT_S="30") as pipeline,
    ):
        return worst_case.get_peak_memory_mib(run_scenario(pipeline))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roles", nargs="*", default=list(TRACE_SCENARIOS | OTHER_SCENARIOS))
    parser.add_argument("--input", action="append", help="run only the scenarios with this name")
    arguments = parser.parse_args()
    is_within_limits = True
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as cleanup:
        os.environ.update(build_isolated_environment(cleanup.enter_context(reserve_refusing_address())))
        bootstrap = os.environ.get("STREAMPROC_TEST_KAFKA") or cleanup.enter_context(KafkaCluster(directory)).bootstrap
        for role in arguments.roles:
            limit_mib = worst_case.get_memory_limit_mib(role)
            for name, run_scenario in list_scenarios(role).items():
                if arguments.input and name not in arguments.input:
                    continue
                started_s = time.monotonic()
                peak_mib = measure_peak_mib(bootstrap, run_scenario)
                is_within_limits &= peak_mib <= limit_mib
                duration_s = time.monotonic() - started_s
                print(f"{role:9}{name:16}{peak_mib:6.0f} of {limit_mib:4} MiB {duration_s:5.0f} s", flush=True)
    return 0 if is_within_limits else 1


if __name__ == "__main__":
    sys.exit(main())
