"""The enumerations of a rubric report: scores, severities and statuses."""

from collections.abc import Iterable
from enum import StrEnum


class Score(StrEnum):
    """Best first."""

    PASS = "pass"
    PARTIAL = "partial"
    FAIL = "fail"

    @classmethod
    def from_int(cls, int_score: int) -> "Score":
        return cls.banded(int_score, pass_at=4, partial_at=3)

    @classmethod
    def banded(cls, value: float, *, pass_at: float, partial_at: float) -> "Score":
        return cls.PASS if value >= pass_at else cls.PARTIAL if value >= partial_at else cls.FAIL


class Severity(StrEnum):
    """Most severe first."""

    CRITICAL = "critical"
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"
    INFO = "info"


class DecisionStatus(StrEnum):
    PASS = "pass"
    CONDITIONAL = "conditional"
    FAIL = "fail"
    HUMAN_REVIEW = "human_review"


class EvaluationMethod(StrEnum):
    """Who judges: code, a model or a person."""

    DETERMINISTIC = "deterministic"
    SEMANTIC = "semantic"
    HUMAN = "human"


INT_SCORE_LABELS = {1: "Unacceptable", 2: "Major Revisions", 3: "Acceptable", 4: "Good", 5: "Excellent"}
INT_SCORE_BY_BAND: dict[str, int] = {Score.PASS: 5, Score.PARTIAL: 3, Score.FAIL: 1}
_SEVERITY_RANKS: dict[str, int] = {severity: rank for rank, severity in enumerate(reversed(Severity), 1)}


def get_severity_rank(severity: str) -> int:
    """5 for critical down to 1 for info; 0 for anything else."""
    return _SEVERITY_RANKS.get(severity, 0)


def get_highest_severity(severities: Iterable[str]) -> str:
    return max(severities, key=get_severity_rank, default="")
