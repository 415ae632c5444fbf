"""What every role reports, and what the gate, groups, store and archive roles add."""

from prometheus_client import Counter, Gauge, Histogram

RECORDS = Counter("streamproc_records", "Records that a role has read.", ["role"])
LAG = Gauge("streamproc_lag_records", "Records on this worker's partitions that the role has not finished.", ["role"])
OLDEST_WAITING = Gauge(
    "streamproc_oldest_waiting_seconds", "Age of the oldest record that the role has not finished.", ["role"]
)
PARTITIONS = Gauge("streamproc_assigned_partitions", "Partitions that this worker holds for the role.", ["role"])
LAST_CHECKPOINT = Gauge(
    "streamproc_last_checkpoint_timestamp_seconds", "When the role last had all of its output confirmed.", ["role"]
)
RESTARTS = Counter("streamproc_role_restarts", "Restarts of a role from its last commit after an error.", ["role"])
DELETED_UNREAD = Counter("streamproc_deleted_unread_records", "Records that Kafka deleted unread.", ["role"])
DEAD_LETTERS = Counter("streamproc_dead_letters", "Records sent to the dead-letter topic.", ["role", "reason"])

DECISIONS = Counter("streamproc_decisions", "Decisions written, duplicates included.", ["role", "status"])
GATE_FAILURES = Counter("streamproc_gate_failures", "Traces that failed a gate.", ["gate"])
IGNORED_FIELDS = Counter(
    "streamproc_ignored_fields", "Traces with an optional field that was ignored for its shape.", ["field"]
)
JUDGE_JOBS = Counter("streamproc_judge_jobs", "Traces that passed the gates and went to the judge.")
UNSAMPLED_TRACES = Counter("streamproc_passed_over", "Traces that passed the gates and were not sampled.", ["reason"])
POLICY_MATCHES = Counter("streamproc_policy_traces", "Traces gated under each configured policy.", ["policy_id"])

RISK_MODELS = Gauge("streamproc_risk_models", "Risk models that this gate worker has loaded.")
RISK_SCORES = Counter(
    "streamproc_risk_scores", "Traces that have a risk model: `scored`, or unscored at the `cpu_limit`.", ["outcome"]
)
RISK_TRAININGS = Counter(
    "streamproc_risk_trainings", "Daily trainings of the risk models: `completed` or `failed`.", ["outcome"]
)

DUPLICATE_DECISIONS = Counter(
    "streamproc_repeated_decisions", "Decisions for a trace that the totals had counted already."
)

STORE_WRITES = Counter("streamproc_store_writes", "Records written to the store.", ["topic"])
STORE_FAILURES = Counter("streamproc_store_failures", "Store writes that failed and will be retried.")
STORE_SECONDS = Histogram("streamproc_store_write_seconds", "Time to write one batch to the store.")

ARCHIVE_WRITES = Counter("streamproc_archive_writes", "Rows written to the archive, duplicates included.", ["table"])
ARCHIVE_FAILURES = Counter(
    "streamproc_archive_failures", "Archive writes and maintenance runs that failed and will be retried.", ["operation"]
)
ARCHIVE_SECONDS = Histogram("streamproc_archive_write_seconds", "Time to commit one batch to a table of the archive.")
