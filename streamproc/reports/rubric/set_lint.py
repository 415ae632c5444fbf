"""Checks on a rubric set."""

from collections.abc import Callable, Iterator
from difflib import get_close_matches

from pydantic import BaseModel

from streamproc.common.pass_rules import ALL, ALL_REQUIRED
from streamproc.common.validation_errors import format_path
from streamproc.reports.enum_fields import find_invalid_choices
from streamproc.reports.errors import ReportError
from streamproc.reports.issues import Issue, LintResult
from streamproc.reports.rubric.criteria import parse_minimum_count
from streamproc.reports.rubric.rubric_set import Category, Criterion, RubricSet, can_block
from streamproc.reports.rubric.scales import Scale, ScaleType

_Problems = Iterator[tuple[str, str]]


def lint_rubric_set(rubric_set: RubricSet) -> LintResult:
    issues = [Issue(path=path, code="RUBRIC_VALIDATION", message=text) for path, text in _check_rubric_set(rubric_set)]
    issues += [
        Issue(
            path=f"categories[{index}].scale.type",
            code="INVALID_SCALE_TYPE",
            message="a category needs a scale type or criteria",
            allowed_values=list(ScaleType),
        )
        for index, category in enumerate(rubric_set.categories)
        if not category.scale.type and not category.criteria
    ]
    issues += map(Issue.from_choice, find_invalid_choices(rubric_set))
    return LintResult.of([*issues, *_check_likert_thresholds(rubric_set), *_find_misspelt_keys(rubric_set, ())])


def _check_likert_thresholds(rubric_set: RubricSet) -> Iterator[Issue]:
    """A warning only, because the set is usable until a value is scored on that scale."""
    for index, category in enumerate(rubric_set.categories):
        if (config := category.scale.likert_config) and config.min < config.max:
            for path, text in _capture_error(f"categories[{index}].scale.likertConfig", config.thresholds):
                yield Issue(path=path, code="LIKERT_NEEDS_THRESHOLDS", message=text, severity="warning")


def _find_misspelt_keys(value: object, location: tuple[str | int, ...]) -> Iterator[Issue]:
    """Unknown keys are allowed, but `blockng: true` would silently disable blocking."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _find_misspelt_keys(item, (*location, index))
    elif isinstance(value, BaseModel):
        names = {field.alias or name: name for name, field in type(value).model_fields.items()}
        for key in value.model_extra or ():
            for suggestion in get_close_matches(key, names, n=1, cutoff=0.8):
                message = f"is ignored; did you mean {suggestion!r}?"
                yield Issue(path=format_path((*location, key)), code="UNKNOWN_KEY", message=message, severity="warning")
        for key, name in names.items():
            yield from _find_misspelt_keys(getattr(value, name), (*location, key))


def _check_rubric_set(rubric_set: RubricSet) -> _Problems:
    for name in ("id", "name", "version", "categories"):
        if not getattr(rubric_set, name):
            yield name, "is required"
    criteria = rubric_set.pass_criteria
    yield from _capture_error(
        "passCriteria.minCategoriesPassing", parse_minimum_count, criteria.min_categories_passing, ALL, ALL_REQUIRED
    )
    if (thresholds := criteria.score_thresholds) and not (
        0 <= thresholds.partial <= thresholds.pass_ <= 100 and thresholds.pass_
    ):
        yield "passCriteria.scoreThresholds", "needs a pass in 1..100 and a partial in 0..pass"
    yield from _find_duplicate_keys("categories[{}].id", [category.id for category in rubric_set.categories])
    for index, category in enumerate(rubric_set.categories):
        for path, text in _check_category(category):
            yield f"categories[{index}].{path}", text


def _check_category(category: Category) -> _Problems:
    for name in ("id", "name"):
        if not getattr(category, name):
            yield name, "is required"
    if not category.criteria:
        yield from _check_scale(category.scale)
    yield from _find_duplicate_keys("criteria[{}]", [criterion.key for criterion in category.criteria])
    yield from ((f"criteria[{i}].name", "is required") for i, part in enumerate(category.criteria) if not part.key)
    parts: dict[str, Category | Criterion] = {f"criteria[{i}].": part for i, part in enumerate(category.criteria)}
    for prefix, part in {"": category, **parts}.items():
        if part.blocking and not can_block(part):
            yield f"{prefix}blocking", "a leadership principle never blocks (INV-3)"
        if part.weight < 0:
            yield f"{prefix}weight", "cannot be negative"


def _find_duplicate_keys(path: str, keys: list[str]) -> _Problems:
    first_indexes: dict[str, int] = {}
    for index, key in enumerate(keys):
        if key and first_indexes.setdefault(key, index) != index:
            yield path.format(index), f"{key!r} is used twice"


def _check_scale(scale: Scale) -> _Problems:
    if scale.type == ScaleType.CATEGORICAL and not scale.options:
        yield "scale.options", "a categorical scale needs options"
    if scale.passing_threshold:
        yield from _capture_error(
            "scale.passingThreshold.required", parse_minimum_count, scale.passing_threshold.required, ALL
        )
    if config := scale.likert_config:
        if config.min >= config.max:
            yield "scale.likertConfig", "min must be below max"
    elif scale.type == ScaleType.LIKERT:
        yield "scale.likertConfig", "a Likert scale needs one"


def _capture_error(path: str, function: Callable[..., object], *arguments: str) -> _Problems:
    try:
        function(*arguments)
    except ReportError as error:
        yield path, str(error)
