"""arith and math, and the scalar ops of llvm and builtin."""

from collections.abc import Sequence
from functools import partial

from tiletick.frontends.mlir.syntax.standard import STANDARD
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation.translator import Rule, Translator, dtype_of
from tiletick.sim.dtypes import I1
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, Binary, Bitcast, CmpI, Compare, Select
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Retype


def _constant(translator: Translator, operation: Operation, default: int | None = None) -> Sequence[Value]:
    type = operation.results[0].type
    dtype, value = dtype_of(type), operation.attributes.get("value", default)
    if not isinstance(value, int | float) or (isinstance(value, float) and dtype.kind != "float"):
        raise InputError(f"{value!r} is not a constant of type {type}")
    return [translator.constant(value, dtype)]


def _require_one_type(name: str, values: Sequence[Value]) -> None:
    """Custom form writes one type for all of an op's operands, so the parser has not compared them."""
    first, *others = values
    for other in others:
        if other.type is not first.type and _kind(other) != _kind(first):
            raise InputError(f"{name} needs one type, but is given {_kind(first)} and {_kind(other)}")


def _kind(value: Value) -> str:
    """Memrefs that are chosen between may differ in their layout. Integers have no sign, and an index is an i64."""
    element = str(value.dtype) if value.dtype.kind == "float" else f"i{value.dtype.bits}"
    return f"a memref of {element}" if value.space else element


def _arithmetic(kind: type[ArithOp], translator: Translator, operation: Operation) -> Sequence[Value]:
    (result,), operands = translator.fresh(operation.results), translator.translated(operation.all_operands())
    if any(value.space for value in (*operands, result)):
        raise InputError(f"{operation.name} works on scalars, not on memrefs")
    if issubclass(kind, Compare):
        _require_one_type(operation.name, operands)
        return translator.create(kind, operands, [result], predicate=operation.attributes["predicate"]).results
    if len(operands) > 1 and kind is not arith.FPowI:
        _require_one_type(operation.name, [*operands, result])
    return translator.create(kind, operands, [result]).results


def _select(translator: Translator, operation: Operation) -> Sequence[Value]:
    (result,) = translator.fresh(operation.results)
    condition, *choices = translator.translated(operation.all_operands())
    if _kind(condition) != "i1":
        raise InputError(f"the condition of {operation.name} must be i1, not {_kind(condition)}")
    _require_one_type(operation.name, [*choices, result])
    return translator.create(Select, [condition, *choices], [result]).results


def _extended_product(high_half: type[Binary], translator: Translator, operation: Operation) -> Sequence[Value]:
    a, b = translator.translated(operation.all_operands())
    return [translator.binary(arith.MulI, a, b), translator.binary(high_half, a, b)]


def _extended_sum(translator: Translator, operation: Operation) -> Sequence[Value]:
    a, b = translator.translated(operation.all_operands())
    total = translator.binary(arith.AddI, a, b)
    return [total, translator.emit(CmpI, [total, a], I1, predicate="ult")]


def conversion(translator: Translator, operation: Operation) -> Sequence[Value]:
    """Casts that change the type's name and no bits: pointers to integers, index to i64, one memref type to another."""
    sources, results = translator.translated(operation.all_operands()), translator.fresh(operation.results)
    if len(sources) != 1 or len(results) != 1 or bool(sources[0].space) != bool(results[0].space):
        raise InputError(f"this {operation.name} is not modelled: it must be from one scalar or memref to another")
    (source,), (result,) = sources, results
    if source.dtype is result.dtype:
        return sources
    if source.dtype.bits == result.dtype.bits:
        translator.create(Retype if source.space else Bitcast, sources, results)
    elif source.space or "float" in (source.dtype.kind, result.dtype.kind):
        raise InputError(f"{operation.name} cannot turn {source.dtype} into {result.dtype}")
    else:
        translator.create(arith.IndexCast, sources, results)
    return results


RULES: dict[str, Rule] = {
    **{
        dialect + name: partial(_arithmetic, kind)
        for name, kind in arith.OPS.items()
        for dialect in ("arith.", "math.")
        if dialect + name in STANDARD
    },
    "arith.select": _select,
    "arith.mulsi_extended": partial(_extended_product, arith.MulHiSI),
    "arith.mului_extended": partial(_extended_product, arith.MulHiUI),
    "arith.addui_extended": _extended_sum,
    **dict.fromkeys(("arith.constant", "llvm.mlir.constant"), _constant),
    **dict.fromkeys(("llvm.mlir.undef", "llvm.mlir.poison", "ub.poison"), partial(_constant, default=0)),
    **dict.fromkeys(("builtin.unrealized_conversion_cast", "llvm.inttoptr", "llvm.ptrtoint"), conversion),
}
