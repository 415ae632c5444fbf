"""Lint results for a rubric report, a rubric set or a summary."""

from collections.abc import Iterable
from typing import Literal, Self

from streamproc.reports.enum_fields import InvalidChoice
from streamproc.reports.wire import CamelModel, Sparse

IssueLevel = Literal["error", "warning"]

_CHOICE_CODES = {
    "Score": "INVALID_SCORE",
    "Severity": "INVALID_SEVERITY",
    "DecisionStatus": "INVALID_DECISION_STATUS",
    "ScaleType": "INVALID_SCALE_TYPE",
    "EvaluationType": "INVALID_EVALUATION_TYPE",
    "Status": "INVALID_STATUS",
}


class Issue(CamelModel):
    path: str
    code: str
    message: str
    severity: IssueLevel = "error"
    actual_value: Sparse[str] = ""
    allowed_values: Sparse[list[str]] = []

    @classmethod
    def from_choice(cls, invalid: InvalidChoice) -> Self:
        return cls(
            path=invalid.path,
            code=_CHOICE_CODES.get(invalid.field.choices.__name__, "INVALID_VALUE"),
            message=invalid.message,
            actual_value=invalid.value,
            allowed_values=invalid.field.values,
        )

    def __str__(self) -> str:
        return f"{self.severity}: {self.path}: {self.message} [{self.code}]"


class LintResult(CamelModel):
    valid: bool
    issues: list[Issue]
    error_count: int
    warning_count: int

    @classmethod
    def of(cls, issues: Iterable[Issue]) -> Self:
        issue_list = list(issues)
        error_count = sum(issue.severity == "error" for issue in issue_list)
        return cls(
            valid=not error_count,
            issues=issue_list,
            error_count=error_count,
            warning_count=len(issue_list) - error_count,
        )
