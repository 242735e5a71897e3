"""Figures as PNG, SVG or PDF, all in one style. matplotlib is imported only when one is drawn."""

import io
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiletick.sim.io.output import whole_file
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.timeline.record import Timeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
_DPI = 160
_STYLE: dict[str, Any] = {
    "font.size": 8.5,
    "text.parse_math": False,  # a kernel's name may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "tiletick",
    "pdf.fonttype": 42,
    "hatch.linewidth": 0.5,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "ytick.left": False,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
}
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def write_figure(timelines: Sequence[Timeline], path: str | Path) -> None:
    """The suffix chooses PNG, SVG or PDF."""
    from tiletick.traces.plots.timelines import run_figure

    _write(path, lambda: run_figure(timelines))


def figure_png(timelines: Sequence[Timeline]) -> bytes:
    from tiletick.traces.plots.timelines import run_figure

    return render("png", lambda: run_figure(timelines))


def write_comparison(runs: Sequence[tuple[str, Timeline]], path: str | Path) -> None:
    """Launches, each with a name for it, one above the other on one axis of time."""
    from tiletick.traces.plots.timelines import comparison_figure

    _write(path, lambda: comparison_figure(runs))


def figure_format(path: str | Path) -> str:
    if (suffix := Path(path).suffix.lower()[1:]) not in FORMATS:
        raise InputError("a figure's name must end in .png, .svg or .pdf", Site(str(path)))
    return suffix


def _write(path: str | Path, build: Callable[[], "Figure"]) -> None:
    data = render(figure_format(path), build)
    with whole_file(path) as file:
        file.write(data)


def render(kind: str, build: Callable[[], "Figure"]) -> bytes:
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(), io.BytesIO() as data:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        build().savefig(data, format=kind, dpi=_DPI, metadata=_UNDATED[kind])
        return data.getvalue()
