"""Which stream does what.

Transfers belong to the reader or the writer, and tiles to the compute stream. Each stream repeats the scalar
arithmetic and the control flow that it needs. A scalar that comes out of a tile is mailed to the streams that need it.
Both ends of every hand-over stand at the same point of the program, so the streams cannot deadlock.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from tiletick.hw.spatial.isa.context import COMPUTE, STREAMS
from tiletick.hw.spatial.lowering.problem import Problem
from tiletick.sim.ir.control import ControlOp, RegionOp
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.addresses.blocks import BlockAtomic, BlockLoad
from tiletick.sim.tile.memory_ops import Alloc, Read


def handed_over(op: Op) -> list[int]:
    """The positions of the operands that the compute stream gives a transfer in L1."""
    stored = [*op.positions(BlockAtomic.value.role), *op.positions(BlockAtomic.compare.role)]
    return [position for position, value in enumerate(op.operands) if value.shape or position in stored]


class Slices:
    def __init__(self, problem: Problem, home: Callable[[Op], str], only: Iterable[Op] | None = None) -> None:
        """With `only`, they take those loads and do nothing else, as an idle core does."""
        self._outline, self._usages, self._home = problem.outline, problem.footprints.usages, home
        self.ops: dict[str, set[Op]] = {stream: set() for stream in STREAMS}
        self.values: dict[str, set[Value]] = {stream: set() for stream in STREAMS}
        self.mail: dict[Value, list[str]] = defaultdict(list)
        """The streams that the compute stream sends each scalar to."""
        self.transfers: set[Op] = set()
        """Those that go through circular buffers."""
        self._work: list[tuple[Value, str]] = []
        for op in self._outline.around if only is None else only:
            if op in self._usages and not self.is_private(op):
                self._transfer(op)
            elif not (op.pure or isinstance(op, ControlOp | Alloc | Read | BlockLoad)):  # it has an effect
                self._op(op, COMPUTE, op.operands)
        while self._work:
            self._value(*self._work.pop())

    def is_private(self, op: Op) -> bool:
        """Whether it loads a scalar that nothing changes, which the reader and the writer may fetch for themselves."""
        usage = self._usages.get(op)
        return usage is not None and isinstance(op, BlockLoad) and not op.results[0].shape and not usage.written

    def _transfer(self, op: Op) -> None:
        self.transfers.add(op)
        given = handed_over(op)
        self._op(op, COMPUTE, [op.operands[position] for position in given])
        self._op(op, self._home(op), [value for position, value in enumerate(op.operands) if position not in given])

    def _op(self, op: Op, stream: str, operands: Iterable[Value]) -> None:
        self._work += [(value, stream) for value in operands]
        self.ops[stream].add(op)
        for outer in self._outline.around[op]:
            if outer not in self.ops[stream]:
                self._op(outer, stream, outer.control_operands)

    def _value(self, value: Value, stream: str) -> None:
        outline = self._outline
        value = outline.variables.get(value, value)
        if value in self.values[stream] or value not in outline.makers:
            return
        self.values[stream].add(value)
        maker = outline.makers[value]
        if isinstance(maker, RegionOp):
            self._op(maker, stream, [*maker.control_operands, *outline.assigned.get(value, ())])
        elif stream == COMPUTE and maker in self._usages:
            self._transfer(maker)
        elif stream == COMPUTE or self.is_private(maker) or is_scalar(maker):
            self._op(maker, stream, maker.operands)
        else:
            self.mail[value].append(stream)
            self._op(maker, stream, ())
            self._work.append((value, COMPUTE))


def is_scalar(op: Op) -> bool:
    """Whether any stream's processor can do it."""
    return op.pure and not any(value.shape for value in (*op.operands, *op.results))
