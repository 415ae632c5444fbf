"""Counts stay exact when workers die, pause, stop, join and lose their state."""

import signal
from collections import Counter

import orjson
import pytest

from streamproc.core.contribution import build_supersedes_field
from streamproc.core.limits import NEW_SERIES_ALLOWANCE
from tests.support.pipeline import read_metric
from tests.support.polling import wait_until
from tests.support.traces import make_decision, make_trace

pytestmark = pytest.mark.apache_kafka

ROLES = ("gate", "groups", "store")
GROUP_COUNT = 40


def generate_traces(start, stop):
    for index in range(start, stop):
        yield make_trace(
            trace_id=f"t{index}",
            run_group_id=f"g{index % GROUP_COUNT}",
            total_latency_ms=20_000 if index % 10 == 0 else 9,
        )


def assert_totals_exact(pipeline, count):
    expected = Counter(f"g{index % GROUP_COUNT}" for index in range(count))
    pipeline.send_records(
        [make_trace(trace_id=f"end-{index}", run_group_id=f"g{index}") for index in range(GROUP_COUNT)]
    )
    expected.update(f"g{index}" for index in range(GROUP_COUNT))
    wait_until(lambda: pipeline.read_total("traces") >= count + GROUP_COUNT, "the totals", 120)
    wait_until(lambda: pipeline.is_drained("groups", "decisions"), "the groups role to catch up")
    assert pipeline.read_group_counts() == expected
    assert (pipeline.read_total("traces"), pipeline.read_total("status:FAIL")) == (count + GROUP_COUNT, count // 10)


def test_totals_are_exact_through_kills_rebalances_duplicates_and_lost_state(pipeline):
    first, second = pipeline.start_worker(*ROLES), pipeline.start_worker(*ROLES)
    pipeline.send_records(generate_traces(0, 6000))
    first.kill()
    pipeline.send_records(generate_traces(5000, 12_000))
    third = pipeline.start_worker(*ROLES)
    pipeline.send_records(generate_traces(12_000, 18_000))
    assert second.stop() == 0
    pipeline.send_records(generate_traces(18_000, 20_000))
    third.kill()
    pipeline.send_records(generate_traces(0, 3000))

    pipeline.start_worker(*ROLES)  # with an empty data directory

    assert_totals_exact(pipeline, 20_000)
    assert len({decision["trace_id"] for decision in pipeline.read_values("decisions")}) == 20_000 + GROUP_COUNT

    def count_stored_traces():
        (version,) = orjson.loads(pipeline.commands.run("stats", "--json").stdout)["rows"]
        return version["traces"]

    wait_until(lambda: pipeline.is_drained("store", "rollups"), "the store role to catch up")
    assert count_stored_traces() == 20_000 + GROUP_COUNT


def test_zombie_worker_is_fenced(pipeline):
    pipeline.start_worker("gate")
    zombie = pipeline.start_worker("groups")
    pipeline.send_records(generate_traces(0, 2000))
    zombie.wait_until(lambda: read_metric(zombie, "streamproc_records_total"), "it to hold uncommitted counts")
    zombie.send_signal(signal.SIGSTOP)
    successor = pipeline.start_worker("groups")
    pipeline.send_records(generate_traces(2000, 4000))
    wait_until(lambda: pipeline.read_total("traces") == 4000, "the successor's totals")

    zombie.send_signal(signal.SIGCONT)
    zombie.wait_until(lambda: read_metric(zombie, "streamproc_role_restarts_total"), "it to be fenced")
    zombie.kill()
    successor.kill()
    pipeline.start_worker("groups")  # recovers from the changelog alone

    assert_totals_exact(pipeline, 4000)


def test_stale_local_state_is_updated_or_discarded(pipeline, tmp_path):
    data_directory_env = {"STREAMPROC_DATA_DIR": tmp_path / "kept"}

    def run_until(total, start, **env):
        worker = pipeline.start_worker("gate", "groups", **env)
        pipeline.send_records(generate_traces(start, total))
        wait_until(lambda: pipeline.read_total("traces") == total, f"{total} traces")
        worker.stop()

    run_until(100, 0, **data_directory_env)
    run_until(200, 100)
    run_until(300, 0, **data_directory_env)
    pipeline.commands.run("teardown", "--yes")
    pipeline.commands.run("setup")
    pipeline.reconnect()
    run_until(400, 0)
    pipeline.start_worker("gate", "groups", **data_directory_env)

    assert_totals_exact(pipeline, 400)


def test_review_of_expired_trace_corrects_totals_once(pipeline):
    expired = make_decision("REVIEW", trace_id="old", run_group_id="")
    review = expired | {
        "overall_status": "PASS",
        "reasons": [],
        "revision": 2,
        "review": {"reviewer": "kim", "note": ""},
        "supersedes": build_supersedes_field(expired),
    }
    pipeline.send_records([review, review], "decisions")

    pipeline.start_worker("groups")

    wait_until(lambda: pipeline.is_drained("groups", "decisions"), "the review to be read")
    assert [pipeline.read_total(name) for name in ("traces", "status:REVIEW", "status:PASS")] == [0, -1, 1]


def test_canary_after_version_flood_has_complete_totals(pipeline):
    flood = [make_decision(trace_id=f"t{n}", prompt_version=f"request-{n}") for n in range(NEW_SERIES_ALLOWANCE + 50)]
    canary = [make_decision(trace_id=f"c{n}", prompt_version="canary") for n in range(3)]
    pipeline.start_worker("groups")
    pipeline.send_records([*flood, canary[0]], "decisions", partition=0)
    wait_until(lambda: pipeline.read_total("traces") == len(flood) + 1, "the totals")

    corrections = [decision | {"overall_status": "FAIL"} for decision in (flood[0], flood[-1], canary[0])]
    pipeline.send_records([*canary[1:], *corrections], "decisions", partition=0)

    wait_until(lambda: pipeline.read_total("status:FAIL") == 3, "the corrections")
    totals = {rollup["prompt_version"]: rollup["totals"] for rollup in pipeline.read_latest_values("rollups")}
    assert len(totals) == NEW_SERIES_ALLOWANCE + 2
    assert {
        version: [totals[version].get(name, 0) for name in ("traces", "status:PASS", "status:FAIL")]
        for version in ("(other)", "request-0", "canary")
    } == {"(other)": [50, 49, 1], "request-0": [1, 0, 1], "canary": [3, 2, 1]}


def test_extreme_values_do_not_block_the_partition(pipeline):
    largest = make_decision(
        total_latency_ms=2**53 - 1, tokens_used=dict.fromkeys(("input_tokens", "output_tokens"), 2**53 - 1)
    )
    decisions = [largest | {"trace_id": f"t{n}"} for n in range(2100)]  # their sums exceed 64 bits
    costly = make_decision(sample_rate=5e-324)
    costly["judge_result"]["judge"]["cost_usd"] = 1.7e308
    decisions += [costly | {"trace_id": f"costly{n}"} for n in range(2)]
    decisions.append(make_decision(trace_id="bad") | {"supersedes": build_supersedes_field(costly) | {"weight": 1e300}})
    pipeline.start_worker("groups", "store")

    for batch in (decisions, [make_decision(trace_id="last")]):
        pipeline.send_records(batch, "decisions", partition=0)
        wait_until(lambda: pipeline.is_drained("groups", "decisions"), "the decisions to be read")

    wait_until(lambda: pipeline.is_drained("store", "rollups"), "the rollups to be stored")
    [row] = orjson.loads(pipeline.commands.run("stats", "--json").stdout)["rows"]
    assert (row["traces"], row["usage"]["input_tokens"]) == (2103, pytest.approx(2100 * 2**53))
    assert [dict(record.headers())["reason"] for record in pipeline.read_records("dead-letters")] == [b"invalid_record"]


def test_lost_run_is_counted_once_until_it_is_corrected(pipeline):
    valid = make_trace(trace_id="t", application="shop", prompt_version="v2")
    invalid = valid | {"total_latency_ms": "slow"}
    truncated = orjson.dumps({"application": "help", "prompt_version": "v3", "final_response": "Yes"})[:-3]
    pipeline.start_worker("gate", "groups", "store")

    def read_counts():
        rows = orjson.loads(pipeline.commands.run("stats", "--json").stdout)["rows"]
        return {(row["application"], row["prompt_version"]): (row["lost"], row["traces"]) for row in rows}

    pipeline.send_records([invalid, invalid, truncated, b"\xff"])
    expected = {("shop", "v2"): (1, 0), ("help", "v3"): (1, 0), ("", "unknown"): (1, 0)}
    wait_until(lambda: read_counts() == expected, "the lost runs")
    assert "LOST" in pipeline.commands.run("stats").stdout

    pipeline.send_records([valid, invalid])
    wait_until(lambda: read_counts() == expected | {("shop", "v2"): (0, 1)}, "the corrected run")
    assert len({record.key() for record in pipeline.read_records("rollups")}) == 3
