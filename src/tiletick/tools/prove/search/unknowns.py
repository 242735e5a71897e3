"""The unknowns in a term, and what the term comes to once they have values."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from tiletick.sim.ir import arith
from tiletick.tools.prove.facts import Facts
from tiletick.tools.prove.ranges import Infeasible, exactly
from tiletick.tools.prove.terms import Algebra, Atom, Function, Term, of_atom

Assignment: TypeAlias = Mapping[Term, int]
"""A number for each unknown: a variable, or a function that is not known, such as a load."""

_BITWISE = {arith.AndI.name: operator.and_, arith.OrI.name: operator.or_, arith.XOrI.name: operator.xor}


class Unknown(NamedTuple):
    rank: int = 0
    """Those of a lower rank are made small first."""
    bits: int = 64
    """Those of its signed type."""


class OutOfBudget(Exception):
    """It is not known whether the conditions can hold."""


def unknowns_in(algebra: Algebra, terms: Iterable[Term]) -> list[Term]:
    """Each comes after those in its own operands."""
    found: dict[int, bool] = {}

    def visit(term: Term) -> None:
        for number in term.atoms:
            if number not in found:
                atom = algebra.atoms[number]
                for operand in atom.operands:
                    visit(operand)
                found[number] = atom.function in (Function.VARIABLE, Function.OPAQUE)

    for term in terms:
        visit(term)
    return [of_atom(number) for number, is_unknown in found.items() if is_unknown]


def facts_of(algebra: Algebra, assignment: Assignment) -> Facts:
    return Facts(algebra, {unknown: exactly(number) for unknown, number in assignment.items()})


def holds(algebra: Algebra, conditions: Iterable[Term], assignment: Assignment) -> bool:
    facts = facts_of(algebra, assignment)
    try:
        return all(facts.range(condition).number == 1 for condition in conditions)
    except Infeasible:
        return False


def bitwise(atom: Atom) -> Callable[[Any, Any], Any] | None:
    """What an atom that is opaque to the proof does with the bits of its operands, if that is known."""
    return _BITWISE.get(atom.label[0]) if atom.function is Function.OPAQUE and isinstance(atom.label, tuple) else None
