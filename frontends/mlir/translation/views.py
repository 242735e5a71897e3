"""The memref operations that make one view from another, or ask about one."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tiletick.frontends.mlir.syntax.tree import DYNAMIC, Operation
from tiletick.frontends.mlir.translation.translator import Rule, Translator, dtype_of, memref_type
from tiletick.sim.dtypes import I64
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arith import DivSI
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import (
    ByteView,
    Collapse,
    Dim,
    Expand,
    Offset,
    Permute,
    Pointer,
    Reinterpret,
    Stride,
    Subview,
    ViewOp,
)


def _source(translator: Translator, operation: Operation) -> Value:
    """The first operand, which is the memref."""
    role = next(iter(operation.operands))
    memref_type(operation.operands[role][0])
    return translator.operand(operation, role)


def _view(
    translator: Translator, operation: Operation, kind: type[ViewOp], numbers: Sequence[Index] = (), **attributes: Any
) -> list[Value]:
    (result,) = translator.fresh(operation.results)
    translator.create(kind, [_source(translator, operation), *numbers], [result], **attributes)
    return [result]


def _lists(translator: Translator, operation: Operation, counts: Sequence[int]) -> list[Value]:
    """The offsets, sizes and strides."""
    values = []
    for name, count in zip(("offsets", "sizes", "strides"), counts):
        numbers = operation.attributes[f"static_{name}"]
        if len(numbers) != count:
            raise InputError(f"{operation.name} needs {count} {name} here, not {len(numbers)}")
        values += translator.mixed(numbers, translator.group(operation, name))
    return values


def _reinterpret_cast(translator: Translator, operation: Operation) -> list[Value]:
    rank = len(memref_type(operation.results[0]).shape)
    return _view(translator, operation, Reinterpret, _lists(translator, operation, (1, rank, rank)))


def _subview(translator: Translator, operation: Operation) -> list[Value]:
    source, result = memref_type(operation.operands["source"][0]), memref_type(operation.results[0])
    numbers = _lists(translator, operation, [len(source.shape)] * 3)
    sizes = [None if size == DYNAMIC else size for size in operation.attributes["static_sizes"]]
    dropped: list[int] = []
    spare = len(sizes) - len(result.shape)
    for axis, size in enumerate(sizes):
        kept = axis - len(dropped)
        if size == 1 and len(dropped) < spare and (kept == len(result.shape) or result.shape[kept] != 1):
            dropped.append(axis)
    if len(dropped) != spare:
        raise InputError(f"the sizes of this subview do not give {result}")
    return _view(translator, operation, Subview, numbers, dropped=tuple(dropped))


def _byte_view(translator: Translator, operation: Operation) -> list[Value]:
    sizes = translator.mixed(memref_type(operation.results[0]).shape, translator.group(operation, "sizes"))
    return _view(translator, operation, ByteView, [translator.operand(operation, "byte_shift"), *sizes])


def _groups(operation: Operation, rank: int) -> tuple[tuple[int, ...], ...]:
    groups: tuple[tuple[int, ...], ...] = operation.attributes["reassociation"]
    if groups and (not all(groups) or [axis for group in groups for axis in group] != list(range(rank))):
        raise InputError(f"the groups must list the axes from 0 to {rank - 1} in order")
    return groups


def _collapse_shape(translator: Translator, operation: Operation) -> list[Value]:
    rank = len(memref_type(operation.operands["src"][0]).shape)
    return _view(translator, operation, Collapse, groups=_groups(operation, rank))


def _expand_shape(translator: Translator, operation: Operation) -> list[Value]:
    shape = memref_type(operation.results[0]).shape
    groups = _groups(operation, len(shape))
    dynamic = translator.group(operation, "output_shape")
    if "static_output_shape" not in operation.attributes:  # older MLIR works each unknown size out from the source
        for axis, group in enumerate(groups):
            if any(shape[member] is None for member in group):
                whole = translator.emit(Dim, [_source(translator, operation), axis], I64)
                known = prod(shape[member] or 1 for member in group)
                dynamic.append(translator.binary(DivSI, whole, known))
    sizes = translator.mixed(operation.attributes.get("static_output_shape", shape), dynamic)
    return _view(translator, operation, Expand, sizes, groups=groups)


def _reshape(translator: Translator, operation: Operation) -> list[Value]:
    table = translator.operand(operation, "shape")
    sizes = [
        translator.as_index(translator.load_element(table, [translator.constant(axis)]))
        if size is None
        else translator.constant(size)
        for axis, size in enumerate(memref_type(operation.results[0]).shape)
    ]
    return _view(translator, operation, ByteView, [0, *sizes])


def _transpose(translator: Translator, operation: Operation) -> list[Value]:
    order = tuple(axis for ((_, axis),) in operation.attributes["permutation"].results)
    return _view(translator, operation, Permute, permutation=order)


def _cast(translator: Translator, operation: Operation) -> list[Value]:
    source = _source(translator, operation)
    if dtype_of(memref_type(operation.results[0]).element) is not source.dtype:
        raise InputError(f"{operation.name} cannot change the element type")
    return [source]


def _strided_metadata(translator: Translator, operation: Operation) -> list[Value]:
    source = _source(translator, operation)
    axes = [translator.constant(axis) for axis in range(len(memref_type(operation.operands["source"][0]).shape))]
    (base,) = translator.fresh(operation.results[:1])
    translator.create(Reinterpret, [source, 0], [base])
    offset = translator.emit(Offset, [source], I64)
    return [base, offset, *(translator.emit(kind, [source, axis], I64) for kind in (Dim, Stride) for axis in axes)]


RULES: dict[str, Rule] = {
    "memref.reinterpret_cast": _reinterpret_cast,
    "memref.subview": _subview,
    "memref.view": _byte_view,
    "memref.collapse_shape": _collapse_shape,
    "memref.expand_shape": _expand_shape,
    "memref.reshape": _reshape,
    "memref.transpose": _transpose,
    "memref.cast": _cast,
    "memref.memory_space_cast": _cast,
    "memref.extract_strided_metadata": _strided_metadata,
    "memref.extract_aligned_pointer_as_index": lambda translator, op: _view(translator, op, Pointer),
    "memref.dim": lambda translator, op: _view(translator, op, Dim, translator.group(op, "index")),
    "memref.rank": lambda translator, op: [translator.constant(len(memref_type(op.operands["memref"][0]).shape))],
}
