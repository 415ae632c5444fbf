"""Measures the judge's agreement with reviews or labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from streamproc.annotations.audits import JUDGE_STATUSES
from streamproc.common.result_model import Result
from streamproc.insights.formatting import format_percent
from streamproc.insights.label_sample import (
    StatusWeights,
    Stratum,
    estimate_fraction,
    get_status_weights,
    stratify_labels,
)
from streamproc.insights.labels import Label, LabeledOutcome, iterate_labeled_outcomes, iterate_reviewed_outcomes
from streamproc.insights.policies import PolicySummary, summarize_policies
from streamproc.insights.scope import EVERYTHING, Scope, group_buckets, read_totals, sum_buckets
from streamproc.insights.statistics.confidence_intervals import (
    Estimate,
    PassRate,
    compute_pass_rate,
    multiply_estimates,
)
from streamproc.insights.statistics.risk_control import NO_CONTROL
from streamproc.insights.thresholds import MIN_LABELS_PER_CLASS, Threshold, suggest_threshold
from streamproc.store import Bucket, Store

_TARGET_INTERVAL_WIDTH = 0.1


class Calibration(Result):
    policy_id: str | None = None
    policy_label: str | None = None
    """The id, with the rule's name and the first date."""
    pairs: int = 0
    """Traces with both the judge's verdict and a review or label."""
    excluded_pairs: int = 0
    """Those that are no random sample, such as traces that a reviewer picked. Only `confusion` counts them."""
    unmatched_labels: int = 0
    confusion: dict[str, dict[str, int]] = {}  # noqa: RUF012
    """Unweighted counts by the judge's status, then by the review or label."""
    agreement: Estimate | None = None
    """Over the traces for which the judge returned PASS or FAIL."""
    kappa: float | None = None
    threshold: Threshold | None = None
    pass_rate: Estimate | None = None
    """As `stats` reports it."""
    corrected_pass_rate: Estimate | None = None
    """The estimated pass rate if every trace had been reviewed."""
    notes: list[str] = []  # noqa: RUF012
    """Explains missing statistics and omitted verdicts."""
    conclusion: str = "The judge's accuracy is not known yet."
    next_step: str = "Review traces from the audit queue, or pass a file of labels whose traces are in the store."


class LabelSample(NamedTuple):
    """The labelled traces of one policy."""

    pairs: list[LabeledOutcome]
    strata: dict[str, Stratum]
    """The representative pairs, by the judge's status."""
    rate: PassRate
    verdict_count: float
    """The effective number of verdicts from which the strata's weights were estimated."""
    summary: PolicySummary | None
    notes: list[str]

    @property
    def policy_id(self) -> str:
        return self.pairs[0].outcome.policy_id

    @property
    def policy_label(self) -> str:
        return self.summary.label if self.summary else self.policy_id


def calibrate(store: Store, scope: Scope = EVERYTHING, labels: Mapping[str, Label] | None = None) -> Calibration:
    """Compare with `labels` by trace id, or else with all reviews, under the policy with most outcomes."""
    if not (sample := read_label_sample(store, scope, labels)):
        note = (
            "No trace has been reviewed yet." if labels is None else "No labelled trace has a verdict from the judge."
        )
        return Calibration(policy_id=scope.policy_id, unmatched_labels=len(labels or ()), notes=[note])
    calibration = _measure_judge(sample)
    calibration.unmatched_labels = len(labels) - len(sample.pairs) if labels else 0
    return calibration


def read_label_sample(store: Store, scope: Scope, labels: Mapping[str, Label] | None) -> LabelSample | None:
    """The arguments are those of `calibrate`. Return None if no trace has both a verdict and a label."""
    pairs_by_policy = defaultdict(list)
    for pair in (
        iterate_reviewed_outcomes(store, scope) if labels is None else iterate_labeled_outcomes(store, scope, labels)
    ):
        pairs_by_policy[pair.outcome.policy_id].append(pair)
    if not pairs_by_policy:
        return None
    pairs, *other_pairs = sorted(pairs_by_policy.values(), key=_rank_policy, reverse=True)
    policy_id = pairs[0].outcome.policy_id
    buckets = group_buckets(read_totals(store, scope.model_copy(update={"policy_id": None})), lambda b: b.policy_id)
    weights = {
        key: _read_status_weights(store, scope.model_copy(update={"policy_id": key}), buckets[key])
        for key in {policy_id, *(pair.origin.policy_id for pair in pairs)}
    }
    policy_scope = scope.model_copy(update={"policy_id": policy_id})
    summary = summarize_policies(store, policy_scope, buckets[policy_id]).get(policy_id)
    notes = [summary.note] if summary and summary.note else []
    if len(applications := {bucket.application for bucket in buckets[policy_id]}) > 1:
        notes.append(f"These statistics pool {len(applications)} applications; select one with --application.")
    notes += [
        f"{len(other):,} verdicts under the policy {other[0].outcome.policy_id} are left out." for other in other_pairs
    ]
    totals, strata = sum_buckets(buckets[policy_id]), stratify_labels(pairs, policy_id, weights)
    verdict_count = max(compute_pass_rate(totals, NO_CONTROL).judge.size, 1)  # the statuses' weights have no control
    return LabelSample(pairs, strata, compute_pass_rate(totals), verdict_count, summary, notes)


def measure_agreement(strata: list[Stratum], verdict_count: float) -> tuple[Estimate | None, float | None]:
    """Return the agreement and Cohen's kappa, over the labels whose `judge_status` is PASS or FAIL."""
    label_lists = [[label for label in labels if label.pair.is_decided] for _, labels in strata]
    decided = [Stratum(sum(label.weight for label in labels), labels) for labels in label_lists if labels]
    if not decided:
        return None, None
    return estimate_fraction(decided, lambda pair: pair.is_agreement, verdict_count), _compute_kappa(decided)


def _rank_policy(pairs: list[LabeledOutcome]) -> tuple[int, str]:
    return len(pairs), max(pair.outcome.evaluated_at for pair in pairs)


def _measure_judge(sample: LabelSample) -> Calibration:
    pairs, strata, rate = sample.pairs, sample.strata, sample.rate
    cells = Counter((pair.judge_status, pair.is_labeled_pass) for pair in pairs)
    result = Calibration(
        policy_id=sample.policy_id,
        policy_label=sample.policy_label,
        pairs=len(pairs),
        excluded_pairs=len(pairs) - sum(len(stratum.labels) for stratum in strata.values()),
        confusion={status: {"PASS": cells[status, True], "FAIL": cells[status, False]} for status in JUDGE_STATUSES},
        pass_rate=rate.compute_interval() if rate.judge.size else None,
    )
    if all(stratum.labels for status, stratum in strata.items() if status != "REVIEW"):
        result.agreement, result.kappa = measure_agreement(list(strata.values()), sample.verdict_count)
    missing_statuses = [status for status, stratum in strata.items() if not stratum.labels]
    if strata and not missing_statuses:
        weighted_labels = [label for stratum in strata.values() for label in stratum.labels]
        result.threshold = suggest_threshold(weighted_labels, pairs[0].outcome.pass_score)
        passing = estimate_fraction(list(strata.values()), lambda pair: pair.is_true_pass, sample.verdict_count)
        result.corrected_pass_rate = multiply_estimates(rate.gates.compute_interval(), passing)
    result.notes = _list_notes(result, missing_statuses) + sample.notes
    result.conclusion, result.next_step = _state_conclusion(result), _choose_next_step(result, missing_statuses)
    return result


def _read_status_weights(store: Store, scope: Scope, buckets: list[Bucket]) -> StatusWeights:
    totals = sum_buckets(buckets, before_review=True)
    reviewed = iterate_reviewed_outcomes(store, scope) if totals["irreversible_reviews"] > 0 else ()
    return get_status_weights(totals, (pair.outcome for pair in reviewed))


def _compute_kappa(strata: list[Stratum]) -> float | None:
    labels = [label for stratum in strata for label in stratum.labels]
    total_weight = sum(weight for _, weight in labels)
    observed = sum(weight for pair, weight in labels if pair.is_agreement) / total_weight
    judge_passes = sum(weight for pair, weight in labels if pair.judge_status == "PASS") / total_weight
    label_passes = sum(weight for pair, weight in labels if pair.is_labeled_pass) / total_weight
    expected = judge_passes * label_passes + (1 - judge_passes) * (1 - label_passes)
    return (observed - expected) / (1 - expected) if expected < 1 else None


def _list_notes(result: Calibration, missing_statuses: list[str]) -> list[str]:
    notes = []
    if not result.threshold:
        notes.append(f"A threshold is suggested once people have passed and failed {MIN_LABELS_PER_CLASS} traces each.")
    if missing_statuses:
        notes.append(f"To correct the pass rate, review at least one randomly chosen {missing_statuses[0]} trace.")
    if result.excluded_pairs:
        notes.append(
            f"Verdicts in the matrix only, because they are no random sample of a status: {result.excluded_pairs:,}."
        )
    return notes


def _state_conclusion(result: Calibration) -> str:
    corrected, reported = result.corrected_pass_rate, result.pass_rate
    if not (corrected and reported):
        return result.conclusion
    if corrected.low <= reported.value <= corrected.high:
        relation = "is consistent with that"
    else:
        gap = 100 * (reported.value - corrected.value)
        relation = f"is {abs(gap):.1f} points too {'high' if gap > 0 else 'low'}"
    return f"Reviewers would pass {format_percent(corrected)} of traces; the reported {reported.value:.1%} {relation}."


def _choose_next_step(result: Calibration, missing_statuses: list[str]) -> str:
    corrected, reported, threshold = result.corrected_pass_rate, result.pass_rate, result.threshold
    if missing_statuses:
        queue = "doubtful" if missing_statuses == ["REVIEW"] else "audit"
        return f"Review traces from the {queue} queue, or label a random sample of {' and '.join(missing_statuses)}."
    if not (corrected and reported):
        return "Run this again once the totals include these traces."
    if (width := corrected.high - corrected.low) > _TARGET_INTERVAL_WIDTH:
        label_count = result.pairs - result.excluded_pairs
        extra_count = max(round(label_count * ((width / _TARGET_INTERVAL_WIDTH) ** 2 - 1), -1), 10)
        return f"Review about {extra_count:,.0f} more traces from the audit queue, for an interval of ±5 points."
    if threshold and threshold.is_significant:
        return (
            f"Set judge.pass_score to {threshold.suggested:g}, and run "
            "`streamproc replay --since 7d --sample-rate live` with that policy; it reuses the stored scores."
        )
    if corrected.low <= reported.value <= corrected.high:
        return "Keep the policy, and calibrate again when the application or the judge changes."
    return "Quote the corrected rate. No other threshold is clearly better, so try another rubric or judge model."
