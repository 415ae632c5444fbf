"""The summary report: GO or NO-GO from the checks of several teams."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import ConfigDict, Field

from streamproc.common.errors import prefix_errors
from streamproc.reports.enum_fields import OneOf, require_valid_choices
from streamproc.reports.metadata import GENERATOR
from streamproc.reports.summary.teams import Status, Team, get_worst_status, in_dependency_order
from streamproc.reports.timestamps import UNSET_TIME, Time, get_utc_now
from streamproc.reports.wire import Sparse, WireModel

AGENT_ERRORS = "agentErrors"
"""The custom embedded report that maps a team id to its agent's error, for which a team has no field."""

_Model = TypeVar("_Model", bound=WireModel)
_SECTIONS = {"rubric": "evaluations", "claims": "claims"}


class EmbeddedReports(WireModel):
    """Whole reports by name, held as plain JSON. They affect no status."""

    evaluations: Sparse[dict[str, Any]] = {}
    claims: Sparse[dict[str, Any]] = {}
    custom: Sparse[dict[str, Any]] = {}


class SummaryReport(WireModel):
    """GO or NO-GO from the checks of several teams."""

    model_config = ConfigDict(json_schema_extra={"required": ["project", "teams"]})  # it may be written by hand

    kind: ClassVar[Literal["summary"]] = "summary"
    when_absent = {"generated_at": UNSET_TIME, "generated_by": ""}

    schema_url: Sparse[str] = Field(default="", alias="$schema")
    project: str = ""
    version: Sparse[str] = ""
    target: Sparse[str] = ""
    phase: Sparse[str] = ""
    teams: list[Team] = []
    status: Annotated[str, OneOf(Status, or_empty=True)] = ""
    generated_at: Time = Field(default_factory=get_utc_now)
    generated_by: Sparse[str] = GENERATOR
    embedded_reports: Sparse[EmbeddedReports | None] = Field(default=None, alias="embeddedReports")

    @property
    def is_go(self) -> bool:
        """True when something ran and no task, team or report status says NO-GO."""
        return self.decide() in (Status.GO, Status.WARN)

    def decide(self) -> Status:
        """Return the worst status at any level, or SKIP if no team ran. Does not modify the report.

        Raises `ReportError` for an unknown status, a duplicate team id or a dependency cycle.
        """
        require_valid_choices(self)
        with prefix_errors("teams"):
            in_dependency_order(self.teams)
        supplied_statuses = [self.status] if self._is_supplied("status") and self.status == Status.NO_GO else []
        return get_worst_status([*supplied_statuses, *(team.decide() for team in self.teams)])

    def finalize(self) -> Self:
        """Rolls tasks up into teams and teams into the report, in place, and returns the report.

        A NO-GO that the caller or the document supplied is never overridden.
        """
        self._set_derived("status", self.decide().value)
        for team in self.teams:
            team.finalize()
        return self

    def add_team(self, team: Team) -> None:
        """Add `team`, and update its status and the report's."""
        require_valid_choices(team, "teams", len(self.teams))
        current_status = self.status or get_worst_status(map(Team.decide, self.teams))
        self.teams.append(team.finalize())
        self._set_derived("status", get_worst_status([current_status, team.status]).value)

    def embed(self, name: str, report: WireModel | Mapping[str, Any]) -> None:
        """Stores a copy of a rubric report, a claims report or, under `custom`, anything else."""
        self.embedded_reports = self.embedded_reports or EmbeddedReports()
        section = getattr(self.embedded_reports, _get_section_name(type(report)))
        section[name] = report.to_dict() if isinstance(report, WireModel) else dict(report)

    def embedded(self, model: type[_Model]) -> dict[str, _Model]:
        """The embedded reports of one type, by name: `summary.embedded(RubricReport)`."""
        section = _get_section_name(model)
        reports = {}
        for name, document in getattr(self.embedded_reports, section, {}).items():
            with prefix_errors(f"embeddedReports.{section}.{name}"):
                reports[name] = model.from_dict(document)
        return reports


def _get_section_name(model: type) -> str:
    return _SECTIONS.get(getattr(model, "kind", ""), "custom")
