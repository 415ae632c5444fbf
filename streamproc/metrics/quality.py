"""Quality of the judged applications. Every store worker reports the same values, read from the store."""

from prometheus_client import Counter, Gauge

_VERSION = ["prompt_version", "model_version", "policy_id", "application"]

PASS_RATE = Gauge("streamproc_pass_rate", "Pass rate of the last 24 hours, for the 50 busiest versions.", _VERSION)
GATE_PASS_RATE = Gauge("streamproc_gate_pass_rate", "Fraction that passed the gates in the last 24 hours.", _VERSION)
PASS_RATE_DROP = Gauge(
    "streamproc_pass_rate_drop",
    "Lower confidence bound of the pass rate's drop against the same hours of earlier days; 0 if not significant, "
    "absent without a baseline.",
    _VERSION,
)
APPLICATION_PASS_RATE_DROP = Gauge(
    "streamproc_application_pass_rate_drop",
    "The same for all of an application's prompts, models and policies together, for the 50 busiest applications.",
    ["application"],
)
DRIFT_BASELINE = Gauge(
    "streamproc_drift_baseline",
    "1 if the application's drift has a baseline, 0 if it cannot be measured.",
    ["application"],
)
REFRESHED = Gauge("streamproc_quality_refresh_timestamp_seconds", "When the pass rates were last read from the store.")
ALERT_POSTS = Counter(
    "streamproc_alert_posts", "Messages posted to the alert webhook: `delivered` or `failed`.", ["outcome"]
)
RECOVERED_REVIEWS = Counter(
    "streamproc_recovered_reviews", "Reviews that were claimed but not published, and that a worker recovered."
)
