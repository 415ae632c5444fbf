"""A tool definition that `ask`, MCP, a Bedrock Agent and an AgentCore gateway all accept."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from streamproc.analyst.arguments import ARGUMENT_DESCRIPTIONS
from streamproc.common.errors import StreamprocError
from streamproc.common.validation_errors import format_validation_error
from streamproc.store import Store

MAX_RESULT_BYTES = 20_000  # a Bedrock Agent's limit is 25 KB, measured after JSON string quoting
_MAX_ERROR_CHARACTERS = 1000

Json = dict[str, Any]
Parameters = TypeVar("Parameters", bound=BaseModel)


class InvalidToolCallError(StreamprocError):
    """The model can fix this by calling the tool with other arguments."""


@dataclass(frozen=True)
class Tool(Generic[Parameters]):
    name: str
    description: str
    query: Callable[[Store, Parameters], Json]
    parameter_model: type[Parameters]
    argument_names: tuple[str, ...]
    """The fields that the model may set: scalars only. A Bedrock Agent is offered at most five of them."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """Overrides the defaults of `parameter_model`."""

    @property
    def schema(self) -> Json:
        """Nova accepts no other keys at the root, and the AWS services accept no union types."""
        schema = self.parameter_model.model_json_schema()
        properties = {
            name: _simplify_schema(schema["properties"][name] | {"description": ARGUMENT_DESCRIPTIONS[name]})
            for name in self.argument_names
        }
        return {"type": "object", "properties": properties, "required": schema.get("required", [])}

    def run_query(self, store: Store, arguments: object) -> Json:
        """Raise a `StreamprocError` whose message is meant for the model."""
        return _truncate_result(_round_floats(self.query(store, self._parse_arguments(arguments))))

    def _parse_arguments(self, arguments: object) -> Parameters:
        if not isinstance(arguments, dict):
            raise InvalidToolCallError("arguments: should be a JSON object")
        # Models pass null or an empty string for the arguments that they do not need.
        values = {name: value for name, value in arguments.items() if value not in (None, "")}
        for name in values:
            if name not in self.argument_names:
                expected = ", ".join(self.argument_names) or "no arguments"
                raise InvalidToolCallError(f"unknown argument {name!r:.80}: {self.name} takes {expected}")
        try:
            return self.parameter_model.model_validate({**self.defaults, **values})
        except ValidationError as error:
            raise InvalidToolCallError(format_validation_error(error)[:_MAX_ERROR_CHARACTERS]) from None


def truncate_strings(value: Any, max_characters: int = 1000) -> Any:
    if isinstance(value, dict):
        return {name: truncate_strings(item, max_characters) for name, item in value.items()}
    if isinstance(value, list):
        return [truncate_strings(item, max_characters) for item in value]
    return f"{value[:max_characters]} [cut]" if isinstance(value, str) and len(value) > max_characters else value


def _simplify_schema(schema: Json) -> Json:
    merged = schema | schema.get("anyOf", [{}])[0]
    return {key: merged[key] for key in ("type", "description", "enum", "minimum", "maximum") if key in merged}


def _round_floats(value: Any) -> Any:
    """Models copy every digit of a number into their answers."""
    if isinstance(value, dict):
        return {name: _round_floats(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_round_floats(item) for item in value]
    if isinstance(value, float):
        return round(value, 4) if abs(value) >= 0.01 else float(f"{value:.2g}")
    return value


def _truncate_result(result: Json) -> Json:
    """Truncate the largest list until `result` fits `MAX_RESULT_BYTES`, counting omitted entries in `NAME_left_out`."""
    while _compute_quoted_size(result) > MAX_RESULT_BYTES:
        list_names = [name for name, value in result.items() if isinstance(value, list) and value]
        if not list_names:
            raise InvalidToolCallError(f"the result exceeds {MAX_RESULT_BYTES:,} bytes: narrow the query")
        name = max(list_names, key=lambda key: _compute_quoted_size(result[key]))
        entries = result[name]
        retained_count = min(
            len(entries) - 1, max(len(entries) * MAX_RESULT_BYTES // _compute_quoted_size(result), len(entries) // 2)
        )
        result[name] = entries[:retained_count]
        result[f"{name}_left_out"] = result.get(f"{name}_left_out", 0) + len(entries) - retained_count
    return result


def _compute_quoted_size(value: object) -> int:
    """Return the size as the Lambda runtime serializes it, with every non-ASCII character escaped."""
    return len(json.dumps(to_json(value)))


def to_json(value: object) -> str:
    return orjson.dumps(value).decode()
