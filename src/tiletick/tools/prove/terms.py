"""Integers that are not known yet, as polynomials over atoms.

An atom is a variable, such as an argument or a loop's iteration number, or a function of other terms that is no
polynomial, such as a quotient or a comparison. Equal expressions are kept in one form, so that they are equal terms.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from enum import Enum
from functools import cache
from math import gcd, inf
from typing import NamedTuple

from tiletick.sim.ir.arith import quotient

Monomial = tuple[int, ...]
"""The numbers of the atoms in a product, in ascending order."""

_MOST_PARTS = 24
"""A longer product is kept as an atom, since selects within selects would multiply out without end."""


class Term:
    __slots__ = ("_core", "_hash", "constant", "parts")

    def __init__(self, constant: int = 0, parts: tuple[tuple[Monomial, int], ...] = ()) -> None:
        self.constant = constant
        self.parts = parts
        """Each monomial with its factor, in ascending order. No factor is 0."""
        self._hash = hash((constant, parts))
        self._core: tuple[Term, int] | None = None

    @staticmethod
    def sum_of(constant: int, parts: Iterable[tuple[Monomial, int]]) -> "Term":
        factors: dict[Monomial, int] = defaultdict(int)
        for monomial, factor in parts:
            factors[monomial] += factor
        constant += factors.pop((), 0)
        return Term(constant, tuple(sorted(part for part in factors.items() if part[1])))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.constant == other.constant and self.parts == other.parts

    def __repr__(self) -> str:
        products = (f"{factor}*{'*'.join(f'a{atom}' for atom in monomial)}" for monomial, factor in self.parts)
        return " + ".join([*products, str(self.constant)])

    def __add__(self, other: "Term | int") -> "Term":
        if isinstance(other, int):
            return Term(self.constant + other, self.parts)
        if not (self.parts and other.parts):
            return Term(self.constant + other.constant, self.parts or other.parts)
        return Term.sum_of(self.constant + other.constant, self.parts + other.parts)

    def __neg__(self) -> "Term":
        return self.times(-1)

    def __sub__(self, other: "Term | int") -> "Term":
        return self + -other

    def times(self, factor: int) -> "Term":
        parts = tuple((monomial, own * factor) for monomial, own in self.parts) if factor else ()
        return Term(self.constant * factor, parts)

    @property
    def number(self) -> int | None:
        """Its value, if it has no atoms."""
        return None if self.parts else self.constant

    @property
    def atom(self) -> int | None:
        """The atom that it is, if it is no more than one."""
        if len(self.parts) != 1 or self.constant:
            return None
        ((monomial, factor),) = self.parts
        return monomial[0] if factor == 1 and len(monomial) == 1 else None

    @property
    def atoms(self) -> list[int]:
        """Not those inside other atoms."""
        return list(dict.fromkeys(atom for monomial, _ in self.parts for atom in monomial))

    def core(self) -> tuple["Term", int]:
        """`core` and `scale` such that the term is `scale * core + constant`. All multiples of a term have one core."""
        if self._core is None:
            scale = gcd(*(factor for _, factor in self.parts))
            if self.parts[0][1] < 0:
                scale = -scale
            if scale == 1 and not self.constant:
                return self, 1
            self._core = Term(0, tuple((monomial, factor // scale) for monomial, factor in self.parts)), scale
        return self._core


ZERO, ONE = Term(0), Term(1)


@cache
def of_atom(atom: int) -> Term:
    return Term(0, (((atom,), 1),))


class Function(Enum):
    """What an atom is of its operands `x` and `y`."""

    VARIABLE = "has no operands"
    FLOOR = "x / y, rounded down"
    MOD = "the remainder of FLOOR"
    QUOTIENT = "x / y, rounded toward zero"
    REMAINDER = "the remainder of QUOTIENT"
    NOT_NEGATIVE = "1 if x >= 0, or else 0"
    IS_ZERO = "1 if x == 0, or else 0"
    POSITIVE_PART = "max(x, 0)"
    PRODUCT = "x * y"
    OPAQUE = "some function of its operands, which its label names"


class Atom(NamedTuple):
    function: Function
    operands: tuple[Term, ...] = ()
    label: Hashable = None
    """Tells variables apart, and opaque functions."""
    low: float = -inf
    high: float = inf


class Algebra:
    """Makes terms, and numbers their atoms."""

    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self.work = 0
        """How many ranges of its terms have been worked out, for the budget."""
        self._numbers: dict[Atom, int] = {}
        self._variables: dict[Term, frozenset[int]] = {}
        self._substitutions: dict[tuple[Term, int, Term], Term] = {}

    def _atom(self, atom: Atom) -> Term:
        if atom not in self._numbers:
            self._numbers[atom] = len(self.atoms)
            self.atoms.append(atom)
        return of_atom(self._numbers[atom])

    def variable(self, label: Hashable, low: float = -inf, high: float = inf) -> Term:
        return self._atom(Atom(Function.VARIABLE, (), label, low, high))

    def opaque(self, label: Hashable, operands: Iterable[Term], low: float = -inf, high: float = inf) -> Term:
        return self._atom(Atom(Function.OPAQUE, tuple(operands), label, low, high))

    def variables(self, term: Term) -> frozenset[int]:
        """All that it depends on, inside other atoms too."""
        if term not in self._variables:
            found: set[int] = set()
            for number in term.atoms:
                atom = self.atoms[number]
                found.update(
                    [number] if atom.function is Function.VARIABLE else (), *map(self.variables, atom.operands)
                )
            self._variables[term] = frozenset(found)
        return self._variables[term]

    def product(self, x: Term, y: Term) -> Term:
        if not (x.parts and y.parts):
            return y.times(x.constant) if y.parts else x.times(y.constant)
        if (len(x.parts) + 1) * (len(y.parts) + 1) > _MOST_PARTS:
            return self._atom(Atom(Function.PRODUCT, (x, y)))
        left, right = ((*term.parts, ((), term.constant)) for term in (x, y))
        return Term.sum_of(0, ((self._monomial(a + b), f * g) for a, f in left for b, g in right))

    def _monomial(self, atoms: Monomial) -> Monomial:
        """An atom that is 0 or 1 is its own square."""
        bits = {atom for atom in atoms if self.atoms[atom][-2:] == (0, 1)}
        return tuple(sorted([*bits, *(atom for atom in atoms if atom not in bits)]))

    def select(self, condition: Term, if_true: Term, if_false: Term) -> Term:
        return if_false + self.product(condition, if_true - if_false)

    def not_negative(self, x: Term) -> Term:
        x = self.shortened(x)
        if not x.parts:
            return Term(int(x.constant >= 0))
        core, scale = x.core()
        if scale < 0:
            return ONE - self.not_negative(-x - 1)
        return self._atom(Atom(Function.NOT_NEGATIVE, (core + x.constant // scale,), None, 0, 1))

    def is_zero(self, x: Term) -> Term:
        x = self.shortened(x)
        if not x.parts:
            return Term(int(x.constant == 0))
        core, scale = x.core()
        if x.constant % scale:
            return ZERO
        return self._atom(Atom(Function.IS_ZERO, (core + x.constant // scale,), None, 0, 1))

    def positive_part(self, x: Term) -> Term:
        return self._atom(Atom(Function.POSITIVE_PART, (x,), None, 0)) if x.parts else Term(max(x.constant, 0))

    def shortened(self, term: Term) -> Term:
        """`max(x, 0)` is also `x + max(-x, 0)`. It takes that form wherever that lets other parts cancel."""
        for monomial, factor in term.parts:
            atom = self.atoms[monomial[0]]
            if len(monomial) == 1 and atom.function is Function.POSITIVE_PART:
                (x,) = atom.operands
                other = term + (x - of_atom(monomial[0])).times(factor)
                if len(other.parts) + 1 < len(term.parts):
                    return self.shortened(other + self.positive_part(-x).times(factor))
        return term

    def maximum(self, x: Term, y: Term) -> Term:
        """It is written round the simpler operand, which then shows as a bound."""
        base, other = sorted((x, y), key=lambda term: (len(term.parts), -abs(term.constant), term.parts))
        return self.shortened(base + self.positive_part(self.shortened(other - base)))

    def minimum(self, x: Term, y: Term) -> Term:
        return -self.maximum(-x, -y)

    def floor(self, x: Term, y: Term) -> Term:
        if y.parts or y.constant <= 0:
            return self._exact_quotient(x, y) or self._atom(Atom(Function.FLOOR, (x, y)))
        whole, rest = _split(x, y.constant)
        return whole + self._atom(Atom(Function.FLOOR, (rest, y))) if rest.parts else whole

    def ceiling(self, x: Term, y: Term) -> Term:
        return self.floor(x + y - 1, y) if y.number and y.constant > 0 else -self.floor(-x, y)

    def mod(self, x: Term, y: Term) -> Term:
        if y.parts or y.constant <= 0:
            return self._atom(Atom(Function.MOD, (x, y)))
        divisor = y.constant
        rest = Term.sum_of(x.constant % divisor, ((monomial, factor % divisor) for monomial, factor in x.parts))
        inner = self.atoms[rest.atom] if rest.atom is not None else None
        if not rest.parts or (inner and 0 <= inner.low <= inner.high < divisor):
            return rest
        return self._atom(Atom(Function.MOD, (rest, y), None, 0, divisor - 1))

    def quotient(self, x: Term, y: Term) -> Term:
        if not x.parts and y.number:
            return Term(quotient(x.constant, y.constant))
        return self._exact_quotient(x, y) or self._atom(Atom(Function.QUOTIENT, (x, y)))

    def remainder(self, x: Term, y: Term) -> Term:
        if not x.parts and y.number:
            return x - quotient(x.constant, y.constant) * y.constant
        return self._atom(Atom(Function.REMAINDER, (x, y)))

    def _exact_quotient(self, x: Term, y: Term) -> Term | None:
        """Such as `k * step / step`. No divisor is taken to be zero."""
        for monomial, factor in y.parts[-1:] or [((), y.constant)]:
            if factor and all(set(monomial) <= set(own) for own, _ in x.parts[-1:]):
                parts = [*x.parts, ((), x.constant)]
                multiples = [(own, f) for own, f in parts if set(monomial) <= set(own) and f % factor == 0]
                guess = Term.sum_of(0, ((_without(own, monomial), f // factor) for own, f in multiples))
                if self.product(guess, y) == x:
                    return guess
        return None

    def with_atoms(self, term: Term, replaced: Mapping[int, Term]) -> Term:
        """The term with some of its own atoms replaced. Those inside other atoms stay."""
        total = Term(term.constant)
        for monomial, factor in term.parts:
            product = Term(0, ((kept, factor),)) if (kept := _without_any(monomial, replaced)) else Term(factor)
            for atom in monomial:
                if atom in replaced:
                    product = self.product(product, replaced[atom])
            total += product
        return total

    def substitute(self, term: Term, variable: int, value: Term) -> Term:
        if variable not in self.variables(term):
            return term
        if (term, variable, value) not in self._substitutions:
            changed = [atom for atom in term.atoms if variable in self.variables(of_atom(atom))]
            replaced = {atom: value if atom == variable else self._rebuilt(atom, variable, value) for atom in changed}
            self._substitutions[term, variable, value] = self.with_atoms(term, replaced)
        return self._substitutions[term, variable, value]

    def _rebuilt(self, number: int, variable: int, value: Term) -> Term:
        atom = self.atoms[number]
        operands = tuple(self.substitute(operand, variable, value) for operand in atom.operands)
        if atom.function is Function.OPAQUE:
            return self._atom(atom._replace(operands=operands))
        term: Term = _MAKERS[atom.function](self, *operands)  # type: ignore[operator]
        return term


_MAKERS = {
    Function.FLOOR: Algebra.floor,
    Function.MOD: Algebra.mod,
    Function.QUOTIENT: Algebra.quotient,
    Function.REMAINDER: Algebra.remainder,
    Function.NOT_NEGATIVE: Algebra.not_negative,
    Function.IS_ZERO: Algebra.is_zero,
    Function.POSITIVE_PART: Algebra.positive_part,
    Function.PRODUCT: Algebra.product,
}


def _split(x: Term, divisor: int) -> tuple[Term, Term]:
    """`whole` and `rest` such that `x` is `divisor * whole + rest`."""
    multiples = tuple((monomial, factor // divisor) for monomial, factor in x.parts if factor % divisor == 0)
    others = tuple((monomial, factor) for monomial, factor in x.parts if factor % divisor)
    return Term(x.constant // divisor, multiples), Term(x.constant % divisor, others)


def _without(monomial: Monomial, divisor: Monomial) -> Monomial:
    atoms = list(monomial)
    for atom in divisor:
        if atom in atoms:
            atoms.remove(atom)
    return tuple(atoms)


def _without_any(monomial: Monomial, dropped: Mapping[int, Term]) -> Monomial:
    return tuple(atom for atom in monomial if atom not in dropped)
