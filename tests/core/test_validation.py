import fastjsonschema
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.common.resource_paths import SCHEMAS_DIRECTORY
from streamproc.core.limits import MAX_NESTING, MAX_VIOLATIONS
from streamproc.core.validation.trace_parser import InvalidTrace, parse_trace
from tests.support.traces import make_trace

stock_validator = fastjsonschema.compile(
    orjson.loads((SCHEMAS_DIRECTORY / "eval_trace.json").read_bytes()), use_default=False
)


def get_parse_error(document):
    with pytest.raises(InvalidTrace) as caught:
        parse_trace(document if isinstance(document, bytes) else orjson.dumps(document))
    return caught.value


def iterate_locations(node):
    for key, member in list(node.items() if isinstance(node, dict) else enumerate(node)):
        yield node, key
        if isinstance(member, dict | list):
            yield from iterate_locations(member)


scalars = st.sampled_from([None, True, 0, 1, -1, 1.0, 0.5, 1.5, 2**53, 1e300, "", "SUCCESS", "x" * 257])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("k"), inner))


@settings(max_examples=1000)
@given(st.data())
def test_parse_trace_accepts_exactly_what_the_stock_validator_accepts(data):
    trace = make_trace(trace_id="t", user_input="q", reference="r", metadata={"team": "a"}, unknown=[1])
    parent, key = data.draw(st.sampled_from(list(iterate_locations(trace))))
    if data.draw(st.booleans()):
        parent[key] = data.draw(values)
    else:
        del parent[key]
    try:
        stock_validator(trace)
    except fastjsonschema.JsonSchemaException:
        assert get_parse_error(trace).reason == "schema"
    else:
        assert parse_trace(orjson.dumps(trace))[0]["final_response"] == trace["final_response"]


def test_violations_name_every_missing_field():
    error = get_parse_error({"prompt_version": "v1", "model_version": "m"})

    assert str(error).startswith("schema validation failed")
    assert len(error.violations) == 8
    assert ("$.final_response", "is required") in error.violations


def test_violations_have_paths_up_to_max_violations():
    error = get_parse_error(
        make_trace(execution_steps=[{"step_index": "1", "description": "", "status": "OK"}] * 50_000)
    )

    assert len(error.violations) == MAX_VIOLATIONS
    assert [v.path for v in error.violations[:2]] == ["$.execution_steps[0].step_index", "$.execution_steps[0].status"]


def test_trace_id_limit_counts_bytes():
    assert parse_trace(orjson.dumps(make_trace(trace_id="é" * 128)))
    assert get_parse_error(make_trace(trace_id="é" * 129)).violations == [("$.trace_id", "must be at most 256 bytes")]


@pytest.mark.parametrize("trace_id", [{}, {"trace_id": ""}, {"trace_id": None}])
def test_missing_trace_id_defaults_to_content_hash(trace_id):
    body = orjson.dumps(make_trace(**trace_id))
    trace, content_hash, _ = parse_trace(body)

    assert trace["trace_id"] == content_hash == parse_trace(b"\x01" + bytes(16) + body)[1]
    assert len(bytes.fromhex(content_hash)) == 16
    assert content_hash != parse_trace(body.replace(b"30", b"31"))[1]


@pytest.mark.parametrize("where", ["unknown field", "tool output"])
def test_nesting_limit_applies_to_free_form_values(where):
    def build_nested_trace(levels):
        trace = make_trace()
        parent, depth = (trace, 1) if where == "unknown field" else (trace["tool_call_traces"][0], 3)
        parent["output"] = "here"
        return orjson.dumps(trace).replace(b'"here"', b"[" * (levels - depth) + b"]" * (levels - depth))

    assert parse_trace(build_nested_trace(MAX_NESTING))
    assert {get_parse_error(build_nested_trace(levels)).reason for levels in (MAX_NESTING + 1, 300, 10_000)} == {
        "too_deep"
    }


@pytest.mark.parametrize("timestamp", ["2024-02-29t23:59:60.123456789z", "2000-02-29T00:00:00-23:59"])
def test_parse_trace_accepts_rfc_3339_timestamps(timestamp):
    assert parse_trace(orjson.dumps(make_trace(timestamp=timestamp)))[0]["timestamp"] == timestamp


@pytest.mark.parametrize(
    "timestamp",
    [
        "2100-02-29T00:00:00Z",
        "2026-04-31T00:00:00Z",
        "2026-08-04T10:00:00",
        "2026-08-04 10:00:00+2500",
        "٢026-08-04T10:00:00Z",
    ],
)
def test_parse_trace_rejects_invalid_timestamps(timestamp):
    assert get_parse_error(make_trace(timestamp=timestamp)).violations[0].path == "$.timestamp"
