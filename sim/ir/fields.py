"""The parts that an op's declaration is made of: its operands and its attributes.

Each is a descriptor. On the class it is the declaration, and on an op it gives that op's value.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, Generic, Protocol, Self, TypeVar, overload

from tiletick.sim.ir.values import Value

T = TypeVar("T")


class Mode(IntEnum):
    """What an op does to the memory behind an operand."""

    READ = 0
    WRITE = 1
    ATOMIC = 2
    """Reads and writes, and conflicts with everything but another atomic."""
    SCRATCH = 3
    """A write that nothing is meant to read: a temporary, or padding. It may pass its allocation's end."""


class _Owner(Protocol):
    """What the descriptors need of an op."""

    operands: Sequence[Value]
    attributes: Mapping[str, Any]

    def positions(self, role: str) -> Sequence[int]: ...

    def set_group(self, role: str, values: Sequence[Value]) -> None: ...


class OperandGroup:
    """Operands that play one role."""

    least, most = 0, 1 << 62

    def __init__(self, mode: Mode | None = None, *, data: bool = False, role: str = "") -> None:
        """`mode` says what the op does to a buffer that is passed here.

        `data` says that a number passed here is computed on or stored. Any other says where, how much or whether.
        The role is named after the field, unless `role` is given.
        """
        self.mode = mode
        self.data = data
        self.role = role

    def __set_name__(self, owner: type, name: str) -> None:
        self.role = self.role or name


class Operand(OperandGroup):
    """Exactly one."""

    least = most = 1

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: _Owner, owner: type) -> Value: ...
    def __get__(self, op: _Owner | None, owner: type) -> Self | Value:
        return self if op is None else op.operands[op.positions(self.role)[0]]

    def __set__(self, op: _Owner, value: Value) -> None:
        op.set_group(self.role, [value])

    def among(self, op: _Owner, items: Sequence[T]) -> T:
        """Picks this operand's entry from a list that has one for each of the op's operands."""
        return items[op.positions(self.role)[0]]


class OptionalOperand(OperandGroup):
    """One, or None."""

    most = 1

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: _Owner, owner: type) -> Value | None: ...
    def __get__(self, op: _Owner | None, owner: type) -> Self | Value | None:
        return self if op is None else self.among(op, op.operands)

    def __set__(self, op: _Owner, value: Value | None) -> None:
        op.set_group(self.role, [] if value is None else [value])

    def among(self, op: _Owner, items: Sequence[T]) -> T | None:
        positions = op.positions(self.role)
        return items[positions[0]] if positions else None


class VariadicOperand(OperandGroup):
    """Any number."""

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: _Owner, owner: type) -> list[Value]: ...
    def __get__(self, op: _Owner | None, owner: type) -> Self | list[Value]:
        return self if op is None else self.among(op, op.operands)

    def __set__(self, op: _Owner, values: Sequence[Value]) -> None:
        op.set_group(self.role, values)

    def among(self, op: _Owner, items: Sequence[T]) -> list[T]:
        return [items[position] for position in op.positions(self.role)]


REQUIRED: Any = object()


class Attribute(Generic[T]):
    """Something that is known when the program is built. Without a default, every op must give it."""

    def __init__(self, default: T = REQUIRED, *, key: str = "") -> None:
        """It is stored under the field's name, unless `key` is given."""
        self.default = default
        self.key = key

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = self.key or name

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: _Owner, owner: type) -> T: ...
    def __get__(self, op: _Owner | None, owner: type) -> Self | T:
        if op is None:
            return self
        value: T = op.attributes.get(self.key, self.default)
        if value is REQUIRED:
            raise LookupError(f"it lacks the attribute `{self.key}`")
        return value

    def __set__(self, op: _Owner, value: T) -> None:
        op.attributes = {**op.attributes, self.key: value}  # copies of an op share their attributes
