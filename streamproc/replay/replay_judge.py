"""The judge of a replay. It claims a fair share of the quota and budget, so live jobs never queue behind it."""

import time
from collections import deque
from concurrent.futures import Future
from functools import partial
from math import inf

from confluent_kafka import Message

from streamproc.common.errors import StreamprocError
from streamproc.common.json_memory import estimate_parsed_bytes
from streamproc.core.contracts.records import DecisionDict, JudgeJobDict
from streamproc.core.sampling import BUDGET_SPENT
from streamproc.evaluation.judge import Judge
from streamproc.evaluation.scheduler import EvaluationScheduler, raise_open_file_limit
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.kafka.topics import MAX_RECORD_BYTES
from streamproc.pipeline.usage import JudgeUsageReporter
from streamproc.policy.policy import Policies
from streamproc.quota.budget import require_prices
from streamproc.quota.rate_limiter import QuotaLimiter
from streamproc.settings import Settings

_DRAIN_TIMEOUT_S = 15


class ReplayJudge:
    def __init__(
        self, policies: Policies, settings: Settings, client_factory: KafkaClientFactory, producer: BufferedProducer
    ) -> None:
        limiter = QuotaLimiter(settings.budget)
        self.judge = Judge(policies, settings, limiter, retry_forever=True)
        require_prices(self.judge.unpriced_models, settings.budget)
        self.error: StreamprocError | None = None
        """Set when no more jobs can be judged."""
        raise_open_file_limit()
        self._scheduler = EvaluationScheduler(limiter)
        self._resolved_futures: deque[Future[DecisionDict]] = deque()
        self._uncollected_count = 0
        self._drain_deadline_s = inf
        self._usage_reporter = (
            None if self.judge.is_local else JudgeUsageReporter(client_factory, producer, limiter, "replay")
        )

    @property
    def has_capacity(self) -> bool:
        return self._scheduler.get_capacity(MAX_RECORD_BYTES) > 0

    @property
    def is_busy(self) -> bool:
        return self._uncollected_count > 0 and time.monotonic() < self._drain_deadline_s

    def submit_job(self, record: Message, job: JudgeJobDict) -> None:
        future = self._scheduler.submit_job(
            partial(self.judge.judge_job_or_log_error, job), estimate_parsed_bytes(record.value() or b"")
        )
        self._uncollected_count += 1
        future.add_done_callback(self._resolved_futures.append)

    def collect_decisions(self) -> list[DecisionDict]:
        """Return the decisions made since the last call."""
        if self._usage_reporter:
            self._usage_reporter.raise_if_failed()
        if pause_reason := self.judge.pause_reason:
            self.error = StreamprocError(pause_reason)
        decisions = []
        while self._resolved_futures:
            future = self._resolved_futures.popleft()
            self._uncollected_count -= 1
            if future.cancelled():
                continue
            if BUDGET_SPENT in future.result()["reasons"]:
                self.error = StreamprocError("today's STREAMPROC_JUDGE_DAILY_BUDGET_USD is spent")
            else:
                decisions.append(future.result())
        return decisions

    def begin_drain(self) -> None:
        """Let only the partly paid jobs continue, for at most `_DRAIN_TIMEOUT_S`."""
        self._drain_deadline_s = min(self._drain_deadline_s, time.monotonic() + _DRAIN_TIMEOUT_S)
        if self.judge.pause_reason:
            self._scheduler.cancel_all_jobs()
        else:
            self._scheduler.begin_drain()

    def close(self) -> None:
        self._scheduler.close()
        if self._usage_reporter:
            self._usage_reporter.close()
