"""A judge's category results and findings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

from streamproc.reports.enum_fields import OneOf
from streamproc.reports.rubric.reason_codes import find_reason_code
from streamproc.reports.rubric.scales import ChecklistResults, LikertConfig
from streamproc.reports.rubric.scores import INT_SCORE_BY_BAND, Score, Severity
from streamproc.reports.wire import CamelModel, Int, Sparse, Unsettable


class Finding(CamelModel):
    id: str = ""
    category: str = ""
    code: Sparse[str] = ""
    severity: Annotated[str, OneOf(Severity)] = ""
    title: str = ""
    description: str = ""
    recommendation: str = ""
    location: Sparse[str] = ""
    evidence: Sparse[str] = ""
    owner: Sparse[str] = ""
    effort: Sparse[str] = ""

    @classmethod
    def from_code(cls, code: str, title: str, **fields: Any) -> Self:
        """A finding with the reason code's default severity; medium if the code is unknown."""
        reason_code = find_reason_code(code)
        return cls(
            code=code, title=title, **{"severity": reason_code.default_severity if reason_code else "medium", **fields}
        )

    @property
    def is_blocking(self) -> bool:
        return self.severity in (Severity.CRITICAL, Severity.HIGH)

    @property
    def repair_prompt(self) -> str:
        """The reason code's repair prompt or, without a known code, the recommendation."""
        reason_code = find_reason_code(self.code)
        return reason_code.repair_prompt if reason_code else self.recommendation

    @property
    def requires_human(self) -> bool:
        """Whether a reviewer should check the repair."""
        reason_code = find_reason_code(self.code)
        return reason_code.requires_human if reason_code else True


class CategoryResult(CamelModel):
    category: str = ""
    score: Annotated[str, OneOf(Score)] = ""
    int_score: Sparse[Int] = 0
    numeric_score: Unsettable[float] = None
    confidence: Sparse[float] = 0
    severity: Sparse[Annotated[str, OneOf(Severity, or_empty=True)]] = ""
    reason_codes: Sparse[list[str]] = []
    reasoning: str = ""
    evidence: Sparse[list[str]] = []
    findings: Sparse[list[Finding]] = []
    checklist_results: Sparse[ChecklistResults | None] = None

    @classmethod
    def from_int_score(cls, category: str, int_score: int, **fields: Any) -> Self:
        """A result from a 1-5 score, which is clamped to that range."""
        return cls(category=category, score=Score.from_int(int_score), int_score=min(max(int_score, 1), 5), **fields)

    @classmethod
    def from_likert(cls, category: str, value: float, config: LikertConfig | None = None, **fields: Any) -> Self:
        return cls(category=category, score=(config or LikertConfig()).score(value), numeric_score=value, **fields)

    @property
    def rating(self) -> float:
        """The most precise score available: numeric, else 1-5, else 5, 3 or 1 for the band."""
        if self.numeric_score is not None:
            return self.numeric_score
        return self.int_score or INT_SCORE_BY_BAND.get(self.score, 3)


def collect_findings(findings: Sequence[Finding], categories: Iterable[CategoryResult]) -> list[Finding]:
    """Return `findings`, then those that only `categories` contain. A finding in both counts once."""
    unmatched = Counter(map(_get_finding_key, findings))
    merged = list(findings)
    for result in categories:
        for finding in result.findings:
            if unmatched[identity := _get_finding_key(finding)]:
                unmatched[identity] -= 1
            else:
                merged.append(finding)
    return merged


def _get_finding_key(finding: Finding) -> tuple[str, ...]:
    return finding.id, finding.category, finding.code, finding.severity, finding.title, finding.location
