"""What the scalar unit itself reads and writes: single elements, and control registers."""

from collections.abc import Callable
from functools import lru_cache
from operator import mul
from typing import Any

from tiletick.hw.ascend.isa.chip import Context, Implementation
from tiletick.sim.instruction import Instruction, Mode, access
from tiletick.sim.layout import GLOBAL, View
from tiletick.sim.program import Op
from tiletick.sim.thread import Behaviour, Thread
from tiletick.sim.undefined import Undefined


def _locator(op: Op, context: Context, mode: Mode) -> Callable[..., tuple[View, Instruction]]:
    name = "memref.load" if mode == Mode.READ else "memref.store"

    @lru_cache(maxsize=4096)
    def locate(buffer: View, *indices: int) -> tuple[View, Instruction]:
        view = buffer.window((), (), sum(map(mul, indices, buffer.strides)))
        cost = context.costs.scalar_access(view, write=mode == Mode.WRITE)
        return view, Instruction(name, op.site, "S", cost, [access(view, mode)])

    return locate


def _load(op: Op, context: Context) -> Behaviour:
    locate = _locator(op, context, Mode.READ)

    def run(thread: Thread, *place: Any) -> Any:
        view, instruction = locate(*place)
        thread.batch.append(instruction)
        return thread.load(view, op.site)

    return Behaviour(run, suspends=op.operands[0].space == GLOBAL)


def _store(op: Op, context: Context) -> Behaviour:
    locate = _locator(op, context, Mode.WRITE)

    def run(thread: Thread, value: Any, *place: Any) -> None:
        view, instruction = locate(*place)
        thread.batch.append(instruction)
        if thread.values:
            undefined = type(value) is Undefined
            thread.memories[view.allocation.memory].write(view, value.value if undefined else value)
            if undefined:
                thread.taint(view, value.origin, op.site)

    return Behaviour(run, takes_undefined=True)


def control(op: Op, context: Context) -> Behaviour:
    """An op that takes a moment of the scalar unit, and changes nothing that is modelled."""
    instruction = Instruction(op.name, op.site, "S", context.costs.sync("control"))
    return Behaviour.issuing(instruction)


def _set_control_bit(op: Op, context: Context) -> Behaviour:
    context.run.unmodelled(f"the effect of control bit {op.attributes.get('idx')} on values", op.site)
    return control(op, context)


def _clock(op: Op, context: Context) -> Behaviour:
    context.run.unmodelled("the system counter, which reads as the cycle at which the stream last paused", op.site)
    return Behaviour(lambda thread: int(thread.run.env.now))


OPS: dict[str, Implementation] = {
    "scalar_load": _load,
    "scalar_store": _store,
    "dcci": control,  # the scalar data cache is taken to be coherent
    "set_ctrl": _set_control_bit,
    "get_sys_cnt": _clock,
}
