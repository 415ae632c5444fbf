"""Estimates from labels that were drawn by the judge's status: only fractions within a status are representative."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from math import hypot, sqrt
from typing import NamedTuple

from streamproc.core.contracts.records import Totals
from streamproc.insights.labels import JudgeOutcome, LabeledOutcome
from streamproc.insights.statistics.confidence_intervals import Z_95, Estimate, estimate_proportion

StatusWeights = Mapping[str, float]
"""The number of gate-passing traces that the judge's verdicts of each status represent."""


class WeightedLabel(NamedTuple):
    pair: LabeledOutcome
    weight: float


class Stratum(NamedTuple):
    weight: float
    labels: list[WeightedLabel]
    """Their weights sum to `weight`, unless there is none."""


def get_status_weights(totals: Totals, reviewed: Iterable[JudgeOutcome]) -> StatusWeights:
    """`totals` are those before review, except for version 1's reviews, which `reviewed` must include."""
    passed, unsure = totals["passed_weight"], totals["review_weight"]
    weights = {"PASS": passed, "FAIL": totals["judged_weight"] - passed - unsure, "REVIEW": unsure}
    for outcome in reviewed:
        weights[outcome.totalled_status] -= outcome.weight
        weights[outcome.status] += outcome.weight
    return {status: weight for status, weight in weights.items() if weight > 0.5}


def stratify_labels(
    pairs: list[LabeledOutcome], policy_id: str, weights_by_policy: Mapping[str, StatusWeights]
) -> dict[str, Stratum]:
    """Return the representative `pairs` by the judge's status under `policy_id`, weighted by how they were drawn."""
    pairs_by_origin = defaultdict(list)
    for pair in pairs:
        pairs_by_origin[pair.origin.policy_id].append(pair)
    labels = [
        label
        for origin_id, origin_pairs in pairs_by_origin.items()
        for label in _weight_by_origin(origin_pairs, weights_by_policy.get(origin_id, {}), origin_id == policy_id)
    ]
    return {
        status: build_stratum(weight, [label for label in labels if label.pair.outcome.status == status])
        for status, weight in weights_by_policy.get(policy_id, {}).items()
    }


def build_stratum(weight: float, labels: list[WeightedLabel]) -> Stratum:
    """Scale the weights of `labels` to sum to `weight`."""
    scale = weight / sum(label.weight for label in labels) if labels else 0
    return Stratum(weight, [WeightedLabel(label.pair, label.weight * scale) for label in labels])


def _weight_by_origin(pairs: list[LabeledOutcome], weights: StatusWeights, is_target: bool) -> list[WeightedLabel]:
    """Return the representative `pairs`, with weights that average 1."""
    labeled_weights = _sum_origin_weights(pairs)
    # If every trace of a status is labelled, it does not matter which ones a reviewer picked.
    complete_statuses = {status for status, weight in weights.items() if labeled_weights[status] > weight - 0.5}
    pairs = [
        pair
        for pair in pairs
        if pair.origin.status in weights and (pair.is_drawn or pair.origin.status in complete_statuses)
    ]
    drawn_weights = _sum_origin_weights(pairs)
    # A status of the target policy mixes the origin's statuses, so labels that lack one of those would bias it.
    if not is_target and not all(drawn_weights[status] for status in weights):
        return []
    total_weight = sum(weight for status, weight in weights.items() if drawn_weights[status])
    scales = {
        status: len(pairs) * weight / total_weight / drawn_weights[status]
        for status, weight in weights.items()
        if drawn_weights[status]
    }
    return [WeightedLabel(pair, pair.origin.weight * scales[pair.origin.status]) for pair in pairs]


def _sum_origin_weights(pairs: list[LabeledOutcome]) -> defaultdict[str, float]:
    weights = defaultdict[str, float](float)
    for pair in pairs:
        weights[pair.origin.status] += pair.origin.weight
    return weights


def estimate_fraction(
    strata: list[Stratum], predicate: Callable[[LabeledOutcome], bool], verdict_count: float
) -> Estimate:
    """Estimate the fraction of traces for which `predicate` holds. Every stratum must have a label.

    `verdict_count` is the effective number of verdicts from which the strata's weights were estimated.
    """
    total_weight = sum(stratum.weight for stratum in strata)
    parts = [(stratum.weight / total_weight, _estimate_stratum(stratum, predicate)) for stratum in strata]
    value = min(sum(fraction * part.value for fraction, part in parts), 1)
    mix_margin = Z_95 * sqrt(sum(fraction * (part.value - value) ** 2 for fraction, part in parts) / verdict_count)
    lower_margin = hypot(mix_margin, *(fraction * (part.value - part.low) for fraction, part in parts))
    upper_margin = hypot(mix_margin, *(fraction * (part.high - part.value) for fraction, part in parts))
    return Estimate(value=value, low=max(value - lower_margin, 0), high=min(value + upper_margin, 1))


def estimate_mean_difference(
    strata: list[Stratum], get_difference: Callable[[LabeledOutcome], float], verdict_count: float
) -> Estimate:
    """Estimate the mean of a paired difference in [-1, 1]. The other arguments are those of `estimate_fraction`.

    As in Bonett and Price's interval, each stratum gets one group of +1 and one of -1, which keep the interval valid
    when few labels differ.
    """
    total_weight = sum(stratum.weight for stratum in strata)
    group_residuals, parts, centre, variance = defaultdict[str, float](float), [], 0.0, 0.0
    for weight, labels in strata:
        fraction, group_count = weight / total_weight, len({pair.outcome.group for pair, _ in labels})
        mean = sum(label_weight * get_difference(pair) for pair, label_weight in labels) / weight
        shrinkage = group_count / (group_count + 2)
        for pair, label_weight in labels:
            residual = get_difference(pair) - mean * shrinkage
            group_residuals[pair.outcome.group] += residual * shrinkage * label_weight / total_weight
        variance += 2 * (1 + (mean * shrinkage) ** 2) * (fraction / (group_count + 2)) ** 2
        centre += fraction * mean * shrinkage
        parts.append((fraction, mean))
    value = sum(fraction * mean for fraction, mean in parts)
    variance += sum(residual**2 for residual in group_residuals.values())
    variance += sum(fraction * (mean - value) ** 2 for fraction, mean in parts) / verdict_count
    margin = Z_95 * sqrt(variance)
    return Estimate(value=value, low=min(max(centre - margin, -1), value), high=max(min(centre + margin, 1), value))


def _estimate_stratum(stratum: Stratum, predicate: Callable[[LabeledOutcome], bool]) -> Estimate:
    group_weights, matching_weights = defaultdict[str, float](float), defaultdict[str, float](float)
    for pair, weight in stratum.labels:
        group_weights[pair.outcome.group] += weight
        matching_weights[pair.outcome.group] += weight * predicate(pair)
    groups = [(weight, matching_weights[group]) for group, weight in group_weights.items()]
    squares = sum(w * w for w, _ in groups), sum(w * m for w, m in groups), sum(m * m for _, m in groups)
    total_weight, matching_weight = sum(group_weights.values()), sum(matching_weights.values())
    return estimate_proportion(len(stratum.labels), total_weight, matching_weight, squares).compute_interval()
