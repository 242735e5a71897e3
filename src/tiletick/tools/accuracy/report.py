"""A validation as a Markdown table, which reads on a terminal too, and as a plot of predicted against measured."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tiletick.sim.io.text import counted, printable
from tiletick.sim.protocols import Prediction
from tiletick.sim.sizes import ceil_div
from tiletick.tools.accuracy.validation import Errors, Score, Validation
from tiletick.traces.plots import render

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_HEADINGS = ("Chip", "Family", "Fitted", "Median", "90%", "Unfitted", "Median", "90%")
_REASONS = 5
_BAND = 1.25
_LEGEND_ROWS = 16


def lines(found: Validation) -> Iterator[str]:
    peer = bool(found.against_tilesim)
    rows = [[*_HEADINGS, *("Shared with tilesim", "Its median", "Ours") * peer]]
    for group in found.groups:
        shared = [*_cells(group.tilesim)[:2], _cells(group.on_tilesim_rows)[1]] * peer
        rows.append([printable(group.chip), printable(group.family), *_cells(group.fitted), *_cells(group.unfitted)])
        rows[-1] += shared
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows if found.scores else ():
        cells = (cell.ljust(width) if n < 2 else cell.rjust(width) for n, (cell, width) in enumerate(zip(row, widths)))
        yield f"| {' | '.join(cells)} |"
    yield ""
    for group in found.against_tilesim:
        (count, median, p90), (_, own, own_p90) = _cells(group.tilesim), _cells(group.on_tilesim_rows)
        yield f"tilesim, on {count} shared rows ({group.family}): median {median}, 90% {p90}; tiletick {own}, {own_p90}"
    yield f"{counted(len(found.scores), 'row')} scored, {found.left_out.total():,} left out" + ":" * bool(
        found.left_out
    )
    for table in sorted({table for table, _ in found.left_out}):
        reasons = [(reason, left) for (name, reason), left in found.left_out.most_common() if name == table]
        if rest := reasons[_REASONS:]:
            reasons[_REASONS:] = [("other reasons, which the JSON lists", sum(left for _, left in rest))]
        yield from (printable(f"{left:7,}  {table}: {reason}", 160) for reason, left in reasons)
    for name, reason in found.unscored.items():
        yield printable(f"not scored: {name}: {reason}")


def row_line(score: Score) -> str:
    own = score.prediction
    figures = f"{own.measured:12.2f} {own.predicted:12.2f} {own.unit:7}{own.error:+8.1%}"
    return printable(f"{figures}  {'fitted' if own.fitted else '      '}  {own.chip} {own.case}", 160)


def _cells(errors: Errors) -> list[str]:
    return [str(errors.rows), f"{errors.median:.1%}", f"{errors.p90:.1%}"] if errors.rows else ["", "", ""]


def plot(found: Validation) -> bytes:
    return render("png", lambda: _figure(found))


def _figure(found: Validation) -> "Figure":
    from matplotlib.figure import Figure

    panels: dict[tuple[str, str], list[Score]] = {}
    for score in found.scores:
        own = score.prediction
        unit = {"us": "µs", "cycles": "cycles", "tokens/s": "tokens/s"}.get(own.unit, "each row's own unit")
        panels.setdefault((_panel(own), unit), []).append(score)
    columns = min(len(panels), 3) or 1
    down = ceil_div(len(panels), columns) or 1
    figure = Figure(figsize=(4.4 * columns + 0.4, 4.5 * down + 0.3), layout="constrained")
    for number, ((title, unit), scores) in enumerate(sorted(panels.items()), 1):
        _draw(figure.add_subplot(down, columns, number), title, unit, scores)
    figure.suptitle(f"Hollow: fitted. Filled: not fitted. Band: within {_BAND - 1:.0%}.", x=0.01, ha="left", size=9)
    return figure


def _panel(own: Prediction) -> str:
    if not own.chip.startswith(("910", "A2", "A3", "Ascend")):
        return printable(own.chip, 40)
    kind = "instructions" if own.unit == "cycles" else "kernels" if own.unit == "us" else "models"
    return f"Ascend: {'library operators' if own.family.startswith('library') else kind}"


def _draw(axes: "Axes", title: str, unit: str, scores: Sequence[Score]) -> None:
    from matplotlib.ticker import EngFormatter, NullFormatter

    own = [score.prediction for score in scores]
    values = [value for each in own for value in (each.measured, each.predicted) if value > 0]
    values += [score.peer for score in scores if score.peer]
    ends = [min(values) / 2, max(values) * 2]
    axes.fill_between(ends, [end * (2 - _BAND) for end in ends], [end * _BAND for end in ends], color="0.92", lw=0)
    axes.plot(ends, ends, color="0.6", lw=0.6)
    if peers := [(score.prediction.measured, score.peer) for score in scores if score.peer]:
        axes.plot(*zip(*peers), "x", color="0.6", markersize=3, markeredgewidth=0.6, label="tilesim")
    for number, family in enumerate(dict.fromkeys(each.family.partition(", ")[0] for each in own)):
        label = printable(family, 40) if number < _LEGEND_ROWS else ""
        for fitted in (True, False):
            chosen = [each for each in own if each.family.partition(", ")[0] == family and each.fitted == fitted]
            points = [each.measured for each in chosen], [each.predicted for each in chosen]
            face = "none" if fitted else f"C{number}"
            axes.plot(*points, "o", color=f"C{number}", mfc=face, ms=3.5, mew=0.7, label="" if fitted else label)
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, aspect="equal")
    axes.set(xlabel=f"measured, {unit}", ylabel=f"predicted, {unit}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:g}" if value < 1 else EngFormatter(sep="")(value))
        axis.set_minor_formatter(NullFormatter())
    axes.tick_params(left=True)
    axes.spines["left"].set_visible(True)
    axes.set_title(title, loc="left")
    axes.legend(loc="upper left", frameon=False, fontsize=7.5)
