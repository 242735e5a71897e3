"""Functions that no machine has an instruction for, expanded into ones that it has. Good to about f32's precision."""

import math
from typing import Any

from tiletick.frontends.triton.language.context import builder
from tiletick.sim.dtypes import DTYPES, I1, I32
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, Bitcast
from tiletick.sim.tile.builder import Expr

_TESTS = (arith.IsNaN, arith.IsInf, arith.IsFinite)
_MANTISSA_BITS = {32: 23, 64: 52}


def apply(kind: type[ArithOp], *operands: Expr) -> Any:
    return builder().lanewise(kind, *operands, dtype=I1 if kind in _TESTS else None)


def where(condition: Expr, a: Any, b: Any) -> Any:
    return builder().where(condition, a, b)


def bits_of(x: Expr) -> Any:
    return builder().lanewise(Bitcast, x, dtype=DTYPES[f"i{x.dtype.bits}"])


def erfcinv(y: Expr, complement: Expr) -> Any:
    """For `y` in [0, 1], given `1 - y` too: Winitzki's estimate, then Newton's steps."""
    logarithm = where(y < 0.5, apply(arith.Log, y * (2.0 - y)), apply(arith.Log1p, -(complement * complement)))
    middle = logarithm * 0.5 + 2 / (math.pi * 0.147)
    x = apply(arith.Sqrt, apply(arith.AbsF, apply(arith.Sqrt, middle * middle - logarithm / 0.147) - middle))
    for _ in range(3):
        miss = where(y < 0.5, y - apply(arith.Erfc, x), apply(arith.Erf, x) - complement)
        x = x - miss * apply(arith.Exp, x * x) * (math.sqrt(math.pi) / 2)
    return where(y.eq(0.0), math.inf, x)


def erfinv(y: Expr) -> Any:
    size = apply(arith.AbsF, y)
    x = erfcinv(1.0 - size, size)
    return where(y < 0.0, -x, x)


def whole_erfcinv(y: Expr) -> Any:
    x = erfcinv(where(y > 1.0, 2.0 - y, y), apply(arith.AbsF, 1.0 - y))
    return where(y > 1.0, -x, x)


def sinpi(x: Expr) -> Any:
    nearest = apply(arith.RoundEven, x)
    sine = apply(arith.Sin, (x - nearest) * math.pi)
    return where(apply(arith.Floor, nearest * 0.5).eq(nearest * 0.5), sine, -sine)


def lgamma(x: Expr) -> Any:
    """Stirling's series, four further on for a small argument, and reflected for a negative one."""
    z = where(x < 0.0, 1.0 - x, x)
    rising, far = where(z < 4.0, z * (z + 1.0) * (z + 2.0) * (z + 3.0), 1.0), where(z < 4.0, z + 4.0, z)
    square = 1.0 / (far * far)
    series = (((square * (-1 / 1680) + 1 / 1260) * square - 1 / 360) * square + 1 / 12) / far
    result = (far - 0.5) * apply(arith.Log, far) - far + math.log(math.tau) / 2 + series - apply(arith.Log, rising)
    result = where(x < 0.0, apply(arith.Log, math.pi / apply(arith.AbsF, sinpi(x))) - result, result)
    return where(apply(arith.IsInf, x), math.inf, result)


def tgamma(x: Expr) -> Any:
    size, sine = apply(arith.Exp, lgamma(x)), sinpi(x)
    return where(x < 0.0, where(sine.eq(0.0), math.nan, where(sine < 0.0, -size, size)), size)


def bessel_i(order: int, x: Expr) -> Any:
    """The power series up to 12, and the asymptotic one beyond."""
    size, quarter = apply(arith.AbsF, x), x * x * 0.25
    near: Any = 1.0
    for k in range(22, 0, -1):
        near = quarter * (1 / (k * (k + order))) * near + 1.0
    far: Any = 1.0
    for k in range(6, 0, -1):
        far = ((2 * k - 1) ** 2 - 4 * order) / (8 * k) / size * far + 1.0
    root = apply(arith.Exp, size * 0.5)
    far = far * root / apply(arith.Sqrt, size * math.tau) * root
    return where(size <= 12.0, near * x * 0.5 if order else near, where(x < 0.0, -far, far) if order else far)


def nextafter(x: Expr, towards: Expr) -> Any:
    b, bits = builder(), bits_of(x)
    stepped = where((towards > x).eq(x > 0.0), bits + 1, bits - 1)
    tiniest = where(towards > 0.0, b.constant(1, bits.dtype), 1 - (1 << x.dtype.bits - 1))
    moved = b.lanewise(Bitcast, where(x.eq(0.0), tiniest, stepped), dtype=x.dtype)
    return where(x.ne(x) | towards.ne(towards), math.nan, where(x.eq(towards), towards, moved))


def ilogb(x: Expr) -> Any:
    mantissa = _MANTISSA_BITS[x.dtype.bits]
    bias, size = (1 << x.dtype.bits - mantissa - 2) - 1, apply(arith.AbsF, x)
    small = size < 1.0  # scaled up, in case it is subnormal
    field = (bits_of(where(small, size * 2.0**mantissa, size)) >> mantissa).to(I32)
    exponent = where(small, field - mantissa, field) - bias
    return where(size > 0.0, where(apply(arith.IsInf, x), (1 << 31) - 1, exponent), -(1 << 31))


def ldexp(x: Expr, exponent: Expr) -> Any:
    """In two steps, since the whole power may not fit where the result does."""
    half = apply(arith.Floor, exponent * 0.5)
    return x * apply(arith.Exp2, half) * apply(arith.Exp2, exponent - half)


def divide_towards_zero(a: Expr, b: Expr) -> Any:
    nearest = a / b
    too_far = apply(arith.Fma, apply(arith.AbsF, nearest), apply(arith.AbsF, b), -apply(arith.AbsF, a)) > 0.0
    return where(too_far, builder().lanewise(Bitcast, bits_of(nearest) - 1, dtype=a.dtype), nearest)
