"""Reads a record of `feedback`, identically for the store and the archive."""

import time
from typing import Any

from streamproc.core.contracts.records import format_record_time, format_time
from streamproc.core.feedback import FeedbackRecord
from streamproc.core.pseudonyms import Pseudonymizer
from streamproc.core.validation.feedback_parser import build_feedback_record, parse_feedback


def read_feedback_record(message: Any, pseudonymizer: Pseudonymizer) -> FeedbackRecord:
    """Raises `InvalidRecordError`."""
    received_at = format_record_time(message.timestamp()[1], format_time(time.time()))
    return build_feedback_record(parse_feedback(message.value() or b""), received_at, pseudonymizer)
