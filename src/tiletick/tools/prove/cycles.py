"""Finds the counters that only choose a slot or an id, such as `count` in `slot = count % 2`.

Only the remainder of such a counter matters, so the proof keeps it as a small number, and not as an unknown.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from math import lcm
from typing import NamedTuple

from tiletick.sim.ir import arith
from tiletick.sim.ir.control import ControlOp, LoopOp
from tiletick.sim.ir.def_use import DefUse, flows, reachable
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value

LONGEST_PERIOD = 12


class Cycle(NamedTuple):
    """What is known of one of the values through which a counter passes."""

    period: int
    is_costly: bool
    """To keep it would multiply the paths: it holds the counter between the loops that use it, or those talk to another
    core, which has counters of its own.
    """


def find_cycles(
    body: Region, def_use: DefUse, needed: Collection[Value], roots: Collection[Value], talks: Callable[[Op], bool]
) -> dict[Value, Cycle]:
    """`roots` are the values that an instruction or a branch uses directly, and `needed` all that they come from."""
    linked: dict[Value, list[Value]] = defaultdict(list)
    for op in body.walk():
        steps = [(op.lhs, op.result)] if _is_step(op, def_use) and isinstance(op, arith.AddI) else []
        for source, target in (*flows(op), *steps):
            if target in needed and not target.space and def_use.constant(source) is None:
                linked[source].append(target)
                linked[target].append(source)
    loops = dict(_innermost_loops(body.entry, None))
    cycles: dict[Value, Cycle] = {}
    seen: set[Value] = set()
    for first in linked:
        if first in seen:
            continue
        seen |= (values := reachable([first], linked))
        users = {op for value in values for op in def_use.users[value] if not isinstance(op, ControlOp)}
        users = {op for op in users if any(result in needed for result in op.results)}
        period = lcm(*(1 if _is_step(op, def_use) else modulus_of(op, def_use) for op in users))
        if not 1 < period <= LONGEST_PERIOD or not all(_is_count(value, def_use, roots) for value in values):
            continue
        using = {loop for op in users if (loop := loops[op])}
        ops = [op for loop in using for op in inside(loop)]
        busy = {value for op in ops for value in op.results}
        busy.update(value for op in (*using, *ops) for region in op.regions for value in region.entry.arguments)
        is_talking = any(map(talks, ops))
        cycles.update({value: Cycle(period, is_talking or value not in busy) for value in values})
    return cycles


def modulus_of(op: Op, def_use: DefUse) -> int:
    """What it divides its first operand by, if it gives the remainder of that. Otherwise 0."""
    if not isinstance(op, arith.Mod | arith.RemSI | arith.RemUI | arith.AndI):
        return 0
    number = max(int(def_use.constant(op.rhs) or 0), 0)
    if isinstance(op, arith.AndI):
        return number + 1 if number and (number + 1).bit_count() == 1 else 0
    return number


def _is_step(op: Op, def_use: DefUse) -> bool:
    return isinstance(op, arith.AddI) and (def_use.constant(op.rhs) or 0) > 0


def _is_count(value: Value, def_use: DefUse, roots: Collection[Value]) -> bool:
    """Whether it is only made by counting up from numbers that are not negative, and steers nothing directly."""
    maker, sources = def_use.makers.get(value), def_use.sources.get(value)
    if value in roots or not sources or value.dtype.kind != "int" or value.dtype.bits < 32:
        return False
    if any(value in op.control_operands for op in def_use.users[value] if op.regions):  # type: ignore[attr-defined]
        return False
    is_counted = maker is None or isinstance(maker, ControlOp) or _is_step(maker, def_use)
    return is_counted and all((def_use.constant(source) or 0) >= 0 for source in sources)


def _innermost_loops(block: Block, loop: LoopOp | None) -> Iterator[tuple[Op, LoopOp | None]]:
    for op in block.ops:
        yield op, loop
        for inner in (inner for region in op.regions for inner in region.blocks):
            yield from _innermost_loops(inner, op if isinstance(op, LoopOp) else loop)
