"""The axes along which a launch's programs share their loads."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from tiletick.hw.spatial.lowering.footprints import Footprints
from tiletick.hw.spatial.lowering.outline import Outline
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.control import ForOp
from tiletick.sim.ir.program import Op

PROGRAM = "program"
"""The one axis of a launch whose programs are simply taken in order."""
_MOST_COMPARED = 4


class Axes(NamedTuple):
    """The programs, arranged as an array."""

    sizes: Mapping[str, int]
    programs: Array
    """Their numbers, in which x varies fastest."""
    ignored: Mapping[Op, frozenset[str]]
    """For each load, the axes along which programs read the same."""


def find_axes(outline: Outline, footprints: Footprints, grid: tuple[int, int, int]) -> list[Axes]:
    """Those that show the most reuse, and then the programs in order.

    The grid's own axes serve if they explain it all. Otherwise the program id is split, as by `//` and `%`, and the
    axes come from who shares the heaviest loads: `i` tells one load's blocks apart and `j` the other's, within each
    `group` that shares nothing with the others; `rest` counts the programs that share both.
    """
    count, usages = footprints.programs, footprints.usages
    shared = [op for op in outline.loads if usages[op].regular and not usages[op].written]
    classes = {op: _numbered(usages[op].signature) for op in shared}

    def arranged(coordinates: Mapping[str, Array]) -> Axes | None:
        kept = {name: values for name, values in coordinates.items() if values.any()}
        sizes = {name: int(values.max()) + 1 for name, values in kept.items()}
        if prod(sizes.values()) != count or not kept:
            return None
        programs = np.empty(tuple(sizes.values()), np.int64)
        programs[tuple(kept.values())] = np.arange(count)
        return _with_ignored(sizes, programs, outline, classes)

    def distinct_bytes(axes: Axes) -> float:
        return sum(usages[op].bytes.sum() / prod(axes.sizes[name] for name in axes.ignored[op]) for op in shared)

    in_order = _with_ignored({PROGRAM: count}, np.arange(count), outline, classes)
    partial = [op for op in shared if 1 < classes[op].max(initial=0) + 1 < count]
    heaviest = sorted(partial, key=lambda op: -usages[op].bytes.sum())
    partitions = list({classes[op].tobytes(): classes[op] for op in heaviest}.values())[:_MOST_COMPARED]
    own = arranged(dict(zip("zyx", np.unravel_index(np.arange(count), grid[::-1])))) if count else None
    found = [own, *(arranged(_crossed(*pair)) for pair in combinations(partitions, 2))]
    found += [arranged({"group": each, "rest": _ranks(each, np.arange(count))}) for each in partitions]
    best = min([in_order, *filter(None, found)], key=distinct_bytes)
    if best is not in_order:
        return [best, in_order]
    # With nothing to share, the grid's axes may still spread uneven work, as in causal attention.
    return [own, in_order] if own and len(own.sizes) > 1 else [in_order]


def _with_ignored(sizes: Mapping[str, int], programs: Array, outline: Outline, classes: Mapping[Op, Array]) -> Axes:
    ignored = dict.fromkeys(outline.loads, frozenset[str]())
    for op, numbers in classes.items():
        table = numbers[programs]
        ignored[op] = frozenset(name for axis, name in enumerate(sizes) if not np.diff(table, axis=axis).any())
    return Axes(sizes, programs, ignored)


def _numbered(values: Array) -> Array:
    """From 0, in the order of their first appearance."""
    _, first, numbers = np.unique(values, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[numbers])


def _ranks(groups: Array, values: Array) -> Array:
    """How many different values of its group are below each one."""
    span = int(values.max()) + 1
    keys, numbers = np.unique(groups * span + values, return_inverse=True)
    return np.asarray(numbers - np.searchsorted(keys, groups * span))


def _crossed(first: Array, second: Array) -> dict[str, Array]:
    """One step joins all of a group, if it is a full product. Anything else is of no use anyway."""
    least = np.full(int(second.max()) + 1, len(first))
    np.minimum.at(least, second, first)
    group = _numbered(least[second])
    rest = _ranks(_numbered(first * len(least) + second), np.arange(len(first)))
    return {"group": group, "i": _ranks(group, first), "j": _ranks(group, second), "rest": rest}


def steady_loops(outline: Outline, footprints: Footprints, load: Op) -> tuple[Sequence[tuple[Op, int, bool]], bool]:
    """The kernel's loops that a load can be hoisted over, innermost first, and whether they are all that enclose it.

    Each comes with its trips, and whether the load's addresses change with it.
    """
    usage, loops = footprints.usages[load], list[tuple[Op, int, bool]]()
    if not usage.regular or usage.written:
        return (), False
    for op in reversed(outline.around[load]):
        if not isinstance(op, ForOp) or not (trips := footprints.trips.get(op)):
            return loops, False
        loops.append((op, trips, trips == 1 or outline.varies_with(load, op)))
    return loops, True
