"""Each parser returns a value or raises its documented error, for any mutation of a valid input."""

import json
from contextlib import suppress

import orjson
import pytest

from streamproc import StreamprocError
from streamproc.archive.queries.filters import parse_filters
from streamproc.cli.commands.calibrate.label_files import read_labels
from streamproc.common.extended_json import parse_extended_json
from streamproc.common.json_parser import parse_json
from streamproc.common.yaml_loader import parse_yaml
from streamproc.core.contribution import build_contribution
from streamproc.core.validation.record_reader import RecordReader
from streamproc.core.validation.trace_parser import InvalidTrace, parse_trace
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.evaluation.judge_input import build_judge_input
from streamproc.evaluation.lost_runs import build_lost_notice
from streamproc.http.errors import parse_retry_after
from streamproc.insights.scope import Scope, parse_time
from streamproc.policy.models import PolicyFile
from streamproc.settings import load_settings
from tests.support.random_input import SEEDS, RandomInput
from tests.support.traces import NOW, make_decision, make_trace

pytestmark = pytest.mark.parametrize("seed", SEEDS)

POLICIES = load_settings({}).policy.load_policies()
YAML = b"""judge: &base {pass_score: 0.7, criteria: [faithfulness], samples: 0x3, redact: !!bool yes}
rules:
  - {name: 2026-08-04, when: {prompt_version: 1.10}, judge: {<<: *base}, sample_rate: 1e-3}
rubric: {id: !!str a, at: !!timestamp 2026-08-04T10:00:00Z, size: 1_000, text: "\\u00e9", ? [a] : !!binary YQ==}
"""
JSON = b'{"a": [1, -2.5e3, true, null, "\\ud83d\\ude00"], "b": {"c": "\xc3\xa9"}}'
SETTINGS = {
    "STREAMPROC_HTTP": b"[::1]:8080",
    "STREAMPROC_TOKENS": b"ana:read+review:0123456789abcdef,bo:ingest:fedcba9876543210",
    "STREAMPROC_STORE": b"sqlite:///store.db",
    "STREAMPROC_ARCHIVE": b"s3://bucket/prefix",
    "STREAMPROC_JUDGE": b"bedrock:amazon.nova-pro-v1:0",
    "STREAMPROC_JUDGE_SAMPLE_RATE": b"0.5",
    "STREAMPROC_FORWARD": b"langfuse,phoenix",
}


def decode_text(content):
    return content.decode(errors="replace")


PARSERS = {
    "strict JSON": (lambda content: parse_json(content, StreamprocError), JSON, StreamprocError),
    "extended JSON": (parse_extended_json, JSON.replace(b"null", b'NaN, "\\ud800"'), orjson.JSONDecodeError),
    "YAML": (lambda content: parse_yaml(content, PolicyFile, StreamprocError), YAML, StreamprocError),
    "time": (lambda content: Scope(since=parse_time(decode_text(content))).hours, b"0001-01-01T10:00+01", ValueError),
    "duration": (lambda content: parse_time(decode_text(content)), b"99999w", ValueError),
    "filter": (lambda content: parse_filters([decode_text(content)]), b"metadata.tenant=acme", StreamprocError),
    "Retry-After": (lambda content: parse_retry_after(decode_text(content)), b"1.5", ()),
}


@pytest.mark.parametrize("name", PARSERS)
def test_mutated_input_is_parsed_or_rejected(name, seed):
    (parse, example, error_type), generator = PARSERS[name], RandomInput(seed)
    for _ in range(300):
        with suppress(error_type):
            parse(generator.mutate_bytes(example))


@pytest.mark.parametrize("name", SETTINGS)
def test_mutated_setting_is_loaded_or_rejected(name, seed):
    generator = RandomInput(seed)
    for _ in range(50):
        with suppress(StreamprocError):
            load_settings({name: decode_text(generator.mutate_bytes(SETTINGS[name]))})


def test_mutated_label_file_is_read_or_rejected(tmp_path, seed):
    generator, path = RandomInput(seed), tmp_path / "labels.jsonl"
    for _ in range(300):
        path.write_bytes(generator.mutate_bytes(b'{"trace_id": 1, "faithful": true}\n{"trace_id":"b","status":"pass"}'))
        with suppress(StreamprocError):
            assert set(read_labels(str(path)).values()) <= {True, False, "PASS", "FAIL"}


def test_mutated_decision_is_aggregated_or_rejected(seed):
    generator, reader, example = RandomInput(seed), RecordReader("decision.json"), make_decision()
    names = [*example, "review", "supersedes", "session_id", "judge_status", "rule"]
    for _ in range(500):
        replaced = json.dumps(example | {generator.choice(names): generator.generate_json()}).encode()
        for value in (replaced, generator.mutate_bytes(orjson.dumps(example))):
            with suppress(StreamprocError):
                build_contribution(reader.read_record(value))


def test_invalid_trace_yields_a_valid_lost_notice(seed):
    generator, reader, example = RandomInput(seed), RecordReader("waiting_notice.json"), make_trace(trace_id="t")
    for _ in range(500):
        fields = {generator.choice([*example, "application", "metadata"]): generator.generate_json()}
        replaced = json.dumps(example | {"timestamp": generator.generate_timestamp()} | fields).encode()
        for value in (replaced, generator.mutate_bytes(replaced)):
            try:
                parse_trace(value, NOW)
            except InvalidTrace:
                build_contribution(reader.read_record(orjson.dumps(build_lost_notice(value, POLICIES, NOW, 0))))


def test_chat_log_is_gated_or_rejected(seed):
    generator, gate_runner, valid_count = RandomInput(seed), GateRunner(POLICIES, lambda _: (1, None)), 0
    for _ in range(300):
        messages = generator.generate_trace().get("messages") or []
        messages.append({"role": "assistant", "content": generator.generate_json()})
        record = {"messages": messages, generator.choice(["system", "metadata", "tools"]): generator.generate_json()}
        with suppress(InvalidTrace):
            trace, content_hash, _ = parse_trace(json.dumps(record).encode(), NOW)
            orjson.dumps(gate_runner.run_gates(trace, content_hash, NOW, 0, NOW))
            build_judge_input(trace, str)
            valid_count += 1
    assert valid_count > 100
