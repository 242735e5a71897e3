"""SSA names: their scopes, their uses, and their division into operand groups."""

from __future__ import annotations

from collections.abc import Sequence

from tiletick.frontends.mlir.syntax.attributes import AttributeParser, AttributeSyntax
from tiletick.frontends.mlir.syntax.tokens import Document
from tiletick.frontends.mlir.syntax.tree import DYNAMIC, Operation, Region, Type, Value

UNKNOWN_TYPE = "?"  # of an opaque operation's results, and of a value used ahead of its definition


class ValueParser(AttributeParser):
    def __init__(self, document: Document, start: int, end: int, syntax: AttributeSyntax) -> None:
        super().__init__(document, start, end, syntax)
        self.visible: dict[str, Value] = {}
        # Blocks may come in any order, so a use can precede its definition: name -> (stand-in, token of first use).
        self.awaited: dict[str, tuple[Value, int]] = {}

    def region(self, arguments: list[Value] | None = None, isolated: bool = False) -> Region:
        """`{ ... }`. In custom form the operation has already declared the entry block's `arguments`."""
        raise NotImplementedError

    def value_name(self) -> str:
        if self.token[:1] != "%" or len(self.token) < 2:
            raise self.expected("a value such as %0")
        return self.take()

    def operand(self) -> Value:
        value = self.visible.get(self.token)
        if value is not None:
            self.take()
            return value
        name = self.value_name().removesuffix("#0")
        if name in self.visible:
            return self.visible[name]
        return self.awaited.setdefault(name, (Value(name, UNKNOWN_TYPE), self.index - 1))[0]

    def operands(self) -> list[Value]:
        """Any number of values, with commas between."""
        if self.token[:1] != "%" or self.at_results():
            return []
        values = [self.operand()]
        while self.token == "," and self.peek()[:1] == "%":
            self.take()
            values.append(self.operand())
        return values

    def at_results(self) -> bool:
        """Whether the next operation's `%a, %b:2 =` begins here."""
        tokens, index = self.tokens, self.index
        while tokens[index][:1] == "%":
            index += 3 if tokens[index + 1] == ":" and tokens[index + 2].isdigit() else 1
            if tokens[index] != ",":
                return tokens[index] == "="
            index += 1
        return False

    def check_types(self, values: Sequence[Value], types: Sequence[Type]) -> None:
        if len(values) != len(types):
            raise self.error(f"{len(values)} operands, but {len(types)} types", self.index - 1)
        for value, type in zip(values, types):
            if value.type is not type and value.type not in (type, UNKNOWN_TYPE):
                detail = " with another layout or address space" if str(value.type) == str(type) else ""
                raise self.error(f"{value.name} is used as {type}, but defined as {value.type}{detail}", self.index - 1)

    def typed_operands(self) -> list[Value]:
        """`%a, %b : t, u` or `%a : t, %b : u`. The types may be missing."""
        values: list[Value] = []
        while self.token[:1] == "%":
            run = self.operands() or [self.operand()]
            values += run
            if not self.accept(":"):
                break
            types = [self._operand_type()]
            while self.accept(",") and self.token[:1] != "%":
                types.append(self._operand_type())
            self.check_types(run, types)
        return values

    def _operand_type(self) -> Type:
        type = self.type()
        if self.token == "{":
            self.dictionary()  # a custom op's hints for bufferization, such as `inplace_outs`
        return type

    def mixed_list(self, opening: str = "[", closing: str = "]") -> tuple[list[Value], tuple[int, ...]]:
        """`[4, %n]`: the operands, and the numbers with DYNAMIC in each operand's place."""
        items = self.delimited(opening, lambda: self.operand() if self.token[:1] == "%" else self.integer(), closing)
        values = [item for item in items if isinstance(item, Value)]
        return values, tuple(DYNAMIC if isinstance(item, Value) else item for item in items)

    def mixed_group(self, operation: Operation, group: str) -> None:
        """A mixed list, as the operands `group` and the attribute `static_group`."""
        values, operation.attributes[f"static_{group}"] = self.mixed_list()
        operation.add(group, values)

    def successor(self, operation: Operation) -> list[Value]:
        """`^label(%a : t)`. Returns its operands."""
        if self.token[:1] != "^":
            raise self.expected("a block such as ^bb1")
        operation.successors.append(self.take())
        if not self.accept("("):
            return []
        values = self.typed_operands()
        self.expect(")")
        return values

    def optional_attributes(self, operation: Operation) -> None:
        if self.token == "{":
            operation.attributes.update(self.dictionary())

    def optional_location(self) -> None:
        if self.token == "loc":
            self.location()

    def distribute(
        self, operation: Operation, groups: Sequence[str], values: list[Value], sizes: Sequence[int] | None = None
    ) -> None:
        """Share `values` among `groups`, by `sizes` or else by giving spare ones to the first groups that take them."""
        if sizes is None:
            spare = len(values) - sum(group[-1] not in "?*" for group in groups)
            sizes = []
            for group in groups:
                extra = max(0, spare if group[-1] == "*" else min(spare, 1) if group[-1] == "?" else 0)
                spare -= extra
                sizes.append(extra if group[-1] in "?*" else 1)
        if len(sizes) != len(groups) or sum(sizes) != len(values):
            wanted = ", ".join(groups) or "no operands"
            raise self.document.error(
                operation.start, f"{operation.name} takes {wanted}, which does not fit the {len(values)} given here"
            )
        position = 0
        for group, size in zip(groups, sizes):
            if size:
                operation.operands[group.rstrip("?*")] = values[position : position + size]
                position += size
