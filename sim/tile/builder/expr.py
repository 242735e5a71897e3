"""The values that a builder hands out, with Python's operators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from tiletick.sim.dtypes import DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.values import TileType, Value

Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Expr | int | float"


class _Builder(Protocol):
    """What the operators need."""

    def binary(self, name: str, a: Operand, b: Operand) -> "Expr": ...
    def compare(self, ordering: str, a: Operand, b: Operand) -> "Expr": ...
    def cast(self, x: "Expr", dtype: DType) -> "Expr": ...
    def reshape(self, x: "Expr", shape: Sequence[int]) -> "Expr": ...
    def error(self, message: str) -> InputError: ...


def shaped(dtype: DType, shape: Sequence[int]) -> DType | TileType:
    return TileType(dtype, tuple(shape)) if shape else dtype


def _operator(name: str, reflected: bool = False) -> Callable[["Expr", Operand], "Expr"]:
    if name in ("lt", "le", "gt", "ge", "eq", "ne"):
        return lambda a, b: a.builder.compare(name, a, b)
    return (lambda a, b: a.builder.binary(name, b, a)) if reflected else (lambda a, b: a.builder.binary(name, a, b))


@dataclass(eq=False, slots=True)
class Expr:
    """A value of the program being built. Integer `/`, `//` and `%` truncate. Use `eq` and `ne` for equality."""

    builder: _Builder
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
