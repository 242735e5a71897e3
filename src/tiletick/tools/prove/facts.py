"""What is known of the terms on one path through a program: a range for each of a few of them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from math import inf

from tiletick.sim.ir.arith import quotient
from tiletick.tools.prove.ranges import ANY, Infeasible, Range, between, exactly
from tiletick.tools.prove.terms import Algebra, Atom, Function, Term, of_atom

_MOST_CASES = 16
"""An atom with more values than this is not tried value by value."""
_TRUE, _FALSE = exactly(1), exactly(0)


class Undecided(Exception):
    """The path must be split before it can go on: the term lies in one of these ranges."""

    def __init__(self, term: Term, cases: Iterable[Range]) -> None:
        self.term = term
        self.cases = list(cases)


class _Table:
    """One set of facts, with the answers that it has given. It never changes, and all paths that have it share it."""

    def __init__(self, known: dict[Term, Range], tables: dict[Hashable, "_Table"]) -> None:
        self.known = known
        self.tables = tables
        """All that there are, by their facts."""
        self.ranges: dict[Term, Range] = {}
        self.successors: dict[Hashable, _Table | None] = {}
        """What each change has made of it. None if the change has contradicted it."""

    def sibling(self, known: dict[Term, Range]) -> "_Table":
        if (key := frozenset(known.items())) not in self.tables:
            self.tables[key] = _Table(known, self.tables)
        return self.tables[key]


class Facts:
    def __init__(self, algebra: Algebra, known: dict[Term, Range] | None = None) -> None:
        self.algebra = algebra
        self._table = _Table(known or {}, {})

    def copy(self) -> "Facts":
        twin = Facts.__new__(Facts)
        twin.algebra, twin._table = self.algebra, self._table
        return twin

    @property
    def known(self) -> dict[Term, Range]:
        """By the core of each term. Do not change it."""
        return self._table.known

    @property
    def identity(self) -> Hashable:
        """Equal only for equal facts."""
        return self._table

    # Asking

    def range(self, term: Term) -> Range:
        """It raises Infeasible if the facts turn out to contradict each other."""
        if not term.parts:
            return exactly(term.constant)
        if (found := self._table.ranges.get(term)) is None:
            self.algebra.work += 1
            found = self._recorded(term)
            if term.atom is not None:
                found = found.meet(self._by_definition(self.algebra.atoms[term.atom]))
            elif (reduced := self.reduced(term)) is not term:
                found = found.meet(self.range(reduced))
            else:
                found = found.meet(self._by_parts(term))
            self._table.ranges[term] = found
        return found

    def reduced(self, term: Term) -> Term:
        """With numbers in place of the atoms whose values are known."""
        numbers = ((atom, self.range(of_atom(atom)).number) for atom in term.atoms)
        replaced = {atom: Term(number) for atom, number in numbers if number is not None}
        return self.algebra.with_atoms(term, replaced) if replaced else term

    def _recorded(self, term: Term) -> Range:
        core, scale = term.core()
        if core not in self.known:
            return ANY
        if core is term:
            return self.known[core]
        return self.known[core].times(exactly(scale)).plus(exactly(term.constant))

    def _by_parts(self, term: Term) -> Range:
        total = exactly(term.constant)
        for monomial, factor in term.parts:
            product = exactly(factor)
            for atom in monomial:
                product = product.times(self.range(of_atom(atom)))
            total = total.plus(product)
        return total

    def _by_definition(self, atom: Atom) -> Range:
        own = between(atom.low, atom.high)
        if atom.function in (Function.VARIABLE, Function.OPAQUE):
            return own
        x, *others = map(self.range, atom.operands)
        if atom.function is Function.NOT_NEGATIVE:
            return _TRUE if x.low >= 0 else _FALSE if x.high < 0 else own
        if atom.function is Function.IS_ZERO:
            may_be = x.low <= 0 <= x.high and not (x.modulus and x.residue)
            return _TRUE if x.number == 0 else own if may_be else _FALSE
        if atom.function is Function.POSITIVE_PART:
            return x if x.low >= 0 else between(0, max(x.high, 0))
        (y,) = others
        if atom.function is Function.PRODUCT:
            return x.times(y)
        return _divided(atom.function, x, y) if y.low > 0 else own

    def number(self, term: Term) -> int | None:
        """Its one value. It raises Undecided if trying cases would give that, and is None if not."""
        whole = self.range(term)
        if whole.number is not None:
            return whole.number
        if all(self.range(of_atom(atom)).size <= _MOST_CASES for atom in self.reduced(term).atoms):
            self.settle_cases(term)
        if whole.size <= _MOST_CASES:
            raise Undecided(term, map(exactly, whole.members()))
        return None

    def holds(self, condition: Term) -> bool:
        """It raises Undecided until the condition, which is 0 or 1, is known."""
        if (number := self.number(condition)) is None:
            raise Undecided(condition, (_FALSE, _TRUE))
        if condition.parts and condition.atom is None:
            self.assume(condition, exactly(number))  # paths that agree in this alone may be joined, and keep it
        return bool(number)

    def settle_cases(self, term: Term) -> Term:
        """The term without the atoms that have few values. It raises Undecided until each has only one."""
        term = self.reduced(term)
        for atom in map(of_atom, term.atoms):
            if (cases := self.range(atom)).size <= _MOST_CASES:
                raise Undecided(atom, map(exactly, cases.members()))
        return term

    def unknown_residues(self, term: Term) -> Iterator[Undecided]:
        """For a remainder of several atoms, the splits that give each of them a residue."""
        atom = self.algebra.atoms[term.atom] if term.atom is not None else None
        if atom and atom.function in (Function.MOD, Function.REMAINDER):
            dividend, divisor = atom.operands
            if modulus := divisor.number:
                for inner in map(of_atom, dividend.atoms):
                    if self.range(inner).residue_by(modulus) is None:
                        yield Undecided(inner, (between(modulus=modulus, residue=r) for r in range(modulus)))

    # Learning

    def replace(self, known: dict[Term, Range]) -> None:
        self._table = self._table.sibling(known)

    def change(self, key: Hashable, make: Callable[[], None]) -> None:
        """Calls `make` to change them, unless equal facts have been through the change that `key` names before."""
        successors = self._table.successors
        if key not in successors:
            try:
                make()
            except Infeasible:
                successors[key] = None
            else:
                successors[key] = self._table
        if (table := successors[key]) is None:
            raise Infeasible
        self._table = table

    def assume(self, term: Term, within: Range) -> None:
        """It raises Infeasible if that cannot be."""
        self.change((term, within), lambda: self._assume(term, within))

    def _assume(self, term: Term, within: Range) -> None:
        narrowed = self.range(term).meet(within)
        if narrowed == self.range(term) and (not term.parts or term.core()[0] in self.known):
            return
        if not term.parts:
            return
        if (reduced := self.reduced(term)) is not term:
            self.assume(reduced, narrowed)
        core, scale = term.core()
        narrowed = narrowed.plus(exactly(-term.constant)).divided(scale)
        if core.atom is not None:
            self._assume_of_operands(self.algebra.atoms[core.atom], narrowed)
            if self.algebra.atoms[core.atom].function is not Function.VARIABLE and self.range(core) == narrowed:
                return  # what was learnt of its operands says as much
        self.replace({**self.known, core: narrowed})

    def _assume_of_operands(self, atom: Atom, within: Range) -> None:
        if atom.function in (Function.VARIABLE, Function.OPAQUE, Function.PRODUCT):
            return
        x, *others = atom.operands
        divisor = max((others[0].number or 0) if others else 0, 0)
        if atom.function is Function.NOT_NEGATIVE and within.number is not None:
            self.assume(x, between(0) if within.number else between(high=-1))
        elif atom.function is Function.IS_ZERO and within.number is not None:
            known = self.range(x)
            self.assume(x, exactly(0) if within.number else between(known.low or 1, known.high or -1))
        elif atom.function is Function.POSITIVE_PART:
            self.assume(x, within if within.low > 0 else between(high=within.high))
        elif atom.function in (Function.FLOOR, Function.QUOTIENT) and divisor:
            toward_zero = atom.function is Function.QUOTIENT
            low = within.low * divisor - (divisor - 1 if toward_zero and within.low <= 0 else 0)
            high = within.high * divisor + (0 if toward_zero and within.high < 0 else divisor - 1)
            self.assume(x, between(low, high))
        elif atom.function in (Function.MOD, Function.REMAINDER) and divisor and within.number is not None:
            self.assume(x, between(modulus=divisor, residue=within.number))

    def forget(self, variables: frozenset[int]) -> None:
        self.change(("forget", variables), lambda: self._filter(variables.isdisjoint))

    def keep(self, variables: frozenset[int]) -> None:
        """Forgets whatever depends on any other."""
        self.change(("keep", variables), lambda: self._filter(variables.issuperset))

    def _filter(self, keeps: Callable[[frozenset[int]], bool]) -> None:
        self.replace({core: known for core, known in self.known.items() if keeps(self.algebra.variables(core))})


def _divided(function: Function, x: Range, y: Range) -> Range:
    """The range of a quotient or a remainder, for a positive `y`."""
    divisor = y.number
    if function in (Function.MOD, Function.REMAINDER):
        if x.low >= 0 and x.high < y.low:
            return x
        low = 0 if function is Function.MOD or x.low >= 0 else 1 - y.high
        high = 0 if function is Function.REMAINDER and x.high <= 0 else y.high - 1
        residue = x.residue_by(divisor) if divisor else None
        return between(low, high) if residue is None else between(low, high, divisor or 1, residue)
    if not divisor:
        return between(min(x.low, 0), max(x.high, 0))
    rounds_down = function is Function.FLOOR or x.low >= 0
    low, high = (
        end if abs(end) == inf else int(end) // divisor if rounds_down else quotient(int(end), divisor) for end in x[:2]
    )
    if rounds_down and x.modulus and x.modulus % divisor == 0:
        return between(low, high, x.modulus // divisor, x.residue // divisor)
    return between(low, high)
