"""Results from separate agents, combined into one summary report."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from streamproc.reports.enum_fields import OneOf, require_valid_choices
from streamproc.reports.errors import ReportWarning
from streamproc.reports.summary.report import AGENT_ERRORS, SummaryReport
from streamproc.reports.summary.teams import Status, Task, Team, get_worst_status, in_dependency_order
from streamproc.reports.timestamps import UNSET_TIME, Time, get_utc_now
from streamproc.reports.wire import Sparse, WireModel


class AgentResult(WireModel):
    """What one agent did for one step."""

    when_absent = {"executed_at": UNSET_TIME}

    schema_url: Sparse[str] = Field(default="", alias="$schema")
    agent_id: str = ""
    step_id: str = ""
    inputs: Sparse[dict[str, Any]] = {}
    outputs: Sparse[dict[str, Any]] = {}
    tasks: list[Task] = []
    status: Annotated[str, OneOf(Status, or_empty=True)] = ""
    executed_at: Time = Field(default_factory=get_utc_now)
    agent_model: Sparse[str] = ""
    duration: Sparse[str] = ""
    error: Sparse[str] = ""

    def to_team(self) -> Team:
        """The status is that of the tasks, but an error or a stated NO-GO makes it NO-GO."""
        require_valid_choices(self)
        failed = self.error or self.status == Status.NO_GO
        return Team(
            id=self.step_id,
            name=self.agent_id,
            agent_id=self.agent_id,
            model=self.agent_model,
            tasks=self.tasks,
            status=Status.NO_GO if failed else get_worst_status(task.status for task in self.tasks),
        )


class Dependency(WireModel):
    id: str = ""
    depends_on: list[str] = []


def combine_agents(
    results: Sequence[AgentResult],
    dependencies: Mapping[str, Sequence[str]] | None = None,
    *,
    project: str = "",
    version: str = "",
    phase: str = "",
    target: str = "",
) -> SummaryReport:
    """One team per result: in input order or, given each step's `dependencies`, in dependency order.

    Raises `ReportError` for a repeated step or a cycle. Warns if `dependencies` names a step that has no result.
    """
    teams = [result.to_team() for result in results]
    errors = {result.step_id: result.error for result in results if result.error}
    if dependencies is not None:
        for team in teams:
            team.depends_on = list(dependencies.get(team.id, ()))
        step_ids = set(dependencies).union(*dependencies.values())
        for step in sorted(step_ids.difference(team.id for team in teams)):
            warnings.warn(f"the dependencies name {step!r}, which has no result", ReportWarning, stacklevel=2)
        teams = in_dependency_order(teams)
    summary = SummaryReport(project=project, version=version, phase=phase, target=target, teams=teams)
    if errors:
        summary.embed(AGENT_ERRORS, errors)
    return summary.finalize()
