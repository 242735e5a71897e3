"""Which values of a stream are made from which: what must be evaluated, what varies, and which loops only count."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from tiletick.sim.evaluation.functions import lane_function
from tiletick.sim.ir.arith import AddI, XOrI
from tiletick.sim.ir.arithmetic import Binary, Select
from tiletick.sim.ir.control import CondBranchOp, ControlOp, ForOp, IfOp, LoopOp, yielded
from tiletick.sim.ir.def_use import DefUse, reachable, reversed_edges
from tiletick.sim.ir.positions import PositionOp
from tiletick.sim.ir.program import MachineOp, Op, Region, StandardOp
from tiletick.sim.ir.values import Value
from tiletick.sim.sampling.coverage.subject import asserted
from tiletick.sim.sampling.long_loop import WRAPPING
from tiletick.sim.tile.memory_ops import Advance, Alloc
from tiletick.sim.tile.program_ops import Hint, ProgramId
from tiletick.sim.tile.value_ops import ExtractElement, ExtractSlice, Gather, InsertSlice


def indices_into_tile(op: Op) -> Sequence[Value]:
    """Empty for all but the ops that index a tile, and so can go out of its bounds."""
    if isinstance(op, (ExtractSlice, InsertSlice)):
        return op.offsets
    if isinstance(op, ExtractElement):
        return op.indices
    return [op.indices] if isinstance(op, Gather) else ()


def scalar_divisor(op: Op) -> Value | None:
    return op.rhs if isinstance(op, Binary) and op.divides and not op.result.shape else None


def is_instruction(op: Op) -> bool:
    """Whether it does something, in a machine program or a tile program, beyond giving a value."""
    return not (op.pure or isinstance(op, (StandardOp, Alloc, Hint)))


def address_operands(op: Op) -> list[Value]:
    """An instruction's buffers, and the integers that say where, how much or whether."""
    shown = op.shown_operands() if isinstance(op, MachineOp) else ()
    return [
        value
        for role, declared in op.declared_operands.items()
        for value in op.group(role)
        if value.space or not (declared.data or value in shown or value.dtype.kind == "float")
    ]


class Dependence:
    def __init__(self, body: Region) -> None:
        ops, def_use = list(body.walk()), DefUse(body)
        self.makers, self.sources = def_use.makers, def_use.sources
        self.function = cache(lane_function)
        self._conditions = [op.condition for op in ops if isinstance(op, CondBranchOp)]
        self._controlled = defaultdict(list, def_use.sources_and_controls)
        """What each value is made from, and what decides which of its sources it takes."""
        for value in _merged_by_branches(ops):
            self._controlled[value] = [*self._controlled[value], *self._conditions]

        self.needed = self._slice(value for op in ops for value in _roots(op))
        """What paths, addresses and assertions are made from."""
        loops = [op for op in ops if isinstance(op, LoopOp)]
        positions = [value for op in ops if isinstance(op, (PositionOp, ProgramId)) for value in op.results]
        indices = [op.index for op in loops if isinstance(op, ForOp)]
        carried = [value for op in loops for value in _carried(op)]
        self.varying = reachable([*positions, *indices, *carried], reversed_edges(self._controlled))
        """What may differ between two runs of an op."""
        wrapping = [op.result for op in ops if isinstance(op, (*WRAPPING, XOrI, Select))]
        self.chosen = reachable([*positions, *wrapping, *carried], reversed_edges(self.sources))
        """What may pick a slot. The rest of what varies only grows with the indices of loops."""

    def _slice(self, values: Iterable[Value]) -> set[Value]:
        """What must be evaluated to know these."""
        return reachable([*values, *self._conditions], self._controlled)

    def slice_of_loop(self, loop: LoopOp) -> set[Value]:
        """What must be evaluated to know its trips, and all that is needed of what it carries."""
        return self._slice([*self.needed.intersection([*_carried(loop), *loop.results]), *loop.control_operands])

    def only_counts(self, loop: ForOp) -> bool:
        """Whether each iteration adds to what the loop carries an amount that does not depend on what it carries."""
        if len(loop.region.blocks) > 1:
            return False
        inner = {value: sources for value, sources in self._controlled.items() if value not in loop.body.arguments}
        dependent = reachable(loop.arguments, reversed_edges(inner))
        needed = (each for each in loop.carried if each.argument in self.needed)
        return all(self._adds_to(each.argument, each.next, dependent) for each in needed)

    def _adds_to(self, before: Value, after: Value, dependent: set[Value]) -> bool:
        if after is before:
            return True
        op = self.makers.get(after)
        if isinstance(op, (AddI, Advance)):
            growing = [value for value in op.operands if value in dependent]
            return len(growing) == 1 and self._adds_to(before, growing[0], dependent)
        if not isinstance(op, (ForOp, IfOp)) or any(len(region.blocks) > 1 for region in op.regions):
            return False
        if not dependent.isdisjoint(op.control_operands):
            return False
        position = op.results.index(after)
        if isinstance(op, IfOp):
            return all(self._adds_to(before, yielded(block)[position], dependent) for block in op.blocks)
        carried = op.carried[position]
        enters = self._adds_to(before, carried.initial, dependent)
        return enters and self._adds_to(carried.argument, carried.next, dependent)


def _carried(loop: LoopOp) -> list[Value]:
    return [value for arguments in loop.carried_arguments for value in arguments]


def _merged_by_branches(ops: Sequence[Op]) -> Iterable[Value]:
    """The values whose source depends on which way a plain branch went."""
    for op in ops:
        if isinstance(op, ControlOp) and (op.successors or any(len(region.blocks) > 1 for region in op.regions)):
            yield from (value for _, targets in op.flows() for value in targets)


def _roots(op: Op) -> Sequence[Value]:
    if isinstance(op, ControlOp):
        return op.control_operands
    if value := scalar_divisor(op) or asserted(op):
        return [value]
    return address_operands(op) if is_instruction(op) else indices_into_tile(op)
