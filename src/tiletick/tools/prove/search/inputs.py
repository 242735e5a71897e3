"""Between a kernel's unknowns and the scalars that a workload is run with."""

from collections.abc import Sequence
from contextlib import suppress
from math import inf, prod

from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.signature import GRID
from tiletick.sim.ir.control_arguments import ONLY_BLOCK, PROGRAMS, OpenInputs
from tiletick.sim.ir.layout import View
from tiletick.sim.memory.elements import element_key
from tiletick.sim.protocols import Scalars
from tiletick.tools.prove.ranges import Infeasible
from tiletick.tools.prove.search.paths import paths_of
from tiletick.tools.prove.search.solver import Solver
from tiletick.tools.prove.search.unknowns import Assignment, OutOfBudget, Unknown, facts_of, unknowns_in
from tiletick.tools.prove.terms import Algebra, Term
from tiletick.tools.prove.values import BLOCK, BLOCKS, Loaded

_COUPLED_BLOCKS = 4
"""Blocks that wait for each other must all be on the chip at once, so only small grids of them are fair."""
_LAST_ADDRESS = 1 << 20
_RISING_ELEMENTS = 4


class Inputs:
    """Those of one launch. Whatever a goal leaves alone stays as it is in that launch."""

    def __init__(self, launch: Launch, left_open: OpenInputs, algebra: Algebra, *, coupled: bool) -> None:
        self.algebra, self.paths = algebra, paths_of(launch, algebra)
        self.solver = Solver(algebra, self._describe)
        self._launch, self._open, self._coupled = launch, left_open, coupled or self.paths.polls
        self.block, self._blocks = algebra.variable(BLOCK, 0), algebra.variable(BLOCKS, 1)
        arguments, values = self.paths.arguments, launch.kernel.streams[0].body.entry.arguments
        self._bits = {variable: max(values[position].dtype.bits, 2) for variable, position in arguments.items()}
        self._names = {variable: left_open.names[n] for variable, n in arguments.items() if n in left_open.names}
        views = ((launch.arguments[position], name) for position, name in left_open.names.items())
        self._buffers = {
            Loaded(view.allocation.memory, view.dtype): name for view, name in views if isinstance(view, View)
        }

        self.extents: dict[str, Term] = {}
        """Those of the grid, if it is open."""
        if left_open.grid is not None:
            told = {left_open.grid[n]: variable for variable, n in arguments.items() if n in left_open.grid}
            self.extents = told or {GRID[0]: algebra.variable(GRID[0], 1)}
        numbers = ((variable, launch.arguments[position]) for variable, position in arguments.items())
        self.values = {variable: number for variable, number in numbers if isinstance(number, int)}
        """The integer arguments of the launch."""
        self.fixed = {v: n for v, n in self.values.items() if v not in self._names and v not in self.extents.values()}
        if not self.extents:
            self.fixed[self._blocks] = launch.blocks

    def _describe(self, unknown: Term) -> Unknown:
        """The grid's later axes stay 1 if they can. Its first axis comes last, since it only has to be long enough."""
        label = self.algebra.atoms[unknown.atoms[0]].label
        if unknown == self._blocks or unknown == self.extents.get(GRID[0]):
            return Unknown(4 + (unknown == self._blocks), 20)
        if unknown in self.extents.values():
            return Unknown(0, 20)
        if isinstance(label, Loaded):
            return Unknown(3, label.dtype.bits)
        return Unknown(2, self._bits[unknown]) if unknown in self._bits else Unknown(1)

    def grid(self, extents: Scalars) -> dict[Term, int]:
        """The unknowns that a grid settles."""
        if not self.extents:
            return {self._blocks: self._launch.blocks}
        numbers = {variable: extents.get(axis, 1) for axis, variable in self.extents.items()}
        return {**numbers, self._blocks: min(prod(numbers.values()), self._open.most_blocks or 1 << 31)}

    def solve(self, conditions: Sequence[Term], *, with_smt: bool, negatives: bool) -> Assignment | None:
        """The least inputs of a launch that can be made, for which the conditions hold. None if none are found."""
        conditions = [*conditions, *self._validity(conditions)]
        fixed = {**self.fixed, **self.paths.dimensions}
        # With one axis, a program's number is no product of unknowns.
        for axes in ([each for axis, each in self.extents.items() if axis != GRID[0]], []):
            with suppress(OutOfBudget):
                pinned = {**fixed, **dict.fromkeys(axes, 1)}
                found = self.solver.solve(conditions, pinned, with_smt=with_smt, negatives=negatives)
                if found is not None:
                    return found
            if set(axes).isdisjoint(unknowns_in(self.algebra, conditions)):
                break
        return None

    def _validity(self, conditions: Sequence[Term]) -> list[Term]:
        algebra, unknowns = self.algebra, unknowns_in(self.algebra, conditions)
        at_least_0 = [divisor - 1 for _, divisor, _ in self.paths.divisions if divisor in unknowns]
        for atom in (algebra.atoms[unknown.atoms[0]] for unknown in unknowns):
            if isinstance(atom.label, Loaded):
                (address,) = atom.operands
                at_least_0 += [address, -address + _LAST_ADDRESS]
        if {self.block, self._blocks, *self.extents.values()}.isdisjoint(unknowns):
            return list(map(algebra.not_negative, at_least_0))
        programs, most = Term(1 if self.extents else self._launch.blocks), self._open.most_blocks
        for extent in self.extents.values():
            programs = algebra.product(programs, extent)
        at_least_0 += [*(extent - 1 for extent in self.extents.values()), programs - self.block - 1]
        at_least_0 += [-self.block + (most - 1)] if most else []
        at_least_0 += [-programs + _COUPLED_BLOCKS] if self._coupled and self.extents else []
        blocks = algebra.minimum(programs, Term(most)) if most else programs
        counted = [algebra.is_zero(self._blocks - blocks)] if self._blocks in unknowns else []
        return [*map(algebra.not_negative, at_least_0), *counted]

    def scalars(self, assignment: Assignment) -> dict[str, int]:
        scalars = {name: assignment[variable] for variable, name in self._names.items() if variable in assignment}
        facts, elements = facts_of(self.algebra, assignment), []
        for unknown, number in assignment.items():
            atom = self.algebra.atoms[unknown.atoms[0]]
            if isinstance(atom.label, Loaded) and atom.label in self._buffers and atom.label.dtype.bits >= 8:
                (address,) = (facts.range(operand).number or 0 for operand in atom.operands)
                elements.append((self._buffers[atom.label], address * 8 // atom.label.dtype.bits, number))
        scalars.update((element_key(name, index), number) for name, index, number in sorted(elements))
        grid = {axis: assignment[each] for axis, each in self.extents.items() if assignment.get(each, 1) > 1}
        if grid and not self._coupled:
            block = assignment.get(self.block, 0)
            programs = len(range(block, prod(grid.values()), self._open.most_blocks or prod(grid.values())))
            grid |= {ONLY_BLOCK: block, **({PROGRAMS: programs} if programs > 1 else {})}
        return scalars | grid

    def rising_elements(self, step: int) -> dict[str, int]:
        """For the start of each open buffer. They serve as lengths, and as the offsets that lengths are taken from."""
        names = (name for loaded, name in self._buffers.items() if loaded.dtype.bits > 8)
        return {element_key(name, index): (index + 1) * step for name in names for index in range(_RISING_ELEMENTS)}

    def work(self, assignment: Assignment) -> float:
        """About how many instructions a run with these inputs takes."""
        known = {**self.values, **self.paths.dimensions, **self.grid({}), self.block: 0, **assignment}
        facts = facts_of(self.algebra, {loop.iteration: 0 for loop, _ in self.paths.loops} | known)
        total, trips = float(len(self.paths.instructions)), {}
        for loop, place in self.paths.loops:
            trips[loop] = assignment.get(loop.iteration, 0) + 1.0
            with suppress(Infeasible):
                if loop.trips is not None and (most := facts.range(loop.trips).high) < inf:
                    trips[loop] = most
                if all(facts.range(condition).number != 0 for condition in place.conditions):
                    total += (loop.size + 1) * prod(trips[each] for each in (*place.loops, loop))
        return total * (1 if self.extents else self._launch.blocks)
