"""Custom form of the operations without regions: an interpreter for the forms in `grammar.py`."""

from __future__ import annotations

from tiletick.frontends.mlir.syntax.affine import parse_affine_results, parse_subscripts
from tiletick.frontends.mlir.syntax.grammar import Definition
from tiletick.frontends.mlir.syntax.tree import FunctionType, Operation, ShapedType, Type
from tiletick.frontends.mlir.syntax.values import ValueParser

# Bare words that begin the next operation, or this one's location.
_NOT_CLAUSES = ("return", "call", "module", "loc", "unrealized_conversion_cast")


def parse_form(parser: ValueParser, operation: Operation, definition: Definition) -> list[Type]:
    """Read what follows the operation's name, and return its result types."""
    results: list[Type] = []
    words = definition.form
    position = 0
    while position < len(words):
        word = words[position]
        position += 1
        first = word[0]
        if first == "$":
            values = parser.operands() if word[-1] == "*" else [parser.operand()]
            operation.add(word.strip("$*"), values)
        elif word == "attrs":
            parser.optional_attributes(operation)
        elif word == "{":
            if parser.token != words[position]:
                position = words.index("}", position)
        elif word == "}":
            pass
        elif len(word) == 1:
            parser.expect(word)
        elif first == "=":
            operation.attributes[word[1:]] = parser.attribute()
        elif first == "@":
            parser.mixed_group(operation, word[1:])
        elif first == "^":
            operation.add(word[1:], parser.successor(operation))
        elif word == "clauses":
            results += _clauses(parser, operation, definition)
        elif ":" in word:
            _special_attribute(parser, operation, *word.split(":"))
        else:
            results += _types(parser, word, results)
    return results


def _special_attribute(parser: ValueParser, operation: Operation, kind: str, name: str) -> None:
    if kind == "number":
        operation.attributes[name] = parser.integer()
    elif kind == "map":
        operation.attributes[name] = parse_affine_results(parser)
    elif kind == "subscripts":
        operation.attributes["map"], values = parse_subscripts(parser, parser.operand)
        operation.add(name, values)
    elif parser.token[:1] == "%":
        operation.add(f"dynamic_{name}", [parser.operand()])
    else:
        operation.attributes[f"static_{name}"] = parser.attribute()


def _types(parser: ValueParser, word: str, results: list[Type]) -> list[Type]:
    """Read the word, and return the result types that it gives."""
    match word:
        case "result":
            return [parser.type()]
        case "type":
            parser.type()
        case "flags":  # overflow<nsw>, fastmath<fast>, a rounding mode: none changes a defined result
            while parser.token.isidentifier():
                parser.take()
                if parser.token == "<":
                    parser.skip_angle_brackets()
        case "literal":
            return [parser.literal_type]
        case "index":
            return ["index"]
        case "results":
            return parser.types()
        case "types":
            parser.types()
        case "again":
            return results[:]
        case "last":
            return parser.types()[-1:]
        case "boolean":
            compared = parser.type()
            return [compared._replace(element="i1") if isinstance(compared, ShapedType) else "i1"]
        case "element":
            memref = parser.type()
            if not isinstance(memref, ShapedType):
                raise parser.error("expected a memref type", parser.index - 1)
            return [memref.element]
        case "signature":
            return list(function_type(parser).results)
        case _:
            parser.expect(word.lstrip("'"))
    return []


def function_type(parser: ValueParser) -> FunctionType:
    start = parser.index
    type = parser.type()
    if not isinstance(type, FunctionType):
        raise parser.error("expected a function type such as (i32) -> ()", start)
    return type


def _clauses(parser: ValueParser, operation: Operation, definition: Definition) -> list[Type]:
    results: list[Type] = []
    while True:
        keyword = parser.token
        if keyword == "{":
            parser.optional_attributes(operation)
        elif parser.accept("->"):
            results = parser.result_types() if parser.token == "(" else parser.types()
        elif keyword in ("ins", "outs"):
            parser.take()
            parser.expect("(")
            values = parser.typed_operands()
            parser.expect(")")
            parser.distribute(operation, definition.ins if keyword == "ins" else definition.outs, values)
        elif definition.clause and keyword.isidentifier() and keyword not in _NOT_CLAUSES:
            parser.take()
            definition.clause(parser, operation, keyword)
        else:
            return results
