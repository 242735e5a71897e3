"""The time of the routines in Triton-Ascend 3.6's libdevice, each a chain of vector instructions.

The counts come from running `libdevice.220.bc` on the host with its instructions logged. The `pow` that is counted is
the general one: a tile with only positive bases takes 20 instructions. Pricing all quick instructions as `vadd`, and
all slow ones as `vexp`, is our simplification.
"""

from tiletick.hw.ascend.a2.costs.routines import run_steps
from tiletick.hw.ascend.a2.costs.tiles import flatten
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine

# fmt: off
# All of a routine's instructions, and how many of them are slow: exp, ln, div and sqrt. A name that has a rounding
# mode is listed without it.
INSTRUCTIONS = {
    "abs": (1, 0), "acos": (28, 1), "acosh": (8, 3), "add": (1, 0), "asin": (26, 1), "asinh": (14, 2), "atan": (22, 1),
    "atan2": (32, 1), "atanh": (6, 2), "brev": (27, 0), "byte_perm": (51, 0), "cbrt": (8, 3), "ceil": (4, 0),
    "clz": (10, 0), "copysign": (4, 0), "cos": (23, 0), "cosh": (6, 2), "cospi": (26, 0), "cyl_bessel_i0": (16, 0),
    "div": (1, 1), "erf": (27, 2), "erfc": (34, 2), "erfcinv": (25, 2), "erfcx": (39, 3), "erfinv": (53, 4),
    "exp": (1, 1), "exp10": (2, 1), "exp2": (2, 1), "expm1": (2, 1), "fast_cos": (23, 0), "fast_divide": (1, 1),
    "fast_exp": (1, 1), "fast_exp10": (2, 1), "fast_log": (1, 1), "fast_log10": (2, 1), "fast_log2": (2, 1),
    "fast_pow": (109, 3), "fast_sin": (29, 0), "fast_tan": (23, 1), "fast_tanh": (10, 2), "fdim": (8, 0),
    "ffs": (26, 0), "finite": (3, 0), "float2half": (1, 0), "float2int": (1, 0), "float2ll": (1, 0),
    "float2uint": (20, 0), "float2ull": (28, 0), "float_as_int": (1, 0), "float_as_uint": (1, 0), "floor": (4, 0),
    "fma": (2, 0), "fmax": (37, 0), "fmin": (37, 0), "fmod": (15, 1), "hadd": (7, 0), "half2float": (1, 0),
    "hypot": (12, 1), "ilogb": (28, 0), "int2float": (1, 0), "int_as_float": (1, 0), "isinf": (6, 0), "isnan": (3, 0),
    "ldexp": (4, 1), "lgamma": (83, 4), "ll2float": (1, 0), "llrint": (1, 0), "llround": (1, 0), "log": (1, 1),
    "log10": (2, 1), "log1p": (2, 1), "log2": (2, 1), "logb": (19, 0), "max": (1, 0), "min": (1, 0), "mul": (1, 0),
    "mul24": (5, 0), "mulhi": (19, 0), "nan": (1, 0), "nearbyint": (4, 0), "nextafter": (26, 0), "norm3d": (6, 1),
    "norm4d": (8, 1), "normcdf": (29, 1), "normcdfinv": (91, 2), "popc": (19, 0), "pow": (109, 3), "rcbrt": (7, 2),
    "rcp": (2, 1), "reciprocal": (2, 1), "relu": (1, 0), "remainder": (29, 1), "rhadd": (8, 0), "rhypot": (13, 4),
    "rint": (4, 0), "rnorm3d": (8, 2), "rnorm4d": (10, 2), "round": (5, 0), "rsqrt": (3, 2), "sad": (6, 0),
    "saturate": (2, 0), "scalbn": (4, 1), "signbit": (1, 0), "sin": (29, 1), "sinh": (5, 2), "sinpi": (27, 0),
    "sqrt": (1, 1), "sub": (1, 0), "tan": (23, 1), "tanh": (7, 2), "tgamma": (39, 3), "trunc": (4, 0), "uhadd": (7, 0),
    "uint2float": (5, 0), "uint_as_float": (1, 0), "ull2float": (6, 0), "umul24": (5, 0), "umulhi": (19, 0),
    "urhadd": (8, 0), "usad": (6, 0),
}
# fmt: on


def library_routine(routine: Routine, call: Call, name: str) -> None:
    count, slow = INSTRUCTIONS[name]
    widest = max(flatten([call.target, call.source]), key=lambda tile: tile.bits)
    run_steps(routine, widest, ("vexp",) * slow + ("vadd",) * (count - slow))
