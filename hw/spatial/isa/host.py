"""What passes between a core and the host: run-time arguments, prints and assertions."""

from typing import Any

import numpy as np

from tiletick.hw.spatial.isa.context import CONTROL, L1, Context, Implementation
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.legacy import printed_line
from tiletick.sim.machine.instruction import Instruction, access
from tiletick.sim.timeline.findings import Finding, Label


def _arguments(op: Op, context: Context) -> Handler:
    table, count = op.attributes["table"], len(op.results)

    def run(thread: Thread, row: int) -> Any:
        thread.scalar_cycles += count
        numbers = table[row, thread.block].tolist()
        return numbers if count > 1 else numbers[0]

    return Handler(run)


def _debug(op: Op, context: Context) -> Handler:
    def run(thread: Thread, *operands: Any) -> None:
        program, given = operands[:3], operands[3:]
        accesses = [access(view, Mode.READ) for view in given if type(view) is View]
        thread.batch.append(Instruction(op.name, op.site, CONTROL, context.sync, accesses))
        if not thread.values:
            thread.run.unmodelled(f"a device {op.name}, since this run computes no values", op.site)
            return
        own = thread.memories[L1]
        values = [
            own.read(x) if type(x) is View else np.array(x, v.dtype.numpy) for x, v in zip(given, op.operands[3:])
        ]
        if op.name == "print":
            thread.run.print(printed_line(op, program, values))
        elif not values[0].all():
            message = f"device assertion failed in program {program}: {op.attributes['message']}"
            thread.run.observe(Finding("assert", "error", message, [Label(op.site)]))

    return Handler(run)


OPS: dict[str, Implementation] = {"arguments": _arguments, "print": _debug, "assert": _debug}
