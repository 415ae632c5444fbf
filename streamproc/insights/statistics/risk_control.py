"""The prediction-powered estimate: risk scores as a control variate for the pass rate of judged traces.

With d a trace's score minus the mean score (0 without a score), the weighted sample should have the same sum of d as
all traces. The rate is corrected by the gap between the two, times the slope of the verdicts on d. The gap's expected
value is 0 for any scores, so they affect only the variance. `core.aggregation.risk_sums` defines the sums.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import covariance
from typing import NamedTuple

from streamproc.core.aggregation.cluster_variance import BIN_NAMES
from streamproc.core.aggregation.risk_sums import CLUSTERED, GAP_BIN_NAMES, UNCLUSTERED
from streamproc.core.contracts.records import Totals

_MIN_VERDICTS = 30
_MAX_SLOPE = 1
_MIN_RESIDUAL_FRACTION = 0.2
_FAMILIES = (UNCLUSTERED, CLUSTERED)
_LINEAR_NAMES = (
    *("judged_weight", "passed_weight", "prereview_weight:PASS"),
    *(f"{prefix}{name}{power}" for prefix in _FAMILIES for name in ("all", "gap") for power in (0, 1)),
)
_QUADRATIC_NAMES = (
    *("trace_ww", "trace_wp", "trace_wo", "binned_ww", "binned_wp", "binned_wo"),
    *(
        f"{prefix}{name}{power}"
        for prefix in _FAMILIES
        for name in ("sampled", "judged", "passed", "prereview")
        for power in (0, 1, 2)
    ),
)
_BIN_NAMES = [(*names[2:], *gap_names) for names, gap_names in zip(BIN_NAMES, GAP_BIN_NAMES, strict=True)]
_ALL_BIN_NAMES = [name for names in _BIN_NAMES for name in names]

_Parts = list[tuple[Mapping[str, float], float]]


class RiskControl(NamedTuple):
    shift: float = 0
    """Added to the weighted pass rate of the judged traces."""
    residual_fraction: float = 1
    """The fraction of that rate's variance that remains."""
    allocation_gain: float = 1
    """The factor by which the scores predict a lower variance than the weights alone suggest."""


NO_CONTROL = RiskControl()
_CONTROL_NAMES = [f"control:{name}" for name in RiskControl._fields]


class _Moments(NamedTuple):
    """Sums of squares and products of the weighted rate's residuals and the gap's terms."""

    residual_squares: float
    products: float
    gap_squares: float


def add_risk_control(totals: Totals, before_review: bool) -> None:
    """Store the control of `totals` in them. They must have their cluster squares, and their stored statuses."""
    control = fit_risk_control([(totals, 1)], is_clustered=has_clusters(totals), before_review=before_review)
    if control != NO_CONTROL:
        totals.update(zip(_CONTROL_NAMES, control, strict=True))


def get_risk_control(totals: Totals) -> RiskControl:
    return RiskControl(*map(totals.get, _CONTROL_NAMES, NO_CONTROL))


def has_clusters(totals: Totals) -> bool:
    """Return whether a run group or session has several of these traces."""
    return totals["session_traces"] > 0 or abs(totals["group_nn"] - totals["traces"]) > 0.5


def fit_risk_control(
    weighted_totals: Iterable[tuple[Mapping[str, float], float]], *, is_clustered: bool, before_review: bool
) -> RiskControl:
    """Fit the control of the sum of stored totals, each multiplied by its factor."""
    parts = list(weighted_totals)
    verdict_count = sum(totals.get(prefix + "verdicts", 0) for totals, _ in parts for prefix in _FAMILIES)
    if verdict_count < _MIN_VERDICTS:
        return NO_CONTROL
    linear, quadratic = _sum_parts(parts, _LINEAR_NAMES, 1), _sum_parts(parts, _QUADRATIC_NAMES, 2)
    weight, scored_count = linear["judged_weight"], _sum_families(linear, "all0")
    if min(weight, scored_count) <= 0:
        return NO_CONTROL
    rate = (linear["passed_weight"] + linear["prereview_weight:PASS"] * before_review) / weight
    mean_score = _sum_families(linear, "all1") / scored_count
    unclustered, clustered = (_compute_moments(quadratic, name, rate, mean_score, before_review) for name in _FAMILIES)
    moments = _add_moments(unclustered, clustered)
    if moments.gap_squares <= 1e-9 * quadratic["trace_ww"]:  # equal scores
        return NO_CONTROL
    # Single runs give a steadier slope than the bins, and leave the bins' estimate of the variance unbiased.
    slope = min(max(moments.products / moments.gap_squares, 0), _MAX_SLOPE)
    if is_clustered:
        bin_sums = _sum_parts(parts, _ALL_BIN_NAMES, 1)
        moments = _add_moments(unclustered, _estimate_cluster_moments(bin_sums, rate, mean_score, before_review))
    residual_fraction = 1.0
    if slope and moments.residual_squares > 0:
        reduction = slope * (2 * moments.products - slope * moments.gap_squares) / moments.residual_squares
        # Fitting the slope both adds variance and hides as much.
        residual_fraction = max(1 - reduction, _MIN_RESIDUAL_FRACTION) * (1 + 2 / verdict_count)
    gap = _sum_families(linear, "gap1") - mean_score * _sum_families(linear, "gap0")
    return RiskControl(-slope * gap / weight, residual_fraction, _predict_allocation_gain(quadratic, mean_score))


def _sum_parts(parts: _Parts, names: Iterable[str], power: int) -> Totals:
    names, sums = frozenset(names), defaultdict[str, float](float)
    for totals, factor in parts:
        for name in names.intersection(totals):
            sums[name] += factor**power * totals[name]
    return sums


def _sum_families(sums: Totals, name: str) -> float:
    return sums[UNCLUSTERED + name] + sums[CLUSTERED + name]


def _add_moments(first: _Moments, second: _Moments) -> _Moments:
    return _Moments(*map(sum, zip(first, second, strict=True)))


def _compute_moments(sums: Totals, prefix: str, rate: float, mean_score: float, before_review: bool) -> _Moments:
    """Treat each trace of the family `prefix` as independent."""

    def sum_centred(name: str) -> float:
        return sums[f"{prefix}{name}1"] - mean_score * sums[f"{prefix}{name}0"]

    ww, wp, wo = (
        sums[f"binned_{name}"] if prefix == CLUSTERED else sums[f"trace_{name}"] - sums[f"binned_{name}"]
        for name in ("ww", "wp", "wo")
    )
    return _Moments(
        (wp + wo * before_review) * (1 - 2 * rate) + rate * rate * ww,
        rate * sum_centred("judged") - sum_centred("passed") - sum_centred("prereview") * before_review,
        sums[prefix + "sampled2"] - mean_score * (sums[prefix + "sampled1"] + sum_centred("sampled")),
    )


def _estimate_cluster_moments(sums: Totals, rate: float, mean_score: float, before_review: bool) -> _Moments:
    """The method of random groups, as in `cluster_squares`."""
    residuals = [sums[p] + sums[o] * before_review - rate * sums[w] for w, p, o, _, _ in _BIN_NAMES]
    gaps = [sums[score] - mean_score * sums[count] for *_, count, score in _BIN_NAMES]
    estimates = covariance(residuals, residuals), covariance(residuals, gaps), covariance(gaps, gaps)
    return _Moments(*(len(_BIN_NAMES) * estimate for estimate in estimates))


def _predict_allocation_gain(squares: Totals, mean_score: float) -> float:
    """Large weights cost less than Kish's formula assumes if they fall on traces with a predictable verdict."""
    excess = _sum_families(squares, "judged1") - mean_score * _sum_families(squares, "judged0")
    uniform = mean_score * (1 - mean_score) * squares["trace_ww"]
    predicted = uniform + (1 - 2 * mean_score) * excess
    return max(uniform / predicted, 1) if predicted > 0 else 1
