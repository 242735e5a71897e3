"""Vector ops whose every result element comes from the same element of each source."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa.chip import Implementation
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.hw.ascend.a2.isa.rounding import TO_WHOLE, convert, is_integer, unsigned
from tiletick.hw.ascend.a2.isa.vector import Definition, vector_op
from tiletick.sim.dtypes import I4, UNSIGNED, Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import View
from tiletick.sim.memory.spreads import ABSORBING, Spread, lanewise, selected

Function = Callable[..., Any]


def _divide(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if is_integer(a.dtype) else a / b


def _power(base: Array, exponent: Array) -> Any:
    if not is_integer(base.dtype):
        return np.power(base, exponent)
    # A negative power of an integer truncates to 0, unless the base is 1 or -1.
    return np.power(base, np.abs(exponent).clip(0)) * ((exponent >= 0) | (np.abs(base) == 1))


def _on_bits(function: Function) -> Function:
    def bitwise(*sources: Array) -> Any:
        dtype = sources[0].dtype
        return function(*sources) if is_integer(dtype) else function(*map(unsigned, sources)).view(dtype)

    return bitwise


_FUNCTIONS: dict[str, Function] = {
    "vabs": np.abs,
    "vexp": np.exp,
    "vln": np.log,
    "vrelu": lambda x: np.maximum(x, 0),
    "vsqrt": np.sqrt,
    "vrsqrt": lambda x: 1 / np.sqrt(x),
    "vrec": np.reciprocal,
    "vtanh": np.tanh,
    "vsin": np.sin,
    "vcos": np.cos,
    "verf": np.vectorize(math.erf, otypes=[float]),
    "vnot": _on_bits(np.invert),
    "vadd": np.add,
    "vsub": np.subtract,
    "vmul": np.multiply,
    "vdiv": _divide,
    "vmod": np.fmod,
    "vpow": _power,
    "vmax": np.maximum,
    "vmin": np.minimum,
    "vand": _on_bits(np.bitwise_and),
    "vor": _on_bits(np.bitwise_or),
    "vxor": _on_bits(np.bitwise_xor),
    "vshl": np.left_shift,
    "vshr": np.right_shift,  # the library ignores `round`
    "vsel": np.where,
}
_COMPARISONS: dict[str, Function] = {mode: getattr(operator, mode) for mode in ("eq", "ne", "lt", "le", "gt", "ge")}


_SPREADS: dict[str, Spread] = {
    "vsel": selected,
    "vand": ABSORBING["andi"],
    "vmul": ABSORBING["muli"],
    "vor": ABSORBING["ori"],
}


def _sources(operands: Operands) -> list[Any]:
    """The sources in the order of the result's axes. Unit axes stretch, so `broadcast` needs no work."""
    order = operands.attributes.get("transpose")
    shape = operands.view("dst").shape
    sources = operands.all("src")
    for position, view in enumerate(sources):
        if isinstance(view, View):
            if order:
                view = view.window(tuple(view.shape[i] for i in order), tuple(view.strides[i] for i in order))
            if len(view.shape) == len(shape) and any(n not in (1, want) for n, want in zip(view.shape, shape)):
                # The library takes the sizes from the result, and so reads past a source that is too short.
                view = view.window(tuple(1 if n == 1 else want for n, want in zip(view.shape, shape)), view.strides)
            sources[position] = view
    return sources


def _plain(name: str) -> Definition:
    function, spread = _FUNCTIONS[name], _SPREADS.get(name, lanewise)
    return lambda operands: Effect(_sources(operands), [operands.view("dst")], function, spread)


def _compare(operands: Operands) -> Effect:
    comparison = _COMPARISONS[operands.attributes.get("compare_mode", "eq")]
    return Effect(_sources(operands), [operands.view("dst")], comparison)


def _cast(operands: Operands) -> Effect:
    target = operands.view("dst")
    mode, kind = operands.attributes.get("round_mode", "rint"), operands.attributes.get("cast", "cast_signed")
    if mode not in TO_WHOLE:
        raise InputError(f"`{mode}` is not a rounding mode")
    dtype = target.dtype.numpy
    if kind == "cast_unsigned" and target.dtype.kind == "int":
        dtype = UNSIGNED[target.dtype.bits].numpy

    def cast(x: Array) -> Array:
        if kind == "bitcast":
            return x.view(dtype)
        result = convert(unsigned(x) if kind == "cast_unsigned" and x.dtype.kind == "i" else x, dtype, mode)
        return result.clip(-8, 7) if target.dtype is I4 else result

    return Effect(_sources(operands), [target], cast)


def _wide_product(*, signed: bool, high_first: bool) -> Definition:
    """Both halves of the full product. With one output, it is the high half."""

    def define(operands: Operands) -> Effect:
        outputs = operands.all("dst")
        bits = outputs[0].dtype.bits

        def halves(a: Array, b: Array) -> Any:
            product = a.astype(np.int64) * b if signed else unsigned(a).astype(np.uint64) * unsigned(b)
            if len(outputs) == 1:
                return product >> bits
            return (product >> bits, product) if high_first else (product, product >> bits)

        return Effect(_sources(operands), outputs, halves)

    return define


OPS: dict[str, Implementation] = {
    **{name: vector_op(_plain(name), lanewise=True) for name in _FUNCTIONS},
    "vcmp": vector_op(_compare, lanewise=True),
    "vcast": vector_op(_cast),
    "vmulext": vector_op(_wide_product(signed=True, high_first=False)),
    "vmulextui": vector_op(_wide_product(signed=False, high_first=False)),
    "vmulextended": vector_op(_wide_product(signed=True, high_first=True)),
}
