"""Sends valid and invalid traffic, and records what the broker or the API acknowledged."""

import itertools
import random
import threading
import time
from contextlib import suppress

import orjson
import urllib3
from confluent_kafka import KafkaException

from benchmarks.chaos.policies import FUNCTION_GATE_APPLICATION
from benchmarks.chaos.traffic import DEFAULT_SCORE, EXAMPLE, Expected, build_agent_run, build_trace, get_expected
from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.kafka.producer import BufferedProducer, DeliveryError
from streamproc.web.ingest import MAX_BATCH_RECORDS
from tests.support.faults import LOG_LINE, send_compressed
from tests.support.otlp import make_export_request
from tests.support.worst_case import PAYLOADS, generate_records

POISON = (None, b"", b"\xff\xfe", b"[]", b'{"trace_id": 1e999}', b'{"a":' * 5000 + b"1" + b"}" * 5000, b'{"x": 1}')
_TRACES_PER_AGENT_RUN = 200


class Load:
    def __init__(self, cluster, api_urls, seed, flood_every):
        self.traces = 0
        """Numbered traces acknowledged so far."""
        self.other_traces = {}
        """The `Expected` of every other acknowledged trace, by trace id."""
        self.agent_ids = set()
        self.poison_keys = set()
        self.canary_versions = set()
        self.faults = {
            "resends": self._resend_traces,
            "poison records": self._send_poison_records,
            "largest record": self._send_largest_trace,
            "worst-case payload": self._send_worst_case_trace,
            "110 MB zstd record": self._send_compressed_record,
            "clocks far off": self._send_extreme_timestamps,
            "sum over 64 bits": self._send_extreme_latencies,
            "faulty function gate": self._send_gate_faults,
            "canary in a version flood": self._send_canary,
        }
        self._cluster = cluster
        self._api_urls = api_urls
        self._flood_every = flood_every
        self._producer = BufferedProducer(cluster)
        self._sending = threading.Lock()
        self._rng = random.Random(seed)
        self._names = itertools.count()

    def get_acknowledged_ids(self):
        return {f"t{number}" for number in range(self.traces)} | self.other_traces.keys()

    def get_expected(self, trace_id):
        return self.other_traces.get(trace_id) or get_expected(int(trace_id[1:]), self._flood_every)

    def send_new_traces(self, count):
        """A tenth go to the API. Agent runs are sent in addition."""
        self._send_agent_runs(count // _TRACES_PER_AGENT_RUN)
        traces = [build_trace(number, self._flood_every) for number in range(self.traces, self.traces + count)]
        self._send_traces(traces[count // 10 :])
        for start in range(0, count // 10, MAX_BATCH_RECORDS):
            body = orjson.dumps(traces[start : min(start + MAX_BATCH_RECORDS, count // 10)])
            self._post_body("/traces", body, "application/json", 202)
        self.traces += count

    def send_other_traces(self, count, score=DEFAULT_SCORE, record_options=None, **fields):
        traces = [self._build_other_trace(**fields) for _ in range(count)]
        self._send_traces(traces, **(record_options or {}))
        self.other_traces.update({trace["trace_id"]: Expected(score, trace["run_group_id"]) for trace in traces})

    def _send_agent_runs(self, count):
        """The child spans go in one OTLP request, and then the root spans in another."""
        if not count:
            return
        runs = [build_agent_run(len(self.agent_ids) + index) for index in range(count)]
        trace_ids, outcomes, children, roots = zip(*runs, strict=True)
        for spans in (itertools.chain(*children), roots):
            self._post_body("/v1/traces", make_export_request(*spans), "application/x-protobuf", 200)
        self.agent_ids.update(trace_ids)
        self.other_traces.update(zip(trace_ids, outcomes, strict=True))

    def _resend_traces(self):
        numbers = self._rng.sample(range(self.traces), min(self.traces, 2000))
        self._send_traces(build_trace(number, self._flood_every) for number in numbers)

    def _send_poison_records(self):
        records = [(value, f"poison-{next(self._names)}") for value in POISON]
        self._deliver_records(records)
        self.poison_keys.update(key for _, key in records)

    def _send_largest_trace(self):
        trace = self._build_other_trace(final_response="")
        self.send_other_traces(1, **trace | {"final_response": "x" * (MAX_TRACE_BYTES - len(orjson.dumps(trace)))})

    def _send_worst_case_trace(self):
        trace = self._build_other_trace()
        shape = self._rng.choice(sorted(PAYLOADS))
        (record,) = generate_records(shape, 1, lambda trace_id, **fields: trace | fields)
        self._deliver_records([(record, trace["trace_id"])])
        self.other_traces[trace["trace_id"]] = Expected(DEFAULT_SCORE)

    def _send_compressed_record(self):
        while True:
            with suppress(DeliveryError, KafkaException):
                send_compressed(self._cluster, "raw-traces", [LOG_LINE.encode() * 2_750_000])
                return self.poison_keys.add("0")  # `send_compressed` keys records by index

    def _send_extreme_timestamps(self):
        options = {"timestamp": self._rng.choice([1, 2**46])}
        for timestamp in ("0001-01-01T00:00:00+14:00", "1970-01-01T00:00:00Z", "9999-12-31T23:59:59-12:00"):
            self.send_other_traces(1, record_options=options, timestamp=timestamp)

    def _send_extreme_latencies(self):
        """One run group puts them in one partition's rollup."""
        self.send_other_traces(2100, None, total_latency_ms=2**53 - 1, run_group_id="slowest", application="slow")

    def _send_gate_faults(self):
        for fault, count, score in (("slow", 4, DEFAULT_SCORE), ("crash", 1, None), ("hang", 1, None)):
            self.send_other_traces(count, score, application=FUNCTION_GATE_APPLICATION, metadata={"gate_fault": fault})

    def _send_canary(self):
        version = f"canary-{next(self._names)}"
        self.send_other_traces(500, prompt_version=version)
        self.canary_versions.add(version)

    def _build_other_trace(self, **fields):
        return EXAMPLE | {"trace_id": f"other-{next(self._names)}", "run_group_id": ""} | fields

    def _send_traces(self, traces, **options):
        self._deliver_records([(orjson.dumps(trace), trace["trace_id"]) for trace in traces], **options)

    def _post_body(self, path, body, content_type, expected_status):
        """Retry on each API replica until one responds with `expected_status`."""
        options = {"body": body, "headers": {"content-type": content_type}, "timeout": 10, "retries": False}
        while True:
            for url in self._api_urls():
                with suppress(urllib3.exceptions.HTTPError):
                    if urllib3.request("POST", url + path, **options).status == expected_status:
                        return
            time.sleep(0.2)

    def _deliver_records(self, records, **options):
        """Resend all `records` to `raw-traces` until the broker acknowledges them."""
        with self._sending:
            while True:
                try:
                    for value, key in records:
                        self._producer.send_record("raw-traces", value, key, **options)
                    return self._producer.flush_and_verify()
                except (DeliveryError, KafkaException):
                    self._producer.close()
                    self._producer = BufferedProducer(self._cluster)
