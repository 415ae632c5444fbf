"""The `assemble` role: repartitions OpenTelemetry spans by trace id, and joins them into one record per trace."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing
from typing import Any

import orjson
from confluent_kafka import Message

from streamproc.core.contracts.records import format_time, get_partition_key
from streamproc.core.limits import MAX_TRACE_BYTES
from streamproc.evaluation.lost_runs import build_lost_notice
from streamproc.metrics.ingest import ASSEMBLED, SKIPPED_TRACES, SPANS
from streamproc.otlp.assembly import Assembler, AssemblyResult
from streamproc.otlp.limitations import NO_MODEL_CALL
from streamproc.otlp.request_steps import read_request_steps
from streamproc.otlp.requests import InvalidOtlpError, parse_request
from streamproc.otlp.steps import Step
from streamproc.pipeline.watermark import Offsets, Watermark
from streamproc.policy.policy import Policies
from streamproc.runtime.agent import AgentContext, agent
from streamproc.runtime.batches import Batches

_SPANS, _STEPS = "otlp-spans", "trace-steps"
_TRACE_ID = re.compile(rb"[0-9a-f]{32}")
_MAX_BATCH_RECORDS = 200  # one request can contain hundreds of spans
_PROGRESS_INTERVAL_S = 0.1
_SWEEP_INTERVAL_S = 0.5
_MAX_SWEEP_DURATION_S = 0.3
_SWEEP_BATCH_SIZE = 500

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_policies(context: AgentContext) -> AsyncIterator[Policies]:
    """A lost run is counted under the policy that would have gated it."""
    yield context.settings.policy.load_policies()


@agent(_SPANS, _STEPS, name="assemble", table="raw", lifespan=open_policies)
async def assemble_traces(batches: Batches, policies: Policies) -> None:
    context = batches.context
    with closing(Watermark(context.cluster, context.name, _SPANS, _STEPS, batches.partitions)) as watermark:
        processor = _SpanProcessor(batches, watermark, policies)
        batches.set_capacity(_MAX_BATCH_RECORDS)
        batches.run_periodically(_PROGRESS_INTERVAL_S, processor.advance_time)
        async for batch in batches:
            processor.process_records(batches.iterate_records(batch))


class _SpanProcessor:
    def __init__(self, batches: Batches, watermark: Watermark, policies: Policies) -> None:
        self._batches = batches
        self._cluster = batches.context.cluster
        self._watermark = watermark
        self._policies = policies
        ingest = batches.context.settings.ingest
        self._assemblers = {
            partition: Assembler(batches.table, partition, ingest.span_grace_s, ingest.span_timeout_s)
            for partition in batches.partitions
        }
        self._processed_offsets: Offsets = {}
        self._next_sweep_s = 0.0
        self._logged_advice: set[str] = set()

    def process_records(self, records: Iterable[Any]) -> None:
        spans_topic = self._cluster.qualify_name(_SPANS)
        for record in records:
            if record.topic() == spans_topic:
                self._repartition_spans(record)
            else:
                self._add_steps(record)
            self._processed_offsets[record.topic(), record.partition()] = record.offset() + 1

    def advance_time(self) -> None:
        """Report progress to the watermark, and close the traces that are due."""
        if self._processed_offsets:
            self._batches.producer.flush_and_verify()
            self._watermark.mark_processed(self._processed_offsets)
            self._processed_offsets = {}
        if time.monotonic() >= self._next_sweep_s:
            self._close_due_traces()

    def _repartition_spans(self, record: Message) -> None:
        try:
            request = parse_request(record.value() or b"")
        except InvalidOtlpError as error:
            return self._batches.send_dead_letter(record, "not_otlp", str(error))
        steps, invalid_count, ignored_count = read_request_steps(request)
        by_trace: defaultdict[str, list[Step]] = defaultdict(list)
        for trace_id, step in steps:
            by_trace[trace_id].append(step)
            ignored_count += step["kind"] == "other"
        for outcome, count in (("ignored", ignored_count), ("invalid", invalid_count)):
            if count:
                SPANS.labels(outcome).inc(count)
        for trace_id, trace_steps in by_trace.items():
            encoded = orjson.dumps(trace_steps)
            for value in [encoded] if len(encoded) <= MAX_TRACE_BYTES else map(_encode_single_step, trace_steps):
                self._batches.producer.send_record(_STEPS, value, trace_id)
        return None

    def _add_steps(self, record: Any) -> None:
        try:
            steps = orjson.loads(record.value() or b"")
            if not (_TRACE_ID.fullmatch(record.key() or b"") and all(map(_is_step, steps))):
                raise ValueError
            orjson.dumps(steps)  # rejects nesting that parsing allows
        except (ValueError, TypeError):
            return self._batches.send_dead_letter(record, "invalid_record", "not an array of steps under a trace id")
        counts = self._assemblers[record.partition()].add_steps(
            record.key().decode(), steps, record.offset(), time.time()
        )
        for outcome, count in counts.items():
            if count:
                SPANS.labels(outcome).inc(count)
        return None

    def _close_due_traces(self) -> None:
        """Stop after `_MAX_SWEEP_DURATION_S`; the next call continues."""
        deadline = time.monotonic() + _MAX_SWEEP_DURATION_S
        for partition in list(self._assemblers):
            assembler = self._assemblers[partition] = self._assemblers.pop(partition)  # round-robin
            while due := assembler.list_due_traces(self._watermark.time_s, _SWEEP_BATCH_SIZE):
                for trace_id in due:
                    if closed := assembler.close_trace(trace_id, time.time()):
                        self._emit_result(closed, partition)
                    if time.monotonic() > deadline:
                        return
            if assembler.list_due_traces(time.time(), 1):
                self._watermark.request_advance()
        self._next_sweep_s = time.monotonic() + _SWEEP_INTERVAL_S

    def _emit_result(self, closed: AssemblyResult, partition: int) -> None:
        if closed.outcome is None:
            SKIPPED_TRACES.inc()
            self._log_advice(closed.trace_id, NO_MODEL_CALL)
            return
        if isinstance(closed.outcome, bytes):
            self._log_advice(closed.trace_id, closed.advice)
            # Not in the table's transaction, which would block every consumer of the topic. Duplicates count once.
            self._batches.producer.send_record("raw-traces", closed.outcome, closed.trace_id)
            ASSEMBLED.inc()
            return
        steps_record = Message(
            topic=self._cluster.qualify_name(_STEPS),
            partition=partition,
            offset=closed.last_offset,
            key=closed.trace_id.encode(),
            value=b"[" + b",".join(closed.steps) + b"]",
        )
        self._batches.send_dead_letter(steps_record, closed.outcome.reason, str(closed.outcome))
        now = format_time(time.time())
        notice = build_lost_notice(closed.build_partial_trace(), self._policies, now, closed.last_offset)
        self._batches.producer.send_record("waiting", orjson.dumps(notice), get_partition_key(notice))

    def _log_advice(self, trace_id: str, advice: str | None) -> None:
        """Log each cause once, since it usually affects all of an application's traces."""
        if advice and advice not in self._logged_advice:
            self._logged_advice.add(advice)
            log.warning("spans yield no verdict", extra={"trace_id": trace_id, "cause": advice})


def _encode_single_step(step: Step) -> bytes:
    encoded = orjson.dumps([step])
    if len(encoded) <= MAX_TRACE_BYTES:
        return encoded
    return orjson.dumps([{"kind": "other", "span_id": step["span_id"], "parent_id": "", "oversized": True}])


def _is_step(step: Any) -> bool:
    fields = ("kind", "span_id", "parent_id")
    return type(step) is dict and all(type(step.get(name)) is str and len(step[name]) <= 64 for name in fields)
