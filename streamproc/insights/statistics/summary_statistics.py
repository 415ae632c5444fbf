"""Summary statistics of a set of traces under one policy."""

from itertools import accumulate

from streamproc.common.result_model import Result
from streamproc.core.aggregation.aggregator import LATENCY_BOUNDS_MS
from streamproc.core.contracts.records import STATUSES, Totals
from streamproc.core.sampling import BUDGET_SPENT, NOT_SAMPLED
from streamproc.insights.statistics.confidence_intervals import Estimate, compute_pass_rate

GATE_FAILED = "gate_failed:"
CRASHED = f"reason:{GATE_FAILED}RUN_ERROR"
"""The name of the total that counts the runs that ended in an exception."""


class Rates(Result):
    traces: int
    """Decided or waiting."""
    judged: int
    unjudged: int
    waiting: int
    """For the judge."""
    pass_rate: Estimate | None
    """Weighted for sampling. None until a trace is judged."""
    gate_pass_rate: Estimate
    mean_latency_ms: float | None


class Usage(Result):
    median_latency_up_to_ms: int | None
    """Upper bound of the histogram bucket of the median; None if it is over a minute, or no trace is decided."""
    p95_latency_up_to_ms: int | None
    input_tokens: int
    output_tokens: int
    judge_input_tokens: int
    judge_output_tokens: int
    judge_cost_usd: float


class Figures(Rates):
    status_counts: dict[str, int]
    review_rate: float | None
    """The weighted fraction of all traces with status REVIEW. They count as not passed until reviewed."""
    reviewed: int
    """Decided by a reviewer."""
    without_verdict: int
    """Sampled but unjudged: the judge failed, the job expired, or no criterion applied."""
    crashed: int
    """Runs that ended in an exception. They are among the gate failures."""
    lost: int
    """Runs that became dead letters and have no decision since. They are not among `traces`."""
    missing_share: float
    """The fraction of all runs that no verdict represents: lost, sampled at a rate of 0, or sampled but unjudged."""
    judge_ids: dict[str, int]
    """Verdicts by `judge_id`, most frequent first. Those from version 1 have none."""
    rules: dict[str, int]
    """Traces by the name of the rule that selected the policy, most frequent first."""
    mean_scores: dict[str, float]
    """By criterion, weighted for sampling."""
    gate_failures: dict[str, int]
    """Traces by gate, most frequent first. A trace can fail several."""
    reasons: dict[str, int]
    """Traces by every other reason for not passing, most frequent first. These are counts, not weighted."""
    usage: Usage


def compute_rates(totals: Totals) -> Rates:
    rate, waiting = compute_pass_rate(totals), max(round(totals["waiting"]), 0)
    return Rates(
        traces=round(totals["traces"]) + waiting,
        judged=round(totals["judged"]),
        unjudged=round(totals["status:UNJUDGED"]),
        waiting=waiting,
        pass_rate=rate.compute_interval() if rate.judge.size else None,
        gate_pass_rate=rate.gates.compute_interval(),
        mean_latency_ms=totals["latency_ms"] / totals["traces"] if totals["traces"] > 0 else None,
    )


def compute_statistics(totals: Totals) -> Figures:
    rates, weights = compute_rates(totals), _filter_by_prefix(totals, "score_weight:")
    reasons = _count_by_prefix(totals, "reason:")
    review_fraction = max(totals["review_weight"], 0) / totals["judged_weight"] if rates.pass_rate else None
    return Figures(
        **dict(rates),
        status_counts={status: round(totals[f"status:{status}"]) for status in STATUSES},
        review_rate=None if review_fraction is None else rates.gate_pass_rate.value * review_fraction,
        reviewed=round(totals["reviewed"]),
        without_verdict=rates.unjudged - reasons.get(NOT_SAMPLED, 0) - reasons.get(BUDGET_SPENT, 0),
        crashed=round(totals[CRASHED]),
        lost=max(round(totals["lost"]), 0),
        missing_share=compute_missing_share(totals),
        judge_ids=_count_by_prefix(totals, "judge_id:"),
        rules=_count_by_prefix(totals, "rule:"),
        mean_scores={name: totals[f"score_sum:{name}"] / weights[name] for name in sorted(weights)},
        gate_failures={
            code.removeprefix(GATE_FAILED): count for code, count in reasons.items() if code.startswith(GATE_FAILED)
        },
        reasons={code: count for code, count in reasons.items() if not code.startswith(GATE_FAILED)},
        usage=Usage(
            median_latency_up_to_ms=_compute_latency_quantile_bound(totals, 0.5),
            p95_latency_up_to_ms=_compute_latency_quantile_bound(totals, 0.95),
            input_tokens=round(totals["input_tokens"]),
            output_tokens=round(totals["output_tokens"]),
            judge_input_tokens=round(totals["judge_input_tokens"]),
            judge_output_tokens=round(totals["judge_output_tokens"]),
            judge_cost_usd=round(totals["judge_cost_usd"], 9),
        ),
    )


def compute_missing_share(totals: Totals) -> float:
    """Return `Figures.missing_share`. A trace that is waiting for the judge is not missing."""
    lost_count, zero_rate_count = max(totals["lost"], 0), max(totals["zero_rate"], 0)
    run_count = totals["traces"] + max(totals["waiting"], 0) + lost_count
    if run_count <= 0:
        return 0
    # A ratio of weights, because their sum is only an estimate of the number of traces.
    missing_weight = max(totals["missing_weight"], 0)
    unjudged_fraction = missing_weight and missing_weight / (missing_weight + max(totals["judged_weight"], 0))
    eligible_count = max(totals["gate_passed"] - zero_rate_count, 0)
    return min((lost_count + zero_rate_count + unjudged_fraction * eligible_count) / run_count, 1)


def _count_by_prefix(totals: Totals, prefix: str) -> dict[str, int]:
    return {name: round(count) for name, count in _filter_by_prefix(totals, prefix).items()}


def _filter_by_prefix(totals: Totals, prefix: str) -> dict[str, float]:
    """Return the totals named with `prefix`, largest first. Omits rounding residues of sums corrected to 0."""
    matches = [
        (name.removeprefix(prefix), count) for name, count in totals.items() if name.startswith(prefix) and count > 0.5
    ]
    return dict(sorted(matches, key=lambda item: (-item[1], item[0])))


def _compute_latency_quantile_bound(totals: Totals, quantile: float) -> int | None:
    cumulative_counts = accumulate(totals[f"latency_up_to:{bound}"] for bound in LATENCY_BOUNDS_MS)
    rank = quantile * totals["traces"]
    return next(
        (bound for bound, count in zip(LATENCY_BOUNDS_MS, cumulative_counts, strict=True) if 0 < rank <= count), None
    )
