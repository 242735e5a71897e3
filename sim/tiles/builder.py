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

import inspect
import linecache
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeAlias

import numpy as np

from tiletick.sim.dtypes import F32, I1, I32, DType
from tiletick.sim.layout import GLOBAL
from tiletick.sim.program import Block, BufferType, Op, Region, TileType, Value
from tiletick.sim.scalars import converter
from tiletick.sim.source import InputError, Site
from tiletick.sim.tiles.program import SHARED, TileProgram
from tiletick.sim.tiles.tidy import fold, tidy

Type: TypeAlias = DType | TileType | BufferType
Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Expr | int | float"

# The op for signed, unsigned and floating-point operands.
_ARITHMETIC = {
    "add": ("addi", "addi", "addf"),
    "sub": ("subi", "subi", "subf"),
    "mul": ("muli", "muli", "mulf"),
    "div": ("divsi", "divui", "divf"),
    "rem": ("remsi", "remui", "remf"),
    "max": ("maxsi", "maxui", "maxnumf"),
    "min": ("minsi", "minui", "minnumf"),
    "and": ("andi", "andi", None),
    "or": ("ori", "ori", None),
    "xor": ("xori", "xori", None),
    "shl": ("shli", "shli", None),
    "shr": ("shrsi", "shrui", None),
}
_KINDS = ("int", "uint", "float")


def shaped(dtype: DType, shape: Sequence[int]) -> DType | TileType:
    return TileType(dtype, tuple(shape)) if shape else dtype


def _operator(name: str, reflected: bool = False) -> Any:
    if name not in _ARITHMETIC:
        return lambda a, b: a.builder.compare(name, a, b)
    return (lambda a, b: a.builder.binary(name, b, a)) if reflected else (lambda a, b: a.builder.binary(name, a, b))


@dataclass(eq=False, slots=True)
class Expr:
    """A value of the program being built. Integer `/`, `//` and `%` truncate. Use `eq` and `ne` for equality."""

    builder: "Builder"
    value: Value
    constant: int | float | None = None
    """A scalar's value, if it is known already."""

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = __floordiv__, __rfloordiv__ = _operator("div"), _operator("div", True)
    __mod__, __rmod__ = _operator("rem"), _operator("rem", True)
    __and__, __or__, __xor__, __lshift__, __rshift__ = map(_operator, ("and", "or", "xor", "shl", "shr"))
    __lt__, __le__, __gt__, __ge__, eq, ne = map(_operator, ("lt", "le", "gt", "ge", "eq", "ne"))

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> Shape:
        return self.value.shape

    def __neg__(self) -> "Expr":
        return self.builder.binary("sub", 0, self)

    def __bool__(self) -> bool:
        raise self.builder.error("a run-time value cannot steer Python's `if`; use `when` or `where`")

    def __getitem__(self, axes: tuple[slice | None, ...]) -> "Expr":
        """Adds axes, as in `x[:, None]`."""
        if [axis for axis in axes if axis is not None] != [slice(None)] * len(self.shape):
            raise self.builder.error("a tile is indexed by one `:` for each axis, and by `None`")
        sizes = iter(self.shape)
        return self.builder.reshape(self, [1 if axis is None else next(sizes) for axis in axes])

    def to(self, dtype: DType) -> "Expr":
        return self.builder.cast(self, dtype)

    def named(self, name: str) -> "Expr":
        """Findings call the value by this name."""
        self.value.name = name
        return self


@dataclass
class Loop:
    """Inside the loop, assign the next iteration's values to `carried`. After it, `carried` holds the results."""

    index: Expr
    carried: list[Expr] = field(default_factory=list)


class Builder:
    modules: tuple[str, ...] = (__name__, "contextlib")
    """Their frames are passed over in finding the line that asked for an op."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.site: Site | None = None
        self.sources: dict[str, str] = {}
        self.marks: dict[str, Any] = {}
        """Attributes that every op emitted from now on gets."""
        self._arguments: list[Value] = []
        self._blocks = [Block(self._arguments)]

    def finish(self) -> TileProgram:
        return TileProgram(self.name, tidy(Region([self._blocks[0]])), self.sources)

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
        return Site(file, frame.f_lineno, 1)

    # Any op

    def emit(
        self,
        name: str,
        operands: Sequence[Expr] | dict[str, Expr | None] = (),
        results: Sequence[Type] = (),
        blocks: Sequence[Block] = (),
        /,
        **attributes: Any,
    ) -> list[Expr]:
        """Operands with roles are given as a dict, in which None is left out. Each block becomes a region."""
        roles: list[str] = []
        if isinstance(operands, dict):
            roles = [role for role, operand in operands.items() if operand is not None]
            operands = [operand for operand in operands.values() if operand is not None]
        values, regions = [Value(kind) for kind in results], [Region([block]) for block in blocks]
        op = Op(name, self._here(), [x.value for x in operands], values, self.marks | attributes, roles, regions)
        self._blocks[-1].ops.append(op)
        return [Expr(self, value) for value in values]

    def op(
        self, name: str, operands: Sequence[Expr] | dict[str, Expr | None], kind: Type, /, **attributes: Any
    ) -> Expr:
        return self.emit(name, operands, [kind], **attributes)[0]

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
        return Expr(self, self.op("constant", (), dtype, value=number).value, number)

    def full(self, shape: Sequence[int], number: int | float, dtype: DType) -> Expr:
        return self.broadcast(self.constant(number, dtype), shape)

    def program_id(self, axis: int = 0) -> Expr:
        return self.op("program_id", (), I32, axis=axis)

    def num_programs(self, axis: int = 0) -> Expr:
        return self.op("num_programs", (), I32, axis=axis)

    def arange(self, size: int, start: int = 0) -> Expr:
        return self.op("arange", (), TileType(I32, (size,)), start=start)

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

    def lanewise(self, name: str, *operands: Expr, dtype: DType | None = None, **attributes: Any) -> Expr:
        """Any op of `sim.scalars`, such as "exp". The result has the first operand's type, or `dtype`."""
        dtype = dtype or operands[0].dtype
        if all(x.constant is not None for x in operands):
            op = Op(name, self._here(), [x.value for x in operands], [Value(dtype)], attributes)
            if (number := fold(op, [x.constant for x in operands])) is not None:
                return self.constant(number, dtype)
        shape = self.common_shape(*(x.shape for x in operands))
        return self.op(name, [self._ranked(x, len(shape)) for x in operands], shaped(dtype, shape), **attributes)

    def binary(self, name: str, a: Operand, b: Operand) -> Expr:
        """add, sub, mul, div, rem, max, min, and, or, xor, shl or shr, as the operands' type has it."""
        x, y = self._alike(a, b)
        chosen = _ARITHMETIC[name][_KINDS.index(x.dtype.kind)]
        if chosen is None:
            raise self.error(f"`{name}` needs integers, not {x.dtype}")
        return self.lanewise(chosen, x, y)

    def compare(self, ordering: str, a: Operand, b: Operand) -> Expr:
        x, y = self._alike(a, b)
        if x.dtype.kind == "float":
            return self.lanewise("cmpf", x, y, dtype=I1, predicate="une" if ordering == "ne" else f"o{ordering}")
        sign = "" if ordering in ("eq", "ne") else "s" if x.dtype.kind == "int" else "u"
        return self.lanewise("cmpi", x, y, dtype=I1, predicate=sign + ordering)

    def where(self, condition: Expr, a: Operand, b: Operand) -> Expr:
        x, y = self._alike(a, b)
        return self.lanewise("select", self._expr(condition, I1), x, y, dtype=x.dtype)

    def cast(self, x: Expr, dtype: DType) -> Expr:
        source = x.dtype
        if source is dtype:
            return x
        if dtype is I1:
            return self.compare("ne", x, 0)
        if source.kind == dtype.kind == "float":
            if source.bits == dtype.bits:
                return self.cast(self.cast(x, F32), dtype)
            name = "extf" if dtype.bits > source.bits else "truncf"
        elif source.kind == "float":
            name = "fptosi" if dtype.kind == "int" else "fptoui"
        elif dtype.kind == "float":
            name = "sitofp" if source.kind == "int" else "uitofp"
        elif dtype.bits > source.bits:
            name = "extsi" if source.kind == "int" else "extui"
        else:
            name = "trunci" if dtype.bits < source.bits else "bitcast"
        return self.lanewise(name, x, dtype=dtype)

    # Shapes

    def _ranked(self, x: Expr, rank: int) -> Expr:
        return self.reshape(x, (1,) * (rank - len(x.shape)) + x.shape) if x.shape else x

    def broadcast(self, x: Expr, shape: Sequence[int]) -> Expr:
        if self.common_shape(x.shape, tuple(shape)) != tuple(shape):
            raise self.error(f"cannot broadcast {list(x.shape)} to {list(shape)}")
        x = self._ranked(x, len(shape))
        return x if x.shape == tuple(shape) else self.op("broadcast", [x], shaped(x.dtype, shape))

    def reshape(self, x: Expr, shape: Sequence[int]) -> Expr:
        if x.shape == tuple(shape):
            return x
        if prod(shape) != prod(x.shape):
            raise self.error(f"cannot reshape {list(x.shape)} to {list(shape)}")
        if not shape:
            return self.element(x, [0] * len(x.shape))
        return self.op("reshape" if x.shape else "broadcast", [x], shaped(x.dtype, shape))

    def transpose(self, x: Expr, permutation: Sequence[int] = (1, 0)) -> Expr:
        if sorted(permutation) != list(range(len(x.shape))):
            raise self.error(f"{list(permutation)} is no permutation of the axes of {list(x.shape)}")
        if list(permutation) == sorted(permutation):
            return x
        kind = shaped(x.dtype, [x.shape[axis] for axis in permutation])
        return self.op("transpose", [x], kind, permutation=tuple(permutation))

    def concat(self, tiles: Sequence[Expr], axis: int) -> Expr:
        tiles, axis = self._alike(*tiles), self.axis(tiles[0], axis)
        if len({x.shape[:axis] + x.shape[axis + 1 :] for x in tiles}) > 1:
            raise self.error(f"cannot join {' and '.join(str(list(x.shape)) for x in tiles)} along axis {axis}")
        shape = list(tiles[0].shape)
        shape[axis] = sum(x.shape[axis] for x in tiles)
        return tiles[0] if len(tiles) == 1 else self.op("concat", tiles, shaped(tiles[0].dtype, shape), axis=axis)

    def extract(self, x: Expr, offsets: Sequence["Expr | int"], sizes: Sequence[int], steps: Shape = ()) -> Expr:
        steps = steps or (1,) * len(sizes)
        return self.op("extract_slice", [x, *self._indices(offsets)], shaped(x.dtype, sizes), steps=steps)

    def insert(self, x: Expr, part: Expr, offsets: Sequence["Expr | int"], steps: Shape = ()) -> Expr:
        operands = [*self._alike(x, part), *self._indices(offsets)]
        return self.op("insert_slice", operands, x.value.type, steps=steps or (1,) * len(x.shape))

    def element(self, x: Expr, indices: Sequence["Expr | int"]) -> Expr:
        return self.op("extract_element", [x, *self._indices(indices)], x.dtype)

    # Across lanes

    def axis(self, x: Expr, axis: int) -> int:
        """The axis counted from the front."""
        if not -len(x.shape) <= axis < len(x.shape):
            raise self.error(f"a value of shape {list(x.shape)} has no axis {axis}")
        return axis % len(x.shape)

    def reduce(self, x: Expr, kind: str, axis: int = -1) -> Expr:
        """sum, prod, max, min, and, or or xor."""
        axis = self.axis(x, axis)
        return self.op("reduce", [x], shaped(x.dtype, x.shape[:axis] + x.shape[axis + 1 :]), axis=axis, kind=kind)

    def locate(self, x: Expr, kind: str, axis: int = -1) -> list[Expr]:
        """The value and the index that argmax or argmin finds."""
        axis = self.axis(x, axis)
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        return self.emit("reduce", [x], [shaped(x.dtype, shape), shaped(I32, shape)], axis=axis, kind=kind)

    def scan(self, x: Expr, kind: str, axis: int = -1, reverse: bool = False) -> Expr:
        return self.op("scan", [x], x.value.type, axis=self.axis(x, axis), kind=kind, reverse=reverse)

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
        return self.op("dot", operands, TileType(dtype, shape), **({"precision": "ieee"} | more))

    # Memory

    def advance(self, pointer: Expr, offset: "Expr | int") -> Expr:
        return self.op("advance", [pointer, *self._indices([offset])], pointer.value.type)

    def _lanes(self, pointer: Expr, offsets: Expr | None, mask: Expr | None, **values: Any) -> dict[str, Expr | None]:
        """The operands of an access, each of the offsets' shape, but for a scalar `other`."""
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
    ) -> Expr:
        operands, shape = self._lanes(pointer, offsets, mask), offsets.shape if offsets is not None else ()
        if other is not None and mask is not None:
            other = self._expr(other, pointer.dtype)
            operands["other"] = self.broadcast(other, shape) if other.shape else other
        return self.op("load", operands, shaped(pointer.dtype, shape), is_async=is_async, volatile=volatile)

    def store(self, pointer: Expr, offsets: Expr | None, value: Operand, mask: Expr | None = None) -> None:
        self.emit("store", self._lanes(pointer, offsets, mask, value=value))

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
        return self.op("atomic", operands, result, kind=kind, semantics=semantics)

    def alloc(self, shape: Sequence[int], dtype: DType, space: str = SHARED, **attributes: Any) -> Expr:
        return self.op("alloc", (), BufferType(dtype, tuple(shape), space), **attributes)

    def read(self, buffer: Expr) -> Expr:
        assert isinstance(buffer.value.type, BufferType)
        return self.op("read", [buffer], shaped(buffer.dtype, [size or 0 for size in buffer.value.type.shape]))

    def write(self, buffer: Expr, tile: Operand) -> None:
        assert isinstance(buffer.value.type, BufferType)
        shape = [size or 0 for size in buffer.value.type.shape]
        self.emit("write", [buffer, self.broadcast(self._expr(tile, buffer.dtype), shape)])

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
        body, (index, *inner) = self.block([bounds[0].dtype, *types])
        loop = Loop(index, inner)
        with self.inside(body):
            yield loop
            if [x.value.type for x in loop.carried] != types:
                raise self.error("the values that a loop carries must keep their number, types and shapes")
            self.emit("yield", loop.carried)
        loop.carried = self.emit("for", [*bounds, *carried], types, [body], **hints)

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        if condition.value.type is not I1:
            raise self.error("a branch needs a scalar condition of type i1")
        body = Block()
        with self.inside(body):
            yield
        self.emit("if", [condition], (), [body])
