"""Submits reviews: each is claimed in the store, then published. The store role publishes any left unpublished."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal, TypeAlias

import orjson
from pydantic import StringConstraints

from streamproc.annotations.audits import is_queued
from streamproc.annotations.carry_over import build_review_decision, carry_review
from streamproc.common.errors import StreamprocError
from streamproc.common.result_model import Result
from streamproc.core.contracts.decision import Decision
from streamproc.core.contracts.records import DecisionDict, ReviewDict, format_time, get_partition_key
from streamproc.core.contribution import build_contribution
from streamproc.core.redaction import Redactor
from streamproc.store import InvalidQuery, NotFound, Store, StoreUnavailable, get_current_decisions

Publish: TypeAlias = Callable[[bytes, str], bool]
"""Sends a value with its key to `decisions`, and returns whether the broker acknowledged it."""


class ReviewConflict(StreamprocError):
    """The decision changed after the reviewer read it. The message names the cause."""


class Verdict(Result):
    status: Literal["PASS", "FAIL"]
    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    note: Annotated[str, StringConstraints(max_length=1500)] = ""
    policy_id: str | None = None
    """Required if the trace has decisions under several policies."""
    content_hash: str | None = None
    """Of the decision that the reviewer saw."""
    revision: int | None = None
    """Of the decision that the reviewer saw. Required to change an existing review."""
    picked: bool = False
    """True if the reviewer chose this trace. Calibration then omits it, even if the audit queue also holds it."""


class ReviewReceipt(Result):
    decision: Decision
    published: bool
    """If false, the verdict is stored, and the totals follow once Kafka and a store worker are up."""


def submit_review(store: Store, publish: Publish, trace_id: str, verdict: Verdict) -> ReviewReceipt:
    """Raises `NotFound`, `ReviewConflict`, or `InvalidQuery` for a trace that the judge gave no verdict."""
    by_policy = get_current_decisions(store.decisions.get_history(trace_id))
    current = _select_decision(trace_id, by_policy, verdict)
    note = Redactor().redact_text(verdict.note)
    if _is_retry(current, verdict, note):
        is_published = not _is_pending(store, current) or _publish_review(store, publish, current)
        return ReviewReceipt(decision=Decision.model_validate(current), published=is_published)
    _check_reviewable(store, current, verdict)
    origin: ReviewDict = current.get("review") or {
        "reviewer": "",
        "note": "",
        "drawn": is_queued(store, current) and (current["overall_status"] == "REVIEW" or not verdict.picked),
    }
    details = origin | {"reviewer": verdict.reviewer, "note": note}
    review = build_review_decision(current, verdict.status, details, format_time(store.clock()))
    if not store.reviews.claim_review(review):
        stored_decision = store.decisions.get_current_decision(trace_id, current["policy_id"]) or current
        if stored_decision != review and not _is_retry(stored_decision, verdict, note):
            raise _build_conflict_error(stored_decision)
        review = stored_decision  # this claim or an identical one succeeded, and its response was lost
    is_published = _publish_review(store, publish, review)
    for other in by_policy.values():
        carried = other is not current and not _is_pending(store, other) and carry_review(review, other)
        if carried and store.reviews.claim_review(carried) and is_published:
            _publish_review(store, publish, carried)
    return ReviewReceipt(decision=Decision.model_validate(review), published=is_published)


def publish_pending_reviews(store: Store, publish: Publish, older_than_s: float) -> int:
    """Publish the reviews whose submitter crashed or could not reach Kafka. The totals ignore duplicates."""
    cutoff = format_time(store.clock() - older_than_s)
    return sum(
        _publish_review(store, publish, review)
        for review in store.reviews.list_unpublished_reviews()
        if review["eval_timestamp"] <= cutoff
    )


def _publish_review(store: Store, publish: Publish, review: DecisionDict) -> bool:
    if not publish(orjson.dumps(review), get_partition_key(review)):
        return False
    with suppress(StoreUnavailable):  # the review reaches the store through the topic as well
        store.reviews.confirm_review(review)
    return True


def _is_pending(store: Store, decision: DecisionDict) -> bool:
    return bool(decision.get("review")) and store.reviews.is_unpublished(decision)


def _is_retry(current: DecisionDict, verdict: Verdict, redacted_note: str) -> bool:
    """Return whether `current` is the result of an earlier submission of `verdict`."""
    review = current.get("review")
    return (
        review is not None
        and (review["reviewer"], review["note"]) == (verdict.reviewer, redacted_note)
        and current["overall_status"] == verdict.status
        and verdict.content_hash in (None, current["content_hash"])
        and verdict.revision in (None, current["revision"] - 1)
    )


def _select_decision(trace_id: str, by_policy: dict[str, DecisionDict], verdict: Verdict) -> DecisionDict:
    matches = [decision for policy_id, decision in by_policy.items() if verdict.policy_id in (None, policy_id)]
    if not matches:
        raise NotFound(f"no decision is stored for the trace {trace_id!r:.300}")
    if len(matches) > 1:
        raise InvalidQuery(f"the trace has decisions under several policies: give one of {', '.join(by_policy)}")
    return matches[0]


def _check_reviewable(store: Store, current: DecisionDict, verdict: Verdict) -> None:
    is_expected_revision = verdict.revision == current["revision"] or (
        verdict.revision is None and not current.get("review")
    )
    if not is_expected_revision or verdict.content_hash not in (None, current["content_hash"]):
        raise _build_conflict_error(current)
    if not build_contribution(current).weight:
        # Gates are deterministic, and a manually selected trace is not representative of the unsampled ones.
        raise InvalidQuery(
            "only the judge's verdicts can be reviewed, and this trace failed a gate or is unjudged: label it instead"
        )
    if _is_pending(store, current):
        # Published out of order, this review would subtract a verdict that the totals do not include.
        raise ReviewConflict("the verdict before this one has not reached Kafka yet: try again once it has")


def _build_conflict_error(current: DecisionDict) -> ReviewConflict:
    if review := current.get("review"):
        return ReviewConflict(f"{review['reviewer']} has already decided this trace: {current['overall_status']}")
    return ReviewConflict("the trace has been evaluated again: look at its new decision")
