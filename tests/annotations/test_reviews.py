import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamproc import insights
from streamproc.annotations.reviews import publish_pending_reviews
from streamproc.core.contracts.decision import Decision
from streamproc.insights import InvalidQuery, NotFound, ReviewConflict, Verdict
from tests.support.stores import make_decisions, save_decisions, submit_test_review
from tests.support.traces import make_decision


def list_queued_ids(store, **options):
    return [decision.trace_id for decision in insights.review_queue(store, limit=1000, **options).decisions]


def test_queue_contains_all_review_decisions_and_an_audit_sample(sqlite_store):
    gate_failures = make_decisions(500, prefix="slow", total_latency_ms=99_000)
    save_decisions(
        sqlite_store,
        make_decisions(1000)
        + make_decisions(1000, "FAIL")
        + make_decisions(5, "REVIEW")
        + make_decisions(500, "UNJUDGED")
        + gate_failures,
    )
    audit = insights.review_queue(sqlite_store, queue="audit", limit=1000).decisions
    assert 25 < len(audit) < 55
    assert {decision.status for decision in audit} == {"PASS", "FAIL"}
    assert all(decision.scores for decision in audit)
    assert len(list_queued_ids(sqlite_store, queue="doubtful")) == 5
    assert len(list_queued_ids(sqlite_store)) == len(audit) + 5


def test_review_supersedes_decision_in_queue_and_pass_rate(store):
    save_decisions(store, make_decisions(2, "REVIEW", "t"))
    review = submit_test_review(store, "t-0", "PASS", note="Checked with ana@example.com")
    Decision.model_validate(review)
    assert (review["revision"], review["reasons"], review["supersedes"]["status"]) == (2, [], "REVIEW")
    assert review["review"] == {"reviewer": "Ana", "note": "Checked with [EMAIL_1]", "drawn": True}
    assert list_queued_ids(store) == ["t-1"]
    save_decisions(store, [review])
    [row] = insights.stats(store).rows
    assert (row.traces, row.reviewed, row.pass_rate.value) == (2, 1, 0.5)


def test_concurrent_reviews_raise_conflict_naming_the_first_reviewer(store, monkeypatch):
    save_decisions(store, make_decisions(1, "REVIEW", "t"))
    barrier, claim = threading.Barrier(4), store.reviews.claim_review
    monkeypatch.setattr(store.reviews, "claim_review", lambda review: (barrier.wait(), claim(review))[1])
    with ThreadPoolExecutor(4) as executor:
        attempts = [executor.submit(submit_test_review, store, "t-0", "PASS", name) for name in "ABCD"]
    [winner] = [attempt.result()["review"]["reviewer"] for attempt in attempts if not attempt.exception()]
    messages = [str(attempt.exception()) for attempt in attempts if attempt.exception()]
    assert messages == [f"{winner} has already decided this trace: PASS"] * 3


def test_changing_a_review_requires_its_revision(store):
    save_decisions(store, make_decisions(1, "REVIEW", "t"))
    first = submit_test_review(store, "t-0", "PASS")
    for verdict_fields in ({}, {"revision": 1}):
        with pytest.raises(ReviewConflict, match="Ana has already"):
            submit_test_review(store, "t-0", "FAIL", "Ben", **verdict_fields)
    save_decisions(store, [first, submit_test_review(store, "t-0", "FAIL", "Ben", revision=2)])
    assert insights.stats(store).rows[0].status_counts == {"PASS": 0, "FAIL": 1, "REVIEW": 0, "UNJUDGED": 0}
    assert insights.calibrate(store).confusion["REVIEW"] == {"PASS": 0, "FAIL": 1}


def test_submit_review_rejects_unreviewable_traces(sqlite_store):
    twice = make_decision(trace_id="twice")
    save_decisions(
        sqlite_store, make_decisions(1, "UNJUDGED", "a") + make_decisions(1, prefix="b", total_latency_ms=99_000)
    )
    save_decisions(sqlite_store, [twice, twice | {"policy_id": "other"}])
    for trace_id, verdict_fields, error, message in [
        ("absent", {}, NotFound, "no decision"),
        ("a-0", {}, InvalidQuery, "unjudged"),
        ("b-0", {}, InvalidQuery, "failed a gate"),
        ("twice", {}, InvalidQuery, "several policies"),
        ("twice", {"policy_id": "other", "content_hash": "earlier"}, ReviewConflict, "evaluated again"),
    ]:
        with pytest.raises(error, match=message):
            submit_test_review(sqlite_store, trace_id, "PASS", **verdict_fields)


def test_unpublished_review_is_published_later_exactly_once(store, clock):
    save_decisions(store, make_decisions(1, "REVIEW", "t"))
    assert not insights.submit_review(store, lambda *_: False, "t-0", Verdict(status="PASS", reviewer="Ana")).published
    assert list_queued_ids(store) == []
    with pytest.raises(ReviewConflict, match="not reached Kafka"):
        submit_test_review(store, "t-0", "FAIL", revision=2)
    assert publish_pending_reviews(store, lambda *_: True, older_than_s=5) == 0
    clock.now += 5
    outcomes = [publish_pending_reviews(store, lambda *_, ok=ok: ok, older_than_s=5) for ok in (False, True, True)]
    assert outcomes == [0, 1, 0]
    assert insights.list_decisions(store, status="PASS").decisions[0].reviewer == "Ana"


def test_resubmitted_verdict_succeeds_once(sqlite_store):
    save_decisions(sqlite_store, make_decisions(1, "REVIEW", "t"))
    verdict = Verdict(status="PASS", reviewer="Ana", revision=1)
    receipts = [
        insights.submit_review(sqlite_store, lambda *_, ok=ok: ok, "t-0", verdict) for ok in (False, True, True)
    ]
    assert [(receipt.decision.revision, receipt.published) for receipt in receipts] == [
        (2, False),
        (2, True),
        (2, True),
    ]
    with pytest.raises(ReviewConflict, match="Ana has already"):
        submit_test_review(sqlite_store, "t-0", "FAIL", revision=1)


def test_lease_excludes_other_holders_until_it_expires(store, clock):
    save_decisions(store, make_decisions(3, "REVIEW", "t"))

    def lease_batch(holder):
        scan = store.reviews.lease_decisions(store.reviews.scan_queue(insights.Scope(), "doubtful", {}), holder)
        return {decision["trace_id"] for decision in scan.fetch_page(2, None).records}

    first_ids = lease_batch("a")
    assert lease_batch("b") == {"t-0", "t-1", "t-2"} - first_ids
    assert (lease_batch("c"), lease_batch("a")) == (set(), first_ids)
    clock.now += 600
    assert lease_batch("c") == first_ids
