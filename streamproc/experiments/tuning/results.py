"""Compares the live and the candidate judge on the same weighted labels."""

from collections.abc import Mapping
from typing import Literal

from streamproc.common.result_model import Result
from streamproc.insights.calibration import measure_agreement
from streamproc.insights.label_sample import Stratum, WeightedLabel, estimate_mean_difference
from streamproc.insights.labels import LabeledOutcome
from streamproc.insights.statistics.confidence_intervals import Estimate


class JudgeAccuracy(Result):
    """The fractions are of all traces that the judge scores."""

    agreement: Estimate | None
    """Over the traces for which this judge returned PASS or FAIL."""
    kappa: float | None
    wrong_pass: float
    wrong_fail: float
    undecided: float
    """REVIEW or no verdict."""
    accuracy: float
    """An undecided trace counts as half right, so that neither abstaining nor guessing is a gain."""


class JudgeComparison(Result):
    live: JudgeAccuracy
    candidate: JudgeAccuracy
    gain: Estimate
    """The candidate's accuracy minus the live one's."""
    outcome: Literal["BETTER", "WORSE", "NO_CLEAR_DIFFERENCE"]
    improved_trace_ids: list[str]
    regressed_trace_ids: list[str]


class TrialResult(Result):
    policy_id: str | None = None
    """The live policy."""
    policy_label: str | None = None
    candidate_policy_ids: list[str] = []  # noqa: RUF012
    """Several, if the candidate's rules divide the traces."""
    label_count: int = 0
    reused_count: int = 0
    """The labelled traces whose stored scores were reused."""
    excerpt_count: int = 0
    """Those that the candidate scored from an excerpt."""
    cost_usd: float = 0
    comparison: JudgeComparison | None = None
    """None if there are too few labels."""
    notes: list[str] = []  # noqa: RUF012


def compare_judges(strata: list[Stratum], statuses: Mapping[str, str], verdict_count: float) -> JudgeComparison:
    """`statuses` has the candidate's `judge_status` by trace id. Every stratum must have a label."""

    def apply_status(pair: LabeledOutcome) -> LabeledOutcome:
        return pair._replace(judge_status=statuses[pair.outcome.trace_id])

    def get_difference(pair: LabeledOutcome) -> float:
        return _get_credit(apply_status(pair)) - _get_credit(pair)

    candidate_strata = [
        Stratum(weight, [WeightedLabel(apply_status(label.pair), label.weight) for label in labels])
        for weight, labels in strata
    ]
    gain = estimate_mean_difference(strata, get_difference, verdict_count)
    pairs = [pair for _, labels in strata for pair, _ in labels]
    return JudgeComparison(
        live=_measure_accuracy(strata, verdict_count),
        candidate=_measure_accuracy(candidate_strata, verdict_count),
        gain=gain,
        outcome="BETTER" if gain.low > 0 else "WORSE" if gain.high < 0 else "NO_CLEAR_DIFFERENCE",
        improved_trace_ids=sorted(pair.outcome.trace_id for pair in pairs if get_difference(pair) > 0),
        regressed_trace_ids=sorted(pair.outcome.trace_id for pair in pairs if get_difference(pair) < 0),
    )


def _get_credit(pair: LabeledOutcome) -> float:
    return pair.is_agreement if pair.is_decided else 0.5


def _measure_accuracy(strata: list[Stratum], verdict_count: float) -> JudgeAccuracy:
    total_weight = sum(stratum.weight for stratum in strata)
    labels = [(pair, weight / total_weight) for stratum in strata for pair, weight in stratum.labels]
    errors = [(pair.judge_status, weight) for pair, weight in labels if not pair.is_agreement]
    agreement, kappa = measure_agreement(strata, verdict_count)
    return JudgeAccuracy(
        agreement=agreement,
        kappa=kappa,
        wrong_pass=sum(weight for status, weight in errors if status == "PASS"),
        wrong_fail=sum(weight for status, weight in errors if status == "FAIL"),
        undecided=sum(weight for pair, weight in labels if not pair.is_decided),
        accuracy=sum(weight * _get_credit(pair) for pair, weight in labels),
    )
