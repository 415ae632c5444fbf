"""Teams, their tasks, and the order in which they depend on each other."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import ConfigDict

from streamproc.reports.enum_fields import OneOf
from streamproc.reports.errors import ReportError
from streamproc.reports.wire import Int, Sparse, WireModel


class Status(StrEnum):
    """Only NO-GO blocks."""

    GO = "GO"
    WARN = "WARN"
    NO_GO = "NO-GO"
    SKIP = "SKIP"


def get_worst_status(statuses: Iterable[str]) -> Status:
    """The first present of NO-GO, WARN and GO; otherwise SKIP."""
    present = set(statuses)
    return next((status for status in (Status.NO_GO, Status.WARN, Status.GO) if status in present), Status.SKIP)


class Task(WireModel):
    id: str = ""
    status: Annotated[str, OneOf(Status)] = ""
    detail: Sparse[str] = ""
    duration_ms: Sparse[Int] = 0
    metadata: Sparse[dict[str, Any]] = {}


class Team(WireModel):
    model_config = ConfigDict(json_schema_extra={"required": ["id", "name", "tasks"]})  # finalizing adds the status

    id: str = ""
    name: str = ""
    agent_id: Sparse[str] = ""
    model: Sparse[str] = ""
    depends_on: Sparse[list[str]] = []
    tasks: list[Task] = []
    status: Annotated[str, OneOf(Status, or_empty=True)] = ""

    def decide(self) -> Status:
        """Return the worst task status. The team's supplied status applies if it is NO-GO or there are no tasks."""
        supplied_status = self.status if self._is_supplied("status") else ""
        if supplied_status == Status.NO_GO or not self.tasks:
            return get_worst_status([supplied_status])
        return get_worst_status(task.status for task in self.tasks)

    def finalize(self) -> Self:
        self._set_derived("status", self.decide().value)
        return self


def in_dependency_order(teams: Sequence[Team]) -> list[Team]:
    """Sort `teams` topologically, breaking ties by id. Unknown dependencies are ignored.

    Raises `ReportError` for a duplicate id or a cycle.
    """
    by_id = {team.id: team for team in teams}
    if len(by_id) < len(teams):
        [(duplicate_id, _)] = Counter(team.id for team in teams).most_common(1)
        raise ReportError(f"the team id {duplicate_id!r} is used twice")
    sorter = TopologicalSorter({team.id: [name for name in team.depends_on if name in by_id] for team in teams})
    try:
        sorter.prepare()
    except CycleError as error:
        raise ReportError(f"dependency cycle: {' -> '.join(reversed(error.args[1]))}") from None
    ready: list[str] = []
    ordered = []
    while sorter.is_active():
        for team_id in sorter.get_ready():
            heapq.heappush(ready, team_id)
        ordered.append(by_id[heapq.heappop(ready)])
        sorter.done(ordered[-1].id)
    return ordered
