"""How operations are written, as tables that follow their ODS definitions.

`operands` lists an operation's groups in ODS order: `name` takes one value, `name?` at most one, `name*` any number.

`form` spells its custom syntax, in words that `custom.py` interprets:

    $x  one operand         $x*  a list of them     @x  `[4, %n]`: operands x and attribute static_x
    =x  an attribute        attrs  a dictionary     ^x  a successor, with its operands as group x
    type, types  skipped    result, results         { a ... }  present only if the token `a` is
    clauses  `ins(...) outs(...) -> types`, dictionaries and the dialect's own keywords, in any order
    kind:x  an attribute with a syntax of its own; `either:x` is operand dynamic_x or attribute static_x
    flags, literal, index, again, last, boolean, element, signature  the other ways in which types are given

Any other word stands for itself. What no form can spell, such as regions, needs a `reader`.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tiletick.frontends.mlir.syntax.attributes import AttributeSyntax
from tiletick.frontends.mlir.syntax.tree import Operation, Type
from tiletick.frontends.mlir.syntax.values import ValueParser

Reader = Callable[[ValueParser, Operation], list[Type]]
"""Reads what follows an operation's name in custom form, and returns the result types."""


class Definition(NamedTuple):
    operands: tuple[str, ...]
    form: tuple[str, ...]
    ins: tuple[str, ...]
    """The groups that `ins(...)` fills."""
    outs: tuple[str, ...]
    kinds: Mapping[str, str] = {}
    """Either "scalar" or "memref", for the groups that take only that. Custom form often omits their types."""
    reader: Reader | None = None
    clause: Callable[[ValueParser, Operation, str], None] | None = None
    """Reads what follows one of the dialect's own keywords among the `clauses`."""
    normalise: Callable[[Operation], None] | None = None
    """Removes what differs between the spellings of one operation. It may raise InputError."""

    @classmethod
    def of(cls, operands: str = "", form: str = "", ins: str = "", outs: str = "", **rest: Any) -> "Definition":
        """From words with spaces between them."""
        groups = {group.rstrip("?*"): group for group in operands.split()}
        read, written = (tuple(groups[role] for role in roles.split()) for roles in (ins, outs))
        return cls(tuple(groups.values()), tuple(form.split()), read, written, **rest)

    @property
    def roles(self) -> list[str]:
        return [group.rstrip("?*") for group in self.operands]


class Grammar(NamedTuple):
    """All that one frontend can read."""

    definitions: Mapping[str, Definition]
    open_dialects: Mapping[str, Definition] = {}
    """For a prefix of names, how to read the `ins(...) outs(...)` operations that `definitions` lacks."""
    added_groups: tuple[str, ...] = ()
    """Operand groups that a dialect's earlier releases lack, so that their generic form has no count for them."""
    attributes: AttributeSyntax = AttributeSyntax()

    def open_definition(self, name: str) -> Definition | None:
        for prefix, definition in self.open_dialects.items():
            if name.startswith(prefix):
                return definition
        return None
