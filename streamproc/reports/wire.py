"""Base classes of the report models: key naming, omitted keys and document parsing."""

import operator
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, model_validator
from pydantic.alias_generators import to_camel

from streamproc.common.errors import prefix_errors
from streamproc.common.json_parser import parse_json
from streamproc.common.validation_errors import format_field_errors, list_field_errors
from streamproc.reports.errors import ReportError

_T = TypeVar("_T")
_READING = object()
_MESSAGES = {"model_type": "should be an object", "dict_type": "should be an object", "list_type": "should be a list"}

Sparse = Annotated[_T, Field(exclude_if=operator.not_)]
"""Omitted from the JSON when empty, zero, false or None."""

Unsettable = Annotated[_T | None, Field(exclude_if=lambda value: value is None)]
"""Omitted from the JSON only when None, so a zero is serialized."""

Int = Annotated[int, Field(ge=-(2**63), lt=2**63)]
"""The range of Go's int64."""


class WireModel(BaseModel):
    """A model with snake_case keys. Unknown fields round-trip."""

    model_config = ConfigDict(
        extra="allow",
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        defer_build=True,
        protected_namespaces=(),
        json_schema_serialization_defaults_required=True,
    )

    when_absent: ClassVar[Mapping[str, Any]] = {}
    """The value of a key that is absent from a document, where it differs from the constructor's default."""

    def __new__(cls, /, **fields: Any) -> Self:
        """Reject an unknown keyword argument. An unknown key in a document is kept, as a field of a newer release.

        The check is not in `__init__`, because pydantic passes a document's keys to a custom `__init__` too.
        """
        if fields and (unknown := fields.keys() - cls.model_fields.keys() - _get_keys(cls)):
            raise TypeError(f"{cls.__name__} has no field {min(unknown)!r}")
        return super().__new__(cls)

    @classmethod
    def from_dict(cls, document: Any) -> Self:
        """Validate parsed JSON without type coercion. Raises `ReportError` with the path of the invalid value."""
        try:
            return cls.model_validate(document, strict=True, by_alias=True, by_name=False, context=_READING)
        except ValidationError as error:
            raise ReportError(_format_first_error(error)) from None

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls.from_dict(parse_json(text, ReportError))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with prefix_errors(path):
            return cls.from_json(Path(path).read_bytes())

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

    def _is_supplied(self, name: str) -> bool:
        """Return whether the caller or the document set field `name`, which `finalize` must then preserve."""
        return name in self.model_fields_set and bool(getattr(self, name))

    def _set_derived(self, name: str, value: object) -> None:
        """Set field `name` without marking it as supplied, so that the next `finalize` recomputes it."""
        if getattr(self, name) != value:
            setattr(self, name, value)
            self.model_fields_set.discard(name)

    @model_validator(mode="before")
    @classmethod
    def _normalize_document(cls, data: Any, info: ValidationInfo) -> Any:
        """Match Go's decoder: keys are case-insensitive, and null means absent."""
        if not isinstance(data, dict):
            return data
        if None in data.values() or not data.keys() <= _get_keys(cls):
            data = _normalize_keys(data, _get_keys_by_lower_case(cls))
        if cls.when_absent and (info.context is _READING or info.mode == "json"):
            return {**cls.when_absent, **data}
        return data


class CamelModel(WireModel):
    """A model with camelCase keys. A trailing underscore (`pass_`, `class_`) is not part of the key."""

    model_config = ConfigDict(alias_generator=lambda name: to_camel(name.rstrip("_")))


@cache
def _get_keys(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


@cache
def _get_keys_by_lower_case(model: type[BaseModel]) -> dict[str, str]:
    return {key.lower(): key for key in _get_keys(model)}


def _normalize_keys(data: dict[Any, Any], canonical_keys: Mapping[str, str]) -> dict[Any, Any]:
    normalized = {}
    for key, value in data.items():
        canonical_key = canonical_keys.get(str(key).lower())
        if canonical_key is None:
            normalized[key] = value
        elif canonical_key in normalized:
            raise ValueError(f"the key {canonical_key!r} appears twice, in different case")
        elif value is not None:
            normalized[canonical_key] = value
    return normalized


def _format_first_error(error: ValidationError) -> str:
    """Format the first field error, followed by the invalid value."""
    field_error = list_field_errors(error, _MESSAGES)[0]
    value = error.errors()[0]["input"]
    actual = {dict: "an object", list: "a list", type(None): "null"}.get(type(value)) or f"{value!r:.60}"
    suffix = "" if field_error.error_type == "value_error" and isinstance(value, dict) else f", got {actual}"
    return format_field_errors([field_error], "the document") + suffix
