"""The CPU that one decision costs to write to DynamoDB, against a stub in another process that discards writes.

python -m benchmarks.store_writes
"""

import multiprocessing
import os
import statistics
import time

import orjson

from benchmarks.traffic import SIZES, generate_trace_records
from streamproc.core.sampling import create_fixed_rate_sampler
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.runtime.batch_sizer import MAX_BATCH_RECORDS
from streamproc.settings import load_settings
from streamproc.store import open_store
from tests.support.loopback_server import LoopbackServer, Response
from tests.support.services import build_isolated_environment
from tests.support.traces import NOW

DECISION_COUNT = 20_000


class DiscardingDynamoDB(LoopbackServer):
    def handle(self, request, send):
        send(Response(200, b'{"UnprocessedItems":{},"Items":[]}'))


def serve_stub(parent):
    with DiscardingDynamoDB() as stub:
        parent.send(stub.port)
        parent.recv()


def measure_cpu_us(store, records):
    start = time.process_time()
    for first in range(0, len(records), MAX_BATCH_RECORDS):
        assert not store.decisions.put_decisions(records[first : first + MAX_BATCH_RECORDS])
    return 1e6 * (time.process_time() - start) / len(records)


def main():
    stub, child_connection = multiprocessing.Pipe()
    multiprocessing.Process(target=serve_stub, args=[child_connection], daemon=True).start()
    address = f"127.0.0.1:{stub.recv()}"
    os.environ |= build_isolated_environment(address) | {"AWS_ENDPOINT_URL_DYNAMODB": f"http://{address}"}
    settings = load_settings({})
    run_gates = GateRunner(settings.policy.load_policies(), create_fixed_rate_sampler(0)).run_gates
    traces = (parse_trace(body) for body, _ in generate_trace_records(SIZES["0.6 KB"], DECISION_COUNT))
    decisions = (run_gates(trace, content_hash, NOW, 0, NOW) for trace, content_hash, _ in traces)
    records = [(decision, orjson.dumps(decision)) for decision in decisions]
    with open_store(settings.store) as store:
        print(
            f"{statistics.median(measure_cpu_us(store, records) for _ in range(7)):.1f} microseconds of CPU a decision"
        )


if __name__ == "__main__":
    main()
