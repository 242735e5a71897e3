"""Ops that work lane by lane. One that the hardware has is an instruction; any other is a routine of several."""

from collections.abc import Sequence
from typing import Any

from tiletick.hw.ascend.a2.isa import elementwise
from tiletick.hw.ascend.a2.isa.routines import VRoutine
from tiletick.hw.ascend.lowering.selection.tiles import Tile
from tiletick.hw.ascend.lowering.selection.vector import Rules, VectorSelector
from tiletick.sim.dtypes import BF16, F16, F32, I1, I8, I16, I32, I64, DType
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, Bitcast, CmpF, CmpI, Compare, Select
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value

_Table = dict[type[Op], type[Op]]
"""The instruction for each kind of arithmetic."""

_FLOAT: _Table = {
    arith.AddF: elementwise.VAdd,
    arith.SubF: elementwise.VSub,
    arith.MulF: elementwise.VMul,
    arith.DivF: elementwise.VDiv,
    arith.MaximumF: elementwise.VMax,
    arith.MinimumF: elementwise.VMin,
    arith.AbsF: elementwise.VAbs,
    arith.Exp: elementwise.VExp,
    arith.Log: elementwise.VLn,
    arith.Sqrt: elementwise.VSqrt,
}
_BITWISE: _Table = {arith.AndI: elementwise.VAnd, arith.OrI: elementwise.VOr, arith.XOrI: elementwise.VXor}
_MODULAR: _Table = {arith.AddI: elementwise.VAdd, arith.SubI: elementwise.VSub, arith.MulI: elementwise.VMul}
_SIGNED: _Table = {arith.MaxSI: elementwise.VMax, arith.MinSI: elementwise.VMin}
_ROUND_MODES: dict[type[Op], str] = {
    arith.Floor: "floor",
    arith.Ceil: "ceil",
    arith.Trunc: "trunc",
    arith.RoundEven: "rint",
}
_CASTS: dict[type[Op], set[tuple[DType, DType]]] = {
    arith.ExtF: {(F16, F32), (BF16, F32)},
    arith.TruncF: {(F32, F16), (F32, BF16)},
    arith.SIToFP: {(I8, F16), (I16, F16), (I16, F32), (I32, F32), (I64, F32)},
    arith.UIToFP: {(I1, F16), (I1, F32)},
    arith.ExtSI: {(I32, I64)},
    arith.TruncI: {(I64, I32), (I32, I16), (I32, I8), (I16, I8)},
}
_FLOAT_COMPARISONS = ("oeq", "une", "olt", "ole", "ogt", "oge")


def _instruction(op: ArithOp) -> tuple[type[Op], dict[str, Any]] | None:
    """The one instruction that does it, and its attributes."""
    kind, source, result = type(op), op.source_dtype, op.result.dtype
    if kind is Select:
        return (elementwise.VSel, {}) if result.bits in (16, 32, 64) else None
    if kind in _BITWISE:
        return _BITWISE[kind], {}
    if (source, result) in _CASTS.get(kind, ()):
        return elementwise.VCast, {"round_mode": "truncwithoverflow" if kind is arith.TruncI else "rint"}
    if source in (F16, F32):
        if isinstance(op, CmpF) and op.predicate in _FLOAT_COMPARISONS:
            return elementwise.VCmp, {"compare_mode": op.ordering}
        if kind in _ROUND_MODES and source is F32:
            return elementwise.VCast, {"round_mode": _ROUND_MODES[kind]}
        return (_FLOAT[kind], {}) if kind in _FLOAT else None
    if isinstance(op, CmpI) and op.predicate in ("eq", "ne") and source.bits == 32:
        return elementwise.VCmp, {"compare_mode": op.predicate}
    if kind in _MODULAR and source.bits >= 16:
        return _MODULAR[kind], {}
    return (_SIGNED[kind], {}) if kind in _SIGNED and source in (I16, I32, I64) else None


def _lanewise(selector: VectorSelector, op: ArithOp) -> None:
    result = op.result
    if not result.shape:  # a choice between the user's buffers
        return selector.scalar_op(op)
    sources = [selector.tile(value, result.shape).narrowed() for value in op.operands]
    if all(isinstance(tile.source, Value) for tile in sources):
        scalar = selector.emit(type(op), [selector.view(tile) for tile in sources], result.dtype, **op.attributes)
        return selector.bind(result, Tile.of_scalar(scalar, result.shape))
    if isinstance(op, Bitcast):
        return selector.bind(result, selector.tile(op.source, result.shape)._replace(dtype=result.dtype))
    # What is broadcast in every operand stays broadcast in the result.
    shape = tuple(map(max, zip(*(tile.shape for tile in sources))))
    target = selector.place(result, sources, in_place=True, shape=shape)
    axes = [axis for axis, size in enumerate(shape) if size != 1] or [0]
    _emit(selector, op, [tile.picked(axes) for tile in sources], target.picked(axes))
    return selector.bind(result, target.stretched(result.shape))


def _emit(selector: VectorSelector, op: ArithOp, sources: Sequence[Tile], target: Tile) -> None:
    numbers = [selector.numbers.get(tile.source) if isinstance(tile.source, Value) else None for tile in sources]
    all_ones = 1 if op.source_dtype is I1 else -1
    if isinstance(op, arith.XOrI) and all_ones in numbers:
        selector.compute(elementwise.VNot, [sources[1 - numbers.index(all_ones)]], target)
    elif instruction := _instruction(op):
        kind, attributes = instruction
        selector.compute(kind, sources, target, **attributes)
    else:
        predicate = {"predicate": op.predicate} if isinstance(op, Compare) else {}
        selector.compute(VRoutine, sources, target, function=type(op), **predicate)


RULES: Rules = dict.fromkeys(arith.OPS.values(), _lanewise)
