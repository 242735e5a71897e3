"""Values for the arguments that nobody gave, chosen from how the kernel uses each so as to raise no false alarm."""

from __future__ import annotations

from collections.abc import Sequence

from tiletick.frontends.hivm.dialect import HIVM
from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.mlir.syntax.tree import DYNAMIC, ShapedType
from tiletick.sim.engine.launch import Kernel
from tiletick.sim.ir.control_arguments import TRIPS, Influence
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import MachineOp, Op
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import Allocate, ByteView, Reinterpret, Resolve, Subview

SIZE = 16  # a whole fractal, and whole 32-byte blocks of 16-bit elements
PITCH = 1024  # rows this far apart do not overlap
_USES = {"size": ("real_m", "real_k", "real_n"), "offset": ("indices", "left_padding_num", "dynamic_event_id")}
"""What the operands of instructions are used as, by their roles."""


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
    match op:
        case Resolve():
            return {"pointer": [op.pointer], "size": op.sizes}
        case Subview():
            return {"offset": op.offsets, "size": op.sizes}
        case Reinterpret() if _is_unbounded(op.source):
            return {"pitch": [op.offset, *op.strides], "size": op.sizes}
        case Reinterpret():
            return {"offset": [op.offset], "size": op.sizes}
        case Allocate():
            return {"offset": [op.address], "size": op.extents}
        case ByteView():
            return {"offset": [op.shift], "size": op.sizes}
        case MachineOp():
            return {use: [value for role in roles for value in op.group(role)] for use, roles in _USES.items()}
    return {}


def _is_unbounded(view: Value) -> bool:
    return isinstance(view.type, BufferType) and view.space == GLOBAL and None in view.type.shape


def shape_by_use(source: KernelSource, position: int, on_chip: bool) -> tuple[int, ...]:
    """Sizes for a memref argument's `?`: those of what it is copied to or from, or enough for its subviews."""
    arguments = source.parameters[position]
    type = arguments[0].type
    assert isinstance(type, ShapedType)
    rank = len(type.shape)
    found: list[Sequence[int | None]] = []
    only_sliced = True
    for operation in source.operations if None in type.shape else ():
        operands = operation.all_operands()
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
