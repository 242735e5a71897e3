"""Which orderings between pipes a stream needs.

Each block is a row of steps, in which a loop or a branch is one step that does all that its inside does. Two accesses
that conflict are ordered in the innermost block that holds both, by a set after one step and a wait before the other.
A block that is entered runs to its end, so the two always pair up, whatever the trip counts and the branches taken.
An edge may reach back to an earlier run of its block: one run back, or as many as the buffer has slots.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tiletick.hw.ascend.lowering.storage import PRODUCTS, Memories, Storage, Touch, is_fence
from tiletick.sim.ir.control import is_program_loop
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import blocks_of
from tiletick.sim.legacy import LOOPS

_PIPES = ("S", "MTE2", "MTE1", "M", "V", "FIX", "MTE3")
_IN_ORDER = ("S", "M")
_NEVER = -(1 << 30)

Clock = dict[str, int]
"""For each pipe, the latest step up to which its work is known to be done."""


class Step(NamedTuple):
    op: Op
    touches: Sequence[Touch]
    part: str = ""
    """A product is three steps, "a", "b" and "c", since it can wait and set between them."""
    branches: Sequence[Sequence[Touch]] = ()
    drains: bool = False
    leaves_trace: bool = True
    """If not, whatever must wait for this step waits for the next one anyway."""


@dataclass(eq=False)
class Edge:
    """`target` waits before one step for what `source` did up to another. On one pipe, it is a barrier."""

    block: Block
    source: str
    target: str
    after: Step
    before: Step
    distance: int
    """How many runs of the block the set comes before the wait."""
    adjacent: bool = False
    """The set comes right before the wait."""


class _Latest:
    """The last step at which each pipe read and wrote each storage."""

    def __init__(self) -> None:
        self.steps: dict[Storage, dict[tuple[str, bool], int]] = defaultdict(dict)

    def add(self, touches: Iterable[Touch], step: int) -> "_Latest":
        for storage, pipe, writes in touches:
            self.steps[storage][pipe, writes] = step
        return self


class EdgeFinder:
    def __init__(self, memories: Memories, ignored_space: str | None, inter_no_alias: bool) -> None:
        """In `ignored_space` the pipes order themselves. `inter_no_alias` is the option of that name."""
        self._inter_no_alias = inter_no_alias
        self.edges: list[Edge] = []
        self._memories, self._ignored = memories, ignored_space
        self._hosts = [storage for storage in memories.storages if storage.host in (None, storage)]
        self._opening_barriers: dict[Block, list[str]] = {}
        self._neighbours: dict[Storage, list[Storage]] = {}

    def visit(self, block: Block, loop: Op | None = None, above: Sequence[Block] = ()) -> list[Touch]:
        """`above` are the blocks round this one, as far as the nearest `loop`. Returns all that the block touches."""
        steps = [step for op in block.ops for step in self._steps(op, block, loop, above)]
        steps = [self._padding(*pair) for pair in pairwise(steps)] + steps[-1:]
        needs: list[dict[tuple[str, str], int]] = [{} for _ in steps]
        latest = _Latest()

        def need(index: int, pipes: tuple[str, str], time: int) -> None:
            needs[index][pipes] = max(time, needs[index].get(pipes, _NEVER))

        for index, step in enumerate(steps):
            for pipes, earlier, _ in self._conflicts(step.touches, latest):
                need(index, pipes, earlier)
            latest.add(step.touches if step.leaves_trace else (), index)
        for index, step in enumerate(steps if loop else ()):
            for pipes, later, rotating in self._repeated_conflicts(block, step, index, latest, loop):
                if rotating is None or rotating.home not in above:  # else its home orders it, slots apart
                    distance = rotating.slots if rotating and rotating.home is block else 1
                    need(index, pipes, later - distance * len(steps))
        for step, wanted in zip(steps, needs):
            for pipe in self._opening_barriers.get(blocks_of(step.op)[-1], ()) if step.op.name in LOOPS else ():
                wanted.pop((pipe, pipe), None)  # so a loop that does not run costs nothing
        edges = _fewest_edges(block, steps, needs)
        first_use = {touch.pipe: step for step in reversed(steps) for touch in step.touches}
        barriers = [edge for edge in edges if edge.source == edge.target]
        self._opening_barriers[block] = [edge.target for edge in barriers if edge.before is first_use[edge.target]]
        self.edges += edges
        return list(dict.fromkeys(touch for step in steps for touch in step.touches))

    def _steps(self, op: Op, block: Block, loop: Op | None, above: Sequence[Block]) -> list[Step]:
        if op.regions:
            loop, above = (op, ()) if op.name in LOOPS else (loop, (*above, block))
            parts = [self.visit(inner, loop, above) for inner in blocks_of(op)]
            touches = [touch for part in parts for touch in part]
            return [Step(op, touches, branches=() if loop is op else parts)] if touches else []
        if is_fence(op) or (op.name == "pipe_barrier" and op.attributes["pipe"].endswith("ALL")):
            return [Step(op, (), drains=True)]
        if op.name in PRODUCTS and not op.group("per_channel_bias"):
            return [Step(op, self._memories.touches(op, [part]), part) for part in "abc"]
        touches = self._memories.touches(op)
        return [Step(op, touches)] if touches else []

    def _padding(self, step: Step, following: Step) -> Step:
        """A branch that fills a buffer before a masked load is ordered inside itself, as a part of that load.

        Ordered from outside, it would hold up every load, and most tiles are whole and skip it.
        """
        pipes = {touch.pipe for touch in step.touches}
        as_load = [Touch(storage, "MTE2", True) for storage, _, _ in step.touches]
        if len(step.branches) != 1 or len(pipes) != 1 or not all(touch.writes for touch in step.touches):
            return step
        if not set(as_load) <= set(following.touches):
            return step
        (pipe,), (inside,) = pipes, blocks_of(step.op)
        first, last = Step(inside.ops[0], ()), Step(inside.ops[-1], ())
        self.edges.append(Edge(inside, pipe, "MTE2", last, last, 0, adjacent=True))
        if pipe != "MTE2":
            self.edges.append(Edge(inside, "MTE2", pipe, first, first, 0, adjacent=True))
        return Step(step.op, as_load, leaves_trace=False)

    def _conflicts(
        self, touches: Iterable[Touch], latest: _Latest, between_programs: bool = False
    ) -> Iterator[tuple[tuple[str, str], int, Storage | None]]:
        """The two pipes, the other access's step, and the storage if both use the same one and it rotates."""
        for storage, pipe, writes in touches:
            if storage not in self._neighbours:
                self._neighbours[storage] = [other for other in self._hosts if storage.overlaps(other)]
            for other in self._neighbours[storage]:
                for (source, wrote), step in latest.steps.get(other, {}).items():
                    in_order = source == pipe and pipe in _IN_ORDER
                    handshake = storage.space == self._ignored and source != pipe
                    # Programs share no global bytes. Even so, the vendor's compiler orders a program's loads and
                    # stores against those of the one before, if they are on two pipes and through one argument.
                    apart = between_programs and storage.space == GLOBAL and (source == pipe or storage.arguments != 1)
                    if (writes or wrote) and not (in_order or handshake or apart):
                        yield (source, pipe), step, storage if other is storage and storage.slots > 1 else None

    def _repeated_conflicts(
        self, block: Block, step: Step, index: int, latest: _Latest, loop: Op | None
    ) -> Iterator[tuple[tuple[str, str], int, Storage | None]]:
        """Those with an earlier run of the block. A loop or a branch has ordered most of those with itself."""

        def repeated(touches: Sequence[Touch]) -> list[Touch]:
            return [touch for touch in touches if not (self._inter_no_alias and touch.storage.space == GLOBAL)]

        for conflict in self._conflicts(repeated(step.touches), latest, is_program_loop(loop)):
            if conflict[1] > index or (conflict[1] == index and not step.op.regions):
                yield conflict
        for one in step.branches:
            for other in step.branches:
                for conflict in self._conflicts(repeated(one), _Latest().add(other, index), is_program_loop(loop)):
                    if one is not other or (conflict[2] and conflict[2].home is block):
                        yield conflict


def _fewest_edges(block: Block, steps: Sequence[Step], needs: Sequence[dict[tuple[str, str], int]]) -> list[Edge]:
    """Runs the block as often as its longest need reaches back, adding an edge only where none implies it.

    A need is the time of the access to wait for: its step, less the number of steps for each run further back.
    """
    count = len(steps)
    runs = 1 - min((time // count for wanted in needs for time in wanted.values()), default=0)
    chosen: list[list[tuple[str, str, int]]] = [[] for _ in steps]
    knows: dict[str, Clock] = {pipe: dict.fromkeys(_PIPES, -1) for pipe in _PIPES}
    history: list[dict[str, Clock]] = []

    def wait(source: str, target: str, time: int) -> None:
        if source == target:
            knows[target] = knows[target] | {target: len(history) - 1}
            return
        learnt = history[time][source] | {source: time}
        # A wait on the scalar pipe holds up all that is issued later. The scalar pipe's own accesses are posted.
        for pipe in _PIPES if target == "S" else (target,):
            known = knows[pipe]
            knows[pipe] = {p: known[p] if p == target == "S" else max(known[p], learnt[p]) for p in _PIPES}

    for run in range(max(runs, 1)):
        for index, step in enumerate(steps):
            if step.drains:
                knows = {pipe: dict.fromkeys(_PIPES, len(history) - 1) for pipe in _PIPES}
            for source, target, time in chosen[index]:
                wait(source, target, time + run * count)
            ordered = sorted(needs[index].items(), key=lambda need: (need[0][0] == need[0][1], -need[1]))
            for (source, target), time in ordered:
                if time // count == -run and knows[target][source] < time + run * count:
                    # The scalar pipe issues the wait itself, so its latest set costs no overlap, and needs no priming.
                    time = index - 1 if source == "S" else time
                    chosen[index].append((source, target, time))
                    wait(source, target, time + run * count)
            history.append(dict(knows))
    return [
        Edge(block, source, target, step, step, 0, adjacent=True)
        if source == "S"
        else Edge(block, source, target, steps[time % count], step, -(time // count))
        for step, waits in zip(steps, chosen)
        for source, target, time in waits
    ]
