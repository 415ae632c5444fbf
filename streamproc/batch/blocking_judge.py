"""A blocking interface to the judge, with its own quota and budget. Usable from any thread or event loop."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import orjson

from streamproc.common.json_memory import estimate_parsed_bytes
from streamproc.core.contracts.records import DecisionDict, JudgeJobDict, TraceDict
from streamproc.evaluation.judge import Judge
from streamproc.evaluation.scheduler import EvaluationScheduler, wait_for_future
from streamproc.llm.transport import UsageAccumulator
from streamproc.policy.policy import Policies
from streamproc.quota.budget import require_prices
from streamproc.quota.rate_limiter import QuotaLimiter
from streamproc.settings import Settings

if TYPE_CHECKING:
    from streamproc.reports import PairwiseComparison, RubricReport

T = TypeVar("T")


class BlockingJudge:
    """Cancelling a returned future stops its job's remaining calls."""

    def __init__(self, policies: Policies, settings: Settings) -> None:
        self._limiter = QuotaLimiter(settings.budget)
        self.async_judge = Judge(policies, settings, self._limiter)
        require_prices(self.async_judge.unpriced_models, settings.budget)
        self._scheduler = EvaluationScheduler(self._limiter)

    @property
    def spent_usd(self) -> float:
        return self._limiter.budget.spent_usd

    def submit_trace(self, job: JudgeJobDict) -> Future[DecisionDict]:
        return self._submit_job(partial(self.async_judge.judge_job, job), estimate_parsed_bytes(orjson.dumps(job)))

    def submit_duplicate(self, job: JudgeJobDict, original: Future[DecisionDict]) -> Future[DecisionDict]:
        """Reuse the decision of `original`, a job with the same content hash, without a call."""
        received_at, received_offset = job["received_at"], job["received_offset"]

        async def copy_decision(_: UsageAccumulator) -> DecisionDict:
            await wait_for_future(original)
            return {**original.result(), "received_at": received_at, "received_offset": received_offset}

        return self._submit_job(copy_decision)

    def submit_comparison(self, a: TraceDict, b: TraceDict) -> "Future[PairwiseComparison]":
        return self._submit_job(partial(self.async_judge.compare_traces, a, b))

    def submit_document(self, document: str, name: str) -> "Future[RubricReport]":
        return self._submit_job(partial(self.async_judge.grade_document, document, name), len(document))

    def check_models(self) -> list[str]:
        return self._submit_job(self.async_judge.check_models).result()

    def begin_drain(self) -> None:
        self._scheduler.begin_drain()

    def close(self) -> None:
        self._scheduler.close()

    def _submit_job(self, evaluate: Callable[[UsageAccumulator], Awaitable[T]], size_bytes: int = 0) -> Future[T]:
        self._scheduler.wait_for_capacity(size_bytes)
        return self._scheduler.submit_job(evaluate, size_bytes)
