"""Draws pipes against time. What is too fine to see is drawn as the share of each bin that it covers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import union
from tiletick.sim.io.text import printable
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.analysis import Analysis, Cause
from tiletick.traces.analysis.precedence import SCALAR_PIPE
from tiletick.traces.analysis.usage import lane_count, lanes
from tiletick.traces.naming import short_name

# Okabe and Ito's palette for colour-blind readers. Their vermilion is kept for what is wrong.
PALETTE = ("#0072B2", "#56B4E9", "#CC79A7", "#009E73", "#DDCC33", "#E69F00", "#332288", "#999933")
SCALAR, STALL, WRONG, INK, FAINT = "#7A8591", "#C9CDD2", "#D55E00", "#1B1F24", "#5F6770"
LANE, LINK = "#F6F7F8", "#8C6D31"
MAX_CORES = 3
MAX_SHAPES = 600
"""In one lane. More are binned."""
CLOSE_UP_SHAPES = 48
MAX_ARROWS = 70
MAX_MAP_CORES = 96
BINS = 700
_CORE_GAP = 0.5
_WORK, _STALL, _CRITICAL = (-0.3, 0.22), (0.26, 0.4), (-0.42, -0.33)
"""The bands of a lane, around its middle. Down is positive."""


def pipe_color(pipe: int) -> str:
    return SCALAR if pipe == SCALAR_PIPE else PALETTE[(pipe - 1) % len(PALETTE)]


def tint(color: str, strength: float = 0.38) -> tuple[float, float, float]:
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(color))
    return red, green, blue


def shown_cores(analysis: Analysis) -> list[int]:
    """All of a few cores; of many, those of the block that the bound blames, or that the run ends with."""
    timeline, threads = analysis.timeline, analysis.timeline.threads
    used = np.unique(threads.core[threads.core >= 0])
    if len(used) > MAX_CORES:
        ending = analysis.path.segments.thread[-1:]
        last = timeline.rows.thread[[analysis.bound.row]] if analysis.bound.row >= 0 else ending
        together = np.isin(threads.block, threads.block[last]) & (threads.core >= 0)
        used = np.unique(threads.core[together]) if together.any() else used
    return list(used[:MAX_CORES].tolist())


class LanePanel:
    """A row for each pipe of a few cores: work as bars, stalls under them, the critical path over them."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.timeline = analysis, analysis.timeline
        self.cores = shown_cores(analysis)
        self.pipes = len(self.timeline.hardware.pipes)
        self.heights: dict[int, float] = {}
        used = set(np.unique(lanes(self.timeline, self.timeline.rows.thread, self.timeline.rows.pipe)).tolist())
        for number, core in enumerate(self.cores):
            for lane in range(core * self.pipes, (core + 1) * self.pipes):
                if lane in used or lane % self.pipes == SCALAR_PIPE:
                    self.heights[lane] = len(self.heights) + number * _CORE_GAP
        self.span = max(self.heights.values(), default=0) + 1.1
        self.legend: dict[str, Artist] = {}

    def close_up(self) -> tuple[int, int] | None:
        """A stretch from the middle in which single instructions can be seen, if they cannot in the whole."""
        timeline, rows = self.timeline, self.timeline.rows
        starts = rows.start[np.isin(timeline.threads.core[rows.thread], self.cores[-1:]) & (rows.kind == Kind.WORK)]
        if len(starts) <= MAX_SHAPES:
            return None
        first, last = np.sort(starts)[[len(starts) // 2, len(starts) // 2 + CLOSE_UP_SHAPES]].tolist()
        return (first, last) if first < last else None

    def draw(self, axes: Axes, cycles: int, origin: int = 0) -> None:
        """From cycle `origin` up to `cycles`."""
        timeline, rows, stalls = self.timeline, self.timeline.rows, self.analysis.stalls
        self.axes, self.edges = axes, np.linspace(origin, cycles, BINS + 1)
        row_lane, stall_lane = lanes(timeline, rows.thread, rows.pipe), lanes(timeline, stalls.thread, stalls.pipe)
        path = self.analysis.path.segments
        path_lane = lanes(timeline, path.thread, path.pipe)
        for lane, y in self.heights.items():
            color, busy = pipe_color(lane % self.pipes), self.analysis.busy.of(lane)
            axes.axhspan(y - 0.46, y + 0.46, color=LANE, linewidth=0, zorder=0)
            if lane % self.pipes == SCALAR_PIPE:
                self.band(y, _WORK, *busy, color)
            else:
                work = np.flatnonzero((row_lane == lane) & (rows.kind == Kind.WORK))
                binned = self.in_view(rows.start[work], rows.end[work]).sum() > MAX_SHAPES
                self.band(y, _WORK, *busy, tint(color), binned=binned)
                self.band(y, _WORK, rows.start[work], rows.end[work] - rows.contention[work], color, apart=True)
            own = (stall_lane == lane) & (stalls.cause != Cause.CORE) & (stalls.start <= cycles)
            waiting, shared = (
                own & ~np.isin(stalls.cause, [Cause.LINK, Cause.DEADLOCK]),
                own & (stalls.cause == Cause.LINK),
            )
            self.band(y, _STALL, stalls.start[waiting], stalls.end[waiting], STALL, "stalled")
            self.band(y, _STALL, stalls.start[shared], stalls.end[shared], LINK, "slowed by shared links")
            for stall in np.flatnonzero(own & (stalls.cause == Cause.DEADLOCK))[:MAX_CORES]:
                self.stuck(y, int(stalls.row[stall]), cycles)
            self.band(y, _CRITICAL, path.start[path_lane == lane], path.end[path_lane == lane], INK, "critical path")
        self.arrows(row_lane)
        self.label(whole=not origin)

    def in_view(self, start: Array, end: Array) -> Array:
        return np.asarray((end >= self.edges[0]) & (start <= self.edges[-1]))

    def band(
        self, y: float, band: tuple[float, float], start: Array, end: Array, color: Any, label: str = "", **how: bool
    ) -> None:
        """With `apart`, intervals that touch keep a line between them. `binned` forces bins."""
        top, bottom = y + band[0], y + band[1]
        seen = self.in_view(start, end)
        start, end = start[seen], end[seen]
        merged = union(np.zeros(len(start), np.int64), start, end).of(0)
        if not merged.size:
            return
        if label:
            self.legend[label] = Line2D([], [], color=color, linewidth=2 if color == INK else 4, solid_capstyle="butt")
        if not how.get("apart"):
            start, end = merged
        if len(start) > MAX_SHAPES or how.get("binned"):
            level = bottom - (bottom - top) * merged.coverage(self.edges)
            self.axes.stairs(level, self.edges, baseline=bottom, fill=True, color=color, linewidth=0)
            return
        corners = [
            [(a, top), (b, top), (b, bottom), (a, bottom)] for a, b in zip(start.tolist(), end.tolist()) if b > a
        ]
        self.axes.add_collection(PolyCollection(corners, facecolors=[color], linewidths=0, snap=False), autolim=False)
        if how.get("apart"):
            wide = end - start > np.ptp(self.edges) / 250
            self.axes.vlines(start[1:][wide[1:] & wide[:-1]], top, bottom, color="white", linewidth=0.5)

    def stuck(self, y: float, row: int, cycles: int) -> None:
        start, form = int(self.timeline.rows.start[row]), self.timeline.form(row)
        style: dict[str, Any] = {"facecolor": tint(WRONG, 0.12), "edgecolor": WRONG, "hatch": "////", "linewidth": 0.6}
        self.axes.broken_barh([(start, cycles - start)], (y + _WORK[0], _STALL[1] - _WORK[0]), zorder=0.5, **style)
        text = printable(f"line {form.site.line}: {form.flag or form.name}", 48)
        box = {"facecolor": "white", "linewidth": 0, "pad": 1}
        self.axes.text(cycles * 0.995, y + 0.07, text, ha="right", va="center", size=7, color=INK, bbox=box)
        self.legend["never released"] = Patch(**style)

    def arrows(self, row_lane: Array) -> None:
        """For the waits that stalled or, if they are many, those on the critical path."""
        rows, stalls, shown = self.timeline.rows, self.analysis.stalls, list(self.heights)
        waits, sets = stalls.row[stalls.cause == Cause.FLAG], stalls.source[stalls.cause == Cause.FLAG]
        chosen = np.isin(row_lane[waits], shown) & np.isin(row_lane[sets], shown)
        chosen &= self.in_view(rows.end[waits], rows.end[waits])
        if chosen.sum() > MAX_ARROWS:
            chosen &= np.isin(waits, self.analysis.path.handoffs.row)
        if not 0 < chosen.sum() <= MAX_ARROWS:
            return
        style = {"arrowstyle": "-|>", "color": FAINT, "linewidth": 0.5, "mutation_scale": 5, "shrinkA": 0, "shrinkB": 0}
        for wait, source in zip(waits[chosen], sets[chosen]):
            head, tail = self.heights[row_lane[wait]], self.heights[row_lane[source]]
            lean = 0.25 * np.sign(head - tail)
            self.axes.annotate("", (rows.end[wait], head - lean), (rows.done[source], tail + lean), arrowprops=style)
        self.legend["set to wait (if many, only those on the path)"] = Line2D(
            [], [], color=FAINT, linewidth=0.6, marker=">", markersize=3
        )

    def label(self, *, whole: bool) -> None:
        axes, timeline = self.axes, self.timeline
        names = [printable(timeline.hardware.pipes[lane % self.pipes].name, 8) for lane in self.heights]
        axes.set_yticks(list(self.heights.values()), names)
        axes.set_ylim(self.span - 0.55, -0.55)
        beside = axes.get_yaxis_transform()
        busy = self.analysis.busy.lengths(lane_count(timeline)) / max(timeline.cycles, 1)
        if whole:
            for lane, y in self.heights.items():
                axes.text(1.045, y, f"{busy[lane]:.0%}", transform=beside, ha="right", va="center", size=8, color=INK)
            axes.text(1.045, -0.6, "busy", transform=beside, ha="right", va="bottom", size=7, color=FAINT)
        for core in self.cores:
            middle = float(np.mean([y for lane, y in self.heights.items() if lane // self.pipes == core]))
            name = short_name(timeline.cores[core])
            axes.text(
                -0.088, middle, name, transform=beside, rotation=90, ha="center", va="center", size=8, color=FAINT
            )


def legend_entries(panels: Sequence[LanePanel]) -> dict[str, Artist]:
    entries: dict[str, Artist] = {"work": Patch(color=PALETTE[0]), "in flight": Patch(color=tint(PALETTE[0]))}
    for panel in panels:
        entries |= panel.legend
    return entries


def mapped_cores(timeline: Timeline) -> Array:
    """All cores, those that run a block together side by side; past the limit, an even sample."""
    cores = timeline.threads.core[timeline.threads.core >= 0]
    cores = cores[np.sort(np.unique(cores, return_index=True)[1])]
    return np.asarray(cores[np.unique(np.linspace(0, len(cores) - 1, MAX_MAP_CORES).round().astype(np.int64))])


def draw_core_map(axes: Axes, analysis: Analysis, cycles: int) -> None:
    """Every core in miniature: a thin line for each of its pipes but the scalar one, as dark as it is busy."""
    timeline, edges = analysis.timeline, np.linspace(0, cycles, BINS + 1)
    pipes, cores = len(timeline.hardware.pipes), mapped_cores(timeline)
    lines: list[Array] = []
    middles = []
    for core in cores.tolist():
        own = [lane for lane in range(core * pipes + 1, (core + 1) * pipes) if analysis.units.of_lane[lane] >= 0]
        own = own or [core * pipes]
        middles.append(len(lines) + len(own) / 2)
        for lane in own:
            ink = 1 - np.array(to_rgb(pipe_color(lane % pipes)))
            lines.append(1 - analysis.busy.of(lane).coverage(edges)[:, None] * ink)
        lines.append(np.ones((BINS, 3)))
    axes.imshow(np.array(lines), extent=(0, cycles, len(lines), 0), aspect="auto", interpolation="nearest")
    named = np.unique(np.linspace(0, len(cores) - 1, min(len(cores), 7)).round().astype(np.int64))
    axes.set_yticks([middles[n] for n in named], [short_name(timeline.cores[cores[n]]) for n in named], size=7)
