"""The geometry of charts over time. Coordinates are percentages of the plot, with y growing downwards."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from statistics import median
from typing import NamedTuple

_MAX_TIME_LABELS = 6
_MAX_DOTS = 31
_BAR_WIDTH_FRACTION = 0.7
_MAX_BAND_WIDTH = 0.4
_MIN_AXIS_RANGE = 0.1


class Point(NamedTuple):
    value: float
    low: float
    high: float


class Series(NamedTuple):
    name: str
    colour: str
    """A CSS class."""
    points: Sequence[Point | None]
    """One for each period. None is a gap, never a zero."""


class Shape(NamedTuple):
    kind: str
    colour: str
    path: str


class AxisLabel(NamedTuple):
    offset: float
    text: str


class Chart(NamedTuple):
    series: Sequence[Series]
    shapes: list[Shape]
    y_labels: list[AxisLabel]
    x_labels: list[AxisLabel]
    tooltips: list[AxisLabel]
    slot_width: float
    is_noisy: bool = False
    """Whether the median interval exceeds `_MAX_BAND_WIDTH`, so that intervals appear only in tooltips."""


class _Plot(NamedTuple):
    slot_width: float
    bottom: float
    top: float

    def compute_x(self, slot: float) -> float:
        return round((slot + 0.5) * self.slot_width, 2)

    def compute_y(self, value: float) -> float:
        return round(100 * (self.top - value) / (self.top - self.bottom), 2)


Formatter = Callable[[float], str]


def build_rate_chart(periods: Sequence[str], series: Sequence[Series], format_value: Formatter) -> Chart:
    """Plot fractions with their interval bands. The y axis starts near the minimum, so that small drops are visible."""
    points = [point for data_series in series for point in data_series.points if point]
    axis_range = max([_MIN_AXIS_RANGE, *(1 - point.low for point in points)])
    chart = _plot_lines(periods, series, [1 - tick for tick in reversed(_compute_ticks(axis_range))], format_value)
    if median([point.high - point.low for point in points] or [0]) <= _MAX_BAND_WIDTH:
        return chart
    return chart._replace(is_noisy=True, shapes=[shape for shape in chart.shapes if shape.kind != "band"])


def build_line_chart(periods: Sequence[str], series: Sequence[Series], format_value: Formatter) -> Chart:
    max_value = max((point.high for data_series in series for point in data_series.points if point), default=0)
    return _plot_lines(periods, series, _compute_ticks(max_value), format_value)


def build_bar_chart(periods: Sequence[str], series: Sequence[Series], format_value: Formatter) -> Chart:
    """Counts, stacked with the first series lowest."""
    values = [[point.value if point else 0 for point in data_series.points] for data_series in series]
    ticks = [tick for tick in _compute_ticks(max(map(sum, zip(*values, strict=True)))) if tick.is_integer()]
    plot = _Plot(100 / len(periods), 0, ticks[-1])
    stack_heights, shapes = [0.0] * len(periods), []
    for data_series, heights in zip(series, values, strict=True):
        bars = []
        for slot, height in enumerate(heights):
            if height > 0:
                left, right = (
                    plot.compute_x(slot - _BAR_WIDTH_FRACTION / 2),
                    plot.compute_x(slot + _BAR_WIDTH_FRACTION / 2),
                )
                bottom, top = plot.compute_y(stack_heights[slot]), plot.compute_y(stack_heights[slot] + height)
                bars.append(f"M{left} {bottom}V{top}H{right}V{bottom}Z")
                stack_heights[slot] += height
        shapes.append(Shape("bars", data_series.colour, "".join(bars)))
    return _build_chart(periods, series, shapes, ticks, plot, format_value)


def _plot_lines(periods: Sequence[str], series: Sequence[Series], ticks: list[float], format_value: Formatter) -> Chart:
    plot = _Plot(100 / len(periods), ticks[0], ticks[-1])
    shapes = [shape for data_series in series for shape in _build_line_shapes(data_series, plot)]
    return _build_chart(
        periods, series, sorted(shapes, key=lambda shape: shape.kind != "band"), ticks, plot, format_value
    )


def _build_line_shapes(series: Series, plot: _Plot) -> list[Shape]:
    lines, bands, dots = [], [], []
    for _, slots in groupby(enumerate(series.points), key=lambda slot: slot[1] is None):
        segment = [(plot.compute_x(slot), point) for slot, point in slots if point]
        centre = [f"{x} {plot.compute_y(point.value)}" for x, point in segment]
        if len(segment) == 1 or len(series.points) <= _MAX_DOTS:
            dots += [f"M{coordinates}h0" for coordinates in centre]
        if len(segment) > 1:
            outline = [f"{x} {plot.compute_y(point.high)}" for x, point in segment]
            outline += [f"{x} {plot.compute_y(point.low)}" for x, point in reversed(segment)]
            lines.append("M" + "L".join(centre))
            bands.append("M" + "L".join(outline) + "Z")
    parts = {"band": bands, "line": lines, "dots": dots}
    return [Shape(kind, series.colour, "".join(paths)) for kind, paths in parts.items() if paths]


def _compute_ticks(max_value: float) -> list[float]:
    """Return round tick values from zero to at least `max_value`, in at most four steps."""
    max_value = max_value or 1
    unit = 10.0 ** math.floor(math.log10(max_value / 4))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor * 4 >= max_value)
    return [step * count for count in range(math.ceil(max_value / step - 1e-9) + 1)]


def _build_chart(
    periods: Sequence[str],
    series: Sequence[Series],
    shapes: list[Shape],
    ticks: list[float],
    plot: _Plot,
    format_value: Formatter,
) -> Chart:
    stride = math.ceil(len(periods) / _MAX_TIME_LABELS)
    x_labels = [AxisLabel(plot.compute_x(slot), periods[slot]) for slot in range(stride // 2, len(periods), stride)]
    tooltips = []
    for slot, period in enumerate(periods):
        lines = [
            f"{data_series.name}: {_format_point(point, format_value)}"
            for data_series in series
            if (point := data_series.points[slot])
        ]
        tooltips.append(AxisLabel(plot.compute_x(slot - 0.5), "\n".join([period, *(lines or ["No data"])])))
    return Chart(
        series,
        shapes,
        [AxisLabel(plot.compute_y(tick), format_value(tick)) for tick in ticks],
        x_labels,
        tooltips,
        plot.slot_width,
    )


def _format_point(point: Point, format_value: Formatter) -> str:
    return format_value(point.value) + (
        f" ({format_value(point.low)} to {format_value(point.high)})" if point.low < point.high else ""
    )
