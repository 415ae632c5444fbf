"""Adds reviews to the totals of traces that `evaluate --save` stored, which no Kafka pipeline has counted."""

import threading
from contextlib import ExitStack, closing
from functools import cached_property

import orjson

from streamproc.annotations import reviews
from streamproc.annotations.journaled_writer import WRITER_PREFIX, JournaledWriter, open_journal
from streamproc.core.contracts.records import DecisionDict
from streamproc.core.contribution import get_utc_hour
from streamproc.settings import Settings, load_settings
from streamproc.store import Store


class ReviewWriter:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._resources = ExitStack()
        self._lock = threading.Lock()  # the journal's file lock does not exclude threads

    def save_review(self, value: bytes, _key: str) -> bool:
        """A `Publish` function. Returns False if the pipeline counted the trace, and so must get the review."""
        review: DecisionDict = orjson.loads(value)
        hour, application = get_utc_hour(review["timestamp"]), review.get("application", "")
        rollups = self._store.aggregates.get_rollups(
            (review["policy_id"], review["prompt_version"], review["model_version"], hour, application)
        )
        if not rollups or not all(rollup["writer"].startswith(WRITER_PREFIX) for rollup in rollups):
            return False
        with self._lock:
            self._writer.save_claimed_review(review)
        return True

    def close(self) -> None:
        self._resources.close()

    @cached_property
    def _writer(self) -> JournaledWriter:
        return JournaledWriter(self._store, self._resources.enter_context(open_journal(self._settings)))


def submit_review(
    store: Store, publish: reviews.Publish, trace_id: str, verdict: reviews.Verdict
) -> reviews.ReviewReceipt:
    """`publish` is not called for a trace that `evaluate --save` stored: its review is added to the totals directly.

    Raises `NotFound`, `ReviewConflict`, or `InvalidQuery` for a trace that the judge gave no verdict.
    """
    with closing(ReviewWriter(store, load_settings()._replace(store=store.settings))) as writer:
        return reviews.submit_review(
            store, lambda value, key: writer.save_review(value, key) or publish(value, key), trace_id, verdict
        )
