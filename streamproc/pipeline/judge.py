"""The `judge` agent: produces a decision for every job, and pays for each verdict once."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, closing
from functools import partial
from typing import NamedTuple, cast

import orjson
from confluent_kafka import Message

from streamproc.common.json_memory import estimate_parsed_bytes
from streamproc.core.contracts.records import (
    DecisionDict,
    JudgeJobDict,
    format_time,
    get_partition_key,
)
from streamproc.core.limits import MAX_DECISION_BYTES
from streamproc.core.sampling import BUDGET_SPENT
from streamproc.core.validation.record_reader import InvalidRecordError, RecordReader
from streamproc.evaluation.gate_runner import build_decision
from streamproc.evaluation.judge import Judge
from streamproc.evaluation.scheduler import (
    DeadlineExceededError,
    EvaluationScheduler,
    raise_open_file_limit,
    wait_for_future,
)
from streamproc.kafka.topics import MAX_RECORD_BYTES
from streamproc.llm.retrying_client import JUDGE_ERROR
from streamproc.metrics.budget import JOBS_ENDED, JOBS_IN_FLIGHT
from streamproc.metrics.pipeline import DECISIONS
from streamproc.pipeline.on_demand import attach_on_demand_result, reserve_on_demand_cost
from streamproc.pipeline.usage import JudgeUsageReporter
from streamproc.pipeline.verdict_cache import VerdictCache, build_verdict_key
from streamproc.quota.budget import require_prices
from streamproc.quota.rate_limiter import QuotaLimiter
from streamproc.runtime.agent import AgentContext, agent
from streamproc.runtime.batches import Batches
from streamproc.runtime.table import Key

DEADLINE_EXCEEDED = "deadline_exceeded"

_STATUS_INTERVAL_S = 0.1
_DRAIN_POLL_S = 0.02
_DRAIN_IDLE_TIMEOUT_S = 4.0
_UNJUDGED_OUTCOMES = (DEADLINE_EXCEEDED, BUDGET_SPENT, JUDGE_ERROR)


class JudgeResources(NamedTuple):
    judge: Judge
    limiter: QuotaLimiter
    scheduler: EvaluationScheduler
    usage_reporter: JudgeUsageReporter | None


@asynccontextmanager
async def open_judge(context: AgentContext) -> AsyncIterator[JudgeResources]:
    settings = context.settings
    policies, limiter = settings.policy.load_policies(), QuotaLimiter(settings.budget)
    judge = Judge(policies, settings, limiter, retry_forever=True)
    require_prices(judge.unpriced_models, settings.budget)
    with ExitStack() as stack:
        usage_reporter = None
        if not judge.is_local:
            raise_open_file_limit()
            usage_reporter = JudgeUsageReporter(context.cluster, context.producer, limiter, "judge")
            stack.callback(usage_reporter.close)
        scheduler = stack.enter_context(closing(EvaluationScheduler(limiter)))
        yield JudgeResources(judge, limiter, scheduler, usage_reporter)


@agent("judge-jobs", name="judge", table="raw", lifespan=open_judge)
async def judge_traces(batches: Batches, resources: JudgeResources) -> None:
    with closing(_JobProcessor(batches, resources)) as processor:
        processor.update_status()
        batches.run_periodically(_STATUS_INTERVAL_S, processor.update_status)
        async for batch in batches:
            for record in batches.iterate_records(batch, resources.scheduler.is_full):
                processor.process_record(record)
            processor.update_capacity()
        await processor.drain_jobs()


class _JobProcessor:
    """The jobs of one partition assignment."""

    def __init__(self, batches: Batches, resources: JudgeResources) -> None:
        self._batches = batches
        self._judge, self._limiter, self._scheduler, self._usage_reporter = resources
        self._reader = RecordReader("judge_job.json")
        self._verdict_cache = VerdictCache(batches.table)
        self._futures_by_key: dict[Key, Future[DecisionDict]] = {}
        self._is_draining = False

    def process_record(self, record: Message) -> None:
        try:
            job = self._read_job(record)
        except InvalidRecordError as error:
            self._batches.send_dead_letter(record, "invalid_record", str(error))
            return
        self._start_job(record, job)

    def update_capacity(self) -> None:
        if not self._judge.is_local:
            self._batches.set_capacity(self._scheduler.get_capacity(MAX_RECORD_BYTES))

    def update_status(self) -> None:
        self.update_capacity()
        JOBS_IN_FLIGHT.set(self._scheduler.pending_count)
        if self._usage_reporter:
            self._usage_reporter.raise_if_failed()
            self._usage_reporter.backlog = self._batches.lag

    async def drain_jobs(self) -> None:
        """Wait for the partly paid jobs, until no response has arrived for `_DRAIN_IDLE_TIMEOUT_S`."""
        self._is_draining, started_s = True, time.monotonic()
        self._scheduler.begin_drain()
        while self._scheduler.pending_count:
            if time.monotonic() - max(started_s, self._limiter.last_response_s) >= _DRAIN_IDLE_TIMEOUT_S:
                break
            await asyncio.sleep(_DRAIN_POLL_S)

    def close(self) -> None:
        self._scheduler.cancel_all_jobs()
        JOBS_IN_FLIGHT.set(0)
        if self._usage_reporter:
            self._usage_reporter.backlog = 0

    def _read_job(self, record: Message) -> JudgeJobDict:
        job = self._reader.read_record(record.value())
        try:
            size_bytes = len(orjson.dumps({**job, "trace": None}))
        except TypeError:
            raise InvalidRecordError("the job is nested too deeply to be serialized in a decision") from None
        if size_bytes > MAX_DECISION_BYTES:
            raise InvalidRecordError(
                f"the job has {size_bytes:,} bytes without its trace; a decision has at most {MAX_DECISION_BYTES:,}"
            )
        job["trace"]["trace_id"] = job["trace_id"]
        return job

    def _start_job(self, record: Message, job: JudgeJobDict) -> None:
        now_s, key = time.time(), build_verdict_key(record.partition() or 0, job)
        deadline_s = record.timestamp()[1] / 1000 + self._batches.context.settings.budget.deadline_s
        size_bytes = estimate_parsed_bytes(record.value() or b"")
        if cached_decision := self._verdict_cache.get_cached(key, job, format_time(now_s)):
            self._emit_decision(cached_decision, "reused")
        elif deadline_s <= now_s:
            self._emit_expired(job)
        elif self._judge.is_local:  # free and deterministic, so neither scheduled nor cached
            self._emit_decision(self._judge.judge_locally(job, log_errors=True))
        elif original := self._futures_by_key.get(key):
            resolved = self._scheduler.submit_job(lambda _: wait_for_future(original), size_bytes, deadline_s)
            self._batches.start_task(self._restart_duplicate(record, job, resolved), [record])
        elif job.get("unjudged_decision") and not self._reserve_on_demand_cost(key[0], job, now_s):
            self._emit_decision(build_decision(job, "UNJUDGED", [BUDGET_SPENT], format_time(now_s)))
        else:
            evaluate = partial(self._judge.judge_job_or_log_error, job)
            future = self._scheduler.submit_job(evaluate, size_bytes, deadline_s, self._emit_late_decision)
            self._futures_by_key[key] = future
            self._batches.start_task(self._complete_job(key, job, future), [record])

    def _reserve_on_demand_cost(self, partition: int, job: JudgeJobDict, now_s: float) -> bool:
        budget_usd = self._batches.context.settings.budget.daily_budget_usd
        return not budget_usd or reserve_on_demand_cost(
            self._batches.table, partition, self._judge.estimate_job(job).cost_usd, budget_usd, now_s
        )

    async def _complete_job(self, key: Key, job: JudgeJobDict, future: Future[DecisionDict]) -> None:
        try:
            decision = await asyncio.wrap_future(future)
        except DeadlineExceededError:
            self._emit_expired(job)
        else:
            self._emit_decision(decision)
            if _get_outcome(decision) == "judged":
                self._verdict_cache.put_cached(key, decision)
        finally:
            del self._futures_by_key[key]

    async def _restart_duplicate(self, record: Message, job: JudgeJobDict, original_resolved: Future[None]) -> None:
        """Once the original job has ended, its verdict is usually in the cache."""
        try:
            await asyncio.wrap_future(original_resolved)
        except DeadlineExceededError:
            self._emit_expired(job)
            return
        if self._is_draining:
            raise asyncio.CancelledError  # the record is redelivered
        self._start_job(record, job)

    def _emit_expired(self, job: JudgeJobDict) -> None:
        self._emit_decision(build_decision(job, "UNJUDGED", [DEADLINE_EXCEEDED], format_time(time.time())))

    def _emit_late_decision(self, decision: DecisionDict) -> None:
        """Runs on the I/O loop. The verdict is paid for, and its revision supersedes the UNJUDGED decision."""
        if decision["revision"]:
            self._emit_decision(decision)

    def _emit_decision(self, decision: DecisionDict, outcome: str | None = None) -> None:
        outcome = outcome or _get_outcome(decision)
        if unjudged_decision := decision.get("unjudged_decision"):  # copied from the job
            decision = attach_on_demand_result(cast(DecisionDict, unjudged_decision), decision)
        self._batches.producer.send_record("decisions", orjson.dumps(decision), get_partition_key(decision))
        DECISIONS.labels("judge", decision["overall_status"]).inc()
        JOBS_ENDED.labels(outcome).inc()


def _get_outcome(decision: DecisionDict) -> str:
    reasons = decision["reasons"] if decision["overall_status"] == "UNJUDGED" else ()
    return next((reason for reason in _UNJUDGED_OUTCOMES if reason in reasons), "judged")
