"""Builds charts from a timeline."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from streamproc.insights import rates
from streamproc.web.console import formatting
from streamproc.web.console.charts import Chart, Point, Series, build_bar_chart, build_line_chart, build_rate_chart

MAX_LINES = 5
_MAX_PERIODS = 180
_VOLUME_SERIES: tuple[tuple[str, str, Callable[[rates.Point], int]], ...] = (
    ("Judged", "judged", lambda point: point.judged),
    ("Failed a gate", "FAIL", lambda point: point.traces - point.judged - point.unjudged - point.waiting),
    ("Waiting", "REVIEW", lambda point: point.waiting),
    ("Unjudged", "UNJUDGED", lambda point: point.unjudged),
)


class Trends:
    """The charts of a non-empty timeline grouped by prompt version, or by model version if `versions` are given."""

    def __init__(self, timeline: rates.Timeline, versions: Iterable[str | None] | None = None) -> None:
        """`versions` defaults to the `MAX_LINES` versions with the most recent traces."""
        starts = _list_periods(timeline)
        years = " to ".join(dict.fromkeys((starts[0][:4], starts[-1][:4])))
        self.caption = f"by {timeline.step}, {years}"
        self._labels = [formatting.format_period(start[: 13 if timeline.step == "hour" else 10]) for start in starts]
        self._lines: dict[str | None, list[rates.Point | None]] = {}
        for line in timeline.lines:
            by_start = {point.start: point for point in line.points}
            version = line.model_version if line.prompt_version is None else line.prompt_version
            self._lines[version] = [by_start.get(start) for start in starts]
        if versions is None:
            latest = sorted(timeline.lines, key=lambda line: (line.points[-1].start, line.points[-1].traces))
            versions = sorted(line.prompt_version or "" for line in latest[-MAX_LINES:])
        self.colours = {version: f"series-{index}" for index, version in enumerate(versions) if version in self._lines}

    def build_pass_rate_chart(self) -> Chart:
        return build_rate_chart(self._labels, self._build_series(_get_pass_rate_point), formatting.format_percent)

    def build_gate_pass_rate_chart(self) -> Chart:
        return build_rate_chart(self._labels, self._build_series(_get_gate_pass_rate_point), formatting.format_percent)

    def build_latency_chart(self) -> Chart:
        return build_line_chart(
            self._labels,
            self._build_series(lambda point: _build_exact_point(point.mean_latency_ms)),
            formatting.format_duration,
        )

    def build_volume_chart(self) -> Chart:
        periods = [list(filter(None, points)) for points in zip(*self._lines.values(), strict=True)]
        series = [
            Series(name, colour, [_build_exact_point(sum(map(get_count, points)) or None) for points in periods])
            for name, colour, get_count in _VOLUME_SERIES
        ]
        return build_bar_chart(self._labels, series, formatting.format_compact_count)

    def _build_series(self, get_point: Callable[[rates.Point], Point | None]) -> list[Series]:
        return [
            Series(
                formatting.format_version(version or ""),
                colour,
                [get_point(point) if point else None for point in self._lines[version]],
            )
            for version, colour in self.colours.items()
        ]


def _get_pass_rate_point(point: rates.Point) -> Point | None:
    return Point(**dict(point.pass_rate)) if point.pass_rate else None


def _get_gate_pass_rate_point(point: rates.Point) -> Point:
    return Point(**dict(point.gate_pass_rate))


def _build_exact_point(value: float | None) -> Point | None:
    return None if value is None else Point(value, value, value)


def _list_periods(timeline: rates.Timeline) -> list[str]:
    """Return every period in the range or, above `_MAX_PERIODS`, only the latest that have traces."""
    starts = sorted({point.start for line in timeline.lines for point in line.points})
    step = timedelta(hours=1 if timeline.step == "hour" else 24)
    first, last = (datetime.fromisoformat(max(start, "0001-01-01T00:00:00Z")) for start in (starts[0], starts[-1]))
    period_count = (last - first) // step + 1
    if period_count > _MAX_PERIODS:
        return starts[-_MAX_PERIODS:]
    return sorted({*starts, *((first + step * index).isoformat()[:19] + "Z" for index in range(period_count))})
