"""Goes through every op of every program of a launch, and names the programs that must still be simulated."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.evaluation.views import Views, memory_number
from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Block, Op, Touch
from tiletick.sim.ir.values import Value
from tiletick.sim.sampling.coverage.boxes import Boxes, strided
from tiletick.sim.sampling.coverage.dependence import (
    Dependence,
    address_operands,
    indices_into_tile,
    is_instruction,
    scalar_divisor,
)
from tiletick.sim.sampling.coverage.evaluation import evaluate
from tiletick.sim.sampling.coverage.lanes import Lanes
from tiletick.sim.sampling.coverage.overlaps import MOST_RUNS, Footprints, Suspect, conflict, find_overlaps
from tiletick.sim.sampling.coverage.paths import Paths, mixed
from tiletick.sim.sampling.coverage.sample import Sample
from tiletick.sim.sampling.coverage.subject import Subject, Undecidable, asserted, has_exact_touches
from tiletick.sim.sampling.coverage.tile_accesses import ACCESSES, TileAccess, range_of_tile

_ALIGNMENT = 32
"""Bytes. How an instruction is carried out, and whether it can be, depends on what is a multiple of this."""
_SMALL = 8
"""An instruction's integers are told apart up to here, as ids and modes. Larger ones are sizes."""


class Review(NamedTuple):
    uncovered: Array
    """Cells that do something that the sample did not."""
    suspects: Sequence[Suspect]
    is_spliced: bool
    """As in `Paths`."""
    has_open_assertion: bool
    """Whether the condition of some assertion depends on data."""


def review(subject: Subject, sample: Sample) -> Review:
    """Raises Undecidable."""
    try:
        return _Reviewer(subject, sample).review()
    except (IndexError, ValueError) as error:  # the run itself reports a malformed op, with its line
        raise Undecidable(f"an op does not fit its operands ({error})") from error


class _Reviewer:
    def __init__(self, subject: Subject, sample: Sample) -> None:
        self._subject, self._sample, self._paths = subject, sample, Paths(sample)
        self._dependences = [Dependence(stream.body) for stream in subject.streams]
        self._dependence = self._dependences[0]
        """Of the stream that is being evaluated."""
        self._tile_access = cache(TileAccess)
        self._has_instructions = cache(lambda block: any(map(is_instruction, block.ops)))
        views = [given for given in subject.arguments if isinstance(given, View)]
        self._scratch = {memory_number(view) for view in views if view.allocation.name in subject.scratch}
        self._contended = self._contended_memories()
        self._footprints: dict[int, list[Footprints]] = defaultdict(list)
        self._boxes = 0
        self._faults: dict[tuple[str, Op], list[Array]] = defaultdict(list)
        """By kind of finding: the cells in which an op seems to have one."""
        self._has_open_assertion = False
        self._noted: dict[Value, tuple[Lanes, Array]] = {}
        """The buffers that are already part of the path, and for which lanes."""

    def review(self) -> Review:
        for stream, dependence in zip(self._subject.streams, self._dependences):
            self._dependence = dependence
            for threads in evaluate(self._subject, stream, dependence, self, by_iteration=self._sample.by_iteration):
                self._paths.finish(threads, stream.body)
        suspects = []
        for (kind, op), parts in self._faults.items():
            cells = np.unique(np.concatenate(parts))
            suspects.append(Suspect(kind, frozenset({op.site}), cells[:1], cells))
        for footprints in self._footprints.values():
            suspects += find_overlaps(footprints, self._sample, self._paths)
        return Review(self._paths.uncovered(), suspects, self._paths.is_spliced, self._has_open_assertion)

    def _contended_memories(self) -> set[int]:
        """The global buffers in which two accesses could race. Of the others, only the bounds matter."""
        modes = defaultdict(set)
        for stream, dependence in zip(self._subject.streams, self._dependences):
            arguments = dict(zip(stream.body.entry.arguments, self._subject.arguments))
            for op in stream.body.walk():
                for buffer, mode, *_ in _known_touches(op):
                    for origin in reachable([buffer], dependence.sources, lambda value: value.space):
                        if isinstance(given := arguments.get(origin), View):
                            modes[memory_number(given)].add(mode)
        return {memory for memory, used in modes.items() if any(conflict(a, b) for a in used for b in used)}

    def block(self, block: Block, lanes: Lanes, active: Array) -> None:
        self._paths.enter(block, lanes, active, counted=self._has_instructions(block))

    def loop(self, op: Op, outer: Lanes, inner: Lanes, trips: Array) -> None:
        self._paths.leave_loop(op, outer, inner, trips)

    def op(self, op: Op, lanes: Lanes, active: Array) -> None:
        if divisor := scalar_divisor(op):
            if divisor in self._dependence.varying and lanes[divisor] is not None:
                self._paths.note(op, [lanes[divisor] == 0], lanes, active)
        elif isinstance(op, ACCESSES):
            self._access_tile(self._tile_access(op), lanes, active)
        elif is_instruction(op):
            self._instruction(op, lanes, active)
        for index in indices_into_tile(op):
            for place, end in enumerate(range_of_tile(index, lanes, active) or ()):
                self._paths.note_extremes((op, index, place), end, lanes, active)
        if condition := asserted(op):
            self._assertion(op, condition, lanes, active)

    def _assertion(self, op: Op, condition: Value, lanes: Lanes, active: Array) -> None:
        ends = None if condition.space else range_of_tile(condition, lanes, active)
        if ends is None:
            self._has_open_assertion = True
        else:
            self._suspect("assert", op, lanes.cell[lanes.where(active & (ends[0] == 0))])

    def _suspect(self, kind: str, op: Op, cells: Array) -> None:
        if len(cells):
            self._faults[kind, op].append(np.unique(cells))

    def _instruction(self, op: Op, lanes: Lanes, active: Array) -> None:
        operands, touches = address_operands(op), _known_touches(op)
        if any(lanes[value] is None for value in operands):
            raise Undecidable(f"the operands of `{op.name}` on line {op.site.line} depend on data")
        if not has_exact_touches(op) and any(value.space == GLOBAL for value in operands):
            raise Undecidable(f"what `{op.name}` on line {op.site.line} touches is known only by running it")
        for touch in touches:
            self._touch(op, touch, lanes, active)
        described = {value for touch in touches for value in (touch.buffer, *(touch.indices or ()))}
        has_buffers = any(value.space for value in operands)
        for value in operands:
            if value in described or value not in self._dependence.varying:
                continue
            if value.space:
                noted = self._noted.get(value)
                if value.space != GLOBAL and not (noted and noted[0] is lanes and noted[1] is active):
                    self._noted[value] = lanes, active
                    self._touch(op, Touch(value, Mode.READ), lanes, active)
            elif has_buffers:
                self._paths.note((op, value), [lanes[value].astype(np.int64).clip(-1, _SMALL)], lanes, active)
                self._paths.note_extremes((op, value), lanes[value], lanes, active)
            else:
                self._paths.note((op, value), [lanes[value]], lanes, active)

    def _touch(self, op: Op, touch: Touch, lanes: Lanes, active: Array) -> None:
        views, bits, is_global = lanes[touch.buffer], touch.buffer.dtype.bits, touch.buffer.space == GLOBAL
        if touch.indices is not None:
            views = views.moved([lanes[index].astype(np.int64) for index in touch.indices])
            views = views._replace(shape=(), strides=())
        elif touch.shaped_like and len(shape := lanes[touch.shaped_like].shape) == len(views.shape):
            views = views._replace(shape=shape)
        boxes = strided(views.base, views.offset, views.shape, views.strides, bits)
        self._note_views((op, touch.buffer), [touch.buffer, *(touch.indices or ())], views, boxes, lanes, active)
        if is_global:
            self._suspect("bounds", op, lanes.cell[lanes.where(active & _is_outside(boxes, views))])
            if touch.line > 1:
                low = boxes.low // touch.line * touch.line
                boxes = Boxes(low, -(-boxes.high // touch.line) * touch.line - low)
            if self._is_contended(views):
                chosen = lanes.where(active & (boxes.run > 0))
                self._record(op, touch.mode, views.memory, boxes.take(chosen), lanes, chosen)

    def _access_tile(self, access: TileAccess, lanes: Lanes, active: Array) -> None:
        op, views = access.op, access.views(lanes)
        boxes, is_exact = access.enclosing(views, lanes, active)
        self._note_views(op, address_operands(op), views, boxes, lanes, active)
        if access.pointer.space != GLOBAL:
            return
        is_outside, is_contended = _is_outside(boxes, views), self._is_contended(views)
        self._suspect("bounds", op, lanes.cell[lanes.where(active & is_exact & is_outside)])
        if is_contended:
            chosen = lanes.where(active & is_exact & (boxes.run > 0))
            self._record(op, access.mode, views.memory, boxes.take(chosen), lanes, chosen)
        for chosen, runs in access.exactly(lanes, active & ~is_exact & (is_outside | is_contended)):
            start, size = (np.broadcast_to(numbers, lanes.size)[chosen] for numbers in (views.start, views.size))
            self._suspect("bounds", op, lanes.cell[chosen[_is_outside(runs, views._replace(start=start, size=size))]])
            if is_contended:
                self._record(op, access.mode, views.memory, runs, lanes, chosen)

    def _note_views(
        self, key: object, made_of: Sequence[Value], views: Views, boxes: Boxes, lanes: Lanes, active: Array
    ) -> None:
        """Adds to the path what about an operand can change the instructions, their order or their faults."""
        if self._dependence.varying.isdisjoint(made_of):
            return
        paths, bits = self._paths, made_of[0].dtype.bits
        numbers = [views.memory, *(count.clip(-1, 2) for count in views.shape), *(x.clip(-1, 2) for x in views.strides)]
        for axis, count in enumerate(views.shape):
            paths.note_extremes((key, axis), count, lanes, active)
        if made_of[0].space != GLOBAL:
            lengths = [boxes.low, *(number * bits // 8 for number in (*views.shape[-1:], *views.strides))]
            numbers += [views.start, *(length % _ALIGNMENT == 0 for length in lengths)]
            if not self._dependence.chosen.isdisjoint(made_of):
                numbers.append(boxes.low)
            touching = active & (boxes.run > 0)
            paths.note_extremes((key, "below"), boxes.low - views.start, lanes, touching)
            paths.note_extremes((key, "above"), boxes.high - views.start - views.size, lanes, touching)
            paths.note_extremes((key, "end"), views.start + views.size, lanes, touching)
        paths.note(key, numbers, lanes, active)

    def _is_contended(self, views: Views) -> bool:
        return not self._contended.isdisjoint(np.unique(views.memory).tolist())

    def _record(self, op: Op, mode: Mode, memories: Array, boxes: Boxes, lanes: Lanes, chosen: Array) -> None:
        """`boxes` are those of the chosen lanes."""
        for memory in self._contended.intersection(np.unique(memories).tolist()):
            is_scratch = memory in self._scratch
            owner = lanes.cell if self._sample.is_folded and not is_scratch else lanes.block
            footprints = Footprints(op, mode, boxes, owner[chosen], lanes.cell[chosen], lanes.number[chosen])
            if len(memories) > 1:
                footprints = footprints.take(np.flatnonzero(memories[chosen] == memory))
            if is_scratch:
                footprints = self._without_repeats(footprints)
            if len(footprints.owner):
                self._footprints[memory].append(footprints)
            self._boxes += len(footprints.owner)
            if self._boxes > MOST_RUNS:
                raise Undecidable("its accesses are too many to compare")

    def _without_repeats(self, footprints: Footprints) -> Footprints:
        """A block's programs use the same few slots of a workspace again and again."""
        hashes = mixed(mixed(footprints.shapes(self._paths) + footprints.boxes.low) + footprints.owner)
        return footprints.take(np.unique(hashes, return_index=True)[1])


def _known_touches(op: Op) -> Sequence[Touch]:
    return op.touches() if has_exact_touches(op) or isinstance(op, ACCESSES) else ()


def _is_outside(boxes: Boxes, views: Views) -> Array:
    return np.asarray((boxes.run > 0) & ((boxes.low < views.start) | (boxes.high - views.start > views.size)))
