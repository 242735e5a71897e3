"""The figure of a run, and of two runs on one axis."""

import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from tiletick.sim.engine.recorder import Numbering
from tiletick.sim.io.text import counted, printable
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.analysis import Analysis
from tiletick.traces.naming import core_noun, extent
from tiletick.traces.plots.lanes import (
    BINS,
    FAINT,
    INK,
    LANE,
    MAX_SHAPES,
    SCALAR,
    LanePanel,
    draw_core_map,
    legend_entries,
    mapped_cores,
)

WIDTH = 10.0
"""Inches, as are all lengths here."""
_LEFT, _RIGHT, _LANE, _TEXT_LINE, _AXIS, _LEGEND = 0.95, 0.55, 0.27, 0.16, 0.5, 0.3
_WRAP = 140
_TITLE_LETTERS = 96
"""About as many as fit across at full size."""
_KERNEL_ROWS = 8


class _Panel(NamedTuple):
    title: str
    caption: str
    height: float
    draw: Callable[[Axes], None]
    extent: float
    unit: str = "cycles"
    origin: float = 0


def run_figure(timelines: Sequence[Timeline]) -> Figure:
    if not timelines:
        return _stack([_Panel("Nothing was launched", "", 0.3, lambda axes: axes.set_axis_off(), 1)])
    timeline = max(timelines, key=lambda timeline: timeline.total_cycles)
    analysis, cycles = Analysis(timeline), _horizon(timeline)
    lanes = LanePanel(analysis)
    panels = [_launches_panel(timelines)] if len(timelines) > 1 else []
    title = "The longest, " * bool(panels) + _headline(timeline)
    panels.append(_Panel(title, analysis.bound.sentence, lanes.span * _LANE, lambda a: lanes.draw(a, cycles), cycles))
    if stretch := lanes.close_up():
        first, last = stretch
        draw = partial(lanes.draw, cycles=last, origin=first)
        panels.append(_Panel("", "A stretch from the middle, enlarged.", lanes.span * _LANE, draw, last, origin=first))
    if (used := len(set(timeline.threads.core.tolist()) - {-1})) > len(lanes.cores):
        shown = len(mapped_cores(timeline))
        part = f"{'All' if shown == used else f'{shown} of'} {counted(used, core_noun(timeline.hardware))}"
        caption = f"{part}: a line for each pipe, in the colours above."
        height = min(0.3 + 0.07 * shown, 3.6)
        panels.append(_Panel("", caption, height, lambda axes: draw_core_map(axes, analysis, cycles), cycles))
    return _stack(panels, lambda: legend_entries([lanes]))


def comparison_figure(runs: Sequence[tuple[str, Timeline]]) -> Figure:
    cycles = max(_horizon(timeline) for _, timeline in runs)
    drawn = [LanePanel(Analysis(timeline)) for _, timeline in runs]
    panels = [
        _Panel(
            f"{printable(name, 40)}: {_headline(timeline)}",
            lanes.analysis.bound.sentence,
            lanes.span * _LANE,
            partial(lanes.draw, cycles=cycles),
            cycles,
        )
        for (name, timeline), lanes in zip(runs, drawn)
    ]
    return _stack(panels, lambda: legend_entries(drawn))


def _horizon(timeline: Timeline) -> int:
    """A deadlock gets room to the right, to show what goes on waiting."""
    return max(round(timeline.cycles * (1.3 if timeline.rows.state.any() else 1)), 10)


def _headline(timeline: Timeline) -> str:
    return (
        f"{printable(timeline.name, 40)} on {printable(timeline.hardware.target, 24)}, "
        f"{extent(timeline)}: {counted(timeline.total_cycles, 'cycle')}, "
        f"{timeline.time_us:,.2f} µs" + " (a sample is drawn)" * bool(timeline.skipped_cycles)
    )


def _launches_panel(timelines: Sequence[Timeline]) -> _Panel:
    """A row for each of the kernels with the most time, and one for the rest."""
    times = np.array([timeline.time_us for timeline in timelines])
    numbers: Numbering[str] = Numbering()
    kernel, ends = np.array([numbers[timeline.name] for timeline in timelines]), np.cumsum(times)
    total, names = float(ends[-1]), list(numbers)
    ranked = np.argsort(-np.bincount(kernel, times), kind="stable").tolist()
    rows = [(names[number], kernel == number) for number in ranked[:_KERNEL_ROWS]]
    if len(ranked) > _KERNEL_ROWS:
        rows[-1] = "others", np.isin(kernel, ranked[_KERNEL_ROWS - 1 :])

    def draw(axes: Axes) -> None:
        beside = axes.get_yaxis_transform()
        for y, (name, own) in enumerate(rows):
            axes.axhspan(y, y + 0.42, color=LANE, linewidth=0, zorder=0)
            if own.sum() <= MAX_SHAPES:
                bars, edge = list(zip((ends - times)[own], times[own])), 0.5 if len(timelines) < 200 else 0
                axes.broken_barh(bars, (y, 0.42), facecolor=SCALAR, edgecolor="white", linewidth=edge)
            else:
                edges = np.linspace(0, total, BINS + 1)
                so_far = np.interp(edges, np.r_[0, ends], np.r_[0, np.cumsum(times * own)])
                filled = np.diff(so_far) * BINS / (total or 1)
                axes.stairs(y + 0.42 * (1 - filled), edges, baseline=y + 0.42, fill=True, color=SCALAR, linewidth=0)
            axes.text(0, y - 0.04, printable(f"{name} x {own.sum():,}", 90), va="bottom", size=7, color=FAINT)
            share = times[own].sum() / (total or 1)
            axes.text(1.045, y + 0.2, f"{share:.0%}", transform=beside, ha="right", va="center", size=8, color=INK)
        axes.set(yticks=[], ylim=(len(rows) - 0.4, -0.6))

    title = f"{counted(len(timelines), 'launch', 'launches')}: {total:,.2f} µs"
    return _Panel(title, "", 0.3 * len(rows), draw, max(total, 1e-3), "µs")


def _stack(panels: Sequence[_Panel], legend: Callable[[], dict[str, Any]] = dict) -> Figure:
    """Places are worked out in inches, so that a lane is as high in every figure. `legend` is asked after drawing."""
    captions = [textwrap.wrap(printable(panel.caption, 3 * _WRAP), _WRAP) for panel in panels]
    heads = [0.24 * bool(panel.title) + _TEXT_LINE * len(lines) + 0.1 for panel, lines in zip(panels, captions)]
    height = 0.12 + sum(heads) + sum(panel.height + _AXIS for panel in panels) + _LEGEND
    figure = Figure((WIDTH, height))
    top = height - 0.12
    for panel, lines, head in zip(panels, captions, heads):
        size = 10.5 * min(1, _TITLE_LETTERS / max(len(panel.title), 1))
        figure.text(_LEFT / WIDTH, top / height, panel.title, va="top", size=size, weight="bold", color=INK)
        figure.text(_LEFT / WIDTH, (top - 0.24 * bool(panel.title)) / height, "\n".join(lines), va="top", color=FAINT)
        top -= head + panel.height
        axes = figure.add_axes((_LEFT / WIDTH, top / height, 1 - (_LEFT + _RIGHT) / WIDTH, panel.height / height))
        panel.draw(axes)
        axes.set_xlim(panel.origin, panel.extent)
        axes.set_xlabel(panel.unit, color=FAINT, labelpad=2)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}"))
        top -= _AXIS
    if entries := legend():
        figure.legend(
            entries.values(),
            entries,
            loc="lower center",
            ncols=len(entries),
            frameon=False,
            fontsize=8,
            handlelength=1.6,
        )
    return figure
