"""The contract that both backends implement."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from streamproc.insights import Scope
from streamproc.store import StoreUnavailable, layout
from tests.support.stores import pair_with_json, save_decisions
from tests.support.traces import make_decision

KEY = ("p", "v1", "m", "2026-08-04T10")


def make_group(sequence, run_group_id="g", policy_id="p"):
    fields = {"count": sequence, "status_counts": {}, "unstable": False, "updated_at": "2026-08-04T10:00:00.000Z"}
    return {"run_group_id": run_group_id, "policy_id": policy_id, "sequence": sequence, **fields}


def make_rollup(sequence, traces, writer="w", hour="2026-08-04T10"):
    names = {"policy_id": "p", "prompt_version": "v1", "model_version": "m", "hour": f"{hour}:00:00Z"}
    return {**names, "writer": writer, "sequence": sequence, "totals": {"traces": traces}}


def test_setup_is_idempotent_and_teardown_deletes_tables(store):
    store.decisions.put_decisions(pair_with_json([make_decision(trace_id="t")]))
    store.setup()
    store.check()
    assert len(store.decisions.get_history("t")) == 1
    store.teardown()
    with pytest.raises(StoreUnavailable, match="streamproc setup"):
        store.check()


def test_put_decisions_retains_last_record_for_duplicate_key(store):
    decisions = [make_decision(trace_id=f"t{n}") for n in range(60)]
    last = decisions[0] | {"overall_status": "FAIL"}
    for _ in range(2):
        assert store.decisions.put_decisions(pair_with_json([*decisions, last])) == []
    assert store.decisions.get_histories(["t0", "t59", "absent"]) == {
        "t0": [last],
        "t59": [decisions[59]],
        "absent": [],
    }


def test_empty_batches_and_invalid_ids_return_empty_results(store):
    assert (
        store.decisions.put_decisions([])
        == store.aggregates.put_run_groups([])
        == store.aggregates.put_rollups([])
        == []
    )
    for invalid_id in ("", "x" * 5000, "\udcff"):
        assert store.decisions.get_history(invalid_id) == []
        assert (
            store.aggregates.get_run_group(invalid_id, "p") is store.aggregates.get_run_group("g", invalid_id) is None
        )


def test_current_decision_is_highest_revision_of_latest_content(store):
    first = make_decision(trace_id="t")
    changed = {"trace_id": "t", "final_response": "Changed.", "received_at": "2026-08-04T11:00:00.000Z"}
    judged, unjudged = make_decision("FAIL", **changed), make_decision("UNJUDGED", **changed)
    store.decisions.put_decisions(pair_with_json([judged, unjudged, first, first | {"policy_id": "other"}]))
    assert store.decisions.get_current_decision("t", first["policy_id"]) == judged
    assert store.decisions.get_current_decision("t", "other")["overall_status"] == "PASS"
    assert store.decisions.get_current_decision("t", "absent") is None


def test_replay_with_same_revision_does_not_replace_review(store):
    replay = make_decision(trace_id="t") | {"revision": 2}
    review = replay | {"overall_status": "FAIL", "review": {"reviewer": "Ana", "note": ""}}
    assert store.reviews.claim_review(review)
    assert not store.reviews.claim_review(review | {"revision": 3})
    store.decisions.put_decisions(pair_with_json([replay]))
    assert store.decisions.get_current_decision("t", replay["policy_id"]) == review


@pytest.mark.parametrize("name", ["", "é" * 128, "\U0010ffff#\x00 '\"", "\x01" * 256])
def test_empty_long_and_unusual_ids_round_trip(store, name):
    decision = make_decision(trace_id=name, run_group_id=name, prompt_version=name, model_version=name)
    save_decisions(store, [decision])
    assert store.decisions.get_history(decision["trace_id"]) == [decision]
    assert [(day.prompt_version, day.totals["traces"]) for day in store.aggregates.get_daily_totals()] == [(name, 1)]
    assert bool(store.aggregates.get_run_group(name, decision["policy_id"])) == bool(name)


@pytest.mark.dynalite  # moto answers 500 to a value of the wrong type
def test_invalid_decision_is_rejected_individually_without_its_text(store):
    decisions = [make_decision(trace_id=f"t{n}") for n in range(30)]
    decisions[3]["padding"] = "x" * 400_000
    decisions[7]["trace_id"] = ""
    decisions[11]["overall_status"] = "secret"
    decisions[28]["prompt_version"] = {"secret": 1}
    rejected_items = store.decisions.put_decisions(pair_with_json(decisions))
    assert [item.index for item in rejected_items] == [3, 7, 11, 28]
    assert "secret" not in str(rejected_items)
    assert sum(map(len, store.decisions.get_histories(f"t{n}" for n in range(30)).values())) == 26


def test_malformed_aggregates_are_rejected_individually(store):
    assert [item.index for item in store.aggregates.put_run_groups(pair_with_json([{}, make_group(2)]))] == [0]
    rollups = [make_rollup(1, "many", "a"), make_rollup("first", 1, "b"), make_rollup(1, 5)]
    assert [item.index for item in store.aggregates.put_rollups(pair_with_json(rollups))] == [0, 1]
    assert store.aggregates.get_daily_totals()[0].totals == {"traces": 5}


def test_older_run_group_does_not_replace_newer(store):
    store.aggregates.put_run_groups(
        pair_with_json([make_group(9), make_group(10), make_group(2), make_group(1, policy_id="p2")])
    )
    store.aggregates.put_run_groups(pair_with_json([make_group(3)]))
    assert store.aggregates.get_run_group("g", "p") == make_group(10)
    assert store.aggregates.get_run_group("g", "p2") == make_group(1, policy_id="p2")


def test_totals_sum_latest_rollup_of_every_writer(store):
    store.aggregates.put_rollups(pair_with_json([make_rollup(10, 100), make_rollup(9, 90), make_rollup(1, 5, "other")]))
    store.aggregates.put_rollups(
        pair_with_json(
            [make_rollup(2, 20), make_rollup(1, 7, hour="2026-08-04T23"), make_rollup(1, 1, hour="2026-08-05T00")]
        )
    )
    assert sorted(rollup["totals"]["traces"] for rollup in store.aggregates.get_rollups((*KEY, ""))) == [5, 100]
    hours = {hour.period: hour.totals["traces"] for hour in store.aggregates.get_hourly_totals(["2026-08-04"])}
    assert hours == {"2026-08-04T10": 105, "2026-08-04T23": 7}
    assert {day.period: day.totals["traces"] for day in store.aggregates.get_daily_totals()} == {
        "2026-08-04": 112,
        "2026-08-05": 1,
    }
    assert [day.period for day in store.aggregates.get_daily_totals("2026-08-05", "2026-08-05")] == ["2026-08-05"]


def test_totals_are_exact_with_concurrent_writers(store):
    def write_rollups(writer):
        for sequence in range(1, 6):
            store.aggregates.put_rollups(
                pair_with_json([make_rollup(sequence, sequence * 10, str(writer), f"2026-08-04T1{writer % 2}")])
            )

    with ThreadPoolExecutor(6) as executor:
        list(executor.map(write_rollups, range(6)))
    assert store.aggregates.get_daily_totals()[0].totals == {"traces": 300}


def test_scan_merges_shards_newest_first_without_gaps(store):
    times = [f"2026-08-04T{12 + n % 2}:{n // 2:02}:00+0{2 + n % 2}:00" for n in range(100)]
    statuses = ["PASS", "FAIL", "REVIEW", "UNJUDGED"]
    store.decisions.put_decisions(
        pair_with_json(make_decision(statuses[n % 4], trace_id=f"t{n}", timestamp=times[n]) for n in range(100))
    )
    scan = store.decisions.scan_decisions(Scope())
    pages = [scan.fetch_page(3, None)]
    while pages[-1].next_cursor:
        pages.append(scan.fetch_page(3, pages[-1].next_cursor))
    numbers = [int(decision["trace_id"][1:]) for page in pages for decision in page.records]
    assert sorted(numbers) == list(range(100))
    assert [n // 2 for n in numbers] == sorted((n // 2 for n in numbers), reverse=True)


def test_retention_expires_decisions_and_groups_but_not_totals(store, clock):
    decision = make_decision(trace_id="t")
    save_decisions(store, [decision])
    clock.now += 90 * 86_400 - 1
    assert store.decisions.get_history("t") == [decision]
    clock.now += 1
    assert store.decisions.get_history("t") == []
    assert store.aggregates.get_run_group(decision["run_group_id"], decision["policy_id"]) is None
    assert store.decisions.scan_decisions(Scope()).fetch_page(10, None) == ([], None)
    assert store.aggregates.get_daily_totals()[0].totals["traces"] == 1


def test_largest_record_fits_with_longest_ids(store):
    name = "\U0001f600" * 64
    decision = make_decision(trace_id=name, run_group_id=name, prompt_version=name, model_version=name) | {"pad": ""}
    decision["pad"] = "x" * (layout.MAX_RECORD_BYTES - len(pair_with_json([decision])[0][1]))
    over = decision | {"trace_id": "over", "pad": decision["pad"] + "x" * 300}
    assert [item.index for item in store.decisions.put_decisions(pair_with_json([decision, over]))] == [1]
    assert store.decisions.get_history(name) == [decision]


def test_get_history_reads_all_dynamodb_pages(store):
    decision = make_decision(trace_id="t") | {"pad": "x" * 250_000}
    store.decisions.put_decisions(pair_with_json(decision | {"revision": revision} for revision in range(1, 7)))
    assert [revised["revision"] for revised in store.decisions.get_history("t")] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("operation", ["erase", "review"])
def test_rewritten_decision_keeps_its_sequence(store, operation):
    earlier = make_decision("PASS", trace_id="t")
    later = earlier | {"overall_status": "FAIL"}
    store.decisions.put_decisions(pair_with_json([later]), {0: 2})
    if operation == "erase":
        assert store.decisions.rewrite_decisions(["t"], lambda decision: decision | {"erased_at": "now"}) == {"t": 1}
    else:
        store.reviews.confirm_review(later | {"revision": 1, "review": {"reviewer": "ana"}})

    store.decisions.put_decisions(pair_with_json([earlier]), {0: 1})

    assert store.decisions.get_history("t") == [later | {"erased_at": "now"} if operation == "erase" else later]
