"""Resolves role names and `MODULE:AGENT` paths to agents. A worker imports only those that it runs."""

import sys
from collections import Counter
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from streamproc.common.errors import StreamprocError

if TYPE_CHECKING:
    from streamproc.runtime.agent import Agent
    from streamproc.settings import Settings

ROLES = {
    "gate": "streamproc.pipeline.gate:gate_traces",
    "judge": "streamproc.pipeline.judge:judge_traces",
    "groups": "streamproc.pipeline.groups:aggregate_decisions",
    "store": "streamproc.pipeline.store:store_records",
    "archive": "streamproc.pipeline.archive:archive_records",
    "assemble": "streamproc.pipeline.assemble:assemble_traces",
    "forward": "streamproc.pipeline.forward:forward_scores",
}


def load_role(name: str) -> "Agent":
    agent: Agent = resolve_name(ROLES[name])
    return agent


def load_agents(targets: Iterable[str], settings: "Settings") -> list["Agent"]:
    """Each target is a role name or `MODULE:AGENT`."""
    agents: list[Agent] = []
    for target in targets:
        if target == "forward":
            from streamproc.pipeline.forward import create_forward_agents

            agents += create_forward_agents(settings)
        elif target != "archive" or settings.store.archive_url:
            agents.append(load_role(target) if target in ROLES else _load_user_agent(target))
    if not agents:
        raise StreamprocError(
            "there is nothing to run: the forward role needs STREAMPROC_FORWARD, and archive STREAMPROC_ARCHIVE"
        )
    name, count = Counter(agent.name for agent in agents).most_common(1)[0]
    if count > 1:
        raise StreamprocError(f"{count} agents are named {name!r} and would share a consumer group; set `name`")
    return agents


def _load_user_agent(path: str) -> "Agent":
    from streamproc.runtime.agent import Agent

    if "" not in sys.path:
        sys.path.append("")  # the working directory, last so that it shadows no installed package
    try:
        agent = resolve_name(path)
    except StreamprocError:
        raise
    except Exception as error:
        raise StreamprocError(f"cannot import {path}: {type(error).__name__}: {error}") from error
    if not isinstance(agent, Agent):
        raise StreamprocError(f"{path} is not an agent; decorate an async function with @streamproc.agent(TOPIC)")
    if agent.name in ROLES or agent.name.startswith("forward-"):
        raise StreamprocError(f"{path}: the name {agent.name!r} is reserved for a role's consumer group; set `name`")
    return agent
