"""Triton-Ascend 3.6's libdevice. A call such as `libdevice.tanh` reaches HIVM as the custom op `tanh_fp32`.

Values are computed in double precision and rounded once, so they lack the error of the library's polynomials. As in the
library, arithmetic rounds to nearest whatever mode its name gives, and `round` breaks ties to even.
"""

import math
import re
from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.costs.libdevice import INSTRUCTIONS, library_routine
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.hw.ascend.a2.isa.rounding import convert, unsigned
from tiletick.hw.ascend.a2.isa.vector import ManyToManyOp
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.ir.fields import Attribute

Function = Callable[..., Any]

_SYMBOL = re.compile(r"(?P<stem>\w+?)(?:_(?P<rounding>r[nzdu]))?(?P<type>_(?:fp32|fp16|i32|u32|i64))+")
_ROUNDINGS = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil", None: "rint"}
_INT_MAX = (1 << 31) - 1


def _each(function: Callable[[float], float]) -> Function:
    """A function of Python's, lane by lane. Where it raises, C's gives infinity or NaN."""

    def total(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.inf
        except ValueError:
            return math.nan

    return np.vectorize(total, otypes=[float])


_erfc = _each(math.erfc)


def _normal_quantile(p: Array) -> Any:
    return np.select([p == 0, p == 1], [-np.inf, np.inf], _each(NormalDist().inv_cdf)(p))


def _erfinv(y: Array) -> Any:
    near_zero = np.abs(y) < 1e-5  # there, 1 + y would lose the digits of y
    return np.where(near_zero, y * math.sqrt(math.pi) / 2, _normal_quantile((1 + y) / 2) / math.sqrt(2))


def _erfcx(x: Array) -> Any:
    asymptote = (1 - 0.5 / x**2 + 0.75 / x**4) / (x * math.sqrt(math.pi))
    return np.where(x > 25, asymptote, np.exp(x * x) * _erfc(x))


def _length(*parts: Array) -> Any:
    return np.sqrt(sum(part * part for part in parts))


def _ilogb(x: Array) -> Any:
    return np.select([np.isinf(x), np.isnan(x) | (x == 0)], [_INT_MAX, -_INT_MAX - 1], np.frexp(x)[1] - 1)


def _is_pole(x: Array) -> Any:
    return (x <= 0) & (x == np.floor(x))


# Of floats, which are widened first.
_REAL: dict[str, Function] = {
    **{
        name: getattr(np, name)
        for name in (
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "pow", "reciprocal", "hypot"),
            *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
            *("floor", "ceil", "trunc", "rint", "fmod", "fmax", "fmin", "copysign", "add", "isnan", "isinf", "signbit"),
        )
    },
    **dict.fromkeys(("round", "nearbyint", "llrint", "llround"), np.rint),
    **dict.fromkeys(("div", "divide"), np.divide),
    **dict.fromkeys(("ldexp", "scalbn"), lambda x, exponent: x * np.exp2(exponent)),
    **dict.fromkeys(("norm3d", "norm4d"), _length),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *parts: 1 / _length(*parts)),
    "sub": np.subtract,
    "mul": np.multiply,
    "fma": lambda a, b, c: a * b + c,
    "rcp": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: 10**x,
    "relu": lambda x: np.maximum(x, 0),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "fdim": lambda a, b: np.where(a <= b, 0, a - b),
    "remainder": lambda a, b: np.where(np.isinf(b) & np.isfinite(a), a, a - np.rint(a / b) * b),
    "finite": np.isfinite,
    "nan": lambda x: x * np.nan,
    "sinpi": lambda x: np.sin(np.pi * np.fmod(x, 2)),
    "cospi": lambda x: np.cos(np.pi * np.fmod(x, 2)),
    "ilogb": _ilogb,
    "logb": lambda x: np.floor(np.log2(np.abs(x))),
    "erf": _each(math.erf),
    "erfc": _erfc,
    "erfcx": _erfcx,
    "erfinv": _erfinv,
    "erfcinv": lambda y: _normal_quantile(y / 2) / -math.sqrt(2),
    "normcdf": lambda x: _erfc(x / -math.sqrt(2)) / 2,
    "normcdfinv": _normal_quantile,
    "tgamma": lambda x: np.where(x == 0, 1 / x, _each(math.gamma)(x)),
    "lgamma": lambda x: np.where(_is_pole(x), np.inf, _each(math.lgamma)(x)),
    "cyl_bessel_i0": np.i0,
}


def _wide(function: Function, *, signed: bool = True) -> Function:
    """On 64 bits, where sums and products of 32-bit integers do not overflow."""
    return lambda *words: function(*(x.astype(np.int64) if signed else unsigned(x).astype(np.uint64) for x in words))


def _bit_length(x: Array) -> Any:
    return np.frexp(unsigned(x).astype(np.float64))[1]


def _permute_bytes(low: Array, high: Array, selector: Array) -> Any:
    pool = high << 32 | low
    return sum((pool >> 8 * (selector >> 4 * byte & 7) & 0xFF) << 8 * byte for byte in range(4))


def _distance(a: Array, b: Array, start: Array) -> Any:
    return np.maximum(a, b) - np.minimum(a, b) + start


_SIGNED_OR_NOT: dict[str, Function] = {
    "mulhi": lambda a, b: a * b >> 32,
    "hadd": lambda a, b: a + b >> 1,
    "rhadd": lambda a, b: a + b + 1 >> 1,
    "sad": _distance,
}
# Of the operands as they are.
_EXACT: dict[str, Function] = {
    **{name: _wide(function) for name, function in _SIGNED_OR_NOT.items()},
    **{f"u{name}": _wide(function, signed=False) for name, function in _SIGNED_OR_NOT.items()},
    **dict.fromkeys(("float_as_int", "float_as_uint"), lambda x: x.view(np.int32)),
    **dict.fromkeys(("int_as_float", "uint_as_float"), lambda x: x.view(np.float32)),
    "abs": np.abs,
    "max": np.maximum,
    "min": np.minimum,
    "nextafter": np.nextafter,
    "mul24": lambda a, b: (a << 8 >> 8) * (b << 8 >> 8),
    "umul24": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "clz": lambda x: 32 - _bit_length(x),
    "ffs": lambda x: _bit_length(x & -x),
    "popc": lambda x: np.bitwise_count(unsigned(x)),
    "brev": lambda x: sum((x >> bit & 1) << 31 - bit for bit in range(32)),
    "byte_perm": _wide(_permute_bytes, signed=False),
}
_TYPES = {"float": "f4", "half": "f2", "int": "i4", "uint": "u4", "ll": "i8", "ull": "u8"}
_CONVERSIONS = {f"{source}2{target}": (a, b) for source, a in _TYPES.items() for target, b in _TYPES.items()}


def _real(function: Function, *sources: Array) -> Any:
    return function(*(x.astype(np.float64) for x in sources))


def _convert(source: str, target: str, mode: str, x: Array) -> Array:
    return convert(x.view(source), np.dtype(target), mode)


def function_named(symbol: str) -> tuple[str, Function] | None:
    """The routine's name among the costs, and what it computes. None if it is not one that we know."""
    parts = _SYMBOL.fullmatch(symbol)
    if parts is None or parts["stem"] not in INSTRUCTIONS:
        return None
    routine = parts["stem"]
    stem = routine.removeprefix("fast_")
    if stem in _CONVERSIONS:
        return routine, partial(_convert, *_CONVERSIONS[stem], _ROUNDINGS[parts["rounding"]])
    if stem in _EXACT:
        return routine, _EXACT[stem]
    return (routine, partial(_real, _REAL[stem])) if stem in _REAL else None


class LibdeviceCall(ManyToManyOp):
    """What a `custom` op runs as, if it is one of these routines. No program holds one."""

    name = "libdevice"

    routine = Attribute[str]()
    function = Attribute[Function]()

    def effect(self, operands: Operands) -> Effect:
        return Effect(operands.all("src"), operands.all("dst"), self.function)

    def template(self, routine: Routine, call: Call) -> None:
        library_routine(routine, call, self.routine)
