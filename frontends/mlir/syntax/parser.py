"""Operations, blocks and regions; generic form; and the log lines that may stand around a module."""

from __future__ import annotations

import re

from tiletick.frontends.mlir.syntax.attributes import is_string, unquote
from tiletick.frontends.mlir.syntax.custom import function_type, parse_form
from tiletick.frontends.mlir.syntax.grammar import Definition, Grammar
from tiletick.frontends.mlir.syntax.sections import Section
from tiletick.frontends.mlir.syntax.tokens import Document
from tiletick.frontends.mlir.syntax.tree import Block, Operation, Region, ShapedType, Type, Value
from tiletick.frontends.mlir.syntax.values import UNKNOWN_TYPE, ValueParser
from tiletick.sim.io.source import InputError

MAX_RESULTS = 4096

_SHORT_NAMES = {
    "module": "builtin.module",
    "return": "func.return",
    "call": "func.call",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
}
_IGNORED_ATTRIBUTES = ("fastmath", "overflowFlags", "operandSegmentSizes")
_ISOLATED = ("builtin.module", "func.func")
_TOP_LEVEL = ("func.func", "memref.global", '"builtin.module"', '"func.func"', '"memref.global"')
_OPERATION_NAME = re.compile(r"[A-Za-z_]\w*\.[\w.$]+")
_CARET_BELOW = re.compile(r"[^\n]*\n[ \t]*\^\s")


def parse(document: Document, section: Section, grammar: Grammar) -> list[Operation]:
    """The modules and bare functions of one section."""
    return [
        operation
        for start, end in section.spans
        for operation in _Parser(document, start, end, grammar).top_level(only_first=section.is_dump)
    ]


class _Parser(ValueParser):
    def __init__(self, document: Document, start: int, end: int, grammar: Grammar) -> None:
        super().__init__(document, start, end, grammar.attributes)
        self._grammar = grammar

    def top_level(self, only_first: bool) -> list[Operation]:
        operations: list[Operation] = []
        while self.token and not (only_first and operations):
            token = self.token
            is_module = token in ("module", "builtin.module") and self.peek().startswith(("{", "@", "attributes"))
            if _CARET_BELOW.match(self.document.plain, self.offset()) and not token.startswith('"'):
                self._skip_line()  # a diagnostic quoting its source
            elif is_module or token in _TOP_LEVEL:
                operations.append(self._operation())
            elif token[0] in "#!" and self.peek() == "=":
                self.seek(self.index + 2)
                self.attribute()
            elif token == "}" or self.at_results() or self._is_known(_SHORT_NAMES.get(token, token.strip('"'))):
                if token == "module":
                    self._skip_line()
                    continue
                # Passing over this as a log line would drop a part of the program.
                raise self.error(f"{token[:40]!r} is outside any function: is a brace or a func.func line missing?")
            elif token == "{" and self.peek() == "-":
                break  # `{-# dialect_resources ... #-}` ends a file
            else:
                self._skip_line()
        return operations

    def _is_known(self, name: str) -> bool:
        return name in self._grammar.definitions or self._grammar.open_definition(name) is not None

    def _skip_line(self) -> None:
        end = self.document.plain.find("\n", self.offset())
        self.take()
        while self.token and (end < 0 or self.offset() < end):
            self.take()

    def region(self, arguments: list[Value] | None = None, isolated: bool = False) -> Region:
        start = self.offset()
        self.expect("{")
        self.descend()
        outer, outer_awaited = self.visible, self.awaited
        if isolated:
            self.visible, self.awaited = {}, {}
        outer_names = len(self.visible)
        blocks = []
        labels: set[str] = set()
        if arguments or self.token[:1] != "^":
            blocks.append(Block("", [self._define(value) for value in arguments or ()]))
        while self.token != "}":
            if self.token[:1] == "^":
                blocks.append(self._block_header(labels))
            elif self.token:
                blocks[-1].operations.append(self._operation())
            else:
                raise self.document.error(start, "this '{' is never closed: the text is cut short")
        self.take()
        while len(self.visible) > outer_names:
            self.visible.popitem()
        if isolated:
            for name, (_, use) in self.awaited.items():
                raise self.error(f"{name} is not defined here", use)
        self.visible, self.awaited = outer, outer_awaited
        self.depth -= 1
        return Region(blocks, start, self.ends[self.index - 1])

    def _block_header(self, labels: set[str]) -> Block:
        def argument() -> Value:
            name = self.value_name()
            self.expect(":")
            value = self._define(Value(name, self.type()))
            self.optional_location()
            return value

        if self.token in labels:
            raise self.error(f"the block {self.token} is defined twice")
        label = self.take()
        labels.add(label)
        arguments = self.delimited("(", argument, ")") if self.token == "(" else []
        self.expect(":")
        return Block(label, arguments)

    def _define(self, value: Value) -> Value:
        if value.name in self.visible:
            offset = value.owner.start if value.owner else self.offset()
            raise self.document.error(offset, f"{value.name} is defined twice")
        if value.name in self.awaited:
            used, _ = self.awaited.pop(value.name)
            used.type, used.owner = value.type, value.owner
            value = used
        self.visible[value.name] = value
        return value

    def _operation(self) -> Operation:
        start = self.offset()
        names = self._result_names() if self.token[0] == "%" else []
        token = self.token
        generic = is_string(token)
        name = unquote(token) if generic else _SHORT_NAMES.get(token, token)
        definition = self._grammar.definitions.get(name)
        if definition is None and not generic and not _OPERATION_NAME.fullmatch(name):
            raise self.expected("an operation")
        self.take()
        operation = Operation(name, start, *self.document.position(start))
        if definition is None and (generic or self._at_ins_or_outs()):
            definition = self._grammar.open_definition(name)
        if generic:
            types = self._generic(operation, definition)
        elif definition and definition.reader:
            types = definition.reader(self, operation)
        elif definition:
            types = parse_form(self, operation, definition)
        else:
            self._skip_unknown(operation)
            types = [UNKNOWN_TYPE] * len(names)
        if self.token == "loc":
            operation.origin = self.location()
        operation.end = self.ends[self.index - 1]
        if names and len(names) != len(types):
            raise self.document.error(start, f"{name} gives {len(types)} results, but {len(names)} are named")
        if names:
            operation.results = [self._define(Value(name, type, operation)) for name, type in zip(names, types)]
        else:
            operation.results = [Value("", type, operation) for type in types]
        if definition:
            self._check_operands(operation, definition)
            self._normalise(operation, definition)
        return operation

    def _at_ins_or_outs(self) -> bool:
        """Whether one of them comes next, perhaps after a dictionary of attributes or clauses such as `dim(0)`."""
        tokens, index, depth = self.tokens, self.index, 0
        while token := tokens[index]:
            if depth == 0 and token in ("ins", "outs"):
                return True
            if depth == 0 and token not in ("{", "(") and not (token.isidentifier() and tokens[index + 1] == "("):
                return False
            depth += (token in ("{", "(")) - (token in ("}", ")"))
            index += 1
        return False

    def _result_names(self) -> list[str]:
        names = []
        while True:
            name = self.value_name()
            names.append(name)
            if self.accept(":"):
                count = self.integer()
                if not 0 < count <= MAX_RESULTS:
                    raise self.error(f"an operation has from 1 to {MAX_RESULTS} results", self.index - 1)
                names += (f"{name}#{number}" for number in range(1, count))
            if not self.accept(","):
                self.expect("=")
                return names

    def _generic(self, operation: Operation, definition: Definition | None) -> list[Type]:
        values = self.delimited("(", self.operand, ")")
        if self.token == "[":
            self.delimited("[", lambda: self.successor(operation), "]")
        if self.accept("<"):
            operation.attributes.update(self.dictionary())
            operation.inherent = tuple(operation.attributes)
            self.expect(">")
        if self.token == "(":
            self.depth -= 1  # a region counts once in either form
            operation.regions = self.delimited("(", lambda: self.region(isolated=operation.name in _ISOLATED), ")")
            self.depth += 1
        for region in operation.regions:
            if len(region.blocks) == 1 and not (region.blocks[0].label or region.blocks[0].operations):
                region.blocks.clear()
        self.optional_attributes(operation)
        self.expect(":")
        type = function_type(self)
        self.check_types(values, type.inputs)
        sizes = operation.attributes.pop("operandSegmentSizes", None)
        sizes = operation.attributes.pop("operand_segment_sizes", sizes)
        if sizes is not None and not (isinstance(sizes, tuple) and all(isinstance(n, int) and n >= 0 for n in sizes)):
            raise self.document.error(operation.start, "operandSegmentSizes must be an array of counts")
        groups = self._generic_groups(operation, definition, values, sizes) if definition else None
        if groups is None:
            operation.opaque = definition is not None
            groups, sizes = ("operands*",), None
        self.distribute(operation, groups, values, sizes)
        return list(type.results)

    def _generic_groups(
        self, operation: Operation, definition: Definition, values: list[Value], sizes: tuple[int, ...] | None
    ) -> tuple[str, ...] | None:
        """None for an operation of an open dialect whose operands are not of the usual kind."""
        groups = definition.operands
        if sizes is not None and len(sizes) < len(groups):
            groups = tuple(group for group in groups if group not in self._grammar.added_groups)
        if operation.name in self._grammar.definitions:
            return groups
        if sizes is not None:
            return groups if len(sizes) == len(groups) else None
        # It gives no counts, so it has at most one list of operands. We take it to write the last operand.
        return (*definition.ins, definition.outs[0].rstrip("?*")) if values else None

    def _skip_unknown(self, operation: Operation) -> None:
        """Pass over an operation whose syntax we do not know. It is refused, by name, if it is ever needed."""
        operation.opaque = True
        depth = 0
        while self.token:
            token = self.token
            if depth == 0:
                begins = token[0] in '^"' or token in _SHORT_NAMES or _OPERATION_NAME.fullmatch(token)
                if token == "}" or ((begins or self.at_results()) and self.starts_line()):
                    return
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            self.take()

    def _check_operands(self, operation: Operation, definition: Definition) -> None:
        name = operation.name
        for group in definition.operands:
            role = group.rstrip("?*")
            values = operation.operands.get(role, ())
            if group[-1] != "*" and len(values) != 1 and (values or group[-1] != "?"):
                raise self.document.error(operation.start, f"{name} takes one operand as {role}")
            kind = definition.kinds.get(role)
            for value in values if kind else ():
                if value.type != UNKNOWN_TYPE and isinstance(value.type, ShapedType) != (kind == "memref"):
                    cause = f"{name} takes a {kind} as {role}, and {value.name} is {value.type}"
                    raise self.document.error(operation.start, cause)

    def _normalise(self, operation: Operation, definition: Definition) -> None:
        for key in _IGNORED_ATTRIBUTES if operation.attributes else ():
            operation.attributes.pop(key, None)
        if definition.normalise:
            try:
                definition.normalise(operation)
            except InputError as error:
                raise self.document.error(operation.start, error.message) from None
