"""Marks the runs of an experiment, which are stored under an application of their own."""

EXPERIMENT_PREFIX = "experiment:"
"""Followed by the suite's name."""

EXPERIMENT_TRACE_ID_PREFIX = b"streamex".hex()
"""The first half of a run's OpenTelemetry trace id, by which OTLP input omits what the application exports of it.

Unlike an attribute, it cannot be evicted, and it propagates to log records and to downstream services.
"""

REJECTED_RESPONSE = "REJECTED_RESPONSE"
"""The gate of a case that has a `rejected_response`."""


def is_experiment(application: str | None) -> bool:
    return application is not None and application.startswith(EXPERIMENT_PREFIX)
