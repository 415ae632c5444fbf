"""Computes a verdict from a judge's samples. Every sample is valid: a failed call never becomes a score."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamproc.common.pass_rules import ScoredPart, find_failed_parts, has_too_few_passing
from streamproc.core.contracts.records import Status
from streamproc.policy.models import JudgeOptions
from streamproc.policy.rubric import Category, Rubric

TOLERANCE = 1e-9
"""Absorbs floating-point error: the mean of three scores of 0.7 is slightly below 0.7."""

_MAX_SAMPLE_DIFFERENCE = 0.1
_MIN_THRESHOLD_MARGIN = 0.1
_WORST_FIRST: tuple[Status, ...] = ("FAIL", "REVIEW", "PASS")


class JudgeFinding(NamedTuple):
    """A defect that the judge found in a document."""

    criterion: str
    problem: str
    fix: str
    code: str


class Sample(NamedTuple):
    scores: dict[str, float]
    """By criterion key. One that does not apply is absent."""
    reasoning: str
    confidence: float | None = None
    unsure: bool = False
    refusal: bool = False
    """The response under judgement declined to answer."""
    findings: tuple[JudgeFinding, ...] = ()


class ScoreStatistics(NamedTuple):
    mean: float
    stddev: float
    sample_count: int


class Verdict(NamedTuple):
    status: Status
    reasons: list[str]


NOT_APPLICABLE = Verdict("UNJUDGED", ["no_applicable_criterion"])


def get_min_sample_count(requested_count: int) -> int:
    return min(requested_count, 2)


def compute_score_statistics(rubric: Rubric, samples: Sequence[Sample]) -> dict[str, ScoreStatistics]:
    """Return the statistics of each criterion and category that has a score."""
    statistics_by_key = {}
    for category in rubric.categories:
        scores_by_key = {c.key: [s.scores[c.key] for s in samples if c.key in s.scores] for c in category.criteria}
        if category.id not in scores_by_key:
            category_scores = (_compute_category_score(category, sample.scores) for sample in samples)
            scores_by_key[category.id] = [score for score in category_scores if score is not None]
        for key, scores in scores_by_key.items():
            if scores:
                mean = math.fsum(scores) / len(scores)
                statistics_by_key[key] = ScoreStatistics(
                    mean, math.dist(scores, [mean] * len(scores)) / len(scores) ** 0.5, len(scores)
                )
    return statistics_by_key


def compute_mean_confidence(samples: Sequence[Sample]) -> float | None:
    return _compute_weighted_mean((sample.confidence, 1) for sample in samples if sample.confidence is not None)


def decide_verdict(rubric: Rubric, options: JudgeOptions, samples: Sequence[Sample], min_sample_count: int) -> Verdict:
    """Return one model's verdict. A low score from fewer than `min_sample_count` samples goes to REVIEW."""
    statistics_by_key = compute_score_statistics(rubric, samples)
    if not statistics_by_key:
        return NOT_APPLICABLE
    review_reasons = [
        f"high_variance:{key}" for key, s in statistics_by_key.items() if s.stddev > options.max_stddev + TOLERANCE
    ]
    # Samples that differ on whether a criterion applies must not leave a single low score to decide.
    has_too_few_samples = any(
        s.sample_count < min_sample_count and s.mean < options.pass_score - TOLERANCE
        for s in statistics_by_key.values()
    )
    if has_too_few_samples or any(sample.unsure for sample in samples):
        review_reasons.append("judge_unsure")
    confidence = compute_mean_confidence(samples)
    if confidence is not None and confidence < options.min_confidence - TOLERANCE:
        review_reasons.append("low_confidence")
    if review_reasons:
        return Verdict("REVIEW", review_reasons)
    if failures := _find_failures(
        rubric, options.pass_score, {key: statistics.mean for key, statistics in statistics_by_key.items()}
    ):
        return Verdict("FAIL", failures)
    if human_review_reasons := [
        f"needs_person:{category.id}" for category in rubric.categories if category.needs_reviewer
    ]:
        return Verdict("REVIEW", human_review_reasons)
    return Verdict("PASS", [])


def can_stop_early(rubric: Rubric, options: JudgeOptions, samples: Sequence[Sample]) -> bool:
    """Return whether two samples are close to each other and far from every threshold."""
    if len(samples) != 2 or samples[0].scores.keys() != samples[1].scores.keys():
        return False
    statistics_by_key = compute_score_statistics(rubric, samples)
    if any(2 * statistics.stddev > _MAX_SAMPLE_DIFFERENCE + TOLERANCE for statistics in statistics_by_key.values()):
        return False
    margins = [statistics.mean - options.pass_score for statistics in statistics_by_key.values()]
    overall = compute_overall_score(rubric, {key: statistics.mean for key, statistics in statistics_by_key.items()})
    if rubric.min_overall is not None and overall is not None:
        margins.append(overall - rubric.min_overall)
    is_clear_of_thresholds = all(abs(margin) >= _MIN_THRESHOLD_MARGIN - TOLERANCE for margin in margins)
    return is_clear_of_thresholds and decide_verdict(rubric, options, samples, 2).status != "REVIEW"


def compute_overall_score(rubric: Rubric, means: dict[str, float]) -> float | None:
    return _compute_weighted_mean((means[c.id], c.weight) for c in rubric.categories if c.id in means)


def combine_verdicts(verdicts: Sequence[Verdict], options: JudgeOptions) -> Verdict:
    """Return a panel's verdict. A model without a verdict stays in the denominator, so an outage makes no majority."""
    applicable_verdicts = [verdict for verdict in verdicts if verdict != NOT_APPLICABLE] or verdicts
    votes: Counter[Status] = Counter(verdict.status for verdict in applicable_verdicts if verdict.status != "UNJUDGED")
    most_common_status, count = votes.most_common(1)[0] if votes else ("UNJUDGED", len(applicable_verdicts))
    has_agreement = count / len(applicable_verdicts) >= options.min_agreement - TOLERANCE
    if not has_agreement or (options.aggregation == "majority" and 2 * count <= len(applicable_verdicts)):
        if len(votes) > 1:
            return Verdict("REVIEW", ["panel_disagreement"])
        status: Status = "UNJUDGED"
    elif options.aggregation == "majority" or not votes:
        status = most_common_status
    else:
        status = (min if options.aggregation == "conservative" else max)(votes, key=_WORST_FIRST.index)
    return Verdict(status, list(dict.fromkeys(r for v in applicable_verdicts if v.status == status for r in v.reasons)))


def _find_failures(rubric: Rubric, pass_score: float, means: dict[str, float]) -> list[str]:
    bands = {key: "fail" if mean < pass_score - TOLERANCE else "pass" for key, mean in means.items()}
    parts = []
    for category in rubric.categories:
        parts.append(ScoredPart(category.id, bands.get(category.id), is_required=category.must_pass))
        parts += [ScoredPart(part.key, bands.get(part.key), is_blocking=part.blocking) for part in category.criteria]
    # A part without a score does not apply to this trace, so it neither fails nor counts towards the minimum.
    failures = [f"below_threshold:{part.name}" for part in find_failed_parts([part for part in parts if part.band])]
    category_bands = [bands[category.id] for category in rubric.categories if category.id in bands]
    if has_too_few_passing(category_bands, min(rubric.min_passing, len(category_bands))):
        failures.append("too_few_categories_pass")
    if rubric.min_overall is not None and (compute_overall_score(rubric, means) or 0) < rubric.min_overall - TOLERANCE:
        failures.append("below_overall_threshold")
    return failures


def _compute_category_score(category: Category, scores: dict[str, float]) -> float | None:
    return _compute_weighted_mean((scores[c.key], c.weight) for c in category.criteria if c.key in scores)


def _compute_weighted_mean(pairs: Iterable[tuple[float, float]]) -> float | None:
    total = weights = 0.0
    for score, weight in pairs:
        total += score * weight
        weights += weight
    return total / weights if weights else None
