"""Arithmetic on scalars and tiles, under the names of MLIR's `arith` and `math` ops.

A row declares an op: its name, how it reads its operands, its function on Python numbers, and the same on arrays.
"""

import math
import operator
from typing import Any, TypeVar

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir.arithmetic import (
    ArithOp,
    Binary,
    Bitcast,
    Cast,
    CmpF,
    CmpI,
    Function,
    Reading,
    Select,
    Ternary,
    Unary,
)

Kind = TypeVar("Kind", bound=ArithOp)

MODULAR, SIGNED, UNSIGNED, FLOAT = Reading.MODULAR, Reading.SIGNED, Reading.UNSIGNED, Reading.FLOAT

OPS: dict[str, type[ArithOp]] = {kind.name: kind for kind in (Bitcast, Select, CmpI, CmpF)}
"""By name, for frontends."""


def _op(
    base: type[Kind], name: str, reading: Reading, on_scalars: Function, on_arrays: Function | None, **traits: Any
) -> type[Kind]:
    fields = {"reading": reading, "on_scalars": on_scalars, "on_arrays": on_arrays, **traits}
    kind = OPS[name] = type(name, (base,), fields, name=name)
    return kind


def _float(base: type[Kind], name: str, function: Function) -> type[Kind]:
    """For a function of numpy's, which takes scalars too."""
    return _op(base, name, FLOAT, function, function)


def quotient(a: int, b: int) -> int:
    """Rounded toward zero."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _ceiling(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


def _shift(shift: Function) -> Function:
    return lambda a, b: shift(a, np.where((b < 0) | (b > 64), 64, b).astype(a.dtype))


def _power(a: int, b: int) -> int:
    return pow(a, b, 1 << 64) if b >= 0 else int(a ** (b % 2) * (abs(a) == 1))


def _high_half(bits: int, a: int, b: int) -> int:
    return a * b >> bits


def _high_halves(bits: int, a: Array, b: Array) -> Any:
    return a.astype(np.uint64) * b >> bits


def _rsqrt(a: Any) -> Any:
    return 1 / np.sqrt(a)


def _round(a: Any) -> Any:
    """Halves go away from zero."""
    return np.copysign(np.floor(np.abs(np.float64(a)) + 0.5), a)


def _whole(a: float) -> int:
    return int(a) if math.isfinite(a) else 0


def _unsigned_wholes(a: Array) -> Any:
    return np.where(a >= 2.0**63, a.astype(np.uint64), a.astype(np.int64).astype(np.uint64)) * np.isfinite(a)


# Integers
AddI = _op(Binary, "addi", MODULAR, operator.add, np.add, commutative=True, neutral=0)
SubI = _op(Binary, "subi", MODULAR, operator.sub, np.subtract, neutral=0)
MulI = _op(Binary, "muli", MODULAR, operator.mul, np.multiply, commutative=True, neutral=1, absorbing=0)
MulHiSI = _op(Binary, "mulhsi", SIGNED, _high_half, None, takes_width=True)
MulHiUI = _op(Binary, "mulhui", UNSIGNED, _high_half, _high_halves, takes_width=True)
DivSI = _op(Binary, "divsi", SIGNED, quotient, lambda a, b: (a - np.fmod(a, b)) // b, divides=True, neutral=1)
DivUI = _op(Binary, "divui", UNSIGNED, operator.floordiv, np.floor_divide, divides=True, neutral=1)
FloorDivSI = _op(Binary, "floordivsi", SIGNED, operator.floordiv, np.floor_divide, divides=True)
CeilDivSI = _op(Binary, "ceildivsi", SIGNED, _ceiling, _ceiling, divides=True)
CeilDivUI = _op(Binary, "ceildivui", UNSIGNED, _ceiling, _ceiling, divides=True)
RemSI = _op(Binary, "remsi", SIGNED, lambda a, b: a - quotient(a, b) * b, np.fmod, divides=True)
RemUI = _op(Binary, "remui", UNSIGNED, operator.mod, np.mod, divides=True)
Mod = _op(Binary, "mod", SIGNED, operator.mod, np.mod, divides=True)  # has the sign of the divisor
MaxSI = _op(Binary, "maxsi", SIGNED, max, np.maximum)
MaxUI = _op(Binary, "maxui", UNSIGNED, max, np.maximum)
MinSI = _op(Binary, "minsi", SIGNED, min, np.minimum)
MinUI = _op(Binary, "minui", UNSIGNED, min, np.minimum)
IPowI = _op(Binary, "ipowi", SIGNED, _power, None)
AbsI = _op(Unary, "absi", SIGNED, abs, np.abs)

# Bits
AndI = _op(Binary, "andi", MODULAR, operator.and_, np.bitwise_and, commutative=True, absorbing=0)
OrI = _op(Binary, "ori", MODULAR, operator.or_, np.bitwise_or, commutative=True, neutral=0, absorbing=-1)
XOrI = _op(Binary, "xori", MODULAR, operator.xor, np.bitwise_xor, commutative=True, neutral=0)
ShLI = _op(Binary, "shli", MODULAR, lambda a, b: a << b if 0 <= b < 64 else 0, _shift(np.left_shift), neutral=0)
ShRSI = _op(Binary, "shrsi", SIGNED, lambda a, b: a >> (b if 0 <= b < 64 else 64), _shift(np.right_shift), neutral=0)
ShRUI = _op(Binary, "shrui", UNSIGNED, lambda a, b: a >> min(b, 64), _shift(np.right_shift), neutral=0)
CtPop = _op(Unary, "ctpop", UNSIGNED, int.bit_count, np.bitwise_count)
CtLZ = _op(Unary, "ctlz", UNSIGNED, lambda bits, a: bits - a.bit_length(), None, takes_width=True)
CtTZ = _op(Unary, "cttz", UNSIGNED, lambda bits, a: (a & -a).bit_length() - 1 if a else bits, None, takes_width=True)

# Conversions
ExtSI = _op(Cast, "extsi", SIGNED, int, np.asarray)
ExtUI = _op(Cast, "extui", UNSIGNED, int, np.asarray)
TruncI = _op(Cast, "trunci", SIGNED, int, np.asarray)
IndexCast = _op(Cast, "index_cast", SIGNED, int, np.asarray)
IndexCastUI = _op(Cast, "index_castui", UNSIGNED, int, np.asarray)
SIToFP = _op(Cast, "sitofp", SIGNED, float, np.asarray)
UIToFP = _op(Cast, "uitofp", UNSIGNED, float, np.asarray)
FPToSI = _op(Cast, "fptosi", FLOAT, _whole, lambda a: np.where(np.isfinite(a), a, 0).astype(np.int64))
FPToUI = _op(Cast, "fptoui", FLOAT, _whole, _unsigned_wholes)
ExtF = _op(Cast, "extf", FLOAT, float, np.asarray)
TruncF = _op(Cast, "truncf", FLOAT, float, np.asarray)

# Floats
AddF = _op(Binary, "addf", FLOAT, operator.add, np.add)
SubF = _op(Binary, "subf", FLOAT, operator.sub, np.subtract)
MulF = _op(Binary, "mulf", FLOAT, operator.mul, np.multiply, commutative=True, neutral=1)
DivF = _op(Binary, "divf", FLOAT, np.divide, np.divide, neutral=1)
NegF = _op(Unary, "negf", FLOAT, operator.neg, np.negative)
AbsF = _op(Unary, "absf", FLOAT, abs, np.abs)
Fma = _op(Ternary, "fma", FLOAT, lambda a, b, c: a * b + c, lambda a, b, c: a.astype(np.float64) * b + c)
FPowI = _op(Binary, "fpowi", FLOAT, lambda a, b: np.power(a, float(b)), None)
Erf = _op(Unary, "erf", FLOAT, math.erf, None)
Erfc = _op(Unary, "erfc", FLOAT, math.erfc, None)
RemF = _float(Binary, "remf", np.fmod)
PowF = _float(Binary, "powf", np.power)
MaximumF = _float(Binary, "maximumf", np.maximum)
MinimumF = _float(Binary, "minimumf", np.minimum)
MaxNumF = _float(Binary, "maxnumf", np.fmax)
MinNumF = _float(Binary, "minnumf", np.fmin)
Atan2 = _float(Binary, "atan2", np.atan2)
CopySign = _float(Binary, "copysign", np.copysign)
Rsqrt = _float(Unary, "rsqrt", _rsqrt)
Round = _float(Unary, "round", _round)
RoundEven = _float(Unary, "roundeven", np.rint)
Floor = _float(Unary, "floor", np.floor)
Ceil = _float(Unary, "ceil", np.ceil)
Trunc = _float(Unary, "trunc", np.trunc)
Sqrt = _float(Unary, "sqrt", np.sqrt)
Cbrt = _float(Unary, "cbrt", np.cbrt)
Exp = _float(Unary, "exp", np.exp)
Exp2 = _float(Unary, "exp2", np.exp2)
Expm1 = _float(Unary, "expm1", np.expm1)
Log = _float(Unary, "log", np.log)
Log2 = _float(Unary, "log2", np.log2)
Log10 = _float(Unary, "log10", np.log10)
Log1p = _float(Unary, "log1p", np.log1p)
Sin = _float(Unary, "sin", np.sin)
Cos = _float(Unary, "cos", np.cos)
Tan = _float(Unary, "tan", np.tan)
Asin = _float(Unary, "asin", np.asin)
Acos = _float(Unary, "acos", np.acos)
Atan = _float(Unary, "atan", np.atan)
Sinh = _float(Unary, "sinh", np.sinh)
Cosh = _float(Unary, "cosh", np.cosh)
Tanh = _float(Unary, "tanh", np.tanh)
Asinh = _float(Unary, "asinh", np.asinh)
Acosh = _float(Unary, "acosh", np.acosh)
Atanh = _float(Unary, "atanh", np.atanh)
IsNaN = _float(Unary, "isnan", np.isnan)
IsInf = _float(Unary, "isinf", np.isinf)
IsFinite = _float(Unary, "isfinite", np.isfinite)
