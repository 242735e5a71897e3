"""How many ops each block, or each iteration of a loop, will run, counted from its bounds and branches alone.

A sample may miss the pattern of uneven work, such as the triangles of causal attention. The counts show that.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tiletick.sim.dataflow import is_target_op
from tiletick.sim.dtypes import Array
from tiletick.sim.folding import program_loop
from tiletick.sim.launch import Launch
from tiletick.sim.program import Block, Op, Region, Stream, Value
from tiletick.sim.scalars import SCALAR_OPS, converter, scalar_function
from tiletick.sim.tiles.ssa import blocks_of, inside, sources_of, steering, upstream, yielded

Known = dict[Value, Any]
_Step = Callable[[Known], float]
"""Adds its results to what is known, and returns how many of the target's ops it stands for."""

_PROBES = 8
"""So many of a loop's iterations stand for all, unless it carries something that steers."""
_MOST_TURNS = 100_000
_UNCOUNTABLE = (KeyError, ArithmeticError)
"""The path depends on memory, or does not seem to end. The run itself reports what is wrong."""


def work_of_blocks(launch: Launch, blocks: Sequence[int]) -> Array | None:
    """None if all blocks take the same path, or if their paths cannot be told without running them."""
    counters = [_Counter(stream.body.entry) for stream in launch.kernel.streams if _is_structured(stream.body)]
    indices = [op.results[0] for each in launch.kernel.streams for op in each.body.walk() if op.name == "block_index"]
    if len(counters) < len(launch.kernel.streams) or all(each.needed.isdisjoint(indices) for each in counters):
        return None
    total = np.zeros(len(blocks))
    for stream, counter in zip(launch.kernel.streams, counters):
        if (work := counter.counts(_given(launch, stream), indices, blocks)) is None:
            return None
        total += work
    return total


def work_of_programs(launch: Launch, programs: int) -> Array | None:
    """The same for the programs of a folded launch."""
    total = np.zeros(programs)
    for stream in launch.kernel.streams:
        loop = program_loop(stream.body.entry)
        if loop is None or not _is_structured(stream.body):
            return None
        body = loop.regions[0].entry
        counter, (index, *carried) = _Counter(body), body.arguments
        known = _Counter(stream.body.entry).values_before(loop, _given(launch, stream))
        if known is None or not counter.needed.isdisjoint(carried):
            return None
        if (work := counter.counts(known, [index], range(programs if index in counter.needed else 1))) is None:
            return None
        total += work
    return total


def _given(launch: Launch, stream: Stream) -> Known:
    """The arguments, and the position of the first thread."""
    position = {"block_index": 0, "block_count": launch.blocks, "sub_index": 0, "sub_count": stream.copies}
    known: Known = dict(zip(stream.body.entry.arguments, launch.arguments))
    return known | {op.results[0]: position[op.name] for op in stream.body.walk() if op.name in position}


def work_of_iterations(loop: Op) -> Callable[[Known, range], Array | None]:
    """The same for a `for` loop, given the values that it begins with and its indices."""
    body = loop.regions[0].entry
    counter, (index, *carried) = _Counter(body), body.arguments
    if index not in counter.needed or not counter.needed.isdisjoint(carried):
        return lambda known, indices: None
    return lambda known, indices: counter.counts(known, [index], indices)


def _is_structured(body: Region) -> bool:
    return not any(op.successors for op in body.walk())


class _Counter:
    """Runs only the ops that steer a block."""

    def __init__(self, block: Block) -> None:
        body = Region([block])
        self._sources = sources_of(body, steered=True)
        self.needed = self._steering(body.walk())
        self._constants: Known = {}
        self._ops, self._run = block.ops, self._block(block)

    def counts(self, known: Known, varying: Sequence[Value], numbers: Sequence[int]) -> Array | None:
        """The work when the `varying` values are each of the numbers in turn."""
        known, work = known | self._constants, []
        try:
            for number in numbers:
                for value in varying:
                    known[value] = number
                work.append(self._run(known))
        except _UNCOUNTABLE:
            return None
        return np.array(work, float)

    def values_before(self, op: Op, known: Known) -> Known | None:
        """The values that steer, as they are when one of the block's own ops is reached."""
        known = known | self._constants
        try:
            self._block(Block(ops=self._ops[: self._ops.index(op)]))(known)
        except _UNCOUNTABLE:
            return None
        return known

    def _steering(self, ops: Iterable[Op]) -> set[Value]:
        return upstream((value for op in ops for value in steering(op)), self._sources)

    def _block(self, block: Block) -> _Step:
        fixed = sum(map(is_target_op, block.ops))
        steps = [step for op in block.ops if (step := self._step(op))]
        return lambda known: fixed + sum([step(known) for step in steps])

    def _step(self, op: Op) -> _Step | None:
        if op.name == "for":
            return self._for(op)
        if op.name == "while":
            return self._while(op)
        if op.name in ("if", "scope"):
            return self._branch(op)
        if op.name == "constant" and op.results[0] in self.needed:
            self._constants[op.results[0]] = converter(op.results[0].dtype)(op.attributes["value"])
        if op.name not in SCALAR_OPS or op.results[0] not in self.needed:
            return None
        function, result, operands = scalar_function(op), op.results[0], op.operands

        def step(known: Known) -> float:
            known[result] = function(*[known[operand] for operand in operands])
            return 0

        return step

    def _pass(self, known: Known, values: Sequence[Value], targets: Sequence[Value]) -> None:
        known.update({target: known[value] for value, target in zip(values, targets) if target in self.needed})

    def _branch(self, op: Op) -> _Step:
        ways = [(block, self._block(block)) for block in (*blocks_of(op), Block())]

        def step(known: Known) -> float:
            block, run = ways[op.name == "if" and not known[op.operands[0]]]
            self._pass(known, op.operands, block.arguments)
            work = run(known)
            self._pass(known, yielded(block), op.results)
            return work

        return step

    def _for(self, op: Op) -> _Step:
        block = op.regions[0].entry
        run, (index, *carried) = self._block(block), block.arguments
        carries = not self.needed.isdisjoint(carried)
        probes = _MOST_TURNS if carries else _PROBES if index in self._steering(inside(op)) else 1

        def step(known: Known) -> float:
            lower, upper, stride = (known[value] for value in op.operands[:3])
            indices = range(lower, upper, max(stride, 1))
            trips, work = len(indices), 0.0
            if carries and trips > probes:
                raise OverflowError
            probed = min(probes, trips)
            self._pass(known, op.operands[3:], carried)
            for probe in range(probed):
                known[index] = indices[(2 * probe + 1) * trips // (2 * probed)]
                work += run(known) * trips / probed
                self._pass(known, yielded(block), carried)
            self._pass(known, carried, op.results)
            return work

        return step

    def _while(self, op: Op) -> _Step:
        head, body = blocks_of(op)
        test, run, (condition,) = self._block(head), self._block(body), steering(op)

        def step(known: Known) -> float:
            work, passed = 0.0, op.operands
            for _ in range(_MOST_TURNS):
                self._pass(known, passed, head.arguments)
                work += test(known)
                if not known[condition]:
                    self._pass(known, yielded(head), op.results)
                    return work
                self._pass(known, yielded(head), body.arguments)
                work += run(known)
                passed = yielded(body)
            raise OverflowError

        return step
