"""Scalar arithmetic, under the names of MLIR's `arith` and `math` ops.

An integer is a Python int within its type's range, and a float is a Python float rounded to its type.
`cmpi` and `cmpf` take the attribute `predicate`; `mod` is the remainder with the sign of the divisor.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tiletick.sim.dtypes import DTYPES, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Op

Function = Callable[..., Any]


def quotient(a: int, b: int) -> int:
    """Rounded toward zero."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


# These hold whatever the signs are taken to be.
_MODULAR: dict[str, Function] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": lambda a, b: a << b if 0 <= b < 64 else 0,
}
_SIGNED: dict[str, Function] = {
    "divsi": quotient,
    "remsi": lambda a, b: a - quotient(a, b) * b,
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "mod": operator.mod,
    "maxsi": max,
    "minsi": min,
    "shrsi": lambda a, b: a >> (b if 0 <= b < 64 else 64),
    "absi": abs,
    "ipowi": lambda a, b: pow(a, b, 1 << 64) if b >= 0 else a ** (b % 2) * (abs(a) == 1),
    "extsi": int,
    "trunci": int,
    "index_cast": int,
    "sitofp": float,
}
_UNSIGNED: dict[str, Function] = {
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": lambda a, b: -(-a // b),
    "maxui": max,
    "minui": min,
    "shrui": lambda a, b: a >> min(b, 64),
    "ctpop": int.bit_count,
    "extui": int,
    "index_castui": int,
    "uitofp": float,
}
_FLOAT: dict[str, Function] = {
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    "negf": operator.neg,
    "absf": abs,
    "extf": float,
    "truncf": float,
    "fma": lambda a, b, c: a * b + c,
    "rsqrt": lambda a: np.divide(1.0, np.sqrt(a)),
    "round": lambda a: np.copysign(np.floor(abs(a) + 0.5), a),
    "erf": math.erf,
    "erfc": math.erfc,
    "fptosi": lambda a: int(a) if math.isfinite(a) else 0,
    "fptoui": lambda a: int(a) if math.isfinite(a) else 0,
    "divf": np.divide,
    "remf": np.fmod,
    "maximumf": np.maximum,
    "minimumf": np.minimum,
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
    "powf": np.power,
    "fpowi": lambda a, b: np.power(a, float(b)),
    "roundeven": np.rint,
    **{
        name: getattr(np, name)
        for name in (
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "floor", "ceil", "trunc"),
            *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
            *("copysign", "isnan", "isinf", "isfinite"),
        )
    },
}
_BITS: dict[str, Callable[[int], Function]] = {
    "ctlz": lambda bits: lambda a: bits - a.bit_length(),
    "cttz": lambda bits: lambda a: (a & -a).bit_length() - 1 if a else bits,
    "mulhui": lambda bits: lambda a, b: a * b >> bits,
}
_ORDERINGS: dict[str, Function] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

DIVISIONS = frozenset({"divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui", "mod"})
SCALAR_OPS = frozenset(
    {*_MODULAR, *_SIGNED, *_UNSIGNED, *_FLOAT, *_BITS, "mulhsi", "cmpi", "cmpf", "select", "bitcast"}
)


def converter(dtype: DType) -> Function:
    """Brings a number into the type: integers wrap around and floats round."""
    if dtype.kind == "float":
        rounded = dtype.numpy.type
        return lambda value: float(rounded(value))
    mask, half = (1 << dtype.bits) - 1, (dtype.kind == "int") << (dtype.bits - 1)
    return lambda value: ((int(value) + half) & mask) - half


def scalar_function(op: Op) -> Function:
    """The op as a function of its operands. Division by zero raises ZeroDivisionError."""
    name, source, result = op.name, op.operands[0].dtype, op.results[0].dtype
    if name == "select":
        return lambda condition, a, b: a if condition else b
    if name == "bitcast":
        return lambda a: np.array(a, source.numpy).view(result.numpy).item()
    if name == "cmpf":
        return _float_comparison(op.attributes["predicate"])
    if name == "cmpi":
        return _integer_comparison(op.attributes["predicate"], source)
    if name in _MODULAR:
        function, mask, half = _MODULAR[name], (1 << result.bits) - 1, (result.kind == "int") << (result.bits - 1)
        return lambda a, b: ((function(a, b) + half) & mask) - half
    if name in _FLOAT:
        function = _FLOAT[name]
    elif name in _SIGNED:
        function = _signed(_SIGNED[name], source)
    elif name == "mulhsi":
        function = _signed(lambda a, b: a * b >> source.bits, source)
    else:
        function = _unsigned(_UNSIGNED[name] if name in _UNSIGNED else _BITS[name](source.bits), source)
    if function is int and result.kind == "int" and result.bits >= source.bits:
        return int
    convert = converter(result)
    if function is int:
        return convert
    if len(op.operands) == 2:
        return lambda a, b: convert(function(a, b))
    return lambda *operands: convert(function(*operands))


def _signed(function: Function, dtype: DType) -> Function:
    if dtype.kind == "int":
        return function
    signed = operator.neg if dtype.bits == 1 else converter(DTYPES[f"i{dtype.bits}"])
    return lambda *operands: function(*map(signed, operands))


def _unsigned(function: Function, dtype: DType) -> Function:
    mask = (1 << dtype.bits) - 1
    if function is int:
        return partial(operator.and_, mask)
    return lambda *operands: function(*[operand & mask for operand in operands])


def _integer_comparison(predicate: str, dtype: DType) -> Function:
    if predicate in ("eq", "ne"):
        return _ORDERINGS[predicate]
    if predicate[:1] not in ("s", "u") or predicate[1:] not in _ORDERINGS:
        raise InputError(f"`{predicate}` is not an integer comparison")
    return (_signed if predicate[0] == "s" else _unsigned)(_ORDERINGS[predicate[1:]], dtype)


def _float_comparison(predicate: str) -> Function:
    special = {"false": (False, False), "true": (True, True), "ord": (True, False), "uno": (False, True)}
    if predicate in special:
        return lambda a, b: special[predicate][a != a or b != b]
    if predicate[:1] not in ("o", "u") or predicate[1:] not in _ORDERINGS:
        raise InputError(f"`{predicate}` is not a float comparison")
    compare, with_nan = _ORDERINGS[predicate[1:]], predicate[0] == "u"
    return lambda a, b: with_nan if a != a or b != b else compare(a, b)
