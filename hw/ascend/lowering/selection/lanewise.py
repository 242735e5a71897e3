"""Ops that work lane by lane. One that the hardware has is an instruction; any other is a routine of several."""

from collections.abc import Sequence
from typing import Any

from tiletick.hw.ascend.lowering.selection.tiles import Tile
from tiletick.hw.ascend.lowering.selection.vector import Rule, VectorSelector
from tiletick.sim.dtypes import BF16, F16, F32, I1, I8, I16, I32, I64, DType
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import SCALAR_OPS

Instruction = tuple[str, dict[str, Any]]

_FLOAT = {
    "addf": "vadd",
    "subf": "vsub",
    "mulf": "vmul",
    "divf": "vdiv",
    "maximumf": "vmax",
    "minimumf": "vmin",
    "absf": "vabs",
    "exp": "vexp",
    "log": "vln",
    "sqrt": "vsqrt",
}
_BITWISE = {"andi": "vand", "ori": "vor", "xori": "vxor"}
_MODULAR = {"addi": "vadd", "subi": "vsub", "muli": "vmul"}
_SIGNED = {"maxsi": "vmax", "minsi": "vmin"}
_TO_WHOLE = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "roundeven": "rint"}
_CASTS = {
    "extf": {(F16, F32), (BF16, F32)},
    "truncf": {(F32, F16), (F32, BF16)},
    "sitofp": {(I8, F16), (I16, F16), (I16, F32), (I32, F32), (I64, F32)},
    "uitofp": {(I1, F16), (I1, F32)},
    "extsi": {(I32, I64)},
    "trunci": {(I64, I32), (I32, I16), (I32, I8), (I16, I8)},
}
_FLOAT_COMPARISONS = {"oeq": "eq", "une": "ne", "olt": "lt", "ole": "le", "ogt": "gt", "oge": "ge"}


def _instruction(op: Op, source: DType, result: DType) -> Instruction | None:
    name, predicate = op.name, op.attributes.get("predicate", "")
    if name == "select":
        return ("vsel", {}) if result.bits in (16, 32, 64) else None
    if name in _BITWISE:
        return _BITWISE[name], {}
    if (source, result) in _CASTS.get(name, ()):
        return "vcast", {"round_mode": "truncwithoverflow" if name == "trunci" else "rint"}
    if source in (F16, F32):
        if name == "cmpf" and predicate in _FLOAT_COMPARISONS:
            return "vcmp", {"compare_mode": _FLOAT_COMPARISONS[predicate]}
        if name in _TO_WHOLE and source is F32:
            return "vcast", {"round_mode": _TO_WHOLE[name]}
        return (_FLOAT[name], {}) if name in _FLOAT else None
    if name == "cmpi" and predicate in ("eq", "ne") and source.bits == 32:
        return "vcmp", {"compare_mode": predicate}
    if name in _MODULAR and source.bits >= 16:
        return _MODULAR[name], {}
    return (_SIGNED[name], {}) if name in _SIGNED and source in (I16, I32, I64) else None


def _lanewise(selector: VectorSelector, op: Op) -> None:
    [result] = op.results
    if not result.shape:  # a choice between the user's buffers
        return selector.scalar_op(op)
    sources = [selector.tile(value, result.shape).narrowed() for value in op.operands]
    if all(isinstance(tile.source, Value) for tile in sources):
        scalar = selector.emit(op.name, [selector.view(tile) for tile in sources], result.dtype, **op.attributes)
        return selector.bind(result, Tile.of_scalar(scalar, result.shape))
    if op.name == "bitcast":
        return selector.bind(result, selector.tile(op.operands[0], result.shape)._replace(dtype=result.dtype))
    # What is broadcast in every operand stays broadcast in the result.
    shape = tuple(map(max, zip(*(tile.shape for tile in sources))))
    target = selector.place(result, sources, in_place=True, shape=shape)
    axes = [axis for axis, size in enumerate(shape) if size != 1] or [0]
    _emit(selector, op, [tile.picked(axes) for tile in sources], target.picked(axes))
    return selector.bind(result, target.stretched(result.shape))


def _emit(selector: VectorSelector, op: Op, sources: Sequence[Tile], target: Tile) -> None:
    source = op.operands[0].dtype
    numbers = [selector.numbers.get(tile.source) if isinstance(tile.source, Value) else None for tile in sources]
    if op.name == "xori" and (ones := 1 if source is I1 else -1) in numbers:
        selector.compute("vnot", [sources[1 - numbers.index(ones)]], target)
    elif instruction := _instruction(op, source, target.dtype):
        selector.compute(instruction[0], sources, target, **instruction[1])
    else:
        predicate = {"predicate": op.attributes["predicate"]} if "predicate" in op.attributes else {}
        selector.compute("vroutine", sources, target, function=op.name, **predicate)


RULES: dict[str, Rule] = dict.fromkeys(SCALAR_OPS, _lanewise)
