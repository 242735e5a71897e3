"""What the scalar unit itself reads and writes: single elements, its data cache, and its clock."""

from collections.abc import Callable
from functools import lru_cache
from operator import mul
from typing import Any

from tiletick.hw.ascend.a2.isa.chip import Context, Implementation
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, Pattern, View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Access, CacheUse, Instruction, access


def _locator(op: Op, context: Context, mode: Mode) -> Callable[..., tuple[View, Instruction]]:
    name = "memref.load" if mode == Mode.READ else "memref.store"
    # Only HIVM says so. A scalar store of our own lowering stands for the one-element DMA that the vendor's makes.
    cache = op.attributes.get("cache", "") if op.group("memref")[0].space == GLOBAL else ""

    @lru_cache(maxsize=4096)
    def locate(buffer: View, *indices: int) -> tuple[View, Instruction]:
        view = buffer.window((), (), sum(map(mul, indices, buffer.strides)))
        cost = context.costs.scalar_access(view, write=mode == Mode.WRITE)
        return view, Instruction(name, op.site, "S", cost, [access(view, mode)], cache=cache)

    return locate


def _load(op: Op, context: Context) -> Handler:
    locate = _locator(op, context, Mode.READ)

    def run(thread: Thread, *place: Any) -> Any:
        view, instruction = locate(*place)
        thread.batch.append(instruction)
        return thread.load(view, op.site)

    return Handler(run, suspends=op.operands[0].space == GLOBAL)


def _store(op: Op, context: Context) -> Handler:
    locate = _locator(op, context, Mode.WRITE)

    def run(thread: Thread, value: Any, *place: Any) -> None:
        view, instruction = locate(*place)
        thread.batch.append(instruction)
        if thread.values:
            undefined = type(value) is Undefined
            thread.memories[view.allocation.memory].write(view, value.value if undefined else value)
            if undefined:
                thread.taint(view, value.origin, op.site)

    return Handler(run, takes_undefined=True)


def control(op: Op, context: Context) -> Handler:
    """An op that takes a moment of the scalar unit, and changes nothing that is modelled."""
    instruction = Instruction(op.name, op.site, "S", context.costs.sync("control"))
    return Handler.issuing(instruction)


def _flush(op: Op, context: Context) -> Handler:
    """`dcci`. Only the kinds `all` and `out` concern global memory (Ascend C's manual, DataCacheCleanAndInvalid)."""
    whole = op.attributes["mode"].lower() == "all_cache_lines"
    names_a_line = bool(op.operands) and op.operands[0].space == GLOBAL
    if op.attributes["dataCacheKind"].lower() not in ("all", "out") or not (whole or names_a_line):
        return control(op, context)
    cost = context.costs.sync("control")
    if whole:
        return Handler.issuing(Instruction(op.name, op.site, "S", cost, cache=CacheUse.FLUSH))

    @lru_cache(maxsize=4096)
    def flush_of(view: View) -> Instruction:
        line = Access(view.allocation, view.address, Pattern(0), Mode.READ)
        return Instruction(op.name, op.site, "S", cost, [line], cache=CacheUse.FLUSH)

    return Handler(lambda thread, view: thread.batch.append(flush_of(view)))


def _clock(op: Op, context: Context) -> Handler:
    context.run.unmodelled("the system counter, which reads as the cycle at which the stream last paused", op.site)
    return Handler(lambda thread: int(thread.run.env.now))


OPS: dict[str, Implementation] = {
    "scalar_load": _load,
    "scalar_store": _store,
    "dcci": _flush,
    "get_sys_cnt": _clock,
}
