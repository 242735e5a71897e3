"""What a launch computes, by the interpreter, for changed launches to be compared with."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from tiletick.advice.rewriting.structure import Structure
from tiletick.sim.dtypes import Array, DType
from tiletick.sim.launch import Buffer
from tiletick.sim.layout import View
from tiletick.sim.memory import Memory
from tiletick.sim.program import Op
from tiletick.sim.source import InputError
from tiletick.sim.tiles.interpreter import interpret
from tiletick.sim.tiles.program import TileLaunch

Watch = Callable[[Op, Sequence[Any]], None]

_UNWRITTEN = 0x7B
"""Fills what a kernel only writes, so that an element left out shows even if it held the answer already."""
_LOOKS = (1 << 11, 1 << 15)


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
        self._verdicts: dict[Hashable, bool] = {}
        self.failure = ""
        try:
            self._expected = self._run(launch)
        except InputError as error:
            self.failure = error.message

    def agrees(self, launch: TileLaunch) -> bool:
        """Integers must be equal. Floats may differ as they do when a sum is taken in another order."""
        key = launch.program, launch.grid
        if key not in self._verdicts:
            try:
                self._verdicts[key] = not self.failure and self._matches(self._run(launch, early=True))
            except (InputError, ValueError):  # shapes that no longer match are a ValueError
                self._verdicts[key] = False
        return self._verdicts[key]

    def _matches(self, memories: Mapping[str, Array], *, so_far: bool = False) -> bool:
        return all(_alike(self._expected[key], data, self._types.get(key), so_far) for key, data in memories.items())

    def observe(self, watch: Watch) -> None:
        """Runs the launch again, and shows `watch` each op with its operands."""
        if not self.failure:
            self._run(self._launch, watch)

    def _run(self, launch: TileLaunch, watch: Watch | None = None, *, early: bool = False) -> dict[str, Array]:
        """With `early`, a wrong value ends the run soon after it is stored."""
        given = {buffer.allocation.memory: buffer for buffer in launch.buffers} | self._stand_ins
        buffers = {memory: buffer.snapshot() for memory, buffer in given.items()}
        for memory, buffer in buffers.items():
            if memory in self._write_only:
                buffer.memory.data[:] = _UNWRITTEN
        ops = count()

        def counted(op: Op, operands: Sequence[Any]) -> None:
            number = next(ops)
            if early and number in _LOOKS:
                stored = {key: each.memory.data for key, each in buffers.items() if key in self._write_only}
                if not self._matches(stored, so_far=True):
                    raise InputError("it gives other values")
            if number > self._most_ops:
                raise InputError("its programs wait for each other")
            if watch:
                watch(op, operands)

        interpret(replace(launch, buffers=list(buffers.values())), counted)
        return {memory: each.memory.data for memory, each in buffers.items() if self._written & {memory, None}}


def _sized(buffer: Buffer, size: int, types: Mapping[str, DType]) -> Buffer:
    """On zeros any change would agree, so floats are random. Integers may be indices, and stay as they ran."""
    twin, dtype = buffer.snapshot(), types.get(buffer.allocation.memory)
    twin.memory = Memory(size)
    if dtype and dtype.kind == "float":
        elements = twin.memory.data[: size - size % dtype.numpy.itemsize].view(dtype.numpy)
        elements[:] = np.random.default_rng(buffer.number).uniform(-1, 1, len(elements))
    return twin


def _alike(expected: Array, found: Array, dtype: DType | None, so_far: bool) -> bool:
    """With `so_far`, elements that have not been written pass."""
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

    tolerance, sample = 1e-3 if dtype.bits >= 32 else 2e-2, old[:: max(len(old) // 4096, 1)]
    with np.errstate(all="ignore"):
        sizes = np.abs(numbers(sample[sample != unwritten]))
        usual = np.median(sizes[np.isfinite(sizes)]) if np.isfinite(sizes).any() else 0
        return np.allclose(numbers(new[differ]), numbers(old[differ]), tolerance, tolerance * usual, equal_nan=True)
