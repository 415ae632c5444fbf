"""The declarations in `topics/`, one file a topic."""

from functools import cache
from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field

from streamproc.common.resource_paths import TOPICS_DIRECTORY
from streamproc.core.limits import MAX_TRACE_BYTES

MAX_RECORD_BYTES = MAX_TRACE_BYTES + 1024 * 1024
"""The largest trace, plus the overhead of a job or dead letter."""
DAY_S = 86_400


class Topic(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    description: str
    key: str
    schema_file: str | None = Field(default=None, alias="schema")
    partitions: Literal["growable", "fixed", "one"] = "growable"
    """`STREAMPROC_PARTITIONS`, which can be raised; the same, but tables depend on it; or a single partition."""
    compacted: bool = False
    retention_days: int | None = None
    producers: tuple[str, ...]
    consumers: tuple[str, ...]

    def get_partition_count(self, configured_count: int) -> int:
        return 1 if self.partitions == "one" else configured_count

    @property
    def config(self) -> dict[str, str]:
        cleanup = ["compact"] * self.compacted + ["delete"] * (self.retention_days is not None)
        config = {
            "cleanup.policy": ",".join(cleanup),
            "retention.ms": str(self.retention_days * DAY_S * 1000 if self.retention_days else -1),
            "max.message.bytes": str(MAX_RECORD_BYTES),
            # The broker recompresses other codecs. zstd expands 30,000 times, which no fetch size could bound.
            "compression.type": "lz4",
            # Arrival order, deadlines and retention follow the broker's clock, however wrong a client's is.
            "message.timestamp.type": "LogAppendTime",
        }
        if self.compacted:  # only closed segments are compacted, and recovery reads all that is not
            config |= {"segment.bytes": str(128 * 1024 * 1024), "segment.ms": str(DAY_S * 1000)}
        return config


@cache
def load_topic_definitions() -> dict[str, Topic]:
    """Return the definitions by name, without the namespace."""
    files = sorted(TOPICS_DIRECTORY.glob("*.yaml"))
    return {file.stem: Topic(name=file.stem, **yaml.safe_load(file.read_bytes())) for file in files}


def get_changelog_definition(agent_name: str) -> Topic:
    """Return a role's changelog as `topics/` defines it. That of a user's agent is compacted and never expires."""
    name, agents = f"{agent_name}-changelog", (agent_name,)
    return load_topic_definitions().get(name) or Topic(
        name=name,
        description="An agent's table.",
        key="the table's key",
        compacted=True,
        producers=agents,
        consumers=agents,
    )
