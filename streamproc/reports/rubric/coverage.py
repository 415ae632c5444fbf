"""How much of a document is complete, section by section. It has no effect on a decision."""

from collections.abc import Mapping
from typing import Self

from streamproc.reports.errors import ReportError
from streamproc.reports.rubric.rollup import compute_weighted_mean
from streamproc.reports.wire import CamelModel, Int, Sparse


class SectionCoverage(CamelModel):
    total: Int = 0
    complete: Int = 0
    percentage: Int = 0
    missing: Sparse[list[str]] = []

    @classmethod
    def of(cls, *, complete: int, total: int, missing: list[str] | None = None) -> Self:
        if not 0 <= complete <= total:
            raise ReportError(f"complete is {complete}, outside 0..{total}")
        percentage = complete * 100 // total if total else 0
        return cls(total=total, complete=complete, percentage=percentage, missing=missing or [])


class Coverage(CamelModel):
    sections: dict[str, SectionCoverage] = {}
    overall: Int = 0

    @classmethod
    def of(cls, sections: Mapping[str, SectionCoverage], weights: Mapping[str, float] | None = None) -> Self:
        """`overall` is the mean percentage, truncated. A section absent from `weights` has weight 1."""
        mean = compute_weighted_mean(
            ((weights or {}).get(name, 1), section.percentage) for name, section in sections.items()
        )
        return cls(sections=dict(sorted(sections.items())), overall=int(mean))

    @property
    def all_complete(self) -> bool:
        return not self.below(100)

    def meets(self, percentage: int) -> bool:
        return self.overall >= percentage

    def at_least(self, percentage: int) -> list[str]:
        return sorted(name for name, section in self.sections.items() if section.percentage >= percentage)

    def below(self, percentage: int) -> list[str]:
        return sorted(name for name, section in self.sections.items() if section.percentage < percentage)
