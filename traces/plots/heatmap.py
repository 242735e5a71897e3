"""A heat map of the load on the links of an array of routers: a panel for each network."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tiletick.sim.io.text import printable
from tiletick.sim.sizes import ceil_div
from tiletick.sim.timeline.record import Place, Timeline
from tiletick.traces.plots import render

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Loads = Sequence[tuple[Place, float]]
"""Links, each with the share that it carried of all that it could have."""

_STEPS = {"+x": (1, 0), "-x": (-1, 0), "+y": (0, 1), "-y": (0, -1)}
_NODE = 0.19
"""Half a router's side, where routers are 1 apart."""
_ASIDE = 0.11
"""How far the two directions of a link are drawn from its middle."""
_PANEL_INCHES = 4.4
_MAX_PANELS = 4
_MAX_LABELLED = 20


def busiest(timelines: Sequence[Timeline]) -> Timeline | None:
    """The longest launch that ran on an array and used its links."""
    drawable = [t for t in timelines if any(t.hardware.floor) and any(link.place for link in t.links)]
    return max(drawable, key=lambda timeline: timeline.total_cycles, default=None)


def heat_map(timeline: Timeline, kind: str = "png") -> bytes:
    return render(kind, lambda: _figure(timeline))


def _figure(timeline: Timeline) -> "Figure":
    from matplotlib import colormaps
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    floor, cycles = timeline.hardware.floor, max(timeline.cycles, 1)
    shares = {link.name: (link.place, link.carried / link.rate / cycles) for link in timeline.links if link.place}
    networks: dict[str, list[tuple[Place, float]]] = defaultdict(list)
    for place, share in shares.values():
        networks["" if place.way == "dram" else place.network].append((place, share))
    banks = networks.pop("", [])
    names, hottest = sorted(networks)[:_MAX_PANELS] or [""], max(shares, key=lambda name: shares[name][1])

    aspect = min(max(len(floor) / max(map(len, floor)), 0.3), 1.5)
    width = _PANEL_INCHES * (1.3 if len(names) == 1 else 1)
    figure = Figure(figsize=(width * len(names) + 1.2, width * aspect + 1.1), layout="constrained")
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    heat = ListedColormap(colormaps["YlOrRd"]([0.15 + 0.85 * step / 255 for step in range(256)]))
    scale = ScalarMappable(Normalize(0, max(min(shares[hottest][1], 1), 0.01)), heat)
    for axes, name in zip(panels, names):
        _draw_routers(axes, floor, [*networks[name], *banks], scale)
        _draw_links(axes, floor, networks[name], scale)
        axes.set_title(printable(name))
    bar = figure.colorbar(scale, ax=list(panels), shrink=0.7, format=PercentFormatter(1, decimals=0))
    bar.set_label("of what it could carry during the launch")
    title = f"Link load of {timeline.name:.60} on {timeline.hardware.target:.30}"
    verdict = f"The busiest is {hottest:.40}, at {shares[hottest][1]:.0%}"
    figure.suptitle(f"{printable(title)}\n{printable(verdict)}", fontweight="bold")
    figure.supxlabel("Squares are cores, coloured by their busier port. Circles are DRAM banks.", fontsize=8)
    return figure


def _draw_routers(axes: "Axes", floor: Sequence[str], loads: Loads, scale: Any) -> None:
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import Circle, Rectangle

    ports: dict[tuple[int, int, bool], float] = defaultdict(float)
    for place, share in loads:
        if place.way not in _STEPS:
            key = place.x, place.y, place.way == "dram"
            ports[key] = max(ports[key], share)
    shapes: list[Any] = []
    for y, row in enumerate(floor):
        for x, letter in enumerate(row):
            port, bank = ports.get((x, y, False)), ports.get((x, y, True))
            fill, bank_fill = (scale.to_rgba(share) if share else "white" for share in (port, bank))
            if letter == "C" or (port and letter != "D"):
                shapes.append(Rectangle((x - _NODE, y - _NODE), 2 * _NODE, 2 * _NODE, fc=fill, ec="0.3", lw=0.6))
            if letter == "D" or bank:
                shapes.append(Circle((x, y), _NODE * (0.6 if letter == "C" else 1.3), fc=bank_fill, ec="0.1", lw=1))
            elif letter != "C" and not port:
                shapes.append(Circle((x, y), 0.05, fc="0.6", ec="none"))
    axes.add_collection(PatchCollection(shapes, match_original=True, zorder=3))
    width, height = max(map(len, floor)), len(floor)
    axes.set(xlim=(-0.9, width - 0.1), ylim=(height - 0.1, -0.9), aspect="equal")
    axes.set_xticks(range(0, width, ceil_div(width, _MAX_LABELLED)))
    axes.set_yticks(range(0, height, ceil_div(height, _MAX_LABELLED)))
    axes.tick_params(length=0, labelcolor="0.4")
    axes.spines[:].set_visible(False)
    axes.grid(color="0.92", zorder=0)
    axes.set_axisbelow(True)


def _draw_links(axes: "Axes", floor: Sequence[str], loads: Loads, scale: Any) -> None:
    """A link that wraps round the torus leaves the array on one side, and comes back in on the other."""
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import FancyArrow

    width, height = max(map(len, floor)), len(floor)
    loads = [(place, share) for place, share in loads if place.way in _STEPS]
    two_way = len({place.way for place, _ in loads}) > len({place.way[1] for place, _ in loads})
    arrows = []
    for place, share in loads:
        dx, dy = _STEPS[place.way]
        thickness = (0.04 + 0.16 * min(share / scale.norm.vmax, 1)) * (0.65 if two_way else 1)
        wrapped = (place.x + dx) % width - dx, (place.y + dy) % height - dy
        for x, y in {(place.x, place.y), wrapped}:
            x0, y0 = x + dx * _NODE - dy * _ASIDE * two_way, y + dy * _NODE + dx * _ASIDE * two_way
            style: dict[str, Any] = {"width": thickness, "head_width": thickness + 0.1, "head_length": 0.15, "lw": 0}
            length, colour = 1 - 2 * _NODE, scale.to_rgba(share)
            arrows.append(FancyArrow(x0, y0, dx * length, dy * length, length_includes_head=True, fc=colour, **style))
    axes.add_collection(PatchCollection(arrows, match_original=True, zorder=2))
