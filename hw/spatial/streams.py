"""Writing a core's streams in Python. The ops are those of `hw.spatial.isa`.

    reader = StreamBuilder("reader", chip.columns)
    x = reader.pointer("x", F32)
    tiles = reader.buffer("tiles", F32, (2, 32, 32), address=0)
    with reader.loop(0, 8) as loop:
        reader.read(reader.window(x, (reader.core * 8 + loop.index) * 1024, (32, 32)), reader.reserve(tiles))
        reader.read_barrier()
        reader.push(tiles)
    kernel = kernel_of("copy", reader, ...)

Every stream declares all of the launch's arguments, in order, and the buffers that it uses. Each op's site is the line
that asked for it, unless `site` is set.
"""

from collections.abc import Sequence
from typing import Any

from tiletick.hw.spatial.isa.buffers import ClaimSlot, PopSlots, PushSlots, ReserveSlot, WaitSlot
from tiletick.hw.spatial.isa.compute import Compute
from tiletick.hw.spatial.isa.context import L1
from tiletick.hw.spatial.isa.semaphores import SemaphoreSignal, SemaphoreWait
from tiletick.hw.spatial.isa.transfers import AsyncRead, AsyncWrite, Multicast, ReadBarrier, WriteBarrier
from tiletick.sim.dtypes import I32, I64, DType
from tiletick.sim.engine.launch import Kernel, Stream
from tiletick.sim.ir.layout import row_major
from tiletick.sim.ir.positions import BlockIndex
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import BufferType
from tiletick.sim.ir.views import Allocate, Offset, Reinterpret
from tiletick.sim.tile.builder import Builder, Expr

Index = Expr | int
Cores = Sequence[Index]
"""x and y of one core; or x, y, x_end and y_end of a rectangle."""


class StreamBuilder(Builder):
    modules = (*Builder.modules, __name__)

    def __init__(self, stream: str, columns: int) -> None:
        super().__init__(stream)
        self.core = self.cast(self.op(BlockIndex, (), I64), I32)
        self.x, self.y = self.core % columns, self.core // columns

    def stream(self) -> Stream:
        return Stream(self.name, Region([self._blocks[0]]))

    def buffer(self, name: str, dtype: DType, shape: Sequence[int], address: int) -> Expr:
        """In L1. Streams mean the same buffer when they give the same name, size and address."""
        return self.op(Allocate, self._indices([address, *shape]), BufferType(dtype, tuple(shape), L1)).named(name)

    def window(
        self, source: Expr, offset: Index, shape: Sequence[Index], strides: Sequence[Index] | None = None
    ) -> Expr:
        """A view of a pointer or buffer that begins `offset` elements in. Only a static shape may omit its strides."""
        strides = row_major(tuple(shape)) if strides is None else strides  # type: ignore[arg-type]
        start = self.op(Offset, [source], I64) + self.cast(self._indices([offset])[0], I64)
        kind = BufferType(
            source.dtype, tuple(n if isinstance(n, int) else None for n in shape), source.value.space or L1
        )
        return self.op(Reinterpret, self._indices([source, start, *shape, *strides]), kind)

    def read(self, source: Expr, target: Expr, core: Cores = (), **attributes: Any) -> None:  # type: ignore[override]
        self.emit(AsyncRead, self._indices([source, target, *core]), **attributes)

    def write(self, source: Expr, target: Expr, cores: Cores = (), **attributes: Any) -> None:  # type: ignore[override]
        """To a rectangle, it is a multicast."""
        kind = Multicast if len(cores) == 4 else AsyncWrite
        self.emit(kind, self._indices([source, target, *cores]), **attributes)

    def read_barrier(self) -> None:
        self.emit(ReadBarrier)

    def write_barrier(self) -> None:
        self.emit(WriteBarrier)

    def reserve(self, buffer: Expr, ahead: Index = 0) -> Expr:
        return self.slot(ReserveSlot, buffer, ahead)

    def wait(self, buffer: Expr, ahead: Index = 0) -> Expr:
        return self.slot(WaitSlot, buffer, ahead)

    def slot(self, kind: type[ClaimSlot], buffer: Expr, ahead: Index = 0) -> Expr:
        whole = buffer.value.type
        assert isinstance(whole, BufferType)
        return self.op(kind, self._indices([buffer, ahead]), whole._replace(shape=whole.shape[1:]))

    def push(self, buffer: Expr, count: Index = 1) -> None:
        self.emit(PushSlots, self._indices([buffer, count]))

    def pop(self, buffer: Expr, count: Index = 1) -> None:
        self.emit(PopSlots, self._indices([buffer, count]))

    def signal(self, semaphore: int, cores: Cores = (), **attributes: Any) -> None:
        self.emit(SemaphoreSignal, self._indices(cores), id=semaphore, **attributes)

    def take(self, semaphore: int, count: Index = 1, **attributes: Any) -> None:
        self.emit(SemaphoreWait, self._indices([count]), id=semaphore, **attributes)

    def compute(self, op: Op | None, sources: Sequence[Expr], targets: Sequence[Expr], **attributes: Any) -> None:
        """A tile op, or with None a copy, which may convert, or fill from a scalar."""
        operands = {"src": [x.value for x in sources], "dst": [x.value for x in targets]}
        self.append(Compute.build(self._here(), operands, op=op, **attributes))


def kernel_of(name: str, *builders: StreamBuilder) -> Kernel:
    sources = {file: text for builder in builders for file, text in builder.sources.items()}
    return Kernel(name, [builder.stream() for builder in builders], sources)
