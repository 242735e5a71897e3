"""The affine dialect, expanded to index arithmetic and plain loops."""

from collections.abc import Sequence
from functools import reduce

from tiletick.frontends.mlir.syntax.tree import AffineMap, Operation
from tiletick.frontends.mlir.translation import control, elements
from tiletick.frontends.mlir.translation.translator import Rule, Translator
from tiletick.sim.dtypes import I1, I64
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arith import AddI, AndI, CeilDivSI, FloorDivSI, Mod, MulI, SubI
from tiletick.sim.ir.arithmetic import CmpI
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.values import Value

_OPERATORS = {"+": AddI, "-": SubI, "*": MulI, "floordiv": FloorDivSI, "ceildiv": CeilDivSI, "mod": Mod}


def _expand(translator: Translator, affine_map: object, inputs: Sequence[Value]) -> list[Value]:
    """A value for each result of the map."""
    if not isinstance(affine_map, AffineMap):
        raise InputError("an affine map is needed here")
    if affine_map.inputs != len(inputs):
        raise InputError(f"the map takes {affine_map.inputs} operands, but {len(inputs)} are given")
    stack: list[Value] = []
    for expression in affine_map.results:
        for term in expression:
            if isinstance(term, str):
                stack[-2:] = [translator.emit(_OPERATORS[term], stack[-2:], I64)]
            else:
                stack.append(translator.constant(term) if isinstance(term, int) else inputs[term[1]])
    return stack


def _results(translator: Translator, operation: Operation, role: str = "operands", map: str = "map") -> list[Value]:
    return _expand(translator, operation.attributes.get(map), translator.group(operation, role))


def _least(translator: Translator, values: Sequence[Index]) -> Value:
    return translator.value(reduce(translator.least, values))


def _greatest(translator: Translator, values: Sequence[Index]) -> Value:
    return translator.value(reduce(translator.greatest, values))


def _for(translator: Translator, operation: Operation) -> Sequence[Value]:
    lower = _greatest(translator, _results(translator, operation, "lowerBoundOperands", "lowerBoundMap"))
    upper = _least(translator, _results(translator, operation, "upperBoundOperands", "upperBoundMap"))
    bounds = lower, upper, translator.constant(int(operation.attributes["step"]))
    return control.counted_loop(translator, operation, bounds, translator.group(operation, "inits")).results


def _if(translator: Translator, operation: Operation) -> Sequence[Value]:
    constraints, equalities = operation.attributes["condition"]
    inside = translator.constant(1, I1)
    for value, equal in zip(_expand(translator, constraints, translator.group(operation, "operands")), equalities):
        holds = translator.emit(CmpI, [value, 0], I1, predicate="eq" if equal else "sge")
        inside = translator.binary(AndI, inside, holds)
    return control.branch_on(translator, operation, inside)


RULES: dict[str, Rule] = {
    "affine.apply": _results,
    "affine.min": lambda translator, op: [_least(translator, _results(translator, op))],
    "affine.max": lambda translator, op: [_greatest(translator, _results(translator, op))],
    "affine.load": lambda translator, op: elements.load(translator, op, _results(translator, op, "indices")),
    "affine.store": lambda translator, op: elements.store(translator, op, _results(translator, op, "indices")),
    "affine.for": _for,
    "affine.if": _if,
}
