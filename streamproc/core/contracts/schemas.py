"""Generates the topics' files in `schemas/` from the models: `python -m streamproc.core.contracts.schemas`."""

import json
from typing import Any, TypeAlias

from pydantic import BaseModel

from streamproc.common.resource_paths import SCHEMAS_DIRECTORY
from streamproc.core.contracts.aggregates import Rollup, RunGroup
from streamproc.core.contracts.decision import Decision, JudgeJob, WaitingNotice
from streamproc.core.contracts.feedback import Feedback
from streamproc.core.contracts.trace import Trace

MODELS: dict[str, type[BaseModel]] = {
    "eval_trace.json": Trace,
    "judge_job.json": JudgeJob,
    "waiting_notice.json": WaitingNotice,
    "decision.json": Decision,
    "run_group.json": RunGroup,
    "rollup.json": Rollup,
    "feedback.json": Feedback,
}

_Schema: TypeAlias = dict[str, Any]

_NULL_SCHEMA = {"type": "null"}
# A validator ignores a keyword that it does not know, such as the `prefixItems` of a tuple, so only these are allowed.
_SUPPORTED_KEYWORDS = {
    *("description", "default", "examples", "deprecated", "type", "enum", "const", "anyOf", "oneOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "x-maxBytes", "pattern", "format", "items", "minItems", "maxItems", "uniqueItems"),
    *("properties", "required", "additionalProperties", "propertyNames", "minProperties", "maxProperties"),
}


class UnsupportedSchemaError(TypeError):
    """A model cannot be written as a draft-07 schema without references. The message names the field."""


def render_schema(model: type[BaseModel]) -> str:
    """Raises `UnsupportedSchemaError`."""
    schema = model.model_json_schema()
    flattened = _flatten_schema(schema, schema.pop("$defs", {}), model.__name__, ())
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": model.__name__}
    return json.dumps(header | flattened, indent=2) + "\n"


def _flatten_schema(node: _Schema, definitions: _Schema, path: str, ancestors: tuple[str, ...]) -> _Schema:
    """Inline the references. `ancestors` names the definitions that enclose `node`."""
    node = {keyword: rule for keyword, rule in node.items() if keyword != "title"}
    if "$ref" in node:
        name = node.pop("$ref").rpartition("/")[2]
        if name in ancestors:
            raise UnsupportedSchemaError(f"{path}: {name} is recursive; use a flat list with parent ids")
        return _flatten_schema(definitions[name] | node, definitions, path, (*ancestors, name))
    discriminator = node.pop("discriminator", None)
    if unsupported := node.keys() - _SUPPORTED_KEYWORDS:
        raise UnsupportedSchemaError(f"{path}: the keyword {min(unsupported)!r} is not supported")
    if "properties" in node:
        fields = node["properties"].items()
        node["properties"] = {
            name: _flatten_schema(field, definitions, f"{path}.{name}", ancestors) for name, field in fields
        }
    for keyword in ("items", "additionalProperties", "propertyNames"):
        if isinstance(node.get(keyword), dict):
            node[keyword] = _flatten_schema(node[keyword], definitions, path, ancestors)
    for keyword in node.keys() & {"anyOf", "oneOf"}:
        node[keyword] = [_flatten_schema(member, definitions, path, ancestors) for member in node[keyword]]
    if discriminator:  # a required tag makes the members disjoint, so the faster `anyOf` equals `oneOf`
        node["anyOf"] = [_require_property(member, discriminator["propertyName"]) for member in node.pop("oneOf")]
    return _merge_nullable_union(node)


def _require_property(schema: _Schema, name: str) -> _Schema:
    return schema | {"required": list(dict.fromkeys([*schema.get("required", ()), name]))}


def _merge_nullable_union(node: _Schema) -> _Schema:
    """Write `T | None` as a list of types, so that an error names the violated rule. Other unions keep `anyOf`."""
    members: list[_Schema] = node.get("anyOf", [])
    if len(members) != 2 or members[1] != _NULL_SCHEMA or not isinstance(members[0].get("type"), str):
        return node
    member = members[0]
    if member.keys() & {"const", "anyOf", "oneOf"}:  # these would reject null
        return node
    nullable = {"type": [member["type"], "null"]} | ({"enum": [*member["enum"], None]} if "enum" in member else {})
    return member | nullable | {keyword: rule for keyword, rule in node.items() if keyword != "anyOf"}


if __name__ == "__main__":
    for file_name, contract in MODELS.items():
        (SCHEMAS_DIRECTORY / file_name).write_text(render_schema(contract))
