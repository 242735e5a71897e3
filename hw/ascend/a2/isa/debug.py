"""Device-side print and assert."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.costs import ISSUE_ONLY
from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.hw.ascend.a2.isa.operands import element
from tiletick.hw.ascend.a2.isa.rounding import unsigned
from tiletick.hw.ascend.chip import ALL
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode, Operand
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.values import Value
from tiletick.sim.machine.instruction import Instruction, access
from tiletick.sim.timeline.findings import Finding, Label


class Debug(A2Op, name="debug"):
    has_exact_touches = True

    arg = Operand(Mode.READ)
    debugtype = Attribute[str | None](None)
    prefix = Attribute("")
    hex = Attribute(False)
    bare = Attribute(False)
    """Only the prefix is printed."""

    @property
    def is_assertion(self) -> bool:
        return self.debugtype == "assert"

    def shown_operands(self) -> Sequence[Value]:
        return [self.arg]

    def handler(self, context: Context) -> Handler:
        kind, site, dtype = self.debugtype or "", self.site, self.arg.dtype
        if kind not in ("print", "assert"):
            raise InputError(f"the debug op `{self.debugtype}` is not modelled")
        is_assertion = self.is_assertion
        report = self._assert if is_assertion else self._print
        drain = context.barrier(site, ALL, hidden=True)  # the library's, before it reads the buffer

        def run(thread: Thread, argument: Any) -> None:
            if isinstance(argument, View):
                each = context.costs.scalar_access(argument.window((), ()), write=False)
                count = argument.layout.size
                cost = each._replace(busy=each.busy * count, scalar=each.scalar * count)
                thread.batch += drain, Instruction(kind, site, "S", cost, [access(argument, Mode.READ)])
            else:
                thread.batch += drain, Instruction(kind, site, "S", ISSUE_ONLY)
            if not thread.values:
                thread.run.unmodelled(f"a device {kind}, since this run computes no values", site)
            elif isinstance(argument, View):
                memory = thread.memories[argument.allocation.memory]
                origins = memory.origins(argument)
                report(thread, memory.read(argument), origins is None or origins == 0)
            else:
                if type(argument) is Undefined:  # it may be printed, but an assertion branches on it
                    argument = thread.run.undefined.used(argument, "a branch", site) if is_assertion else argument.value
                report(thread, np.asarray(element(argument, dtype)), True)

        return Handler(run, takes_undefined=True)

    def _print(self, thread: Thread, values: Array, defined: Any) -> None:
        if self.bare:
            text = ""
        elif self.hex:
            text = np.array2string(unsigned(values), formatter={"int": hex})
        else:
            text = np.array2string(values if values.dtype.kind in "iubf" else values.astype(np.float32))
        thread.run.print(f"{thread.program_name}: {self.prefix.strip()} {text}")

    def _assert(self, thread: Thread, values: Array, defined: Any) -> None:
        failed = np.argwhere(np.atleast_1d((values == 0) & defined))
        if len(failed):
            place = f"in {thread.program_name}" + (f", first at element {failed[0].tolist()}" if values.ndim else "")
            message = f"device assertion failed {place}: {self.prefix.strip()}"
            thread.run.observe(Finding("assert", "error", message, [Label(self.site)]))


class InitDebug(A2Op, name="init_debug"):
    pass


class FinishDebug(A2Op, name="finish_debug"):
    pass
