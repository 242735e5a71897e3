"""What passes between a core and the host: run-time arguments, prints and assertions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiletick.hw.spatial.isa.context import CONTROL, L1, Context, SpatialOp
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.thread import Handler, Run, Thread
from tiletick.sim.ir.fields import Attribute, Mode, Operand, VariadicOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.machine.instruction import Instruction, access
from tiletick.sim.tile.program_ops import Assert, Print
from tiletick.sim.timeline.findings import Finding, Label


class RuntimeArguments(SpatialOp, name="arguments"):
    """Gives the numbers that the host has put in `table[row, block]`."""

    row = Operand()
    table = Attribute[Array]()
    results_are_known = True

    def known_results(self, block: int, operands: Sequence[int]) -> Sequence[int]:
        numbers: list[int] = self.table[*operands, block].tolist()
        return numbers

    def handler(self, context: Context) -> Handler:
        table, count = self.table, len(self.results)

        def run(thread: Thread, row: int) -> Any:
            thread.scalar_cycles += count
            numbers = table[row, thread.block].tolist()
            return numbers if count > 1 else numbers[0]

        return Handler(run)


class DebugOp(SpatialOp):
    """Looks at tiles in L1, or at scalars, for the user."""

    program = VariadicOperand()
    """The ids of the program that the core is running."""
    src = VariadicOperand(Mode.READ, data=True)

    def report(self, run: Run, program: tuple[int, ...], values: Sequence[Array]) -> None:
        raise NotImplementedError

    def handler(self, context: Context) -> Handler:
        dtypes = [value.dtype.numpy for value in self.src]

        def run(thread: Thread, x: int, y: int, z: int, *given: Any) -> None:
            accesses = [access(view, Mode.READ) for view in given if type(view) is View]
            thread.batch.append(Instruction(self.name, self.site, CONTROL, context.sync, accesses))
            if not thread.values:
                thread.run.unmodelled(f"a device {self.name}, since this run computes no values", self.site)
                return
            own = thread.memories[L1]
            values = [own.read(each) if type(each) is View else np.array(each, t) for each, t in zip(given, dtypes)]
            self.report(thread.run, (x, y, z), values)

        return Handler(run)


class PrintTiles(DebugOp, name="print"):
    tile_op = Attribute[Print]()

    def report(self, run: Run, program: tuple[int, ...], values: Sequence[Array]) -> None:
        run.print(self.tile_op.line(program, values))


class AssertTile(DebugOp, name="assert"):
    tile_op = Attribute[Assert]()
    is_assertion = True

    def report(self, run: Run, program: tuple[int, ...], values: Sequence[Array]) -> None:
        if not all(value.all() for value in values):
            message = f"device assertion failed in program {program}: {self.tile_op.message}"
            run.observe(Finding("assert", "error", message, [Label(self.site)]))
