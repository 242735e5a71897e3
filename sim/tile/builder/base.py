"""What every builder has: arguments, source lines, arithmetic, loops and branches."""

import inspect
import linecache
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from tiletick.sim.dtypes import F32, I1, I32, DType
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, Bitcast, CmpF, CmpI, Constant, Select, converter
from tiletick.sim.ir.control import ForOp, IfOp, YieldOp
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Block, Op, Operands, Region
from tiletick.sim.ir.values import BufferType, Type, Value
from tiletick.sim.tile import value_ops
from tiletick.sim.tile.builder.expr import Expr, Loop, Operand, Shape, shaped

# The op for signed, unsigned and floating-point operands.
_ARITHMETIC: dict[str, tuple[type[ArithOp] | None, ...]] = {
    "add": (arith.AddI, arith.AddI, arith.AddF),
    "sub": (arith.SubI, arith.SubI, arith.SubF),
    "mul": (arith.MulI, arith.MulI, arith.MulF),
    "div": (arith.DivSI, arith.DivUI, arith.DivF),
    "rem": (arith.RemSI, arith.RemUI, arith.RemF),
    "max": (arith.MaxSI, arith.MaxUI, arith.MaxNumF),
    "min": (arith.MinSI, arith.MinUI, arith.MinNumF),
    "and": (arith.AndI, arith.AndI, None),
    "or": (arith.OrI, arith.OrI, None),
    "xor": (arith.XOrI, arith.XOrI, None),
    "shl": (arith.ShLI, arith.ShLI, None),
    "shr": (arith.ShRSI, arith.ShRUI, None),
}
_KINDS = ("int", "uint", "float")


class BaseBuilder:
    modules: tuple[str, ...] = (__name__, Expr.__module__, "tiletick.sim.tile.builder", "contextlib")
    """Their frames are passed over in finding the line that asked for an op."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.site: Site | None = None
        self.sources: dict[str, str] = {}
        self.marks: dict[str, Any] = {}
        """Attributes that every op emitted from now on gets."""
        self._arguments: list[Value] = []
        self._blocks = [Block(self._arguments)]

    def error(self, message: str) -> InputError:
        return InputError(message, self._here())

    def _here(self) -> Site:
        if self.site is not None:
            return self.site
        frame = inspect.currentframe()
        assert frame is not None
        while frame.f_back and frame.f_globals.get("__name__") in self.modules:
            frame = frame.f_back
        file = frame.f_code.co_filename
        if file not in self.sources:
            self.sources[file] = "".join(linecache.getlines(file))
        *_, column, _ = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        return Site(file, frame.f_lineno, (column or 0) + 1)

    # Any op

    def emit(
        self,
        kind: type[Op],
        operands: Sequence[Expr] | dict[str, Expr | None] = (),
        results: Sequence[Type] = (),
        blocks: Sequence[Block] = (),
        /,
        **attributes: Any,
    ) -> list[Expr]:
        """Operands with roles are given as a dict, in which None is left out. Each block becomes a region."""
        given: Operands
        if isinstance(operands, dict):
            given = {role: x.value for role, x in operands.items() if x is not None}
        else:
            given = [x.value for x in operands]
        values, regions = [Value(result) for result in results], [Region([block]) for block in blocks]
        self.append(kind.build(self._here(), given, values, regions, **self.marks | attributes))
        return [Expr(self, value) for value in values]

    def append(self, op: Op) -> None:
        self._blocks[-1].ops.append(op)

    def op(
        self,
        kind: type[Op],
        operands: Sequence[Expr] | dict[str, Expr | None],
        result: Type,
        /,
        **attributes: Any,
    ) -> Expr:
        return self.emit(kind, operands, [result], **attributes)[0]

    def block(self, types: Sequence[Type] = ()) -> tuple[Block, list[Expr]]:
        """A block for some op's region, and its arguments. Fill it `inside`."""
        arguments = [Value(kind) for kind in types]
        return Block(arguments), [Expr(self, value) for value in arguments]

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        self._blocks.append(block)
        try:
            yield
        finally:
            self._blocks.pop()

    # Values

    def scalar(self, name: str, dtype: DType) -> Expr:
        """The program's next argument."""
        self._arguments.append(Value(dtype, name))
        return Expr(self, self._arguments[-1])

    def pointer(self, name: str, dtype: DType) -> Expr:
        """The program's next argument, which points into global memory."""
        self._arguments.append(Value(BufferType(dtype, (), GLOBAL), name))
        return Expr(self, self._arguments[-1])

    def constant(self, number: int | float, dtype: DType) -> Expr:
        with np.errstate(all="ignore"):
            number = converter(dtype)(number)
        return Expr(self, self.op(Constant, (), dtype, value=number).value, number)

    def _expr(self, operand: Operand, dtype: DType) -> Expr:
        if isinstance(operand, Expr):
            if operand.dtype is not dtype:
                raise self.error(f"expected {dtype}, not {operand.dtype}; convert it with `to`")
            return operand
        if isinstance(operand, float) and dtype.kind != "float":
            raise self.error(f"expected {dtype}, not {operand}")
        return self.constant(operand, dtype)

    def _alike(self, *operands: Operand) -> list[Expr]:
        plain = F32 if any(isinstance(x, float) for x in operands) else I32
        dtype = next((x.dtype for x in operands if isinstance(x, Expr)), plain)
        return [self._expr(x, dtype) for x in operands]

    def _indices(self, indices: Sequence["Expr | int"]) -> list[Expr]:
        return [x if isinstance(x, Expr) else self.constant(x, I32) for x in indices]

    # Lane by lane

    def common_shape(self, *shapes: Shape) -> Shape:
        distinct = {shape for shape in shapes if shape}
        try:
            return np.broadcast_shapes(*distinct) if len(distinct) > 1 else next(iter(distinct), ())
        except ValueError:
            raise self.error(f"the shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast") from None

    def lanewise(self, kind: type[ArithOp], *operands: Expr, dtype: DType | None = None, **attributes: Any) -> Expr:
        """The result has the first operand's type, or `dtype`."""
        dtype = dtype or operands[0].dtype
        if all(x.constant is not None for x in operands):
            op = kind.build(self._here(), [x.value for x in operands], [Value(dtype)], **attributes)
            if (number := op.fold([x.constant for x in operands])) is not None:
                return self.constant(number, dtype)
        shape = self.common_shape(*(x.shape for x in operands))
        return self.op(kind, [self._ranked(x, len(shape)) for x in operands], shaped(dtype, shape), **attributes)

    def binary(self, name: str, a: Operand, b: Operand) -> Expr:
        """add, sub, mul, div, rem, max, min, and, or, xor, shl or shr, as the operands' type has it."""
        x, y = self._alike(a, b)
        if x.value.space or y.value.space:
            raise self.error("there is no arithmetic on pointers and buffers; give an access its offsets instead")
        chosen = _ARITHMETIC[name][_KINDS.index(x.dtype.kind)]
        if chosen is None:
            raise self.error(f"`{name}` needs integers, not {x.dtype}")
        return self.lanewise(chosen, x, y)

    def maximum(self, a: Operand, b: Operand) -> Expr:
        """As in numpy, a NaN is passed on."""
        x, y = self._alike(a, b)
        return self.lanewise(arith.MaximumF, x, y) if x.dtype.kind == "float" else self.binary("max", x, y)

    def minimum(self, a: Operand, b: Operand) -> Expr:
        x, y = self._alike(a, b)
        return self.lanewise(arith.MinimumF, x, y) if x.dtype.kind == "float" else self.binary("min", x, y)

    def compare(self, ordering: str, a: Operand, b: Operand) -> Expr:
        x, y = self._alike(a, b)
        if x.dtype.kind == "float":
            return self.lanewise(CmpF, x, y, dtype=I1, predicate="une" if ordering == "ne" else f"o{ordering}")
        sign = "" if ordering in ("eq", "ne") else "s" if x.dtype.kind == "int" else "u"
        return self.lanewise(CmpI, x, y, dtype=I1, predicate=sign + ordering)

    def where(self, condition: Expr, a: Operand, b: Operand) -> Expr:
        if isinstance(condition, bool):
            raise self.error("the condition is Python's own; compare values with `eq` and `ne`, not `==` and `!=`")
        x, y = self._alike(a, b)
        return self.lanewise(Select, self._expr(condition, I1), x, y, dtype=x.dtype)

    def cast(self, x: Expr, dtype: DType) -> Expr:
        source = x.dtype
        if source is dtype:
            return x
        if dtype is I1:
            return self.compare("ne", x, 0)
        if source.kind == dtype.kind == "float":
            if source.bits == dtype.bits:
                return self.cast(self.cast(x, F32), dtype)
            kind = arith.ExtF if dtype.bits > source.bits else arith.TruncF
        elif source.kind == "float":
            kind = arith.FPToSI if dtype.kind == "int" else arith.FPToUI
        elif dtype.kind == "float":
            kind = arith.SIToFP if source.kind == "int" else arith.UIToFP
        elif dtype.bits > source.bits:
            kind = arith.ExtSI if source.kind == "int" else arith.ExtUI
        else:
            kind = arith.TruncI if dtype.bits < source.bits else Bitcast
        return self.lanewise(kind, x, dtype=dtype)

    # Shapes

    def _ranked(self, x: Expr, rank: int) -> Expr:
        return self.reshape(x, (1,) * (rank - len(x.shape)) + x.shape) if x.shape else x

    def broadcast(self, x: Expr, shape: Sequence[int]) -> Expr:
        if self.common_shape(x.shape, tuple(shape)) != tuple(shape):
            raise self.error(f"cannot broadcast {list(x.shape)} to {list(shape)}")
        x = self._ranked(x, len(shape))
        return x if x.shape == tuple(shape) else self.op(value_ops.Broadcast, [x], shaped(x.dtype, shape))

    def reshape(self, x: Expr, shape: Sequence[int]) -> Expr:
        if x.shape == tuple(shape):
            return x
        if prod(shape) != prod(x.shape):
            raise self.error(f"cannot reshape {list(x.shape)} to {list(shape)}")
        if not shape:
            return self.op(value_ops.ExtractElement, [x, *(self.constant(0, I32) for _ in x.shape)], x.dtype)
        return self.op(value_ops.Reshape if x.shape else value_ops.Broadcast, [x], shaped(x.dtype, shape))

    # Control flow

    @contextmanager
    def loop(
        self,
        lower: "Expr | int",
        upper: "Expr | int",
        step: "Expr | int" = 1,
        carried: Sequence[Expr] = (),
        **hints: Any,
    ) -> Iterator[Loop]:
        """Counts upwards. The hints are those of `for`, such as num_stages."""
        bounds, types = self._alike(lower, upper, step), [x.value.type for x in carried]
        if bounds[0].dtype.kind == "float" or any(x.shape or x.value.space for x in bounds):
            raise self.error("a loop's bounds and step are integer scalars")
        if bounds[2].constant is not None and bounds[2].constant < 1:
            raise self.error("a loop counts upwards, so its step is at least 1")
        body, (index, *inner) = self.block([bounds[0].dtype, *types])
        loop = Loop(index, inner)
        with self.inside(body):
            yield loop
            if [x.value.type for x in loop.carried] != types:
                raise self.error("the values that a loop carries must keep their number, types and shapes")
            self.emit(YieldOp, loop.carried)
        loop.carried = self.emit(ForOp, [*bounds, *carried], types, [body], **hints)

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        if not isinstance(condition, Expr) or condition.value.type is not I1:
            raise self.error("a branch needs a scalar condition of type i1, such as `n > 0` or `n.eq(0)`")
        body = Block()
        with self.inside(body):
            yield
        self.emit(IfOp, [condition], (), [body])
