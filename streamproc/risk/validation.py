"""Measures, on held-out verdicts, what a risk model gains over uniform sampling."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from streamproc.core.active_sampling import compute_rate_multipliers
from streamproc.risk.example import Example
from streamproc.risk.fitting import fit_model, split_by_cluster
from streamproc.risk.inputs import TextSource
from streamproc.risk.results import HeldOutCheck

_FOLD_COUNT = 4
_LATER_FRACTION = 0.25
_MIN_EARLIER_FRACTION = 0.25
_MIN_EARLIER_CLUSTERS = 10
_QUANTILE_COUNT = 512
_ONE_SIDED_Z = 1.645


def check_other_groups(examples: Sequence[Example], source: TextSource) -> HeldOutCheck:
    """Score each example with a model that saw nothing of its run group or session."""
    scores = [0.0] * len(examples)
    for train_indexes, test_indexes in split_by_cluster(examples, _FOLD_COUNT):
        model = fit_model([examples[index] for index in train_indexes], source)
        for index in test_indexes:
            scores[index] = model.score_features(examples[index].features)
    return measure_gain(examples, scores)


def check_later_traces(examples: Sequence[Example], source: TextSource) -> HeldOutCheck | None:
    """Score the latest quarter with a model of the earlier examples. Return None if too few are earlier."""
    times_us = sorted(example.timestamp_us for example in examples)
    cutoff_us = times_us[int(len(examples) * (1 - _LATER_FRACTION))]
    earlier = [example for example in examples if example.timestamp_us < cutoff_us]
    cluster_count = len({example.cluster for example in earlier})
    if len(earlier) < _MIN_EARLIER_FRACTION * len(examples) or cluster_count < _MIN_EARLIER_CLUSTERS:
        return None
    model, later = fit_model(earlier, source), [example for example in examples if example.timestamp_us >= cutoff_us]
    return measure_gain(later, [model.score_features(example.features) for example in later])


def measure_gain(examples: Sequence[Example], risk_scores: Sequence[float]) -> HeldOutCheck:
    """Compare the variance of a uniform sample's mean with that of active sampling and a control variate."""
    labels = np.array([example.is_failure for example in examples], dtype=float)
    if labels.all() or not labels.any():
        return HeldOutCheck(verdict_count=len(examples), auroc=None, gain=1, is_significant=False)
    weights = np.array([example.weight for example in examples], dtype=float)
    weights /= weights.sum()
    scores = np.array(risk_scores)
    # The sampler adapts to the scores of all traffic, which these quantiles stand for.
    quantiles = np.quantile(scores, np.linspace(0, 1, _QUANTILE_COUNT), weights=weights, method="inverted_cdf")
    rates = np.interp(scores, quantiles, compute_rate_multipliers(quantiles.tolist()))
    deviations, score_deviations = labels - weights @ labels, scores - weights @ scores
    covariance, variance = (weights / rates * score_deviations) @ np.array([deviations, score_deviations]).T
    coefficient = np.clip(covariance / variance, 0, 1) if variance > 0 else 0
    uniform_terms = weights * deviations**2
    active_terms = weights * (deviations - coefficient * score_deviations) ** 2 / rates
    savings = uniform_terms - active_terms
    _, clusters = np.unique([example.cluster for example in examples], return_inverse=True)
    standard_error = np.linalg.norm(np.bincount(clusters, savings - weights * savings.sum()))
    return HeldOutCheck(
        verdict_count=len(examples),
        auroc=round(roc_auc_score(labels, scores, sample_weight=weights), 3),
        gain=round(uniform_terms.sum() / active_terms.sum(), 2),
        is_significant=bool(savings.sum() > _ONE_SIDED_Z * standard_error),
    )
