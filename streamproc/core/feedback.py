"""Feedback as the store and the archive hold it."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from streamproc.core.erasure import Subjects
from streamproc.core.pseudonyms import Pseudonymizer

Sentiment = Literal["positive", "negative"]


class FeedbackRecord(NamedTuple):
    """Redacted feedback. The store holds it as a JSON array, so fields can only be appended."""

    trace_id: str
    feedback_id: str
    """A keyed hash of the trace, the name and the user. Of the records with one id, the latest is current."""
    time_us: int
    name: str
    value: float
    sentiment: Sentiment | None
    """None for a number on an unknown scale."""
    comment: str | None
    user_id: str | None
    user_hash: str | None
    is_erased: bool = False

    def build_subjects(self, pseudonymizer: Pseudonymizer) -> Subjects:
        trace_hash = pseudonymizer.hash_identifier(self.trace_id)
        return Subjects(trace_hash, self.feedback_id, self.user_hash, None, self.time_us, is_annotation=True)

    def erase_text(self) -> "FeedbackRecord":
        return self._replace(comment=None, user_id=None, user_hash=None, is_erased=True)


def find_latest_negative(records: Iterable[FeedbackRecord]) -> FeedbackRecord | None:
    negatives = (record for record in records if record.sentiment == "negative")
    return max(negatives, key=lambda record: record.time_us, default=None)
