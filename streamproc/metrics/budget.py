"""The sampling rate, and the use of the judge's quota and budget."""

from prometheus_client import Counter, Gauge

SAMPLE_RATE = Gauge("streamproc_sample_rate", "The fraction of gate-passing traces that this gate sends to the judge.")
DAILY_BUDGET = Gauge("streamproc_judge_daily_budget_usd", "The cap on a UTC day's spend; +Inf without one.")
SPENT_TODAY = Gauge(
    "streamproc_judge_spent_today_usd", "Spend of all judge workers in this UTC day. Each reports the total."
)
QUOTA_FRACTION = Gauge("streamproc_judge_quota_share", "This worker's fraction of the request and token limits.")
QUOTA_RATE_MULTIPLIER = Gauge(
    "streamproc_judge_quota_trust", "The multiplier of the configured limits: below 1 after throttling."
)
JOBS_IN_FLIGHT = Gauge("streamproc_judge_jobs_in_flight", "Jobs that this worker is judging or has queued.")
JOBS_ENDED = Counter(
    "streamproc_judge_jobs_ended",
    "Jobs by how they ended: `judged`, `reused`, `budget_spent`, `deadline_exceeded` or `judge_error`.",
    ["outcome"],
)
