"""SQL for the sentiment of traces: negative if any current feedback is negative, or else positive if any is."""

from streamproc.archive.queries.literals import quote_string

FEEDBACK_FILTER_VALUES = ("negative", "positive", "any", "confirmed")

TRACE_SENTIMENTS = (
    "SELECT trace_key AS feedback_key, min(current_sentiment) AS trace_sentiment FROM (SELECT trace_key, "
    "last_value(sentiment ORDER BY timestamp, written_at) AS current_sentiment FROM feedback "
    "GROUP BY trace_key, content_key) GROUP BY trace_key"
)


def build_feedback_condition(value: str) -> str:
    """For `confirmed`, the caller also restricts `trace_key` to the traces that a reviewer failed."""
    sentiment = "negative" if value == "confirmed" else value
    predicate = "TRUE" if value == "any" else f"trace_sentiment = {quote_string(sentiment)}"
    return f"trace_key IN (SELECT feedback_key FROM ({TRACE_SENTIMENTS}) WHERE {predicate})"
