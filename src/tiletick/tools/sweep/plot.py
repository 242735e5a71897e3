"""Time against the axis with the most values, a line for each choice of the others. Invalid points are crosses."""

from typing import TYPE_CHECKING, Any

from tiletick.sim.io.text import printable
from tiletick.sim.sizes import ceil_div
from tiletick.tools.sweep.axes import factor_of, spelled
from tiletick.tools.sweep.table import Table
from tiletick.traces.plots import render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LINES = 10
_MAX_TICKS = 16
_FAULT = "#c0392b"
_COLOURS = (
    "#1f77b4",
    "#ff7f0e",
    "#2ca02c",
    "#9467bd",
    "#8c564b",
    "#17becf",
    "#e377c2",
    "#bcbd22",
    "#393b79",
    "#637939",
)


def plot(table: Table) -> bytes:
    return render("png", lambda: _figure(table))


def _figure(table: Table) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

    space = table.space
    chosen = [*space.scaled, *(axis.name for axis in space.plan.axes)] or table.names
    across = max(chosen, key=lambda name: len(_ticks(table, name)))
    ticks = _ticks(table, across)
    lines: dict[str, list[dict[str, Any]]] = {}
    for row in table.rows:
        lines.setdefault(table.label(row, [name for name in chosen if name != across]), []).append(row)

    # Lines stand a little apart, so that equal times do not hide each other.
    shifts = {id(row): (n - (len(lines) - 1) / 2) / len(lines) for n, rows in enumerate(lines.values()) for row in rows}

    def place(row: dict[str, Any]) -> float:
        return ticks.index(spelled(row["values"][across])) + 0.2 * shifts[id(row)]

    figure = Figure(figsize=(9, 5.2), layout="constrained")
    axes, strip = figure.subplots(2, sharex=True, height_ratios=[7, 1])
    valid = {label: sorted((row for row in rows if row["valid"]), key=place) for label, rows in lines.items()}
    valid = {label: rows for label, rows in valid.items() if rows}
    fastest = sorted(valid, key=lambda label: min(row["time_us"] for row in valid[label]))[:_MAX_LINES]
    colours = dict(zip((label for label in valid if label in fastest), _COLOURS))
    joined = "-" if _number(ticks[-1]) is not None else ""
    for label, rows in valid.items():
        style: dict[str, Any] = {"color": colours.get(label, "0.8"), "zorder": 1 + (label in colours), "markersize": 4}
        named = printable(label, 70) if label in colours else ""
        axes.plot(list(map(place, rows)), [row["time_us"] for row in rows], f"o{joined}", label=named, **style)
    for mark, marker, size in (("base", "s", 90), ("best", "*", 260)):
        if rows := [row for row in table.rows if row[mark] and row["valid"]]:
            times = [row["time_us"] for row in rows]
            axes.scatter(
                list(map(place, rows)), times, size, "none", marker=marker, edgecolors="k", label=mark, zorder=3
            )

    faults = list(dict.fromkeys(row["status"] for row in table.rows if not row["valid"]))
    for label, rows in lines.items():
        rows = [row for row in rows if not row["valid"]]
        places, levels = list(map(place, rows)), [faults.index(row["status"]) for row in rows]
        strip.plot(places, levels, "x", color=colours.get(label, "0.5") if len(lines) > 1 else _FAULT)
    strip.set_yticks(range(len(faults)), faults, color=_FAULT)
    strip.set_ylim(len(faults) - 0.4, -0.6)
    step = ceil_div(len(ticks), _MAX_TICKS)
    strip.set_xticks(range(0, len(ticks), step), [printable(tick, 24) for tick in ticks[::step]])
    strip.set_xlabel(printable(across))
    strip.set_xlim(-0.5, len(ticks) - 0.5)
    strip.get_gridspec().set_height_ratios([12, 0.01 + 0.8 * len(faults)])

    times = [row["time_us"] for rows in valid.values() for row in rows]
    if times and max(times) > 20 * min(times) > 0:
        axes.set_yscale("log")
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=FormatStrFormatter("%g"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.1 * max(times, default=1) or 1)
    axes.set_ylabel("simulated time, µs")
    axes.grid(axis="y", color="0.9")
    axes.tick_params(bottom=False)
    axes.spines["bottom"].set_visible(bool(faults))
    best = f"best: {table.label(table.best[0])}, {table.best[0]['time_us']:.2f} µs" if len(table.best) == 1 else ""
    title = f"{printable(space.path, 90)}\n{printable(best, 120) if table.best else 'no point is valid'}"
    axes.set_title(title.strip(), loc="left")
    if valid:
        figure.legend(loc="outside right center", frameon=False, labelspacing=0.9)
    return figure


def _ticks(table: Table, name: str) -> list[str]:
    """Evenly spaced, and in order if they are numbers."""
    ticks = list(dict.fromkeys(spelled(row["values"][name]) for row in table.rows))
    return sorted(ticks, key=lambda tick: (_number(tick) is not None, _number(tick) or 0))


def _number(tick: str) -> float | None:
    try:
        return factor_of(tick) or float(tick)
    except ValueError:
        return None
