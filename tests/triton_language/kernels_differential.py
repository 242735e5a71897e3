"""Kernels with no expected value of their own: upstream's interpreter supplies it, or refuses them."""

import random

import numpy as np
from kernels_common import Case
from kernels_expressions import BLOCKS, kernel_for

# The result goes out as f64, and its type as a number after it.
_STORES = [
    "tl.store(out + at, r.to(tl.float64))",
    "tl.store(out + 128, r.dtype.primitive_bitwidth + 100 * r.dtype.is_floating() + 200 * r.dtype.is_int_signed())",
]
_OPERANDS = [
    "p",
    "k",
    "j",
    "u",
    "(c | 1)",
    "(b | 1)",
    "(w | 1)",
    "p.to(tl.float64)",
    "j.to(tl.uint16)",
    "3",
    "-2",
    "0.75",
]
_FORMS = [
    *(f"{{}} {operator} {{}}" for operator in ("+", "-", "*", "/", "//", "%", "&", "^", "<", ">=", "==")),
    *("tl.maximum({}, {})", "tl.minimum({}, {})", "tl.where(f > 0, {}, {})"),
]
_TYPES = ["int1", "int8", "uint8", "int16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]


def _expressions():
    rng = random.Random(0)
    for form in _FORMS:
        for _ in range(30):
            yield form.format(*rng.sample([rng.choice(_OPERANDS[:9]), rng.choice(_OPERANDS)], 2))
    for operand in ("p", "j", "b", "w"):
        yield from (f"{operand}.to(tl.{kind})" for kind in _TYPES)
    for operand in ("k", "c", "b", "u", "w"):
        yield from (f"tl.{call}({operand}, 1, keep_dims=True).broadcast_to(8, 16)" for call in ("sum", "max", "argmin"))
        yield from (f"tl.{call}({operand})" for call in ("abs", "cumsum", "sort"))
    for seed, offset in (("7", "at"), ("-3", "i"), ("0x123456789", "at"), ("7", "w")):
        yield from (f"tl.{call}({seed}, {offset})" for call in ("randint", "rand", "randn"))
        yield from (f"tl.{call}({seed}, {offset})[3]" for call in ("randint4x", "rand4x", "randn4x"))


def _case(number, expression):
    used = [each for each in BLOCKS if each in compile(expression, "", "eval").co_names]
    kernel = kernel_for(f"differential_{number}", expression, used, _STORES)
    # Rounding may differ where a float is summed, or goes through a library's function.
    tolerance = 2e-2 if "sum(k" in expression else 1e-5 if "randn" in expression else 0
    return Case(kernel, tuple(BLOCKS[each] for each in used), np.zeros(129), tolerance=tolerance)


CASES = {expression: _case(number, expression) for number, expression in enumerate(dict.fromkeys(_expressions()))}
