"""Loads policies from a policy file and the environment variables that override it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from difflib import get_close_matches
from math import fsum
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from streamproc import reports  # lazy: without a file, none of it is imported
from streamproc.common.errors import prefix_errors
from streamproc.common.validation_errors import FieldError, format_field_errors, list_field_errors
from streamproc.policy.criteria import BUILT_IN
from streamproc.policy.models import (
    Condition,
    ExamplesFile,
    ExpectedToolCallOptions,
    GateOptions,
    InvalidPolicyError,
    JudgeExample,
    JudgeOptions,
    ModelOptions,
    PolicyFile,
    PolicyOptions,
    Price,
    Rule,
)
from streamproc.policy.policy import Matcher, Policies, Policy, build_matcher, build_policy

MAX_FILE_BYTES = 256 * 1024
MAX_INTEGER = 2**64 - 1
_MIN_INTEGER = -(2**63)
_MAX_REPORTED_ERRORS = 5
_MESSAGES_BY_ERROR_TYPE = {
    "model_type": "should be a mapping",
    "dict_type": "should be a mapping",
    "int_type": "should be an integer, without quotes or a unit",
    "float_type": "should be a number, without quotes or a unit",
}

_Section = TypeVar("_Section", GateOptions, JudgeOptions)


def load_policies(
    path: Path | None,
    gates: Mapping[str, Any],
    judge: Mapping[str, Any],
    rubric: Path | None = None,
    examples: Sequence[JudgeExample] = (),
) -> Policies:
    """The other arguments override the file at `path` and each of its rules. Raises `InvalidPolicyError`."""
    rubric_override = _load_rubric_set(os.fspath(rubric), Path()) if rubric else None
    with _prefix_errors(f"{path}: " if path else ""):
        file = _read_file(path) if path else PolicyFile()
        directory = path.parent if path else Path()

        def build_named_policy(name: str, options: PolicyOptions, inherited_rubric: dict[str, Any]) -> Policy:
            with _prefix_errors("rubric: "):
                rubric_set = rubric_override or _load_rubric_set(options.rubric, directory) or inherited_rubric
            if not rubric_override:
                _check_needs_context(options.judge, rubric_set)
            merged_gates, merged_judge = (
                _merge_options(file.gates, options.gates, gates),
                _merge_options(file.judge, options.judge, judge),
            )
            _check_values(merged_gates.model_dump(), "gates")
            _check_values(rubric_set | {"metadata": None}, "rubric")  # metadata is no part of the id
            source = file.examples if options.examples is None else options.examples
            with _prefix_errors("examples: "):
                policy_examples = examples or _load_examples(source, directory)
            return build_policy(name, merged_gates, merged_judge, rubric_set, policy_examples)

        default = build_named_policy("default", file, BUILT_IN)
        rules: list[tuple[Matcher, Policy]] = []
        for index, rule in enumerate(file.rules):
            with _prefix_errors(f"rules[{index}]."):
                if any(rule.name == earlier.name for _, earlier in rules):
                    raise InvalidPolicyError("name: another rule has this name")
                if fsum(other.budget_share or 0 for other in file.rules[: index + 1]) > 1:
                    raise InvalidPolicyError("budget_share: the sum over all rules should be at most 1")
                policy = build_named_policy(rule.name, rule, default.rubric.definition)
                rules.append((build_matcher(rule.when), replace(policy, rule_name=rule.name, rule=rule)))
        return Policies(default, tuple(rules), file.prices, tuple(file.dimensions))


def _merge_options(top: _Section, rule: _Section, variables: Mapping[str, Any]) -> _Section:
    merged: dict[str, Any] = {}
    for layer in (top.model_dump(exclude_unset=True), rule.model_dump(exclude_unset=True), variables):
        if "model" in layer:  # a model replaces an inherited panel
            merged.pop("panel", None)
        merged |= layer
    return type(top)(**merged)


def _read_file(path: Path) -> PolicyFile:
    from streamproc.common.yaml_loader import parse_yaml  # slow to import

    class YamlRule(Rule):
        rubric: str | reports.RubricSet | None = None  # type: ignore[assignment]

    class YamlFile(PolicyFile):
        """Tells the YAML reader which values of an inline rubric are strings, such as `version: 1.10`."""

        rubric: str | reports.RubricSet | None = None  # type: ignore[assignment]
        rules: list[YamlRule] = []  # type: ignore[assignment]  # noqa: RUF012

    try:
        document = parse_yaml(_read_bytes(path), YamlFile, InvalidPolicyError)
        if document is None:  # more likely a failed copy than a request for the defaults
            raise InvalidPolicyError("is empty; for the built-in policy, name no file")
        return PolicyFile.model_validate(document, strict=True)
    except ValidationError as error:
        raise _convert_validation_error(error) from None


def _load_examples(source: str | list[JudgeExample] | None, directory: Path) -> list[JudgeExample]:
    if not isinstance(source, str):
        return source or []
    with _prefix_errors(f"{directory / source}: "):
        try:
            return ExamplesFile.model_validate_json(_read_bytes(directory / source), strict=True).examples
        except ValidationError as error:
            raise _convert_validation_error(error) from None


def _convert_validation_error(error: ValidationError) -> InvalidPolicyError:
    return InvalidPolicyError(format_field_errors(list(_list_errors(error))[:_MAX_REPORTED_ERRORS], "the file"))


def _load_rubric_set(source: str | dict[str, Any] | None, directory: Path) -> dict[str, Any] | None:
    if source is None:
        return None
    with _prefix_errors(f"{directory / source}: " if isinstance(source, str) else ""):
        try:
            if isinstance(source, dict):
                rubric_set = reports.RubricSet.from_dict(source)
            elif source.lower().endswith(".json"):
                rubric_set = reports.RubricSet.from_json(_read_bytes(directory / source))
            else:
                rubric_set = reports.RubricSet.from_yaml(_read_bytes(directory / source))
        except reports.ReportError as error:
            raise InvalidPolicyError(str(error)) from None
        issues = [issue for issue in reports.lint_rubric_set(rubric_set).issues if issue.severity == "error"]
        if issues:
            raise InvalidPolicyError(
                "; ".join(f"{issue.path}: {issue.message}" for issue in issues[:_MAX_REPORTED_ERRORS])
            )
        return rubric_set.to_dict()


def _check_needs_context(options: JudgeOptions, rubric_set: dict[str, Any]) -> None:
    if "needs_context" in options.model_fields_set:
        valid_names = [category["id"] for category in rubric_set["categories"]]
        if unknown := [name for name in options.needs_context if name not in valid_names]:
            raise InvalidPolicyError(
                f"judge.needs_context: the rubric has no {unknown[0]!r}, only {', '.join(valid_names)}"
            )


def _check_values(value: object, location: str) -> None:
    """Reject values that orjson cannot serialize, because the policy id is a hash of the JSON."""
    if isinstance(value, dict):
        for key, child in value.items():
            _check_values(child, f"{location}.{key}")
    elif isinstance(value, list):
        for index, child in enumerate(value):
            _check_values(child, f"{location}[{index}]")
    elif isinstance(value, int) and not _MIN_INTEGER <= value <= MAX_INTEGER:
        raise InvalidPolicyError(f"{location}: should fit in 64 bits")
    elif not isinstance(value, str | int | float | None):
        raise InvalidPolicyError(f"{location}: should be a value that JSON can hold")


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InvalidPolicyError(f"cannot be read: {getattr(error, 'strerror', error)}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InvalidPolicyError(f"is larger than {MAX_FILE_BYTES // 1024} KB")
    return content


def _list_errors(failure: ValidationError) -> Iterator[FieldError]:
    for error in list_field_errors(failure, _MESSAGES_BY_ERROR_TYPE):
        location = tuple(part for part in error.location if part != "list[JudgeExample]")
        error = error._replace(location=location)
        if location[-2:] == ("examples", "str"):
            continue  # the error of the union's other member is more specific
        if error.error_type == "extra_forbidden":
            yield error._replace(message=_format_unknown_key(location))
        elif location[-1:] == ("str",):  # a union has one error for each member: report them as one
            expected = "a path or a rubric set" if location[-2] == "rubric" else "a quoted string or a list"
            yield error._replace(location=location[:-1], message=f"should be {expected}")
        elif not {"list[str]", "dict[str,any]"}.intersection(location):
            yield error


def _format_unknown_key(location: tuple[str | int, ...]) -> str:
    *parents, key = location
    sections: dict[str | int, type[BaseModel]] = {
        "gates": GateOptions,
        "judge": JudgeOptions,
        "when": Condition,
        "expected_tool_calls": ExpectedToolCallOptions,
    }
    if not parents:
        section: type[BaseModel] = PolicyFile
    elif parents[-2:-1] == ["examples"]:
        section = JudgeExample
    elif parents[-2:-1] == ["model_options"]:
        section = ModelOptions
    else:
        section = Price if parents[0] == "prices" else sections.get(parents[-1], Rule)
    valid_names = list(section.model_fields)
    if close_matches := get_close_matches(str(key).lower(), valid_names, n=1, cutoff=0.75):
        return f"unknown key; did you mean {close_matches[0]}?"
    return f"unknown key; the keys here are {', '.join(valid_names)}"


def _prefix_errors(prefix: str) -> AbstractContextManager[None]:
    return prefix_errors(prefix, InvalidPolicyError, separator="")
