"""What the builders of machine programs share: a block's number, and views of buffers."""

from collections.abc import Sequence

from tiletick.sim.dtypes import I32, I64
from tiletick.sim.ir.layout import row_major
from tiletick.sim.ir.positions import BlockCount, BlockIndex
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import Offset, Reinterpret
from tiletick.sim.tile.builder import Expr
from tiletick.sim.tile.builder.base import BaseBuilder


class BufferBuilder(BaseBuilder):
    modules = (*BaseBuilder.modules, __name__)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._views: set[Value] = set()

    def block_index(self) -> Expr:
        return self.op(BlockIndex, (), I64).to(I32)

    def block_count(self) -> Expr:
        return self.op(BlockCount, (), I64).to(I32)

    def view(
        self,
        buffer: Expr,
        offset: Expr | int,
        shape: Sequence[Expr | int],
        strides: Sequence[Expr | int] | None = None,
    ) -> Expr:
        """Part of a pointer or a buffer. All is in elements, and rows lie end to end unless `strides` is given."""
        space = self._space(buffer)
        static = tuple(None if isinstance(size, Expr) else size for size in shape)
        if strides is None and None in static[1:]:
            raise self.error("a view whose inner sizes are known only at run time needs `strides`")
        strides = row_major(tuple(size or 0 for size in static)) if strides is None else strides
        if len(strides) != len(shape):
            raise self.error(f"{len(shape)} sizes need as many strides, not {len(strides)}")
        start, *numbers = self._indices([offset, *shape, *strides])
        if any(x.dtype.kind == "float" or x.value.space for x in (start, *numbers)):
            raise self.error("the offset, the sizes and the strides of a view are integers")
        if buffer.value in self._views:
            start = self.op(Offset, [buffer], I64) + start.to(I64)
        view = self.op(Reinterpret, [buffer, start, *numbers], BufferType(buffer.dtype, static, space))
        self._views.add(view.value)
        return view.named(buffer.value.name)

    def _space(self, buffer: Expr) -> str:
        if not isinstance(buffer, Expr) or buffer.value.space is None:
            raise self.error("expected a buffer, a view or a pointer")
        return buffer.value.space
