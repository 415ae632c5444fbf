"""What the Python applications share: the shop's tools, and the loop that runs each scenario."""

import asyncio
import inspect
import json
import os
import urllib.request
from types import SimpleNamespace

from opentelemetry import _logs, trace
from pydantic import BaseModel

SERVER_URL = os.environ["RECORDER_URL"]
MODEL = os.environ["RECORDER_MODEL"]
GUARDRAIL_PROMPT = "Classify the text. Reply with SAFE or UNSAFE."
SUMMARY_PROMPT = "Summarize the history of this order."
REFUND_ERROR = os.environ["RECORDER_REFUND_ERROR"]
tracer = trace.get_tracer("support")


class Invoice(BaseModel):
    vendor: str
    total: float


def get_order(order_id: str) -> dict:
    """Look up an order."""
    return {"order_id": order_id, "status": "shipped", "total_usd": 59}


def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    return f"{order_id} cancelled"


def refund_order(order_id: str) -> str:
    """Refund an order."""
    raise RuntimeError(REFUND_ERROR)


TOOLS = [get_order, cancel_order, refund_order]
ORDER_SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}


def is_approval(verdict):
    return "UNSAFE" not in str(verdict)


def post_json(path, body=None):
    with urllib.request.urlopen(SERVER_URL + path, json.dumps(body, default=BaseModel.model_dump).encode()) as response:
        return json.load(response)


def flush_telemetry():
    for provider in (trace.get_tracer_provider(), _logs.get_logger_provider()):
        if hasattr(provider, "force_flush"):
            provider.force_flush()


def run_scenarios(answer_question):
    """Call `answer_question(scenario)`, plain or async, for each scenario, and report what it returned or raised."""

    async def run_all():
        while scenario := post_json("/scenario"):
            try:
                answer = answer_question(SimpleNamespace(**scenario))
                outcome = {"answer": await answer if inspect.isawaitable(answer) else answer}
            except Exception as error:
                outcome = {"raised": f"{type(error).__name__}: {error}"}
            await asyncio.sleep(0.3)  # some frameworks end spans in background tasks
            flush_telemetry()
            post_json("/outcome", outcome)

    asyncio.run(run_all())
