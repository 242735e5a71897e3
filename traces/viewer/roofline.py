"""The roofline, as SVG that takes its colours from the page."""

from collections.abc import Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from tiletick.traces.analysis.traffic import Roofline
from tiletick.traces.viewer.markup import Markup, element, percent

WIDTH, HEIGHT = 290, 150
LEFT, RIGHT, TOP, BOTTOM = 44, 278, 8, 120


class _Axis(NamedTuple):
    """From one power of ten to another."""

    low: int
    high: int
    first: float
    last: float

    @classmethod
    def around(cls, values: Sequence[float], first: float, last: float) -> "_Axis":
        return cls(floor(log10(min(values) / 2)), ceil(log10(max(values) * 2)), first, last)

    def __call__(self, value: float) -> float:
        return round(self.first + (log10(value) - self.low) / (self.high - self.low) * (self.last - self.first), 1)

    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.low, self.high + 1, ceil((self.high - self.low) / 5))]


def draw_roofline(points: Sequence[tuple[Roofline, str]]) -> Markup:
    """Each point has an intensity, and comes with its colour."""
    ridges = [point.peak / point.bandwidth for point, _ in points if point.bandwidth]
    x = _Axis.around([*ridges, *(point.intensity or 1 for point, _ in points)], LEFT, RIGHT)
    y = _Axis.around([rate for point, _ in points for rate in (point.achieved, point.peak)], BOTTOM, TOP)
    parts = [
        element("text", "operations per global byte", x=(LEFT + RIGHT) / 2, y=HEIGHT - 3, text_anchor="middle"),
        element("text", "per cycle", transform=f"translate(9 {(TOP + BOTTOM) / 2}) rotate(-90)", text_anchor="middle"),
    ]
    for tick in x.ticks():
        parts.append(element("path", d=f"M{x(tick)} {TOP}V{BOTTOM}", class_="grid"))
        parts.append(element("text", _short(tick), x=x(tick), y=BOTTOM + 12, text_anchor="middle"))
    for tick in y.ticks():
        parts.append(element("path", d=f"M{LEFT} {y(tick)}H{RIGHT}", class_="grid"))
        parts.append(element("text", _short(tick), x=LEFT - 4, y=y(tick) + 3, text_anchor="end"))
    for point, colour in points:
        roof = f"M{LEFT} {y(point.peak)}"
        if slope := point.bandwidth:
            foot = max(10.0**x.low, 10.0**y.low / slope)
            roof = f"M{x(foot)} {y(foot * slope)}L{x(point.peak / slope)} {y(point.peak)}"
        parts.append(element("path", d=f"{roof}H{RIGHT}", class_="roof", style=f"stroke:{colour}"))
    for point, colour in points:
        across, up = x(point.intensity or 1), y(point.achieved)
        title = element("title", f"{point.achieved:,.1f} operations a cycle; the roof is {point.roof:,.1f}")
        label = f"{point.pipe}: {percent(point.achieved / point.roof)} of roof"
        shift, anchor = (8, "start") if across < RIGHT - 95 else (-8, "end")
        parts += [
            element("path", d=f"M{across} {up}V{y(point.roof)}", class_="gap"),
            element("circle", title, cx=across, cy=up, r=4.5, style=f"fill:{colour}"),
            element("text", label, x=across + shift, y=up + 4, text_anchor=anchor, class_="point"),
        ]
    return element("svg", *parts, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label="Roofline", class_="roofline")


def _short(value: float) -> str:
    return next((f"{value / size:g}{unit}" for unit, size in (("M", 1e6), ("k", 1e3)) if value >= size), f"{value:g}")
