"""The `agent` decorator, with which the pipeline's roles and users' agents are defined."""

import inspect
import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, get_args

from streamproc.common.errors import StreamprocError
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.settings import Settings

DRAIN_TIMEOUT_S = 15
"""How long a rebalance or shutdown waits, after the last batch, for the agent function and its tasks."""

_KAFKA_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}")


@dataclass(frozen=True)
class AgentContext:
    name: str
    settings: Settings
    cluster: KafkaClientFactory
    producer: BufferedProducer
    """Delivers at least once: no offset is committed until the broker has acknowledged every record sent."""


AgentFunction = Callable[..., Awaitable[None]]
Lifespan = Callable[[AgentContext], AbstractAsyncContextManager[Any]]
TableFormat = Literal["json", "raw"]


@dataclass(frozen=True)
class Agent:
    """An agent's definition. The fields are the parameters of `agent`."""

    function: AgentFunction
    name: str
    sources: tuple[str, ...]
    table: TableFormat | None = None
    table_default: Callable[[], Any] | None = None
    lifespan: Lifespan | None = None

    def __post_init__(self) -> None:
        for name in (self.name, *self.sources):
            if not _KAFKA_NAME.fullmatch(name):
                raise StreamprocError(f"agent and topic names must match {_KAFKA_NAME.pattern}, got {name!r}")
        if self.table not in (None, *get_args(TableFormat)):
            raise StreamprocError(f"agent {self.name}: table must be 'json', 'raw' or None, got {self.table!r}")
        if self.table_default is not None and not (self.table and callable(self.table_default)):
            raise StreamprocError(f"agent {self.name}: table_default must be a callable such as int, and needs table")
        if not inspect.iscoroutinefunction(self.function):
            raise StreamprocError(f"agent {self.name}: the function must be `async def`, without `yield`")


def agent(
    *topics: str,
    name: str | None = None,
    table: TableFormat | None = None,
    table_default: Callable[[], Any] | None = None,
    lifespan: Lifespan | None = None,
) -> Callable[[AgentFunction], Agent]:
    """Define an agent: an async function that iterates over `Batches` of `topics`, once per partition assignment.

    Args:
        topics: Source topics, without STREAMPROC_NAMESPACE.
        name: The consumer group. By default the function's name, with hyphens for underscores.
        table: Adds `batches.table`, with string keys and JSON values ("json") or with bytes for both ("raw").
        table_default: Returns the value of a missing key, as in `collections.defaultdict`.
        lifespan: An async context manager factory for resources that outlive a rebalance. It takes an
            `AgentContext`, and its value is the function's second argument.
    """
    if not topics or not all(isinstance(topic, str) for topic in topics):
        raise StreamprocError('agent needs one or more topic names, as in @agent("decisions")')

    def define_agent(function: AgentFunction) -> Agent:
        agent_name = name or function.__name__.replace("_", "-")
        return Agent(function, agent_name, tuple(dict.fromkeys(topics)), table, table_default, lifespan)

    return define_agent
