"""Turns loops that walk one stretch of memory into a single loop of wider tiles, or into one tile."""

from collections.abc import Sequence
from typing import NamedTuple

from tiletick.sim.dtypes import I1
from tiletick.sim.ir.control import ForOp
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.memory_ops import Load
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.draft import Draft, Unsupported, first_iteration
from tiletick.sim.tile.rewriting.structure import address_of, shape_of
from tiletick.sim.tile.tidy import tidy


class Nest(NamedTuple):
    loops: Sequence[ForOp]
    """Innermost first."""
    length: int
    """The elements that each of its accesses covers."""


def flattened(launch: TileLaunch, nests: Sequence[Nest], width: int) -> Draft:
    """The tiles that the nests move must all have one shape. Every tile of that shape gets `width` lanes."""
    draft = Draft(launch)
    nests = [Nest([draft.copy_of(loop) for loop in loops], length) for loops, length in nests]
    shapes = {shape_of(op) for nest in nests for op in draft.accesses_in(nest.loops[0])} - {()}
    if len(shapes) != 1 or len(min(shapes)) != 1:
        raise Unsupported("the loops' tiles are not all rows of one length")
    draft.retype(lambda tile: tile._replace(shape=(width,)) if tile.shape in shapes else tile)
    for (inner, *outer), length in nests:
        _stretch(draft, inner, length, width)
        for loop in outer:
            draft.run_once(loop)
        draft.refresh()
    return draft


def _stretch(draft: Draft, loop: ForOp, length: int, width: int) -> None:
    """Makes the loop count elements up to `length`. Each access adds that count to its first iteration's address."""
    accesses = [op for op in draft.accesses_in(loop) if shape_of(op)]
    addressing = draft.sources(value for op in accesses for value in address_of(op)) | {loop.index}
    draft.substitute({old: new for old, new in first_iteration(loop).items() if old in addressing}, inside(loop))
    index = draft.expr(loop.index)
    with draft.before(loop) as b:
        loop.lower, loop.upper, loop.step = (b.constant(bound, index.dtype).value for bound in (0, length, width))
    with draft.at_start(loop.body) as b:
        within = index + b.arange(width).to(index.dtype) < length if length % width else b.full((width,), 1, I1)
    draft.substitute({op.mask: within.value for op in accesses if op.mask}, inside(loop))
    for op in accesses:
        assert op.offsets
        with draft.before(op):
            op.offsets = (draft.expr(op.offsets) + index.to(op.offsets.dtype)).value
        op.mask = op.mask or within.value
    if width >= length:
        draft.run_once(loop)


def share_loads(draft: Draft) -> int:
    """Replaces each load that repeats an earlier one with the earlier one's tile. Returns how many it replaced."""
    tidy(draft.body)
    draft.refresh()
    earlier: dict[tuple[Value | None, ...], Load] = {}
    shared = 0
    for load in draft.loads:
        key = load.pointer, load.offsets, load.mask
        first = earlier.get(key, load)
        later = next((op for op in (load, *draft.around(load)) if draft.share_a_block(op, first)), None)
        between = draft.ops[draft.ops.index(first) : draft.ops.index(load)]
        if first is load or later is None or draft.may_change(load, [*between, *inside(later)]):
            earlier[key] = load
            continue
        [tile] = map(draft.expr, first.results)
        if load.mask and load.other and load.other is not first.other:
            with draft.before(load) as b:
                tile = b.where(draft.expr(load.mask), tile, draft.expr(load.other))
        draft.supersede(load, tile)
        shared += 1
    return shared
