"""What a run records of its target: the client's traces, log records and time on a blocked event loop."""

import asyncio
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from streamproc import insights
from streamproc.client import Client
from tests.experiments.test_experiment import SUITE, answer_correctly, answer_wrongly, make_cases, make_experiment
from tests.support.bedrock_stub import get_prompt
from tests.support.loopback_server import LoopbackServer, Response


def test_time_that_other_calls_block_the_loop_is_no_timeout_and_no_latency(store):
    calls = Counter()

    async def block_loop():
        time.sleep(0.2)

    async def answer(case):
        calls[case["case_id"]] += 1
        await asyncio.sleep(0)
        await asyncio.create_task(block_loop())
        return "Done."

    assert make_experiment(10, timeout_s=1.5, gates_only=True).run(answer).failures == []  # 2 s in all
    assert list(calls.values()) == [1] * 10
    assert all(200 <= decision["total_latency_ms"] < 1500 for decision in insights.all_decisions(store, SUITE))


def test_a_call_that_hangs_on_the_loop_runs_once_and_so_do_those_that_it_kept_from_starting():
    calls, release = Counter(), threading.Event()

    async def answer(case):
        calls[case["case_id"]] += 1
        if calls.total() == 1:
            release.wait()
        return "Done."

    try:
        result = make_experiment(6, timeout_s=0.5, gates_only=True).run(answer)
    finally:
        release.set()
    assert [run.case_id for run in result.failures] == [next(iter(calls))]
    assert list(calls.values()) == [1] * 6


class IngestServer(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.bodies = []

    def handle(self, request, send):
        self.bodies.append(request.body)
        send(Response(202, {"results": [{"status": "accepted"}]}))


def test_the_client_supplies_the_trace_and_sends_nothing(judge):
    def record_run(case):
        with client.trace(prompt_version="live", model_version="m1", user_input=case["user_input"]) as recording:
            recording.retrieved("query", [f"The chunk of {case['case_id']}."])
            recording.respond(answer_correctly(case))
        return answer_correctly(case)

    def record_twice(case):
        with ThreadPoolExecutor() as executor:
            executor.submit(record_run, case | {"case_id": "thread"}).result()
        return record_run(case)

    with IngestServer() as server, Client.http(server.url) as client:
        assert make_experiment(4).run(record_twice).failures == []
        assert (client.flush(), server.bodies) == (True, [])
        record_run({"case_id": "after", "user_input": "Live?"})
        client.flush()
    assert len(server.bodies) == 1
    prompts = [json.loads(get_prompt(body)) for body in judge.requests]
    assert {prompt["response"]: prompt["context"] for prompt in prompts} == {
        answer_correctly(case): [f"The chunk of {case['case_id']}."] for case in make_cases(4)
    }


def test_genai_log_records_supply_the_messages(judge, monkeypatch):
    logs = pytest.importorskip("opentelemetry.logs", reason="the lowest OpenTelemetry version has no public logs API")
    logs_sdk = pytest.importorskip("opentelemetry.sdk.logs")
    tracer_provider, logger_provider = TracerProvider(), logs_sdk.LoggerProvider()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracer_provider)
    monkeypatch.setattr(logs, "get_logger_provider", lambda: logger_provider)
    tracer, logger = tracer_provider.get_tracer("application"), logger_provider.get_logger("application")

    def answer(case):
        with tracer.start_as_current_span("chat", attributes={"gen_ai.operation.name": "chat"}):
            logger.emit(body="An ordinary log line.")
            logger.emit(
                event_name="gen_ai.system.message", body={"content": [{"text": f"Rules of {case['case_id']}."}]}
            )
            logger.emit(attributes={"event.name": "gen_ai.user.message"}, body={"content": case["user_input"]})
            logger.emit(event_name="gen_ai.choice", body={"index": 0, "message": {"content": answer_correctly(case)}})
        return answer_correctly(case)

    assert make_experiment(3).run(answer).failures == []
    prompts = [json.loads(get_prompt(body)) for body in judge.requests]
    assert {prompt["response"]: prompt["system prompt"] for prompt in prompts} == {
        answer_correctly(case): f"Rules of {case['case_id']}." for case in make_cases(3)
    }


def test_runs_are_archived_apart_from_live_traces_and_replaced(judge, store, cli):
    make_experiment(4).run(answer_wrongly)
    runs = make_experiment(3).run(lambda case: "Mail bob@example.com. " * 400).runs
    assert insights.show_trace(store, runs[0].trace_id).trace["final_response"] == "Mail [EMAIL_1]. " * 400
    assert [match.status for match in insights.search_traces(store, SUITE).traces] == ["PASS"] * 3
    assert insights.search_traces(store).traces == []
    for options, expected_counts in (([], []), (["--application", SUITE.application], [3])):
        rows = json.loads(cli("stats", "--by", "metadata.tenant", "--json", *options, check=False).stdout)["rows"]
        assert [row["traces"] for row in rows] == expected_counts
