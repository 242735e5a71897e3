"""The memref operations that make one view from another, or ask about one."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tiletick.frontends.hivm.translation.instructions import scalar_load
from tiletick.frontends.mlir.syntax.tree import DYNAMIC, Operation
from tiletick.frontends.mlir.translation.translator import Builder, Rule, dtype_of, memref_type
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.values import Value


def _source(builder: Builder, operation: Operation) -> Value:
    """The first operand, which is the memref."""
    name = next(name for name in ("source", "src", "in", "memref") if name in operation.operands)
    memref_type(operation.operands[name][0])
    return builder.operand(operation, name)


def _view(
    builder: Builder, operation: Operation, name: str, numbers: Sequence[Value], **attributes: Any
) -> list[Value]:
    (result,) = builder.fresh(operation.results)
    return [builder.compute(name, _source(builder, operation), *numbers, result=result, **attributes)]


def _lists(builder: Builder, operation: Operation, counts: Sequence[int]) -> list[Value]:
    """The offsets, sizes and strides."""
    values = []
    for name, count in zip(("offsets", "sizes", "strides"), counts):
        numbers = operation.attributes[f"static_{name}"]
        if len(numbers) != count:
            raise InputError(f"{operation.name} needs {count} {name} here, not {len(numbers)}")
        values += builder.mixed(numbers, builder.group(operation, name))
    return values


def _reinterpret_cast(builder: Builder, operation: Operation) -> list[Value]:
    rank = len(memref_type(operation.results[0]).shape)
    return _view(builder, operation, "reinterpret", _lists(builder, operation, (1, rank, rank)))


def _subview(builder: Builder, operation: Operation) -> list[Value]:
    source, result = memref_type(operation.operands["source"][0]), memref_type(operation.results[0])
    numbers = _lists(builder, operation, [len(source.shape)] * 3)
    sizes = [None if size == DYNAMIC else size for size in operation.attributes["static_sizes"]]
    dropped: list[int] = []
    spare = len(sizes) - len(result.shape)
    for axis, size in enumerate(sizes):
        kept = axis - len(dropped)
        if size == 1 and len(dropped) < spare and (kept == len(result.shape) or result.shape[kept] != 1):
            dropped.append(axis)
    if len(dropped) != spare:
        raise InputError(f"the sizes of this subview do not give {result}")
    return _view(builder, operation, "subview", numbers, dropped=tuple(dropped))


def _byte_view(builder: Builder, operation: Operation) -> list[Value]:
    sizes = builder.mixed(memref_type(operation.results[0]).shape, builder.group(operation, "sizes"))
    return _view(builder, operation, "byte_view", [builder.operand(operation, "byte_shift"), *sizes])


def _groups(operation: Operation, rank: int) -> tuple[tuple[int, ...], ...]:
    groups: tuple[tuple[int, ...], ...] = operation.attributes["reassociation"]
    if groups and (not all(groups) or [axis for group in groups for axis in group] != list(range(rank))):
        raise InputError(f"the groups must list the axes from 0 to {rank - 1} in order")
    return groups


def _collapse_shape(builder: Builder, operation: Operation) -> list[Value]:
    rank = len(memref_type(operation.operands["src"][0]).shape)
    return _view(builder, operation, "collapse", (), groups=_groups(operation, rank))


def _expand_shape(builder: Builder, operation: Operation) -> list[Value]:
    shape = memref_type(operation.results[0]).shape
    groups = _groups(operation, len(shape))
    dynamic = builder.group(operation, "output_shape")
    if "static_output_shape" not in operation.attributes:  # older MLIR works each unknown size out from the source
        for axis, group in enumerate(groups):
            if any(shape[member] is None for member in group):
                whole = builder.compute("dim", _source(builder, operation), builder.constant(axis))
                known = builder.constant(prod(shape[member] or 1 for member in group))
                dynamic.append(builder.compute("divsi", whole, known))
    sizes = builder.mixed(operation.attributes.get("static_output_shape", shape), dynamic)
    return _view(builder, operation, "expand", sizes, groups=groups)


def _reshape(builder: Builder, operation: Operation) -> list[Value]:
    table = builder.operand(operation, "shape")
    sizes = [
        builder.as_index(scalar_load(builder, table, [builder.constant(axis)]))
        if size is None
        else builder.constant(size)
        for axis, size in enumerate(memref_type(operation.results[0]).shape)
    ]
    return _view(builder, operation, "byte_view", [builder.constant(0), *sizes])


def _transpose(builder: Builder, operation: Operation) -> list[Value]:
    order = tuple(axis for ((_, axis),) in operation.attributes["permutation"].results)
    return _view(builder, operation, "permute", (), permutation=order)


def _cast(builder: Builder, operation: Operation) -> list[Value]:
    source = _source(builder, operation)
    if dtype_of(memref_type(operation.results[0]).element) is not source.dtype:
        raise InputError(f"{operation.name} cannot change the element type")
    return [source]


def _strided_metadata(builder: Builder, operation: Operation) -> list[Value]:
    source = _source(builder, operation)
    axes = [builder.constant(axis) for axis in range(len(memref_type(operation.operands["source"][0]).shape))]
    return [
        builder.compute("reinterpret", source, builder.constant(0), result=builder.fresh(operation.results[:1])[0]),
        builder.compute("offset", source),
        *(builder.compute(name, source, axis) for name in ("dim", "stride") for axis in axes),
    ]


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
    "memref.extract_aligned_pointer_as_index": lambda builder, op: _view(builder, op, "pointer", ()),
    "memref.dim": lambda builder, op: _view(builder, op, "dim", builder.group(op, "index")),
    "memref.rank": lambda builder, op: [builder.constant(len(memref_type(op.operands["memref"][0]).shape))],
}
