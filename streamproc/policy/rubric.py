"""A rubric set of `streamproc.reports`, prepared for scoring. The built-in rubric is one such set."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from streamproc.common.pass_rules import ALL, ALL_REQUIRED, can_class_block, get_effective_weight
from streamproc.policy.criteria import BUILT_IN, DEFAULT_CRITERIA, FAITHFULNESS_WITHOUT_CONTEXT
from streamproc.policy.models import JudgeOptions


class Criterion(NamedTuple):
    """One score from 0 to 1 that the judge gives: a plain category, or one criterion of a composite category."""

    key: str
    weight: float
    blocking: bool
    definition: dict[str, Any]


class Category(NamedTuple):
    id: str
    weight: float
    must_pass: bool
    needs_context: bool
    criteria: tuple[Criterion, ...]
    """The criteria that a model may score."""
    needs_reviewer: bool
    """A criterion that must pass has `evaluation: human`."""
    definition: dict[str, Any]
    needs_reference: bool = False
    definition_without_context: dict[str, Any] | None = None
    """What the judge scores in a response that has no context. Without it, `needs_context` omits the category."""


@dataclass(frozen=True, slots=True)
class Rubric:
    definition: dict[str, Any]
    """The rubric set as JSON."""
    categories: tuple[Category, ...]
    min_passing: int
    min_overall: float | None
    """What the weighted mean of the categories must reach, if the set has score thresholds."""

    @classmethod
    def from_set(cls, definition: dict[str, Any], judge: JudgeOptions) -> Self:
        """`definition` is the JSON of a valid rubric set."""
        if definition is BUILT_IN:
            return cls(definition, tuple(_select_built_in_categories(judge)), 0, None)
        criteria = definition.get("passCriteria") or {}
        passing = criteria.get("minCategoriesPassing") or ALL_REQUIRED
        min_passing = int(passing) if passing.isdecimal() else 0
        threshold = (criteria.get("scoreThresholds") or {}).get("pass")
        has_required_category = any(
            category.get("required") or category.get("blocking") for category in definition["categories"]
        )
        # A set without requirements would pass every trace.
        all_required = passing == ALL or not (has_required_category or min_passing or threshold)
        categories = []
        for category in definition["categories"]:
            required = all_required or (passing == ALL_REQUIRED and category.get("required", False))
            categories.append(_build_category(category, required, category["id"] in judge.needs_context))
        return cls(definition, tuple(categories), min_passing, threshold / 100 if threshold else None)

    @property
    def keys(self) -> list[str]:
        return [criterion.key for category in self.categories for criterion in category.criteria]

    @property
    def names(self) -> list[str]:
        """The keys that have a mean score: each category, then the criteria of composite ones."""
        parts = [part.key for category in self.categories for part in category.criteria if part.key != category.id]
        return [*(category.id for category in self.categories), *parts]


def _select_built_in_categories(judge: JudgeOptions) -> Iterator[Category]:
    for definition in BUILT_IN["categories"]:
        name = definition["id"]
        if name in (judge.criteria or DEFAULT_CRITERIA):
            category = _build_category(definition, True, name in judge.needs_context)
            yield category._replace(
                needs_reference=name == "correctness",
                definition_without_context=FAITHFULNESS_WITHOUT_CONTEXT if name == "faithfulness" else None,
            )


def _build_category(definition: dict[str, Any], required: bool, needs_context: bool) -> Category:
    may_block = can_class_block(definition.get("class"))
    must_pass = may_block and (required or definition.get("blocking", False))
    parts = [
        Criterion(
            f"{definition['id']}.{part.get('id') or number}", _get_weight(part), part.get("blocking", False), part
        )
        for number, part in enumerate(definition.get("criteria") or (), 1)
    ] or [Criterion(definition["id"], 1, False, definition)]
    model_criteria = [p for p in parts if (p.definition.get("evaluation") or definition.get("evaluation")) != "human"]
    needs_person = any(part.blocking or must_pass for part in parts if part not in model_criteria)
    weight = _get_weight(definition)
    return Category(definition["id"], weight, must_pass, needs_context, tuple(model_criteria), needs_person, definition)


def _get_weight(definition: dict[str, Any]) -> float:
    return get_effective_weight(definition.get("weight"))
