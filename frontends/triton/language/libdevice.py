"""libdevice: CUDA's names and Triton-Ascend's, in one table."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from tiletick.frontends.triton.language import elementary, special, types
from tiletick.frontends.triton.language.arithmetic import cast, promoted
from tiletick.frontends.triton.language.context import builder, part_of, public
from tiletick.frontends.triton.language.errors import refusal
from tiletick.frontends.triton.language.special import apply, where
from tiletick.frontends.triton.language.values import tensor, to_tensor
from tiletick.sim.dtypes import F32, I32, I64, U32, U64, UNSIGNED
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp
from tiletick.sim.tile.builder import Expr

Function = Callable[..., Any]


def _length(*parts: Expr) -> Any:
    """Very long or short parts are scaled by a power of two, so that no square leaves the type's range."""
    longest = reduce(partial(builder().binary, "max"), (apply(arith.AbsF, x) for x in parts))
    edge, scale = (2.0**60, 2.0**90) if longest.dtype is F32 else (2.0**500, 2.0**600)
    unit = where(longest > edge, scale, where(longest < 1 / edge, 1 / scale, builder().constant(1, longest.dtype)))
    return apply(arith.Sqrt, reduce(Expr.__add__, (x / unit * (x / unit) for x in parts))) * unit


# A name, and the scalar op that it is.
_AS_IN_MLIR = "tan asin acos atan sinh cosh tanh asinh acosh atanh log10 log1p expm1 cbrt erfc round trunc isnan isinf"
_OPS = {
    **{name: arith.OPS[name] for name in _AS_IN_MLIR.split()},
    **{f"fast_{name}f": arith.OPS[name] for name in ("sin", "cos", "tan", "tanh", "exp", "log", "log2", "log10")},
    **dict.fromkeys(("finitef", "isfinited", "isfinite"), arith.IsFinite),
    "rint": arith.RoundEven,
    "nearbyint": arith.RoundEven,
    "rsqrt_rn": arith.Rsqrt,
}
_BINARY_OPS = {
    "atan2": arith.Atan2,
    "copysign": arith.CopySign,
    "fmod": arith.RemF,
    "fast_dividef": arith.DivF,
    "fast_powf": arith.PowF,
    "add_rn": arith.AddF,
    "sub_rn": arith.SubF,
    "mul_rn": arith.MulF,
}
# Functions of floats, with the number of their operands. Narrow floats are computed in f32.
_EXPANDED: dict[str, tuple[int, Function]] = {
    **dict.fromkeys(("exp10", "fast_exp10f"), (1, lambda x: apply(arith.PowF, builder().constant(10, x.dtype), x))),
    **dict.fromkeys(("reciprocal", "rcp_rn"), (1, lambda x: 1.0 / x)),
    **dict.fromkeys(("tgamma", "gamma"), (1, special.tgamma)),
    **dict.fromkeys(("ldexp", "scalbn"), (2, special.ldexp)),
    **{name: (count, _length) for name, count in (("hypot", 2), ("norm3d", 3), ("norm4d", 4))},
    **{name: (count, lambda *x: 1.0 / _length(*x)) for name, count in (("rhypot", 2), ("rnorm3d", 3), ("rnorm4d", 4))},
    "relu": (1, lambda x: builder().binary("max", x, 0.0)),
    "rcbrt": (1, lambda x: 1.0 / apply(arith.Cbrt, x)),
    "saturatef": (1, lambda x: builder().binary("min", builder().binary("max", x, 0.0), 1.0)),
    "signbit": (1, lambda x: (special.bits_of(x) < 0).to(I32)),
    "sinpi": (1, special.sinpi),
    "cospi": (1, lambda x: special.sinpi(0.5 - apply(arith.AbsF, x))),
    "fdim": (2, lambda a, b: where(a <= b, 0.0, a - b)),
    "remainder": (2, lambda a, b: apply(arith.Fma, -apply(arith.RoundEven, a / b), b, a)),
    "div_rz": (2, special.divide_towards_zero),
    "erfinv": (1, special.erfinv),
    "erfcinv": (1, special.whole_erfcinv),
    "normcdf": (1, lambda x: apply(arith.Erfc, x * -math.sqrt(0.5)) * 0.5),
    "normcdfinv": (1, lambda y: special.whole_erfcinv(y * 2.0) * -math.sqrt(2)),
    "lgamma": (1, special.lgamma),
    "cyl_bessel_i0": (1, partial(special.bessel_i, 0)),
    "cyl_bessel_i1": (1, partial(special.bessel_i, 1)),
    "ilogb": (1, special.ilogb),
    "logb": (
        1,
        lambda x: where(x.eq(0.0), -math.inf, where(apply(arith.IsFinite, x), special.ilogb(x).to(x.dtype), x * x)),
    ),
    "llrint": (1, lambda x: apply(arith.RoundEven, x).to(I64)),
    "llround": (1, lambda x: apply(arith.Round, x).to(I64)),
}
_ROUNDINGS = {"rn": arith.RoundEven, "rz": arith.Trunc, "rd": arith.Floor, "ru": arith.Ceil}
_INTEGERS = {"int": I32, "uint": U32, "ll": I64, "ull": U64}
_FLOATS = {"float": types.float32, "double": types.float64}
_BITCASTS = {
    "float_as_int": types.int32,
    "float_as_uint": types.uint32,
    "double_as_longlong": types.int64,
    "int_as_float": types.float32,
    "uint_as_float": types.float32,
    "longlong_as_double": types.float64,
}
_DIRECTED = ("add", "sub", "mul", "div", "fma", "rcp", "sqrt", "double2float", "int2float", "uint2float")
_REFUSED = (
    *(
        f"{name}_{mode}"
        for name in (*_DIRECTED, "ll2float", "ull2float", "ll2double", "ull2double")
        for mode in _ROUNDINGS
    ),
    *("j0", "j1", "jn", "y0", "y1", "yn", "erfcx", "rcp64h", "byte_perm"),
)


def _expanded(name: str, arity: int, expand: Function) -> Function:
    def function(*operands: Any) -> tensor:
        if len(operands) != arity:
            raise TypeError(f"`{name}` takes {arity} arguments, not {len(operands)}")
        given = elementary.floats(name, *operands)
        with part_of(name):
            result = expand(*(x.to(F32) if x.dtype.bits < 32 else x for x in given))
            return tensor(result.to(given[0].dtype) if result.dtype.kind == "float" else result)

    return function


def _of_integers(expand: Function) -> Function:
    def function(*operands: Any) -> tensor:
        if not all(to_tensor(x).dtype.is_int() for x in operands):
            raise ValueError("this libdevice function expected integers")
        return tensor(expand(*(promoted(x, to_tensor(operands[0]))[0] for x in operands)))

    return function


def _reversed_bits(x: Expr) -> Expr:
    bits, width = x.to(UNSIGNED[x.dtype.bits]), x.dtype.bits
    while width := width // 2:
        low = ((1 << x.dtype.bits) - 1) // ((1 << width) + 1)
        bits = (bits >> width) & low | (bits & low) << width
    return bits.to(x.dtype)


def _power(x: Any, y: Any) -> tensor:
    a, b = promoted(x, y)
    return tensor(apply(arith.PowF if a.dtype.kind == "float" else arith.IPowI, a, b))


def _rounded(op: type[ArithOp], dtype: Any, x: Any) -> tensor:
    return tensor(apply(op, *elementary.floats(op.name, x)).to(dtype))


_INTEGER_FUNCTIONS: dict[str, Function] = {
    "popc": lambda x: apply(arith.CtPop, x).to(I32),
    "clz": lambda x: apply(arith.CtLZ, x).to(I32),
    "ffs": lambda x: where(x.eq(0), 0, apply(arith.CtTZ, x) + 1).to(I32),
    "brev": _reversed_bits,
    "mulhi": lambda a, b: apply(arith.MulHiSI if a.dtype.kind == "int" else arith.MulHiUI, a, b),
    "mul24": lambda a, b: (a << 8 >> 8) * (b << 8 >> 8),
    "hadd": lambda a, b: (a & b) + ((a ^ b) >> 1),
    "rhadd": lambda a, b: (a | b) - ((a ^ b) >> 1),
    "sad": lambda a, b, c: where(a > b, a - b, b - a) + c.to(a.dtype),
    "hiloint2double": lambda hi, lo: (
        cast(tensor(hi.to(U64) << 32 | lo.to(U32).to(U64)), types.float64, bitcast=True).handle
    ),
}

FUNCTIONS: dict[str, Function] = {
    **{name: refusal(f"libdevice.{name}") for name in _REFUSED},
    **public(elementary),
    **{name: _expanded(name, 1, partial(apply, op)) for name, op in _OPS.items()},
    **{name: elementary.of_floats(name, op) for name, op in _BINARY_OPS.items()},
    **{name: _expanded(name, *entry) for name, entry in _EXPANDED.items()},
    **{name: _of_integers(expand) for name, expand in _INTEGER_FUNCTIONS.items()},
    **{name: partial(cast, dtype=kind, bitcast=True) for name, kind in _BITCASTS.items()},
    **{
        f"{source}2{name}_rn": partial(cast, dtype=kind)
        for source in (*_INTEGERS, "double")
        for name, kind in _FLOATS.items()
    },
    **{
        f"{source}2{name}_{mode}": partial(_rounded, op, dtype)
        for source in _FLOATS
        for name, dtype in _INTEGERS.items()
        for mode, op in _ROUNDINGS.items()
    },
    "double2float_rz": partial(cast, dtype=types.float32, fp_downcast_rounding="rtz"),
    "double2hiint": lambda x: tensor((special.bits_of(x.handle) >> 32).to(I32)),
    "double2loint": lambda x: tensor(special.bits_of(x.handle).to(I32)),
    "nextafter": lambda x, y: tensor(special.nextafter(*elementary.floats("nextafter", x, y))),
    "fma_rn": elementary.fma,
    "pow": _power,
}
