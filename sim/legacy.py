"""Ops by name, for code that does not ask the declarations yet."""

from collections.abc import Callable, Sequence
from typing import Any

from tiletick.sim.ir import arith, control, positions, views
from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.program import MachineOp, Op, Region, StandardOp
from tiletick.sim.ir.unbound import UnboundOp, instruction
from tiletick.sim.ir.values import Value
from tiletick.sim.tile import memory_ops, program_ops, value_ops

_KINDS: dict[str, type[Op]] = {
    kind.name: kind
    for module in (arith, control, positions, views, value_ops, memory_ops, program_ops)
    for kind in (*vars(module).values(), Constant)
    if isinstance(kind, type) and issubclass(kind, Op) and kind.name
}
SCALAR_OPS = frozenset(arith.OPS)
DIVISIONS = frozenset(name for name, kind in arith.OPS.items() if kind.divides)
VALUE_OPS = frozenset(name for name, kind in _KINDS.items() if hasattr(kind, "array_function"))
MOVES = frozenset(name for name, kind in _KINDS.items() if issubclass(kind, value_ops.Move))
PURE = frozenset(name for name, kind in _KINDS.items() if kind.pure) - {
    "reinterpret",
    "byte_view",
    "collapse",
    "expand",
    "permute",
    "dim",
    "stride",
}
CONTROL_OPS = frozenset({"for", "if", "while", "scope", "branch", "cond_branch", "condition", "yield"})
POSITION_OPS = frozenset({"block_index", "block_count", "sub_index", "sub_count"})
LOOPS = ("for", "while")
EXITS = ("yield", "condition")
PROGRAM_LOOP = "programs"


def declared(kind: str | type[Op], roles: Sequence[str] = ()) -> type[Op]:
    if not isinstance(kind, str):
        return kind
    if kind.startswith("block_") and kind not in _KINDS:
        from tiletick.sim.tile.addresses.blocks import _BY_NAME

        _KINDS.update(_BY_NAME)
    known = _KINDS.get(kind)
    return known if known and known.declared_operands.keys() >= set(roles) else instruction(kind)


def legacy_op(name: str | type[Op], *fields: Any, **more: Any) -> Op:
    return declared(name, fields[4] if len(fields) > 4 else more.get("roles", ()))(*fields, **more)


def scalar_function(op: Any) -> Callable[..., Any]:
    return op.scalar_function()  # type: ignore[no-any-return]


def tile_function(op: Any) -> Callable[..., Any]:
    return op.array_function()  # type: ignore[no-any-return]


def fold(op: Any, numbers: Sequence[Any]) -> Any:
    return op.fold(numbers)


def printed_line(op: Op, program: tuple[int, ...], values: Sequence[Any]) -> str:
    return program_ops.Print(op.site, attributes=op.attributes).line(program, values)


VIEW_OPS: dict[str, Callable[[Op], Callable[..., Any]]] = {
    name: scalar_function for name, kind in _KINDS.items() if issubclass(kind, views.ViewOp)
}


def is_target_op(op: Op) -> bool:
    return not isinstance(op, StandardOp)


def data_operands(op: Op) -> list[Value]:
    if isinstance(op, MachineOp) and not isinstance(op, UnboundOp):
        return op.data_operands()
    return [value for value, role in zip(op.operands, op.roles) if role in ("src", "value", "pad_value")]


def control_operands(op: Op) -> Sequence[Value]:
    return op.control_operands if isinstance(op, control.RegionOp) else ()


def makers_of(body: Region) -> dict[Value, Op]:
    return DefUse(body).makers


def users_of(body: Region) -> dict[Value, list[Op]]:
    return DefUse(body).users


def sources_of(body: Region, *, steered: bool = False) -> dict[Value, list[Value]]:
    return DefUse(body).sources_and_controls if steered else DefUse(body).sources
