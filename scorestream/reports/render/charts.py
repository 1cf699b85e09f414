"""Charts as inline SVG. Their colours come from the page's style sheet."""

from collections.abc import Sequence
from typing import cast

from markupsafe import Markup

from scorestream.reports.render.document import (
    Bars,
    BarsWithLine,
    Chart,
    Lines,
    Series,
    SignedBars,
    formatted,
)
from scorestream.reports.render.svg import (
    CHARACTER_WIDTH,
    WIDTH,
    Axis,
    Plot,
    is_known,
    shape,
    shortened,
    svg,
    tooltip,
)

_COLOURS = 6
_ROW_HEIGHT = 22
_LONGEST_ROW_LABEL = 28


def draw(chart: Chart) -> Markup:
    match chart:
        case Bars():
            return _bars(chart)
        case BarsWithLine():
            return _bars_with_line(chart)
        case Lines():
            return _lines(chart)
        case SignedBars():
            return _signed_bars(chart)


def legend(chart: Chart) -> list[tuple[str, str]]:
    """Return the style and name of each series, if there are several to tell apart."""
    if isinstance(chart, BarsWithLine):
        return [(_style(0), chart.bars.name), (_style(1), f"{chart.line.name} (right)")]
    if isinstance(chart, SignedBars) or len(chart.series) < 2:
        return []
    return [(_style(position), series.name) for position, series in enumerate(chart.series)]


def _style(position: int) -> str:
    return f"series{position % _COLOURS}"


def _add_bars(
    plot: Plot, axis: Axis, labels: Sequence[str], all_series: Sequence[Series]
) -> list[float]:
    centres = plot.place_labels(labels)
    width = min(plot.slot(len(labels)) * 0.76 / max(len(all_series), 1), 56)
    for position, series in enumerate(all_series):
        offset = width * (position - len(all_series) / 2)
        for centre, label, value in zip(centres, labels, series.values, strict=True):
            if value is not None and is_known(value):
                tip = f"{label}, {series.name}: {formatted(value, axis.format)}"
                plot.bar(axis, centre + offset, width, value, _style(position), tip)
    return centres


def _bars(chart: Bars) -> Markup:
    values = (value for series in chart.series for value in series.values)
    axis = Axis.covering(values, chart.format)
    plot = Plot(axis)
    _add_bars(plot, axis, chart.labels, chart.series)
    return plot.finish(chart.title, chart.x_title)


def _bars_with_line(chart: BarsWithLine) -> Markup:
    axis = Axis.covering(chart.bars.values, chart.format)
    line_axis = Axis.covering(chart.line.values, chart.line_format)
    plot = Plot(axis, line_axis)
    centres = _add_bars(plot, axis, chart.labels, [chart.bars])
    plot.line(line_axis, centres, chart.line.values, _style(1))
    return plot.finish(chart.title, chart.x_title)


def _lines(chart: Lines) -> Markup:
    values = [value for series in chart.series for value in series.values]
    known = [value for value in values if value is not None and is_known(value)]
    # Scores lie far from zero, and would flatten into a straight line on an axis that held it.
    far_from_zero = bool(known) and min(known) > max(1, max(known) / 2)
    axis = Axis.covering([*known, *chart.marks.values()], chart.format, zero=not far_from_zero)
    plot = Plot(axis)
    if any(isinstance(x, str) for x in chart.x):
        xs = plot.place_labels([str(x) for x in chart.x])
    else:
        xs = plot.place_numbers(cast(Sequence[float], chart.x), chart.x_format)
    for name, level in chart.marks.items():
        plot.mark(axis, name, level)
    for position, series in enumerate(chart.series):
        plot.line(axis, xs, series.values, _style(position))
    return plot.finish(chart.title, chart.x_title)


def _signed_bars(chart: SignedBars) -> Markup:
    values = [value if value is not None and is_known(value) else 0.0 for value in chart.values]
    texts = [formatted(value, chart.format) for value in chart.values]
    labels = [shortened(label, _LONGEST_ROW_LABEL) for label in chart.labels]
    low = min([0.0, *values])
    high = max([0.0, *values])
    label_end = max(map(len, labels), default=0) * CHARACTER_WIDTH * 1.1 + 4
    text_width = max(map(len, texts), default=0) * CHARACTER_WIDTH + 12
    left = label_end + (text_width if low < 0 else 8)
    scale = (WIDTH - text_width - left) / (high - low or 1)
    zero = left - low * scale
    height = len(labels) * _ROW_HEIGHT + 4
    shapes = [shape("line", "zero", x1=zero, x2=zero, y1=0, y2=height)]
    for row, value in enumerate(values):
        y = row * _ROW_HEIGHT + 6
        end = zero + value * scale
        style = "harms" if (value > 0) == chart.high_is_bad else "helps"
        side, gap = ("end", -5) if value < 0 else ("start", 5)
        name = tooltip(chart.labels[row]) + labels[row]
        shapes += [
            shape("text", "end name", name, x=label_end, y=y + 11),
            shape("rect", style, x=min(zero, end), y=y, width=abs(end - zero), height=14),
            shape("text", side, texts[row], x=end + gap, y=y + 11),
        ]
    return svg(chart.title, height, shapes)
