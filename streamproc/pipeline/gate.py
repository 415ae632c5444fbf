"""The `gate` role: validates traces, and immediately decides those that are not sent to the judge."""

import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing
from typing import Any, NamedTuple

import orjson

from streamproc.core.contracts.records import WAITING, PendingDict, format_record_time, format_time, get_partition_key
from streamproc.core.validation.trace_parser import InvalidTrace, get_ignored_fields, parse_trace
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.evaluation.lost_runs import build_lost_notice
from streamproc.kafka.producer import BufferedProducer
from streamproc.metrics.pipeline import (
    DECISIONS,
    GATE_FAILURES,
    IGNORED_FIELDS,
    JUDGE_JOBS,
    POLICY_MATCHES,
    UNSAMPLED_TRACES,
)
from streamproc.pipeline.pacing import FixedSampler, PacedSampler, create_gate_sampler
from streamproc.pipeline.pseudonym_key import PseudonymKeyLoader, check_configured_key
from streamproc.pipeline.risk_scoring import RiskModelPoller
from streamproc.runtime.agent import AgentContext, agent
from streamproc.runtime.batches import Batches

_RATE_UPDATE_INTERVAL_S = 0.1
_MAX_BUFFERED_NOTICES = 5000

log = logging.getLogger(__name__)


class GateResources(NamedTuple):
    gate_runner: GateRunner
    sampler: FixedSampler | PacedSampler
    risk_models: RiskModelPoller
    thresholds: dict[str, orjson.Fragment]
    """By policy id."""


class _NoticeBuffer:
    """Delays WAITING notices until the broker has acknowledged their jobs.

    If only a notice were delivered, and its trace were gated again under another policy, no decision would replace it.
    """

    def __init__(self, producer: BufferedProducer) -> None:
        self._producer = producer
        self._records: list[tuple[bytes, str]] = []

    def add_notice(self, value: bytes, key: str) -> None:
        """Call it after the job is sent."""
        self._records.append((value, key))
        if len(self._records) >= _MAX_BUFFERED_NOTICES:
            self.send_notices()

    def send_notices(self) -> None:
        if self._records:
            self._producer.flush_and_verify()
            self._producer.send_records("waiting", self._records)
            self._records = []


@asynccontextmanager
async def open_gates(context: AgentContext) -> AsyncIterator[GateResources]:
    policies = context.settings.policy.load_policies()
    for policy in policies.all:
        log.info("policy", extra={"policy": policy.name, "policy_id": policy.id})
        POLICY_MATCHES.labels(policy.id)
        for policy_gate in policy.gates:
            GATE_FAILURES.labels(policy_gate.name)
    thresholds = {policy.id: orjson.Fragment(orjson.dumps(policy.thresholds)) for policy in policies.all}
    check_configured_key(context.settings.store)
    key_loader = PseudonymKeyLoader(context.settings.store)
    with (
        closing(create_gate_sampler(context, policies)) as sampler,
        closing(key_loader),
        closing(RiskModelPoller(context.settings)) as risk_models,
    ):
        gate_runner = GateRunner(policies, sampler.sample, sampler.rule_samplers, key_loader.get_pseudonymizer)
        yield GateResources(gate_runner, sampler, risk_models, thresholds)


@agent("raw-traces", name="gate", lifespan=open_gates)
async def gate_traces(batches: Batches, resources: GateResources) -> None:
    batches.run_periodically(_RATE_UPDATE_INTERVAL_S, lambda: resources.risk_models.update_gates(resources.gate_runner))
    batches.run_periodically(_RATE_UPDATE_INTERVAL_S, resources.sampler.update_rate)
    notices = _NoticeBuffer(batches.producer)
    batches.add_checkpoint_hook(notices.send_notices)
    async for batch in batches:
        _count_outcomes(_gate_batch(batches.iterate_records(batch), resources, batches, notices))


def _gate_batch(
    records: Iterable[Any], resources: GateResources, batches: Batches, notices: _NoticeBuffer
) -> list[tuple[str, ...]]:
    """Return the policy id and the reasons of each valid trace."""
    run_gates, dumps, now = resources.gate_runner.run_gates, orjson.dumps, format_time(time.time())
    # Each result is produced immediately, while its bytes are still in the CPU cache.
    send_decision, send_notice, send_job = map(batches.producer.create_sender, ("decisions", "waiting", "judge-jobs"))
    outcomes = []
    last_timestamp, received_at = None, now
    for record in records:
        timestamp = record.timestamp()
        if timestamp != last_timestamp:  # the broker gives a whole record batch one timestamp
            last_timestamp, received_at = timestamp, format_record_time(timestamp[1], now)
        try:
            trace, content_hash, body = parse_trace(record.value(), received_at)
        except InvalidTrace as error:
            batches.send_dead_letter(record, error.reason, str(error), error.violations)
            notice = build_lost_notice(record.value(), resources.gate_runner.policies, received_at, record.offset())
            send_notice(dumps(notice), get_partition_key(notice))
            continue
        if type(trace) is not dict:  # a `NormalizedTrace`
            for field in get_ignored_fields(trace):
                IGNORED_FIELDS.labels(field).inc()
        decision = run_gates(trace, content_hash, received_at, record.offset(), now)
        del trace  # before the next is parsed: each can take 40 times the size of its record
        outcomes.append((decision["policy_id"], *decision["reasons"]))
        if decision["overall_status"] == WAITING:
            send_job(_encode_job(decision, body, resources.thresholds[decision["policy_id"]]), decision["trace_id"])
            notices.add_notice(dumps(decision), get_partition_key(decision))
        else:
            send_decision(dumps(decision), get_partition_key(decision))
    return outcomes


def _count_outcomes(outcomes: list[tuple[str, ...]]) -> None:
    for (policy_id, *reasons), count in Counter(outcomes).items():
        POLICY_MATCHES.labels(policy_id).inc(count)
        if not reasons:
            JUDGE_JOBS.inc(count)
        elif reasons[0].startswith("gate_failed:"):
            DECISIONS.labels("gate", "FAIL").inc(count)
            for reason in reasons:
                GATE_FAILURES.labels(reason.partition(":")[2]).inc(count)
        else:
            DECISIONS.labels("gate", "UNJUDGED").inc(count)
            UNSAMPLED_TRACES.labels(reasons[0]).inc(count)


def _encode_job(notice: PendingDict, trace_json: bytes, thresholds: orjson.Fragment) -> bytes:
    # The trace's bytes are embedded unchanged: re-serializing could round a large number or exceed the size limit.
    return orjson.dumps({**notice, "thresholds": thresholds, "trace": orjson.Fragment(trace_json)})
