"""Turns loops that walk one stretch of memory into a single loop of wider tiles, or into one tile."""

from collections.abc import Sequence
from typing import NamedTuple

from tiletick.sim.dtypes import I1
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.tidy import tidy
from tiletick.tools.advise.rewriting.draft import Draft, Unsupported
from tiletick.tools.advise.rewriting.structure import address_of, operand, shape_of


class Nest(NamedTuple):
    loops: Sequence[Op]
    """Innermost first."""
    length: int
    """The elements that each of its accesses covers."""


def flattened(launch: TileLaunch, nests: Sequence[Nest], width: int) -> Draft:
    """Every tile of the nests' one shape gets `width` lanes."""
    draft = Draft(launch)
    nests = [Nest([draft.twins[loop] for loop in loops], length) for loops, length in nests]
    shapes = {shape_of(op) for nest in nests for op in draft.accesses_in(nest.loops[0])} - {()}
    if len(shapes) != 1 or len(min(shapes)) != 1 or any(loop.name != "for" for n in nests for loop in n.loops):
        raise Unsupported("the loops' tiles are not all rows of one length")
    draft.retype(lambda tile: tile._replace(shape=(width,)) if tile.shape in shapes else tile)
    for (inner, *outer), length in nests:
        _stretch(draft, inner, length, width)
        for loop in outer:
            draft.run_once(loop)
        draft.refresh()
    return draft


def _stretch(draft: Draft, loop: Op, length: int, width: int) -> None:
    """Each access starts where its first iteration did, and moves on by a new index."""
    body, accesses = loop.regions[0].entry, [op for op in draft.accesses_in(loop) if shape_of(op)]
    addressing = draft.sources(value for op in accesses for value in address_of(op))
    first = zip(body.arguments, [loop.operands[0], *loop.operands[3:]])
    draft.substitute({old: new for old, new in first if old in addressing or old is body.arguments[0]}, inside(loop))
    with draft.before(loop) as b:
        bounds = [b.constant(bound, body.arguments[0].dtype).value for bound in (0, length, width)]
    loop.operands = [*bounds, *loop.operands[3:]]
    index = draft.expr(body.arguments[0])
    with draft.before(body.ops[0]) as b:
        within = index + b.arange(width).to(index.dtype) < length if length % width else b.full((width,), 1, I1)
    draft.substitute({mask: within.value for op in accesses for mask in op.group("mask")}, inside(loop))
    for op in accesses:
        with draft.before(op) as b:
            offsets = draft.expr(op.group("offsets")[0])
            moved = offsets + index.to(offsets.dtype)
        op.operands = [moved.value if role == "offsets" else value for role, value in zip(op.roles, op.operands)]
        if not op.group("mask"):
            op.operands, op.roles = [*op.operands, within.value], [*op.roles, "mask"]
    if width >= length:
        draft.run_once(loop)


def share_loads(draft: Draft) -> int:
    """A load of what an earlier one still holds takes that one's tile. Returns how many loads went."""
    tidy(draft.body)
    draft.refresh()
    earlier: dict[tuple[Value, ...], Op] = {}
    shared = 0
    for load in [op for op in draft.accesses if op.name == "load"]:
        key = (*address_of(load), *load.group("mask"))
        first, outer = earlier.get(key, load), [load, *draft.around(load)]
        later = next((op for op in outer if draft.blocks[op] is draft.blocks[first]), None)
        between = draft.ops[draft.ops.index(first) : draft.ops.index(load)]
        if first is load or later is None or draft.may_change(load, [*between, *inside(later)]):
            earlier[key] = load
            continue
        tile, other = draft.expr(first.results[0]), operand(load, "other")
        if other and other is not operand(first, "other"):
            with draft.before(load) as b:
                tile = b.where(draft.expr(load.group("mask")[0]), tile, draft.expr(other))
        draft.supersede(load, tile)
        shared += 1
    return shared
