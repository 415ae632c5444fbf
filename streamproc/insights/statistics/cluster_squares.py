"""The sums of squares over clusters in a set of buckets. `core.aggregation.cluster_variance` has the notation.

Where the exact products do not apply, the squares are estimated by the method of random groups: clusters are hashed
into bins, and the variance between the bins' totals is an unbiased estimate of the sum of the clusters' squares.
"""

from collections.abc import Sequence
from math import sqrt
from operator import mul, sub

from streamproc.core.aggregation.cluster_variance import BIN_NAMES, PRODUCTS
from streamproc.core.contracts.records import Totals

_BIN_COUNT = len(BIN_NAMES)
# (t / z)² at 95% for 63 degrees of freedom, which allows for the error of the estimated variance.
_VARIANCE_INFLATION = 1.04

_Squares = dict[str, float]


def compute_cluster_squares(
    totals: Totals, by_model: Sequence[Totals], *, is_all_time: bool, before_review: bool
) -> dict[str, float]:
    """Return the `group_` products of `totals`, the sum of `by_model`, over run groups and sessions.

    With totals from version 1, which have no bins, it also returns the upper bounds `most_nn` and `most_ww`.
    """
    exact = {name: totals[f"group_{name}"] + totals[f"cross_{name}"] * (len(by_model) > 1) for name in PRODUCTS}
    has_sessions = totals["session_traces"] > 0
    binned_count = sum(totals.get(names[0], 0) for names in BIN_NAMES)
    version_1_count = totals["traces"] - totals["unclustered_traces"] - binned_count
    if version_1_count < 1 and is_all_time and not (has_sessions or before_review):
        return _prefix_names(exact)
    review_delta = totals["trace_wo"] * before_review
    has_pairs = binned_count > 0 and (has_sessions or exact["nn"] != totals["traces"])
    pairs = _estimate_pair_products(totals, before_review) if has_pairs else dict.fromkeys(PRODUCTS, 0.0)
    single_runs = _build_single_run_squares(
        totals["traces"], totals["gate_passed"], totals["trace_ww"], totals["trace_wp"] + review_delta
    )
    estimated = {name: single_runs[name] + pairs[name] for name in PRODUCTS}
    if version_1_count < 1:
        return _prefix_names(estimated)
    squares = {name: exact[name] + pairs[name] * has_sessions + review_delta * name.endswith("p") for name in PRODUCTS}
    root_nn, root_ww = map(sum, zip(*map(_compute_version_1_root_bounds, by_model), strict=True))
    if root_nn**2 < version_1_count - 0.5:  # some of these traces were totalled after the upgrade, without a bound
        return _prefix_names(squares)
    return _prefix_names(squares) | {
        "most_nn": (root_nn + sqrt(max(estimated["nn"] - version_1_count, 0))) ** 2,
        "most_ww": (root_ww + sqrt(max(estimated["ww"], 0))) ** 2,
    }


def _estimate_pair_products(totals: Totals, before_review: bool) -> _Squares:
    """Estimate the products of distinct runs of one cluster."""
    n, f, w, p, o = ([totals.get(name, 0) for name in column] for column in zip(*BIN_NAMES, strict=True))
    if before_review:
        p = [passed + delta for passed, delta in zip(p, o, strict=True)]
    g = list(map(sub, n, f))
    single_runs = _build_single_run_squares(
        sum(n), sum(g), totals["binned_ww"], totals["binned_wp"] + totals["binned_wo"] * before_review
    )
    deviations = dict(zip("ngwp", map(_subtract_mean, (n, g, w, p)), strict=True))
    scale = _VARIANCE_INFLATION * _BIN_COUNT / (_BIN_COUNT - 1)
    return {
        name: scale * sum(map(mul, deviations[name[0]], deviations[name[1]])) - single_runs[name] for name in PRODUCTS
    }


def _subtract_mean(values: list[float]) -> list[float]:
    mean = sum(values) / len(values)
    return [value - mean for value in values]


def _build_single_run_squares(count: float, gate_passed: float, ww: float, wp: float) -> _Squares:
    return dict(zip(PRODUCTS, (count, gate_passed, gate_passed, ww, wp, wp), strict=True))


def _compute_version_1_root_bounds(model: Totals) -> tuple[float, float]:
    nn, ww = sqrt(max(model["group_nn"], 0)), sqrt(max(model["group_ww"], 0))
    root_nn = min(model["root_hour_nn"], nn)
    # Lowering a weight in a group's earlier hour subtracted too much from `hour_ww`. The counts give a lower bound.
    return root_nn, max(min(model["root_hour_ww"], ww), ww * root_nn / nn if nn else 0)


def _prefix_names(squares: _Squares) -> dict[str, float]:
    return {f"group_{name}": value for name, value in squares.items()}
