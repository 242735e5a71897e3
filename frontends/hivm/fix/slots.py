"""Multi-buffers as the compiler expands them: a tree of `arith.select` over the slots, and views of its result."""

from collections.abc import Iterator

from tiletick.frontends.mlir.syntax.tree import Operation, ShapedType, Value


def selected(value: Value) -> list[Value]:
    """The condition and the two choices of the `arith.select` that gives it. Empty if another op does."""
    if value.owner is None or value.owner.name != "arith.select":
        return []
    return [operand for group in value.owner.operands.values() for operand in group]


def slot_count(choice: Value) -> int:
    return sum(map(slot_count, selected(choice)[1:])) or 1


def shared_choices(one: Operation, other: Operation) -> list[Value]:
    """The multi-buffers that both ops use."""
    others = set(_choices(other))
    return [choice for choice in dict.fromkeys(_choices(one)) if choice in others]


def _choices(op: Operation) -> Iterator[Value]:
    for buffer in _buffers(op):
        while buffer.owner and buffer.owner.name.startswith("memref.") and (viewed := _buffers(buffer.owner)):
            buffer = viewed[0]
        if selected(buffer):
            yield buffer


def _buffers(op: Operation) -> list[Value]:
    return [value for group in op.operands.values() for value in group if isinstance(value.type, ShapedType)]
