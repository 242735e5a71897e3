"""Writing tile programs in Python.

    b = Builder("scale")
    x, n = b.pointer("x", F32), b.scalar("n", I32)
    with b.loop(0, n, 256) as loop:
        at = loop.index + b.arange(256)
        b.store(x, at, b.load(x, at, mask=at < n) * 2.0, mask=at < n)
    program = b.finish()

Shapes broadcast as in numpy. Element types never change by themselves: a Python number takes the type of the other
operand, and anything else needs `to`. Each op's site is the line that asked for it, unless `site` is set.
"""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from tiletick.sim.dtypes import F32, I1, I32, DType
from tiletick.sim.ir import arith
from tiletick.sim.ir.program import Region
from tiletick.sim.ir.values import BufferType, TileType
from tiletick.sim.tile import memory_ops, program_ops, value_ops
from tiletick.sim.tile.builder.base import BaseBuilder
from tiletick.sim.tile.builder.expr import Expr, Loop, Operand, Shape, shaped
from tiletick.sim.tile.program import SHARED, TileProgram
from tiletick.sim.tile.tidy import tidy

__all__ = ["Builder", "Expr", "Loop", "Operand", "Shape", "shaped"]

Function = Literal[
    "abs", "ceil", "cos", "erf", "exp", "exp2", "floor", "log", "log2", "rsqrt", "sin", "sqrt", "tanh"
]  # fmt: skip
_FOLDS = ("sum", "prod", "max", "min", "and", "or", "xor")


class Builder(BaseBuilder):
    def finish(self) -> TileProgram:
        return TileProgram(self.name, tidy(Region([self._blocks[0]])), self.sources)

    def full(self, shape: Sequence[int], number: int | float, dtype: DType) -> Expr:
        return self.broadcast(self.constant(number, dtype), shape)

    def program_id(self, axis: int = 0) -> Expr:
        return self.op(program_ops.ProgramId, (), I32, axis=axis)

    def num_programs(self, axis: int = 0) -> Expr:
        return self.op(program_ops.NumPrograms, (), I32, axis=axis)

    def arange(self, size: int, start: int = 0) -> Expr:
        if isinstance(size, Expr) or size < 1:
            raise self.error("the size of a tile is a positive Python number")
        return self.op(value_ops.Arange, (), TileType(I32, (size,)), start=start)

    def math(self, function: Function, x: Expr) -> Expr:
        if function not in get_args(Function):
            raise self.error(f"there is no function `{function}`; there are: {', '.join(get_args(Function))}")
        if x.dtype.kind == "float":
            return self.lanewise(arith.AbsF if function == "abs" else arith.OPS[function], x)
        if function != "abs":
            raise self.error(f"`{function}` needs floats, not {x.dtype}; convert it with `to`")
        return self.lanewise(arith.AbsI, x) if x.dtype.kind == "int" else x

    # Shapes

    def transpose(self, x: Expr, permutation: Sequence[int] = (1, 0)) -> Expr:
        if sorted(permutation) != list(range(len(x.shape))):
            raise self.error(f"{list(permutation)} is no permutation of the axes of {list(x.shape)}")
        if list(permutation) == sorted(permutation):
            return x
        kind = shaped(x.dtype, [x.shape[axis] for axis in permutation])
        return self.op(value_ops.Transpose, [x], kind, permutation=tuple(permutation))

    def concat(self, tiles: Sequence[Expr], axis: int) -> Expr:
        tiles, axis = self._alike(*tiles), self.axis(tiles[0], axis)
        if len({x.shape[:axis] + x.shape[axis + 1 :] for x in tiles}) > 1:
            raise self.error(f"cannot join {' and '.join(str(list(x.shape)) for x in tiles)} along axis {axis}")
        shape = list(tiles[0].shape)
        shape[axis] = sum(x.shape[axis] for x in tiles)
        return (
            tiles[0] if len(tiles) == 1 else self.op(value_ops.Concat, tiles, shaped(tiles[0].dtype, shape), axis=axis)
        )

    def extract(self, x: Expr, offsets: Sequence["Expr | int"], sizes: Sequence[int], steps: Shape = ()) -> Expr:
        steps = steps or (1,) * len(sizes)
        return self.op(value_ops.ExtractSlice, [x, *self._indices(offsets)], shaped(x.dtype, sizes), steps=steps)

    def insert(self, x: Expr, part: Expr, offsets: Sequence["Expr | int"], steps: Shape = ()) -> Expr:
        operands = [*self._alike(x, part), *self._indices(offsets)]
        return self.op(value_ops.InsertSlice, operands, x.value.type, steps=steps or (1,) * len(x.shape))

    def element(self, x: Expr, indices: Sequence["Expr | int"]) -> Expr:
        return self.op(value_ops.ExtractElement, [x, *self._indices(indices)], x.dtype)

    # Across lanes

    def axis(self, x: Expr, axis: int) -> int:
        """The axis counted from the front."""
        if not -len(x.shape) <= axis < len(x.shape):
            raise self.error(f"a value of shape {list(x.shape)} has no axis {axis}")
        return axis % len(x.shape)

    def reduce(self, x: Expr, kind: str, axis: int = -1) -> Expr:
        """sum, prod, max, min, and, or or xor."""
        if kind not in _FOLDS:
            raise self.error(f"there is no reduction `{kind}`; there are: {', '.join(_FOLDS)}")
        axis = self.axis(x, axis)
        return self.op(
            value_ops.Reduce, [x], shaped(x.dtype, x.shape[:axis] + x.shape[axis + 1 :]), axis=axis, kind=kind
        )

    def locate(self, x: Expr, kind: str, axis: int = -1, **more: Any) -> list[Expr]:
        """The value and the index that argmax or argmin finds."""
        axis = self.axis(x, axis)
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        return self.emit(
            value_ops.Reduce, [x], [shaped(x.dtype, shape), shaped(I32, shape)], axis=axis, kind=kind, **more
        )

    def scan(self, x: Expr, kind: str, axis: int = -1, reverse: bool = False) -> Expr:
        return self.op(value_ops.Scan, [x], x.value.type, axis=self.axis(x, axis), kind=kind, reverse=reverse)

    def dot(self, a: Expr, b: Expr, accumulator: Expr | None = None, dtype: DType | None = None, **more: Any) -> Expr:
        """The result is f32 or i32, unless the accumulator or `dtype` says otherwise."""
        fits = len(a.shape) == len(b.shape) in (2, 3) and a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2]
        if not fits:
            raise self.error(f"cannot multiply matrices of shapes {list(a.shape)} and {list(b.shape)}")
        operands, shape = self._alike(a, b), (*a.shape[:-1], b.shape[-1])
        if accumulator is not None:
            operands.append(self.broadcast(accumulator, shape))
            dtype = accumulator.dtype
        dtype = dtype or (F32 if a.dtype.kind == "float" else I32)
        return self.op(value_ops.Dot, operands, TileType(dtype, shape), **({"precision": "ieee"} | more))

    # Memory

    def advance(self, pointer: Expr, offset: "Expr | int") -> Expr:
        return self.op(memory_ops.Advance, [pointer, *self._indices([offset])], pointer.value.type)

    def _lanes(self, pointer: Expr, offsets: Expr | None, mask: Expr | None, **values: Any) -> dict[str, Expr | None]:
        """The operands of an access, each of the offsets' shape, but for a scalar `other`."""
        if pointer.value.space is None:
            raise self.error("an access needs a pointer first, and then its offsets")
        if offsets is not None and (not isinstance(offsets, Expr) or offsets.dtype.kind == "float"):
            raise self.error("offsets are integers of the program, such as `b.arange(256)` or `b.constant(0, I32)`")
        shape = offsets.shape if offsets is not None else ()
        operands = {"pointer": pointer, "offsets": offsets}
        for role, operand in [*values.items(), ("mask", mask)]:
            if operand is not None:
                operands[role] = self.broadcast(self._expr(operand, I1 if role == "mask" else pointer.dtype), shape)
        return operands

    def load(
        self,
        pointer: Expr,
        offsets: Expr | None = None,
        mask: Expr | None = None,
        other: "Operand | None" = None,
        *,
        is_async: bool = False,
        volatile: bool = False,
        **more: Any,
    ) -> Expr:
        operands, shape = self._lanes(pointer, offsets, mask), offsets.shape if offsets is not None else ()
        if other is not None and mask is not None:
            other = self._expr(other, pointer.dtype)
            operands["other"] = self.broadcast(other, shape) if other.shape else other
        return self.op(
            memory_ops.Load, operands, shaped(pointer.dtype, shape), is_async=is_async, volatile=volatile, **more
        )

    def store(self, pointer: Expr, offsets: Expr | None, value: Operand, mask: Expr | None = None) -> None:
        self.emit(memory_ops.Store, self._lanes(pointer, offsets, mask, value=value))

    def atomic(
        self,
        kind: str,
        pointer: Expr,
        offsets: Expr | None,
        value: Operand,
        mask: Expr | None = None,
        compare: "Operand | None" = None,
        semantics: str = "acq_rel",
    ) -> Expr:
        operands = self._lanes(pointer, offsets, mask, value=value, compare=compare)
        result = shaped(pointer.dtype, offsets.shape if offsets is not None else ())
        return self.op(memory_ops.Atomic, operands, result, kind=kind, semantics=semantics)

    def alloc(self, shape: Sequence[int], dtype: DType, space: str = SHARED, **attributes: Any) -> Expr:
        return self.op(memory_ops.Alloc, (), BufferType(dtype, tuple(shape), space), **attributes)

    def read(self, buffer: Expr) -> Expr:
        return self.op(memory_ops.Read, [buffer], shaped(buffer.dtype, buffer.value.sizes))

    def write(self, buffer: Expr, tile: Operand) -> None:
        self.emit(memory_ops.Write, [buffer, self.broadcast(self._expr(tile, buffer.dtype), buffer.value.sizes)])
