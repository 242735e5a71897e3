"""`num_stages`: a loop's loads run ahead of it, into a ring of shared slots.

A load qualifies if its addresses follow from the loop's counter and carried values by arithmetic alone, and nothing in
the loop may write what it reads. The launch's own `num_stages` applies only to loads that feed a `dot`.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from tiletick.hw.iluvatar.isa.copies import CopyWait
from tiletick.hw.iluvatar.lowering.copies import copy_of, staging
from tiletick.hw.iluvatar.tile_ops import VIEWS, is_movable_load
from tiletick.sim.dtypes import I1, I32, I64
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import CmpI
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.control import Carried, ForOp, IfOp, WhileOp, YieldOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.layout import GLOBAL, MemoryId
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import all_blocks, clone
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import Subview
from tiletick.sim.tile.memory_ops import Atomic, Load, Read, Store
from tiletick.sim.tile.program import SHARED
from tiletick.sim.tile.program_ops import CoreBarrier, CoreWait, Partitions, PipeAcquire, PipeWait
from tiletick.sim.tile.value_ops import Dot

MAX_STAGES = 16
_ORDERING = (PipeWait, PipeAcquire, Partitions, CoreWait, CoreBarrier, WhileOp)
"""A load may not move above these: they may be what makes its data ready."""


def prefetch_loops(body: Region, stages: int, memories: Mapping[Value, MemoryId]) -> None:
    """`memories` tells which global memory each pointer argument is in."""
    groups = count(1)
    for block in all_blocks(body.entry):
        for loop in [op for op in block.ops if isinstance(op, ForOp)]:
            wanted = min(stages if loop.num_stages is None else loop.num_stages, MAX_STAGES)
            if wanted > 1 and (loads := _candidates(loop, body, memories)):
                place = block.ops.index(loop)
                block.ops[place:place] = _Pipeline(loop, loads, wanted, [next(groups) for _ in loads]).build()
    after_pass("prefetch_loops", body)


def _reached_memories(pointer: Value, def_use: DefUse, memories: Mapping[Value, MemoryId]) -> set[MemoryId]:
    """A pointer that is made from a number may reach any."""
    sources = def_use.sources
    pointers = reachable([pointer], sources, lambda value: value.space)
    resolved = any(value not in memories and not any(each.space for each in sources[value]) for value in pointers)
    return {*memories.values()} if resolved else {memories[value] for value in pointers if value in memories}


def written_memories(ops: Iterable[Op], def_use: DefUse, memories: Mapping[Value, MemoryId]) -> set[MemoryId]:
    pointers = (op.pointer for op in ops if isinstance(op, Store | Atomic) and op.pointer.space == GLOBAL)
    return {memory for pointer in pointers for memory in _reached_memories(pointer, def_use, memories)}


def _candidates(loop: ForOp, body: Region, memories: Mapping[Value, MemoryId]) -> list[Load]:
    ops, loads = list(loop.region.walk()), list(filter(is_movable_load, loop.body.ops))
    if not loads or any(isinstance(op, _ORDERING) for op in ops):
        return []
    def_use = DefUse(body)

    def feeds_dot(value: Value) -> bool:
        users = def_use.users[value]
        if any(isinstance(op, Dot) and value in (op.a, op.b) for op in users):
            return True
        return any(feeds_dot(op.result) for op in users if isinstance(op, (*VIEWS, arith.ExtF, arith.TruncF)))

    written = written_memories(ops, def_use, memories)
    return [
        load
        for load in loads
        if (loop.num_stages is not None or feeds_dot(load.results[0]))
        and written.isdisjoint(_reached_memories(load.pointer, def_use, memories))
        and all(op.pure for op in _addressing(loop, [load])[0])
    ]


def _addressing(loop: ForOp, loads: Sequence[Load]) -> tuple[list[Op], list[Carried]]:
    """The loop's ops and carried values that the loads need."""
    sources = {value: op.operands for op in loop.body.ops for value in op.results}
    sources |= {each.argument: [each.next] for each in loop.carried}
    needed = reachable((value for load in loads for value in load.operands), sources)
    ops = [op for op in loop.body.ops if not needed.isdisjoint(op.results)]
    return ops, [each for each in loop.carried if each.argument in needed]


class _Pipeline:
    """The loop gains a second set of the carried values that addresses need, `stages - 1` iterations ahead."""

    def __init__(self, loop: ForOp, loads: Sequence[Load], stages: int, groups: Sequence[int]) -> None:
        self.loop, self.stages = loop, stages
        self.ops, self.carried = _addressing(loop, loads)
        self.groups = dict(zip(loads, groups))
        self.allocs = {load: staging(load, stages) for load in loads}
        self.code = OpBuilder(loop.site, list(self.allocs.values()))

    def build(self) -> list[Op]:
        """Rewrites the loop, and returns what goes before it."""
        code, loop, distance = self.code, self.loop, self.stages - 1
        ahead = [each.initial for each in self.carried]
        for number in range(distance):
            ahead = self._fill(loop.lower, number, ahead, code.constant(number, I32))
        initial = [code.constant(0, I32), *ahead]

        turn, *ahead = arguments = [Value(value.type) for value in initial]
        with code.region() as rewritten:
            ahead = self._fill(loop.index, distance, ahead, self._later_turn(turn, distance))
            for op in loop.body.ops:
                if isinstance(op, Load) and op in self.groups:
                    slot = self._slot(op, turn)
                    wait = CopyWait.build(op.site, group_id=self.groups[op], takes_all=False)
                    code.ops += [wait, Read(op.site, [slot], op.results)]
                elif not op.is_terminator:
                    code.ops.append(op)
            following = [self._later_turn(turn, 1), *ahead]
        added = map(Carried, initial, arguments, following, [Value(value.type) for value in initial])
        carried = [*loop.carried, *added]
        loop.body.ops = rewritten.entry.ops
        loop.carried = carried
        return code.ops

    def _later_turn(self, turn: Value, iterations: int) -> Value:
        return self.code.binary(arith.RemSI, self.code.binary(arith.AddI, turn, iterations), self.stages)

    def _fill(self, start: Value, iterations: int, carried: list[Value], slot: Value) -> list[Value]:
        """Starts the loads of so many iterations past `start`, if the loop goes that far.

        Returns the carried values after that iteration.
        """
        code, loop = self.code, self.loop
        index = code.binary(arith.AddI, start, code.binary(arith.MulI, loop.step, iterations))
        copies = {loop.index: index} | {each.argument: value for each, value in zip(self.carried, carried)}
        with code.region() as taken:
            code.ops += [clone(op, copies) for op in self.ops]
            for load, group in self.groups.items():
                buffer = self._slot(load, slot)
                code.ops.append(copy_of(clone(load, dict(copies)), buffer, group))
            code.create(YieldOp, [copies.get(each.next, each.next) for each in self.carried])
        with code.region() as skipped:
            code.create(YieldOp, carried)
        exists = code.emit(CmpI, [index, loop.upper], I1, predicate="slt" if index.dtype.kind == "int" else "ult")
        results = [Value(value.type) for value in carried]
        code.create(IfOp, [exists], results, taken, skipped)
        return results

    def _slot(self, load: Load, slot: Value) -> Value:
        (ring,), shape = self.allocs[load].results, load.results[0].shape
        offsets: list[Index] = [self.code.emit(arith.ExtSI, [slot], I64), *[0] * len(shape)]
        operands = [ring, *offsets, 1, *shape, *[1] * len(offsets)]
        return self.code.emit(Subview, operands, BufferType(ring.dtype, shape, SHARED), dropped=(0,))
