"""DynamoDB write units for a trace in steady traffic with no judge, counted in front of dynalite.

python -m benchmarks.write_units [--rate 58] [--seconds 60] [--group-size 1] [--versions 2]
"""

import argparse
import contextlib
import os
import tempfile
import time
import uuid
from pathlib import Path

import orjson

from benchmarks.traffic import SIZES, generate_trace_records
from streamproc.store import open_store
from tests.support.dynamodb import serve_dynalite
from tests.support.kafka import KafkaCluster
from tests.support.pipeline import Pipeline
from tests.support.polling import wait_until
from tests.support.processes import Commands, reserve_refusing_address
from tests.support.services import build_isolated_environment
from tests.support.throttled_dynamodb import ThrottledDynamoDB

PARTITION_COUNT = 12


def generate_traces(arguments):
    count = arguments.rate * arguments.seconds
    for number, (body, _) in enumerate(generate_trace_records(SIZES["0.6 KB"], count)):
        trace = orjson.loads(body) | {"prompt_version": f"v{number % arguments.versions}"}
        del trace["run_group_id"]
        yield trace | {"run_group_id": f"g{number // arguments.group_size}"} if arguments.group_size else trace


def measure_units(pipeline, table, arguments):
    """Return the units by kind of item, once every trace is stored and nothing was written for 5 s."""
    pipeline.start_worker("gate", "groups", "store")
    started_s, totals = time.monotonic(), [0]
    for number, trace in enumerate(generate_traces(arguments)):
        time.sleep(max(0, started_s + number / arguments.rate - time.monotonic()))
        pipeline.producer.send_record("raw-traces", orjson.dumps(trace), trace["trace_id"])

    def has_finished():
        totals.append(table.write_units.total())
        return totals[-1] == totals[-2] and table.write_units["index"] >= arguments.rate * arguments.seconds

    wait_until(has_finished, "the last write", 120, 5)
    return table.write_units


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=58, help="traces a second")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--group-size", type=int, default=1, help="traces in a run group; 0 for no groups")
    parser.add_argument("--versions", type=int, default=2)
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(build_isolated_environment(stack.enter_context(reserve_refusing_address())))
        bootstrap = os.environ.get("STREAMPROC_TEST_KAFKA") or stack.enter_context(KafkaCluster(directory)).bootstrap
        dynamodb = os.environ.get("STREAMPROC_TEST_DYNAMODB") or stack.enter_context(serve_dynalite(directory))
        table, namespace = stack.enter_context(ThrottledDynamoDB(dynamodb)), f"units-{uuid.uuid4().hex[:8]}-"
        os.environ["AWS_ENDPOINT_URL_DYNAMODB"] = table.url
        env = {
            "AWS_ENDPOINT_URL_DYNAMODB": table.url,
            "STREAMPROC_STORE": f"dynamodb://{namespace}decisions",
            "STREAMPROC_PARTITIONS": str(PARTITION_COUNT),
            "STREAMPROC_SESSION_TIMEOUT_S": "30",
        }
        with Pipeline(stack.enter_context(Commands(directory)), bootstrap, namespace, **env) as pipeline:
            table.write_units.clear()  # of `setup`
            units = measure_units(pipeline, table, arguments)
        with open_store(pipeline.settings.store) as store:
            store.teardown()
    for kind, count in [*units.most_common(), ("total", units.total())]:
        print(f"{kind:10}{count / arguments.rate / arguments.seconds:6.2f} write units a trace")


if __name__ == "__main__":
    main()
