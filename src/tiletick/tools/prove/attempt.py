"""One attempt at a proof. It follows every path through a block's threads, on unknown inputs.

Whether two accesses are ordered does not depend on timing, so one way of interleaving the threads stands for all: a
thread runs until it must wait for another, or comes to the head of a loop that talks to another.
"""

from collections.abc import Hashable, Sequence
from math import lcm

from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.protocols.sync_model import Behaviour, Unprovable
from tiletick.tools.prove import code
from tiletick.tools.prove.code import Loop
from tiletick.tools.prove.doubts import Doubt
from tiletick.tools.prove.facts import Facts, Undecided
from tiletick.tools.prove.issuing import Issuer
from tiletick.tools.prove.loops import Loops, drop_dead_leaves
from tiletick.tools.prove.order import Order
from tiletick.tools.prove.precision import Precision
from tiletick.tools.prove.program import Program, Thread
from tiletick.tools.prove.ranges import Infeasible
from tiletick.tools.prove.states import Apart, Frontier, State, ThreadState
from tiletick.tools.prove.terms import Term
from tiletick.tools.prove.values import BLOCK, BLOCKS, LostView

_STEPS_FOR_A_PATH = 6
_STEPS_FOR_A_RANGE = 2
"""About how many steps it takes to split or join a path (for each thread), and to work out a term's range."""


class OutOfSteps(Exception):
    pass


class Attempt:
    def __init__(
        self, program: Program, threads: Sequence[Thread], issuer: Issuer, hardware: Hardware, precision: Precision
    ) -> None:
        self._program, self._threads, self._issuer, self._algebra = program, threads, issuer, program.algebra
        self._tries_cases = precision.apart is not Apart.NEVER
        self._loops = Loops(self._algebra, threads, precision)
        self._frontier = Frontier(precision.apart, lcm(*(thread.code.period for thread in threads)))
        self._order = Order(hardware, len(threads), issuer.footprints.place, precision.lead)
        first = [ThreadState(0, dict(thread.arguments)) for thread in threads]
        self._paths = [State(first, Facts(self._algebra), self._order.start())]
        """Those that have split since they last met another."""
        self._lasting = self._algebra.variables(self._algebra.variable(BLOCK, 0) + self._algebra.variable(BLOCKS, 1))
        self.steps = 0

    def run(self, budget: int) -> None:
        """It raises Doubt or OutOfSteps unless the sync is proved."""
        while state := self._paths.pop() if self._paths else self._frontier.take():
            try:
                while self._step(state):
                    self.steps += 1
            except Infeasible:
                pass
            except Undecided as undecided:
                self._split(state, undecided)
            except Doubt as doubt:
                doubt.facts, doubt.algebra = state.facts.known, self._algebra
                raise
            self.steps += _STEPS_FOR_A_PATH * len(self._threads) + _STEPS_FOR_A_RANGE * self._algebra.work
            self._algebra.work = 0
            if self.steps > budget:
                raise OutOfSteps

    def _split(self, state: State, undecided: Undecided) -> None:
        if self._tries_cases:
            undecided = next(state.facts.unknown_residues(undecided.term), undecided)
        for case in reversed(undecided.cases):
            facts = state.facts.copy()
            try:
                facts.assume(undecided.term, case)
            except Infeasible:
                continue
            self._paths.append(state.copy())
            self._paths[-1].facts = facts

    def _step(self, state: State) -> bool:
        """Returns whether the path goes on. A step changes nothing before it has all that it must ask of the facts."""
        thread, own = self._threads[state.running], state.threads[state.running]
        if not self._can_run(state, thread):
            return self._switch(state)
        if own.unissued:
            self._order.issue(state.known, thread.number, own.unissued[0])
            own.unissued = own.unissued[1:]
            return True
        step, place = thread.code.steps[own.place], own.place + 1
        try:
            match step:
                case code.Issue(op):
                    return self._issue(state, thread, op)
                case code.Assign():
                    self._loops.assign(state, thread, step)
                case code.Jump(target, unless):
                    if unless is None or not state.facts.holds(thread.evaluator.term(unless, own.leaves)):
                        place = target
                case code.Enter(loop):
                    self._loops.enter(state, thread, loop)
                case code.Test(loop):
                    place = place if self._loops.goes_on(state, thread, loop) else loop.end
                case code.Advance(loop):
                    self._loops.advance(state, thread, loop)
                case code.Merge(loop):
                    self._merge(state, thread, loop)
                    return False
        except LostView:
            raise Doubt("a number is taken from a view that is not followed", _sites(thread, own.place)) from None
        except (Unprovable, InputError) as error:
            reason = error.message if isinstance(error, InputError) else str(error)
            raise Doubt(reason, _sites(thread, own.place)) from None
        own.place = place
        return True

    # Threads

    def _can_run(self, state: State, thread: Thread) -> bool:
        own = state.threads[thread.number]
        if own.unissued:
            return not self._order.is_blocked(state.known, thread.number, own.unissued[0])
        return own.place < len(thread.code.steps)

    def _switch(self, state: State) -> bool:
        """Lets the next thread run that can. If none can, the block has ended or hangs."""
        able = [thread.number for thread in self._threads if self._can_run(state, thread)]
        if able and all(state.threads[number].paused_in for number in able):
            deepest = max(state.threads[number].paused_in for number in able)
            for own in state.threads:
                own.paused_in = 0 if own.paused_in == deepest else own.paused_in
        for number in able:
            if not state.threads[number].paused_in:
                state.running = number
                return True
        if stuck := [own.unissued[0] for own in state.threads if own.unissued]:
            sites = list(dict.fromkeys(wait.site for wait in stuck))
            raise Doubt(f"the wait for {stuck[0].flag} may never be released", sites)
        self._order.finish(state.known)
        for thread, own in zip(self._threads, state.threads):
            try:
                self._program.model.at_end(own.model)
            except Unprovable as error:
                raise Doubt(str(error), _sites(thread, own.place)) from None
        return False

    def _merge(self, state: State, thread: Thread, loop: Loop | None) -> None:
        """Hands the path to the frontier, without what it no longer needs."""
        for each, own in zip(self._threads, state.threads):
            drop_dead_leaves(each, own)
        own = state.threads[thread.number]
        own.place += 1
        state.facts.keep(state.variables(state.threads) | self._lasting)
        changing: set[int] = set()
        if loop:
            terms = (own.leaves.get(leaf) for leaf in (loop.iterations, *loop.carried))
            changing.update(*(self._algebra.variables(term) for term in terms if isinstance(term, Term)))
            counter = own.leaves.get(loop.iterations)
            if self._loops.talks(loop) and (not isinstance(counter, Term) or counter.parts):
                own.paused_in = len(thread.code.around[loop.head])
                self._switch(state)  # so that the cores go through their loops side by side
        turn = tuple(each.code.turn(own.place) for each, own in zip(self._threads, state.threads))
        self._frontier.add(state, changing, turn)

    # Instructions

    def _issue(self, state: State, thread: Thread, op: Op) -> bool:
        own = state.threads[thread.number]
        behaviours: Sequence[Behaviour] = [Behaviour((), own.model)]
        if op.site not in self._program.without:
            behaviours = self._issuer.behaviours(op, thread, own, state.facts, self._tries_cases)
        for result in op.results:
            if result.space:
                raise Unprovable(f"the buffer that `{op.name}` gives is not followed")
            if result in thread.last_uses:
                loaded = self._issuer.loaded(op, result, thread, own.leaves)
                own.leaves[result] = loaded or self._loops.unknown(state.facts, thread, result)
        own.place += 1
        if len(behaviours) > 1:
            return self._issue_any_of(state, thread, behaviours)
        own.unissued, own.model = tuple(behaviours[0].instructions), behaviours[0].state
        return True

    def _issue_any_of(self, state: State, thread: Thread, behaviours: Sequence[Behaviour]) -> bool:
        """Those that end alike are joined at once, or each such op would multiply the paths."""
        outcomes: dict[Hashable, State] = {}
        for instructions, model in behaviours:
            known = state.known.copy()
            for instruction in instructions:
                self._order.issue(known, thread.number, instruction)
            self.steps += len(instructions)
            if (key := (model, known.counts)) in outcomes:
                outcomes[key].known.join(known)
            else:
                path = outcomes[key] = state.copy()
                path.known, path.threads[thread.number].model = known, model
        self._paths += outcomes.values()
        return False


def _sites(thread: Thread, place: int) -> list[Site]:
    """That of the nearest instruction or loop."""
    steps = thread.code.steps
    for step in (*steps[place:], *reversed(steps[:place])):
        if isinstance(step, code.Issue | code.Enter):
            return [step.op.site if isinstance(step, code.Issue) else step.loop.op.site]
    return []
