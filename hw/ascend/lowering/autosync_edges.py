"""Which orderings between pipes a stream needs.

Each block is a row of nodes. A loop or a branch is one node, which makes all the accesses that are inside it, so two
accesses that conflict meet in the innermost block that holds both. That is where `sim.ir.flag_placement` orders them.
An edge may reach back to an earlier run of its block: one run back, or as many as the buffer has slots.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from tiletick.hw.ascend.a2.isa.mmad import Mmad
from tiletick.hw.ascend.chip import ALL
from tiletick.hw.ascend.lowering.pipes import PipeRoles
from tiletick.hw.ascend.lowering.points_to import MemoryObject, PipeAccess, PointsTo
from tiletick.hw.ascend.ops import AscendOp
from tiletick.hw.ascend.sync_ops import BarrierOp
from tiletick.sim.ir.control import IfOp, LoopOp, RegionOp, is_program_loop
from tiletick.sim.ir.flag_placement import FlagPoints, ordering, stalling
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import Nesting
from tiletick.sim.machine.hardware import Hardware

_NEVER = -(1 << 30)

Pair = tuple[str, str]
"""The pipe that sets a flag, and the pipe that waits for it."""
Clock = dict[str, int]
"""For each pipe, the latest node up to which its work is known to be done."""
_Conflict = tuple[Pair, int, MemoryObject | None]
"""The two pipes, the node of the other access, and the memory if both use the same one and it has several slots."""


class SyncNode(NamedTuple):
    op: Op
    accesses: Sequence[PipeAccess] = ()
    role: str = ""
    """A product is three nodes, one for each of its matrices, since it can wait and set between them."""
    arms: Sequence[Sequence[PipeAccess]] = ()
    """For a branch: the accesses of each arm."""
    drains: bool = False
    """All pipes are idle after it."""
    is_awaited: bool = True
    """If not, whatever must wait for this node waits for the next one anyway."""


@dataclass(eq=False)
class Edge:
    """`target` waits at one point for what `source` did up to another. On one pipe, it is a barrier."""

    block: Block
    source: str
    target: str
    points: FlagPoints[Op]
    distance: int = 0
    """How many runs of the block the set comes before the wait."""
    set_role: str = ""
    wait_role: str = ""
    """Those of the nodes at its ends."""

    @property
    def stalls(self) -> bool:
        """Whether the set stands right before the wait."""
        return self.points.set_at == self.points.wait_at


def points_between(nesting: Nesting, earlier: Op, later: Op) -> FlagPoints[Op]:
    points = ordering(nesting, earlier, later)
    assert points, "a stream's body holds all its ops"
    return points


class _Extents:
    """Memories that cover the same bytes share an extent. A long program has many buffers, but few extents."""

    def __init__(self, hosts: Sequence[MemoryObject]) -> None:
        self.number = {memory: number for number, memory in enumerate(hosts)}
        self._firsts: dict[Hashable, MemoryObject] = {}
        self.of = {memory: self._firsts.setdefault(memory.extent, memory) for memory in hosts}
        """The first memory with an extent stands for it."""
        self._overlapping: dict[MemoryObject, list[MemoryObject]] = {}

    def overlapping(self, memory: MemoryObject) -> list[MemoryObject]:
        extent = self.of[memory]
        if extent not in self._overlapping:
            self._overlapping[extent] = [other for other in self._firsts.values() if extent.overlaps(other)]
        return self._overlapping[extent]


@dataclass
class _LastUse:
    """Of one extent, by one pipe, for reading or for writing."""

    rank: tuple[int, int]
    """Conflicts are listed by memory, and then in the order of first use. That breaks ties between waits."""
    pipe: str
    writes: bool
    nodes: dict[MemoryObject, int]
    """The last two memories. A memory with slots conflicts with itself otherwise than with the rest."""


class _LastAccesses:
    """The last node at which each pipe read and wrote each extent."""

    def __init__(self, extents: _Extents) -> None:
        self._extents = extents
        self._uses: dict[MemoryObject, dict[tuple[str, bool], _LastUse]] = defaultdict(dict)
        self._count = 0

    def add(self, accesses: Iterable[PipeAccess], node: int) -> "_LastAccesses":
        for memory, pipe, writes in accesses:
            self._count += 1
            uses, rank = self._uses[self._extents.of[memory]], (self._extents.number[memory], self._count)
            if (use := uses.get((pipe, writes))) is None:
                use = uses[pipe, writes] = _LastUse(rank, pipe, writes, {})
            use.rank = min(use.rank, rank)
            use.nodes.pop(memory, None)
            use.nodes[memory] = node
            if len(use.nodes) > 2:
                del use.nodes[next(iter(use.nodes))]
        return self

    def overlapping(self, memory: MemoryObject) -> list[_LastUse]:
        extents = [extent for extent in self._extents.overlapping(memory) if extent in self._uses]
        return sorted((use for extent in extents for use in self._uses[extent].values()), key=attrgetter("rank"))


class EdgeFinder:
    def __init__(
        self, points_to: PointsTo, nesting: Nesting, hardware: Hardware, ignored_space: str | None, inter_no_alias: bool
    ) -> None:
        """In `ignored_space` the pipes order themselves. `inter_no_alias` is the option of that name."""
        self.edges: list[Edge] = []
        self._points_to, self._nesting, self._hardware = points_to, nesting, hardware
        self._ignored, self._inter_no_alias = ignored_space, inter_no_alias
        self._roles = PipeRoles.of(hardware)
        self._in_order = {pipe.name for pipe in hardware.pipes if pipe.ordered}
        self._extents = _Extents([memory for memory in points_to.objects if memory.host in (None, memory)])
        self._opening_barriers: dict[Block, list[str]] = {}
        """The pipes that have a barrier before their first use in each block."""

    def visit(self, block: Block, loop: Op | None = None, above: Sequence[Block] = ()) -> list[PipeAccess]:
        """`above` are the blocks around this one, as far as the nearest `loop`. Returns all the block's accesses."""
        ops = [op for op in block.ops if op.regions or isinstance(op, AscendOp)]
        nodes = [node for op in ops for node in self._nodes(op, block, loop, above)]
        self._opening_barriers[block] = []
        if not nodes:
            return []
        nodes = [self._as_part_of_load(*pair) for pair in pairwise(nodes)] + nodes[-1:]
        needs: list[dict[Pair, int]] = [{} for _ in nodes]
        last = _LastAccesses(self._extents)
        for index, (node, wanted) in enumerate(zip(nodes, needs)):
            for pipes, earlier, _ in self._conflicts(node.accesses, last):
                if earlier > wanted.get(pipes, _NEVER):
                    wanted[pipes] = earlier
            if node.is_awaited:
                last.add(node.accesses, index)
        for index, (node, wanted) in enumerate(zip(nodes, needs) if loop else ()):
            for pipes, later, rotating in self._carried_conflicts(block, node, index, last, loop):
                if rotating is None or rotating.home not in above:  # or else the block that allocates it orders them
                    distance = rotating.slots if rotating and rotating.home is block else 1
                    wanted[pipes] = max(later - distance * len(nodes), wanted.get(pipes, _NEVER))
        for node, wanted in zip(nodes, needs):
            if isinstance(node.op, LoopOp):
                for pipe in self._opening_barriers[node.op.body]:
                    wanted.pop((pipe, pipe), None)  # the body's own will do, and costs nothing if the loop does not run
        first_use = {access.pipe: node for node in reversed(nodes) for access in node.accesses}
        for node, waits in zip(nodes, _fewest_waits(nodes, needs, self._hardware)):
            for source, target, time in waits:
                self.edges.append(self._edge(block, source, target, nodes, time, node))
                if source == target and node is first_use[target]:
                    self._opening_barriers[block].append(target)
        return list(dict.fromkeys(access for node in nodes for access in node.accesses))

    def _edge(
        self, block: Block, source: str, target: str, nodes: Sequence[SyncNode], time: int, waiter: SyncNode
    ) -> Edge:
        if source == self._roles.scalar:
            return Edge(block, source, target, stalling(waiter.op))
        run, index = divmod(time, len(nodes))
        points = points_between(self._nesting, nodes[index].op, waiter.op)
        return Edge(block, source, target, points, -run, nodes[index].role, waiter.role)

    def _nodes(self, op: Op, block: Block, loop: Op | None, above: Sequence[Block]) -> list[SyncNode]:
        if isinstance(op, RegionOp):
            loop, above = (op, ()) if isinstance(op, LoopOp) else (loop, (*above, block))
            parts = [self.visit(inner, loop, above) for inner in op.blocks]
            accesses = [access for part in parts for access in part]
            return [SyncNode(op, accesses, arms=parts if isinstance(op, IfOp) else ())] if accesses else []
        assert isinstance(op, AscendOp)
        if op.is_fence or (isinstance(op, BarrierOp) and op.drained == ALL):
            return [SyncNode(op, drains=True)]
        if isinstance(op, Mmad) and not op.per_channel_bias:
            roles = (Mmad.a.role, Mmad.b.role, Mmad.c.role)
            return [SyncNode(op, self._points_to.accesses(op, self._hardware, role), role) for role in roles]
        accesses = self._points_to.accesses(op, self._hardware)
        return [SyncNode(op, accesses)] if accesses else []

    def _as_part_of_load(self, node: SyncNode, following: SyncNode) -> SyncNode:
        """A branch that fills a buffer before a masked load is ordered inside itself, as a part of that load.

        Ordered from outside, it would hold up every load, and most tiles are whole and skip it.
        """
        if not isinstance(node.op, IfOp) or len(node.arms) != 1:
            return node
        load, pipes = self._roles.load, {access.pipe for access in node.accesses}
        as_load = [PipeAccess(access.memory, load, True) for access in node.accesses]
        only_fills = len(pipes) == 1 and all(access.writes for access in node.accesses)
        if not only_fills or not set(as_load) <= set(following.accesses):
            return node
        [pipe], arm = pipes, node.op.then_block
        self.edges.append(Edge(arm, pipe, load, stalling(arm.ops[-1])))
        if pipe != load:
            self.edges.append(Edge(arm, load, pipe, stalling(arm.ops[0])))
        return SyncNode(node.op, as_load, is_awaited=False)

    def _conflicts(
        self, accesses: Iterable[PipeAccess], last: _LastAccesses, between_programs: bool = False
    ) -> Iterator[_Conflict]:
        for memory, pipe, writes in accesses:
            for use in last.overlapping(memory):
                source = use.pipe
                in_order = source == pipe and pipe in self._in_order
                handshake = memory.space == self._ignored and source != pipe
                # Programs share no global bytes. Even so, the vendor's compiler orders a program's loads and
                # stores against those of the one before, if they are on two pipes and through one argument.
                apart = between_programs and memory.space == GLOBAL and (source == pipe or memory.arguments != 1)
                if (writes or use.writes) and not (in_order or handshake or apart):
                    for other, node in use.nodes.items():
                        yield (source, pipe), node, memory if other is memory and memory.slots > 1 else None

    def _carried_conflicts(
        self, block: Block, node: SyncNode, index: int, last: _LastAccesses, loop: Op | None
    ) -> Iterator[_Conflict]:
        """Those with an earlier run of the block.

        A loop has ordered its own iterations, and a branch each arm against itself, except in this block's slots.
        """

        def conflicts(accesses: Sequence[PipeAccess], others: _LastAccesses) -> Iterator[_Conflict]:
            aliasing = [access for access in accesses if not (self._inter_no_alias and access.memory.space == GLOBAL)]
            return self._conflicts(aliasing, others, is_program_loop(loop))

        for pipes, later, rotating in conflicts(node.accesses, last):
            if later > index or (later == index and not node.op.regions):
                yield pipes, later, rotating
        for one in node.arms:
            for other in node.arms:
                for pipes, _, rotating in conflicts(one, _LastAccesses(self._extents).add(other, index)):
                    if one is not other or (rotating and rotating.home is block):
                        yield pipes, index, rotating


def _fewest_waits(
    nodes: Sequence[SyncNode], needs: Sequence[dict[Pair, int]], hardware: Hardware
) -> list[list[tuple[str, str, int]]]:
    """For each node, the source, target and time of the needs that no other wait implies.

    A need's time is that of the access to wait for: its node, less the number of nodes for each run further back.
    The block is played through with vector clocks, as often as its longest need reaches back.
    """
    pipes, count = [pipe.name for pipe in hardware.pipes], len(nodes)
    scalar = pipes[0]
    runs = 1 - min((time // count for wanted in needs for time in wanted.values()), default=0)
    chosen: list[list[tuple[str, str, int]]] = [[] for _ in nodes]
    knows: dict[str, Clock] = {pipe: dict.fromkeys(pipes, -1) for pipe in pipes}
    history: list[dict[str, Clock]] = []

    def wait(source: str, target: str, time: int) -> None:
        if source == target:
            knows[target] = knows[target] | {target: len(history) - 1}
            return
        learnt = history[time][source] | {source: time}
        if target == scalar:
            del learnt[scalar]  # its own accesses are posted, so they may still be in flight
        for pipe in pipes if target == scalar else (target,):  # the scalar pipe issues all later instructions
            known = knows[pipe]
            knows[pipe] = known | {other: done for other, done in learnt.items() if done > known[other]}

    for run in range(max(runs, 1)):
        for index, node in enumerate(nodes):
            if node.drains:
                knows = {pipe: dict.fromkeys(pipes, len(history) - 1) for pipe in pipes}
            for source, target, time in chosen[index]:
                wait(source, target, time + run * count)
            # Flags before barriers, and the latest first, as those imply the most.
            ordered = sorted(needs[index].items(), key=lambda need: (need[0][0] == need[0][1], -need[1]))
            for (source, target), time in ordered:
                if time // count == -run and knows[target][source] < time + run * count:
                    # The scalar pipe issues the wait itself, so its latest set costs no overlap, and needs no priming.
                    time = index - 1 if source == scalar else time
                    chosen[index].append((source, target, time))
                    wait(source, target, time + run * count)
            history.append(dict(knows))
    return chosen
