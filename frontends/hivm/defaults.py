"""Values for the arguments that nobody gave, chosen from how the kernel uses each so as to raise no false alarm."""

from __future__ import annotations

from collections.abc import Sequence

from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.mlir.syntax.definitions import HIVM
from tiletick.frontends.mlir.syntax.tree import DYNAMIC, ShapedType
from tiletick.sim.engine.launch import Kernel
from tiletick.sim.ir.control_arguments import TRIPS, Influence
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import BufferType, Value

SIZE = 16  # a whole fractal, and whole 32-byte blocks of 16-bit elements
PITCH = 1024  # rows this far apart do not overlap


class Uses(Influence):
    """What each scalar argument ends up deciding."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__([stream.body for stream in kernel.streams])
        self._roles: dict[str, set[Value]] = {role: set() for role in ("pointer", "pitch", "size", "offset")}
        self._roles["divisor"] = self.divisors
        for op in self.ops:
            for role, values in _roles(op).items():
                self._roles[role].update(values)

    def reaches(self, value: Value, role: str) -> bool:
        return not self.derived(value).isdisjoint(self._roles[role])

    def steers(self, *values: Value) -> bool:
        return not any(value.space or self.reaches(value, "pointer") for value in values) and super().steers(*values)

    def scalar(self, value: Value) -> int:
        if value.dtype.kind == "float" or value.dtype.bits == 1:
            return 1
        if self.steers(value):
            return TRIPS
        choices = (("size", SIZE), ("divisor", 1), ("offset", 0), ("pitch", PITCH if value.dtype.bits > 8 else SIZE))
        return next((number for role, number in choices if self.reaches(value, role)), 1)


def _roles(op: Op) -> dict[str, Sequence[Value]]:
    operands = op.operands
    if op.name == "resolve":
        return {"pointer": operands[:1], "size": operands[1:]}
    if op.name == "subview":
        rank = len(operands) // 3
        return {"offset": operands[1 : 1 + rank], "size": operands[1 + rank : 1 + 2 * rank]}
    if op.name == "reinterpret":
        source, offset, *numbers = operands
        unbounded = isinstance(source.type, BufferType) and source.space == GLOBAL and None in source.type.shape
        rank = len(numbers) // 2
        if not unbounded:
            return {"offset": [offset], "size": numbers[:rank]}
        return {"pitch": [offset, *numbers[rank:]], "size": numbers[:rank]}
    if op.name in ("allocate", "byte_view"):
        first = int(op.name == "byte_view")
        return {"offset": operands[first : first + 1], "size": operands[first + 1 :]}
    return {
        "size": [value for role in ("real_m", "real_k", "real_n") for value in op.group(role)],
        "offset": [value for role in ("indices", "left_padding_num", "dynamic_event_id") for value in op.group(role)],
    }


def shape_by_use(source: KernelSource, position: int, on_chip: bool) -> tuple[int, ...]:
    """Sizes for a memref argument's `?`: those of what it is copied to or from, or enough for its subviews."""
    arguments = source.parameters[position]
    type = arguments[0].type
    assert isinstance(type, ShapedType)
    rank = len(type.shape)
    found: list[Sequence[int | None]] = []
    only_sliced = True
    for operation in source.operations if None in type.shape else ():
        operands = [value for values in operation.operands.values() for value in values]
        if not any(argument in operands for argument in arguments):
            continue
        if operation.name == "memref.subview":
            lists = (operation.attributes["static_offsets"], operation.attributes["static_sizes"])
            found.append([max(offset, 0) + size if size != DYNAMIC else None for offset, size in zip(*lists)])
        elif operation.name.startswith((HIVM, "memref.copy")):
            found += (value.type.shape for value in operands if isinstance(value.type, ShapedType))
        only_sliced &= operation.name in ("memref.subview", "memref.reinterpret_cast", "memref.view")
    spacious = only_sliced and not on_chip and rank <= 3
    needed = [max((shape[axis] or 0 for shape in found if len(shape) == rank), default=0) for axis in range(rank)]
    return tuple(
        size if size is not None else max(need, PITCH) if spacious else need or SIZE
        for size, need in zip(type.shape, needed)
    )
