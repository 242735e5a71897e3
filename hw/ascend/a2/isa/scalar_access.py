"""What the scalar unit itself reads and writes: single elements, its data cache, and its clock."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import mul
from typing import Any

from tiletick.hw.ascend.a2.costs import ISSUE_ONLY
from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.sim.engine.plans import split_address
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand, VariadicOperand
from tiletick.sim.ir.layout import GLOBAL, Allocation, Pattern, View, layout
from tiletick.sim.ir.program import Region, Touch
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Access, CacheUse, Instruction, Late, access


class ScalarAccess(A2Op):
    """Of one element of its `memref`."""

    ordered_by_flags = True
    has_exact_touches = True

    cache = Attribute("")
    """A `CacheUse`. Only HIVM gives one: a store of our own lowering stands for the vendor's one-element DMA."""

    def _locator(self, context: Context, name: str, mode: Mode) -> Callable[..., tuple[View, Instruction]]:
        @lru_cache(maxsize=4096)
        def locate(buffer: View, *indices: int) -> tuple[View, Instruction]:
            view = _element(buffer, indices)
            return view, self._instruction(context, name, view, mode)

        return locate

    def _instruction(self, context: Context, name: str, view: View, mode: Mode) -> Instruction:
        cost = context.costs.scalar_access(view, write=mode == Mode.WRITE)
        cache = self.cache if view.space == GLOBAL else ""
        return Instruction(name, self.site, "S", cost, [access(view, mode)], cache=cache)


def _element(buffer: View, indices: Sequence[int]) -> View:
    return buffer.window((), (), sum(map(mul, indices, buffer.layout.strides)))


class ScalarLoad(ScalarAccess, name="scalar_load"):
    memref = Operand(Mode.READ)
    indices = VariadicOperand()

    def touches(self) -> Sequence[Touch]:
        return [touch._replace(indices=self.indices) for touch in super().touches()]

    def handler(self, context: Context) -> Handler:
        if self.memref.space == GLOBAL and self.memref.dtype.bits >= 8:
            return self._from_table(context)
        locate, site = self._locator(context, "memref.load", Mode.READ), self.site

        def run(thread: Thread, *place: Any) -> Any:
            view, instruction = locate(*place)
            thread.batch.append(instruction)
            return thread.load(view, site)

        return Handler(run, suspends=self.memref.space == GLOBAL)

    def _from_table(self, context: Context) -> Handler:
        """In global memory, the element differs nearly every time. So one instruction is shifted to each."""
        form, site = layout(self.memref.dtype, ()), self.site

        @lru_cache(maxsize=1024)
        def load_at(allocation: Allocation, address: int) -> Instruction:
            instruction = self._instruction(context, "memref.load", View(allocation, address, 0, form), Mode.READ)
            instruction.late = Late.SHIFT
            return instruction

        def run(thread: Thread, buffer: View, *indices: int) -> Any:
            view = _element(buffer, indices)
            shift, address = split_address(view.address)
            thread.batch.append(load_at(view.allocation, address))
            thread.late.append(shift)
            return thread.load(view, site)

        return Handler(run, suspends=True)


class ScalarStore(ScalarAccess, name="scalar_store"):
    value = Operand(data=True)
    memref = Operand(Mode.WRITE)
    indices = VariadicOperand()
    cache_line = Attribute(1)
    """The cache writes back lines of so many bytes, so two cores clash even on different bytes of one."""

    def touches(self) -> Sequence[Touch]:
        return [touch._replace(indices=self.indices, line=self.cache_line) for touch in super().touches()]

    def handler(self, context: Context) -> Handler:
        locate, site = self._locator(context, "memref.store", Mode.WRITE), self.site

        def run(thread: Thread, value: Any, *place: Any) -> None:
            view, instruction = locate(*place)
            thread.batch.append(instruction)
            if thread.values:
                undefined = type(value) is Undefined
                thread.memories[view.allocation.memory].write(view, value.value if undefined else value)
                if undefined:
                    thread.taint(view, value.origin, site)

        return Handler(run, takes_undefined=True)


def mark_cache_lines(body: Region, hardware: Hardware) -> None:
    for op in body.walk():
        if isinstance(op, ScalarStore) and op.cache:
            op.cache_line = hardware.pipe(op.runs_on).cache_line or 1


class Dcci(A2Op, name="dcci"):
    """Flushes the cache. Only the kinds `all` and `out` concern global memory (Ascend C's DataCacheCleanAndInvalid)."""

    has_exact_touches = True

    ptr = OptionalOperand()
    mode = Attribute[str]()
    cache_kind = Attribute[str](key="dataCacheKind")

    def handler(self, context: Context) -> Handler:
        whole = self.mode.lower() == "all_cache_lines"
        names_a_line = self.ptr is not None and self.ptr.space == GLOBAL
        if self.cache_kind.lower() not in ("all", "out") or not (whole or names_a_line):
            return super().handler(context)
        if whole:
            return Handler.issuing(Instruction(self.name, self.site, "S", ISSUE_ONLY, cache=CacheUse.FLUSH))

        @lru_cache(maxsize=4096)
        def flush_of(view: View) -> Instruction:
            line = Access(view.allocation, view.address, Pattern(0), Mode.READ)
            return Instruction(self.name, self.site, "S", ISSUE_ONLY, [line], cache=CacheUse.FLUSH)

        return Handler(lambda thread, view: thread.batch.append(flush_of(view)))


class GetSysCnt(A2Op, name="get_sys_cnt"):
    def handler(self, context: Context) -> Handler:
        what = "the system counter, which reads as the cycle at which the stream last paused"
        context.run.unmodelled(what, self.site)
        return Handler(lambda thread: int(thread.run.env.now))
