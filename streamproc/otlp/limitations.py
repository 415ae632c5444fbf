"""Why spans yield a trace that cannot be judged, and what the application's owner can do about it."""

from typing import NamedTuple

from streamproc.core.contracts.records import UnjudgedReason
from streamproc.otlp.steps import Step


class Limitation(NamedTuple):
    reason: UnjudgedReason
    advice: str
    """A constant, because it is logged."""


_STATE_RESPONSE = "set output.value on the span around the run to what the user received"
_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

INTERRUPTED = Limitation("interrupted", "the run is paused until a person or the caller responds")
AMBIGUOUS_RESPONSE = Limitation("response_unknown", f"several model calls may have answered; {_STATE_RESPONSE}")
REJECTED_RESPONSE = Limitation("response_unknown", f"a guardrail rejected the model's answer; {_STATE_RESPONSE}")
UNANSWERED_REQUEST = Limitation(
    "response_unknown",
    f"the last model call requests a tool and no answer follows; put one span around the run, and {_STATE_RESPONSE}",
)
ROOT_MISSING = Limitation(
    "response_unknown",
    "the root span never arrived; the process may have exited before it flushed its spans, "
    "or the run may be longer than STREAMPROC_SPAN_TIMEOUT_S",
)
VALUE_TRUNCATED = Limitation(
    "truncated", "a length limit cut the model call's messages; raise OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT"
)
ATTRIBUTES_DROPPED = Limitation(
    "truncated", "the SDK dropped attributes of the model call's span; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
)
_NO_MODEL_SPAN = Limitation(
    "content_missing",
    f"an agent's span has no output and no model span; instrument the model client, or {_STATE_RESPONSE}",
)
_NO_OUTPUT = Limitation(
    "content_missing",
    "the model call has input messages and no output; read a stream to its end, and check that outputs are not masked",
)
_NO_LOG_RECORDS = Limitation(
    "content_missing",
    f"this instrumentation has messages only in log records; set {_CAPTURE_VARIABLE}=true and export logs to /v1/logs",
)
_NO_CONTENT = Limitation(
    "content_missing",
    "no span or log record has the model call's messages (such as gen_ai.output.messages); turn on content capture: "
    f"with the official instrumentations, set {_CAPTURE_VARIABLE}=SPAN_ONLY",
)

NO_MODEL_CALL = "no span is a model call or an agent in a supported convention"
MODEL_SPANS_MISSING = "GenAI log records have no model span; export spans too, and sample both alike"


def explain_missing_text(call: Step | None) -> Limitation:
    if call is None:
        return _NO_MODEL_SPAN
    if any(message["content"] for message in call["messages"]):
        return _NO_OUTPUT
    return _NO_LOG_RECORDS if call.get("uses_logs") else _NO_CONTENT
