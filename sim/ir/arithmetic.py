"""The kinds of op in `arith`, and how each turns its row of that table into a function on scalars or on arrays.

As a scalar, an integer is a Python int within its type's range, and a float is a Python float rounded to its type.
As an array, a value has its type's `numpy` dtype. Call the array functions under `np.errstate(all="ignore")`.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np

from tiletick.sim.casts import cast
from tiletick.sim.dtypes import Array, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.expressions import Expression
from tiletick.sim.ir.fields import Attribute, Operand
from tiletick.sim.ir.program import Op, StandardOp
from tiletick.sim.ir.values import Value

Function = Callable[..., Any]


class Reading(Enum):
    """How an op takes the bits of its operands. The IR's integers have no sign of their own."""

    MODULAR = "the same whatever the signs are taken to be"
    SIGNED = "signed"
    UNSIGNED = "unsigned"
    FLOAT = "floating point"


def converter(dtype: DType) -> Function:
    """Brings a number into the type: integers wrap around and floats round."""
    if dtype.kind == "float":
        rounded = dtype.numpy.type
        return lambda value: float(rounded(value))
    mask, half = (1 << dtype.bits) - 1, (dtype.kind == "int") << (dtype.bits - 1)
    return lambda value: ((int(value) + half) & mask) - half


def working_dtype(dtype: DType) -> np.dtype[Any]:
    """What arrays of a type are computed in: f32 for narrow floats, and bytes for bools."""
    if dtype.kind == "float" and dtype.bits < 32:
        return np.dtype(np.float32)
    return np.dtype("u1") if dtype.bits == 1 else dtype.numpy


def narrowed(x: Any, dtype: DType) -> Array:
    """From the working dtype back to the type's own."""
    x = np.asarray(x)
    return cast(np.asarray(x & 1) if dtype.bits == 1 and x.dtype.kind in "iu" else x, dtype.numpy)


class ValueOp(Op):
    """An op that only computes numbers from numbers."""

    pure = True
    narrow = Attribute[DType | None](None)
    """The narrow float type on which its `source_call` was made, if it computes in a wider one."""

    @property
    def result(self) -> Value:
        return self.results[0]

    def array_function(self) -> Function:
        """From the operands to the result, or to a tuple of several. A scalar is an array without axes.

        It never changes its operands. Integer division by zero gives 0.
        """
        raise NotImplementedError


class Constant(ValueOp, StandardOp, name="constant"):
    """A scalar."""

    value = Attribute[Any]()

    def array_function(self) -> Function:
        array = np.array(self.value, self.result.dtype.numpy)
        return lambda: array


class ArithOp(ValueOp, StandardOp):
    """Works lane by lane if its result is a tile.

    Each operand is then a scalar, or a tile of the result's rank whose sizes are the result's or 1.
    """

    reading: ClassVar[Reading] = Reading.MODULAR
    on_scalars: ClassVar[Function]
    on_arrays: ClassVar[Function | None] = None
    """None if numpy has no such function. Lanes then go through `on_scalars` one by one."""
    takes_width: ClassVar[bool] = False
    """Both functions take the operands' width in bits first."""
    commutative: ClassVar[bool] = False
    neutral: ClassVar[int | None] = None
    """The right operand that leaves the left one as it is."""
    absorbing: ClassVar[int | None] = None
    """The operand that is the result too, whatever the other is. -1 stands for all bits set."""
    divides: ClassVar[bool] = False
    """It divides integers by its right operand."""

    @property
    def source_dtype(self) -> DType:
        """That of its first operand."""
        return self.operands[0].dtype

    def scalar_expression(self) -> Expression:
        """The result, from the operands. Integer division by zero raises ZeroDivisionError."""
        kind: Any = type(self)
        return _on_scalars(kind, len(self.operands), self.source_dtype, self.result.dtype)

    def scalar_function(self) -> Function:
        return self.scalar_expression().function(len(self.operands))

    def fold(self, numbers: Sequence[Any]) -> Any:
        """The result on constants, or None if it has none."""
        try:
            with np.errstate(all="ignore"):
                return self.scalar_function()(*numbers)
        except (ArithmeticError, ValueError):
            return None

    @property
    def natural_shape(self) -> tuple[int, ...]:
        """That of its operands, broadcast together. The result's may be larger."""
        return tuple(map(max, zip(*(value.shape for value in self.operands if value.shape))))

    def array_function(self) -> Function:
        function, shape = self._lanewise(), self.result.shape
        if self.natural_shape == shape:
            return function
        return lambda *operands: np.broadcast_to(function(*operands), shape)

    def _lanewise(self) -> Function:
        function, bits = type(self).on_arrays, self.source_dtype.bits
        if function and self.takes_width:
            function = partial(function, bits) if bits <= 32 else None  # numpy has nothing wider than 64 bits
        return self._reading_arrays(function, self.reading)

    def _reading_arrays(self, function: Function | None, reading: Reading) -> Function:
        source, result = self.source_dtype, self.result.dtype
        if function is None or (reading is Reading.SIGNED and source.bits == 1):
            return self._lane_by_lane()
        working = working_dtype(source)
        if letter := {Reading.SIGNED: "i", Reading.UNSIGNED: "u"}.get(reading):
            working = np.dtype(f"{letter}{working.itemsize}")
        is_plain = self.natural_shape and all(value.dtype.numpy == working for value in (*self.operands, self.result))
        if (
            is_plain
            and isinstance(function, np.ufunc)
            and f"{working.char * function.nin}->{working.char}" in function.types
        ):
            return function
        return lambda *operands: narrowed(function(*[cast(x, working) for x in operands]), result)

    def _lane_by_lane(self) -> Function:
        scalar, result = self.scalar_function(), self.result.dtype
        working = [working_dtype(value.dtype) for value in self.operands]

        def lane(*numbers: Any) -> Any:
            try:
                return scalar(*numbers)
            except ZeroDivisionError:
                return 0

        def function(*operands: Array) -> Array:
            tiles = np.broadcast_arrays(*(x.astype(dtype) for x, dtype in zip(operands, working)))
            lanes = map(lane, *(x.ravel().tolist() for x in tiles))
            return np.array(list(lanes), result.numpy).reshape(tiles[0].shape)

        return function

    def problems(self) -> Iterator[str]:
        shape = self.result.shape
        for value in self.operands:
            fits = len(value.shape) == len(shape) and all(size in (1, want) for size, want in zip(value.shape, shape))
            if value.shape and not fits:
                yield f"an operand of shape {list(value.shape)} does not broadcast to {list(shape)}"


UNCHANGED = Expression("{0}")
"""That of a widening."""

_PYTHON_TEXT: dict[Function, str] = {
    operator.add: "{0} + {1}",
    operator.sub: "{0} - {1}",
    operator.mul: "{0} * {1}",
    operator.floordiv: "{0} // {1}",
    operator.mod: "{0} % {1}",
    operator.and_: "{0} & {1}",
    operator.or_: "{0} | {1}",
    operator.xor: "{0} ^ {1}",
    operator.eq: "{0} == {1}",
    operator.ne: "{0} != {1}",
    operator.lt: "{0} < {1}",
    operator.le: "{0} <= {1}",
    operator.gt: "{0} > {1}",
    operator.ge: "{0} >= {1}",
    min: "{1} if {1} < {0} else {0}",
    max: "{1} if {1} > {0} else {0}",
    int: "{0}",
}
"""How Python's own functions are written without a call."""
_SMALL = (1 << 30) - 1
"""Python is quickest with integers up to this."""


@lru_cache(maxsize=4096)
def _on_scalars(kind: type[ArithOp], arity: int, source: DType, result: DType) -> Expression:
    function = partial(kind.on_scalars, source.bits) if kind.takes_width else kind.on_scalars
    text, objects = _applied(function, arity, kind.reading, source)
    if text == "{0}" and result.kind == "int" and result.bits >= source.bits:
        return UNCHANGED
    objects = {**objects, "convert": converter(result)}
    if "float" in (source.kind, result.kind):
        return Expression(f"{{convert}}({text})", objects)
    if result.kind == "uint":
        return Expression(f"({text}) & {(1 << result.bits) - 1}", objects)
    most = min((1 << result.bits - 1) - 1, _SMALL)
    return Expression(f"t if {-most} <= (t := {text}) <= {most} else {{convert}}(t)", objects)


def _applied(function: Function, arity: int, reading: Reading, dtype: DType) -> Expression:
    """`function` of the operands, as they are read."""
    mask, half = (1 << dtype.bits) - 1, 1 << dtype.bits - 1
    operands = [f"{{{position}}}" for position in range(arity)]
    if reading is Reading.UNSIGNED:
        operands = [f"({operand} & {mask})" for operand in operands]
    elif reading is Reading.SIGNED and dtype.kind != "int":
        operands = [f"(({operand} + {half} & {mask}) - {half})" for operand in operands]
    if function in _PYTHON_TEXT:
        return Expression(_PYTHON_TEXT[function].format(*operands))
    return Expression(f"{{function}}({', '.join(operands)})", {"function": function})


class Unary(ArithOp):
    source = Operand(data=True)


class Cast(Unary):
    """Its result has another type."""


class Binary(ArithOp):
    lhs = Operand(data=True)
    rhs = Operand(data=True)


class Ternary(ArithOp):
    a = Operand(data=True)
    b = Operand(data=True)
    c = Operand(data=True)


class Bitcast(Cast, name="bitcast"):
    def scalar_expression(self) -> Expression:
        source, result = self.source.dtype.numpy, self.result.dtype.numpy
        return Expression.calling(lambda a: np.array(a, source).view(result).item(), 1)

    def _lanewise(self) -> Function:
        result = self.result.dtype.numpy
        return lambda x: np.asarray(x).view(result)


class Select(ArithOp, name="select"):
    """It may choose between buffers too."""

    condition = Operand(data=True)
    if_true = Operand(data=True)
    if_false = Operand(data=True)

    def scalar_expression(self) -> Expression:
        return Expression("{1} if {0} else {2}")

    def _lanewise(self) -> Function:
        return np.where


_ORDERINGS: dict[str, Function] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


class Compare(Binary):
    predicate = Attribute[str]()
    """As in MLIR."""

    @property
    def ordering(self) -> str:
        """The predicate without its first letter for signs or NaNs: eq, ne, lt, le, gt or ge."""
        return self.predicate[-2:]


class CmpI(Compare, name="cmpi"):
    @property
    def reading_of_predicate(self) -> Reading:
        readings = {"s": Reading.SIGNED, "u": Reading.UNSIGNED}
        if self.predicate in ("eq", "ne"):
            return Reading.MODULAR
        if self.predicate[:-2] not in readings or self.ordering not in _ORDERINGS:
            raise InputError(f"`{self.predicate}` is not an integer comparison")
        return readings[self.predicate[:-2]]

    def scalar_expression(self) -> Expression:
        reading = self.reading_of_predicate
        return _applied(_ORDERINGS[self.ordering], 2, reading, self.source_dtype)

    def _lanewise(self) -> Function:
        return self._reading_arrays(_ORDERINGS.get(self.ordering), self.reading_of_predicate)


# For the predicates that compare nothing: the result on numbers, and the result if an operand is NaN.
_NAN_TESTS = {"false": (False, False), "true": (True, True), "ord": (True, False), "uno": (False, True)}


class CmpF(Compare, name="cmpf"):
    def scalar_expression(self) -> Expression:
        predicate = self.predicate
        if predicate in _NAN_TESTS:
            on_numbers, with_nan = _NAN_TESTS[predicate]
            compared = str(on_numbers)
        elif predicate[:-2] in ("o", "u") and self.ordering in _ORDERINGS:
            compared, with_nan = _PYTHON_TEXT[_ORDERINGS[self.ordering]], predicate[0] == "u"
        else:
            raise InputError(f"`{predicate}` is not a float comparison")
        return Expression(f"{with_nan} if {{0}} != {{0}} or {{1}} != {{1}} else {compared}")

    def _lanewise(self) -> Function:
        is_as_in_numpy = self.predicate in ("oeq", "une", "olt", "ole", "ogt", "oge")
        return self._reading_arrays(_ORDERINGS[self.ordering] if is_as_in_numpy else None, Reading.FLOAT)
