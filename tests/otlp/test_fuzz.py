"""Real captures with seeded random mutations. Each yields a valid trace or an error reason, never a crash."""

import gzip
import json
import random
from collections import Counter
from pathlib import Path

import orjson
import pytest

from streamproc.core.validation.trace_parser import InvalidTrace, parse_trace
from streamproc.otlp.files import SpanFiles
from streamproc.otlp.requests import InvalidOtlpError, list_items, parse_request
from tests.support.otlp import CAPTURES, EXPECTED, build_traces

ROUNDS = 80
SCALARS = [None, True, -1, 0.5, 2**63, 1e308, "", " ", "null", "NaN", "__REDACTED__", "x" * 300, "é" * 200, "[" * 300]
SPAN_FIELDS = {
    "parent_span_id": [b"", b"\x01", b"\x01" * 8, b"\x01" * 100],
    "start_time_unix_nano": [0, 2**64 - 1],
    "end_time_unix_nano": [0, 2**64 - 1],
    "name": ["", "x" * 1000],
    "flags": [0x300],
    "dropped_attributes_count": [3],
}


def read_recording(directory, signal):
    """Concatenated protobuf requests are one request."""
    paths = (directory / f"{scenario}.{signal}.pb.gz" for scenario in ("tool_error", "structured_output"))
    return b"".join(gzip.decompress(path.read_bytes()) for path in paths if path.exists())


RECORDINGS = sorted(
    path for path in (Path(__file__).parents[1] / "frameworks" / "recordings").iterdir() if path.is_dir()
)
REQUESTS = {name: (CAPTURES / f"{name}.pb").read_bytes() for name in EXPECTED}
REQUESTS |= {directory.name: read_recording(directory, "spans") for directory in RECORDINGS}
LOGS = {directory.name: logs for directory in RECORDINGS if (logs := read_recording(directory, "logs"))}
ATTRIBUTES = [
    pair for body in REQUESTS.values() for span in list_items(parse_request(body)) for pair in span.attributes
]
WORDS = ["role", "parts", "content", "type", "text", "tool_call", "tool_result", "id", "name", "arguments", "score"]
WORDS += ["tool_calls", "function", "documents", "metadata", "args", "kwargs", "inputs", "output", "tool", "user"]
WORDS += [
    "toolUse",
    "toolResult",
    "function_call",
    "json",
    "image",
    "messages",
    "message",
    "value",
    "data",
    "assistant",
]


def generate_json(rng, depth=3):
    members = range(rng.randrange(3))
    match rng.randrange(4 if depth else 2):
        case 0:
            return rng.choice(SCALARS)
        case 1:
            return rng.choice(WORDS)
        case 2:
            return [generate_json(rng, depth - 1) for _ in members]
    return {rng.choice(WORDS): generate_json(rng, depth - 1) for _ in members}


def mutate_json(document, rng):
    """One value, at any depth, is replaced."""
    if not isinstance(document, dict | list) or not document or rng.random() < 0.15:
        return generate_json(rng)
    key = rng.choice(list(document)) if isinstance(document, dict) else rng.randrange(len(document))
    document[key] = mutate_json(document[key], rng)
    return document


def mutate_span(span, others, rng):
    attributes = rng.choice([span, *span.events]).attributes
    pair = rng.choice(attributes) if attributes else attributes.add()
    match rng.randrange(7):
        case 0:
            field = rng.choice(list(SPAN_FIELDS))
            setattr(span, field, rng.choice(SPAN_FIELDS[field]))
        case 1:
            span.parent_span_id, span.status.code = rng.choice(others).span_id, rng.randrange(3)
        case 2:
            span.attributes.append(rng.choice(ATTRIBUTES))
        case 3:
            pair.key = rng.choice(ATTRIBUTES).key
        case 4:
            pair.value.double_value = rng.choice([float("nan"), float("inf"), -1.5])
        case _:
            text = pair.value.string_value
            mutated = mutate_json(orjson.loads(text) if is_json(text) else text, rng)
            pair.value.string_value = mutated if isinstance(mutated, str) else json.dumps(mutated)


def mutate_value(value, rng):
    """One value, at any depth of a log record's body, is replaced."""
    members = [*value.array_value.values, *(pair.value for pair in value.kvlist_value.values)]
    if members and rng.random() < 0.8:
        mutate_value(rng.choice(members), rng)
    else:
        text = value.string_value
        value.string_value = json.dumps(mutate_json(orjson.loads(text) if is_json(text) else text, rng))


def is_json(text):
    try:
        return orjson.loads(text) is not None
    except ValueError:
        return False


def list_outcomes(*contents):
    files = SpanFiles()
    try:
        for content in filter(None, contents):
            files.add_file(content)
    except InvalidOtlpError:
        return ["rejected"]
    return [validate_trace(result) if isinstance(result, bytes) else result.reason for result in files.build_traces()]


def validate_trace(body):
    """The mapping enforces every rule except the length limit of a version or run group."""
    try:
        trace, _, _ = parse_trace(body)
    except InvalidTrace as error:
        if not all("256" in message for _, message in error.violations):
            raise
        return "long_id"
    return trace.get("unjudged_reason") or ("error" if "error" in trace else "trace")


@pytest.mark.parametrize("name", REQUESTS)
def test_mutated_spans_yield_trace_or_error_reason(name):
    outcome_counts = Counter()
    for seed in range(ROUNDS):
        rng, request = random.Random(f"{name} {seed}"), parse_request(REQUESTS[name])
        spans = list_items(request)
        for _ in range(rng.randrange(1, 25)):
            mutate_span(rng.choice(spans), spans, rng)
        outcome_counts.update(list_outcomes(request.SerializeToString(), LOGS.get(name)))
    assert len(outcome_counts) > 1  # the mutations reach the mapping
    assert "rejected" not in outcome_counts


@pytest.mark.parametrize("name", LOGS)
def test_mutated_log_records_yield_trace(name):
    conversations = set()
    for seed in range(ROUNDS):
        rng, request = random.Random(f"{name} {seed}"), parse_request(LOGS[name])
        for _ in range(rng.randrange(1, 25)):
            mutate_value(rng.choice(list_items(request)).body, rng)
        traces = build_traces(REQUESTS[name], request.SerializeToString())
        assert len(traces) == 2
        conversations.add(json.dumps([trace.get("messages") for trace in traces]))
    assert len(conversations) > ROUNDS / 2  # the mutations reach the mapping


@pytest.mark.parametrize("name", EXPECTED)
def test_mutated_requests_yield_trace_or_rejection(name):
    outcome_counts, text = Counter(), (CAPTURES / f"{name}.json").read_bytes()
    for seed in range(ROUNDS):
        rng, body = random.Random(f"{name} {seed}"), bytearray(REQUESTS[name])
        for _ in range(rng.randrange(1, 4)):
            body[rng.randrange(len(body))] = rng.randrange(128)
        outcome_counts.update(list_outcomes(bytes(body)))
        outcome_counts.update(list_outcomes(orjson.dumps(mutate_json(orjson.loads(text), rng))))
    assert 0 < outcome_counts["rejected"] < outcome_counts.total()
