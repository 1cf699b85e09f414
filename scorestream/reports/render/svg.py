"""The frame that charts are drawn in: scales, axes and SVG shapes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from markupsafe import Markup, escape

from scorestream.reports.render.document import formatted

WIDTH = 460
CHARACTER_WIDTH = 6.1
_PLOT_HEIGHT = 170
_TOP = 10
_LONGEST_LABEL = 22
_MOST_LABELS = 16
_MOST_DOTS = 40


def is_known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def shortened(label: str, length: int) -> str:
    return label if len(label) <= length else label[: length - 1] + "…"


def shape(tag: str, style: str, content: str = "", **attributes: float | str) -> Markup:
    """Return an SVG element. Content and attributes are escaped, unless they are markup."""
    pairs = ""
    for name, value in attributes.items():
        text = escape(value) if isinstance(value, str) else f"{value:.1f}"
        pairs += f' {name.replace("_", "-")}="{text}"'
    return Markup(f'<{tag} class="{escape(style)}"{pairs}>{escape(content)}</{tag}>')


def tooltip(text: str) -> Markup:
    return Markup("<title>{}</title>").format(text)


def svg(title: str, height: float, shapes: Iterable[Markup]) -> Markup:
    box = f"0 0 {WIDTH} {height:.0f}"
    return shape("svg", "chart", Markup().join(shapes), viewBox=box, role="img", aria_label=title)


@dataclass(frozen=True)
class Axis:
    """A range of values with round ticks."""

    ticks: list[float]
    format: str

    @classmethod
    def covering(cls, values: Iterable[float | None], format: str, *, zero: bool = True) -> Self:
        known = [value for value in values if value is not None and is_known(value)]
        known += [0.0] if zero or not known else []
        low = min(known)
        high = max(known)
        span = high - low or abs(high) or 1.0
        power = 10.0 ** math.floor(math.log10(span / 5))
        for step in (power * factor for factor in (1, 2, 5, 10, 20, 50, 100)):
            first = math.floor(low / step + 1e-9)
            last = math.ceil(high / step - 1e-9)
            axis = cls([step * tick for tick in range(first, max(last, first + 1) + 1)], format)
            if len(axis.ticks) <= 7 and len(set(axis.labels())) == len(axis.ticks):
                break
        return axis

    def labels(self) -> list[str]:
        return [formatted(tick, self.format) for tick in self.ticks]

    def label_width(self) -> float:
        return max(map(len, self.labels())) * CHARACTER_WIDTH + 10

    def fraction(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class Plot:
    """A plotting area with a grid, which grows downwards as its labels need."""

    def __init__(self, axis: Axis, right_axis: Axis | None = None) -> None:
        self.left = max(axis.label_width(), 36)
        self.right = WIDTH - (right_axis.label_width() if right_axis else 18)
        self._bottom = _TOP + _PLOT_HEIGHT
        self._height = self._bottom + 22.0
        self._shapes: list[Markup] = []
        for tick, label in zip(axis.ticks, axis.labels(), strict=True):
            self._level("grid" if tick else "zero", self.y(axis, tick))
            self._text("end", label, self.left - 6, self.y(axis, tick) + 4)
        if right_axis:
            for tick, label in zip(right_axis.ticks, right_axis.labels(), strict=True):
                self._text("second", label, self.right + 6, self.y(right_axis, tick) + 4)

    def y(self, axis: Axis, value: float) -> float:
        return self._bottom - axis.fraction(value) * _PLOT_HEIGHT

    def slot(self, count: int) -> float:
        return (self.right - self.left) / max(count, 1)

    def place_labels(self, labels: Sequence[str]) -> list[float]:
        """Label evenly spaced slots, slanting or thinning what would overlap. Returns centres."""
        slot = self.slot(len(labels))
        centres = [self.left + slot * (position + 0.5) for position in range(len(labels))]
        every = max(1, math.ceil(len(labels) / _MOST_LABELS))
        longest = min(max(map(len, labels), default=0), _LONGEST_LABEL) * CHARACTER_WIDTH
        upright = longest < slot * every - 2
        for x, label in zip(centres[::every], labels[::every], strict=True):
            if upright:
                self._text("middle", shortened(label, _LONGEST_LABEL), x, self._bottom + 16)
                continue
            room = min(_LONGEST_LABEL, int((x + 4) / CHARACTER_WIDTH / 0.7))
            turn = f"translate({x + 4:.1f} {self._bottom + 12}) rotate(-40)"
            content = tooltip(label) + shortened(label, room)
            self._shapes.append(shape("text", "end", content, transform=turn))
        if not upright:
            self._height += longest * 0.6 - 4
        return centres

    def place_numbers(self, values: Sequence[float], format: str) -> list[float]:
        """Label a numeric axis. Returns where the values lie on it."""
        axis = Axis.covering(values, format, zero=False)
        width = self.right - self.left
        for tick, label in zip(axis.ticks, axis.labels(), strict=True):
            self._text("middle", label, self.left + axis.fraction(tick) * width, self._bottom + 16)
        return [self.left + axis.fraction(value) * width for value in values]

    def bar(self, axis: Axis, x: float, width: float, value: float, style: str, tip: str) -> None:
        top, foot = sorted([self.y(axis, value), self.y(axis, 0)])
        self._shapes.append(
            shape("rect", style, tooltip(tip), x=x, y=top, width=width, height=foot - top)
        )

    def line(
        self, axis: Axis, xs: Sequence[float], values: Sequence[float | None], style: str
    ) -> None:
        points = zip(xs, values, strict=True)
        for _, group in groupby(points, key=lambda point: is_known(point[1])):
            run = [(x, value) for x, value in group if value is not None and is_known(value)]
            path = " ".join(f"{x:.1f},{self.y(axis, value):.1f}" for x, value in run)
            if len(run) > 1:
                self._shapes.append(shape("polyline", style, points=path))
            if len(xs) <= _MOST_DOTS or len(run) == 1:
                for x, value in run:
                    tip = tooltip(formatted(value, axis.format))
                    self._shapes.append(
                        shape("circle", style, tip, cx=x, cy=self.y(axis, value), r=3)
                    )

    def mark(self, axis: Axis, name: str, value: float) -> None:
        self._level("mark", self.y(axis, value))
        self._text("start", name, self.left + 4, self.y(axis, value) - 4)

    def finish(self, title: str, x_title: str) -> Markup:
        if x_title:
            self._height += 16
            self._text("middle", x_title, (self.left + self.right) / 2, self._height - 5)
        return svg(title, self._height, self._shapes)

    def _level(self, style: str, y: float) -> None:
        self._shapes.append(shape("line", style, x1=self.left, x2=self.right, y1=y, y2=y))

    def _text(self, style: str, text: str, x: float, y: float) -> None:
        self._shapes.append(shape("text", style, text, x=x, y=y))
