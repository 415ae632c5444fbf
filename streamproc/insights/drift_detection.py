"""Compares recent pass rates with the same hours of earlier days, for each application and each of its versions."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from math import sqrt
from typing import Literal, NamedTuple

from streamproc.common.result_model import Result
from streamproc.core.experiments import is_experiment
from streamproc.insights.drift_history import assign_applications, find_version_owners, omit_replays
from streamproc.insights.scope import group_buckets, sum_buckets
from streamproc.insights.statistics.standardization import Cell, build_cell, compute_standardized_rate, match_strata
from streamproc.insights.statistics.summary_statistics import Rates, compute_rates
from streamproc.store import Bucket, Store

ALERT_DROP = 0.02
"""A `drop` above this is drift. The Prometheus rule has the same threshold."""

_WEEK_DAYS = 7
_HISTORY_DAYS = 28
_MIN_EARLIEST_DAYS = 3
_MIN_BASELINE_TRACES = 10
# A one-sided error of 0.05%, because each window is tested again every hour.
_Z_SCORE = 3.3

Reference = Literal["past_week", "earliest_days"]
# The short window detects a sudden drop quickly, and the long one has enough traces for low traffic. The past week
# follows a slow slide down, which the earliest days of the last four weeks do not.
_WINDOWS: tuple[tuple[int, Reference], ...] = ((2, "past_week"), (24, "past_week"), (24, "earliest_days"))


class DriftMeasurement(Result):
    drop: float | None = None
    """Lower bound on the drop in pass rate, as a fraction; 0 if it is not significant. None without a baseline."""
    window_hours: int | None = None
    """The recent hours in which the drop is largest, this one included."""
    reference: Reference | None = None
    """The earlier days whose same hours are the baseline: the past week, or the earliest of the last 28 days."""

    @property
    def is_drifting(self) -> bool:
        return (self.drop or 0) > ALERT_DROP

    def describe_drop(self) -> str:
        days = "the past week" if self.reference == "past_week" else f"the earliest of the last {_HISTORY_DAYS} days"
        points = f"{100 * (self.drop or 0):.1f} points"
        return f"at least {points} below the same hours of {days}, over the last {self.window_hours} hours"


class VersionDrift(DriftMeasurement):
    """A version without a baseline of its own is compared with its application's."""

    application: str
    policy_id: str
    prompt_version: str
    model_version: str
    last_day: Rates
    """The last 24 hours, this one included."""


class ApplicationDrift(DriftMeasurement):
    """All of an application's prompts, models and policies together."""

    application: str
    traces: int
    """In the last 24 hours."""


class Drift(Result):
    applications: list[ApplicationDrift]
    """Those with traces in the last 24 hours, the busiest first."""
    versions: list[VersionDrift]
    """Likewise."""

    @property
    def measurements(self) -> list[ApplicationDrift | VersionDrift]:
        """The applications come first."""
        return [*self.applications, *self.versions]


class _Day(NamedTuple):
    daily: list[Bucket]
    hourly: list[Bucket]


class DriftDetector:
    """Caches hourly totals, and reads a past day again only when its daily totals change."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._days: dict[str, _Day] = {}

    def measure_drift(self) -> Drift:
        now = datetime.fromtimestamp(self._store.clock(), UTC)
        daily = self._store.aggregates.get_daily_totals(_format_hour(now, 24 * _HISTORY_DAYS)[:10], f"{now:%Y-%m-%d}")
        daily = [bucket for bucket in daily if not is_experiment(bucket.application)]
        current_hour, day_start = _format_hour(now, 0), _format_hour(now, 23)
        week_start = _format_hour(now, 24 * _WEEK_DAYS + 23)[:10]
        owners = find_version_owners(daily)
        by_application = group_buckets(
            omit_replays(assign_applications(daily, owners)), lambda bucket: bucket.application
        )
        earliest_days = {
            application: _select_earliest_days(buckets)
            for application, buckets in by_application.items()
            if max(bucket.period for bucket in buckets) >= day_start[:10]
        }
        days = {bucket.period for bucket in daily if bucket.period >= week_start}.union(*earliest_days.values())
        hourly = [bucket for bucket in self._read_hours(days, daily) if bucket.period <= current_hour]
        hourly = omit_replays(assign_applications(hourly, owners))
        applications: list[ApplicationDrift] = []
        versions: list[VersionDrift] = []
        for application, buckets in group_buckets(hourly, lambda bucket: bucket.application).items():
            recent = [bucket for bucket in buckets if bucket.period >= day_start]
            if is_experiment(application) or not (trace_count := sum(cell.traces for cell in _build_cells(recent))):
                continue
            history = _History(now, earliest_days.get(application, []), _build_cells(buckets))
            measurement = history.measure_drop(history.cells)
            applications.append(
                ApplicationDrift(**dict(measurement), application=application, traces=round(trace_count))
            )
            versions += _measure_versions(buckets, recent, history)
        return Drift(
            applications=sorted(applications, key=lambda application: -application.traces),
            versions=sorted(versions, key=lambda version: -version.last_day.traces),
        )

    def _read_hours(self, days: set[str], daily: list[Bucket]) -> list[Bucket]:
        by_day = group_buckets(daily, lambda bucket: bucket.period)
        self._days = {day: cached for day, cached in self._days.items() if day in days and cached.daily == by_day[day]}
        stale_days = days - self._days.keys()
        hourly = group_buckets(self._store.aggregates.get_hourly_totals(stale_days), lambda bucket: bucket.period[:10])
        self._days |= {day: _Day(by_day[day], hourly[day]) for day in stale_days}
        return [bucket for day in sorted(days) for bucket in self._days[day].hourly]


def drift(store: Store) -> Drift:
    return DriftDetector(store).measure_drift()


class _History(NamedTuple):
    now: datetime
    earliest_days: list[str]
    cells: list[Cell]

    def measure_drop(self, cells: list[Cell]) -> DriftMeasurement:
        """Compare the recent hours of `cells` with this history."""
        measurements = []
        for hour_count, reference in _WINDOWS:
            start = _format_hour(self.now, hour_count - 1)
            if recent := [cell for cell in cells if cell.hour >= start and cell.traces > 0]:
                drop = _compute_drop_lower_bound(self._select_baseline(hour_count, reference), recent)
                measurements.append(DriftMeasurement(drop=drop, window_hours=hour_count, reference=reference))
        largest = max(measurements, key=lambda measurement: measurement.drop or 0, default=DriftMeasurement())
        # Of equal drops `max` returns the first, so 0 is reported only if the latest traces have a baseline.
        return largest if largest.drop is not None else DriftMeasurement()

    def _select_baseline(self, hour_count: int, reference: Reference) -> list[Cell]:
        start = _format_hour(self.now, hour_count - 1)
        earlier = [cell for cell in self.cells if cell.hour < start]
        if reference == "earliest_days":
            return [cell for cell in earlier if cell.hour[:10] in self.earliest_days]
        week_start = _format_hour(self.now, 24 * _WEEK_DAYS + hour_count - 1)
        return [cell for cell in earlier if cell.hour >= week_start]


def _measure_versions(buckets: list[Bucket], recent: list[Bucket], history: _History) -> Iterator[VersionDrift]:
    by_version = group_buckets(buckets, lambda bucket: (bucket.prompt_version, bucket.model_version))
    for (policy_id, prompt, model, application), series in group_buckets(recent, lambda bucket: bucket.series).items():
        if not (last_day := compute_rates(sum_buckets(series))).traces:
            continue
        cells = _build_cells(series)
        measurement = history._replace(cells=_build_cells(by_version[prompt, model])).measure_drop(cells)
        yield VersionDrift(
            **dict(history.measure_drop(cells) if measurement.drop is None else measurement),
            application=application,
            policy_id=policy_id,
            prompt_version=prompt,
            model_version=model,
            last_day=last_day,
        )


def _compute_drop_lower_bound(baseline: list[Cell], recent: list[Cell]) -> float | None:
    sides = match_strata(baseline, recent, lambda cell: cell.hour[11:])
    if sum(cell.traces for cell in sides[0]) < _MIN_BASELINE_TRACES:
        return None
    drop = 0.0
    # The gates run on every trace, so they detect a drop sooner, and also when no trace is judged.
    for gates_only in (True, False):
        before, after = (compute_standardized_rate(weights, gates_only) for weights in sides)
        if before.is_judged and after.is_judged:
            margin = _Z_SCORE * sqrt(before.variance + after.variance)
            drop = max(drop, before.value - after.value - margin - before.irreversible_share - after.irreversible_share)
    return drop


def _select_earliest_days(daily: list[Bucket]) -> list[str]:
    """A week at most. While the history is short, later days would already include much of a slide."""
    days = sorted({bucket.period for bucket in daily})
    return days[: min(max(len(days) // 3, _MIN_EARLIEST_DAYS), _WEEK_DAYS)]


def _build_cells(buckets: list[Bucket]) -> list[Cell]:
    return [build_cell(hour, "", group) for hour, group in group_buckets(buckets, lambda bucket: bucket.period).items()]


def _format_hour(now: datetime, hours_ago: int) -> str:
    return (now - timedelta(hours=hours_ago)).isoformat()[:13]
