"""What a launch computes, by the interpreter, for changed launches to be compared with."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from tiletick.advice.rewriting.structure import Structure
from tiletick.sim.dtypes import Array, DType
from tiletick.sim.layout import View
from tiletick.sim.program import Op
from tiletick.sim.source import InputError
from tiletick.sim.tiles.interpreter import interpret
from tiletick.sim.tiles.program import TileLaunch

Watch = Callable[[Op, Sequence[Any]], None]

_UNWRITTEN = 0x7B
"""Fills what a kernel only writes, so that an element left out shows even if it held the answer already."""


class Reference:
    def __init__(self, launch: TileLaunch, structure: Structure, most_ops: int) -> None:
        self._launch, self._most_ops = launch, most_ops
        self._written = structure.written
        self._write_only = set() if None in structure.read else structure.written - structure.read
        self._types = {view.allocation.memory: view.dtype for view in launch.arguments if isinstance(view, View)}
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
                self._verdicts[key] = not self.failure and all(
                    _alike(self._expected[memory], data, self._types.get(memory))
                    for memory, data in self._run(launch).items()
                )
            except (InputError, ValueError):  # shapes that no longer match are a ValueError
                self._verdicts[key] = False
        return self._verdicts[key]

    def observe(self, watch: Watch) -> None:
        """Runs the launch again, and shows `watch` each op with its operands."""
        if not self.failure:
            self._run(self._launch, watch)

    def _run(self, launch: TileLaunch, watch: Watch | None = None) -> dict[str, Array]:
        buffers = {buffer.allocation.memory: buffer.snapshot() for buffer in launch.buffers}
        for memory, buffer in buffers.items():
            if memory in self._write_only:
                buffer.memory.data[:] = _UNWRITTEN
        ops = count()

        def counted(op: Op, operands: Sequence[Any]) -> None:
            if next(ops) > self._most_ops:
                raise InputError("its programs wait for each other")
            if watch:
                watch(op, operands)

        interpret(replace(launch, buffers=list(buffers.values())), counted)
        return {memory: each.memory.data for memory, each in buffers.items() if self._written & {memory, None}}


def _alike(expected: Array, found: Array, dtype: DType | None) -> bool:
    if np.array_equal(expected, found):
        return True
    if dtype is None or dtype.kind != "float" or len(found) % dtype.numpy.itemsize:
        return False
    old, new = expected.view(dtype.numpy), found.view(dtype.numpy)
    unwritten = np.full(dtype.numpy.itemsize, _UNWRITTEN, np.uint8).view(dtype.numpy)
    tolerance = 1e-3 if dtype.bits >= 32 else 2e-2
    with np.errstate(all="ignore"):
        sample = old[:: max(len(old) // 4096, 1)]
        sizes = np.abs(sample[sample != unwritten].astype(np.float64))
        usual = np.median(sizes[np.isfinite(sizes)]) if np.isfinite(sizes).any() else 0
        differ = old != new
        old, new = old[differ].astype(np.float64), new[differ].astype(np.float64)
        return np.allclose(new, old, tolerance, tolerance * usual, equal_nan=True)
