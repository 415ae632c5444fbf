"""The HTTP API, the assembly of spans, and the forwarding of decisions."""

from prometheus_client import Counter

HTTP_REQUESTS = Counter("streamproc_http_requests", "Requests that the API has answered.", ["route", "code"])
HTTP_TRACES = Counter("streamproc_http_traces", "Traces posted to the API: accepted or rejected.", ["outcome"])
HTTP_FEEDBACK = Counter("streamproc_http_feedback", "Feedback posted to the API: accepted or rejected.", ["outcome"])

SPANS = Counter(
    "streamproc_spans", "OpenTelemetry spans: kept, ignored (not about an LLM), invalid, repeated or late.", ["outcome"]
)
ASSEMBLED = Counter("streamproc_assembled_traces", "Traces that were assembled from spans and sent to the gates.")
SKIPPED_TRACES = Counter("streamproc_skipped_traces", "OpenTelemetry traces in which no model or agent ran.")

FORWARDED = Counter(
    "streamproc_forwarded_scores",
    "Scores for a destination: sent, refused (permanently rejected), or skipped because it cannot hold their trace id.",
    ["destination", "outcome"],
)
FORWARD_FAILURES = Counter(
    "streamproc_forward_failures", "Requests to a destination that failed and will be retried.", ["destination"]
)
