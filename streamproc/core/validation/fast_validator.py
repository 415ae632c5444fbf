"""Compiles a JSON Schema into a fast validator, whose acceptance is final and whose rejection is not.

fastjsonschema's code builds two sets for each object and tests a value's type once for each keyword; this code does
neither. It rejects some valid values (`1.0` as an integer), and every value of a subschema that it does not support
(`pattern`, `$ref`, `oneOf`), so the caller passes each rejected document to the full validator.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, TypeAlias

from streamproc.core.validation.full_validator import RFC_3339

MAX_SCHEMA_DEPTH = 16
"""Deeper values go to the full validator, which bounds the depth at which a free-form value can start."""

_Schema: TypeAlias = dict[str, Any]

_PYTHON_TYPES = {
    "string": ["str"],
    "integer": ["int"],
    "number": ["float", "int"],
    "boolean": ["bool"],
    "object": ["dict"],
    "array": ["list"],
    "null": ["type(None)"],
}
_NUMBER_CONDITIONS = {
    "minimum": "{value} < {rule!r}",
    "maximum": "{value} > {rule!r}",
    "exclusiveMinimum": "{value} <= {rule!r}",
    "exclusiveMaximum": "{value} >= {rule!r}",
}
# The expression that is true when a keyword is violated, by the JSON type to which the keyword applies.
_VIOLATION_CONDITIONS = {
    "integer": _NUMBER_CONDITIONS,
    "number": _NUMBER_CONDITIONS,
    "string": {
        "minLength": "len({value}) < {rule}",
        "maxLength": "len({value}) > {rule}",
        "x-maxBytes": "len({value}) > {rule} // 4 and len({value}.encode()) > {rule}",
        "enum": "{value} not in {rule!r}",
        "const": "{value} != {rule!r}",
        "format": "not match_date_time({value})",
    },
    "array": {"minItems": "len({value}) < {rule}", "maxItems": "len({value}) > {rule}"},
    "object": {"minProperties": "len({value}) < {rule}", "maxProperties": "len({value}) > {rule}"},
    "null": {"enum": "None not in {rule!r}"},
    "boolean": {},
}
_STRUCTURE_KEYWORDS = {"object": {"properties", "required", "additionalProperties"}, "array": {"items"}}
_ANNOTATION_KEYWORDS = {"$schema", "title", "description", "default", "examples", "deprecated"}
_REJECT = "return None"


def compile_fast_validator(schema: _Schema) -> Callable[[Any], list[Any] | None]:
    """The validator returns the free-form values of a document that it accepts: those that no subschema constrains.

    For any other document it returns None or raises `KeyError`.
    """
    generator = _Generator()
    function_name = generator.add_function(schema, depth=0)
    namespace: dict[str, Any] = {"match_date_time": re.compile(RFC_3339).match}
    exec("\n".join(generator.lines), namespace)
    validate: Callable[[Any], list[Any] | None] = namespace[function_name]
    return validate


class _Generator:
    """Each `_generate_` method yields the statements that check the variable named `value`."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names = (f"v{index}" for index in count())

    def add_function(self, schema: _Schema, depth: int) -> str:
        name = next(self._names)
        body = ["free_form = []", *self._generate_check(schema, "data", depth), "return free_form"]
        self.lines += _format_block(f"def {name}(data):", body)
        return name

    def _generate_check(self, schema: Any, value: str, depth: int) -> Iterator[str]:
        if schema is True:
            schema = {}
        if not isinstance(schema, dict) or depth > MAX_SCHEMA_DEPTH:
            yield _REJECT
            return
        keywords = schema.keys() - _ANNOTATION_KEYWORDS
        json_types = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type", [])
        if not keywords:
            yield f"if {value} and type({value}) is not str: free_form.append({value})"
        elif keywords == {"anyOf"}:
            yield from self._generate_union(schema["anyOf"], value, depth)
        elif len(json_types) == 1:
            yield from self._generate_typed_check(schema, json_types[0], value, depth)
        elif len(json_types) == 2 and "null" in json_types and _accepts_null(schema):
            (json_type,) = set(json_types) - {"null"}
            checks = self._generate_typed_check(schema, json_type, value, depth)
            yield from _format_block(f"if {value} is not None:", checks)
        else:
            yield from self._generate_union([schema | {"type": json_type} for json_type in json_types], value, depth)

    def _generate_union(self, members: list[_Schema], value: str, depth: int) -> Iterator[str]:
        function_names = "".join(f"{self.add_function(member, depth)}, " for member in members)
        loop_body = [
            "try: member_values = validate_member(" + value + ")",
            "except KeyError: continue",
            "if member_values is not None: free_form += member_values; break",
        ]
        yield from _format_block(f"for validate_member in ({function_names}):", loop_body)
        yield f"else: {_REJECT}"

    def _generate_typed_check(self, schema: _Schema, json_type: str, value: str, depth: int) -> Iterator[str]:
        templates = _VIOLATION_CONDITIONS[json_type]
        supported = {"type", *templates, *_STRUCTURE_KEYWORDS.get(json_type, ()), *_ANNOTATION_KEYWORDS}
        if schema.keys() - supported or schema.get("format", "date-time") != "date-time":
            yield _REJECT
            return
        conditions = [" and ".join(f"type({value}) is not {name}" for name in _PYTHON_TYPES[json_type])]
        for keyword, template in templates.items():
            if keyword in schema:
                rule = schema[keyword]
                if json_type == "number" and float(rule) == rule:  # comparing two floats is much faster
                    rule = float(rule)
                conditions.append(template.format(value=value, rule=rule))
        yield f"if {' or '.join(conditions)}: {_REJECT}"
        if json_type == "array":
            yield from self._generate_loop(schema.get("items", True), value, depth)
        elif json_type == "object" and schema.keys() & {"properties", "required"}:
            yield from self._generate_properties(schema, value, depth)
        elif json_type == "object":
            yield from self._generate_loop(schema.get("additionalProperties", True), f"{value}.values()", depth)

    def _generate_loop(self, item_schema: Any, items: str, depth: int) -> list[str]:
        item = next(self._names)
        return _format_block(f"for {item} in {items}:", self._generate_check(item_schema, item, depth + 1))

    def _generate_properties(self, schema: _Schema, value: str, depth: int) -> Iterator[str]:
        additional_schema = schema.get("additionalProperties", True)
        required = dict.fromkeys(schema.get("required", ()), additional_schema)
        properties = required | schema.get("properties", {})
        for name in required:
            yield from self._generate_property(name, properties[name], value, depth)
        remaining_count = next(self._names)
        body = []
        # The scan ends at the last key of the value, so optional properties that come later in the schema cost nothing.
        for name in (name for name in properties if name not in required):
            checks = self._generate_property(name, properties[name], value, depth)
            stop = f"if not ({remaining_count} := {remaining_count} - 1): break"
            body += _format_block(f"if {name!r} in {value}:", [*checks, stop])
        body = _format_block("while True:", [*body, "break"])
        additional_values = f"map({value}.get, {value}.keys() - {tuple(properties)!r})"
        if additional_schema is True:
            body.append(f"if {remaining_count}: free_form += {additional_values}")
        else:
            loop = self._generate_loop(additional_schema, additional_values, depth)
            body += _format_block(f"if {remaining_count}:", loop)
        yield from _format_block(f"if {remaining_count} := len({value}) - {len(required)}:", body)

    def _generate_property(self, name: str, schema: Any, parent: str, depth: int) -> Iterator[str]:
        value = next(self._names)
        yield f"{value} = {parent}[{name!r}]"
        yield from self._generate_check(schema, value, depth + 1)


def _accepts_null(schema: _Schema) -> bool:
    """Whether no keyword beside `type` can reject null."""
    has_general_keyword = schema.keys() & {"const", "anyOf", "oneOf", "allOf", "not", "if", "$ref"}
    return not has_general_keyword and None in schema.get("enum", [None])


def _format_block(header: str, body: Iterable[str]) -> list[str]:
    return [header, *(f" {line}" for line in body)]
