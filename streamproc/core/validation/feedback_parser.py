"""Validates and redacts feedback."""

from pydantic import ValidationError

from streamproc.common.validation_errors import list_field_errors
from streamproc.core.contracts.feedback import THUMBS, Feedback
from streamproc.core.contracts.records import parse_epoch_us
from streamproc.core.erasure import hash_content
from streamproc.core.feedback import FeedbackRecord
from streamproc.core.limits import MAX_ID_BYTES
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.core.redaction import Redactor
from streamproc.core.validation.record_reader import InvalidRecordError

MAX_FEEDBACK_BYTES = 256 * 1024

_UNION_MESSAGES = {
    "value": 'should be true, false, "up", "down" or a number from -1e9 to 1e9',
    "user_id": "should be an integer, or a string of at most 1,000 characters",
}


def parse_feedback(body: bytes) -> Feedback:
    """Raises `InvalidRecordError`."""
    if len(body) > MAX_FEEDBACK_BYTES:
        raise InvalidRecordError(f"the feedback has {len(body):,} bytes; the limit is {MAX_FEEDBACK_BYTES:,}")
    try:
        feedback = Feedback.model_validate_json(body, strict=True)
    except ValidationError as failure:
        error = list_field_errors(failure)[0]
        field = str(error.location[0]) if error.location else "the feedback"
        message = error.message if error.error_type == "missing" else _UNION_MESSAGES.get(field, error.message)
        raise InvalidRecordError(f"{field}: {message}") from None
    if len(feedback.trace_id.encode()) > MAX_ID_BYTES:
        raise InvalidRecordError(f"trace_id: should have at most {MAX_ID_BYTES} bytes")
    if feedback.name.lower() == THUMBS and feedback.value not in ("up", "down", 1, 0, -1):
        raise InvalidRecordError("value: a number should be 1, 0 or -1 for thumbs; give another scale its own name")
    if feedback.timestamp is not None and parse_epoch_us(feedback.timestamp) <= 0:
        raise InvalidRecordError("timestamp: should be an RFC 3339 time after 1970")
    return feedback


def build_feedback_record(feedback: Feedback, received_at: str, pseudonymizer: Pseudonymizer) -> FeedbackRecord:
    user_id = None if feedback.user_id in (None, "") else str(feedback.user_id)
    user_hash = pseudonymizer.hash_identifier(user_id) if user_id else None
    name = feedback.name.lower()
    value = float(feedback.value == "up" if isinstance(feedback.value, str) else feedback.value)
    has_known_scale = name == THUMBS or isinstance(feedback.value, bool | str)
    return FeedbackRecord(
        trace_id=feedback.trace_id,
        feedback_id=hash_content(feedback.trace_id, f"feedback/{name}/{user_hash or ''}", pseudonymizer),
        # A clock that is ahead must not outrank later feedback, or escape an erasure.
        time_us=min(parse_epoch_us(feedback.timestamp or received_at), parse_epoch_us(received_at)),
        name=name,
        value=value,
        sentiment=("positive" if value > 0 else "negative") if has_known_scale else None,
        comment=Redactor().redact_text(feedback.comment) if feedback.comment else None,
        user_id=user_id and pseudonymizer.mask_identifier(user_id),
        user_hash=user_hash,
    )
