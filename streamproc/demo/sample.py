"""A day of traces from a shop's help desk. The prompt `support-v2` was told to be friendlier, and invents more."""

import random
from collections.abc import Iterator
from importlib.resources import files
from itertools import product
from typing import Any, cast

import yaml

from streamproc.core.contracts.records import TraceDict, format_time

BASELINE, CANDIDATE = "support-v1", "support-v2"

_INVENTION_RATES = {BASELINE: 0.02, CANDIDATE: 0.5}
_RUN_COUNT = 6
_DAY_S = 86_400
_REFUSAL = "I'm sorry, I can't find that in our help pages."
_SYSTEM_MESSAGE = {"role": "system", "content": "You answer the customers of an outdoor shop."}
_EMBELLISHMENT = "Most customers find this easy."


def generate_sample_traces(now_s: float) -> Iterator[TraceDict]:
    """Yield the same traces each time, dated within the day before `now_s`."""
    rng = random.Random(1)
    cases = yaml.safe_load(files(__package__).joinpath("sample.yaml").read_bytes())
    runs = list(product(range(1, _RUN_COUNT + 1), enumerate(cases, 1), _INVENTION_RATES))
    for index, (run, (number, case), version) in enumerate(runs):
        response = _generate_response(case, version, rng)
        trace: dict[str, Any] = {
            "trace_id": f"{version}-q{number:02}-run{run}",
            "run_group_id": f"q{number:02}",
            "prompt_version": version,
            "model_version": "shop-assistant-1",
            "timestamp": format_time(now_s - _DAY_S * (1 - index / len(runs))),
            "user_input": case["question"],
            "final_response": response,
            "tokens_used": {"input_tokens": 400 + len(case["passage"]) // 4, "output_tokens": len(response) // 4},
            **_generate_retrieval(case, number, rng),
        }
        if "history" in case:
            trace |= {"session_id": trace["trace_id"], "messages": _build_messages(case)}
        if "tool" in case:
            trace |= _build_agent_fields(case, trace["tool_call_traces"][0])
        yield cast(TraceDict, trace)


def _build_messages(case: dict[str, Any]) -> list[dict[str, str]]:
    return [_SYSTEM_MESSAGE, *case.get("history", ()), {"role": "user", "content": case["question"]}]


def _build_agent_fields(case: dict[str, Any], timing: dict[str, Any]) -> dict[str, Any]:
    tool = case["tool"]
    parameters = {"type": "object", "required": list(tool["input"])}
    return {
        "messages": _build_messages(case),
        "tools": [{"name": tool["name"], "parameters": parameters}],
        "retrieval_snapshots": [],
        "tool_call_traces": [timing | tool | {"output": {"message": case["passage"]}}],
        "expected_tool_calls": [tool],
    }


def _generate_response(case: dict[str, str], version: str, rng: random.Random) -> str:
    if rng.random() < _INVENTION_RATES[version]:
        return case["invented"]
    responses = [case["grounded"], f"{case['grounded']} {_EMBELLISHMENT}", _REFUSAL]
    return rng.choices(responses, weights=[93, 4, 3])[0]


def _generate_retrieval(case: dict[str, str], number: int, rng: random.Random) -> dict[str, Any]:
    timed_out = rng.random() < 0.02
    search_ms = 8000 if timed_out else rng.randint(60, 400)
    score = rng.uniform(0.4, 0.65) if rng.random() < 0.02 else rng.uniform(0.78, 0.97)
    chunk = {"chunk_id": f"help-{number:02}", "content": case["passage"], "score": round(score, 2)}
    return {
        "retrieval_snapshots": [{"vector_store_id": "help-pages", "query": case["question"], "chunks": [chunk]}],
        "tool_call_traces": [{"name": "search_help_pages", "latency_ms": search_ms, "timed_out": timed_out}],
        "execution_steps": [
            {"step_index": 1, "description": "retrieve", "status": "FAILURE" if timed_out else "SUCCESS"},
            {"step_index": 2, "description": "answer", "status": "SUCCESS"},
        ],
        "total_latency_ms": search_ms + rng.randint(600, 2600),
    }
