"""Templates for the lane-by-lane functions that have no instruction of their own.

The casts, comparisons and NaN-aware extremes follow the output of bishengir-compile 1.2.0. The length of each
polynomial is our guess.
"""

from tiletick.hw.ascend.a2.costs.elementwise import ERF, MODULO, POLYNOMIAL, POWER, SINE, TANH
from tiletick.hw.ascend.a2.costs.tiles import Tile, flatten
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine
from tiletick.sim.dtypes import F16, F32, I16
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, CmpF, CmpI, Select
from tiletick.sim.sizes import ceil_div

Steps = tuple[str, ...]

_CLASSIFY = ("vdup", "vlogic", "vadd", "vmax", "vmul", "vconv", "vcmp")
_ARCTANGENT = ("vmax", "vadd", "vadd", "vdiv", "vmul", *POLYNOMIAL, "vmul", *POLYNOMIAL, "vmax", "vmul")
_FLOAT: dict[type[ArithOp], Steps] = {
    **dict.fromkeys((arith.AddF, arith.SubF), ("vadd",)),
    **dict.fromkeys((arith.MaximumF, arith.MinimumF, arith.AbsF), ("vmax",)),
    **dict.fromkeys((arith.Floor, arith.Ceil, arith.Trunc, arith.Round, arith.RoundEven), ("vconv",)),
    **dict.fromkeys((arith.Log2, arith.Log10), ("vln", "vdup", "vdiv")),
    **dict.fromkeys((arith.IsNaN, arith.IsInf, arith.IsFinite), _CLASSIFY),
    **dict.fromkeys((arith.Sin, arith.Cos), SINE),
    **dict.fromkeys((arith.Sinh, arith.Cosh), ("vexp", "vrec", "vadd", "vmul")),
    **dict.fromkeys((arith.Asinh, arith.Acosh, arith.Atanh), ("vmul", "vadd", "vsqrt", "vadd", "vln")),
    **dict.fromkeys((arith.Asin, arith.Acos), ("vmul", "vadd", "vsqrt", "vdiv", *_ARCTANGENT)),
    **dict.fromkeys((arith.PowF, arith.FPowI, arith.Cbrt), (*POWER, "vcmp", "vsel", "vcmp", "vsel")),
    arith.MulF: ("vmul",),
    arith.DivF: ("vdiv",),
    arith.NegF: ("vmul", "vadd"),
    arith.Fma: ("vmul", "vadd"),
    arith.Exp: ("vexp",),
    arith.Exp2: ("vmul", "vexp"),
    arith.Expm1: ("vexp", "vadd"),
    arith.Erf: ERF,
    arith.Erfc: (*ERF, "vadd"),
    arith.Log: ("vln",),
    arith.Log1p: ("vadd", "vln"),
    arith.Sqrt: ("vsqrt",),
    arith.Rsqrt: ("vsqrt", "vdup", "vdiv"),
    arith.Tan: (*SINE, *POLYNOMIAL, "vdiv"),
    arith.Tanh: TANH,
    arith.Atan: _ARCTANGENT,
    arith.Atan2: ("vdiv", *_ARCTANGENT, "vsel"),
    arith.RemF: MODULO,
    arith.CopySign: ("vlogic",) * 3,
    CmpF: ("vcmp", "vnot"),
    Select: ("vsel",),
}
_SHIFTS = (arith.ShLI, arith.ShRSI, arith.ShRUI)
_QUOTIENTS = (arith.DivSI, arith.DivUI, arith.FloorDivSI, arith.CeilDivSI, arith.CeilDivUI)
_INTEGER: dict[type[ArithOp], Steps] = {
    **dict.fromkeys((arith.AddI, arith.SubI), ("vadd",)),
    **dict.fromkeys((arith.MaxSI, arith.MinSI), ("vmax",)),
    **dict.fromkeys((arith.MaxUI, arith.MinUI), ("vadd", "vadd", "vmax", "vadd")),
    **dict.fromkeys(_SHIFTS, ("vlogic",)),
    **dict.fromkeys(_QUOTIENTS, ("vconv", "vconv", "vdiv", "vconv")),
    arith.MulI: ("vmul",),
    arith.AbsI: ("vlogic", "vadd", "vmax"),
    Select: ("vsel",),
}
_CASTS = (
    *(arith.ExtF, arith.TruncF, arith.SIToFP, arith.UIToFP, arith.FPToSI, arith.FPToUI),
    *(arith.ExtSI, arith.ExtUI, arith.TruncI, arith.IndexCast, arith.IndexCastUI),
)
_SCALAR_OPERATION: dict[type[ArithOp], str] = {
    **dict.fromkeys((arith.MulI, arith.MulHiUI, arith.MulHiSI), "multiply"),
    **dict.fromkeys((*_QUOTIENTS, arith.RemSI, arith.RemUI, arith.Mod), "divide"),
    arith.IPowI: "function",
}
_MASK_BITS_A_REPEAT = 2048


def _cast_steps(source: Tile, target: Tile) -> Steps:
    """The unit converts between neighbouring widths, and only through floats."""
    if source.bits == 1:
        return ("vdup", "vsel", *("vconv",) * (target.dtype not in (F16, F32)))
    if not target.is_float and target.bits < 32 and source.bits > target.bits:
        return (*("vconv",) * (source.is_float or source.bits == 64), "vtranspose", "vcopy", "vtranspose")
    direct = source.is_float != target.is_float and min(source.bits, target.bits) >= 16
    return ("vconv",) * (1 if direct else 2 + (max(source.bits, target.bits) == 64))


def _steps(call: Call, function: type[ArithOp], predicate: str) -> Steps | None:
    """None where the scalar unit does it, element by element."""
    operand = call.tiles[-1]
    if function in _CASTS:
        doubles = any(tile.bits == 64 and tile.is_float for tile in (operand, call.target))
        return None if doubles else _cast_steps(operand, call.target)
    operand = call.target if function is Select else operand
    if operand.bits == 64 or (function in _SHIFTS and call.sources[1] is not None):
        return None
    if function in (arith.MaxNumF, arith.MinNumF):
        steps: Steps | None = (*("vcmp", "vnot") * len(call.tiles), "vmax", "vsel", "vsel")
    elif function is CmpI:
        steps = ("vmax", "vcmp") if operand.bits == 32 and predicate.startswith("s") else None
    else:
        steps = (_FLOAT if operand.is_float else _INTEGER).get(function)
    native = operand.dtype in (F16, F32) or (not operand.is_float and operand.bits >= 16)
    return steps if native or steps is None else (*("vconv",) * len(call.tiles), *steps, "vconv")


def lane_function(routine: Routine, call: Call, function: type[ArithOp], predicate: str) -> None:
    target, *sources = flatten([call.target, *(tile.broadcast_to(call.target.shape) for tile in call.tiles)])
    steps = _steps(call, function, predicate)
    if steps is None or not all(tile.aligned for tile in (target, *sources) if tile.strides[-1] and tile.bits > 1):
        operation = _SCALAR_OPERATION.get(function, "function" if len(_FLOAT.get(function, ())) > 2 else "alu")
        return routine.scalar_loop(target.size, len(sources), operation)
    widest = max((target, *sources), key=lambda tile: tile.bits)
    if widest.bits < 16 or (widest.is_float and widest.bits == 16 and widest.dtype is not F16):
        widest = widest._replace(dtype=I16 if widest.bits < 16 else F32)
    return run_steps(routine, widest, steps)


def run_steps(routine: Routine, tile: Tile, steps: Steps) -> None:
    count = tile.size // tile.shape[-1] * ceil_div(tile.shape[-1], tile.per_repeat)
    for step in steps:
        if step == "vsel":  # the scalar unit hands over the mask's address
            routine.on_scalar_unit(routine.figures["scalar.ub_store"])
        if step == "vnot":
            routine.chain(16, ceil_div(tile.size, _MASK_BITS_A_REPEAT), "vlogic")
        else:
            routine.chain(tile.bits, count, step)
