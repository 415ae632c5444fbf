"""Runs agents concurrently, each on its own threads and in its own consumer group."""

import ctypes
import gc
import logging
import threading
import time
from collections.abc import Iterable

from streamproc.common.errors import StreamprocError
from streamproc.metrics.pipeline import RESTARTS
from streamproc.pipeline.roles import load_agents
from streamproc.runtime.agent import Agent
from streamproc.runtime.app import run_agent
from streamproc.runtime.offset_tracker import Offsets
from streamproc.runtime.status import AgentStatus
from streamproc.settings import Settings
from streamproc.store import PseudonymKeyError

STOP_TIMEOUT_S = 20
_SIGNAL_CHECK_INTERVAL_S = 0.1
# Longer than any wait on Kafka, so that an outage never looks like a hung worker.
_LIVENESS_TIMEOUT_S = 300
# glibc keeps freed memory in per-thread arenas; after a backlog it exceeds the memory in use.
_trim_heaps = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)
_TRIM_INTERVAL_S = 2
_INITIAL_RESTART_DELAY_S = 1.0
_MAX_RESTART_DELAY_S = 30.0

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings, targets: Iterable[str]) -> None:
        self._settings = settings
        self._stop_event = threading.Event()
        agents = load_agents(targets, settings)
        self._statuses = {agent.name: AgentStatus(self._stop_event) for agent in agents}
        # Daemon threads, so that a hung call cannot keep the process alive. Uncommitted records are redelivered.
        self._threads = [
            threading.Thread(target=self._run_agent, args=(agent,), name=agent.name, daemon=True) for agent in agents
        ]

    @property
    def error(self) -> BaseException | None:
        """The exception of an agent that has made no progress since it raised."""
        return next(filter(None, (status.error for status in self._statuses.values())), None)

    @property
    def is_ready(self) -> bool:
        """Whether every agent has joined its group and recovered its table."""
        return not self._stop_event.is_set() and all(status.is_ready for status in self._statuses.values())

    @property
    def is_alive(self) -> bool:
        """Whether every agent has recently made progress, been idle, or waited out an outage."""
        oldest_s = min(status.last_active_s for status in self._statuses.values())
        return time.monotonic() - oldest_s < _LIVENESS_TIMEOUT_S

    def get_committed_offsets(self, agent_name: str) -> Offsets:
        """Return the agent's offsets at its last checkpoint, by topic and partition."""
        return self._statuses[agent_name].committed_offsets

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Ask the agents to finish their work, commit it and leave their groups."""
        self._stop_event.set()

    def wait(self) -> None:
        """Block until stopped. Raises `error`, if any."""
        # Signal handlers run only on this thread, and a signal delivered to another thread would not wake it.
        trimmed_at = time.monotonic()
        while not self._stop_event.is_set():
            time.sleep(_SIGNAL_CHECK_INTERVAL_S)
            if time.monotonic() - trimmed_at > _TRIM_INTERVAL_S:
                _trim_heaps(0)
                trimmed_at = time.monotonic()
        deadline = time.monotonic() + STOP_TIMEOUT_S
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                log.warning(
                    "stopped without a last commit; its records will be read again", extra={"role": thread.name}
                )
        if error := self.error:
            raise error

    def _run_agent(self, agent: Agent) -> None:
        """Restart a failed agent with backoff. Stop the worker if its start-up is invalid, or if no other is left."""
        status, delay_s = self._statuses[agent.name], _INITIAL_RESTART_DELAY_S
        while not self._stop_event.is_set():
            try:
                run_agent(agent, self._settings, status)
            except BaseException as error:
                delay_s = min(2 * delay_s, _MAX_RESTART_DELAY_S) if status.error else _INITIAL_RESTART_DELAY_S
                status.error, status.is_recovering = error, True
                has_message = isinstance(error, StreamprocError | OSError)
                is_fatal = isinstance(error, PseudonymKeyError) or (has_message and not status.has_started)
                if is_fatal or all(other.error for other in self._statuses.values()):
                    self.stop()
                if not (has_message and self._stop_event.is_set()):  # otherwise the command prints the message
                    log.exception("role failed", extra={"role": agent.name})
                RESTARTS.labels(agent.name).inc()
                error.__traceback__ = None  # its frames hold the session's clients and records
                gc.collect()
                self._stop_event.wait(delay_s)
