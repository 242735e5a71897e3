"""Writes the `miscompile` finding."""

from typing import Any, NamedTuple

import numpy as np

from tiletick.frontends.python.arrays import HostArray
from tiletick.frontends.triton.arguments import Unbacked
from tiletick.frontends.triton.miscompiles.blame import Step, Store
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import row_major
from tiletick.sim.timeline.findings import Finding, Label
from tiletick.sim.timeline.record import Timeline

_FIX = (
    "try another release (`tiletick compilers`), `multibuffer=False` or other tile sizes, and report it to the "
    "compiler's makers with the HIVM that `-o` saves"
)


class Element(NamedTuple):
    argument: str
    position: tuple[int, ...]
    got: Any
    expected: Any
    low: float
    high: float


class Wrong(NamedTuple):
    """The first wrong element of a buffer, and what is known of its making."""

    timeline: Timeline
    element: Element
    total: int
    """How many of the buffer's elements are wrong."""
    row: int | None
    """The compiled kernel's last store to it."""
    store: Store | None
    """The reference's."""
    parting: Step | None
    kernel: Site


def describe(wrong: Wrong) -> Finding:
    timeline, element, total, row, store, parting, kernel = wrong
    name = f"{element.argument}[{', '.join(map(str, element.position))}]"
    got, expected = _shown(element.got), _shown(element.expected)
    labels, notes = [], []
    if store:
        verdict = "the compiled kernel never writes it" if row is None else f"the compiled kernel leaves {got}"
        program = ", ".join(map(str, store.block))
        site = store.step.op.site
        labels.append(Label(site, f"program ({program}) should leave {expected} in {name}; {verdict}"))
    if parting:
        text = f"the two first part here: the compiled kernel does not hold the values of this `{parting.op.name}`"
        labels.append(Label(parting.op.site, text))
    if row is not None and not (store and timeline.form(row).site[:2] == store.step.op.site[:2]):
        text = "" if store else ", which the source never writes"
        labels.append(Label(timeline.form(row).site, f"the compiled kernel stores {got} to {name}{text}", row))
    elif row is not None:
        labels[0] = labels[0]._replace(site=timeline.form(row).site, row=row)
    if element.low < element.high:
        notes.append(f"rounding and the order of sums allow {element.low:.9g} to {element.high:.9g}")
    return Finding(
        "miscompile",
        "error",
        f"the compiled {timeline.name} gives {name} = {got}, and its source gives {expected}; "
        f"`{element.argument}` is wrong in {total:,} of its elements",
        labels or [Label(kernel)],
        notes,
        _FIX,
        details={
            "fault": element.argument,
            "argument": element.argument,
            "index": list(element.position),
            "got": _plain(element.got),
            "expected": _plain(element.expected),
            "wrong": total,
        },
    )


def index_in(argument: HostArray | Unbacked, offset: int) -> tuple[int, ...] | None:
    """Of the argument's element that lies `offset` bytes from its first. None if it has none there."""
    if isinstance(argument, HostArray):
        shape, strides = argument.shape, argument.strides
    else:
        shape = argument.spec.shape if argument.spec else ()
        strides = tuple(stride * argument.dtype.numpy.itemsize for stride in row_major(shape))
    offset -= sum(min(stride, 0) * (size - 1) for size, stride in zip(shape, strides))
    index = [0] * len(shape)
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
        if strides[axis] and shape[axis] > 1:
            steps, offset = divmod(offset, abs(strides[axis]))
            if not 0 <= steps < shape[axis]:
                return None
            index[axis] = steps if strides[axis] > 0 else shape[axis] - 1 - steps
    return tuple(index) if offset == 0 else None


def _shown(number: Any) -> str:
    return str(int(number)) if np.asarray(number).dtype.kind in "iub" else f"{float(number):.8g}"


def _plain(number: Any) -> int | float | str:
    """JSON has no NaN and no infinity."""
    if np.asarray(number).dtype.kind in "iub":
        return int(number)
    return float(number) if np.isfinite(float(number)) else str(float(number))
