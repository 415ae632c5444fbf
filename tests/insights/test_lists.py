from collections import Counter
from functools import partial

import pytest

from streamproc import insights
from streamproc.insights import InvalidQuery, NotFound, Scope
from streamproc.store import MAX_PAGE_SIZE
from streamproc.store.backends.dynamodb_client import DynamoDBClient
from tests.support.stores import make_decisions, save_decisions, submit_test_review
from tests.support.traces import make_decision


def fetch_all_pages(query, field="decisions"):
    page = query()
    items = getattr(page, field)
    while page.next_cursor:
        page = query(cursor=page.next_cursor)
        items += getattr(page, field)
    return items


def sort_trace_ids(decisions):
    return sorted(decision.trace_id for decision in decisions)


def test_pages_return_current_decisions_once_newest_first(store):
    statuses = ["PASS", "FAIL", "REVIEW", "UNJUDGED"]
    times = [f"2026-08-04T10:00:{number // 4:02}Z" for number in range(60)]
    save_decisions(store, [make_decision(statuses[n % 4], trace_id=f"t{n}", timestamp=times[n]) for n in range(60)])
    save_decisions(
        store, [make_decision("PASS", trace_id="t3", timestamp=times[3]), submit_test_review(store, "t2", "FAIL")]
    )
    listed = fetch_all_pages(partial(insights.list_decisions, store, limit=23))
    assert [decision.timestamp for decision in listed] == times[::-1]
    assert len(set(sort_trace_ids(listed))) == 60
    assert Counter(decision.status for decision in listed) == {"PASS": 16, "FAIL": 16, "REVIEW": 14, "UNJUDGED": 14}
    assert [decision["trace_id"] for decision in insights.all_decisions(store)] == [
        decision.trace_id for decision in listed
    ]


def test_list_decisions_applies_status_reason_and_scope_filters(store):
    slow, noisy = make_decisions(2, prefix="slow", total_latency_ms=99_000), make_decisions(1, "REVIEW", "noisy")
    late = make_decisions(
        1, "FAIL", "late", prompt_version="v2", model_version="", timestamp="2026-08-04T13:00:00+02:00"
    )
    save_decisions(store, [*slow, *noisy, *late, make_decision(trace_id="other") | {"policy_id": "other"}])

    def list_trace_ids(status=None, reason=None, **scope):
        return sort_trace_ids(insights.list_decisions(store, Scope(**scope), status=status, reason=reason).decisions)

    assert list_trace_ids("FAIL") == ["late-0", "slow-0", "slow-1"]
    assert (
        list_trace_ids(reason="gate_failed") == list_trace_ids(reason="gate_failed:LATENCY_SLA") == ["slow-0", "slow-1"]
    )
    assert list_trace_ids(reason="gate_failed:LATENCY") == list_trace_ids("PASS", "below_threshold") == []
    assert (
        list_trace_ids(prompt_version="v2")
        == list_trace_ids(model_version="")
        == list_trace_ids(since="2026-08-04T11:00Z")
        == ["late-0"]
    )
    assert list_trace_ids("FAIL", until="2026-08-04T11:00Z") == ["slow-0", "slow-1"]
    assert list_trace_ids(policy_id="other") == ["other"]
    [outlier] = insights.high_variance(store).decisions
    assert (outlier.trace_id, outlier.stddev, outlier.question) == ("noisy-0", 0.2, "refund window")


def test_first_page_skips_hours_without_a_match(sqlite_store):
    old = make_decisions(3, prompt_version="old", timestamp="2026-07-01T00:00:00Z")
    save_decisions(sqlite_store, old + make_decisions(4000))
    assert len(insights.list_decisions(sqlite_store, Scope(prompt_version="old")).decisions) == 3
    assert insights.list_decisions(sqlite_store, Scope(prompt_version="none")).next_cursor is None


def test_rare_match_is_reached_through_empty_pages(sqlite_store):
    save_decisions(
        sqlite_store, make_decisions(3, prompt_version="rare") + make_decisions(5000, timestamp="2026-08-04T10:30:00Z")
    )
    query = partial(insights.list_decisions, sqlite_store, Scope(prompt_version="rare"))
    assert query().decisions == []
    assert len(fetch_all_pages(query)) == 3


@pytest.mark.parametrize(
    "arguments", [{"cursor": "nonsense"}, {"cursor": "ff00"}, {"limit": 0}, {"limit": MAX_PAGE_SIZE + 1}]
)
def test_invalid_cursor_or_limit_raises_invalid_query(sqlite_store, arguments):
    with pytest.raises(InvalidQuery, match=next(iter(arguments))):
        insights.list_decisions(sqlite_store, **arguments)


def test_trace_history_includes_all_revisions_and_policies(store):
    first = make_decision("UNJUDGED", trace_id="t")
    save_decisions(store, [first, make_decision("REVIEW", trace_id="t"), first | {"policy_id": "other"}])
    submit_test_review(store, "t", "PASS", policy_id=first["policy_id"])
    history = insights.trace_history(store, "t")
    assert [decision.overall_status for decision in history.current] == ["PASS", "UNJUDGED"]
    assert [decision.overall_status for decision in history.earlier] == ["REVIEW", "UNJUDGED"]
    with pytest.raises(NotFound, match="'absent'"):
        insights.trace_history(store, "absent")


def test_run_groups_are_listed_once_in_their_current_state(store, clock):
    for name, second in {"mixed": "FAIL", "fixed": "FAIL", "steady": "PASS"}.items():
        save_decisions(
            store,
            make_decisions(1, "PASS", f"{name}-a", run_group_id=name)
            + make_decisions(1, second, f"{name}-b", run_group_id=name),
        )
    save_decisions(store, make_decisions(1, prefix="alone", run_group_id="alone"))
    save_decisions(
        store,
        [submit_test_review(store, "fixed-b-0", "PASS"), *make_decisions(1, run_group_id="mixed")],
        clock.now + 7200,
    )

    def list_group_ids(**options):
        groups = fetch_all_pages(partial(insights.list_run_groups, store, limit=1, **options), "groups")
        return sorted(group.run_group_id for group in groups)

    assert list_group_ids() == ["mixed"]
    assert list_group_ids(unstable_only=False) == ["fixed", "mixed", "steady"]
    assert list_group_ids(scope=Scope(prompt_version="other")) == list_group_ids(scope=Scope(policy_id="other")) == []
    detail = insights.run_group(store, "fixed", make_decision()["policy_id"])
    assert (detail.group.status_counts, sort_trace_ids(detail.runs)) == ({"PASS": 2}, ["fixed-a-0", "fixed-b-0"])
    with pytest.raises(NotFound):
        insights.run_group(store, "fixed", "other")


@pytest.mark.parametrize("store", ["dynamodb"], indirect=True)
def test_dynamodb_request_count_is_independent_of_decision_count(store, monkeypatch):
    operations, call = [], DynamoDBClient.call_operation
    monkeypatch.setattr(
        DynamoDBClient, "call_operation", lambda self, name, *rest: operations.append(name) or call(self, name, *rest)
    )
    queries = [insights.stats, insights.timeline, insights.drift, insights.calibrate]
    queries.append(partial(insights.compare, baseline="v1.0", candidate="v2"))
    lists = (insights.list_decisions, insights.high_variance, insights.review_queue, insights.list_run_groups)
    queries += [partial(query, limit=5) for query in lists]

    def count_requests_after_adding(numbers):
        kinds = [make_decisions(1, status)[0] for status in ("PASS", "FAIL", "REVIEW", "UNJUDGED")]
        save_decisions(store, [kinds[n % 4] | {"trace_id": f"t{n}", "run_group_id": f"g{n // 8}"} for n in numbers])
        counts = []
        for query in queries:
            operations.clear()
            query(store)
            counts.append(len(operations))
            assert set(operations) == {"query"}
        return counts

    assert count_requests_after_adding(range(80)) == count_requests_after_adding(range(80, 800))
