"""Reads each version's live traffic as cells of one hour and one model."""

from collections import defaultdict
from typing import NamedTuple

from streamproc.insights.comparison.results import ComparisonOptions
from streamproc.insights.scope import Scope, group_buckets, read_hourly_totals
from streamproc.insights.statistics.standardization import Cell, build_cell
from streamproc.insights.statistics.summary_statistics import CRASHED
from streamproc.store import Bucket, Store

_MAX_EARLIER_DAYS = 30
UNKNOWN_VERSION = "unknown"


class LiveCells(NamedTuple):
    baseline: list[Cell]
    candidate: list[Cell]
    unattributed: list[Cell]
    """Crashed and lost runs that name no version in use, so that they can belong to either side."""


def read_cells(store: Store, scope: Scope, options: ComparisonOptions, sides: list[list[Bucket]]) -> LiveCells:
    """Read the days of the candidate's buckets in `sides`, and the last 30 other days of the baseline's."""
    baseline_days, candidate_days = ({bucket.period[:10] for bucket in side} for side in sides)
    days = candidate_days.union(sorted(baseline_days - candidate_days)[-_MAX_EARLIER_DAYS:])
    # A failed call often names another model, so the model filter applies after failed runs are spread.
    buckets = read_hourly_totals(store, scope.model_copy(update={"model_version": None}), sorted(days))
    by_version = group_buckets(buckets, options.get_version)
    baseline, candidate = (
        _build_cells(by_version.pop(version, []), options) for version in (options.baseline, options.candidate)
    )
    baseline, candidate = _spread_failed_runs(baseline, candidate), _spread_failed_runs(candidate, baseline)
    if scope.model_version is not None:
        baseline, candidate = (
            [cell for cell in cells if cell.variant == scope.model_version] for cells in (baseline, candidate)
        )
    unattributed = [
        cell
        for version, group in by_version.items()
        if (options.by == "model" or version == UNKNOWN_VERSION) and not any(map(_has_completed_runs, group))
        for cell in _build_cells(group, options)
    ]
    return LiveCells(baseline, candidate, unattributed)


def _has_completed_runs(bucket: Bucket) -> bool:
    return bucket.totals.get("traces", 0) + bucket.totals.get("waiting", 0) > bucket.totals.get(CRASHED, 0)


def _build_cells(buckets: list[Bucket], options: ComparisonOptions) -> list[Cell]:
    groups = group_buckets(buckets, lambda bucket: (bucket.period, options.get_variant(bucket)))
    return [build_cell(hour, variant, group) for (hour, variant), group in groups.items()]


def _spread_failed_runs(cells: list[Cell], other_side: list[Cell]) -> list[Cell]:
    """Spread each hour's crashed and lost runs over its variants, in proportion to their completed runs.

    An hour without a completed run takes the mix of `other_side`.
    """
    other_hours = _group_by_hour(other_side)
    spread_cells = []
    for hour, hour_cells in _group_by_hour(cells).items():
        crashed, lost = sum(cell.crashed for cell in hour_cells), sum(cell.lost for cell in hour_cells)
        mix = _count_completed_runs(hour_cells) or _count_completed_runs(other_hours[hour])
        if not (mix and crashed + lost):
            spread_cells += hour_cells
            continue
        by_variant = {cell.variant: cell for cell in hour_cells}
        targets = [by_variant.pop(variant, Cell(hour, variant, [])) for variant in mix]
        targets[0].buckets += [bucket for cell in by_variant.values() for bucket in cell.buckets]
        targets[0].missing_count += sum(cell.missing_count for cell in by_variant.values())
        for cell in targets:
            share = mix[cell.variant] / sum(mix.values())
            cell.traces += share * crashed - cell.crashed
            cell.crashed, cell.lost = share * crashed, share * lost
        spread_cells += targets
    return spread_cells


def _group_by_hour(cells: list[Cell]) -> defaultdict[str, list[Cell]]:
    by_hour = defaultdict(list)
    for cell in cells:
        by_hour[cell.hour].append(cell)
    return by_hour


def _count_completed_runs(cells: list[Cell]) -> dict[str, float]:
    return {cell.variant: cell.traces - cell.crashed for cell in cells if cell.traces - cell.crashed > 0.5}
