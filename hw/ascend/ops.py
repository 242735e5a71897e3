"""The families of op that every Ascend generation has, and what can be asked of them without running anything.

`sync_ops` has the families that synchronise. Each generation's `isa` declares the ops themselves.
"""

from collections.abc import Callable, Mapping
from typing import ClassVar

from tiletick.sim.io.source import InputError
from tiletick.sim.ir import unbound
from tiletick.sim.ir.fields import REQUIRED, Attribute, Mode, Operand, VariadicOperand
from tiletick.sim.ir.program import MachineOp, Op, Region
from tiletick.sim.machine.hardware import Hardware


class AscendOp(MachineOp):
    """Operands and attributes have the names and the order of HIVM's definitions."""

    open_attributes = True  # the compiler's passes leave notes for each other
    runs_on: ClassVar[str] = "S"
    """Its pipe, unless `pipe_for` says otherwise."""
    ordered_by_flags: ClassVar[bool] = False
    """Flags between the pipes of its touches are enough to order it with other ops."""
    in_place: ClassVar[bool] = False
    """It works lane by lane, so its result may take over the bytes of a source."""

    hidden = Attribute(False)
    """Our own lowering inserted it, so the kernel's author cannot remove it."""
    fence = Attribute(False)
    """Whatever it touches, it must run alone."""
    storage_aligned = Attribute(False)
    """The compiler's alignment passes have run on its function."""
    final = Attribute(False)
    """Its function is past every pass of the compiler."""
    release = Attribute[int | None](None)
    """The major release of the compiler whose library of templates it is linked with."""

    def pipe_for(self, role: str, hardware: Hardware) -> str:
        """The pipe that touches the operands of a role."""
        return self.runs_on

    @property
    def is_fence(self) -> bool:
        """Whether it must run alone: it orders this block against others, or uses more than its touches say."""
        return self.fence or (not self.ordered_by_flags and any(value.space for value in self.operands))


class Transfer(AscendOp):
    """Moves data from one buffer to another, on the pipe that the target's routes give."""

    ordered_by_flags = True

    src = Operand(Mode.READ, data=True)
    dst = Operand(Mode.WRITE)

    def route(self, hardware: Hardware) -> str:
        source, destination = self.src.space or "a scalar", self.dst.space or "a scalar"
        if (source, destination) not in hardware.routes:
            raise InputError(f"no pipe can `{self.name}` from {source} to {destination}", self.site)
        return hardware.routes[source, destination]

    def pipe_for(self, role: str, hardware: Hardware) -> str:
        return self.route(hardware)


class MatrixProduct(AscendOp):
    """Takes its factors through L0A and L0B, with flags of its own. MTE1 reads them, and M writes the result."""

    def pipe_for(self, role: str, hardware: Hardware) -> str:
        return "M" if self.declared_operands[role].mode is Mode.WRITE else "MTE1"


class UnitFlagOp(AscendOp):
    """It can hand L0C between M and FIX by the unit flag."""

    unit_flag_cond: VariadicOperand
    unit_flag_mode = Attribute[tuple[str, ...]](())
    """The first whose operand in `unit_flag_cond` holds is used."""
    unit_flag_group_id = Attribute[int | None](None)


class Alloc(AscendOp, name="alloc"):
    """An on-chip buffer that has no address yet. The lowering's memory planner replaces it."""

    slots = Attribute[int | None](None)
    """How many copies of it a loop should take turns with, if the author has said."""


def bind(body: Region, instruction_set: Mapping[str, type[MachineOp]], refusal: Callable[[Op], str]) -> None:
    """Gives each op that a frontend has asked for by name its declaration, and refuses one that does not fit it."""
    ops = [op for op in body.walk() if isinstance(op, unbound.UnboundOp)]
    for op in ops:
        if op.name in instruction_set:
            _require_fit(op, instruction_set[op.name])
    if ops:
        unbound.bind(body, instruction_set, refusal)
    for op in ops:
        for problem in op.problems():
            raise InputError(f"`{op.name}` is malformed: {problem}", op.site)


def _require_fit(op: Op, kind: type[MachineOp]) -> None:
    for role in op.roles:
        if role not in kind.declared_operands:
            raise InputError(f"`{op.name}` has no operand `{role}`", op.site)
    for role, declared in kind.declared_operands.items():
        count = len(op.positions(role)) if op.roles else 0
        if count < declared.least:
            wanted = "a value" if declared.mode is None else "a buffer"
            raise InputError(f"`{op.name}` needs {wanted} as its operand `{role}`", op.site)
        if count > declared.most:
            raise InputError(f"`{op.name}` takes one operand as `{role}`, not {count}", op.site)
    for key, attribute in kind.declared_attributes.items():
        if attribute.default is REQUIRED and key not in op.attributes:
            raise InputError(f"`{op.name}` needs the attribute `{key}`", op.site)
