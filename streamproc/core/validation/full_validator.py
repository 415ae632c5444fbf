"""Compiles a JSON Schema into a validator that reports every violation.

This is the only module that uses fastjsonschema's private attributes (`_json_keywords_to_function`, `_definition`).
`pyproject.toml` bounds its minor version, and a property test compares the result with the stock validator.
"""

# mypy: allow-untyped-calls

from collections.abc import Callable
from typing import Any

from fastjsonschema.draft07 import CodeGeneratorDraft07

from streamproc.core.limits import MAX_VIOLATIONS

_LEAP_YEAR = r"(?:\d\d(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)"
_MONTH_AND_DAY = r"(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_HOUR_AND_MINUTE = r"(?:[01]\d|2[0-3]):[0-5]\d"
# The stock pattern accepts non-ASCII digits and offsets without a colon.
RFC_3339 = (
    rf"(?a)(?:\d\d\d\d-{_MONTH_AND_DAY}|{_LEAP_YEAR}-02-29)[Tt]{_HOUR_AND_MINUTE}:(?:[0-5]\d|60)(?:\.\d{{1,30}})?"
    rf"(?:[Zz]|[+-]{_HOUR_AND_MINUTE})\Z"
)


class _FullGenerator(CodeGeneratorDraft07):
    """Adds the `x-maxBytes` keyword and stops at `MAX_VIOLATIONS`."""

    def __init__(self, schema: dict[str, Any]) -> None:
        super().__init__(schema, formats={"date-time": RFC_3339}, use_default=False, fast_fail=False)
        self._json_keywords_to_function["x-maxBytes"] = self._generate_max_bytes

    def _generate_max_bytes(self) -> None:
        definition = self._definition or {}
        max_bytes = definition["x-maxBytes"]
        condition = "isinstance({variable}, str) and len({variable}.encode()) > {}"
        if "maxLength" in definition:  # which reports the longer strings
            condition += f" and len({{variable}}) <= {definition['maxLength']}"
        with self.l(f"if {condition}:", max_bytes):
            self.exc("{name} must be at most {} bytes", max_bytes, rule="x-maxBytes")

    def exc(self, *arguments: Any, **options: Any) -> None:
        super().exc(*arguments, **options)
        self.l("if len(errors) >= {}: raise JsonSchemaValuesException(errors)", MAX_VIOLATIONS)


def compile_full_validator(schema: dict[str, Any]) -> Callable[[Any], object]:
    """The validator raises `JsonSchemaValuesException` with at most `MAX_VIOLATIONS` errors."""
    generator = _FullGenerator(schema)
    namespace = generator.global_state
    exec(generator.func_code, namespace)
    validate: Callable[[Any], object] = namespace["validate"]
    return validate
