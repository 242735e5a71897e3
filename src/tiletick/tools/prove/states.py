"""The state of one path through a block's threads, and how the states of paths that meet are joined."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from enum import Enum
from heapq import heappop, heappush
from typing import NamedTuple

from tiletick.sim.ir.values import Value
from tiletick.sim.machine.instruction import Instruction
from tiletick.tools.prove.facts import Facts
from tiletick.tools.prove.order import Knowledge
from tiletick.tools.prove.ranges import ANY, Infeasible, Range, exactly
from tiletick.tools.prove.terms import Function, Term
from tiletick.tools.prove.values import Buffer, Choice, Symbolic, is_fixed

_DISTINCT_RANGES = 4
"""So many ranges of one term keep paths apart at one place. That sets a loop's first iterations apart from the rest."""
_JOINS_BEFORE_WIDENING = 2


class Apart(Enum):
    """Which differences in their facts keep two paths apart. Paths whose flags or leaves differ are never joined."""

    NEVER = "none"
    BY_RESIDUES = "those that can choose a slot or an id"
    BY_RANGES = "any"


class Iteration(NamedTuple):
    """The label of the variable that numbers a loop's iterations."""

    loop: object
    generation: int
    """A core may enter the loop anew while another still uses the earlier variable."""


@dataclass
class ThreadState:
    place: int
    leaves: dict[Value, Symbolic]
    model: Hashable = None
    """What the target's model remembers."""
    unissued: tuple[Instruction, ...] = ()
    """The rest of the last op."""
    paused_in: int = 0
    """How many loops it is in, if it lets the other threads catch up at the head of one."""

    def copy(self) -> "ThreadState":
        return ThreadState(self.place, dict(self.leaves), self.model, self.unissued, self.paused_in)

    @property
    def key(self) -> Hashable:
        return frozenset(self.leaves.items()), self.model, self.unissued, self.paused_in


def terms_of(value: Symbolic) -> Iterator[Term]:
    if isinstance(value, Choice):
        yield from (value.condition, *terms_of(value.if_true), *terms_of(value.if_false))
    else:
        yield from value.terms if isinstance(value, Buffer) else (value,)


def _mapped(value: Symbolic, change: Callable[[Term], Term]) -> Symbolic:
    if isinstance(value, Choice):
        if_true, if_false = _mapped(value.if_true, change), _mapped(value.if_false, change)
        assert not isinstance(if_true, Term)
        assert not isinstance(if_false, Term)
        return Choice(change(value.condition), if_true, if_false)
    return value.mapped(change) if isinstance(value, Buffer) else change(value)


@dataclass
class State:
    threads: list[ThreadState]
    facts: Facts
    known: Knowledge
    running: int = 0

    def copy(self) -> "State":
        return State([thread.copy() for thread in self.threads], self.facts.copy(), self.known.copy(), self.running)

    def variables(self, threads: Collection[ThreadState]) -> frozenset[int]:
        """Those that the leaves of these threads depend on."""
        terms = (term for thread in threads for value in thread.leaves.values() for term in terms_of(value))
        return frozenset().union(*[self.facts.algebra.variables(term) for term in terms if term.parts])

    def renumber(self, counter: Term, ages: dict[Term, int], oldest: int) -> None:
        """`counter` is a variable plus a constant. The variable comes to stand for that sum, so iterations look alike.

        `ages` says of each term how many renumberings it is from one that the program itself has made. A fact about
        a term that is older than `oldest` is dropped.
        """
        algebra, (variable,) = self.facts.algebra, counter.atoms

        def change(term: Term) -> Term:
            return algebra.substitute(term, variable, counter - 2 * counter.constant)

        for thread in self.threads:
            thread.leaves = {leaf: _mapped(value, change) for leaf, value in thread.leaves.items()}

        def change_facts() -> None:
            facts: dict[Term, Range] = {}
            for old, known in self.facts.known.items():
                if not (term := change(old)).parts:
                    continue
                core, scale = term.core()
                age = ages[core] = min(ages.get(core, oldest + 1), ages.setdefault(old, 0) + 1)
                if age <= oldest:
                    facts[core] = known.plus(exactly(-term.constant)).divided(scale).meet(facts.get(core, ANY))
            self.facts.replace(facts)

        self.facts.change(("renumber", counter), change_facts)


@dataclass(eq=False)
class _Entry:
    state: State
    joins: int = 0
    is_waiting: bool = False


class Frontier:
    """The states at the places where paths meet. Those that have changed wait to be followed, each in its turn."""

    def __init__(self, apart: Apart, period: int) -> None:
        """Residues are those of a division by `period`."""
        self._apart, self._period = apart, period
        self._entries: dict[Hashable, _Entry] = {}
        self._waiting: list[tuple[tuple[int, ...], int, _Entry]] = []
        self._arrivals = 0
        self._ranges: dict[Hashable, list[Range]] = defaultdict(list)

    def take(self) -> State | None:
        if not self._waiting:
            return None
        *_, entry = heappop(self._waiting)
        entry.is_waiting = False
        return entry.state.copy()

    def add(self, state: State, changing: Collection[int], turn: tuple[int, ...]) -> None:
        """`changing` are the variables of the loop whose head this is. The state is no longer the caller's."""
        places = tuple(thread.place for thread in state.threads)
        threads = tuple(thread.key for thread in state.threads)
        key = places, state.running, threads, state.known.counts, self._partition(places, state.facts)
        if (entry := self._entries.get(key)) is None:
            entry = self._entries[key] = _Entry(state)
        elif not self._join(entry, state, changing):
            return
        if not entry.is_waiting:
            entry.is_waiting = True
            self._arrivals += 1
            heappush(self._waiting, (turn, self._arrivals, entry))

    def _partition(self, places: Hashable, facts: Facts) -> Hashable:
        if self._apart is Apart.NEVER:
            return None
        if self._apart is Apart.BY_RESIDUES:
            residues = ((core, known.residue_by(self._period)) for core, known in facts.known.items())
            return frozenset(pair for pair in residues if pair[1] is not None and _counts(facts, pair[0]))
        classes = []
        for core, known in facts.known.items():
            seen = self._ranges[places, core]
            if known not in seen and len(seen) < _DISTINCT_RANGES:
                seen.append(known)
            classes.append((core, known if known in seen else known.residue_by(self._period)))
        return frozenset(classes)

    def _join(self, entry: _Entry, new: State, changing: Collection[int]) -> bool:
        old = entry.state
        if old.facts.identity is new.facts.identity:
            return old.known.join(new.known)
        cores = dict(old.facts.known)
        if not entry.joins:
            cores |= new.facts.known  # only once, so that the facts cannot grow for ever
        if not _is_feasible(new.facts, cores):
            return False
        if not entry.joins and not _is_feasible(old.facts, cores):
            entry.state = new
            return True
        joined, changed = {}, old.known.join(new.known)
        for core in cores:
            # Before the first join, its other facts may say more of the term than its own does.
            earlier = old.facts.known[core] if entry.joins else old.facts.range(core)
            both = earlier.join(new.facts.range(core))
            if self._widens(entry, core, changing):
                both = earlier.widened(both)
            changed |= both != earlier
            if both != ANY:
                joined[core] = both
        old.facts.replace(joined)
        entry.joins += 1
        return changed

    def _widens(self, entry: _Entry, core: Term, changing: Collection[int]) -> bool:
        """A carried value may only toggle, so it is given a few iterations to show its bounds."""
        algebra = entry.state.facts.algebra
        if algebra.variables(core).isdisjoint(changing):
            return False
        atom = algebra.atoms[core.atom] if core.atom is not None else None
        counts = atom is not None and atom.function is Function.VARIABLE and isinstance(atom.label, Iteration)
        return counts or entry.joins >= _JOINS_BEFORE_WIDENING


def _counts(facts: Facts, core: Term) -> bool:
    """Whether it changes from one iteration to the next, as a slot's number does."""
    algebra = facts.algebra
    return not all(is_fixed(algebra.atoms[variable].label) for variable in algebra.variables(core))


def _is_feasible(facts: Facts, terms: Collection[Term]) -> bool:
    """Facts that contradict each other may show it only once they are asked about a term."""
    try:
        for term in terms:
            facts.range(term)
    except Infeasible:
        return False
    return True
