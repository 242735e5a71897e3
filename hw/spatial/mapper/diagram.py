"""A diagram of a mapping: the array with each core's first program, and a panel for each load with its broadcasts."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from tiletick.hw.spatial.lowering.mapping import OWN, Factors, Mapping
from tiletick.hw.spatial.lowering.problem import Problem
from tiletick.hw.spatial.lowering.schedule import waves_of
from tiletick.hw.spatial.lowering.wording import describe_fetch, describe_placement
from tiletick.sim.io.text import printable
from tiletick.sim.ir.program import Op
from tiletick.sim.sizes import ceil_div

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_LOADS = 5
_PANELS_A_ROW = 3
_PANEL_INCHES = 3.6
_MAX_LABELLED = 12
_HALF = 0.36
"""Of a core's side, where cores are 1 apart."""
_INK = "#1f2937"


def diagram(problem: Problem, mapping: Mapping) -> "Figure":
    from matplotlib.figure import Figure

    outline, chip, usages = problem.outline, problem.chip, problem.footprints.usages
    heaviest = sorted(outline.loads, key=lambda load: -usages[load].bytes.sum())[:_MAX_LOADS]
    loads = [load for load in outline.loads if load in heaviest]
    # A single panel is not left alone on the second row.
    across = len(loads) + 1 if len(loads) <= _PANELS_A_ROW else _PANELS_A_ROW
    down, aspect = ceil_div(len(loads) + 1, across), min(max(chip.rows / chip.columns, 0.3), 2)
    size = max(across, 2) * _PANEL_INCHES, down * (_PANEL_INCHES * aspect + 0.45) + 0.7
    figure = Figure(figsize=size, layout="constrained")
    _, programs, active = (array[0] for array in waves_of(problem, mapping.placement))
    for number, load in enumerate([None, *loads], 1):
        axes = figure.add_subplot(down, across, number)
        if load is None:
            _draw_cores(axes, problem, mapping, {(x, y): "#e5e7eb" for y, x in np.argwhere(active)})
            _draw_programs(axes, problem, {(x, y): programs[y, x] for y, x in np.argwhere(active)})
        else:
            _draw_load(axes, problem, mapping, load, {(x, y): programs[y, x] for y, x in np.argwhere(active)})
    title = f"Mapping of {outline.name:.60} on {chip.figures.name:.30}"
    figure.suptitle(f"{printable(title)}\n{describe_placement(problem, mapping.placement)}", fontweight="bold")
    key = "Cores of one colour read the same tiles. A dot reads DRAM, and its arrows are its broadcast."
    figure.supxlabel(key, fontsize=8)
    return figure


def _draw_cores(axes: "Axes", problem: Problem, mapping: Mapping, colours: dict[tuple[int, int], object]) -> None:
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import Rectangle

    chip = problem.chip
    squares = [
        Rectangle((x - _HALF, y - _HALF), 2 * _HALF, 2 * _HALF, fc=colours.get((x, y), "white"), ec="0.7", lw=0.5)
        for y, x in np.ndindex(chip.rows, chip.columns)
    ]
    axes.add_collection(PatchCollection(squares, match_original=True))
    axes.set(xlim=(-0.6, chip.columns - 0.4), ylim=(chip.rows - 0.4, -0.6), aspect="equal", xticks=[], yticks=[])
    axes.set(xlabel=_label(mapping.placement.columns), ylabel=_label(mapping.placement.rows))
    axes.spines[:].set_visible(False)


def _label(factors: Factors) -> str:
    return " x ".join(f"{factor} of {axis}" for axis, factor in factors)


def _draw_programs(axes: "Axes", problem: Problem, programs: dict[tuple[int, int], int]) -> None:
    grid = problem.launch.grid
    rank = max((axis + 1 for axis, size in enumerate(grid) if size > 1), default=1)
    axes.set_title("Program ids in the first wave")
    for (x, y), program in programs.items() if max(problem.chip.rows, problem.chip.columns) <= _MAX_LABELLED else ():
        text = ",".join(map(str, np.unravel_index(program, grid[::-1])[::-1][:rank]))
        size = min(8, 230 / problem.chip.columns / len(text))
        axes.text(x, y, text, ha="center", va="center", fontsize=size, color=_INK)


def _draw_load(
    axes: "Axes", problem: Problem, mapping: Mapping, load: Op, programs: dict[tuple[int, int], int]
) -> None:
    from matplotlib import colormaps

    usage, placement = problem.footprints.usages[load], mapping.placement
    fetch = mapping.loads[problem.outline.loads.index(load)]
    tiles = {core: usage.signature[program] if usage.regular else program for core, program in programs.items()}
    shared = [tile for tile in dict.fromkeys(tiles.values()) if list(tiles.values()).count(tile) > 1]
    palette = colormaps["Set3"]
    colours = {
        core: palette(shared.index(tile) % palette.N) if tile in shared else "#e5e7eb" for core, tile in tiles.items()
    }
    _draw_cores(axes, problem, mapping, dict(colours))
    name = printable(problem.outline.names[load][:30])
    axes.set_title(textwrap.fill(f"{name} (line {load.site.line}): {describe_fetch(problem, mapping, load)}", 40))
    senders = sorted({problem.sender(placement, load, fetch, *core) for core in programs})
    axes.scatter(
        [x for x, _ in senders], [y for _, y in senders], s=14 if fetch.source == OWN else 45, color=_INK, zorder=3
    )
    height, width = problem.group(placement, load, fetch.source)
    for x, y in senders:
        left, top = x - x % width, y - y % height
        lines = [((x, y), (end, y)) for end in (left, left + width - 1)]
        lines += [((at, y), (at, end)) for at in range(left, left + width) for end in (top, top + height - 1)]
        for start, end in (line for line in lines if line[0] != line[1]):
            style = {"arrowstyle": "-|>", "color": _INK, "lw": 1.1, "shrinkA": 0, "shrinkB": 0}
            axes.annotate("", end, start, arrowprops=style)
