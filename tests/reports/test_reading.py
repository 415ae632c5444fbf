"""Parsing and serialization: documents round-trip, and errors name their location."""

import json
import subprocess
import sys

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc import reports
from tests.reports import samples
from tests.support.services import ROOT

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5)
DOCUMENTS = {kind: build().to_json() for kind, build in samples.BUILDERS.items()}
MAPS_OF_ONE_TYPE = {"byCategory", "bySourceType", "byReliability"}


def iterate_objects(value):
    if isinstance(value, dict):
        yield value
        value = [child for key, child in value.items() if key not in MAPS_OF_ONE_TYPE]
    for child in value if isinstance(value, list) else ():
        yield from iterate_objects(child)


@pytest.mark.parametrize("kind", DOCUMENTS)
@pytest.mark.parametrize("key", ["newerField", "kind", "model_config", "pass_", "schema_url", "_private", ""])
def test_unknown_key_round_trips_at_every_depth(kind, key):
    document = json.loads(DOCUMENTS[kind])
    for part in list(iterate_objects(document)):
        part[key] = {"Nested": [None, 2**70, 0, ""]}
    report = reports.parse_report(json.dumps(document))
    assert report.kind == kind
    assert json.loads(report.to_json()) == document


def test_finalize_preserves_unknown_keys():
    newer = {"newer": None}
    rubric = reports.RubricReport.from_dict({"decision": newer, "nextSteps": newer}).finalize().to_dict()
    claims = reports.ClaimsReport.from_dict({"decision": newer, "summary": newer}).finalize().to_dict()
    parts = [rubric["decision"], rubric["nextSteps"], claims["decision"], claims["summary"]]
    assert all("newer" in part for part in parts)


@given(st.sampled_from(sorted(DOCUMENTS)), st.integers(0), st.integers(0), JSON)
def test_arbitrary_value_is_processed_or_raises_report_error(kind, object_index, key_index, value):
    document = json.loads(DOCUMENTS[kind])
    parts = [part for part in iterate_objects(document) if part]
    part = parts[object_index % len(parts)]
    part[list(part)[key_index % len(part)]] = value
    try:
        report = reports.parse_report(json.dumps(document))
        assert reports.parse_report(report.to_json()).to_dict() == report.to_dict()
        getattr(reports, f"lint_{kind}")(report)
        assert all(reports.render(report, format) for format in ("html", "markdown", "terminal"))
        reports.check(report.finalize())
    except reports.ReportError as error:
        assert str(error)  # noqa: PT017  # either outcome is right; any other exception is not


def test_parse_accepts_go_nulls_key_case_and_nanoseconds():
    time = "2026-03-04T05:06:07.123456789+05:30"
    report = reports.parse_report(
        json.dumps({"categories": None, "REVIEWTYPE": "prd", "metadata": {"generatedAt": time}})
    )
    serialized = report.to_dict()
    assert (serialized["categories"], serialized["reviewType"], serialized["metadata"]["generatedAt"]) == (
        [],
        "prd",
        time,
    )


def test_absent_key_is_empty_instead_of_constructor_default():
    report = reports.parse_report('{"claims": [{}]}')
    assert not report.criteria.allow_needs_review
    assert report.claims[0].verdict == ""
    assert report.to_dict()["metadata"] == {"document": "", "generatedAt": "0001-01-01T00:00:00Z"}
    assert reports.ClaimsReport().criteria.allow_needs_review


def test_zero_temperature_and_int64_latency_serialize_exactly():
    serialized = reports.JudgeMetadata(temperature=0, latency_ns=2**62 + 1).to_dict()
    assert (serialized["temperature"], serialized["latency"]) == (0, 2**62 + 1)


def test_unknown_keyword_argument_raises_type_error():
    with pytest.raises(TypeError, match="PassCriteria has no field 'min_score'"):
        reports.PassCriteria(min_score=4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bom_and_crlf_files_parse_identically(encoding):
    text = DOCUMENTS["rubric"]
    assert reports.parse_report(text.replace("\n", "\r\n").encode(encoding)).to_json() == text
    assert reports.RubricSet.from_yaml("name: Größe\r\n".encode(encoding)).name == "Größe"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b" \n", "is empty"),
        (b"```json\n{}", "not JSON: Expecting value (line 1, column 1, at '```json')"),
        (b'{"teams": [', "where the text ends"),
        (b'{"teams": [], "project": "\xe9"}', "not UTF-8 text at byte 26"),
        (b"[]", "the document: should be an object"),
        (b'{"Teams": []}', "unknown report type"),
        (b'{"categories": [{"id": "a", "scale": {}}]}', "a rubric set, not a report"),
        (b'{"categories": [{"intScore": 4.0}]}', "categories[0].intScore: should be a valid integer, got 4.0"),
        (b'{"categories": [], "intScore": 9223372036854775808}', "intScore: should be less than"),
        (b'{"categories": [], "pass": "true"}', "pass: should be a valid boolean, got 'true'"),
        (b'{"teams": [{"status": "NO-GO", "status": "GO"}]}', "teams[0]: the key 'status' appears twice"),
        (b'{"teams": [{"status": "NO-GO", "Status": "GO"}]}', "teams[0]: the key 'status' appears twice"),
        (b'{"teams": [], "newer": [NaN]}', "newer[0]: NaN is not a finite number"),
        (b'{"teams": [], "newer": 1e999}', "newer: 1e999 is not a finite number"),
        (b'{"teams": [], "newer": {"a": "\\ud800"}}', "newer.a: holds text that is not valid Unicode"),
        (b'{"teams": [], "generated_at": "2026-03-04"}', "generated_at: should be an RFC 3339 timestamp"),
        (b'{"teams": [], "generated_at": "2026-13-04T00:00:00Z"}', "generated_at: month must be in 1..12"),
        pytest.param(b'{"teams": [], "newer": ' + b"9" * 5000 + b"}", "thousands of digits", id="long integer"),
        pytest.param(b'{"newer": ' + b"[" * 300 + b"]" * 300 + b"}", "nested too deeply", id="deep"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="very deep"),
    ],
)
def test_parse_error_names_cause_and_location(text, message):
    with pytest.raises(reports.ReportError) as raised:
        reports.parse_report(text)
    assert message in str(raised.value)


def test_checked_in_schemas_are_current():
    for name, schema in reports.report_schemas().items():
        assert json.loads((ROOT / "schemas" / name).read_bytes()) == schema, "run `make generate`"


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_serialized_report_matches_schema(kind):
    schema = reports.report_schemas()[f"{kind}.schema.json"]
    jsonschema.validate(json.loads(DOCUMENTS[kind]), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({}, schema)


def test_import_loads_no_pipeline_modules():
    program = "import sys; from streamproc.reports import *; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[1] for name in loaded if name.startswith("streamproc.")} == {"common", "reports"}
    assert not {"aiokafka", "boto3", "botocore", "confluent_kafka", "faust"}.intersection(loaded)
