"""Chooses which of the baseline's cells each of the candidate's is compared with."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from streamproc.insights.comparison.results import Method
from streamproc.insights.statistics.standardization import Cell, GetStratum, Weights, count_runs, match_strata

_PERIOD_SLICES: dict[Method, slice] = {"same_hours": slice(13), "same_hours_of_day": slice(11, 13), "pooled": slice(0)}
_MIN_SHARED_HOURS_SHARE = 0.5
_MIN_SHARED_VARIANTS_SHARE = 0.1
# Stragglers after a cut-over are no baseline: a stratum needs this many runs, or this fraction of the candidate's.
_MIN_REFERENCE_RUNS = 30
_MIN_REFERENCE_RATIO = 0.05
_MIN_RELATIVE_WEIGHT = 0.5


class Matching(NamedTuple):
    method: Method
    is_by_variant: bool
    baseline: Weights
    candidate: Weights


def match_cells(baseline: list[Cell], candidate: list[Cell]) -> Matching:
    method: Method = "pooled"
    if _compute_shared_share(baseline, candidate, _build_key("same_hours", False)) >= _MIN_SHARED_HOURS_SHARE:
        method = "same_hours"
    elif _compute_shared_share(baseline, candidate, _build_key("same_hours_of_day", False)) > 0:
        method = "same_hours_of_day"
    is_by_variant = _compute_shared_share(baseline, candidate, _build_key(method, True)) >= _MIN_SHARED_VARIANTS_SHARE
    return Matching(method, is_by_variant, *match_strata(baseline, candidate, _build_key(method, is_by_variant)))


def compute_omitted_share(candidate: list[Cell], weights: Weights) -> float:
    """Return the share of the candidate's runs that `weights` omit, or give under half of the mean weight."""
    runs = sum(cell.runs for cell in candidate)
    min_weight = _MIN_RELATIVE_WEIGHT * sum(weight * cell.runs for cell, weight in weights.items()) / runs
    return sum(cell.runs for cell in candidate if weights.get(cell, 0) < min_weight) / runs


def match_all_traffic(baseline: list[Cell], candidate: list[Cell]) -> Weights:
    """Weight the baseline to the candidate's whole traffic: each cell takes the closest stratum with enough runs."""
    weights: defaultdict[Cell, float] = defaultdict(float)
    keys = [_build_key(method, is_by_variant) for is_by_variant in (True, False) for method in _PERIOD_SLICES]
    for get_stratum in keys:
        before, after = count_runs(baseline, get_stratum), count_runs(candidate, get_stratum)
        matched = {
            stratum for stratum in after if get_stratum is keys[-1] or _is_shared(before[stratum], after[stratum])
        }
        for cell in baseline:
            if cell.runs > 0 and (stratum := get_stratum(cell)) in matched:
                weights[cell] += after[stratum] / before[stratum]
        candidate = [cell for cell in candidate if get_stratum(cell) not in matched]
    return weights


def _build_key(method: Method, is_by_variant: bool) -> GetStratum:
    period = _PERIOD_SLICES[method]

    def get_stratum(cell: Cell) -> Hashable:
        return cell.hour[period], is_by_variant and cell.variant

    return get_stratum


def _is_shared(baseline_runs: float, candidate_runs: float) -> bool:
    return baseline_runs > 0 and baseline_runs >= min(_MIN_REFERENCE_RUNS, _MIN_REFERENCE_RATIO * candidate_runs)


def _compute_shared_share(baseline: list[Cell], candidate: list[Cell], get_stratum: GetStratum) -> float:
    before, after = count_runs(baseline, get_stratum), count_runs(candidate, get_stratum)
    return sum(runs for stratum, runs in after.items() if _is_shared(before[stratum], runs)) / sum(after.values())
