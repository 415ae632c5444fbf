"""The current code takes over the topics, changelogs, local state and store that the first release wrote."""

import re
import shlex
from collections import Counter
from functools import partial

import httpx
import pytest

from tests.support.bedrock_stub import BedrockStub
from tests.support.commits import FIRST_RELEASE, extract_commit, resolve_commit, select_source
from tests.support.polling import wait_until
from tests.support.services import ROOT
from tests.upgrade.deployment import PARTITION_COUNT, Deployment
from tests.upgrade.workload import RUN_GROUPS, ScriptedJudge, get_expected_status, make_spans, make_traces

RELEASE_HASH = resolve_commit(FIRST_RELEASE)
pytestmark = [
    pytest.mark.apache_kafka,
    pytest.mark.skipif(not RELEASE_HASH, reason=f"the upgrade test needs commit {FIRST_RELEASE} in the git history"),
]

ROLES = ("assemble", "gate", "judge", "groups", "store")
# Each is named for its state at the upgrade.
DECIDED, BACKLOG, UNREAD, NEW = map(make_traces, ("decided", "backlog", "unread", "new"))
CLOSED_SPANS, ROOTLESS_SPANS, DUE_SPANS, UNREAD_SPANS = (make_spans(f"{n:032x}", f"otlp-pass-{n}") for n in range(1, 5))
OTLP_TRACE_IDS = [spans[0]["traceId"] for spans in (CLOSED_SPANS, ROOTLESS_SPANS, DUE_SPANS, UNREAD_SPANS)]
OLD_REVIEWS = {"decided-unstable-0": "PASS", "decided-pass-1": "FAIL"}
NEW_REVIEWS = {"decided-unstable-1": "FAIL"}


@pytest.fixture
def judge():
    return ScriptedJudge()


@pytest.fixture
def deployment(request, commands, kafka, namespace, judge):
    commands.env |= {
        "STREAMPROC_KAFKA": kafka,
        "STREAMPROC_NAMESPACE": namespace,
        "STREAMPROC_PARTITIONS": PARTITION_COUNT,
        "STREAMPROC_STORE": "sqlite:///store.db",
        "STREAMPROC_DATA_DIR": commands.directory / "state",
        "STREAMPROC_JUDGE_SAMPLE_RATE": 1,
        "STREAMPROC_JUDGE_RPM": 1_000_000,
        "STREAMPROC_JUDGE_TPM": 1_000_000_000,
    }
    if request.param == "dynamodb":
        commands.env["STREAMPROC_STORE"] = f"dynamodb://{namespace}decisions"
        commands.env["AWS_ENDPOINT_URL_DYNAMODB"] = request.getfixturevalue("dynamodb")
    with BedrockStub(respond=judge) as stub:
        commands.env["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] = stub.url
        yield Deployment(commands)


@pytest.mark.parametrize(
    ("deployment", "keeps_local_state"), [("dynamodb", True), ("sqlite", False)], indirect=["deployment"]
)
def test_upgrade_preserves_decisions_and_counts_each_trace_once(deployment, judge, keeps_local_state):
    commands = deployment.commands
    select_source(commands, extract_commit(RELEASE_HASH))
    old_decisions, old_queries = run_first_release(deployment)
    old_call_counts = dict(judge.call_counts)
    assert list(commands.env["STREAMPROC_DATA_DIR"].rglob("*.sst")), "the first release left no local state"

    select_source(commands, ROOT)
    if not keeps_local_state:
        commands.env["STREAMPROC_DATA_DIR"] = commands.directory / "empty-state"
    commands.run("setup")
    deployment.start_api()
    old_policy_id = old_queries["stats"]["rows"][0]["policy_id"]
    assert_contains(read_queries(deployment, old_policy_id), old_queries)
    assert_contains(read_histories(deployment, old_decisions), old_decisions)

    run_current_code(deployment)
    # The judge's prompt has changed, so the upgrade is a policy change. The backlog stays under the old policy.
    stats = deployment.get_json("/api/stats", by="policy")
    (new_policy_id,) = stats["policies"].keys() - {old_policy_id}
    assert_expected_totals(deployment, old_policy_id, DECIDED + BACKLOG, OTLP_TRACE_IDS[:1], OLD_REVIEWS | NEW_REVIEWS)
    assert_expected_totals(deployment, new_policy_id, UNREAD + NEW, OTLP_TRACE_IDS[1:], {})
    assert "2 judges" in stats["policies"][old_policy_id]["note"]
    assert stats["policies"][new_policy_id]["note"] is None
    unchanged = {trace_id: history for trace_id, history in old_decisions.items() if trace_id not in NEW_REVIEWS}
    for trace_id, history in read_histories(deployment, unchanged).items():
        assert_contains(get_verdicts(history), get_verdicts(unchanged[trace_id]), trace_id)
    assert {trace_id: judge.call_counts[trace_id] for trace_id in old_call_counts} == old_call_counts
    assert deployment.read_topic("dead-letters") == []
    assert_no_pack_is_overwritten(deployment)

    commands.run("replay", "--since", "2026-08-04", "--unjudged", "--sample-rate", "live")
    deployment.wait_until_drained("groups", "store")
    all_traces = DECIDED + BACKLOG + UNREAD + NEW
    assert_expected_totals(deployment, new_policy_id, all_traces, OTLP_TRACE_IDS, OLD_REVIEWS | NEW_REVIEWS)


@pytest.mark.parametrize("deployment", ["sqlite"], indirect=True)
def test_rolling_upgrade_counts_each_trace_under_the_policy_that_gated_it(deployment):
    commands = deployment.commands
    select_source(commands, extract_commit(RELEASE_HASH))
    commands.run("setup")
    old_gate = commands.start("worker", "gate")
    old_worker = commands.start("worker", "judge", "groups", "store")
    select_source(commands, ROOT)
    commands.run("setup")  # the documented first step, which creates the new topics
    deployment.start_api()
    canary = [trace | {"prompt_version": "v2"} for trace in make_traces("canary") if "pass" not in trace["trace_id"]]
    candidate = [trace | {"prompt_version": "v3"} for trace in NEW]
    deployment.post_traces(DECIDED + canary)
    wait_for_decisions(deployment, [trace["trace_id"] for trace in DECIDED + canary])
    old_policy_id = deployment.get_json("/api/history", trace_id=DECIDED[0]["trace_id"])["current"][0]["policy_id"]

    # The worst order: only the gate is replaced, and the old judge, groups and store keep running.
    assert old_gate.stop() == 0
    new_worker = commands.start("worker", *ROLES, env={"STREAMPROC_DATA_DIR": commands.directory / "new-state"})
    deployment.post_traces(candidate)
    new_worker.wait_until(lambda: new_worker.output.count("waiting for version 1") >= len(ROLES), "every role to wait")
    wait_until(lambda: is_ready(new_worker), "the waiting worker to be ready, so that a rollout continues")
    for trace_id, status in OLD_REVIEWS.items():
        deployment.post_review(trace_id, status, "Ana")
    deployment.wait_until_drained("groups", "store")
    assert not any(deployment.has_decision(trace["trace_id"]) for trace in NEW)

    assert old_worker.stop() == 0
    deployment.wait_until_drained(*ROLES)
    (new_policy_id,) = deployment.get_json("/api/stats", by="policy")["policies"].keys() - {old_policy_id}
    assert_expected_totals(deployment, old_policy_id, DECIDED + canary, [], OLD_REVIEWS)
    assert_expected_totals(deployment, new_policy_id, candidate, [], {})
    assert deployment.read_topic("dead-letters") == []

    # The two reviews cancel out, so 3 of the 12 traces of v1 pass, and none of v2.
    assert read_compared_rates(deployment, "v2") == (old_policy_id, 0.25, 0)
    assert read_compared_rates(deployment, "v2", paired=True) == (old_policy_id, 0.25, 0)
    message = commands.run("compare", "v1", "v3", check=False).stderr
    commands.run(*shlex.split(message.rpartition(": streamproc ")[2]))
    deployment.wait_until_drained("groups", "store")
    assert read_compared_rates(deployment, "v3") == (new_policy_id, 0.25, 0.25)


def read_compared_rates(deployment, candidate, **parameters):
    comparison = deployment.get_json("/api/compare", baseline="v1", candidate=candidate, **parameters)
    return comparison["policy_id"], *(round(comparison[side]["compared_rate"], 6) for side in ("baseline", "candidate"))


def is_ready(worker):
    (address,) = re.findall(r'"address":"([^"]+)"', worker.output)
    return httpx.get(f"http://{address}/readyz").is_success


def run_first_release(deployment):
    """Leave work at every stage. Return the histories of the decided traces, and the query responses."""
    commands = deployment.commands
    commands.run("setup")
    judge_worker = commands.start("worker", "judge")
    worker = commands.start("worker", "assemble", "gate", "groups", "store", env={"STREAMPROC_SPAN_GRACE_S": 4})
    api = deployment.start_api()
    deployment.post_spans(CLOSED_SPANS + ROOTLESS_SPANS[1:])
    deployment.post_traces(DECIDED)
    decided_ids = [trace["trace_id"] for trace in DECIDED] + OTLP_TRACE_IDS[:1]
    wait_for_decisions(deployment, decided_ids)
    for trace_id, status in OLD_REVIEWS.items():
        deployment.post_review(trace_id, status, "Ana")
    assert judge_worker.stop() == 0

    deployment.post_traces(BACKLOG)
    deployment.wait_until_drained("gate", "groups", "store")
    queries = read_queries(deployment, deployment.get_json("/api/stats")["rows"][0]["policy_id"])
    assert sum(row["waiting"] for row in queries["stats"]["rows"]) == 9
    histories = read_histories(deployment, decided_ids)

    deployment.post_spans(DUE_SPANS)  # complete, and within the grace period when the worker stops
    deployment.wait_until_drained("assemble")
    assert worker.stop() == 0
    deployment.post_spans(UNREAD_SPANS)
    deployment.post_traces(UNREAD)
    api.stop()
    return histories, queries


def run_current_code(deployment):
    """Finish the first release's work, redeliver its records, and add to its run groups and rollups."""
    old_records = deployment.read_topic("judge-jobs") + deployment.read_topic("decisions")
    deployment.commands.start("worker", *ROLES, env={"STREAMPROC_SPAN_GRACE_S": 1})
    # If the closed trace were forgotten, these late spans would replace its decision with a FAIL.
    deployment.post_spans(make_spans(OTLP_TRACE_IDS[0], "late-fail-1") + ROOTLESS_SPANS[:1])
    deployment.post_traces(NEW)
    for trace_id, status in NEW_REVIEWS.items():
        deployment.post_review(trace_id, status, "Ben")
    wait_for_decisions(deployment, [trace["trace_id"] for trace in BACKLOG + UNREAD + NEW] + OTLP_TRACE_IDS)
    deployment.redeliver_records(old_records)
    deployment.post_traces(UNREAD)
    deployment.wait_until_drained(*ROLES)


def assert_expected_totals(deployment, policy_id, traces, otlp_trace_ids, reviews):
    expected_statuses = {trace["trace_id"]: get_expected_status(trace["trace_id"]) for trace in traces}
    expected_statuses |= dict.fromkeys(otlp_trace_ids, "PASS") | reviews
    queries = read_queries(deployment, policy_id)
    listed = [(decision["trace_id"], decision["status"]) for decision in queries["decisions"]]
    assert sorted(listed) == sorted(expected_statuses.items())

    (totals,) = queries["stats"]["rows"]
    assert (totals["traces"], totals["waiting"]) == (len(expected_statuses), 0)
    assert +Counter(totals["status_counts"]) == Counter(expected_statuses.values())
    assert totals["reviewed"] == len(reviews)
    true_rate = Counter(expected_statuses.values())["PASS"] / len(expected_statuses)
    assert totals["pass_rate"]["value"] == pytest.approx(true_rate)
    assert (totals["application"], totals["lost"], totals["missing_share"]) == ("", 0, 0)
    (row,) = deployment.get_json("/api/stats", by="policy", policy_id=policy_id, application="", pass_k=True)["rows"]
    assert (row["traces"], row["pass_k_groups"]) == (totals["traces"], len(RUN_GROUPS))
    assert totals["gate_failures"] == {"LATENCY_SLA": sum("slow" in trace_id for trace_id in expected_statuses)}
    assert totals["usage"]["input_tokens"] == 500 * len(expected_statuses)
    for run_group_id, detail in queries["run_groups"].items():
        trace_ids = [trace["trace_id"] for trace in traces if trace["run_group_id"] == run_group_id]
        assert sorted(run["trace_id"] for run in detail["runs"]) == sorted(trace_ids)
        assert detail["group"]["count"] == len(trace_ids)
    queued_ids = {decision["trace_id"] for decision in queries["review_queue"]}
    assert queued_ids == {trace_id for trace_id, status in expected_statuses.items() if status == "REVIEW"}


def assert_no_pack_is_overwritten(deployment):
    """Compaction would later delete the trace ids in a changelog record whose key the current code reused."""
    records = [record for record in deployment.read_topic("groups-changelog") if record.key().startswith(b"pack/")]
    write_counts = Counter((record.partition(), record.key()) for record in records)
    assert set(write_counts.values()) == {1}


def wait_for_decisions(deployment, trace_ids):
    for trace_id in trace_ids:
        wait_until(lambda trace_id=trace_id: deployment.has_decision(trace_id), f"the decision of {trace_id}")


def read_histories(deployment, trace_ids):
    return {trace_id: deployment.get_json("/api/history", trace_id=trace_id) for trace_id in trace_ids}


def get_verdicts(history):
    """Return the fields of each decision that a resend must not change."""
    fields = ("policy_id", "content_hash", "revision", "overall_status", "reasons", "judge_result", "review")
    decisions = history["current"] + history["earlier"]
    return [{field: decision[field] for field in fields if field in decision} for decision in decisions]


def read_queries(deployment, policy_id):
    get_json = partial(deployment.get_json, policy_id=policy_id)
    calibration = get_json("/api/calibration")
    return {
        "stats": get_json("/api/stats", by="policy"),
        "timeline": get_json("/api/timeline"),
        # The first release's estimates included the reviews of picked traces.
        "calibration": {name: calibration[name] for name in ("policy_id", "pairs", "confusion", "pass_rate")},
        "decisions": get_json("/api/decisions", limit=100)["decisions"],
        "review_queue": get_json("/api/review-queue", queue="doubtful")["decisions"],
        "run_groups": {
            run_group_id: get_json("/api/run-group", run_group_id=run_group_id) for run_group_id in RUN_GROUPS
        },
    }


def assert_contains(actual, expected, path="$"):
    """Assert that two JSON values are equal, except that objects in `actual` may have additional fields."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, path
