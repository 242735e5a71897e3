"""Templates for the lane-by-lane functions that have no instruction of their own.

The casts, comparisons and NaN-aware extremes follow the output of bishengir-compile 1.2.0. The length of each
polynomial is our guess.
"""

from tiletick.hw.ascend.a2.costs.elementwise import EXPANSIONS, POLYNOMIAL, Call, Template, repeats
from tiletick.hw.ascend.a2.costs.tiles import Tile, flatten
from tiletick.hw.ascend.a2.costs.vector_unit import Routine
from tiletick.sim.dtypes import F16, F32, I16
from tiletick.sim.sizes import ceil_div

Steps = tuple[str, ...]

_CLASSIFY = ("vdup", "vlogic", "vadd", "vmax", "vmul", "vconv", "vcmp")
_ARCTANGENT = ("vmax", "vadd", "vadd", "vdiv", "vmul", *POLYNOMIAL, "vmul", *POLYNOMIAL, "vmax", "vmul")
_FLOAT: dict[str, Steps] = {
    **dict.fromkeys(("addf", "subf"), ("vadd",)),
    **dict.fromkeys(("maximumf", "minimumf", "absf"), ("vmax",)),
    **dict.fromkeys(("floor", "ceil", "trunc", "round", "roundeven"), ("vconv",)),
    **dict.fromkeys(("log2", "log10"), ("vln", "vdup", "vdiv")),
    **dict.fromkeys(("isnan", "isinf", "isfinite"), _CLASSIFY),
    **dict.fromkeys(("sinh", "cosh"), ("vexp", "vrec", "vadd", "vmul")),
    **dict.fromkeys(("asinh", "acosh", "atanh"), ("vmul", "vadd", "vsqrt", "vadd", "vln")),
    **dict.fromkeys(("asin", "acos"), ("vmul", "vadd", "vsqrt", "vdiv", *_ARCTANGENT)),
    **dict.fromkeys(("powf", "fpowi", "cbrt"), (*EXPANSIONS["vpow"], "vcmp", "vsel", "vcmp", "vsel")),
    **{name: EXPANSIONS[f"v{name}"] for name in ("tanh", "sin", "cos", "erf")},
    "mulf": ("vmul",),
    "divf": ("vdiv",),
    "negf": ("vmul", "vadd"),
    "fma": ("vmul", "vadd"),
    "exp": ("vexp",),
    "exp2": ("vmul", "vexp"),
    "expm1": ("vexp", "vadd"),
    "erfc": (*EXPANSIONS["verf"], "vadd"),
    "log": ("vln",),
    "log1p": ("vadd", "vln"),
    "sqrt": ("vsqrt",),
    "rsqrt": ("vsqrt", "vdup", "vdiv"),
    "tan": (*EXPANSIONS["vsin"], *POLYNOMIAL, "vdiv"),
    "atan": _ARCTANGENT,
    "atan2": ("vdiv", *_ARCTANGENT, "vsel"),
    "remf": EXPANSIONS["vmod"],
    "copysign": ("vlogic",) * 3,
    "cmpf": ("vcmp", "vnot"),
    "select": ("vsel",),
}
_INTEGER: dict[str, Steps] = {
    **dict.fromkeys(("addi", "subi"), ("vadd",)),
    **dict.fromkeys(("maxsi", "minsi"), ("vmax",)),
    **dict.fromkeys(("maxui", "minui"), ("vadd", "vadd", "vmax", "vadd")),
    **dict.fromkeys(("shli", "shrsi", "shrui"), ("vlogic",)),
    **dict.fromkeys(("divsi", "divui", "floordivsi", "ceildivsi", "ceildivui"), ("vconv", "vconv", "vdiv", "vconv")),
    "muli": ("vmul",),
    "absi": ("vlogic", "vadd", "vmax"),
    "select": ("vsel",),
}
_CASTS = (
    *("extf", "truncf", "sitofp", "uitofp", "fptosi", "fptoui"),
    *("extsi", "extui", "trunci", "index_cast", "index_castui"),
)
_SCALAR_OPERATION = {
    **dict.fromkeys(("muli", "mulhui", "mulhsi"), "multiply"),
    **dict.fromkeys(("divsi", "divui", "remsi", "remui", "mod", "floordivsi", "ceildivsi", "ceildivui"), "divide"),
    "ipowi": "function",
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


def _steps(call: Call) -> Steps | None:
    """None where the scalar unit does it, element by element."""
    function, operand = call.attributes["function"], call.tiles[-1]
    if function in _CASTS:
        doubles = any(tile.bits == 64 and tile.is_float for tile in (operand, call.target))
        return None if doubles else _cast_steps(operand, call.target)
    operand = call.target if function == "select" else operand
    if operand.bits == 64 or (function.startswith("sh") and call.sources[1] is not None):
        return None
    if function in ("maxnumf", "minnumf"):
        steps: Steps | None = (*("vcmp", "vnot") * len(call.tiles), "vmax", "vsel", "vsel")
    elif function == "cmpi":
        steps = ("vmax", "vcmp") if operand.bits == 32 and call.attributes["predicate"][0] == "s" else None
    else:
        steps = (_FLOAT if operand.is_float else _INTEGER).get(function)
    native = operand.dtype in (F16, F32) or (not operand.is_float and operand.bits >= 16)
    return steps if native or steps is None else (*("vconv",) * len(call.tiles), *steps, "vconv")


def lane_function(routine: Routine, call: Call) -> None:
    target, *sources = flatten([call.target, *(tile.broadcast_to(call.target.shape) for tile in call.tiles)])
    steps = _steps(call)
    if steps is None or not all(tile.aligned for tile in (target, *sources) if tile.strides[-1] and tile.bits > 1):
        function = call.attributes["function"]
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


def histogram(routine: Routine, call: Call) -> None:
    routine.issue("vdup", call.target.bits, repeats(call.target))
    routine.scalar_loop(call.source.size, 1 + len(call.tiles))


def scatter(routine: Routine, call: Call) -> None:
    routine.scalar_loop(call.target.size, 2)


TEMPLATES: dict[str, Template] = {"vroutine": lane_function, "vhistogram": histogram, "vscatter": scatter}
