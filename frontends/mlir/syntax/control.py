"""Custom form of the operations that hold regions or declare symbols. Each reader returns the result types."""

from __future__ import annotations

from typing import Any

from tiletick.frontends.mlir.syntax.attributes import is_string, unquote
from tiletick.frontends.mlir.syntax.custom import function_type
from tiletick.frontends.mlir.syntax.tree import AffineMap, FunctionType, Operation, Region, Type, Value
from tiletick.frontends.mlir.syntax.values import ValueParser


def _keyword_attributes(parser: ValueParser, operation: Operation) -> None:
    if parser.accept("attributes"):
        operation.attributes.update(parser.dictionary())


def _arrow_types(parser: ValueParser) -> list[Type]:
    return parser.result_types() if parser.accept("->") else []


def _assignments(parser: ValueParser) -> tuple[list[str], list[Value]]:
    """`(%argument = %initial, ...)`"""

    def assignment() -> tuple[str, Value]:
        name = parser.value_name()
        parser.expect("=")
        return name, parser.operand()

    pairs = parser.delimited("(", assignment, ")")
    return [name for name, _ in pairs], [value for _, value in pairs]


def _body(parser: ValueParser, operation: Operation, arguments: list[Value] | None = None) -> None:
    operation.regions.append(parser.region(arguments))
    parser.optional_attributes(operation)


def module(parser: ValueParser, operation: Operation) -> list[Type]:
    if parser.token[:1] == "@":
        operation.attributes["sym_name"] = parser.symbol()
    _keyword_attributes(parser, operation)
    operation.regions.append(parser.region(isolated=True))
    return []


def function(parser: ValueParser, operation: Operation) -> list[Type]:
    def parameter() -> tuple[Value, dict[str, Any]]:
        name = ""
        if parser.token[:1] == "%":
            name = parser.value_name()
            parser.expect(":")
        value = Value(name, parser.type())
        attributes = parser.dictionary() if parser.token == "{" else {}
        parser.optional_location()
        return value, attributes

    if parser.token in ("private", "public", "nested"):
        operation.attributes["sym_visibility"] = parser.take()
    operation.attributes["sym_name"] = parser.symbol()
    parameters = parser.delimited("(", parameter, ")")
    results: list[tuple[Value, dict[str, Any]]] = []
    if parser.accept("->"):
        results = parser.delimited("(", parameter, ")") if parser.token == "(" else [(Value("", parser.type()), {})]
    for key, declared in (("arg_attrs", parameters), ("res_attrs", results)):
        if any(attributes for _, attributes in declared):
            operation.attributes[key] = tuple(attributes for _, attributes in declared)
    operation.attributes["function_type"] = FunctionType(
        tuple(value.type for value, _ in parameters), tuple(value.type for value, _ in results)
    )
    _keyword_attributes(parser, operation)
    if parser.token == "{":
        operation.regions.append(parser.region([value for value, _ in parameters], isolated=True))
    else:
        operation.regions.append(Region([], parser.offset(), parser.offset()))
    return []


def memref_global(parser: ValueParser, operation: Operation) -> list[Type]:
    attributes = operation.attributes
    if is_string(parser.token):
        attributes["sym_visibility"] = unquote(parser.take())
    if parser.accept("constant"):
        attributes["constant"] = True
    attributes["sym_name"] = parser.symbol()
    parser.expect(":")
    attributes["type"] = parser.type()
    if parser.accept("="):
        attributes["initial_value"] = parser.accept("uninitialized") or parser.attribute()
    parser.optional_attributes(operation)
    return []


def scf_for(parser: ValueParser, operation: Operation) -> list[Type]:
    counter = parser.value_name()
    bounds = []
    for keyword in ("=", "to", "step"):
        parser.expect(keyword)
        bounds.append(parser.operand())
    names, initial = _assignments(parser) if parser.accept("iter_args") else ([], [])
    types = _arrow_types(parser)
    parser.check_types(initial, types)
    counter_type = parser.type() if parser.accept(":") else "index"
    parser.check_types(bounds, [counter_type] * 3)
    parser.distribute(operation, ("lowerBound", "upperBound", "step", "initArgs*"), bounds + initial)
    _body(parser, operation, [Value(counter, counter_type), *map(Value, names, types)])
    return types


def _map_operands(parser: ValueParser) -> list[Value]:
    dimensions = parser.delimited("(", parser.operand, ")")
    return dimensions + parser.delimited("[", parser.operand, "]") if parser.token == "[" else dimensions


def affine_for(parser: ValueParser, operation: Operation) -> list[Type]:
    counter = parser.value_name()
    for keyword, extreme, side in (("=", "max", "lowerBound"), ("to", "min", "upperBound")):
        parser.expect(keyword)
        parser.accept(extreme)
        if parser.token[:1] == "%":
            bound, values = AffineMap(1, ((("input", 0),),)), [parser.operand()]
        elif parser.token[:1] == "#" or parser.token == "affine_map":
            bound, values = parser.attribute(), _map_operands(parser)
        else:
            bound, values = AffineMap(0, ((parser.integer(),),)), []
        operation.attributes[f"{side}Map"] = bound
        parser.distribute(operation, (f"{side}Operands*",), values)
    operation.attributes["step"] = parser.integer() if parser.accept("step") else 1
    names, initial = _assignments(parser) if parser.accept("iter_args") else ([], [])
    types = _arrow_types(parser)
    parser.check_types(initial, types)
    parser.distribute(operation, ("inits*",), initial)
    _body(parser, operation, [Value(counter, "index"), *map(Value, names, types)])
    return types


def scf_if(parser: ValueParser, operation: Operation) -> list[Type]:
    operation.operands["condition"] = [parser.operand()]
    return _arms(parser, operation)


def affine_if(parser: ValueParser, operation: Operation) -> list[Type]:
    operation.attributes["condition"] = parser.attribute()
    parser.distribute(operation, ("operands*",), _map_operands(parser))
    return _arms(parser, operation)


def _arms(parser: ValueParser, operation: Operation) -> list[Type]:
    types = _arrow_types(parser)
    then = parser.region()
    operation.regions += [then, parser.region() if parser.accept("else") else Region([], then.end, then.end)]
    parser.optional_attributes(operation)
    return types


def scf_while(parser: ValueParser, operation: Operation) -> list[Type]:
    names, initial = _assignments(parser) if parser.token == "(" else ([], [])
    parser.expect(":")
    type = function_type(parser)
    parser.check_types(initial, type.inputs)
    parser.distribute(operation, ("inits*",), initial)
    operation.regions.append(parser.region(list(map(Value, names, type.inputs))))
    parser.expect("do")
    operation.regions.append(parser.region())
    _keyword_attributes(parser, operation)
    return list(type.results)


def index_switch(parser: ValueParser, operation: Operation) -> list[Type]:
    operation.operands["arg"] = [parser.operand()]
    parser.optional_attributes(operation)
    types = parser.types() if parser.accept("->") else []
    cases = []
    while parser.accept("case"):
        cases.append(parser.integer())
        operation.regions.append(parser.region())
    parser.expect("default")
    operation.regions.insert(0, parser.region())
    operation.attributes["cases"] = tuple(cases)
    return types


def _counters(parser: ValueParser) -> list[Value]:
    return [Value(name, "index") for name in parser.delimited("(", parser.value_name, ")")]


def forall(parser: ValueParser, operation: Operation) -> list[Type]:
    counters = _counters(parser)
    operation.attributes.update(staticLowerBound=(0,) * len(counters), staticStep=(1,) * len(counters))
    bounds = {"in": "UpperBound"} if parser.token == "in" else {"=": "LowerBound", "to": "UpperBound", "step": "Step"}
    for keyword, name in bounds.items():
        parser.expect(keyword)
        values, operation.attributes[f"static{name}"] = parser.mixed_list("(", ")")
        parser.distribute(operation, (f"dynamic{name}*",), values)
    names, outputs = _assignments(parser) if parser.accept("shared_outs") else ([], [])
    types = _arrow_types(parser)
    parser.distribute(operation, ("outputs*",), outputs)
    _body(parser, operation, [*counters, *map(Value, names, types)])
    return types


def parallel(parser: ValueParser, operation: Operation) -> list[Type]:
    counters = _counters(parser)
    for keyword, name in (("=", "lowerBound"), ("to", "upperBound"), ("step", "step"), ("init", "initVals")):
        if keyword != "init" or parser.token == "init":
            parser.expect(keyword)
            parser.distribute(operation, (f"{name}*",), parser.delimited("(", parser.operand, ")"))
    types = _arrow_types(parser)
    _body(parser, operation, counters)
    return types


def reduce(parser: ValueParser, operation: Operation) -> list[Type]:
    if parser.accept("("):
        parser.distribute(operation, ("operands*",), parser.typed_operands())
        parser.expect(")")
        operation.regions.append(parser.region())
        while parser.accept(","):
            operation.regions.append(parser.region())
    parser.optional_attributes(operation)
    return []


def plain_region(parser: ValueParser, operation: Operation) -> list[Type]:
    types = list(function_type(parser).results) if parser.accept(":") else _arrow_types(parser)
    _body(parser, operation)
    return types


def switch(parser: ValueParser, operation: Operation) -> list[Type]:
    def case() -> tuple[int | None, list[Value]]:
        value = None if parser.accept("default") else parser.integer()
        parser.expect(":")
        return value, parser.successor(operation)

    operation.operands["flag"] = [parser.operand()]
    parser.expect(":")
    parser.type()
    parser.expect(",")
    if parser.peek() != "default":
        raise parser.expected("'[default: ...'")
    (_, default), *cases = parser.delimited("[", case, "]")
    parser.distribute(operation, ("defaultOperands*",), default)
    parser.distribute(operation, ("caseOperands*",), [value for _, values in cases for value in values])
    operation.attributes["case_values"] = tuple(value for value, _ in cases)
    operation.attributes["case_operand_segments"] = tuple(len(values) for _, values in cases)
    parser.optional_attributes(operation)
    return []
