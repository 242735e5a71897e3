"""Running a tile program for its values alone, one block after another. This is the reference for lowerings."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array, DType
from tiletick.sim.io.limits import INSTRUCTIONS, OPEN_LOOP
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import Function
from tiletick.sim.ir.layout import View, row_major
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import POINTER_SHIFT
from tiletick.sim.legacy import VALUE_OPS, printed_line, tile_function
from tiletick.sim.tile.memory_ops import update
from tiletick.sim.tile.program import TileLaunch

# With one block at a time, on one core, these have nothing to order.
_IDLE = ("barrier", "hint", "core_set", "core_wait")

Steps = Generator[Op, None, Sequence[Any]]
"""Yields the op at which it is blocked, and returns its results."""


class Pointer(NamedTuple):
    """Also an on-chip buffer, which has a shape."""

    name: str
    data: Array
    byte: int
    dtype: DType
    number: int = -1
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()

    def places(self, offsets: Array, mask: Array) -> tuple[Array, Array]:
        """The memory as elements, and which of them the lanes under the mask are."""
        width = self.dtype.numpy.itemsize
        first, shift = divmod(self.byte, width)
        elements = self.data[shift : shift + (len(self.data) - shift) // width * width].view(self.dtype.numpy)
        places: Any = offsets[mask].astype(np.int64)
        if self.shape and self.strides != row_major(self.shape):
            places = sum(at * stride for at, stride in zip(np.unravel_index(places, self.shape), self.strides))
        places = places + first
        if places.size and not 0 <= places.min() <= places.max() < len(elements):
            raise IndexError(f"elements {places.min()} to {places.max()} of `{self.name}`, which has {len(elements)}")
        return elements, places

    def whole(self) -> tuple[Array, Array]:
        count = int(np.prod(self.shape))
        return self.places(np.arange(count), np.ones(count, bool))


@dataclass
class _Pipe:
    capacity: int
    readers: int
    one_shot: bool
    committed: dict[int, bool] = field(default_factory=dict)
    """Whether each published iteration is the end marker."""
    released: Counter[int] = field(default_factory=Counter)


class _Block(NamedTuple):
    place: tuple[int, int, int]
    values: dict[Value, Any]
    pipes: list[_Pipe]
    steps: Steps


def interpret(launch: TileLaunch, watch: Callable[[Op, Sequence[Any]], None] | None = None) -> list[str]:
    """Writes the launch's buffers, and returns the lines printed. Undefined lanes read as 0.

    A block runs to its end or to a barrier of all cores, and then the next one runs. An access out of bounds, a
    failed assertion and a deadlock raise InputError. `watch` is shown each op without regions, and its operands.
    """
    interpreter = Interpreter(launch)
    interpreter.watch = watch
    interpreter.run()
    return interpreter.printed


class Interpreter:
    """A subclass may override `evaluate`, and pass values of its own kind from op to op."""

    def __init__(self, launch: TileLaunch) -> None:
        self.launch = launch
        self.printed: list[str] = []
        self.functions: dict[Op, Function] = {}
        self.values: dict[Value, Any] = {}
        self.pipes: list[_Pipe] = []
        self.block = (0, 0, 0)
        self.steps, self._most_steps = 0, INSTRUCTIONS.value
        self.watch: Callable[[Op, Sequence[Any]], None] | None = None

    def run(self) -> None:
        blocks: Iterable[_Block] = (self._start((x, y, z)) for z, y, x in product(*map(range, self.launch.grid[::-1])))
        with np.errstate(all="ignore"):
            while blocks := [block for block in blocks if self._reaches_barrier(block)]:
                pass

    def _start(self, place: tuple[int, int, int]) -> _Block:
        body = self.launch.program.body
        arguments = [self._argument(*pair) for pair in zip(body.entry.arguments, self.launch.arguments, strict=True)]
        return _Block(place, {}, [], self._region(body, arguments))

    def _reaches_barrier(self, block: _Block) -> bool:
        """Runs the block on. False if it has ended."""
        self.block, self.values, self.pipes = block.place, block.values, block.pipes
        op = next(block.steps, None)
        if op and op.name != "core_barrier":
            raise InputError(f"deadlock: `{op.name}` waits for ever", op.site)
        return op is not None

    def _argument(self, parameter: Value, given: View | int | float) -> Any:
        if not isinstance(given, View):
            return np.array(given).astype(parameter.dtype.numpy)
        buffer = next(each for each in self.launch.buffers if each.allocation.memory == given.allocation.memory)
        return Pointer(given.allocation.name, buffer.memory.data, given.address, parameter.dtype, buffer.number)

    def _region(self, region: Region, arguments: Sequence[Any] = ()) -> Steps:
        values = self.values
        values.update(zip(region.entry.arguments, arguments))
        self.steps += 1
        for op in region.entry.ops:
            operands = [values[value] for value in op.operands]
            if op.name in ("yield", "condition"):
                return operands
            if self.steps > self._most_steps:
                raise InputError(INSTRUCTIONS.refusal("the program"), op.site)
            if op.regions:
                results = yield from self._structured(op, operands)
            elif op.name.startswith("pipe_"):
                results = yield from self._endpoint(op, self.pipes[operands[0]], int(operands[1]))
            elif op.name == "core_barrier":
                yield op
                results = ()
            else:
                if self.watch:
                    self.watch(op, operands)
                results = self.evaluate(op, operands)
            values.update(zip(op.results, results))
        return ()

    def _structured(self, op: Op, operands: Sequence[Any]) -> Steps:
        first = op.regions[0]
        if op.name == "for":
            lower, upper, step, *carried = operands
            for index in range(lower, upper, step):
                carried = list((yield from self._region(first, [np.array(index, lower.dtype), *carried])))
            return carried
        if op.name == "if":
            taken = op.regions[:1] if operands[0] else op.regions[1:]
            return (yield from self._region(taken[0])) if taken else ()
        if op.name == "while":
            for _ in range(OPEN_LOOP.value):
                go_on, *passed = yield from self._region(first, operands)
                if not go_on:
                    return passed
                operands = yield from self._region(op.regions[1], passed)
            raise InputError(OPEN_LOOP.refusal("this loop"), op.site)
        if op.name == "partitions":
            return (yield from self._together([self._region(region, operands) for region in op.regions]))
        return (yield from self._region(first, operands))

    def _together(self, partitions: list[Steps]) -> Steps:
        results: dict[int, Sequence[Any]] = {}
        while len(results) < len(partitions):
            before, blocked = self.steps, []
            for number, partition in enumerate(partitions):
                try:
                    if number not in results:
                        blocked.append(next(partition))
                except StopIteration as stop:
                    results[number] = stop.value
            if blocked and self.steps == before:
                yield blocked[0]
        return results[0]

    def _endpoint(self, op: Op, pipe: _Pipe, iteration: int) -> Steps:
        if op.name in ("pipe_acquire", "pipe_close") and not pipe.one_shot:
            while iteration >= pipe.capacity and pipe.released[iteration - pipe.capacity] < pipe.readers:
                yield op
        if op.name in ("pipe_commit", "pipe_close"):
            pipe.committed[iteration] = op.name == "pipe_close"
        pipe.released[iteration] += op.name == "pipe_release"
        while op.name == "pipe_wait" and iteration not in pipe.committed:
            yield op
        self.steps += 1
        return [np.array(pipe.committed.get(iteration, False))]

    def evaluate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        """The results of an op without regions."""
        try:
            if op.name in VALUE_OPS:
                if op not in self.functions:
                    self.functions[op] = tile_function(op)
                result = self.functions[op](*operands)
            elif op.name in ("load", "store", "atomic"):
                result = _access(op, **dict(zip(op.roles, operands)))
            elif op.name in _IDLE:
                result = None
            elif method := getattr(self, f"_op_{op.name}", None):
                result = method(op, *operands)
            else:
                raise InputError(f"`{op.name}` is not an op of tile programs", op.site)
        except IndexError as error:
            raise InputError(f"`{op.name}` is out of bounds: {error}", op.site) from None
        return result if len(op.results) > 1 else [result]

    def _op_program_id(self, op: Op) -> Array:
        return np.array(self.block[op.attributes["axis"]], np.int32)

    def _op_num_programs(self, op: Op) -> Array:
        return np.array(self.launch.grid[op.attributes["axis"]], np.int32)

    def _op_sub_index(self, op: Op) -> Array:
        return np.array(0, op.results[0].dtype.numpy)

    def _op_sub_count(self, op: Op) -> Array:
        return np.array(1, op.results[0].dtype.numpy)

    def _op_advance(self, op: Op, pointer: Pointer, offset: Array) -> Pointer:
        return pointer._replace(byte=pointer.byte + int(offset) * pointer.dtype.numpy.itemsize)

    def _op_retype(self, op: Op, pointer: Pointer) -> Pointer:
        return pointer._replace(dtype=op.results[0].dtype)

    def _op_pointer(self, op: Op, pointer: Pointer) -> Array:
        return np.array((pointer.number + 1 << POINTER_SHIFT) + pointer.byte, np.int64)

    def _op_offset(self, op: Op, pointer: Pointer) -> Array:
        return np.array(0, np.int64)  # here it is always part of the `pointer`

    def _op_resolve(self, op: Op, address: Array) -> Pointer:
        dtype = op.results[0].dtype
        for buffer in self.launch.buffers:
            if (
                buffer.host_address is not None
                and 0 <= (byte := int(address) - buffer.host_address) < buffer.memory.size
            ):
                return Pointer(buffer.allocation.name, buffer.memory.data, byte, dtype, buffer.number)
        for buffer in self.launch.buffers:
            byte = int(address) - (buffer.number + 1 << POINTER_SHIFT)
            if abs(byte) < 1 << POINTER_SHIFT - 1:
                return Pointer(buffer.allocation.name, buffer.memory.data, byte, dtype, buffer.number)
        raise InputError(f"the pointer {int(address):#x} is in none of the launch's buffers", op.site)

    def _op_alloc(self, op: Op) -> Pointer:
        result = op.results[0]
        data = np.zeros(result.sizes, result.dtype.numpy).reshape(-1).view(np.uint8)
        return Pointer(result.name, data, 0, result.dtype, -1, result.sizes, row_major(result.sizes))

    def _op_subview(self, op: Op, source: Pointer, *numbers: Array) -> Pointer:
        offsets, sizes, steps = np.array(numbers, np.int64).reshape(3, -1).tolist()
        kept = [axis for axis in range(len(sizes)) if axis not in op.attributes.get("dropped", ())]
        moved = self._op_advance(op, source, np.dot(offsets, source.strides))
        strides = tuple(source.strides[axis] * steps[axis] for axis in kept)
        return moved._replace(shape=tuple(sizes[axis] for axis in kept), strides=strides)

    def _op_read(self, op: Op, buffer: Pointer) -> Array:
        elements, places = buffer.whole()
        return np.reshape(elements[places], buffer.shape)

    def _op_write(self, op: Op, buffer: Pointer, tile: Array) -> None:
        elements, places = buffer.whole()
        elements[places] = np.broadcast_to(tile, buffer.shape).ravel()

    def _op_pipe(self, op: Op, *buffers: Pointer) -> Array:
        attributes = op.attributes
        self.pipes.append(_Pipe(attributes["capacity"], len(attributes["readers"]) or 1, attributes["one_shot"]))
        return np.array(len(self.pipes) - 1, np.int32)

    def _op_print(self, op: Op, *values: Array) -> None:
        self.printed.append(printed_line(op, self.block, values))

    def _op_assert(self, op: Op, condition: Array) -> None:
        if not condition.all():
            raise InputError(f"assertion failed in block {self.block}: {op.attributes['message']}", op.site)


def _access(op: Op, pointer: Pointer, offsets: Any = 0, mask: Any = True, other: Any = 0, **tiles: Array) -> Array:
    offsets, mask, *given = np.broadcast_arrays(offsets, mask, *tiles.values())
    lanes = {role: tile[mask] for role, tile in zip(tiles, given)}
    elements, places = pointer.places(offsets, mask)
    result = np.full(offsets.shape, other, elements.dtype)
    if op.name == "load":
        result[mask] = elements[places]
    elif op.name == "store":
        elements[places] = lanes["value"]
    else:
        result[mask] = update(op.attributes["kind"], elements, places, lanes["value"], lanes.get("compare"))
    return result
