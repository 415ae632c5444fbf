"""Fits a risk model with scikit-learn."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from streamproc.risk.example import Example
from streamproc.risk.features import BUCKET_COUNT, FIRST_MODEL_BUCKET
from streamproc.risk.inputs import TextSource
from streamproc.risk.model import RiskModel

MIN_CLUSTERS_PER_BUCKET = 5
"""A rarer bucket gets no weight, so the model holds nothing of the words that only one conversation has."""

_TUNING_FOLD_COUNT = 3
_INVERSE_PENALTIES = (0.01, 0.05, 0.25)
_MODEL_SCALE = 4
_TERM_SCALES = (0.2, 0.5, 1.2)  # against measures of unit variance; a lower scale is a stronger penalty
_INTERCEPT_SCALE = 10  # liblinear penalizes the intercept, by the inverse of this
_MIN_PROBABILITY = 0.001
_WEIGHT_DIGITS = 5


def split_by_cluster(examples: Sequence[Example], fold_count: int) -> Iterator[tuple[Any, Any]]:
    """Yield the training and the test indexes of each fold. No cluster is in both."""
    clusters = [example.cluster for example in examples]
    yield from GroupKFold(fold_count).split(clusters, groups=clusters)


def fit_model(examples: Sequence[Example], source: TextSource) -> RiskModel:
    """Choose the penalties by cross-validation within `examples`, which must have at least 3 clusters."""
    labels = np.array([example.is_failure for example in examples])
    weights = np.array([example.weight for example in examples], dtype=float)
    weights /= weights.mean()
    measures = np.array([example.features.measures for example in examples])
    scaler = StandardScaler().fit(measures, sample_weight=weights)
    scaled_measures, buckets = sparse.csr_matrix(scaler.transform(measures)), _build_bucket_matrix(examples)
    matrices = {
        scale: sparse.hstack([scaled_measures, buckets @ sparse.diags(_build_bucket_scales(scale))], format="csr")
        for scale in _TERM_SCALES
    }
    folds = list(split_by_cluster(examples, _TUNING_FOLD_COUNT))

    def compute_loss(hyperparameters: tuple[float, float]) -> float:
        matrix, loss = matrices[hyperparameters[0]], 0.0
        for train, test in folds:
            coefficients, intercept = _fit_regression(matrix[train], labels[train], weights[train], hyperparameters[1])
            likelihoods = expit((matrix[test] @ coefficients + intercept) * np.where(labels[test], 1, -1))
            loss -= weights[test] @ np.log(np.maximum(likelihoods, _MIN_PROBABILITY))
        return loss

    scale, inverse_penalty = min(product(_TERM_SCALES, _INVERSE_PENALTIES), key=compute_loss)
    coefficients, intercept = _fit_regression(matrices[scale], labels, weights, inverse_penalty)
    measure_weights = coefficients[:-BUCKET_COUNT] / scaler.scale_
    return RiskModel(
        source=source,
        intercept=intercept - measure_weights @ scaler.mean_,
        measure_weights=measure_weights.tolist(),
        bucket_weights=(coefficients[-BUCKET_COUNT:] * _build_bucket_scales(scale)).round(_WEIGHT_DIGITS).tolist(),
    )


def _fit_regression(matrix: Any, labels: Any, weights: Any, inverse_penalty: float) -> tuple[Any, float]:
    if labels.all() or not labels.any():  # all failures can be in the clusters that a fold holds out
        return np.zeros(matrix.shape[1]), float(np.log(_MIN_PROBABILITY)) * (-1 if labels.any() else 1)
    regression = LogisticRegression(C=inverse_penalty, solver="liblinear", intercept_scaling=_INTERCEPT_SCALE)
    regression.fit(matrix, labels, weights)
    return regression.coef_[0], float(regression.intercept_[0])


def _build_bucket_scales(term_scale: float) -> Any:
    return np.where(np.arange(BUCKET_COUNT) < FIRST_MODEL_BUCKET, term_scale, _MODEL_SCALE)


def _build_bucket_matrix(examples: Sequence[Example]) -> Any:
    columns = np.concatenate([example.features.buckets for example in examples])
    rows = np.repeat(np.arange(len(examples)), [len(example.features.buckets) for example in examples])
    _, clusters = np.unique([example.cluster for example in examples], return_inverse=True)
    cluster_counts = np.bincount(np.unique(clusters[rows] * BUCKET_COUNT + columns) % BUCKET_COUNT)
    is_common = cluster_counts[columns] >= MIN_CLUSTERS_PER_BUCKET
    entries = np.ones(is_common.sum()), (rows[is_common], columns[is_common])
    return sparse.csr_matrix(entries, shape=(len(examples), BUCKET_COUNT))
