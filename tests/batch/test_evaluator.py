import asyncio
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count, islice

import orjson
import pytest

from streamproc import Evaluator, InvalidTrace, StreamprocError, Trace, read_traces
from streamproc.batch.ordered_futures import iterate_in_order
from tests.support.bedrock_stub import Error, get_prompt, make_scores
from tests.support.traces import make_trace


@pytest.fixture
def local():
    with Evaluator(judge="local") as evaluator:
        yield evaluator


def test_evaluate_accepts_dict_model_or_json(local):
    trace = make_trace(final_response="Refunds are accepted for 90 days.")
    forms = trace, Trace(**trace), orjson.dumps(trace), orjson.dumps(trace).decode()
    dated = trace | {"timestamp": datetime(2026, 8, 4, tzinfo=UTC)}
    assert {tuple(local.evaluate(form).reasons) for form in (*forms, dated)} == {("below_threshold:faithfulness",)}


def test_evaluate_raises_violations_for_invalid_trace(local):
    with pytest.raises(InvalidTrace) as raised:
        local.evaluate({"prompt_version": "v1", "model_version": "m"})
    assert len(raised.value.violations) == 8


def test_evaluate_rejects_trace_that_is_not_json_serializable(local):
    with pytest.raises(InvalidTrace, match="cannot be written as JSON"):
        local.evaluate(make_trace(metadata={"when": object()}))


def test_evaluate_many_raises_invalid_trace_after_preceding_decisions(stub):
    traces, invalid = [make_trace(trace_id="a"), {}, make_trace(trace_id="b")], []
    with Evaluator() as evaluator:
        decisions = evaluator.evaluate_many(traces)
        assert next(decisions).trace_id == "a"
        with pytest.raises(InvalidTrace):
            next(decisions)
        decisions = evaluator.evaluate_many(traces, lambda index, error: invalid.append(index))
        assert ([decision.trace_id for decision in decisions], invalid) == (["a", "b"], [1])


def test_evaluate_many_rejects_non_iterable_of_traces(local):
    with pytest.raises(TypeError, match="read_traces"):
        local.evaluate_many("traces.jsonl")


def test_evaluator_is_thread_safe(stub):
    with Evaluator() as evaluator, ThreadPoolExecutor(8) as threads:
        decisions = threads.map(evaluator.evaluate, [make_trace(trace_id=f"t{n}") for n in range(16)])
        assert [(decision.trace_id, decision.overall_status) for decision in decisions] == [
            (f"t{n}", "PASS") for n in range(16)
        ]


def test_evaluator_is_usable_after_judge_error(stub):
    with Evaluator() as evaluator:
        stub.enqueue_responses(Error("AccessDeniedException"))
        with pytest.raises(StreamprocError, match="AccessDeniedException"):
            evaluator.evaluate(make_trace())
        assert evaluator.evaluate(make_trace()).overall_status == "PASS"


def test_evaluator_estimates_reports_grades_and_compares(stub, rubric):
    a, b = make_trace(prompt_version="a"), make_trace(prompt_version="b", final_response="A month.")
    stub.respond = lambda body: (
        {"reasoning": "", "better": "tie"} if "first response" in get_prompt(body) else make_scores(body)
    )
    with Evaluator(rubric=rubric) as evaluator:
        assert (evaluator.estimate([a, b]).calls, stub.requests) == (6, [])
        decision = evaluator.evaluate(a)
        assert evaluator.rubric_report(decision).decision.status == "pass"
        assert evaluator.claims_report(decision) is None
        assert evaluator.grade("Press the green button.", "guide.md").metadata.document == "guide.md"
        assert evaluator.compare(a, b).winner == "tie"
        assert evaluator.compare_versions([a, b], "a", "b").tie_rate == 1


def test_read_traces_raises_or_reports_invalid_record(write_traces):
    path, errors = write_traces([b"oops\n", make_trace()]), []
    assert [orjson.loads(record) for record in read_traces(path, on_bad_record=errors.append)] == [make_trace()]
    with pytest.raises(StreamprocError) as raised:
        list(read_traces(path))
    assert errors == [str(raised.value)]


def test_iterate_in_order_bounds_prefetch_and_cancels_on_close():
    started = []

    def start(number):
        started.append(Future())
        if number == 100:
            started[0].set_result("first")
        return started[-1]

    results = iterate_in_order(map(start, count()))
    assert list(islice(results, 1)) == ["first"]
    results.close()
    assert len(started) == 101
    assert all(future.cancelled() for future in started[1:])


def test_local_evaluator_imports_no_client_library():
    script = "import sys, streamproc; streamproc.Evaluator(judge='local'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"boto3", "confluent_kafka", "faust", "google.protobuf"}.intersection(modules)


@pytest.mark.parametrize("judge", ["local", "bedrock:amazon.nova-pro-v1:0"])
def test_evaluate_works_inside_running_event_loop(stub, judge):
    async def evaluate_trace():
        with Evaluator(judge=judge) as evaluator:
            return evaluator.evaluate(make_trace(final_response="Refunds are accepted for 30 days."))

    assert asyncio.run(evaluate_trace()).overall_status == "PASS"


def test_trace_model_accepts_optional_fields_of_another_shape():
    trace = Trace(**make_trace(error="none", session_id=7, tools=[{"function": {"name": "search"}}]))
    with Evaluator(judge="local") as evaluator:
        decision = evaluator.evaluate(trace)
    assert (decision.session_id, len(decision.gate_results)) == ("7", 5)


def test_ignored_field_is_reported_as_warning(local):
    with pytest.warns(UserWarning, match="`error` was ignored"):
        assert local.evaluate(make_trace(error="none")).overall_status == "PASS"
