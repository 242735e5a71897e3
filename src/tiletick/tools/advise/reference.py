"""What a launch computes, by the interpreter, for changed launches to be compared with.

A test's own data is often all ones, or all of one size, so they are compared on made-up floats too.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any

import ml_dtypes
import numpy as np

from tiletick.sim.dtypes import Array, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import ArithOp, Constant
from tiletick.sim.ir.layout import MemoryId, View
from tiletick.sim.ir.program import Op
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.memory.contents import Memory
from tiletick.sim.tile.interpreter import interpret
from tiletick.sim.tile.memory_ops import Atomic
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.structure import Structure
from tiletick.sim.tile.value_ops import Dot, Reduce, Scan

Watch = Callable[[Op, Sequence[Any]], None]

_UNWRITTEN = 0x7B
"""Fills what a kernel only writes, so that an element left out shows even if it held the answer already."""
_SCALES = {"ordinary": (1, 1), "zeros": (0, 0), "tiny": (1e-6, 1e-3), "huge": (1e4, 1e2)}
"""Kinds of made-up data: the size of the random floats, in a type with a wide range and in one with a narrow range."""
_LOOKS = (1 << 11, 1 << 15)
"""After so many ops, what a changed launch has stored so far is compared, so that a wrong one ends early."""


class Reference:
    def __init__(self, launch: TileLaunch, structure: Structure, most_ops: int, reach: Callable[[str], int]) -> None:
        """`reach` gives the size of a buffer that is as large as its use."""
        self._launch, self._most_ops = launch, most_ops
        self._written = structure.written
        self._write_only = set() if None in structure.read else structure.written - structure.read
        self._types = {view.allocation.memory: view.dtype for view in launch.arguments if isinstance(view, View)}
        self._stand_ins = {
            buffer.allocation.memory: _sized(buffer, reach(buffer.allocation.name), self._types)
            for buffer in launch.buffers
            if buffer.allocation.size is None
        }
        self._floats = {
            memory: dtype
            for memory, dtype in self._types.items()
            if dtype.kind == "float" and (None in structure.read or memory in structure.read)
        }
        self._verdicts: dict[Hashable, bool] = {}
        self._expected: dict[str | None, Mapping[MemoryId, Array] | None] = {}
        """By kind of data, of which None is the launch's own. None if the launch cannot run on that."""
        self.failure = ""
        try:
            self._expected[None] = self._run(launch)
        except InputError as error:
            self.failure = error.message

    def agrees(self, launch: TileLaunch) -> bool:
        """Integers must be equal. Floats may differ as they do when a sum is taken in another order."""
        key = launch.program, launch.grid
        if key not in self._verdicts:
            try:
                self._verdicts[key] = not self.failure and all(self._agrees_on(launch, d) for d in self._data(launch))
            except (InputError, ValueError):  # shapes that no longer match are a ValueError
                self._verdicts[key] = False
        return self._verdicts[key]

    def _data(self, launch: TileLaunch) -> list[str | None]:
        """The kinds of data to compare on. Any varied data shows a wrong move; changed arithmetic needs extremes."""
        if self._floats and _arithmetic(launch) != _arithmetic(self._launch):
            return [None, *_SCALES]
        return [None, "ordinary"] if self._has_uniform_input else [None]

    @cached_property
    def _has_uniform_input(self) -> bool:
        buffers = (self._buffers[memory].snapshot().memory.data for memory in self._floats)
        return any(len(np.unique(data[:1024])) <= 4 for data in buffers)

    @cached_property
    def _buffers(self) -> dict[MemoryId, Buffer]:
        return {buffer.allocation.memory: buffer for buffer in self._launch.buffers} | self._stand_ins

    def _agrees_on(self, launch: TileLaunch, data: str | None) -> bool:
        if data not in self._expected:
            self._expected[data] = None
            with suppress(InputError):  # such floats may end no loop, or become an index that is out of bounds
                self._expected[data] = self._run(self._launch, data=data)
        return self._expected[data] is None or self._matches(self._run(launch, data=data, early=True), data)

    def _matches(self, memories: Mapping[MemoryId, Array], data: str | None, *, so_far: bool = False) -> bool:
        expected = self._expected[data] or {}
        # What is negligible beside the results of ordinary values is negligible in those of tiny ones too.
        ordinary = self._expected.get("ordinary") if data else None
        return all(
            _alike(expected[key], found, self._types.get(key), so_far, (ordinary or {}).get(key), data is not None)
            for key, found in memories.items()
        )

    def observe(self, watch: Watch) -> None:
        """Runs the launch again, and shows `watch` each op with its operands."""
        if not self.failure:
            self._run(self._launch, watch)

    def _run(
        self, launch: TileLaunch, watch: Watch | None = None, *, data: str | None = None, early: bool = False
    ) -> dict[MemoryId, Array]:
        """With `early`, a wrong value ends the run soon after it is stored."""
        given = {buffer.allocation.memory: buffer for buffer in launch.buffers} | self._stand_ins
        buffers = {memory: buffer.snapshot() for memory, buffer in given.items()}
        for memory, buffer in buffers.items():
            if memory in self._write_only:
                buffer.memory.data[:] = _UNWRITTEN
            elif data and memory in self._floats:
                _randomise(buffer, self._floats[memory], data)
        ops = count()

        def counted(op: Op, operands: Sequence[Any]) -> None:
            number = next(ops)
            if early and number in _LOOKS:
                stored = {key: each.memory.data for key, each in buffers.items() if key in self._write_only}
                if not self._matches(stored, data, so_far=True):
                    raise InputError("it gives other values")
            if number > self._most_ops:
                raise InputError("its programs wait for each other")
            if watch:
                watch(op, operands)

        interpret(replace(launch, buffers=list(buffers.values())), counted)
        return {memory: each.memory.data for memory, each in buffers.items() if self._written & {memory, None}}


def _sized(buffer: Buffer, size: int, types: Mapping[MemoryId, DType]) -> Buffer:
    """On zeros any change would agree, so floats are random. Integers may be indices, and stay as they ran."""
    twin, dtype = buffer.snapshot(), types.get(buffer.allocation.memory)
    twin.memory = Memory(size)
    if dtype and dtype.kind == "float":
        _randomise(twin, dtype, "ordinary")
    return twin


def _randomise(buffer: Buffer, dtype: DType, data: str) -> None:
    """An input that has no negative value is given none, since the kernel may take its root or its logarithm."""
    memory = buffer.memory.data
    elements = memory[: len(memory) - len(memory) % dtype.numpy.itemsize].view(dtype.numpy)
    sample = elements[:: max(len(elements) // 4096, 1)].astype(np.float32)
    low = 0 if (sample > 0).all() and len(np.unique(sample)) > 1 else -1
    wide, narrow = _SCALES[data]
    scale = wide if float(ml_dtypes.finfo(dtype.numpy).max) > 1e30 else narrow  # type: ignore[no-untyped-call]
    elements[:] = np.random.default_rng(buffer.number).uniform(low, 1, len(elements)) * scale


def _arithmetic(launch: TileLaunch) -> set[object]:
    """The kinds of op that give or take floats, and the floats that are constants."""
    found: set[object] = set()
    for op in launch.program.body.walk():
        if all(value.dtype.kind != "float" for value in (*op.operands, *op.results)):
            continue
        if isinstance(op, Constant):
            found.add(repr(op.value))
        elif isinstance(op, Reduce | Scan | Atomic):
            found.add((type(op), op.kind))
        elif isinstance(op, ArithOp | Dot):
            found.add(type(op))
    return found


def _alike(
    expected: Array, found: Array, dtype: DType | None, so_far: bool, ordinary: Array | None, made_up: bool
) -> bool:
    """With `so_far`, elements that have not been written pass. On `made_up` data, so do those that were not finite."""
    if dtype is None or len(found) % dtype.numpy.itemsize:
        return so_far or np.array_equal(expected, found)
    bits = np.dtype(f"u{dtype.numpy.itemsize}")
    unwritten = np.full(bits.itemsize, _UNWRITTEN, np.uint8).view(bits)
    old, new = expected.view(bits), found.view(bits)
    differ = (old != new) & (new != unwritten) if so_far else old != new
    if dtype.kind != "float" or not differ.any():
        return not differ.any()

    def numbers(elements: Array) -> Array:
        return elements.view(dtype.numpy).astype(np.float64)

    def usual_size(elements: Array) -> float:
        sample = elements[:: max(len(elements) // 4096, 1)]
        sizes = np.abs(numbers(sample[sample != unwritten]))
        return float(np.median(sizes[np.isfinite(sizes)])) if np.isfinite(sizes).any() else 0

    tolerance = 1e-3 if dtype.bits >= 32 else 2e-2
    with np.errstate(all="ignore"):
        usual = max(usual_size(old), 0 if ordinary is None else usual_size(ordinary.view(bits)))
        before, after = numbers(old[differ]), numbers(new[differ])
        close = np.isclose(after, before, tolerance, tolerance * usual, equal_nan=True)
        return bool((close | (made_up & ~np.isfinite(before))).all())
