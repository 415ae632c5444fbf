"""The interface that controls the rate and cost of LLM calls. Every delay of a call goes through it."""

import asyncio
from typing import NamedTuple, Protocol

from streamproc.llm.errors import JudgeError


class Reservation(NamedTuple):
    """The maximum usage of a request that is about to be sent."""

    model: str
    tokens: int
    """Estimated input tokens plus `max_tokens`, which is what Bedrock reserves."""
    cost_usd: float
    """The price of `tokens`, with none cached."""
    call_index: int
    """The number of earlier calls for the same job. Started jobs have priority over new ones."""


class Spend(NamedTuple):
    """The actual usage of a call. A call whose response was lost outside an outage is charged its whole reservation."""

    tokens: int
    """As the quota counts them: cache reads are free."""
    cost_usd: float


class EvaluationAbortedError(Exception):
    """Ends a job's calls. The job gets a verdict if it has enough samples, and is UNJUDGED otherwise."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        """A reason code for the decision, such as `budget_spent`."""


class Limiter(Protocol):
    """Called on the I/O loop. Its coroutines may raise `EvaluationAbortedError`."""

    async def acquire_reservation(self, reservation: Reservation) -> None:
        """Wait until the call may start."""

    def release_reservation(self, reservation: Reservation, spend: Spend, error: JudgeError | None) -> None:
        """Called exactly once after each successful `acquire_reservation`."""

    async def sleep(self, delay_s: float) -> None:
        """Wait for a backoff delay or a pause."""


class NoOpLimiter:
    async def acquire_reservation(self, reservation: Reservation) -> None:
        pass

    def release_reservation(self, reservation: Reservation, spend: Spend, error: JudgeError | None) -> None:
        pass

    async def sleep(self, delay_s: float) -> None:
        await asyncio.sleep(delay_s)
