"""Calibration is unbiased for any number of reviews, however they were drawn."""

import random
from collections import Counter

import httpx
import orjson
import pytest

from streamproc import insights
from streamproc.annotations.carry_over import build_review_decision
from streamproc.settings import load_settings
from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from tests.support.api import serve_api
from tests.support.bedrock_stub import make_scores
from tests.support.judge_harness import make_category, make_rubric
from tests.support.judged_pipeline import make_trace_ids, make_traces
from tests.support.processes import reserve_refusing_address
from tests.support.stores import make_decisions, pair_with_json, save_decisions, submit_test_review
from tests.support.traces import NOW

SHARES = {"PASS": 0.6, "REVIEW": 0.3, "FAIL": 0.1}
PASS_FRACTIONS = {"PASS": 1, "REVIEW": 0.3, "FAIL": 0.5}
TRUE_RATE = 0.74


@pytest.fixture
def run_calibrate(cli, tmp_path):
    def run_command(*arguments):
        env = {"STREAMPROC_STORE": f"sqlite:///{tmp_path}/store.db", "STREAMPROC_RETENTION_DAYS": 3650}
        return orjson.loads(cli("calibrate", *arguments, "--json", env=env).stdout)

    return run_command


@pytest.fixture
def live_store(tmp_path):
    """The store that `run_calibrate` reads, with the real clock."""
    with open_store(StoreSettings(url=f"sqlite:///{tmp_path}/store.db")) as opened:
        opened.setup()
        yield opened


def save_verdicts(store, counts, **fields):
    scores = {"PASS": 0.9, "REVIEW": 0.7, "FAIL": 0.3}
    verdicts = {
        status: make_decisions(count, status, score=scores[status], **fields) for status, count in counts.items()
    }
    save_decisions(store, [decision for decisions in verdicts.values() for decision in decisions])
    return verdicts


def build_reviews(decisions, pass_fraction, drawn=True):
    details = {"reviewer": "Ana", "note": "", "drawn": drawn}
    return [
        build_review_decision(decision, "PASS" if index < pass_fraction * len(decisions) else "FAIL", details, NOW)
        for index, decision in enumerate(decisions)
    ]


@pytest.mark.parametrize("totals_lag", [False, True])
def test_corrected_rate_is_right_past_1000_reviews(live_store, run_calibrate, totals_lag):
    verdicts = save_verdicts(live_store, {status: int(5000 * share) for status, share in SHARES.items()})
    sample_sizes = {"PASS": 60, "REVIEW": 1500, "FAIL": 10}
    for status, size in sample_sizes.items():
        reviews = build_reviews(verdicts[status][:size], PASS_FRACTIONS[status])
        if totals_lag:
            live_store.decisions.put_decisions(pair_with_json(reviews))
        else:
            save_decisions(live_store, reviews)
    result = run_calibrate()
    assert (result["pairs"], result["corrected_pass_rate"]["value"]) == (1570, pytest.approx(TRUE_RATE))


def test_agreement_weights_labels_by_status_share(live_store, run_calibrate, tmp_path):
    verdicts = save_verdicts(live_store, {"PASS": 1800, "FAIL": 200})
    labels = [
        {"trace_id": decision["trace_id"], "status": "PASS" if index < pass_count else "FAIL"}
        for status, pass_count in (("PASS", 97), ("FAIL", 40))
        for index, decision in enumerate(verdicts[status][:100])
    ]
    (tmp_path / "labels.json").write_bytes(orjson.dumps(labels))
    result = run_calibrate("labels.json")
    assert result["agreement"]["value"] == pytest.approx(0.933)
    assert result["threshold"]["current_accuracy"] == pytest.approx((0.873 / 0.913 + 0.06 / 0.087) / 2)
    assert result["kappa"] == pytest.approx((0.933 - 0.8304) / (1 - 0.8304))
    assert result["conclusion"].startswith("Reviewers would pass 91.3%")


def test_picked_reviews_change_no_estimate(sqlite_store):
    save_verdicts(sqlite_store, {"PASS": 1000, "FAIL": 500})
    queue = insights.review_queue(sqlite_store, limit=1000).decisions
    save_decisions(
        sqlite_store, [submit_test_review(sqlite_store, entry.trace_id, entry.status) for entry in queue[5:]]
    )
    before = insights.calibrate(sqlite_store)
    unqueued_ids = [f"{queue[0].prompt_version}-PASS-{index}" for index in range(20)]
    picks = [submit_test_review(sqlite_store, entry.trace_id, "FAIL", picked=True) for entry in queue[:5]]
    picks += [
        submit_test_review(sqlite_store, trace_id, "FAIL")
        for trace_id in set(unqueued_ids) - {entry.trace_id for entry in queue}
    ]
    save_decisions(sqlite_store, picks)
    after = insights.calibrate(sqlite_store)
    assert (after.excluded_pairs, after.agreement.value, after.kappa) == (len(picks), 1, before.kappa)
    assert after.corrected_pass_rate.value == pytest.approx(before.corrected_pass_rate.value)


def test_audit_queue_favors_statuses_on_which_reviewers_disagree(sqlite_store):
    verdicts = save_verdicts(sqlite_store, dict.fromkeys(SHARES, 2000))
    for status, decisions in verdicts.items():
        save_decisions(sqlite_store, build_reviews(decisions[:100], PASS_FRACTIONS[status]))
    counts = Counter(entry.status for entry in insights.review_queue(sqlite_store, queue="audit", limit=1000).decisions)
    assert counts == pytest.approx({"PASS": 38, "REVIEW": 5 * 38, "FAIL": 5 * 38}, rel=0.3)


def test_intervals_cover_true_rate_and_agreement(sqlite_store):
    verdicts = save_verdicts(sqlite_store, {status: int(3000 * share) for status, share in SHARES.items()})
    rng, pass_fractions, covered = random.Random(0), PASS_FRACTIONS | {"PASS": 0.95}, Counter()
    truth = {"corrected_pass_rate": 0.71, "agreement": (0.6 * 0.95 + 0.1 * 0.5) / 0.7}
    for _ in range(200):
        labels = {
            decision["trace_id"]: "PASS" if rng.random() < pass_fractions[status] else "FAIL"
            for status, size in {"PASS": 50, "REVIEW": 50, "FAIL": 20}.items()
            for decision in rng.sample(verdicts[status], size)
        }
        result = insights.calibrate(sqlite_store, labels=labels)
        covered.update(
            name for name, value in truth.items() if getattr(result, name).low <= value <= getattr(result, name).high
        )
    assert min(covered[name] for name in truth) >= 0.93 * 200
    assert result.next_step.startswith("Review about")


def test_reviews_calibrate_another_policy_by_how_they_were_drawn(sqlite_store):
    verdicts = save_verdicts(sqlite_store, {"PASS": 900, "FAIL": 100})
    lenient = [
        entry | {"policy_id": "lenient", "overall_status": "PASS"} for group in verdicts.values() for entry in group
    ]
    save_decisions(sqlite_store, lenient + build_reviews(verdicts["FAIL"][:50], 0))
    scope = insights.Scope(policy_id="lenient")
    assert insights.calibrate(sqlite_store, scope).corrected_pass_rate is None

    save_decisions(sqlite_store, build_reviews(verdicts["PASS"][:50], 1))
    result = insights.calibrate(sqlite_store, scope)
    assert (result.pairs, result.corrected_pass_rate.value) == (100, pytest.approx(0.9))


def test_pass_score_of_zero_is_the_current_threshold(cli, stub, write_traces, run_calibrate, tmp_path):
    trace_ids = make_trace_ids(100)
    stub.respond = lambda body: make_scores(body, 0.2 if "Say t1" in str(body) else 0.9)
    (tmp_path / "policy.yaml").write_text("judge: {pass_score: 0, samples: 1}")
    env = {"STREAMPROC_STORE": "sqlite:///store.db", "STREAMPROC_POLICY": "policy.yaml"}
    cli("evaluate", write_traces(make_traces(trace_ids)), "--save", env=env)
    labels = [{"trace_id": name, "faithful": not name.startswith("t1")} for name in trace_ids]
    result = run_calibrate(write_traces(labels, "labels.jsonl"))
    assert (result["threshold"]["current"], result["threshold"]["suggested"]) == (0, 0.21)


def test_review_without_kafka_reaches_totals_of_every_policy_with_its_rubric(cli, stub, write_traces, tmp_path):
    env = {"STREAMPROC_STORE": f"sqlite:///{tmp_path}/store.db", "STREAMPROC_DATA_DIR": str(tmp_path)}
    path = write_traces(make_traces(make_trace_ids(4)))

    def save_under_policy(policy):
        (tmp_path / "policy.yaml").write_bytes(orjson.dumps(policy))
        output = cli("evaluate", path, "--save", env=env | {"STREAMPROC_POLICY": "policy.yaml"}).stdout
        return orjson.loads(output.splitlines()[0])["policy_id"]

    def read_pass_rates():
        rows = orjson.loads(cli("stats", "--json", env=env).stdout)["rows"]
        return {row["policy_id"]: (row["traces"], row["pass_rate"]["value"]) for row in rows}

    first, second, other_rubric = map(
        save_under_policy, [{}, {"judge": {"samples": 1}}, {"rubric": make_rubric(make_category("tone"))}]
    )
    with reserve_refusing_address() as kafka, serve_api(env | {"STREAMPROC_KAFKA": kafka}) as url:
        for trace_id, status, revision in (("t0", "FAIL", 1), ("t1", "FAIL", 1), ("t1", "PASS", 2)):
            verdict = {"trace_id": trace_id, "status": status, "revision": revision, "policy_id": first}
            assert httpx.post(f"{url}/api/reviews", json=verdict | {"reviewer": "Ana"}).status_code == 200
    later = save_under_policy({"judge": {"pass_score": 0.8}})
    save_under_policy({"judge": {"pass_score": 0.8}})
    assert read_pass_rates() == dict.fromkeys((first, second, later), (4, 0.75)) | {other_rubric: (4, 1)}
    assert orjson.loads(cli("calibrate", "--json", env=env).stdout)["pairs"] == 2


def test_python_review_of_a_saved_trace_reaches_totals(cli, stub, write_traces, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMPROC_STORE", f"sqlite:///{tmp_path}/store.db")
    monkeypatch.setenv("STREAMPROC_DATA_DIR", str(tmp_path))
    cli("evaluate", write_traces(make_traces(make_trace_ids(4))), "--save")
    with open_store(load_settings().store) as store:
        for trace_id in ("t0", "t1"):
            verdict = insights.Verdict(status="FAIL", reviewer="Ana")
            assert insights.submit_review(store, lambda *_: False, trace_id, verdict).published
        [row] = insights.stats(store).rows
    assert (row.traces, row.pass_rate.value) == (4, 0.5)


def test_calibration_includes_unpublished_reviews(sqlite_store):
    save_decisions(sqlite_store, make_decisions(1, "REVIEW", "t"))
    insights.submit_review(sqlite_store, lambda *_: False, "t-0", insights.Verdict(status="PASS", reviewer="Ana"))
    assert insights.calibrate(sqlite_store).confusion["REVIEW"] == {"PASS": 1, "FAIL": 0}
