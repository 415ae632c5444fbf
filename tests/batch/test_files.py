import gzip
import json
import os
import random
from contextlib import suppress

import orjson
import pytest

from streamproc import StreamprocError
from streamproc.batch.files import TraceFiles
from streamproc.core.validation.trace_parser import InvalidTrace, parse_trace
from tests.support.otlp import CAPTURES
from tests.support.traces import make_trace

TRACES = [make_trace(trace_id=f"t{number}", final_response='Café "30" ]} 日\n\\') for number in range(4)]
LINES = [orjson.dumps(trace) for trace in TRACES]
JSON_LINES = b"\n".join(LINES) + b"\n"
ARRAY = orjson.dumps(TRACES, option=orjson.OPT_INDENT_2)
ROUNDS = int(os.environ.get("STREAMPROC_TEST_FUZZ_ROUNDS", "400"))
FRAGMENTS = [*(bytes([byte]) for byte in b'{}[]",:\\\n\r \x00\x01\xff'), b"1e999", b"\\ud800", b"null", b"[" * 2000]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="f.json"):
        (tmp_path / name).write_bytes(content)
        errors = []
        return [trace for trace, _, _ in TraceFiles([name], errors.append)], errors

    return read


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("content", [JSON_LINES, ARRAY, b"\xef\xbb\xbf" + ARRAY.replace(b"\n", b"\r\n")], ids=len)
def test_all_file_formats_yield_same_traces(read, content, compress):
    assert read(compress(content)) == (TRACES, [])


def test_invalid_record_is_reported_with_file_and_line(read):
    traces, errors = read(b"\n".join([LINES[0], b"", b"{oops", b'{"prompt_version": 7}', LINES[1]]))
    assert traces == TRACES[:2]
    assert errors[0].startswith("f.json:3: not JSON")
    assert errors[1].startswith("f.json:4: schema validation failed")
    assert "$.prompt_version must be string" in errors[1]


def test_truncated_gzip_yields_leading_traces_and_reports_error(read):
    traces, errors = read(gzip.compress(JSON_LINES * 500)[:-20])
    assert len(traces) > 1000
    assert errors == [errors[0]]
    assert errors[0].startswith(f"f.json: the gzip data is corrupt after line {len(traces)}")


@pytest.mark.parametrize(("name", "problem"), [("absent.jsonl", "no such file"), (".", "is a directory")])
def test_invalid_path_raises_before_any_file_is_read(name, problem):
    with pytest.raises(StreamprocError, match=problem):
        TraceFiles([__file__, name], print)


def test_otlp_protobuf_json_and_split_files_yield_same_traces(read):
    name = "openinference-openai-timeout"
    traces, _ = read((CAPTURES / f"{name}.pb").read_bytes(), "f.pb")
    assert [any(call["timed_out"] for call in trace["tool_call_traces"]) for trace in traces] == [True]
    assert read(gzip.compress((CAPTURES / f"{name}.pb").read_bytes()), "f.pb.gz") == (traces, [])
    assert read((CAPTURES / f"{name}.json").read_bytes()) == (traces, [])
    parts = sorted(map(str, CAPTURES.glob(f"split/{name}.*.pb")), reverse=True)
    assert [trace for trace, _, _ in TraceFiles(parts, pytest.fail)] == traces


def test_otlp_trace_without_text_has_unjudged_reason(read):
    traces, errors = read((CAPTURES / "otel-openai-v2-nocontent.json").read_bytes())
    assert [trace["unjudged_reason"] for trace in traces] == ["content_missing"] * 2
    assert errors[0].startswith("OTLP: 2 traces unjudged")


def corrupt_bytes(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.choice([0, len(content), *(rng.randint(0, len(content)) for _ in range(8))])
        fragment = rng.choice([b"", rng.choice(FRAGMENTS), content[rng.randint(0, len(content)) :][:40]])
        content = content[:start] + fragment + content[start + rng.choice([0, 1, 1, 30]) :]
    return content


def parse_valid_records(records):
    for record in records:
        with suppress(InvalidTrace):
            yield parse_trace(record)[0]


def test_fuzzed_lines_are_each_parsed_or_reported(read):
    for seed in range(ROUNDS):
        content = LINES[0] + b"\n" + corrupt_bytes(JSON_LINES, random.Random(seed))
        records = [line.strip() for line in content.split(b"\n") if line.strip()]
        traces, errors = read(content)
        assert traces == list(parse_valid_records(records)), seed
        assert len(traces) + len(errors) == len(records), seed


def test_fuzzed_first_line_never_drops_trace_silently(read):
    for seed in range(ROUNDS):
        traces, errors = read(corrupt_bytes(LINES[0], random.Random(seed)) + b"\n" + JSON_LINES)
        assert errors or traces[1:] == TRACES, seed


def test_fuzzed_array_matches_reference_json_parser(read):
    for seed in range(ROUNDS):
        content = corrupt_bytes(ARRAY, random.Random(seed))
        traces, errors = read(content)
        try:
            elements = orjson.loads(content)
        except orjson.JSONDecodeError:  # stray and missing commas between records are forgiven
            assert errors or len(traces) == len(TRACES), seed
            continue
        expected = list(parse_valid_records(json.dumps(element).encode() for element in elements))
        assert [trace | {"trace_id": ""} for trace in traces] == [trace | {"trace_id": ""} for trace in expected], seed
        assert len(traces) + len(errors) == len(elements), seed


def test_fuzzed_gzip_is_read_completely_or_reported(read):
    for seed in range(ROUNDS):
        traces, errors = read(corrupt_bytes(gzip.compress(JSON_LINES, mtime=0), random.Random(seed)))
        assert errors or traces == TRACES, seed


@pytest.mark.parametrize("suffix", ["pb", "json"])
def test_fuzzed_otlp_yields_trace_or_error(read, suffix):
    capture = (CAPTURES / f"otel-openai-v2-refund.{suffix}").read_bytes()
    for seed in range(ROUNDS):
        traces, errors = read(corrupt_bytes(capture, random.Random(seed)), f"f.{suffix}")
        assert traces or errors, seed
