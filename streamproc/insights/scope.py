"""The filters of a query, and the stored totals that match them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, model_validator

from streamproc.common.result_model import Result
from streamproc.core.contracts.records import STATUSES, Totals
from streamproc.core.experiments import is_experiment
from streamproc.core.sampling import BUDGET_SPENT, NOT_SAMPLED
from streamproc.insights.statistics.cluster_squares import compute_cluster_squares
from streamproc.insights.statistics.risk_control import add_risk_control
from streamproc.store import Bucket, InvalidQuery, Store, sum_totals

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_MAX_HOUR = datetime(9999, 12, 31, 22, tzinfo=UTC)
_TIME_RESOLUTION = timedelta(microseconds=1)
_Key = TypeVar("_Key", bound=Hashable)


def parse_time(value: object) -> datetime:
    """Parse an ISO 8601 date or time (UTC by default), or a duration before now such as `90m`, `24h` or `7d`."""
    text = str(value).strip()
    try:
        if duration := re.fullmatch(r"(\d+)([mhdw])", text.lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[duration[2]]: int(duration[1])})
        timestamp = datetime.fromisoformat(text.upper())
        return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r:.40} is not a time such as 2026-08-04, 2026-08-04T10:00:00Z, 24h or 7d") from None


Time = Annotated[datetime, BeforeValidator(parse_time)]


class Scope(Result):
    """A field that is None matches every trace. Times are the traces' own timestamps."""

    model_config = ConfigDict(frozen=True)

    policy_id: str | None = None
    prompt_version: str | None = None
    model_version: str | None = None
    application: str | None = None
    """An empty string matches the traces that name no application. None omits the runs of experiments."""
    since: Time | None = None
    """Inclusive. Totals are hourly, so statistics round it down to the hour."""
    until: Time | None = None
    """Exclusive. Statistics round it up to the hour."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise InvalidQuery("since must be earlier than until")
        return self

    def covers(self, policy_id: str, prompt_version: str, model_version: str, application: str) -> bool:
        return (
            self.policy_id in (None, policy_id)
            and self.prompt_version in (None, prompt_version)
            and self.model_version in (None, model_version)
            and (not is_experiment(application) if self.application is None else self.application == application)
        )

    @property
    def hours(self) -> tuple[str, str]:
        """The first and last hour, inclusive, such as `2026-08-04T10`."""
        first, last = (
            self.since or _EARLIEST,
            max(self.until or _LATEST, _EARLIEST + _TIME_RESOLUTION) - _TIME_RESOLUTION,
        )
        return first.isoformat()[:13], last.isoformat()[:13]


EVERYTHING = Scope()


def round_to_hours(scope: Scope) -> Scope:
    """Totals are hourly. A list covers the same hours, so that it has the traces that a statistic counts."""
    first_hour, last_hour = (datetime.fromisoformat(hour).replace(tzinfo=UTC) for hour in scope.hours)
    until = min(last_hour, _MAX_HOUR) + timedelta(hours=1)
    return scope.model_copy(update={"since": scope.since and first_hour, "until": scope.until and until})


def read_totals(store: Store, scope: Scope) -> list[Bucket]:
    """Return daily buckets for the days that `scope` fully covers, and hourly buckets for partially covered days."""
    first, last = scope.hours
    partial_days = {hour[:10] for hour, boundary in ((first, "00"), (last, "23")) if hour[11:] != boundary}
    days = [day for day in store.aggregates.get_daily_totals(first[:10], last[:10]) if scope.covers(*day.series)]
    full_days = [day for day in days if day.period not in partial_days]
    return full_days + read_hourly_totals(store, scope, partial_days & {day.period for day in days})


def read_hourly_totals(store: Store, scope: Scope, days: Iterable[str]) -> list[Bucket]:
    first, last = scope.hours
    return [
        hour
        for hour in store.aggregates.get_hourly_totals(days)
        if first <= hour.period <= last and scope.covers(*hour.series)
    ]


def group_buckets(buckets: Iterable[Bucket], key: Callable[[Bucket], _Key]) -> dict[_Key, list[Bucket]]:
    """Omits the buckets that corrections have emptied."""
    groups = defaultdict(list)
    for bucket in buckets:
        if bucket.totals.get("traces") or bucket.totals.get("waiting") or bucket.totals.get("lost"):
            groups[key(bucket)].append(bucket)
    return groups


def sum_buckets(buckets: Iterable[Bucket], *, before_review: bool = False, is_all_time: bool = False) -> Totals:
    """Return the sum of the buckets' totals, with the `group_` products of just their runs and sessions, and their risk
    control.

    With `before_review`, statuses are those that the judge gave, except for the `irreversible_reviews` that version 1
    totalled. `is_all_time` states that no hour of the series is omitted, which makes the products exact.
    """
    parts_by_model = defaultdict(list)
    for bucket in buckets:
        parts_by_model[bucket.model_version].append(bucket.totals)
    by_model = [sum_totals(parts) for parts in parts_by_model.values()]
    totals = sum_totals(by_model)
    totals |= compute_cluster_squares(totals, by_model, is_all_time=is_all_time, before_review=before_review)
    add_risk_control(totals, before_review)
    return add_derived_totals(totals, before_review)


def add_derived_totals(totals: Totals, before_review: bool) -> Totals:
    """Modify and return `totals`. Without the squares that `sum_buckets` adds, they give no valid interval."""
    if before_review:
        totals["passed_weight"] += totals["prereview_weight:PASS"]
        totals["review_weight"] += totals["prereview_weight:REVIEW"]
        for status in STATUSES:
            totals[f"status:{status}"] += totals[f"prereview:{status}"]
    totals["irreversible_reviews"] = max(totals["reviewed"] - totals["prereview_known"], 0)
    totals["missing_weight"] += _estimate_version_1_missing_weight(totals)
    return totals


def _estimate_version_1_missing_weight(totals: Totals) -> float:
    """Version 1 only counted missing verdicts. Give each the mean weight of a sampled trace."""
    accounted_count = totals[f"reason:{NOT_SAMPLED}"] + totals["missing"] + totals["zero_rate"]
    unweighted_count = totals["status:UNJUDGED"] - accounted_count
    if unweighted_count < 1:
        return 0
    budget_spent_count = min(totals[f"reason:{BUDGET_SPENT}"], unweighted_count)  # mostly at a sample rate of 0
    mean_weight = totals["judged_weight"] / totals["judged"] if totals["judged"] > 0 else 1
    return budget_spent_count + (unweighted_count - budget_spent_count) * mean_weight
