"""Builds the HIVM kernels that stand for Ascend's measurements."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from tiletick.frontends.hivm.printer import Printer, Typed, function, memref
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.sizes import ceil_div

BYTES = {"f16": 2, "f32": 4}


class Kernel(Printer):
    """One HIVM function. Its arguments are flat global buffers, one for each of `dtypes`."""

    def __init__(self, core: str, *dtypes: str) -> None:
        super().__init__()
        self.core, self.dtypes = core, dtypes
        self._arguments = [Typed(f"%arg{number}", memref(["?"], dtype, "gm")) for number, dtype in enumerate(dtypes)]
        self.block = self.cast("index_cast", self.block_index(), "index")

    def local(self, space: str, address: int, shape: Sequence[int], dtype: str) -> Typed:
        return self.pointer_cast([self.constant(address, "i64")], memref(shape, dtype, space))

    def fractal(self, space: str, address: int, rows: int, columns: int, dtype: str) -> Typed:
        return self.local(space, address, (columns // 16, ceil_div(rows, 16), 16, 16), dtype)

    def tile(self, argument: int, offset: Typed, shape: Sequence[int], pitch: int = 0) -> Typed:
        strides = [pitch, 1][-len(shape) :]
        type = memref(shape, self.dtypes[argument], "gm", strides)
        return self.view(self._arguments[argument], offset, shape, strides, type)

    def mmad(self, a: Typed, b: Typed, c: Typed, m: int, k: int, n: int, events: Sequence[int] = ()) -> None:
        """B is transposed, and C accumulates."""
        sizes = [self.constant(size) for size in (m, k, n)]
        ids = [self.constant(event, "i64") for event in events]
        self.op("mmadL1 {b_transpose}", [a, b, self.constant("false", "i1"), *sizes], c, sync_related_args=ids)

    def set(self, source: str, target: str, event: int = 0) -> None:
        self.flag(Kind.SET, source, target, event)

    def wait(self, source: str, target: str, event: int = 0) -> None:
        self.flag(Kind.WAIT, source, target, event)

    def hand_over(self, source: str, target: str, event: int = 0) -> None:
        self.set(source, target, event)
        self.wait(source, target, event)

    def repeat(self, count: int) -> AbstractContextManager[Typed]:
        return self.loop(self.constant(0), self.constant(count), self.constant(1))

    @contextmanager
    def free_slots(self, *flags: tuple[str, str, int]) -> Iterator[None]:
        """Sets the flags that say a buffer is free, and takes them back at the end."""
        for flag in flags:
            self.set(*flag)
        yield
        for flag in flags:
            self.wait(*flag)

    def text(self, *, mixed: bool = False) -> str:
        name, part = (f"kernel_mix_{self.core.lower()}", ", hivm.part_of_mix") if mixed else ("kernel", "")
        attributes = f"hacc.entry, hivm.func_core_type = #hivm.func_core_type<{self.core}>{part}"
        return function(name, self._arguments, self.lines, attributes)

    __str__ = text
