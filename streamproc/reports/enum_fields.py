"""Enumerated fields. They accept any string, so that lint reports every invalid value and newer ones round-trip."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, GetJsonSchemaHandler

from streamproc.common.validation_errors import format_path
from streamproc.reports.errors import ReportError


@dataclass(frozen=True)
class OneOf:
    """Marks a string field, or a list of strings, with the values that are valid in it."""

    choices: type[StrEnum]
    or_empty: bool = False

    @property
    def values(self) -> list[str]:
        return [choice.value for choice in self.choices]

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core_schema)
        schema.get("items", schema)["enum"] = self.values + [""] * self.or_empty
        return schema


class InvalidChoice(NamedTuple):
    location: tuple[str | int, ...]
    value: str
    field: OneOf

    @property
    def path(self) -> str:
        return format_path(self.location)

    @property
    def message(self) -> str:
        return f"{self.value!r} is not one of {', '.join(self.field.values)}"


def find_invalid_choices(model: BaseModel, location: tuple[str | int, ...] = ()) -> Iterator[InvalidChoice]:
    """Yield each enumerated field with an invalid value, at any depth, in serialization order."""
    for name, key, marker, valid_values in _get_fields_to_visit(type(model)):
        value = getattr(model, name)
        if value is None or (isinstance(value, str) and value in valid_values):
            continue
        for item_location, item in _list_located_items(value, (*location, key)):
            if marker is None:
                yield from find_invalid_choices(item, item_location)
            elif item not in valid_values:
                yield InvalidChoice(item_location, item, marker)


def require_valid_choices(model: BaseModel, *location: str | int) -> None:
    for invalid in find_invalid_choices(model, location):
        raise ReportError(f"{invalid.path}: {invalid.message}")


def _list_located_items(value: Any, location: tuple[str | int, ...]) -> list[tuple[tuple[str | int, ...], Any]]:
    if isinstance(value, list):
        return [((*location, index), item) for index, item in enumerate(value)]
    return [(location, value)]


@cache
def _get_fields_to_visit(model: type[BaseModel]) -> list[tuple[str, str, OneOf | None, frozenset[str]]]:
    fields: list[tuple[str, str, OneOf | None, frozenset[str]]] = []
    for name, field in model.model_fields.items():
        key = field.alias or name
        if marker := next((item for item in field.metadata if isinstance(item, OneOf)), None):
            fields.append((name, key, marker, frozenset(marker.values + [""] * marker.or_empty)))
        elif any(_has_choices(annotation) for annotation in (field.annotation, *get_args(field.annotation))):
            fields.append((name, key, None, frozenset()))
    return fields


def _has_choices(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel) and bool(_get_fields_to_visit(annotation))
