"""Assembly on a fake clock."""

from itertools import permutations

import orjson
import pytest

from streamproc.otlp.assembly import CLOSED_RETENTION_S, MAX_OTHER_SPANS, MAX_SPANS, Assembler
from streamproc.otlp.request_steps import read_request_steps
from streamproc.otlp.requests import parse_request
from tests.support.otlp import CAPTURES, EXPECTED, make_chat_attributes, make_export_request, make_span

GRACE_S, TIMEOUT_S = 10, 900


class FakeTable(dict):
    def scan_prefix(self, partition, prefix):
        return (
            (name, self[key_partition, name])
            for key_partition, name in sorted(self)
            if key_partition == partition and name.startswith(prefix)
        )


class AssemblyHarness:
    def __init__(self):
        self.table = FakeTable()
        self.now_s = 1000

    @property
    def assembler(self):
        """A new instance on each access, as after a restart."""
        return Assembler(self.table, 0, GRACE_S, TIMEOUT_S)

    def send_request(self, request):
        counts = []
        for trace_id, step in read_request_steps(parse_request(request)).steps:
            counts += self.assembler.add_steps(trace_id, [step], 0, self.now_s).elements()
        return counts

    def advance_clock(self, seconds):
        self.now_s += seconds
        closed = [
            self.assembler.close_trace(trace_id, self.now_s)
            for trace_id in self.assembler.list_due_traces(self.now_s, 100)
        ]
        return [result.outcome for result in closed if result and result.outcome]


@pytest.fixture
def harness():
    return AssemblyHarness()


def test_late_root_yields_one_trace_after_grace_period(harness):
    harness.send_request(make_export_request(make_span(2, make_chat_attributes())))
    assert harness.advance_clock(300) == []
    harness.send_request(make_export_request(make_span(1)))
    assert harness.advance_clock(GRACE_S - 1) == []
    (trace,) = harness.advance_clock(1)
    assert orjson.loads(trace)["final_response"] == "You have 30 days to ask for it."
    assert harness.advance_clock(TIMEOUT_S) == []


def test_only_new_span_extends_grace_period(harness):
    harness.send_request(make_export_request(make_span(1), make_span(2, make_chat_attributes())))
    harness.advance_clock(9)
    assert harness.send_request(make_export_request(make_span(3, make_chat_attributes()))) == ["kept"]
    assert harness.advance_clock(9) == []
    assert harness.send_request(make_export_request(make_span(3, make_chat_attributes()))) == ["repeated"]
    (trace,) = harness.advance_clock(1)
    assert orjson.loads(trace)["tokens_used"]["input_tokens"] == 20


def test_early_root_waits_for_model_call(harness):
    harness.send_request(make_export_request(make_span(1)))
    assert harness.advance_clock(60) == []
    harness.send_request(make_export_request(make_span(2, make_chat_attributes())))
    assert len(harness.advance_clock(GRACE_S)) == 1


def test_trace_without_root_is_unjudged_and_drops_late_spans(harness):
    harness.send_request(make_export_request(make_span(2, make_chat_attributes())))
    (trace,) = harness.advance_clock(TIMEOUT_S)
    assert orjson.loads(trace)["unjudged_reason"] == "response_unknown"
    assert harness.send_request(make_export_request(make_span(1), make_span(3, make_chat_attributes()))) == [
        "late",
        "late",
    ]
    assert harness.advance_clock(TIMEOUT_S) == []


def test_span_timestamps_do_not_affect_due_time(harness):
    harness.send_request(
        make_export_request(
            make_span(1, make_chat_attributes(), end_ms=74_000),
            make_span(1, make_chat_attributes(), start_ms=10**12, end_ms=10**12, trace_id="cd" * 16),
        )
    )
    assert [orjson.loads(trace)["total_latency_ms"] for trace in harness.advance_clock(GRACE_S)] == [74_000, 0]


def test_table_is_empty_after_retention(harness):
    harness.send_request(
        make_export_request(
            make_span(1, make_chat_attributes()),
            make_span(1, trace_id="cd" * 16),
            make_span(2, make_chat_attributes(), trace_id="ef" * 16),
        )
    )
    assert len(harness.advance_clock(TIMEOUT_S)) == 2
    assert sum(map(len, harness.table.values())) < 500
    harness.advance_clock(CLOSED_RETENTION_S)
    assert harness.table == {}


@pytest.mark.parametrize(("count", "answer"), [(MAX_SPANS + 50, "Yes."), (20, "x" * 10**6)], ids=["spans", "bytes"])
def test_trace_over_limit_stops_buffering_and_is_too_large(harness, count, answer):
    harness.send_request(make_export_request(make_span(count, make_chat_attributes())))
    request = make_export_request(*(make_span(number, make_chat_attributes(answer)) for number in range(2, count)))
    steps = [step for _, step in read_request_steps(parse_request(request)).steps]
    harness.assembler.add_steps("ab" * 16, steps, 0, harness.now_s)
    assert sum(map(len, harness.table.values())) < 1000
    assert harness.assembler.list_due_traces(harness.now_s + GRACE_S, 10) == ["ab" * 16]
    result = harness.assembler.close_trace("ab" * 16, harness.now_s)
    assert result.outcome.reason == "too_large"
    assert orjson.loads(result.build_partial_trace()).items() >= {"application": "shop", "model_version": "m1"}.items()


def test_spans_unrelated_to_llm_never_make_trace_too_large(harness):
    request = make_export_request(*map(make_span, range(1, MAX_SPANS + 50)), make_span(9999, make_chat_attributes()))
    steps = [step for _, step in read_request_steps(parse_request(request)).steps]
    harness.assembler.add_steps("ab" * 16, steps, 0, harness.now_s)
    (trace,) = harness.advance_clock(GRACE_S)
    assert len(orjson.loads(trace)["spans"]) == MAX_OTHER_SPANS + 2


def test_open_trace_of_first_release_is_assembled(harness):
    request = {"id": "c1", "name": "find", "input": {"order": 7}}
    common = {"kind": "model", "parent_id": f"{1:016x}", "name": "chat", "failed": False, "labels": {}, "model": "m1"}
    common |= {"input_tokens": 10, "output_tokens": 5, "question": "Where?", "prompt": ["Be brief.", "Where?"]}
    common |= {"requests": [request]}
    stored_steps = {
        "a": common | {"start_ns": 1, "end_ns": 2, "answer": None, "wants_tools": True, "results": {}},
        "b": common
        | {"start_ns": 3, "end_ns": 4, "answer": "Oban.", "wants_tools": False, "results": {"c1": {"at": "Oban"}}},
    }
    prefix = "ab" * 16
    for span_id, step in stored_steps.items():
        harness.table[0, f"s/{prefix}/{span_id}".encode()] = orjson.dumps(step | {"span_id": span_id})
    harness.table[0, f"t/{prefix}".encode()] = orjson.dumps({"due_s": 1900, "span_ids": ["a", "b"], "has_output": True})
    harness.table[0, f"d/{1900:012}/{prefix}".encode()] = b"1"

    harness.send_request(make_export_request(make_span(1)))

    (trace,) = map(orjson.loads, harness.advance_clock(GRACE_S))
    assert (trace["user_input"], trace["final_response"]) == ("Where?", "Oban.")
    assert [message["content"] for message in trace["messages"]] == ["Be brief.", "Where?", None, '{"at":"Oban"}']
    assert [(call["name"], call["input"], call["output"]) for call in trace["tool_call_traces"]] == [
        ("find", {"order": 7}, {"at": "Oban"})
    ]
    assert not any(key.startswith(b"s/") for _, key in harness.table)


@pytest.mark.parametrize("name", [name for name in EXPECTED if "split_requests" in EXPECTED[name]])
def test_split_captures_in_any_order_yield_same_trace(name):
    def assemble_files(files):
        harness = AssemblyHarness()
        for file in files:
            assert harness.advance_clock(5) == []
            harness.send_request((CAPTURES / file).read_bytes())
        return harness.advance_clock(TIMEOUT_S)

    (expected_trace,) = assemble_files([f"{name}.pb"])
    for order in permutations(EXPECTED[name]["split_requests"]):
        assert assemble_files(order) == [expected_trace]
