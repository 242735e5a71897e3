"""Types, attributes, locations, and the aliases that stand for them."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from tiletick.frontends.mlir.syntax.affine import as_strides, parse_affine_map, parse_integer_set
from tiletick.frontends.mlir.syntax.tokens import Cursor, Document
from tiletick.frontends.mlir.syntax.tree import AffineMap, Dense, FunctionType, Location, ShapedType, Type
from tiletick.sim.io.source import InputError

_SCALAR_TYPE = re.compile(r"index|none|[su]?i\d{1,3}|bf16|tf32|f(?:16|32|64|80|128)|f[468]E\w+")
_SHAPE = re.compile(r"(\w+) ?<\s*((?:(?:\d{1,19}|\?|\*|\[\d{1,19}\])\s*x\s*)*)", re.ASCII)
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)")
_SHAPED = ("memref<", "tensor<", "vector<", "memref <", "tensor <", "vector <")
_KEYWORDS = {"true": True, "false": False, "unit": True}
MAX_ORIGINS = 8


class AttributeSyntax(NamedTuple):
    """What a dialect says about its attributes."""

    spaces: Mapping[int | str, str | None] = {0: None}
    """Other spellings of address spaces, such as their numbers, each with its name. None is the default space."""
    known_by_name: Collection[str] = ()
    """Attributes, such as `#gpu.block`, that read as their own name and not as their parameter."""


def unquote(token: str) -> str:
    if "\\" not in token:
        return token[1:-1]

    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 16)]) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)

    return _ESCAPE.sub(unescape, token[1:-1].encode(errors="replace")).decode(errors="replace")


def is_string(token: str) -> bool:
    return len(token) > 1 and token[0] == '"'


def _float_from_bits(bits: int, type: Type) -> float | None:
    if type == "bf16":
        bits, type = bits << 16, "f32"
    code = {"f16": "<e", "f32": "<f", "f64": "<d"}.get(str(type))
    if code is None or not 0 <= bits < 256 ** struct.calcsize(code):
        return None
    return float(struct.unpack(code, bits.to_bytes(struct.calcsize(code), "little"))[0])


class AttributeParser(Cursor):
    def __init__(
        self, document: Document, start: int, end: int, syntax: AttributeSyntax, outer: AttributeParser | None = None
    ) -> None:
        super().__init__(document, start, end)
        self._syntax = syntax
        self.root: AttributeParser = outer.root if outer else self
        self.depth = outer.depth + 1 if outer else 0
        self.literal_type: Type = ""  # the type written after the last literal
        self._types: dict[str, Type] = {}
        self._aliases: dict[str, Any] = {}
        # Location aliases follow the module that uses them, so all aliases are found first and read on demand.
        tokens = self.tokens
        self._definitions = {
            tokens[index - 1]: index + 1
            for index, token in enumerate(tokens)
            if token == "=" and tokens[index - 1].startswith(("#", "!"))
        }

    def _alias(self, read: Callable[[AttributeParser], Any]) -> Any:
        name, root = self.token, self.root
        if name not in root._aliases:
            if name not in root._definitions:
                raise self.error(f"the alias {name} is not defined")
            here, depth = root.index, root.depth
            root.seek(root._definitions[name])
            try:
                root.descend()
                root._aliases[name] = read(root)
            finally:
                root.seek(here)
                root.depth = depth
        self.take()
        return root._aliases[name]

    # Types

    def type(self) -> Type:
        token = self.token
        known = self._types.get(token)
        if known is not None:
            self.take()
            return known
        if token.startswith(_SHAPED):
            known = self._shaped_type()
        elif _SCALAR_TYPE.fullmatch(token):
            known = token
        elif token == "(":
            inputs = self.delimited("(", self.type, ")")
            self.expect("->")
            return FunctionType(tuple(inputs), tuple(self.result_types()))
        elif token.startswith("!") and "." not in token:
            known = self._alias(AttributeParser.type)
            if not isinstance(known, Type):
                raise self.error(f"{token} is not a type", self.index - 1)
            return known
        elif token.startswith("!") or token in ("complex", "tuple"):
            self.take()
            return token + (self.skip_angle_brackets() if self.token == "<" else "")
        elif token in ("memref", "tensor", "vector"):
            raise self.error(f"this {token} type has no matching '<' and '>'")
        else:
            raise self.expected("a type")
        self.take()
        self._types[token] = known
        return known

    def types(self) -> list[Type]:
        types = [self.type()]
        while self.accept(","):
            types.append(self.type())
        return types

    def result_types(self) -> list[Type]:
        """What follows `->`: one type, or any number in parentheses."""
        return self.delimited("(", self.type, ")") if self.token == "(" else [self.type()]

    def _shaped_type(self) -> ShapedType:
        head = _SHAPE.match(self.token)
        assert head is not None
        sizes = [size.strip(" \t\r\n[]") for size in head[2].split("x")[:-1]]
        inner = AttributeParser(self.document, self.offset() + head.end(), self.ends[self.index], self._syntax, self)
        shape = tuple(int(size) if size.isdigit() else None for size in sizes)
        type = ShapedType(head[1], shape, str(inner.type()), unsupported="no rank" if "*" in sizes else None)
        while inner.accept(","):
            if inner.accept("strided"):
                type = inner._strided(type)
                continue
            value = inner.attribute()
            if isinstance(value, AffineMap):
                linear = as_strides(value, len(shape))
                if linear:
                    type = type._replace(strides=linear[0], offset=linear[1])
                elif value.results != tuple((("input", axis),) for axis in range(len(shape))):
                    type = type._replace(unsupported="a layout map that is not constant strides")
            else:
                space = value if isinstance(value, int) else str(value)
                type = type._replace(space=self._syntax.spaces.get(space, str(space)))
        inner.expect(">")
        return type

    def _strided(self, type: ShapedType) -> ShapedType:
        def extent() -> int | None:
            return None if self.accept("?") else self.integer()

        self.expect("<")
        strides = self.delimited("[", extent, "]")
        if len(strides) != len(type.shape):
            raise self.error(f"{len(strides)} strides for {len(type.shape)} dimensions", 0)
        offset: int | None = 0
        if self.accept(","):
            self.expect("offset")
            self.expect(":")
            offset = extent()
        self.expect(">")
        return type._replace(strides=tuple(strides), offset=offset)

    # Attributes

    def integer(self) -> int:
        start = self.index
        value = self._number()
        if not isinstance(value, int):
            raise self.error("expected an integer", start)
        return value

    def _number(self) -> int | float:
        sign = -1 if self.accept("-") else 1
        token = self.token
        if not "0" <= token[:1] <= "9":
            raise self.expected("a number")
        if "." in token:
            return sign * float(self.take())
        if len(token) > 40:
            raise self.error("this number is too large")
        self.take()
        return sign * int(token, 16 if token.startswith("0x") else 10)

    def _as_type(self, value: Any, type: Type) -> Any:
        """An integer literal of a floating-point type gives the number's bits."""
        if not (isinstance(type, str) and type.startswith(("f", "bf")) and isinstance(value, int)):
            return value
        number = _float_from_bits(value, type)
        if number is None:
            raise self.error(f"{value:#x} is not a bit pattern of {type}", self.index - 1)
        return number

    def dictionary(self) -> dict[str, Any]:
        return dict(self.delimited("{", self._named_attribute, "}"))

    def _named_attribute(self) -> tuple[str, Any]:
        token = self.token
        if not (is_string(token) or token[:1].isalpha() or token[:1] == "_"):
            raise self.expected("an attribute's name")
        self.take()
        return unquote(token) if is_string(token) else token, self.attribute() if self.accept("=") else True

    def attribute(self) -> Any:
        token = self.token
        first = token[:1]
        if first == "<":
            return self._parameters()
        if "0" <= first <= "9" or token == "-":
            number = self._number()
            self.literal_type = "i64" if isinstance(number, int) else "f64"
            if self.token == ":" and _SCALAR_TYPE.fullmatch(self.peek()):
                self.take()
                self.literal_type = self.type()
            return self._as_type(number, self.literal_type)
        if token in _KEYWORDS:
            self.literal_type = "i1"
            return _KEYWORDS[self.take()]
        if first == "[":
            return tuple(self.delimited("[", self.attribute, "]"))
        if first == "{":
            return self.dictionary()
        if is_string(token):
            return unquote(self.take())
        if first == "@":
            return self.symbol()
        if first == "#":
            if "." not in token and self.peek() != "<":
                return self._alias(AttributeParser.attribute)
            self.take()
            parameters = self._parameters() if self.token == "<" else None
            return token[1:] if parameters is None or token in self._syntax.known_by_name else parameters
        if token == "loc" and self.peek() == "(":
            return self.location()
        if first in ("(", "!") or token.startswith(_SHAPED) or _SCALAR_TYPE.fullmatch(token):
            return self.type()
        if first.isalpha() or first == "_":
            self.take()
            return self._builtin(token) if self.token == "<" else token
        raise self.expected("an attribute")

    def symbol(self) -> str:
        if len(self.token) < 2 or self.token[0] != "@":
            raise self.expected("a symbol such as @name")
        name = self.take()[1:]
        while self.token == ":" == self.peek() and self.tokens[self.index + 2].startswith("@"):
            self.seek(self.index + 2)
            name = self.take()[1:]
        return unquote(name) if is_string(name) else name

    def _builtin(self, keyword: str) -> Any:
        if keyword == "affine_map":
            return parse_affine_map(self)
        if keyword == "array":
            self.expect("<")
            self.type()
            if self.token == ":":
                return tuple(self.delimited(":", self.attribute, ">"))
            self.expect(">")
            return ()
        if keyword == "dense":
            return self._dense()
        if keyword == "affine_set":
            return parse_integer_set(self)
        return keyword + self.skip_angle_brackets()

    def _dense(self) -> Dense:
        self.expect("<")
        elements: list[Any] = []
        raw = None
        while not self.accept(">"):
            if self.token in ("[", "]", "(", ")", ","):
                self.take()
            elif re.fullmatch(r'"0x(?:[0-9a-fA-F]{2})*"', self.token):
                raw = bytes.fromhex(self.take()[3:-1])
            else:
                elements.append(_KEYWORDS[self.take()] if self.token in _KEYWORDS else self._number())
        type = self.literal_type = self.type() if self.accept(":") else ""
        element = type.element if isinstance(type, ShapedType) else type
        return Dense(raw or tuple(self._as_type(value, element) for value in elements), type)

    def _parameters(self) -> Any:
        """A dialect attribute's `<...>`: one parameter stands for itself, several make a tuple."""
        start, depth = self.index, self.depth
        if self.tokens[start + 2] == ">" and self.peek().isidentifier():
            self.seek(start + 3)
            return self.tokens[start + 1]
        try:
            parameters = self.delimited("<", self._parameter, ">")
        except InputError:
            # A dialect may put anything between the brackets.
            self.seek(start)
            self.depth = depth
            return self.skip_angle_brackets()
        return parameters[0] if len(parameters) == 1 else tuple(parameters)

    def _parameter(self) -> Any:
        value = self.attribute()
        return (value, self.attribute()) if self.accept("=") or self.accept(":") else value

    # Locations

    def location(self) -> tuple[Location, ...]:
        """`loc(...)`: the places it names, innermost first."""
        self.expect("loc")
        self.expect("(")
        places = self._places()
        self.expect(")")
        return places

    def _places(self) -> tuple[Location, ...]:
        self.descend()
        places: tuple[Location, ...] = ()
        if self.token.startswith("#"):
            if self.token in self.root._definitions:
                found = self._alias(AttributeParser.attribute)
                places = tuple(p for p in found if isinstance(p, Location)) if isinstance(found, tuple) else ()
            else:
                self.take()  # a dump is often cut at its last brace, before these aliases
        elif self.accept("callsite"):
            self.expect("(")
            places = self._places()
            self.expect("at")
            places += self._places()
            self.expect(")")
        elif self.accept("fused"):
            if self.token == "<":
                self.skip_angle_brackets()
            places = sum(self.delimited("[", self._places, "]")[:MAX_ORIGINS], ())
        elif is_string(self.token):
            name = unquote(self.take())
            if self.accept(":"):
                places = (Location(name, self.integer(), self.integer() if self.accept(":") else 0),)
                if self.accept("to"):
                    while self.token == ":" or self.token.isdigit():
                        self.take()
            elif self.accept("("):
                places = self._places()
                self.expect(")")
        elif not self.accept("unknown"):
            raise self.expected("a location")
        self.depth -= 1
        return places[:MAX_ORIGINS]
