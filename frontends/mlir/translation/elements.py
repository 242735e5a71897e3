"""Loads and stores of one element."""

from collections.abc import Sequence

from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation.translator import Rule, Translator, memref_type
from tiletick.frontends.mlir.translation.variables import ReadVariable, WriteVariable
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.values import Value


def _memref(operation: Operation, indices: Sequence[Value]) -> tree.Value:
    (memref,) = operation.group("memref")
    type = memref_type(memref)
    if len(indices) != len(type.shape):
        raise InputError(f"{type} takes {len(type.shape)} indices, not {len(indices)}")
    return memref


def load(translator: Translator, operation: Operation, indices: Sequence[Value]) -> Sequence[Value]:
    memref = _memref(operation, indices)
    if memref in translator.variables:
        return translator.create(ReadVariable, (), translator.fresh(operation.results), variable=memref).results
    return [translator.load_element(translator.operand(operation, "memref"), indices, operation)]


def store(translator: Translator, operation: Operation, indices: Sequence[Value]) -> Sequence[Value]:
    memref, value = _memref(operation, indices), translator.operand(operation, "value")
    if memref in translator.variables:
        translator.create(WriteVariable, [value], variable=memref)
    else:
        translator.store_element(value, translator.operand(operation, "memref"), indices, operation)
    return ()


RULES: dict[str, Rule] = {
    "memref.load": lambda translator, op: load(translator, op, translator.group(op, "indices")),
    "memref.store": lambda translator, op: store(translator, op, translator.group(op, "indices")),
}
