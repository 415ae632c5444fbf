"""The argument of an agent function."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from confluent_kafka import Message

from streamproc.common.errors import StreamprocError
from streamproc.core.validation.trace_parser import Violation
from streamproc.kafka.dead_letters import send_dead_letter

if TYPE_CHECKING:
    from streamproc.runtime.assignment import Assignment
    from streamproc.runtime.table import PartitionedTable

Result = TypeVar("Result")


class Batches:
    """The records of one partition assignment. Use it only on the agent's event loop.

    Iteration yields non-empty lists of records, in offset order within each partition, and ends on a rebalance or
    shutdown. A batch counts as processed when the next is requested. Checkpoints are taken between batches.
    """

    def __init__(self, assignment: "Assignment") -> None:
        self._assignment = assignment
        self.context = assignment.context
        self.producer = assignment.context.producer
        self.partitions: Sequence[int] = assignment.partitions

    def __aiter__(self) -> AsyncIterator[list[Message]]:
        return aiter(self._assignment.stream)

    @property
    def table(self) -> "PartitionedTable":
        """A mapping from `(partition, key)` to values, committed in one transaction with the offsets."""
        if self._assignment.table is None:
            raise StreamprocError(f'agent {self.context.name} has no table; pass table="json" to the decorator')
        return self._assignment.table

    @property
    def lag(self) -> int:
        """The number of uncommitted records on the assigned partitions at the last checkpoint."""
        return self._assignment.lag

    def iterate_records(self, batch: list[Message], is_full: Callable[[], bool] | None = None) -> Iterator[Message]:
        """Yield the records of the current `batch` for up to a second, or until `is_full` returns True.

        The rest are delivered again in later batches, so a sudden slowdown does not delay checkpoints.
        """
        return self._assignment.channel.iterate_records(batch, is_full)

    def start_task(self, awaitable: Awaitable[Result], records: Sequence[Message] = ()) -> asyncio.Future[Result]:
        """Run `awaitable` in the background until the assignment ends. An exception in it fails the agent.

        No offset from `records` on is committed until it succeeds. If it is cancelled, they are redelivered to the
        next assignment.
        """
        return self._assignment.start_task(awaitable, records)

    def run_periodically(self, interval_s: float, callback: Callable[[], object]) -> None:
        """Call `callback` every `interval_s` until the assignment ends, whether or not records arrive."""

        async def repeat_callback() -> None:
            while True:
                await asyncio.sleep(interval_s)
                callback()

        self.start_task(repeat_callback())

    def set_capacity(self, record_count: int) -> None:
        """Limit later batches to `record_count` records. At 0 none is fetched, and checkpoints continue."""
        self._assignment.channel.set_capacity(record_count)

    def add_checkpoint_hook(self, callback: Callable[[], object]) -> None:
        """Call `callback` before each checkpoint, to write state that is buffered in memory to the table."""
        self._assignment.checkpoint_hooks.append(callback)

    def send_dead_letter(self, record: Message, reason: str, error: str, violations: Sequence[Violation] = ()) -> None:
        """Send `record` to `dead-letters`. `reason` is a metric label; `error` must not quote the record."""
        send_dead_letter(self.producer, self.context.name, record, reason, error, violations)
