"""The judge role's handling of on-demand jobs: their share of the budget, and their results."""

import orjson

from streamproc.core.contracts.records import DecisionDict, OnDemandResultDict, format_time
from streamproc.runtime.table import PartitionedTable

ON_DEMAND_BUDGET_SHARE = 0.05

_SPEND_KEY = b"on-demand-spend"


def reserve_on_demand_cost(
    table: PartitionedTable, partition: int, cost_usd: float, daily_budget_usd: float, now_s: float
) -> bool:
    """Add `cost_usd` to the UTC day's on-demand spend, or return False if that would exceed the share."""
    today = format_time(now_s)[:10]
    day, spent_usd = orjson.loads(table.get((partition, _SPEND_KEY)) or b'["", 0]')
    total_usd = cost_usd + (spent_usd if day == today else 0)
    if total_usd > ON_DEMAND_BUDGET_SHARE * daily_budget_usd:
        return False
    table[partition, _SPEND_KEY] = orjson.dumps([today, total_usd])
    return True


def attach_on_demand_result(unjudged_decision: DecisionDict, judged: DecisionDict) -> DecisionDict:
    """The status and the contribution to the totals stay: a trace that a complaint selected would bias the rate."""
    result = OnDemandResultDict(
        status=judged["overall_status"],
        reasons=judged["reasons"],
        eval_timestamp=judged["eval_timestamp"],
        judge_result=judged.get("judge_result"),
    )
    return {**unjudged_decision, "on_demand": result}
