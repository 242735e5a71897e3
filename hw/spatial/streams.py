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

from tiletick.hw.spatial.isa.context import L1
from tiletick.sim.dtypes import I32, I64, DType
from tiletick.sim.engine.launch import Kernel, Stream
from tiletick.sim.ir.layout import row_major
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import BufferType
from tiletick.sim.tile.builder import Builder, Expr

Index = Expr | int
Cores = Sequence[Index]
"""x and y of one core; or x, y, x_end and y_end of a rectangle."""


class StreamBuilder(Builder):
    modules = (*Builder.modules, __name__)

    def __init__(self, stream: str, columns: int) -> None:
        super().__init__(stream)
        self.core = self.cast(self.op("block_index", (), I64), I32)
        self.x, self.y = self.core % columns, self.core // columns

    def stream(self) -> Stream:
        return Stream(self.name, Region([self._blocks[0]]))

    def buffer(self, name: str, dtype: DType, shape: Sequence[int], address: int) -> Expr:
        """In L1. Streams mean the same buffer when they give the same name, size and address."""
        return self.op("allocate", self._indices([address, *shape]), BufferType(dtype, tuple(shape), L1)).named(name)

    def window(
        self, source: Expr, offset: Index, shape: Sequence[Index], strides: Sequence[Index] | None = None
    ) -> Expr:
        """A view of a pointer or buffer that begins `offset` elements in. Only a static shape may omit its strides."""
        strides = row_major(tuple(shape)) if strides is None else strides  # type: ignore[arg-type]
        start = self.op("offset", [source], I64) + self.cast(self._indices([offset])[0], I64)
        kind = BufferType(
            source.dtype, tuple(n if isinstance(n, int) else None for n in shape), source.value.space or L1
        )
        return self.op("reinterpret", [source, start, *self._indices([*shape, *strides])], kind)

    def read(self, source: Expr, target: Expr, core: Cores = (), **attributes: Any) -> None:  # type: ignore[override]
        self.emit("read", {"src": source, "dst": target, **self._cores(core)}, **attributes)

    def write(self, source: Expr, target: Expr, cores: Cores = (), **attributes: Any) -> None:  # type: ignore[override]
        """To a rectangle, it is a multicast."""
        name = "multicast" if len(cores) == 4 else "write"
        self.emit(name, {"src": source, "dst": target, **self._cores(cores)}, **attributes)

    def read_barrier(self) -> None:
        self.emit("read_barrier")

    def write_barrier(self) -> None:
        self.emit("write_barrier")

    def reserve(self, buffer: Expr, ahead: Index = 0) -> Expr:
        return self.slot("cb_reserve", buffer, ahead)

    def wait(self, buffer: Expr, ahead: Index = 0) -> Expr:
        return self.slot("cb_wait", buffer, ahead)

    def slot(self, name: str, buffer: Expr, ahead: Index = 0) -> Expr:
        """cb_reserve, cb_wait, cb_back or cb_front."""
        kind = buffer.value.type
        assert isinstance(kind, BufferType)
        return self.op(name, [buffer, *self._indices([ahead])], kind._replace(shape=kind.shape[1:]))

    def push(self, buffer: Expr, count: Index = 1) -> None:
        self.emit("cb_push", [buffer, *self._indices([count])])

    def pop(self, buffer: Expr, count: Index = 1) -> None:
        self.emit("cb_pop", [buffer, *self._indices([count])])

    def signal(self, semaphore: int, cores: Cores = (), **attributes: Any) -> None:
        self.emit("semaphore_signal", self._cores(cores), id=semaphore, **attributes)

    def take(self, semaphore: int, count: Index = 1, **attributes: Any) -> None:
        self.emit("semaphore_wait", self._indices([count]), id=semaphore, **attributes)

    def compute(self, op: Op | None, sources: Sequence[Expr], targets: Sequence[Expr], **attributes: Any) -> None:
        """A tile op, or with None a copy, which may convert, or fill from a scalar."""
        self.emit("compute", [*sources, *targets], op=op, **attributes)
        self._blocks[-1].ops[-1].roles = ["src"] * len(sources) + ["dst"] * len(targets)

    def _cores(self, cores: Cores) -> dict[str, Expr | None]:
        return dict(zip(("x", "y", "x_end", "y_end"), self._indices(cores)))


def kernel_of(name: str, *builders: StreamBuilder) -> Kernel:
    sources = {file: text for builder in builders for file, text in builder.sources.items()}
    return Kernel(name, [builder.stream() for builder in builders], sources)
