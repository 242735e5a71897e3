"""Structured programs in SSA form: ops, in blocks, in regions.

Each kind of op is declared once, as a subclass of `Op`:

    class Gather(TileOp, name="gather"):
        source = Operand()
        indices = Operand()
        axis = Attribute[int]()

Passes ask the declaration: `isinstance(op, Gather)`, `op.indices`, `op.pure`, `op.touches()`. The name is for people.
Every machine has the ops of `control`, `arith`, `views` and `positions`. Its own derive from `MachineOp`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Attribute, Mode, OperandGroup
from tiletick.sim.ir.values import Value

T = TypeVar("T")
OpT = TypeVar("OpT", bound="Op")

Operands: TypeAlias = Sequence[Value] | Mapping[str, Value | Sequence[Value] | None]
"""In declared order, or by role. A role has one operand, a list of them, or None."""


class Touch(NamedTuple):
    """What an op does to one of its buffers."""

    buffer: Value
    mode: Mode
    role: str = ""
    shaped_like: Value | None = None
    """Another operand, whose sizes the op uses instead of the buffer's own."""
    indices: Sequence[Value] | None = None
    """Given if it touches only this element."""
    line: int = 1
    """To other cores, it touches whole lines of so many bytes."""


@dataclass(eq=False, slots=True, repr=False)
class Op:
    site: Site
    operands: Sequence[Value] = ()
    results: Sequence[Value] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    roles: Sequence[str] = ()
    """The role of each operand. It may be left empty if `positions` can tell the roles from the operands' number."""
    regions: Sequence["Region"] = ()
    successors: Sequence["Block"] = ()

    name: ClassVar[str] = ""
    pure: ClassVar[bool] = False
    """Its results depend on its operands alone, and it does nothing else."""
    is_terminator: ClassVar[bool] = False
    open_attributes: ClassVar[bool] = False
    """It may carry attributes that are not declared, such as those of the user's own IR."""
    declared_operands: ClassVar[Mapping[str, OperandGroup]] = {}
    """By role, in order. A subclass's follow those that it inherits."""
    declared_attributes: ClassVar[Mapping[str, Attribute[Any]]] = {}
    _layouts: ClassVar[dict[int, dict[str, range]]] = {}

    source_call = Attribute("", key="from")
    """The call in the user's source that it is part of, such as "cumsum"."""
    core = Attribute[str | None](None)
    """The kind of core that the user wants it, and all inside it, to run on."""

    def __init_subclass__(cls, name: str = "") -> None:
        cls.name = name or cls.name
        fields = {key: each for base in reversed(cls.__mro__) for key, each in vars(base).items()}.values()
        cls.declared_operands = {each.role: each for each in fields if isinstance(each, OperandGroup)}
        cls.declared_attributes = {each.key: each for each in fields if isinstance(each, Attribute)}
        cls._layouts = {}

    def __repr__(self) -> str:
        return f"<{self.name} at {self.site}>"

    @classmethod
    def build(
        cls,
        site: Site,
        operands: Operands = (),
        results: Sequence[Value] = (),
        regions: Sequence["Region"] = (),
        /,
        **attributes: Any,
    ) -> Self:
        op = cls(site, (), results, attributes, (), regions)
        if isinstance(operands, (list, tuple)):
            op.operands = list(operands)
        else:
            op._arrange(dict(operands))  # type: ignore[arg-type]
        return op

    def become(self: "Op", kind: type[OpT]) -> OpT:
        """Turns it into an op of another kind, in place. Its operands and attributes must suit that kind."""
        self.__class__ = kind
        assert isinstance(self, kind)
        return self

    # Operands by role

    def positions(self, role: str) -> Sequence[int]:
        """Where the operands of a role stand among all.

        Without `roles`, the operands that are not required fill the optional ones in order, or are shared equally
        among the variadic ones.
        """
        if self.roles:
            return [position for position, other in enumerate(self.roles) if other == role]
        count = len(self.operands)
        if count not in self._layouts:
            self._layouts[count] = _layout(list(self.declared_operands.values()), count)
        return self._layouts[count].get(role, ())

    def group(self, role: str) -> list[Value]:
        return [self.operands[position] for position in self.positions(role)]

    def groups(self) -> dict[str, list[Value]]:
        """All the operands, by role. Roles without operands are left out."""
        roles = dict.fromkeys(self.roles) or self.declared_operands
        return {role: values for role in roles if (values := self.group(role))}

    def by_role(self, items: Sequence[T]) -> dict[str, T]:
        """Names a list that has an entry for each operand, such as their values in a run. No role may be variadic."""
        return dict(zip(self.roles or self.declared_operands, items))

    def set_group(self, role: str, values: Sequence[Value]) -> None:
        self._arrange({**self.groups(), role: values})

    def _arrange(self, groups: Mapping[str, Value | Sequence[Value] | None]) -> None:
        """Takes new operands, in declared order."""
        operands: list[Value] = []
        roles: list[str] = []
        for role in {**self.declared_operands, **groups}:
            given = groups.get(role)
            values = () if given is None else [given] if isinstance(given, Value) else given
            operands += values
            roles += [role] * len(values)
        self.operands = operands
        needs_roles = sum(each.least != each.most for each in self.declared_operands.values()) > 1
        self.roles = roles if needs_roles or self.roles or isinstance(self, MachineOp) else ()

    # What it does

    def touches(self) -> Sequence[Touch]:
        """The buffers that it reads or writes, in the order of its operands."""
        return [
            Touch(value, declared.mode, role)
            for role, declared in self.declared_operands.items()
            if declared.mode is not None
            for value in self.group(role)
            if value.space
        ]

    def data_operands(self) -> list[Value]:
        """The operands that it computes on or stores. Its others say where, how much or whether."""
        roles = (role for role, declared in self.declared_operands.items() if declared.data)
        return [value for role in roles for value in self.group(role)]

    def problems(self) -> Iterator[str]:
        """What is wrong with it, beyond what the verifier can tell from the declared operands and attributes."""
        return iter(())


def _layout(groups: Sequence[OperandGroup], count: int) -> dict[str, range]:
    spare = count - sum(group.least for group in groups)
    variadic = sum(group.most > 1 for group in groups)
    share = max(spare, 0) // variadic if variadic else 0
    spare -= share * variadic
    layout, start = {}, 0
    for group in groups:
        size = share if group.most > 1 else group.least
        if group.least == 0 and group.most == 1 and spare > 0:
            size, spare = 1, spare - 1
        layout[group.role] = range(start, min(start + size, count))
        start += size
    return layout


class StandardOp(Op):
    """An op that means the same on every machine, and that the executor runs itself."""


class MachineOp(Op):
    """An op of one machine's instruction set."""

    indirect = Attribute(False)
    """It takes addresses from memory by itself, so its accesses depend on values."""
    results_are_known: ClassVar[bool] = False
    """The host supplies its results, so a run without values has them too."""
    has_exact_touches: ClassVar[bool] = False
    """`touches` gives the very bytes of global memory that it moves. If not, a sampled run cannot vouch for them."""

    def known_results(self, block: int, operands: Sequence[int]) -> Sequence[int]:
        """If `results_are_known`: what they are in one block."""
        raise NotImplementedError

    def shown_operands(self) -> Sequence[Value]:
        """Those that it prints or tests for the user. They may be undefined, though they need values."""
        return ()

    @property
    def is_assertion(self) -> bool:
        return False


@dataclass(eq=False, slots=True)
class Block:
    arguments: Sequence[Value] = ()
    ops: list[Op] = field(default_factory=list)

    @property
    def terminator(self) -> Op | None:
        """A block that passes nothing on may leave it out."""
        return self.ops[-1] if self.ops and self.ops[-1].is_terminator else None

    def walk(self) -> Iterator[Op]:
        """Every op inside, outer ones first."""
        for op in self.ops:
            yield op
            for region in op.regions:
                for block in region.blocks:
                    yield from block.walk()


@dataclass(eq=False, slots=True)
class Region:
    blocks: Sequence[Block]

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    def walk(self) -> Iterator[Op]:
        for block in self.blocks:
            yield from block.walk()
