"""Solves conditions with z3. Its work is bounded by a count of its own steps, so an answer repeats on any computer."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any

import z3  # type: ignore[import-untyped]

from tiletick.tools.prove.search.unknowns import Assignment, OutOfBudget, Unknown, bitwise
from tiletick.tools.prove.terms import Algebra, Atom, Function, Term

_STEPS = 400_000
"""For one question."""
_DIVISIONS: dict[Function, Callable[..., Any]] = {
    Function.FLOOR: lambda x, y: x / y,
    Function.MOD: lambda x, y: x % y,
    Function.QUOTIENT: lambda x, y: z3.If(x >= 0, x / y, -(-x / y)),
    Function.REMAINDER: lambda x, y: z3.If(x >= 0, x % y, -(-x % y)),
}
_OTHERS: dict[Function, Callable[..., Any]] = {
    Function.NOT_NEGATIVE: lambda x: z3.If(x >= 0, 1, 0),
    Function.IS_ZERO: lambda x: z3.If(x == 0, 1, 0),
    Function.POSITIVE_PART: lambda x: z3.If(x >= 0, x, 0),
    Function.PRODUCT: lambda x, y: x * y,
}


def solve(
    algebra: Algebra, conditions: Sequence[Term], unknowns: Mapping[Term, Unknown], fixed: Assignment, *, signed: bool
) -> Assignment | None:
    """The solution whose magnitudes have about the least sum."""
    formula = _Formula(algebra, fixed)
    solver = formula.solver
    solver.add(*(formula.of(condition) == 1 for condition in conditions))
    values = {unknown: formula.of(unknown) for unknown in unknowns}
    for unknown, value in values.items():
        half = 1 << unknowns[unknown].bits - 1
        solver.add(value < half, value >= (-half if signed or unknown in fixed else 0))
    size = z3.Sum(
        formula.number(0), *(z3.Abs(value) if signed else value for each, value in values.items() if each not in fixed)
    )

    def model() -> tuple[Assignment, int]:
        found = solver.model()
        numbers = {each: found.eval(value, model_completion=True).as_long() for each, value in values.items()}
        return numbers, found.eval(size, model_completion=True).as_long()

    answer = solver.check()
    if answer == z3.unsat:
        return None
    # Products of unknowns are hard in general, but often easy within small bounds.
    if answer == z3.unknown and all(solver.check(size <= 1 << bits) != z3.sat for bits in (4, 10, 16)):
        raise OutOfBudget
    (best, most), least = model(), 0
    while most - least > most >> 12:
        bound = min((least + most) // 2, 16 * least + 16)
        if solver.check(size <= bound) == z3.sat:
            best, most = model()
        else:
            least = bound + 1
    return best


class _Formula:
    def __init__(self, algebra: Algebra, fixed: Assignment) -> None:
        self._algebra = algebra
        self._context = z3.Context()  # of its own, since earlier questions would change the answer
        self.solver = z3.SimpleSolver(self._context)
        self.solver.set(rlimit=_STEPS)
        self._atoms = {unknown.atoms[0]: self.number(number) for unknown, number in fixed.items()}
        self._functions: dict[object, Any] = {}

    def number(self, number: int) -> Any:
        return z3.IntVal(number, self._context)

    def of(self, term: Term) -> Any:
        products = (z3.Product(self.number(factor), *map(self._atom, atoms)) for atoms, factor in term.parts)
        return z3.Sum(self.number(term.constant), *products)

    def _atom(self, number: int) -> Any:
        if number not in self._atoms:
            atom = self._algebra.atoms[number]
            value = self._atoms[number] = self._defined(number, atom, [self.of(operand) for operand in atom.operands])
            if atom.low > -inf:
                self.solver.add(value >= int(atom.low))
            if atom.high < inf:
                self.solver.add(value <= int(atom.high))
        return self._atoms[number]

    def _defined(self, number: int, atom: Atom, operands: Sequence[Any]) -> Any:
        if atom.function is Function.VARIABLE or not operands:
            return z3.Int(f"a{number}", self._context)
        if operation := bitwise(atom):
            return z3.BV2Int(operation(*(z3.Int2BV(operand, 32) for operand in operands)), is_signed=True)
        if atom.function is Function.OPAQUE:
            sorts = [z3.IntSort(self._context)] * (len(operands) + 1)
            return self._functions.setdefault(atom.label, z3.Function(f"f{number}", *sorts))(*operands)
        if atom.function in _DIVISIONS:
            _, divisor = operands
            self.solver.add(divisor >= 1)  # z3 rounds down for such a divisor
        return (_DIVISIONS | _OTHERS)[atom.function](*operands)
