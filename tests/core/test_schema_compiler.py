import json
from typing import Annotated, Any, Literal

import fastjsonschema
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from pydantic import Field, ValidationError, create_model

from streamproc.core.contracts.schemas import UnsupportedSchemaError, render_schema
from streamproc.core.contracts.trace import Contract
from streamproc.core.validation.fast_validator import MAX_SCHEMA_DEPTH, compile_fast_validator
from streamproc.core.validation.full_validator import compile_full_validator


class TextPart(Contract):
    type: Literal["text"] = "text"
    text: str


class ImagePart(Contract):
    type: Literal["image"]
    url: str


class OptionalFields(Contract):
    name: str | None = None


class TreeNode(Contract):
    children: list["TreeNode"]


Part = Annotated[TextPart | ImagePart, Field(discriminator="type")]


def build_model(annotation):
    return create_model("Model", __base__=Contract, field=(annotation, ...))


def is_accepted_by_fast_validator(validate, document):
    try:
        return validate(document) is not None
    except KeyError:
        return False


def is_accepted(validate, document):
    try:
        validate(document)
    except (fastjsonschema.JsonSchemaException, ValidationError):
        return False
    return True


@pytest.mark.parametrize(
    ("annotation", "valid_values", "invalid_values"),
    [
        (str | list[str], ["a", [], ["a"]], [None, 1, [1]]),
        (str | list[str] | None, ["a", ["a"], None], [1, [None]]),
        (None | str, ["a", None], [1]),
        (Literal["a"] | None, ["a", None], ["b"]),
        (Literal["a", "b"] | None, ["b", None], ["c"]),
        (OptionalFields, [{}, {"name": "a"}, {"unknown": 1}], [{"name": 1}, []]),
        (Annotated[list[int], Field(min_length=1, max_length=2)], [[1], [1, 2]], [[], [1, 2, 3]]),
        (Annotated[list[int], Field(max_length=1)] | None, [[1], None], [[1, 2]]),
        (Annotated[dict[str, Any], Field(max_length=1)], [{"a": [1]}], [{"a": 1, "b": 2}]),
        (
            str | list[Part] | None,
            ["a", None, [{"type": "text", "text": "a"}, {"type": "image", "url": "a"}]],
            [[{"text": "a"}], [{"type": "image", "text": "a"}], ["a"]],
        ),
    ],
)
def test_validators_agree_with_the_model(annotation, valid_values, invalid_values):
    model = build_model(annotation)
    schema = json.loads(render_schema(model))
    fast_validator, full_validator = compile_fast_validator(schema), compile_full_validator(schema)

    for values, expected in ((valid_values, True), (invalid_values, False)):
        for value in values:
            document = {"field": value}
            assert is_accepted(model.model_validate, document) == expected, value
            assert is_accepted(full_validator, document) == expected, value
            assert is_accepted_by_fast_validator(fast_validator, document) == expected, value


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (TreeNode, "Model.field.children: TreeNode is recursive"),
        (tuple[int, str], "Model.field: the keyword 'prefixItems' is not supported"),
    ],
)
def test_render_schema_rejects_an_unsupported_model(annotation, message):
    with pytest.raises(UnsupportedSchemaError, match=message):
        render_schema(build_model(annotation))


def test_fast_validator_returns_the_free_form_values_of_a_union_member():
    validate = compile_fast_validator(json.loads(render_schema(build_model(str | list[Part]))))

    assert validate({"field": [{"type": "image", "url": "a", "unknown": [[1]]}]}) == [[[1]]]


def test_fast_validator_delegates_values_below_the_maximum_depth():
    schema, document = {"type": "integer"}, 1
    for _ in range(MAX_SCHEMA_DEPTH + 1):
        assert compile_fast_validator(schema)(document) == []
        schema, document = {"type": "array", "items": schema}, [document]

    assert compile_fast_validator(schema)(document) is None


def test_full_validator_limits_bytes_without_a_length_limit():
    validate = compile_full_validator({"type": "string", "x-maxBytes": 2})

    assert [is_accepted(validate, text) for text in ("é", "éa", "abc")] == [True, False, False]


JSON_TYPES = ["string", "integer", "number", "boolean", "null", "array", "object"]
SCALARS = [None, True, False, 0, 1, 2, 1.0, 0.5, "", "a", "bb"]
keys = st.sampled_from(["a", "b", "not an identifier"])
limits = st.integers(0, 2)
scalars = st.sampled_from(SCALARS)
documents = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=4
)


def build_schema_strategy(subschemas):
    number_keywords = dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], limits)
    keywords_by_type = {
        "string": {"minLength": limits, "maxLength": limits},
        "integer": number_keywords,
        "number": number_keywords,
        "boolean": {},
        "null": {},
        "array": {"items": subschemas, "minItems": limits, "maxItems": limits},
        "object": {
            "properties": st.dictionaries(keys, subschemas, min_size=1),
            "required": st.lists(keys, unique=True, min_size=1),
            "additionalProperties": st.booleans() | subschemas,
            "maxProperties": limits,
        },
    }
    typed = st.one_of(
        st.fixed_dictionaries({"type": st.sampled_from([name, list({name: 0, "null": 0})])}, optional=keywords)
        for name, keywords in keywords_by_type.items()
    )
    members = st.lists(subschemas, min_size=1, max_size=3)
    other_keywords = st.one_of(
        st.fixed_dictionaries({keyword: rules})
        for keyword, rules in {
            "enum": st.lists(scalars, min_size=1, max_size=3),
            "const": scalars,
            "pattern": st.just("^a"),
            "type": st.lists(st.sampled_from(JSON_TYPES), min_size=1, unique=True),
            "anyOf": members,
            "oneOf": members,
        }.items()
    )
    unions = st.fixed_dictionaries({"anyOf": members})
    return typed | unions | other_keywords | st.builds(dict.__or__, typed, other_keywords)


leaf_schemas = st.just({}) | st.fixed_dictionaries({"type": st.sampled_from(JSON_TYPES)})


@settings(max_examples=300)
@given(build_schema_strategy(leaf_schemas | build_schema_strategy(leaf_schemas)), st.lists(documents, max_size=5))
def test_validators_agree_with_the_stock_validator(schema, random_documents):
    try:
        stock_validator = fastjsonschema.compile(schema, use_default=False)
    except fastjsonschema.JsonSchemaDefinitionException:  # a property is both required and forbidden
        reject()
    fast_validator, full_validator = compile_fast_validator(schema), compile_full_validator(schema)
    containers = [container for value in SCALARS for container in ([value], {"a": value}, {"a": 1, "b": value})]

    for document in [*SCALARS, [], {}, *containers, *random_documents]:
        expected = is_accepted(stock_validator, document)
        assert is_accepted(full_validator, document) == expected, document
        assert expected or not is_accepted_by_fast_validator(fast_validator, document), document
