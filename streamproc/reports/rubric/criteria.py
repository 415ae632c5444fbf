"""The pass criteria of a rubric report."""

import re
from typing import Self

from pydantic import Field

from streamproc.common.pass_rules import ALL, ALL_REQUIRED
from streamproc.reports.errors import ReportError
from streamproc.reports.wire import CamelModel, Int, Sparse

NO_LIMIT = -1


class FindingLimits(CamelModel):
    """The most findings tolerated at each severity. A negative limit, or a `low` of 0, means no limit."""

    critical: Int = 0
    high: Int = 0
    medium: Int = 0
    low: Sparse[Int] = 0

    @classmethod
    def default(cls) -> Self:
        return cls(medium=NO_LIMIT, low=NO_LIMIT)


class PassCriteria(CamelModel):
    """`min_categories_passing` is "all", "all_required", a count as text, or empty for no such gate."""

    when_absent = {"minCategoriesPassing": "", "maxFindingsSeverity": None}

    min_categories_passing: str = ALL_REQUIRED
    max_findings_severity: Sparse[FindingLimits | None] = Field(default_factory=FindingLimits.default)
    min_int_score: Sparse[Int] = 0

    @classmethod
    def strict(cls) -> Self:
        return cls(min_categories_passing=ALL, max_findings_severity=FindingLimits(medium=3, low=NO_LIMIT))


def parse_minimum_count(setting: str, *keywords: str) -> int:
    """Return `setting` as an integer, or 0 if it is empty or one of `keywords`. Otherwise raise `ReportError`."""
    if re.fullmatch(r"[0-9]{1,18}", setting):
        return int(setting)
    if setting and setting not in keywords:
        raise ReportError(f"{setting!r} is not {', '.join(keywords)} or a count")
    return 0
