"""A rubric set: the categories that a document is judged on, and the pass criteria."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from streamproc.common.errors import prefix_errors
from streamproc.common.pass_rules import ALL_REQUIRED, can_class_block, get_effective_weight
from streamproc.reports.enum_fields import OneOf
from streamproc.reports.errors import ReportError
from streamproc.reports.rubric.criteria import NO_LIMIT, FindingLimits
from streamproc.reports.rubric.scales import Scale
from streamproc.reports.rubric.scores import EvaluationMethod
from streamproc.reports.wire import CamelModel, Int, Sparse


class EvaluationType(StrEnum):
    ANALYTIC = "analytic"
    HOLISTIC = "holistic"


class CriterionClass(StrEnum):
    """An empty class counts as `specification_quality`."""

    LEADERSHIP_PRINCIPLE = "leadership_principle"
    SPECIFICATION_QUALITY = "specification_quality"
    IMPLEMENTATION_READINESS = "implementation_readiness"
    DETERMINISTIC_INTEGRITY = "deterministic_integrity"


class Level(CamelModel):
    description: Sparse[str] = ""
    indicators: Sparse[list[str]] = []


class Example(CamelModel):
    excerpt: str = ""
    reasoning: str = ""


class Examples(CamelModel):
    pass_: Sparse[Example | None] = None
    partial: Sparse[Example | None] = None
    fail: Sparse[Example | None] = None


class Criterion(CamelModel):
    """One weighted part of a composite category."""

    id: Sparse[str] = ""
    name: str = ""
    weight: Sparse[float] = 0
    class_: Sparse[Annotated[str, OneOf(CriterionClass, or_empty=True)]] = ""
    blocking: Sparse[bool] = False
    evaluation: Sparse[Annotated[str, OneOf(EvaluationMethod, or_empty=True)]] = ""
    pass_: Level = Field(default_factory=Level)
    partial: Level = Field(default_factory=Level)
    fail: Level = Field(default_factory=Level)

    @property
    def key(self) -> str:
        """The key of its score in a roll-up."""
        return self.id or self.name


class Category(CamelModel):
    """One thing to judge: on its own `scale`, or as a composite of `criteria`."""

    id: str = ""
    name: str = ""
    description: str = ""
    weight: Sparse[float] = 0
    required: Sparse[bool] = False
    class_: Sparse[Annotated[str, OneOf(CriterionClass, or_empty=True)]] = ""
    blocking: Sparse[bool] = False
    evaluation: Sparse[Annotated[str, OneOf(EvaluationMethod, or_empty=True)]] = ""
    scale: Scale = Field(default_factory=Scale)
    evaluation_prompt: Sparse[str] = ""
    examples: Sparse[Examples | None] = None
    criteria: Sparse[list[Criterion]] = []


def get_weight(part: Category | Criterion) -> float:
    return get_effective_weight(part.weight)


def can_block(part: Category | Criterion) -> bool:
    """Return whether a failure of `part` fails its parent. A leadership principle never does, even if `blocking`."""
    return part.blocking and can_class_block(part.class_)


class ScoreThresholds(CamelModel):
    """The lowest roll-up points, out of 100, that pass and that are partial."""

    pass_: Int = 0
    partial: Int = 0


class SetCriteria(CamelModel):
    min_categories_passing: Sparse[str] = ""
    max_findings_severity: Sparse[FindingLimits | None] = None
    score_thresholds: Sparse[ScoreThresholds | None] = None

    @classmethod
    def default(cls) -> Self:
        return cls(min_categories_passing=ALL_REQUIRED, max_findings_severity=FindingLimits(medium=NO_LIMIT))


class SetMetadata(CamelModel):
    created_at: Sparse[str] = ""
    author: Sparse[str] = ""
    based_on: Sparse[list[str]] = []


class RubricSet(CamelModel):
    """The categories that a document is judged on, and what passing takes."""

    kind: ClassVar[Literal["rubric set"]] = "rubric set"
    when_absent = {"evaluationType": "", "passCriteria": {}}

    id: str = ""
    name: str = ""
    version: str = ""
    description: Sparse[str] = ""
    evaluation_type: Sparse[Annotated[str, OneOf(EvaluationType, or_empty=True)]] = EvaluationType.ANALYTIC.value
    pass_criteria: SetCriteria = Field(default_factory=SetCriteria.default)
    categories: list[Category] = []
    judge_prompt_template: Sparse[str] = ""
    judge_instructions: Sparse[list[str]] = []
    metadata: Sparse[SetMetadata | None] = None

    @classmethod
    def from_yaml(cls, text: str | bytes) -> Self:
        from streamproc.common.yaml_loader import parse_yaml  # slow to import

        document = parse_yaml(text, cls, ReportError)
        if document is None:
            raise ReportError("is empty")
        return cls.from_dict(document)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a `.json` file as JSON and any other as YAML."""
        if Path(path).suffix.lower() == ".json":
            return super().load(path)
        with prefix_errors(path):
            return cls.from_yaml(Path(path).read_bytes())

    def to_yaml(self) -> str:
        import yaml

        return yaml.safe_dump(self.to_dict(), sort_keys=False, allow_unicode=True)

    def category(self, category_id: str) -> Category | None:
        return next((category for category in self.categories if category.id == category_id), None)
