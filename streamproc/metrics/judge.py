"""Calls to the judge's models. A `model` label is one that the policy names."""

from prometheus_client import Counter, Gauge, Histogram

CALLS = Counter(
    "streamproc_judge_calls", "Judge calls, by outcome: `answered`, `throttled` or another error.", ["model", "outcome"]
)
CALL_SECONDS = Histogram(
    "streamproc_judge_call_seconds",
    "Time that an answered judge call took.",
    ["model"],
    buckets=(0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120),
)
TOKENS = Counter(
    "streamproc_judge_tokens", "Judge tokens: `input`, `output`, `cache_read` or `cache_write`.", ["model", "kind"]
)
COST = Counter("streamproc_judge_cost_usd", "What judge calls cost, at the configured prices.", ["model"])
INVALID_RESPONSES = Counter(
    "streamproc_judge_invalid_replies", "Responses that yielded no valid sample.", ["model", "reason"]
)
PAUSED = Gauge("streamproc_judge_paused", "1 while an outage or configuration error pauses the model.", ["model"])
VERDICTS = Counter("streamproc_judge_verdicts", "Jobs that the judge has ended.", ["status"])
REFUSALS = Counter("streamproc_judge_refusals", "Judged traces whose response declined to answer.")
TRUNCATED = Counter("streamproc_judge_truncated_inputs", "Traces that were truncated to fit the judge's prompt.")
