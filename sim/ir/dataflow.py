"""Which scalars depend on which, and which of them decide a program's path or its addresses."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tiletick.sim.ir import arith
from tiletick.sim.ir.control import ControlOp, ForOp
from tiletick.sim.ir.def_use import DefUse, flows, reachable
from tiletick.sim.ir.program import MachineOp, Op, Region
from tiletick.sim.ir.values import Value


def inductions(loop: ForOp, body: Region) -> dict[Value, Value]:
    """The integers that a loop carries and that grow by a fixed amount, each with that amount."""
    def_use = DefUse(body)
    found = {}
    for carried in loop.carried:
        addition = def_use.maker(carried.next, arith.AddI)
        steps = [value for value in addition.operands if value is not carried.argument] if addition else []
        if len(steps) == 1 and reachable(steps, def_use.sources).isdisjoint(loop.body.arguments):
            found[carried.argument] = steps[0]
    return found


class Dataflow:
    """It follows numbers through arithmetic and control flow, but not through views or instructions."""

    def __init__(self, body: Region) -> None:
        self._derived: dict[Value, list[Value]] = defaultdict(list)
        self.branching: set[Value] = set()
        """Loop bounds and conditions."""
        self.addressing: set[Value] = set()
        """Integers that address ops and instructions take, apart from plain data."""
        self.loaded: list[Value] = []
        """Scalars that instructions return."""
        self._looks_up = False
        """An instruction takes its addresses from memory by itself."""
        for op in body.walk():
            self._add(op)

    def downstream(self, values: Iterable[Value]) -> set[Value]:
        """`values`, and all that is computed from them."""
        return reachable(values, self._derived)

    @property
    def needs_values(self) -> bool:
        """Whether the path or an address depends on what memory holds."""
        return self._looks_up or not self.downstream(self.loaded).isdisjoint(self.branching | self.addressing)

    def _add(self, op: Op) -> None:
        if isinstance(op, ControlOp):
            self.branching.update(op.control_operands)
            for source, target in flows(op):
                self._derived[source].append(target)
            if isinstance(op, ForOp):
                self._derived[op.lower].append(op.index)
                self._derived[op.step].append(op.index)
            return
        scalars = [value for value in op.operands if not value.space]
        if isinstance(op, MachineOp):
            self._add_instruction(op, scalars)
        elif any(value.space for value in op.results):
            self.addressing.update(scalars)
        else:
            for operand in scalars:
                self._derived[operand] += op.results

    def _add_instruction(self, op: MachineOp, scalars: Sequence[Value]) -> None:
        self._looks_up |= op.indirect
        if not op.results_are_known:
            self.loaded += [value for value in op.results if not value.space]
        if integers := [value for value in scalars if value.dtype.kind != "float"]:
            self.addressing.update(set(integers).difference(op.data_operands()))
