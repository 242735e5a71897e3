"""Which of a program's buffer arguments it may write. The others need no copy to be restored or compared."""

from collections.abc import Iterable, Iterator, Sequence

from tiletick.sim.ir.control import ControlOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Allocate, Resolve


def unwritten_memories(bodies: Iterable[Region], arguments: Sequence[object]) -> set[MemoryId]:
    """Of the memories that the arguments point into, those that none of the bodies can write."""
    views = {position: view for position, view in enumerate(arguments) if isinstance(view, View)}
    written = {views[position].allocation.memory for body in bodies for position in _written(body) if position in views}
    return {view.allocation.memory for view in views.values()} - written


def _written(body: Region) -> list[int]:
    ops, parameters = list(body.walk()), body.entry.arguments
    if any(map(_makes_global_pointer, ops)):
        return list(range(len(parameters)))
    targets = [value for op in ops for value in _not_just_read(op)]
    reached = reachable(targets, DefUse(body).sources, lambda value: value.space)
    return [position for position, parameter in enumerate(parameters) if parameter in reached]


def _makes_global_pointer(op: Op) -> bool:
    return isinstance(op, Resolve | Allocate) and op.results[0].space == GLOBAL


def _not_just_read(op: Op) -> Iterator[Value]:
    """An operand that the op does not declare as read counts as written."""
    if not (op.pure or isinstance(op, ControlOp)):
        read = [touch.buffer for touch in op.touches() if touch.mode is Mode.READ]
        yield from (value for value in op.operands if value.space and op.operands.count(value) > read.count(value))
