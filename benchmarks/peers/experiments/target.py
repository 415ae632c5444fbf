import asyncio
import json
from pathlib import Path


def read_cases():
    return [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]


async def answer_case(case):
    await asyncio.sleep(1)
    return f"Order {case['case_id']} has shipped, and arrives on Tuesday."
