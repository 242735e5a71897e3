"""Device-side print and assert."""

from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa.chip import Context, Implementation
from tiletick.hw.ascend.a2.isa.operands import element
from tiletick.hw.ascend.a2.isa.rounding import unsigned
from tiletick.hw.ascend.a2.isa.scalar_access import control
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Instruction, access
from tiletick.sim.timeline.findings import Finding, Label


def _print(op: Op, thread: Thread, values: Array, defined: Any) -> None:
    if op.attributes.get("bare"):
        text = ""
    elif op.attributes.get("hex"):
        text = np.array2string(unsigned(values), formatter={"int": hex})
    else:
        text = np.array2string(values if values.dtype.kind in "iubf" else values.astype(np.float32))
    thread.run.print(f"{thread.program_name}: {op.attributes.get('prefix', '').strip()} {text}")


def _assert(op: Op, thread: Thread, values: Array, defined: Any) -> None:
    failed = np.argwhere(np.atleast_1d((values == 0) & defined))
    if len(failed):
        place = f"in {thread.program_name}" + (f", first at element {failed[0].tolist()}" if values.ndim else "")
        message = f"device assertion failed {place}: {op.attributes.get('prefix', '').strip()}"
        thread.run.observe(Finding("assert", "error", message, [Label(op.site)]))


def _debug(op: Op, context: Context) -> Handler:
    kind = op.attributes.get("debugtype")
    if kind not in ("print", "assert"):
        raise InputError(f"the debug op `{kind}` is not modelled")
    report = _print if kind == "print" else _assert
    drain = context.barrier(op.site, "ALL", hidden=True)  # the library's, before it reads the buffer

    def run(thread: Thread, argument: Any) -> None:
        if isinstance(argument, View):
            each = context.costs.scalar_access(argument.window((), ()), write=False)
            count = argument.layout.size
            cost = each._replace(busy=each.busy * count, scalar=each.scalar * count)
            thread.batch += drain, Instruction(kind, op.site, "S", cost, [access(argument, Mode.READ)])
        else:
            thread.batch += drain, Instruction(kind, op.site, "S", context.costs.sync("control"))
        if not thread.values:
            thread.run.unmodelled(f"a device {kind}, since this run computes no values", op.site)
        elif isinstance(argument, View):
            memory = thread.memories[argument.allocation.memory]
            origins = memory.origins(argument)
            report(op, thread, memory.read(argument), origins is None or origins == 0)
        else:
            if type(argument) is Undefined:  # it may be printed, but an assertion branches on it
                argument = (
                    argument.value if kind == "print" else thread.run.undefined.used(argument, "a branch", op.site)
                )
            report(op, thread, np.asarray(element(argument, op.operands[0].dtype)), True)

    return Handler(run, takes_undefined=True)


OPS: dict[str, Implementation] = {"debug": _debug, "init_debug": control, "finish_debug": control}
