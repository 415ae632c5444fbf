import random
import statistics
import subprocess
import sys
import time

import orjson
import pytest

from streamproc import insights
from streamproc.pipeline.risk_training import CHECK_INTERVAL_S, TrainingScheduler
from streamproc.risk import verdicts
from streamproc.risk.example import Example
from streamproc.risk.features import Features, extract_features
from streamproc.risk.fitting import fit_model
from streamproc.risk.inputs import build_trace_input
from streamproc.risk.scoring import PublishedModels
from streamproc.risk.training import train_models
from streamproc.risk.validation import check_other_groups, measure_gain
from streamproc.store import TRAINING_TIMEOUT_S
from tests.support.polling import wait_until
from tests.support.risk_traffic import RUBRIC_HASH, make_risk_trace, make_verdict, make_verdicts, publish_constant_model
from tests.support.stores import save_decisions, submit_test_review


def make_example(is_failure, cluster, weight=1.0, buckets=(0,)):
    return Example(Features([0.0], buckets), is_failure, weight, str(cluster), 0)


def test_trained_model_scores_saved_traces(cli, write_traces, tmp_path):
    env = {"STREAMPROC_STORE": f"sqlite:///{tmp_path}/store.db", "STREAMPROC_JUDGE": "local"}
    cli(
        "evaluate", "--save", write_traces([make_risk_trace(number, number % 3 == 0) for number in range(240)]), env=env
    )

    output = cli("risk", "train", env=env).stdout

    assert "240 verdicts, with text from the archive" in output
    assert "other groups: AUROC 1.00" in output
    assert "later traces: AUROC 1.00" in output
    assert output.endswith("  published\n")
    traces = [make_risk_trace(900, True), make_risk_trace(901, False), make_risk_trace(902, True, application="other")]
    lines = cli("evaluate", "--save", write_traces(traces), env=env).stdout.splitlines()
    invented, faithful, other = map(orjson.loads, lines)
    assert faithful["risk_score"] < 0.1 < 0.9 < invented["risk_score"]
    assert "risk_score" not in other


def test_useless_model_is_retired(sqlite_store):
    save_decisions(sqlite_store, make_verdicts(range(240), is_predictable=False))
    publish_constant_model(sqlite_store)

    [result] = train_models(sqlite_store)

    assert result.is_retired
    assert "other run groups" in result.rejection
    assert not sqlite_store.risk_models.list_entries()


def test_model_that_fails_on_later_traces_is_not_published(sqlite_store):
    later = [make_verdict(make_risk_trace(number, number % 2), number % 10 < 2) for number in range(300, 400)]
    save_decisions(sqlite_store, make_verdicts(range(300)) + later)

    [result] = train_models(sqlite_store)

    assert result.other_groups.gain > 1.05 > result.later_traces.gain
    assert "later traces" in result.rejection
    assert not sqlite_store.risk_models.list_entries()


def test_model_of_an_unused_rubric_is_retired_except_in_a_dry_run(cli, sqlite_store, clock):
    clock.now = time.time()  # the command has the real clock
    save_decisions(sqlite_store, make_verdicts(range(3), rubric_hash="new"))
    publish_constant_model(sqlite_store)
    env = {"STREAMPROC_STORE": sqlite_store.settings.url}

    assert "would be retired" in cli("risk", "train", "--dry-run", env=env).stdout
    assert "no verdict" in cli("risk", "train", "--application", "other", env=env).stderr
    assert sqlite_store.risk_models.list_entries()
    new, old = map(orjson.loads, cli("risk", "train", "--json", env=env).stdout.splitlines())

    assert (new["rejection"], new["is_retired"]) == ("training needs 200 verdicts, got 3", False)
    assert (old["rubric_hash"], old["is_retired"]) == (RUBRIC_HASH, True)
    assert not sqlite_store.risk_models.list_entries()


def test_examples_have_the_judges_status_and_omit_erased_traces(store):
    save_decisions(store, [make_verdict(make_risk_trace(number, True), True, 0.25) for number in range(3)])
    save_decisions(store, [submit_test_review(store, "trace-0", "PASS")])
    insights.erase(store, ["trace-1"])

    source, examples = verdicts.read_examples(store, "shop")

    assert source == "store"
    assert [(example.is_failure, example.weight) for example in examples[RUBRIC_HASH]] == [(True, 4), (True, 4)]


def test_verdict_limit_is_divided_between_hours(sqlite_store, monkeypatch):
    monkeypatch.setattr(verdicts, "MAX_VERDICTS", 30)
    save_decisions(sqlite_store, make_verdicts(range(40, 220)))

    hours = [
        example.timestamp_us // 3_600_000_000
        for example in verdicts.read_examples(sqlite_store, "shop")[1][RUBRIC_HASH]
    ]

    assert [hours.count(hour) for hour in set(hours)] == [10, 10, 10]


def test_fit_undoes_unequal_sample_rates():
    examples = [make_example(number % 2 == 0, number, weight=1 if number % 2 == 0 else 9) for number in range(200)]
    assert fit_model(examples, "store").score_features(examples[0].features) == pytest.approx(0.1, abs=0.02)


def test_word_of_one_group_gets_no_weight():
    def make_text_example(number):
        trace = make_risk_trace(0, False, final_response="Zanzibar." if number < 20 else "Fine.")
        return Example(extract_features(build_trace_input(trace, "store")), number < 20, 1, str(max(number, 20)), 0)

    examples = list(map(make_text_example, range(60)))
    model = fit_model(examples, "store")

    rare_buckets = set(examples[0].features.buckets) - set(examples[-1].features.buckets)
    assert [model.bucket_weights[bucket] for bucket in rare_buckets] == [0, 0]
    assert "zanzib" not in model.model_dump_json().lower()


def test_check_gives_no_credit_for_recognizing_a_group():
    generator = random.Random(1)
    examples = []
    for cluster in range(60):
        examples += [
            Example(Features([generator.random() for _ in range(40)], [0]), cluster % 2, 1, str(cluster), 0)
        ] * 5
    assert not check_other_groups(examples, "store").is_significant


def test_gain_of_calibrated_scores_matches_theory():
    scores = [0.1] * 1000 + [0.9] * 1000  # equally uncertain, so all of the gain is the control variate's
    examples = [make_example(index % 10 < 10 * score, index) for index, score in enumerate(scores)]
    check = measure_gain(examples, scores)
    assert (check.gain, check.auroc, check.is_significant) == (round(0.25 / 0.09, 2), 0.9, True)


def test_random_scores_are_rarely_significant():
    generator = random.Random(2)

    def is_significant():
        examples = [make_example(generator.random() < 0.2, index) for index in range(200)]
        return measure_gain(examples, [generator.uniform(0.01, 0.6) for _ in examples]).is_significant

    assert statistics.fmean(is_significant() for _ in range(60)) <= 0.05


def test_one_worker_trains_each_day_in_a_child_process(sqlite_store, clock, monkeypatch, caplog):
    monkeypatch.setattr("os.setpriority", lambda *_: None)  # other tests would starve the child
    caplog.set_level("INFO")
    clock.now = time.time()  # the child has the real clock
    save_decisions(sqlite_store, make_verdicts(range(240)))
    scheduler, models = TrainingScheduler(sqlite_store), PublishedModels()
    clock.now += CHECK_INTERVAL_S

    scheduler.poll_training()
    assert sqlite_store.risk_models.claim_training() is None
    wait_until(lambda: scheduler.poll_training() or scheduler._training is None, "the training to end")

    assert caplog.records[-1].output.endswith("  published")
    clock.now += 86_399
    assert sqlite_store.risk_models.claim_training() is None
    clock.now += 1
    assert sqlite_store.risk_models.claim_training() is not None
    models.refresh_models(sqlite_store)
    assert models.score_trace(make_risk_trace(900, True), RUBRIC_HASH) > 0.6


def test_unfinished_training_is_claimed_again_after_its_timeout(store, clock):
    assert [store.risk_models.claim_training() for _ in range(2)] == [0, None]
    clock.now += TRAINING_TIMEOUT_S
    assert [store.risk_models.claim_training() for _ in range(2)] == [1, None]


def test_roles_and_commands_do_not_import_numerical_libraries():
    modules = (
        "streamproc.pipeline.gate, streamproc.pipeline.store, streamproc.batch.saving, streamproc.cli.commands.risk"
    )
    program = f"import sys, {modules}; sys.exit(any(name in sys.modules for name in ('numpy', 'sklearn')))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
