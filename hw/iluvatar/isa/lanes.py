"""Ops on tiles in registers: their values, and the instructions that a line of them issues."""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np

from tiletick.hw.iluvatar.chip import ALU, SFU, SMEM, TCU
from tiletick.hw.iluvatar.costs.addresses import shared_footprint
from tiletick.hw.iluvatar.costs.arithmetic import Work
from tiletick.hw.iluvatar.isa.state import Partition, Stream
from tiletick.hw.iluvatar.remarks import BANKS
from tiletick.sim.dtypes import U8, Array
from tiletick.sim.findings import Finding, Label
from tiletick.sim.instruction import Cost, Instruction
from tiletick.sim.program import Op, TileType, Value
from tiletick.sim.scalars import SCALAR_OPS
from tiletick.sim.thread import Behaviour, Thread
from tiletick.sim.tiles.semantics import tile_function
from tiletick.sim.undefined import Undefined

_MOVES = ("broadcast", "reshape", "transpose", "flip", "concat", "insert_slice", "extract_slice", "extract_element")


def as_result(value: Value) -> Callable[[Any], Any]:
    """Scalars are Python numbers, as the executor has them."""
    if value.shape:
        return lambda array: array
    return float if value.dtype.kind == "float" else int


def blank(value: Value) -> Any:
    """What stands for a value in a run that computes none."""
    return as_result(value)(np.broadcast_to(np.zeros((), value.dtype.numpy), value.shape))


def tainted(result: Any, origins: Any) -> Any:
    if not np.any(origins):
        return result
    return Undefined(result, np.broadcast_to(origins, result.shape) if np.ndim(result) else int(origins))


def defined(thread: Thread, operand: Any, op: Op, use: str, active: Any = True) -> Any:
    """An operand's value, after it has been reported if a lane that counts is undefined."""
    if type(operand) is not Undefined:
        return operand
    if origin := int(np.max(operand.origin * active)):
        thread.run.undefined.used(Undefined(0, origin), use, op.site)
    return operand.value


def lanes(machine: Op, stream: Stream) -> Behaviour:
    op: Op = machine.attributes["op"]
    function: Callable[..., Any] = np.asarray if op.name == "operand" else tile_function(op)
    scalars = [(position, value.dtype.numpy) for position, value in enumerate(op.operands) if not value.shape]
    finishers, several = [as_result(value) for value in op.results], len(op.results) > 1
    skipped = tuple(map(blank, op.results)) if several else blank(op.results[0])
    steers, plain = machine.attributes["steers"], not several and bool(op.results[0].shape)
    read_scratch = _gather_read(op, stream) if op.name == "gather" else None

    def run(thread: Thread, *given: Any) -> Any:
        if read_scratch and thread.timed:
            read_scratch(thread, defined(thread, given[1], op, "an address"))
        if not (steers or thread.values):
            return skipped
        operands, origins = list(given), None
        if Undefined in map(type, given):
            operands = [x.value if type(x) is Undefined else x for x in given]
            origins = [np.asarray(x.origin if type(x) is Undefined else 0, np.uint8) for x in given]
        for position, dtype in scalars:
            operands[position] = np.array(operands[position], dtype)
        try:
            made = function(*operands)
        except IndexError as error:
            message = f"`{op.attributes.get('from') or op.name}` is out of bounds: {error}"
            thread.run.observe(Finding("bounds", "error", message, [Label(op.site)]))
            return skipped
        if plain and origins is None:
            return made
        results = [finish(array) for finish, array in zip(finishers, made if several else [made])]
        if origins is not None:
            spoilt = _spoilt(op, operands, origins)
            results = [tainted(result, spoilt) for result in results]
        return tuple(results) if several else results[0]

    return Behaviour(run, takes_undefined=True)


def _spoilt(op: Op, operands: list[Array], origins: list[Array]) -> Any:
    """Which lanes of the result are made from undefined ones, and why."""
    origins = [np.broadcast_to(origin, operand.shape) for origin, operand in zip(origins, operands)]
    if op.name == "select":
        return np.maximum(origins[0], np.where(operands[0], origins[1], origins[2]))
    if op.name == "andi":  # a defined 0, such as a mask's, hides the other side
        a, b = (origin * ((operands[1 - n] != 0) | (origins[1 - n] != 0)) for n, origin in enumerate(origins))
        return np.maximum(a, b)
    if op.name in SCALAR_OPS or op.name == "operand":
        return np.maximum.reduce(np.broadcast_arrays(*origins))
    if op.name in _MOVES or op.name == "gather":
        moved = 1 if op.name == "gather" else sum(bool(value.shape) for value in op.operands) or 1
        shadow = Op(op.name, op.site, op.operands, [Value(TileType(U8, op.results[0].shape))], op.attributes)
        return tile_function(shadow)(*origins[:moved], *operands[moved:])
    if op.name == "dot":
        both = np.maximum(origins[0].max(axis=-1, keepdims=True), origins[1].max(axis=-2, keepdims=True))
        return np.maximum(both, origins[2]) if len(origins) > 2 else both
    if op.name == "histogram":
        return (origins[0] * operands[1] if len(operands) > 1 else origins[0]).max()
    if op.name == "scan":
        axis = op.attributes["axis"]
        turned = (axis,) if op.attributes.get("reverse") else ()
        return np.flip(np.maximum.accumulate(np.flip(origins[0], turned), axis), turned)
    return origins[0].max(axis=op.attributes.get("axis", -1), keepdims=op.name == "sort")


def _gather_read(op: Op, stream: Stream) -> Callable[[Thread, Array], None]:
    """`gather` puts its source in shared memory, and reads it back at the indices."""
    source, axis, context, chip = op.operands[0], op.attributes["axis"], stream.context, stream.chip
    width = source.dtype.numpy.itemsize
    places = np.arange(np.prod(source.shape)).reshape(source.shape) * width

    def read(thread: Thread, indices: Array) -> None:
        key = (op, indices.tobytes())
        if (found := context.footprint(key)) is None:
            addresses = np.take_along_axis(places, np.clip(indices, 0, source.shape[axis] - 1), axis)
            found = shared_footprint(addresses, addresses, None, width, "load", stream.warps, chip)
            context.remember(key, indices.nbytes, found)
        context.tallies.add(BANKS, op.site, found)
        note = "bank conflict" if found.turns > found.least else ""
        cost = stream.shared_cost(found.requests, found.cycles, waiting=chip.shared_latency, note=note)
        thread.batch.append(Instruction("gather", op.site, SMEM, cost))

    return read


def known(op: Op, stream: Stream) -> Behaviour:
    value = op.attributes["value"]
    return Behaviour(lambda thread: value)


def issue(op: Op, stream: Stream) -> Behaviour:
    work: Work = op.attributes["work"]
    chip, warps, name = stream.chip, stream.warps.count, op.attributes["name"]
    instructions = []
    if exchanges := (work.shuffles + work.shared) * warps:
        cycles = (work.shuffles * chip.shared_shuffle_cycles + work.shared * chip.shared_cycles) * warps
        waiting = work.trips * chip.shared_latency + work.barriers * stream.barrier_cycles
        instructions.append(Instruction(name, op.site, SMEM, stream.shared_cost(exchanges, cycles, waiting=waiting)))
    for pipe, unit, count, each, interval in (
        (ALU, "vector", work.vector, 1 / chip.vector_rate, chip.issue_interval),
        (
            SFU,
            "special",
            work.special,
            1 / chip.special_rate,
            chip.issue_interval * chip.vector_rate / chip.special_rate,
        ),
        (TCU, "matrix", work.matrix, chip.matrix_cycles, chip.matrix_interval),
    ):
        if count:
            busy = ceil(count * max(interval, warps * each))
            operations = work.operations * (pipe == (TCU if work.matrix else ALU))
            transfer = stream.on_unit(unit, count * warps, count * warps * each, busy)
            instructions.append(Instruction(name, op.site, pipe, Cost(busy, 0, 0, operations, transfer, "", True)))

    def run(thread: Thread) -> None:
        thread.batch += instructions
        if work.barriers:
            thread.state[Partition].synchronised()

    return Behaviour(run)


def print_(op: Op, stream: Stream) -> Behaviour:
    grid = stream.context.kernel.grid

    def run(thread: Thread, *values: Any) -> None:
        if thread.values:
            plain = (x.value if type(x) is Undefined else x for x in values)
            arrays = [np.asarray(x, value.dtype.numpy) for x, value in zip(plain, op.operands)]
            shown = [np.vectorize(hex)(x.view(f"u{x.itemsize}")) if op.attributes.get("hex") else x for x in arrays]
            block = tuple(map(int, np.unravel_index(thread.block, grid[::-1])[::-1]))
            thread.run.print(" ".join([f"pid {block}", op.attributes["prefix"], *map(str, shown)]))

    return Behaviour(run, takes_undefined=True)


def assert_(op: Op, stream: Stream) -> Behaviour:
    def run(thread: Thread, condition: Any) -> None:
        if thread.values and not np.all(defined(thread, condition, op, "a branch")):
            message = f"assertion failed in block {thread.block}: {op.attributes['message']}"
            thread.run.observe(Finding("assert", "error", message, [Label(op.site)]))

    return Behaviour(run, takes_undefined=True)
