"""Custom form of the operations without regions: an interpreter for the forms in `definitions.py`."""

from __future__ import annotations

from tiletick.frontends.mlir.syntax.affine import parse_affine_results, parse_subscripts
from tiletick.frontends.mlir.syntax.definitions import CLAUSE_NAMES, Definition
from tiletick.frontends.mlir.syntax.tree import FunctionType, Operation, ShapedType, Type, Value
from tiletick.frontends.mlir.syntax.values import ValueParser

# Bare words that begin the next operation, or this one's location.
_NOT_CLAUSES = ("return", "call", "module", "loc", "unrealized_conversion_cast")
_UNIT_CLAUSES = ("a_transpose", "b_transpose")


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
            _add(operation, word.strip("$*"), values)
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
            _mixed_list(parser, operation, word[1:])
        elif first == "^":
            _add(operation, word[1:], parser.successor(operation))
        elif word == "clauses":
            results += _clauses(parser, operation, definition)
        elif ":" in word:
            _special_attribute(parser, operation, *word.split(":"))
        else:
            results += _types(parser, word, results)
    return results


def _add(operation: Operation, group: str, values: list[Value]) -> None:
    if values:
        operation.operands.setdefault(group, []).extend(values)


def _mixed_list(parser: ValueParser, operation: Operation, group: str) -> None:
    values, operation.attributes[f"static_{group}"] = parser.mixed_list()
    _add(operation, group, values)


def _special_attribute(parser: ValueParser, operation: Operation, kind: str, name: str) -> None:
    if kind == "number":
        operation.attributes[name] = parser.integer()
    elif kind == "map":
        operation.attributes[name] = parse_affine_results(parser)
    elif kind == "subscripts":
        operation.attributes["map"], values = parse_subscripts(parser, parser.operand)
        _add(operation, name, values)
    elif parser.token[:1] == "%":
        _add(operation, f"dynamic_{name}", [parser.operand()])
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
        elif keyword.isidentifier() and keyword not in _NOT_CLAUSES:
            parser.take()
            _clause(parser, operation, keyword)
        else:
            return results


def _clause(parser: ValueParser, operation: Operation, keyword: str) -> None:
    name = CLAUSE_NAMES.get(keyword, keyword)
    operation.inherent += (name,)
    if keyword in _UNIT_CLAUSES:
        operation.attributes[name] = True
    elif keyword in ("low", "high"):
        _mixed_list(parser, operation, name)
    elif parser.token in ("(", "["):
        closing = ")" if parser.take() == "(" else "]"
        if parser.token[:1] == "%" or parser.token == closing:
            _add(operation, name, parser.typed_operands())
        else:
            operation.attributes[name] = parser.attribute()
            if keyword == "unit_flag" and parser.accept(","):
                _add(operation, "unit_flag_cond", parser.operands())
        parser.expect(closing)
    elif not (parser.accept("=") or parser.accept(":") or keyword == "pad_value"):
        raise parser.error(f"{operation.name} has no clause {keyword[:40]!r}", parser.index - 1)
    elif parser.token[:1] == "%":
        values = [parser.operand()]
        if parser.accept(":"):
            parser.check_types(values, [parser.type()])
        _add(operation, name, values)
    else:
        operation.attributes[name] = parser.attribute()
