"""The follow-up actions of a rubric report."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Self

from streamproc.reports.enum_fields import OneOf
from streamproc.reports.rubric.results import CategoryResult, Finding
from streamproc.reports.rubric.scores import Score, Severity
from streamproc.reports.wire import CamelModel, Sparse


class Action(CamelModel):
    action: str = ""
    category: Sparse[str] = ""
    severity: Sparse[Annotated[str, OneOf(Severity, or_empty=True)]] = ""
    owner: Sparse[str] = ""
    effort: Sparse[str] = ""

    @classmethod
    def for_finding(cls, finding: Finding) -> Self:
        return cls(
            action=finding.recommendation,
            category=finding.category,
            severity=finding.severity,
            owner=finding.owner,
            effort=finding.effort,
        )


class NextSteps(CamelModel):
    rerun_command: Sparse[str] = ""
    immediate: Sparse[list[Action]] = []
    recommended: Sparse[list[Action]] = []

    def rebuild(self, categories: Sequence[CategoryResult], findings: Sequence[Finding]) -> None:
        self.immediate = [Action.for_finding(finding) for finding in findings if finding.is_blocking]
        self.immediate += _build_category_actions(categories, Score.FAIL, "Fix the failed category")
        self.recommended = [Action.for_finding(finding) for finding in findings if finding.severity == Severity.MEDIUM]
        self.recommended += _build_category_actions(categories, Score.PARTIAL, "Improve the partial category")


def _build_category_actions(categories: Iterable[CategoryResult], score: Score, instruction: str) -> list[Action]:
    names = (result.category for result in categories if result.score == score)
    return [Action(action=f"{instruction} {name}", category=name) for name in names]
