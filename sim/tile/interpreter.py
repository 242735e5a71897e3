"""Running a tile program for its values alone, one block after another. This is the reference for lowerings."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array, DType
from tiletick.sim.io.limits import INSTRUCTIONS, OPEN_LOOP
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import views
from tiletick.sim.ir.arithmetic import Function, ValueOp
from tiletick.sim.ir.control import ExitOp, ForOp, IfOp, ScopeOp, WhileOp
from tiletick.sim.ir.layout import View, row_major
from tiletick.sim.ir.positions import SubCount, SubIndex
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import POINTER_SHIFT, Resolve, ViewOp
from tiletick.sim.memory.buffer import locate
from tiletick.sim.tile.memory_ops import Access, Advance, Alloc, Atomic, Load, Read, Write, update
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.program_ops import (
    Assert,
    Barrier,
    CoreBarrier,
    CoreFlag,
    Hint,
    NumPrograms,
    Pipe,
    PipeAcquire,
    PipeClose,
    PipeCommit,
    PipeEndpoint,
    PipeRelease,
    PipeWait,
    Print,
    ProgramId,
)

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

    def places(self, offsets: Array, mask: Array | None = None) -> tuple[Array, Array]:
        """The memory as elements, and which of them the lanes under the mask are. With none, they keep their shape."""
        width = self.dtype.numpy.itemsize
        first, shift = divmod(self.byte, width)
        elements = self.data[shift : shift + (len(self.data) - shift) // width * width].view(self.dtype.numpy)
        places: Any = (offsets if mask is None else offsets[mask]).astype(np.int64)
        if self.shape and self.strides != row_major(self.shape):
            places = sum(at * stride for at, stride in zip(np.unravel_index(places, self.shape), self.strides))
        places += first
        if places.size and not 0 <= places.min() <= places.max() < len(elements):
            raise IndexError(f"elements {places.min()} to {places.max()} of `{self.name}`, which has {len(elements)}")
        return elements, places

    def advanced(self, elements: Array) -> "Pointer":
        return self._replace(byte=self.byte + int(elements) * self.dtype.numpy.itemsize)

    def whole(self) -> tuple[Array, Array]:
        return self.places(np.arange(prod(self.shape)))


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
        if op and not isinstance(op, CoreBarrier):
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
            if isinstance(op, ExitOp):
                return operands
            if self.steps > self._most_steps:
                raise InputError(INSTRUCTIONS.refusal("the program"), op.site)
            if op.regions:
                results = yield from self._structured(op, operands)
            elif isinstance(op, PipeEndpoint):
                results = yield from self._endpoint(op, *operands)
            elif isinstance(op, CoreBarrier):
                yield op
                results = ()
            else:
                if self.watch:
                    self.watch(op, operands)
                results = self.evaluate(op, operands)
            values.update(zip(op.results, results))
        return ()

    def _structured(self, op: Op, operands: Sequence[Any]) -> Steps:
        if isinstance(op, ForOp):
            return self._for(op, *operands)
        if isinstance(op, IfOp):
            return self._if(op, *operands)
        if isinstance(op, WhileOp):
            return self._while(op, *operands)
        if isinstance(op, ScopeOp):
            return self._region(op.region, operands)
        return self._together([self._region(region, operands) for region in op.regions])

    def _for(self, op: ForOp, lower: Any, upper: Any, step: Any, *initial: Any) -> Steps:
        carried: Sequence[Any] = initial
        for index in range(lower, upper, step):
            carried = yield from self._region(op.region, [np.array(index, lower.dtype), *carried])
        return carried

    def _if(self, op: IfOp, condition: Any) -> Steps:
        region = op.then_region if condition else op.else_region
        return (yield from self._region(region)) if region else ()

    def _while(self, op: WhileOp, *initial: Any) -> Steps:
        carried: Sequence[Any] = initial
        for _ in range(OPEN_LOOP.value):
            go_on, *passed = yield from self._region(op.test_region, carried)
            if not go_on:
                return passed
            carried = yield from self._region(op.region, passed)
        raise InputError(OPEN_LOOP.refusal("this loop"), op.site)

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

    def _endpoint(self, op: PipeEndpoint, handle: Array, number: Array) -> Steps:
        pipe, iteration = self.pipes[int(handle)], int(number)
        if isinstance(op, (PipeAcquire, PipeClose)) and not pipe.one_shot:
            while iteration >= pipe.capacity and pipe.released[iteration - pipe.capacity] < pipe.readers:
                yield op
        if isinstance(op, (PipeCommit, PipeClose)):
            pipe.committed[iteration] = isinstance(op, PipeClose)
        if isinstance(op, PipeRelease):
            pipe.released[iteration] += 1
        while isinstance(op, PipeWait) and iteration not in pipe.committed:
            yield op
        self.steps += 1
        return [np.array(pipe.committed.get(iteration, False))]

    def evaluate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        """The results of an op without regions."""
        try:
            if isinstance(op, ValueOp):
                if op not in self.functions:
                    self.functions[op] = op.array_function()
                result = self.functions[op](*operands)
            elif isinstance(op, Access):
                result = _access(op, **op.by_role(operands))
            elif isinstance(op, (Advance, ViewOp)):
                result = _on_pointer(op, *operands)
            else:
                result = self._other(op, operands)
        except IndexError as error:
            raise InputError(f"`{op.name}` is out of bounds: {error}", op.site) from None
        return result if len(op.results) > 1 else [result]

    def _other(self, op: Op, operands: list[Any]) -> Any:
        match op:
            case ProgramId():
                return np.array(self.block[op.axis], np.int32)
            case NumPrograms():
                return np.array(self.launch.grid[op.axis], np.int32)
            case SubIndex():
                return np.array(0, op.results[0].dtype.numpy)
            case SubCount():
                return np.array(1, op.results[0].dtype.numpy)
            case Resolve():
                return self._resolve(op, int(*operands))
            case Alloc():
                return _allocated(*op.results)
            case Read():
                (buffer,) = operands
                elements, places = buffer.whole()
                return np.reshape(elements[places], buffer.shape)
            case Write():
                buffer, tile = operands
                elements, places = buffer.whole()
                elements[places] = np.broadcast_to(tile, buffer.shape).ravel()
            case Pipe():
                self.pipes.append(_Pipe(op.capacity, len(op.readers) or 1, op.one_shot))
                return np.array(len(self.pipes) - 1, np.int32)
            case Print():
                self.printed.append(op.line(self.block, operands))
            case Assert():
                if not np.all(*operands):
                    raise InputError(f"assertion failed in block {self.block}: {op.message}", op.site)
            case Barrier() | Hint() | CoreFlag():
                pass  # with one block at a time, on one core, there is nothing to order
            case _:
                raise _not_a_tile_op(op)
        return None

    def _resolve(self, op: Resolve, address: int) -> Pointer:
        buffer, byte = locate(address, self.launch.buffers, op.site)
        return Pointer(buffer.allocation.name, buffer.memory.data, byte, op.results[0].dtype, buffer.number)


def _not_a_tile_op(op: Op) -> InputError:
    return InputError(f"`{op.name}` is not an op of tile programs", op.site)


def _allocated(buffer: Value) -> Pointer:
    data = np.zeros(buffer.sizes, buffer.dtype.numpy).reshape(-1).view(np.uint8)
    return Pointer(buffer.name, data, 0, buffer.dtype, -1, buffer.sizes, row_major(buffer.sizes))


def _on_pointer(op: Advance | ViewOp, source: Pointer, *numbers: Array) -> Any:
    match op:
        case Advance():
            return source.advanced(*numbers)
        case views.Retype():
            return source._replace(dtype=op.result.dtype)
        case views.Pointer():
            return np.array((source.number + 1 << POINTER_SHIFT) + source.byte, np.int64)
        case views.Offset():
            return np.array(0, np.int64)  # here it is always part of the `pointer`
        case views.Subview():
            offsets, sizes, steps = np.array(numbers, np.int64).reshape(3, -1).tolist()
            shape = tuple(sizes[axis] for axis in op.kept)
            strides = tuple(source.strides[axis] * steps[axis] for axis in op.kept)
            return source.advanced(np.dot(offsets, source.strides))._replace(shape=shape, strides=strides)
    raise _not_a_tile_op(op)


def _access(op: Access, pointer: Pointer, offsets: Any = 0, mask: Any = True, other: Any = 0, **tiles: Array) -> Array:
    if isinstance(op, Load) and np.shape(offsets) == op.results[0].shape != () and np.all(mask):
        elements, places = pointer.places(offsets)
        return elements.take(places, mode="wrap")  # they are known to be inside, and this mode does not look again
    offsets, mask, *given = np.broadcast_arrays(offsets, mask, *tiles.values())
    lanes = {role: tile[mask] for role, tile in zip(tiles, given)}
    elements, places = pointer.places(offsets, mask)
    result = np.full(offsets.shape, other, elements.dtype)
    if isinstance(op, Atomic):
        result[mask] = update(op.kind, elements, places, lanes["value"], lanes.get("compare"))
    elif isinstance(op, Load):
        result[mask] = elements[places]
    else:
        elements[places] = lanes["value"]
    return result
