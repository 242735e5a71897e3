"""arith and math, and the scalar ops of llvm and builtin."""

from __future__ import annotations

from collections.abc import Sequence

from tiletick.frontends.mlir.syntax.definitions import DEFINITIONS
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation.translator import Builder, Rule, dtype_of
from tiletick.sim.dtypes import I1
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import SCALAR_OPS


def _operands(builder: Builder, operation: Operation) -> list[Value]:
    return [builder.operand(operation, group) for group in DEFINITIONS[operation.name].operands]


def _constant(builder: Builder, operation: Operation) -> list[Value]:
    dtype = dtype_of(operation.results[0].type)
    value = operation.attributes.get("value", 0 if operation.name.endswith(("undef", "poison")) else None)
    if not isinstance(value, int | float) or (isinstance(value, float) and dtype.kind != "float"):
        raise InputError(f"{value!r} is not a constant of type {operation.results[0].type}")
    return [builder.constant(value, dtype)]


def _require_one_type(name: str, values: Sequence[Value]) -> None:
    """Custom form writes one type for all of an op's operands, so the parser has not compared them."""
    first, *others = values
    for other in others:
        if _kind(other) != _kind(first):
            raise InputError(f"{name} needs one type, but is given {_kind(first)} and {_kind(other)}")


def _kind(value: Value) -> str:
    """Memrefs that are chosen between may differ in their layout. Integers have no sign, and an index is an i64."""
    element = str(value.dtype) if value.dtype.kind == "float" else f"i{value.dtype.bits}"
    return f"a memref of {element}" if value.space else element


def _same_name(builder: Builder, operation: Operation) -> list[Value]:
    name = operation.name.partition(".")[2]
    (result,) = builder.fresh(operation.results)
    operands = _operands(builder, operation)
    if name != "select" and any(value.space for value in (*operands, result)):
        raise InputError(f"{operation.name} works on scalars, not on memrefs")
    if name == "select":
        if _kind(operands[0]) != "i1":
            raise InputError(f"the condition of {operation.name} must be i1, not {_kind(operands[0])}")
        _require_one_type(operation.name, [*operands[1:], result])
    elif len(operands) > 1 and name != "fpowi":
        _require_one_type(operation.name, operands if name in ("cmpi", "cmpf") else [*operands, result])
    attributes = {"predicate": operation.attributes["predicate"]} if name in ("cmpi", "cmpf") else {}
    return [builder.compute(name, *operands, result=result, **attributes)]


def _extended_product(builder: Builder, operation: Operation) -> list[Value]:
    a, b = _operands(builder, operation)
    high = "mulhsi" if operation.name == "arith.mulsi_extended" else "mulhui"
    return [builder.compute(name, a, b, result=a.dtype) for name in ("muli", high)]


def _extended_sum(builder: Builder, operation: Operation) -> list[Value]:
    a, b = _operands(builder, operation)
    total = builder.compute("addi", a, b, result=a.dtype)
    return [total, builder.compute("cmpi", total, a, result=I1, predicate="ult")]


def _conversion(builder: Builder, operation: Operation) -> list[Value]:
    """Casts that change the type's name and no bits: pointers to integers, index to i64, one memref type to another."""
    sources = [builder.value(value) for values in operation.operands.values() for value in values]
    results = builder.fresh(operation.results)
    if len(sources) != 1 or len(results) != 1 or bool(sources[0].space) != bool(results[0].space):
        raise InputError(f"this {operation.name} is not modelled: it must be from one scalar or memref to another")
    (source,), (result,) = sources, results
    if source.dtype is result.dtype:
        return sources
    if source.dtype.bits == result.dtype.bits:
        return [builder.compute("retype" if source.space else "bitcast", source, result=result)]
    if source.space or "float" in (source.dtype.kind, result.dtype.kind):
        raise InputError(f"{operation.name} cannot turn {source.dtype} into {result.dtype}")
    return [builder.compute("index_cast", source, result=result)]


RULES: dict[str, Rule] = {
    **{
        name: _same_name
        for name in DEFINITIONS
        if name.startswith(("arith.", "math.")) and name.partition(".")[2] in SCALAR_OPS
    },
    **dict.fromkeys(
        ("arith.constant", "llvm.mlir.constant", "llvm.mlir.undef", "llvm.mlir.poison", "ub.poison"), _constant
    ),
    "arith.mulsi_extended": _extended_product,
    "arith.mului_extended": _extended_product,
    "arith.addui_extended": _extended_sum,
    **dict.fromkeys(
        ("builtin.unrealized_conversion_cast", "llvm.inttoptr", "llvm.ptrtoint", "hivm.hir.bitcast"), _conversion
    ),
}
