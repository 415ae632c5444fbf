import random

import pytest

from streamproc import insights
from tests.support.stores import make_decisions, save_decisions, submit_test_review


def save_labeled_decisions(store, cells):
    """`cells` maps the judge's status, its score and the label to a count."""
    labels = {}
    for (status, score, label), copies in cells.items():
        decisions = make_decisions(copies, status, f"{status}-{score}-{label}", score=score)
        save_decisions(store, decisions)
        labels |= {decision["trace_id"]: label for decision in decisions}
    return labels


def test_calibrate_computes_statistics_from_labels(store):
    cells = {("PASS", 0.95, True): 20, ("PASS", 0.75, False): 10, ("FAIL", 0.3, False): 15, ("FAIL", 0.3, True): 5}
    labels = save_labeled_decisions(store, cells | {("REVIEW", 0.9, True): 2, ("UNJUDGED", 0, True): 1})
    calibration = insights.calibrate(store, labels=labels | {"absent": True})
    assert (calibration.pairs, calibration.unmatched_labels) == (52, 2)
    assert [list(row.values()) for row in calibration.confusion.values()] == [[20, 10], [5, 15], [2, 0]]
    assert (calibration.agreement.value, calibration.kappa) == pytest.approx((0.7, 0.4))
    assert (calibration.threshold.current, calibration.threshold.suggested) == (0.7, 0.76)
    assert (calibration.pass_rate.value, calibration.corrected_pass_rate.value) == pytest.approx((30 / 52, 27 / 52))


def test_failure_on_another_criterion_agrees_with_faithful_label(sqlite_store):
    labels = save_labeled_decisions(sqlite_store, {("FAIL", 0.9, True): 4, ("PASS", 0.9, True): 4})
    calibration = insights.calibrate(sqlite_store, labels=labels)
    assert (calibration.agreement.value, calibration.corrected_pass_rate.value) == (1, 0.5)
    by_status = insights.calibrate(sqlite_store, labels=dict.fromkeys(labels, "PASS"))
    assert (by_status.agreement.value, by_status.corrected_pass_rate.value) == (0.5, 1)


def test_corrected_pass_rate_uses_only_queued_reviews(sqlite_store):
    rng, pass_probability = random.Random(0), {"PASS": 0.8, "FAIL": 0.1, "REVIEW": 0.5}
    decisions = make_decisions(8000) + make_decisions(1800, "FAIL") + make_decisions(200, "REVIEW")
    truth = {
        decision["trace_id"]: rng.random() < pass_probability[decision["overall_status"]] for decision in decisions
    }
    save_decisions(sqlite_store, decisions)
    queue = [decision.trace_id for decision in insights.review_queue(sqlite_store, limit=1000).decisions]
    save_decisions(
        sqlite_store,
        [submit_test_review(sqlite_store, trace_id, "PASS" if truth[trace_id] else "FAIL") for trace_id in queue],
    )
    calibration = insights.calibrate(sqlite_store)
    corrected = calibration.corrected_pass_rate
    assert corrected.low < sum(truth.values()) / len(truth) < corrected.high < calibration.pass_rate.low
    failing_ids = [trace_id for trace_id in truth if not truth[trace_id] and trace_id not in queue][:100]
    save_decisions(sqlite_store, [submit_test_review(sqlite_store, trace_id, "FAIL") for trace_id in failing_ids])
    assert insights.calibrate(sqlite_store).corrected_pass_rate.value == pytest.approx(corrected.value)


def test_calibrate_notes_explain_missing_statistics(sqlite_store):
    assert insights.calibrate(sqlite_store).notes == ["No trace has been reviewed yet."]
    save_decisions(sqlite_store, make_decisions(1, "REVIEW", "t") + make_decisions(5))
    save_decisions(sqlite_store, [submit_test_review(sqlite_store, "t-0", "PASS")])
    calibration = insights.calibrate(sqlite_store)
    assert (
        calibration.agreement is calibration.kappa is calibration.threshold is calibration.corrected_pass_rate is None
    )
    assert "one randomly chosen PASS" in calibration.notes[1]
