"""Ops on tiles in registers: their values, and the instructions that a line of them issues."""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np

from tiletick.hw.iluvatar.chip import ALU, SFU, SMEM, TCU
from tiletick.hw.iluvatar.costs.addresses import Footprint, shared_footprint
from tiletick.hw.iluvatar.costs.arithmetic import Work
from tiletick.hw.iluvatar.costs.units import UnitKind
from tiletick.hw.iluvatar.isa.indices import (
    IndexTile,
    index_tile,
    is_exact,
    is_index_type,
    on_templates,
    suits_templates,
)
from tiletick.hw.iluvatar.isa.state import GpuOp, Partition, StreamContext
from tiletick.hw.iluvatar.isa.undefined import defined, tainted
from tiletick.hw.iluvatar.remarks import BANKS
from tiletick.hw.iluvatar.tile_ops import VIEWS, DotOperand
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.arithmetic import ArithOp, ValueOp
from tiletick.sim.ir.fields import Attribute, Mode, Operand, VariadicOperand
from tiletick.sim.ir.values import Value
from tiletick.sim.machine.instruction import Cost, Instruction
from tiletick.sim.tile.program_ops import Assert, Print
from tiletick.sim.tile.undefined import spoilt_lanes
from tiletick.sim.tile.value_ops import Dot, Gather, Reduce
from tiletick.sim.timeline.findings import Finding, Label

_NEVER_OUT_OF_BOUNDS = (ArithOp, Dot, DotOperand, Reduce, *VIEWS)


def as_result(value: Value) -> Callable[[Any], Any]:
    """Scalars are Python numbers, as the executor has them."""
    if value.shape:
        return lambda array: array
    return float if value.dtype.kind == "float" else int


def blank(value: Value) -> Any:
    """What stands for a value in a run that computes none."""
    return as_result(value)(np.broadcast_to(np.zeros((), value.dtype.numpy), value.shape))


class TileCompute(GpuOp, name="lanes"):
    """Computes the values of one tile op. Its time is in the `Issue` of its source line."""

    sources = VariadicOperand(data=True)
    tile_op = Attribute[ValueOp]()
    is_control = Attribute[bool]()
    """An address, a mask or a branch needs its result, so a run without values computes it too."""

    def handler(self, stream: StreamContext) -> Handler:
        run = _computing(self.tile_op, stream, is_control=self.is_control)
        if self.is_control and suits_templates(self.tile_op):
            run = on_templates(self.tile_op, run, stream.context.memo)
        return Handler(run, takes_undefined=True)


def _computing(op: ValueOp, stream: StreamContext, *, is_control: bool) -> Callable[..., Any]:
    function = op.array_function()
    scalars = [(position, value.dtype.numpy) for position, value in enumerate(op.operands) if not value.shape]
    indices = [position for position, value in enumerate(op.operands) if value.shape and is_index_type(value.dtype)]
    finishers, several = [as_result(value) for value in op.results], len(op.results) > 1
    skipped = tuple(map(blank, op.results)) if several else blank(op.result)
    plain = not several and bool(op.result.shape)
    read_scratch = _gather_read(op, stream) if isinstance(op, Gather) else None

    def run(thread: Thread, *given: Any) -> Any:
        if not (is_control or thread.values or read_scratch):
            return skipped
        operands, origins = list(given), None
        for position in indices:
            if type(operands[position]) is IndexTile:
                operands[position] = operands[position].expanded()
        if read_scratch:
            if thread.timed:
                read_scratch(thread, *operands)
            if not (is_control or thread.values):
                return skipped
        if Undefined in map(type, given):
            origins = [np.asarray(x.origin if type(x) is Undefined else 0, np.uint8) for x in operands]
            operands = [x.value if type(x) is Undefined else x for x in operands]
        for position, dtype in scalars:
            operands[position] = np.array(operands[position], dtype)
        try:
            made = function(*operands)
        except IndexError as error:
            message = f"`{op.source_call or op.name}` is out of bounds: {error}"
            thread.run.observe(Finding("bounds", "error", message, [Label(op.site)]))
            return skipped
        if plain and origins is None:
            return made
        results = [finish(array) for finish, array in zip(finishers, made if several else [made])]
        if origins is not None:
            spoilt = spoilt_lanes(op, operands, origins)
            results = [tainted(result, spoilt) for result in results]
        return tuple(results) if several else results[0]

    def on_one_array(thread: Thread, a: Any) -> Any:
        return function(a) if type(a) is np.ndarray and thread.values else run(thread, a)

    def on_two_arrays(thread: Thread, a: Any, b: Any) -> Any:
        return function(a, b) if type(a) is type(b) is np.ndarray and thread.values else run(thread, a, b)

    def on_three_arrays(thread: Thread, a: Any, b: Any, c: Any) -> Any:
        return (
            function(a, b, c) if type(a) is type(b) is type(c) is np.ndarray and thread.values else run(thread, a, b, c)
        )

    if scalars or not plain or not isinstance(op, _NEVER_OUT_OF_BOUNDS):
        return run
    usual: dict[int, Callable[..., Any]] = {1: on_one_array, 2: on_two_arrays, 3: on_three_arrays}
    return usual[len(op.operands)]


def _gather_read(op: Gather, stream: StreamContext) -> Callable[..., None]:
    """`gather` puts its source in shared memory, and reads it back at the indices."""
    source, axis, context, chip = op.source, op.axis, stream.context, stream.chip
    width = source.dtype.numpy.itemsize
    places = np.arange(np.prod(source.shape)).reshape(source.shape) * width

    def plan(indices: Array) -> tuple[Instruction, Footprint]:
        addresses = np.take_along_axis(places, np.clip(indices, 0, source.shape[axis] - 1), axis)
        found = shared_footprint(addresses, addresses, None, width, Mode.READ, stream.warps, chip)
        note = "bank conflict" if found.turns > found.least else ""
        cost = stream.shared_cost(found.requests, found.cycles, waiting=chip.shared_latency, note=note)
        return Instruction("gather", op.site, SMEM, cost), found

    def read(thread: Thread, tile: Any, indices: Any) -> None:
        indices = defined(thread, indices, op, "an address")
        key = plan, indices.tobytes()
        instruction, found = context.memo.get(key) or context.memo.keep(key, plan(indices), 2 * indices.nbytes)
        context.tallies.add(BANKS, op.site, found)
        thread.batch.append(instruction)

    return read


class KnownTile(GpuOp, name="known"):
    """Gives a tile that follows from constants alone."""

    value = Attribute[Array]()

    def handler(self, stream: StreamContext) -> Handler:
        value: Array | IndexTile = self.value
        if is_index_type(self.results[0].dtype) and is_exact(tile := index_tile(self.value, stream.context.memo)):
            value = tile
        return Handler(lambda thread: value)


class Issue(GpuOp, name="issue"):
    """The instructions of the `TileCompute` and `KnownTile` ops of one source line."""

    label = Attribute[str]()
    work = Attribute[Work]()

    def handler(self, stream: StreamContext) -> Handler:
        work, name, chip, warps = self.work, self.label, stream.chip, stream.warps.count
        instructions = []
        if exchanges := (work.shuffles + work.shared) * warps:
            cycles = (work.shuffles * chip.shared_shuffle_cycles + work.shared * chip.shared_cycles) * warps
            waiting = work.trips * chip.shared_latency + work.barriers * stream.barrier_cycles
            cost = stream.shared_cost(exchanges, cycles, waiting=waiting)
            instructions.append(Instruction(name, self.site, SMEM, cost))
        special_interval = chip.issue_interval * chip.vector_rate / chip.special_rate
        for pipe, unit, count, each, interval in (
            (ALU, UnitKind.VECTOR, work.vector, 1 / chip.vector_rate, chip.issue_interval),
            (SFU, UnitKind.SPECIAL, work.special, 1 / chip.special_rate, special_interval),
            (TCU, UnitKind.MATRIX, work.matrix, chip.matrix_cycles, chip.matrix_interval),
        ):
            if count:
                busy = ceil(count * max(interval, warps * each))
                operations = work.operations * (pipe == (TCU if work.matrix else ALU))
                transfer = stream.on_unit(unit, count * warps, count * warps * each, busy)
                cost = Cost(busy, scalar=0, work=operations, transfer=transfer, blocking=True)
                instructions.append(Instruction(name, self.site, pipe, cost))

        if len(instructions) == 1 and not work.barriers:
            return Handler.issuing(*instructions)

        def run(thread: Thread) -> None:
            thread.batch += instructions
            if work.barriers:
                thread.state[Partition].synchronised()

        return Handler(run)


class PrintTiles(GpuOp, name="print"):
    values = VariadicOperand(data=True)
    tile_op = Attribute[Print]()
    takes_undefined = True

    def run(self, stream: StreamContext, thread: Thread, *values: Any) -> None:
        if thread.values:
            plain = (x.value if type(x) is Undefined else x for x in values)
            arrays = [np.asarray(x, value.dtype.numpy) for x, value in zip(plain, self.operands)]
            block = tuple(map(int, np.unravel_index(thread.block, stream.context.kernel.grid[::-1])[::-1]))
            thread.run.print(self.tile_op.line(block, arrays))


class AssertTile(GpuOp, name="assert"):
    condition = Operand(data=True)
    tile_op = Attribute[Assert]()
    is_assertion = True
    takes_undefined = True

    def run(self, stream: StreamContext, thread: Thread, condition: Any) -> None:
        if thread.values and not np.all(defined(thread, condition, self, "a branch")):
            message = f"assertion failed in block {thread.block}: {self.tile_op.message}"
            thread.run.observe(Finding("assert", "error", message, [Label(self.site)]))
