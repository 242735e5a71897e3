"""`triton.language.math`."""

from collections.abc import Callable
from typing import Any

from tiletick.frontends.triton.language.arithmetic import promoted
from tiletick.frontends.triton.language.context import builder, part_of
from tiletick.frontends.triton.language.values import tensor, to_tensor
from tiletick.sim.dtypes import F32
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp
from tiletick.sim.tile.builder import Expr

__all__ = [
    *("abs_", "ceil", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "log", "log2", "rsqrt"),
    *("sigmoid", "sin", "sqrt", "sqrt_rn", "umulhi"),
]


def floats(name: str, *operands: Any) -> list[Expr]:
    """The operands in one floating-point type. Triton-Ascend takes 16-bit ones too, so they are not refused."""
    widest = operands[0] if len(operands) > 1 else to_tensor(operands[0])
    for other in operands[1:]:
        widest = tensor(promoted(widest, other)[0])
    if not widest.dtype.is_floating():
        raise ValueError(f"`{name}` expected a floating-point dtype but got {widest.dtype}")
    return [promoted(x, widest)[0] for x in operands]


def of_floats(name: str, kind: type[ArithOp] | None = None) -> Callable[..., tensor]:
    """By default the function is the op of its own name."""
    op = kind or arith.OPS[name]
    arity = len(op.declared_operands)

    def function(*operands: Any, **named: Any) -> tensor:
        operands = (*operands, *(named[key] for key in sorted(named)))
        if len(operands) != arity:
            raise TypeError(f"`{name}` takes {arity} arguments, not {len(operands)}")
        return tensor(builder().lanewise(op, *floats(name, *operands)))

    return function


exp, exp2, log, log2, sin, cos = map(of_floats, ("exp", "exp2", "log", "log2", "sin", "cos"))
sqrt, rsqrt, erf, floor = map(of_floats, ("sqrt", "rsqrt", "erf", "floor"))
sqrt_rn, div_rn, fma = of_floats("sqrt_rn", arith.Sqrt), of_floats("div_rn", arith.DivF), of_floats("fma")


def ceil(x: Any) -> tensor:
    """Triton-Ascend takes integers too."""
    return to_tensor(x) if to_tensor(x).dtype.is_int() else of_floats("ceil")(x)


def fdiv(x: Any, y: Any, ieee_rounding: bool = False, approx: bool = False) -> tensor:
    return div_rn(x, y)


def abs_(x: Any) -> tensor:
    lanes = to_tensor(x).handle
    if lanes.dtype.kind == "uint":
        return tensor(lanes)
    return tensor(builder().lanewise(arith.AbsF if lanes.dtype.kind == "float" else arith.AbsI, lanes))


def sigmoid(x: Any) -> tensor:
    (lanes,) = floats("sigmoid", x)
    with part_of("sigmoid"):
        wide = lanes if lanes.dtype.bits > 32 else lanes.to(F32)
        return tensor(1.0 / (1.0 + builder().lanewise(arith.Exp, -wide)))


def umulhi(x: Any, y: Any) -> tensor:
    a, b = promoted(to_tensor(x), to_tensor(y))
    if a.dtype.kind == "float" or a.dtype.bits < 32:
        raise ValueError("`umulhi` expected integers of 32 or 64 bits")
    return tensor(builder().lanewise(arith.MulHiUI, a, b))
