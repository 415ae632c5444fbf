"""Runs an agent function as a Faust agent for one partition assignment. All of it executes on the event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple, cast

import faust
from confluent_kafka import Message

from streamproc.common.errors import StreamprocError
from streamproc.runtime.agent import DRAIN_TIMEOUT_S, Agent, AgentContext
from streamproc.runtime.batches import Batches
from streamproc.runtime.changelog import TableChanges
from streamproc.runtime.channel import BatchChannel
from streamproc.runtime.json_table import JsonTable
from streamproc.runtime.state_store import RocksDBStateStore
from streamproc.runtime.table import PartitionedTable

_CANCEL_TIMEOUT_S = 2


class Snapshot(NamedTuple):
    """The agent's state between two batches."""

    pending_records: list[Message]
    table_changes: TableChanges | None


class Assignment:
    def __init__(
        self,
        agent: Agent,
        context: AgentContext,
        resources: object,
        state_store: RocksDBStateStore | None,
        clock: Callable[[], float],
        partitions: Sequence[int],
    ) -> None:
        self.context = context
        self.partitions = partitions
        self.lag = 0
        self.channel = BatchChannel(clock)
        self.checkpoint_hooks: list[Callable[[], object]] = []
        self._tasks: set[asyncio.Future[Any]] = set()
        self._pending_records: dict[asyncio.Future[Any], Sequence[Message]] = {}
        self._failed = asyncio.Event()
        self._is_cancelled = False

        table_type = JsonTable if agent.table == "json" else PartitionedTable
        app_id = context.cluster.qualify_name(agent.name)
        app = faust.App(app_id, Table=table_type, loop=asyncio.get_running_loop(), monitor=None)
        self.table: PartitionedTable | None = None
        if state_store:
            table = app.Table(agent.name, default=agent.table_default, state_store=state_store, assigned=partitions)
            self.table = cast(PartitionedTable, table)
        self.stream: faust.StreamT[list[Message]] = app.stream(self.channel)
        arguments = (Batches(self), resources) if agent.lifespan else (Batches(self),)
        faust_agent: Any = app.agent(name=agent.name)(lambda _: agent.function(*arguments))
        self._agent_task = self.start_task(self._run_actor(faust_agent))

    def start_task(self, awaitable: Awaitable[Any], records: Sequence[Message] = ()) -> asyncio.Future[Any]:
        task = asyncio.ensure_future(awaitable)
        self._tasks.add(task)
        if records:
            self._pending_records[task] = (*self._pending_records.get(task, ()), *records)
        task.add_done_callback(self._on_task_done)
        return task

    def take_snapshot(self) -> Snapshot:
        """Call only while the channel is idle. Tasks may keep running while the snapshot is committed."""
        self.channel.raise_if_failed()
        for hook in self.checkpoint_hooks:
            hook()
        pending_records = list(chain.from_iterable(self._pending_records.values()))
        return Snapshot(pending_records, None if self.table is None else self.table.detach_changes())

    async def drain_tasks(self) -> None:
        """After `channel.close`: wait for the last batch, then up to `DRAIN_TIMEOUT_S` for the function and tasks."""
        failed = self.start_task(self._failed.wait())
        exhausted = self.start_task(self.channel.exhausted.wait())
        await asyncio.wait([exhausted, failed], return_when=asyncio.FIRST_COMPLETED)
        timeout = self.start_task(asyncio.sleep(DRAIN_TIMEOUT_S))
        while not (failed.done() or timeout.done()):
            running = next((task for task in chain([self._agent_task], self._pending_records) if not task.done()), None)
            if running is None:
                break
            await asyncio.wait([running, failed, timeout], return_when=asyncio.FIRST_COMPLETED)
        await self.cancel_tasks()

    async def cancel_tasks(self) -> None:
        self._is_cancelled = True
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CANCEL_TIMEOUT_S)

    async def _run_actor(self, faust_agent: Any) -> None:
        name = self.context.name
        try:
            # Not under Faust's supervisor, which would restart the function and skip the failed batch.
            await faust_agent(stream=self.stream)
        except (asyncio.CancelledError, SystemExit) as error:
            if self._is_cancelled:
                raise
            raise StreamprocError(f"agent {name} raised {type(error).__name__}") from error
        if not self.channel.exhausted.is_set():
            raise StreamprocError(f"agent {name} returned before the end of `async for batch in batches`")

    def _on_task_done(self, task: asyncio.Future[Any]) -> None:
        self._tasks.discard(task)
        if task.cancelled():
            return
        if (error := task.exception()) is None:
            self._pending_records.pop(task, None)
        else:
            self.channel.set_error(error if isinstance(error, Exception) else RuntimeError(type(error).__name__))
            self._failed.set()
