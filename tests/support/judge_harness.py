"""A real `Judge` in front of the stubs, with a limiter that records delays instead of sleeping."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import orjson
import pytest
import yaml

from streamproc.core.contracts.decision import Decision
from streamproc.core.sampling import create_fixed_rate_sampler
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.evaluation.judge import Judge
from streamproc.http.io_thread import get_io_thread
from streamproc.llm.limiter import EvaluationAbortedError
from streamproc.llm.transport import UsageAccumulator
from streamproc.settings import load_settings
from tests.support.bedrock_stub import BedrockStub
from tests.support.openai_stub import OpenAIStub
from tests.support.traces import NOW, make_trace


def load_policy(policy, **variables):
    """`policy` is YAML text or its parsed value."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "policy.yaml")
        path.write_text(policy if isinstance(policy, str) else yaml.safe_dump(policy))
        return load_settings({"STREAMPROC_POLICY": str(path), **variables}).policy.load_policies()


def run_gates(policies, **fields):
    """Return a decision if the trace fails a gate, and otherwise its judge job."""
    trace, content_hash, _ = parse_trace(orjson.dumps(make_trace(**fields)))
    result = GateRunner(policies, create_fixed_rate_sampler(1)).run_gates(trace, content_hash, NOW, 0, NOW)
    return result | {"trace": trace} if result["overall_status"] == "WAITING" else result


def make_retrieval(*contents):
    chunks = [{"chunk_id": f"c{index}", "content": content, "score": 0.9} for index, content in enumerate(contents)]
    return [{"vector_store_id": "help", "query": "refund window", "chunks": chunks}]


def make_tool_calls(output, **fields):
    return [{"name": "lookup", "latency_ms": 5, "timed_out": False, "output": output, **fields}]


def make_sample(faithfulness=0.9, completeness=0.9, **fields):
    return {"faithfulness": faithfulness, "completeness": completeness, "reasoning": "Scripted.", **fields}


def get_outcome(decision):
    return decision["overall_status"], *decision["reasons"]


def make_category(name, **fields):
    return {"id": name, "name": name.title(), "scale": {"type": "binary"}, **fields}


def make_rubric(*categories, **fields):
    return {"id": "support", "name": "Support", "version": "2", "categories": list(categories), **fields}


def run_judge(method, *arguments):
    """Run a coroutine method of `Judge` on the I/O loop."""
    return get_io_thread().run_coroutine(method(*arguments, UsageAccumulator()))


class RecordingLimiter:
    def __init__(self):
        self.spends, self.delays_s = [], []
        self.max_calls = self.max_sleeps = 1000
        self.on_sleep = lambda: None

    async def acquire_reservation(self, reservation):
        if reservation.call_index >= self.max_calls:
            raise EvaluationAbortedError("budget_spent")

    def release_reservation(self, reservation, spend, error):
        self.spends.append(spend)

    async def sleep(self, delay_s):
        if len(self.delays_s) >= self.max_sleeps:
            raise EvaluationAbortedError("deadline_exceeded")
        self.delays_s.append(delay_s)
        self.on_sleep()


class JudgeHarness(ExitStack):
    def __enter__(self):
        self.bedrock, self.openai = self.enter_context(BedrockStub()), self.enter_context(OpenAIStub())
        addresses = {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.bedrock.url, "OPENAI_BASE_URL": self.openai.base_url}
        self.enter_context(mock.patch.dict(os.environ, addresses))
        self.limiter = RecordingLimiter()
        return self.use_policy({})

    def use_policy(self, policy, retry_forever=False, **variables):
        self.policies = load_policy(policy)
        self.judge = Judge(
            self.policies, load_settings(os.environ | variables), self.limiter, retry_forever=retry_forever
        )
        return self

    def evaluate_trace(self, *responses, **fields):
        """Return the decision for a trace with `fields`, with Bedrock returning `responses` first."""
        self.bedrock.enqueue_responses(*responses)
        decision = run_gates(self.policies, **fields)
        if "trace" in decision:
            decision = run_judge(self.judge.judge_job, decision)
        Decision.model_validate_json(orjson.dumps(decision))
        return decision


@pytest.fixture
def harness():
    with JudgeHarness() as judge_harness:
        yield judge_harness
