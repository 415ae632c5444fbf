"""How one category of a rubric set is scored: bands, a checklist or a Likert scale."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import Annotated, Self

from streamproc.common.pass_rules import ALL
from streamproc.reports.enum_fields import OneOf
from streamproc.reports.errors import ReportError
from streamproc.reports.rubric.criteria import parse_minimum_count
from streamproc.reports.rubric.scores import Score
from streamproc.reports.wire import CamelModel, Int, Sparse, Unsettable

_STANDARD_ANCHORS = {5: "Excellent", 4: "Good", 3: "Adequate", 2: "Needs Improvement", 1: "Poor"}


class ScaleType(StrEnum):
    CATEGORICAL = "categorical"
    CHECKLIST = "checklist"
    BINARY = "binary"
    LIKERT = "likert"


class ScaleOption(CamelModel):
    value: str = ""
    label: str = ""
    criteria: list[str] = []


class LikertAnchor(CamelModel):
    value: Int = 0
    label: str = ""
    description: Sparse[str] = ""


class LikertConfig(CamelModel):
    when_absent = {"min": 0, "max": 0}

    min: Int = 1
    max: Int = 5
    anchors: Sparse[list[LikertAnchor]] = []
    pass_threshold: Unsettable[Int] = None
    partial_threshold: Unsettable[Int] = None

    def thresholds(self) -> tuple[int, int]:
        """Return the minimum values for pass and partial. A scale with fewer than four points has no defaults."""
        if self.max - self.min < 3 and None in (self.pass_threshold, self.partial_threshold):
            raise ReportError(f"a Likert scale of {self.min}..{self.max} needs passThreshold and partialThreshold")
        return (
            self.max - 1 if self.pass_threshold is None else self.pass_threshold,
            (self.min + self.max) // 2 if self.partial_threshold is None else self.partial_threshold,
        )

    def score(self, value: float) -> Score:
        if not self.min <= value <= self.max:
            raise ReportError(f"{value} is outside the Likert scale {self.min}..{self.max}")
        pass_at, partial_at = self.thresholds()
        return Score.banded(value, pass_at=pass_at, partial_at=partial_at)


class ChecklistThreshold(CamelModel):
    """How many items must be present. `required` is "all" (also when empty) or a count as text."""

    required: Sparse[str] = ""
    optional: Sparse[Int] = 0


class ChecklistResults(CamelModel):
    required_present: Sparse[list[str]] = []
    required_missing: Sparse[list[str]] = []
    optional_present: Sparse[list[str]] = []
    optional_missing: Sparse[list[str]] = []


class Scale(CamelModel):
    type: Annotated[str, OneOf(ScaleType, or_empty=True)] = ""
    options: Sparse[list[ScaleOption]] = []
    required_items: Sparse[list[str]] = []
    optional_items: Sparse[list[str]] = []
    passing_threshold: Sparse[ChecklistThreshold | None] = None
    likert_config: Sparse[LikertConfig | None] = None

    @classmethod
    def three_band(cls, pass_: Sequence[str], partial: Sequence[str], fail: Sequence[str]) -> Self:
        return cls(
            type=ScaleType.CATEGORICAL, options=_build_options({"pass": pass_, "partial": partial, "fail": fail})
        )

    @classmethod
    def binary(cls, pass_: Sequence[str], fail: Sequence[str]) -> Self:
        return cls(type=ScaleType.BINARY, options=_build_options({"pass": pass_, "fail": fail}))

    @classmethod
    def five_point(cls) -> Self:
        anchors = [LikertAnchor(value=value, label=label) for value, label in _STANDARD_ANCHORS.items()]
        config = LikertConfig(anchors=anchors, pass_threshold=4, partial_threshold=3)
        return cls(type=ScaleType.LIKERT, likert_config=config)

    def tick(self, present: Collection[str]) -> tuple[Score, ChecklistResults]:
        """Scores a checklist: fail with too few required items, partial with too few optional ones."""
        if unknown := set(present).difference(self.required_items, self.optional_items):
            raise ReportError(f"{min(unknown)!r} is not on the checklist")
        results = ChecklistResults(
            required_present=[item for item in self.required_items if item in present],
            required_missing=[item for item in self.required_items if item not in present],
            optional_present=[item for item in self.optional_items if item in present],
            optional_missing=[item for item in self.optional_items if item not in present],
        )
        threshold = self.passing_threshold or ChecklistThreshold()
        required_count = (
            len(self.required_items)
            if threshold.required in ("", ALL)
            else parse_minimum_count(threshold.required, ALL)
        )
        if len(results.required_present) < required_count:
            return Score.FAIL, results
        return Score.PASS if len(results.optional_present) >= threshold.optional else Score.PARTIAL, results


def _build_options(bands: dict[str, Sequence[str]]) -> list[ScaleOption]:
    return [ScaleOption(value=band, label=band.title(), criteria=list(criteria)) for band, criteria in bands.items()]
