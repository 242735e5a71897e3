"""The affine dialect, expanded to index arithmetic and plain loops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tiletick.frontends.hivm.translation.instructions import load_element, store_element
from tiletick.frontends.mlir.syntax.tree import AffineMap, Operation
from tiletick.frontends.mlir.translation.control import counted_loop, with_regions
from tiletick.frontends.mlir.translation.translator import Builder, Rule
from tiletick.sim.dtypes import I1
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.values import Value

_OPERATORS = {"+": "addi", "-": "subi", "*": "muli", "floordiv": "floordivsi", "ceildiv": "ceildivsi", "mod": "mod"}


def _expand(builder: Builder, affine_map: object, inputs: Sequence[Value]) -> list[Value]:
    """A value for each result of the map."""
    if not isinstance(affine_map, AffineMap):
        raise InputError("an affine map is needed here")
    if affine_map.inputs != len(inputs):
        raise InputError(f"the map takes {affine_map.inputs} operands, but {len(inputs)} are given")
    stack: list[Value] = []
    for expression in affine_map.results:
        for term in expression:
            if isinstance(term, str):
                stack[-2:] = [builder.compute(_OPERATORS[term], *stack[-2:])]
            else:
                stack.append(builder.constant(term) if isinstance(term, int) else inputs[term[1]])
    return stack


def _results(builder: Builder, operation: Operation, operands: str = "operands", map: str = "map") -> list[Value]:
    return _expand(builder, operation.attributes.get(map), builder.group(operation, operands))


def _extreme(builder: Builder, name: str, values: Sequence[Value]) -> Value:
    return reduce(lambda a, b: builder.compute(name, a, b), values)


def _for(builder: Builder, operation: Operation) -> list[Value]:
    lower, upper = (
        _extreme(builder, name, _results(builder, operation, f"{side}Operands", f"{side}Map"))
        for name, side in (("maxsi", "lowerBound"), ("minsi", "upperBound"))
    )
    step = builder.constant(int(operation.attributes["step"]))
    return counted_loop(builder, operation, [lower, upper, step], builder.group(operation, "inits"))


def _if(builder: Builder, operation: Operation) -> list[Value]:
    constraints, equalities = operation.attributes["condition"]
    inside = builder.constant(1, I1)
    for value, equal in zip(_expand(builder, constraints, builder.group(operation, "operands")), equalities):
        holds = builder.compute("cmpi", value, builder.constant(0), result=I1, predicate="eq" if equal else "sge")
        inside = builder.compute("andi", inside, holds, result=I1)
    return with_regions(builder, operation, "if", [inside])


RULES: dict[str, Rule] = {
    "affine.apply": _results,
    "affine.min": lambda builder, op: [_extreme(builder, "minsi", _results(builder, op))],
    "affine.max": lambda builder, op: [_extreme(builder, "maxsi", _results(builder, op))],
    "affine.load": lambda builder, op: load_element(builder, op, _results(builder, op, "indices")),
    "affine.store": lambda builder, op: store_element(builder, op, _results(builder, op, "indices")),
    "affine.for": _for,
    "affine.if": _if,
}
