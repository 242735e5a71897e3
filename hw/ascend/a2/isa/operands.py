"""What the data ops share: operands by role, the alignment rule, and scalars as numpy holds them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiletick.hw.ascend.ops import AscendOp
from tiletick.sim.dtypes import F32, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Access

BLOCK = 32
"""Bytes: the unit in which UB and L1 are addressed."""
_ALIGNMENT = {"UB": BLOCK, "L1": BLOCK, "L0A": 512, "L0B": 512, "L0C": 512}


class Operands:
    """The run-time operands of an op, by their roles in the dialect."""

    def __init__(self, op: Op, values: Sequence[Any]) -> None:
        self._op = op
        self._values = values

    def all(self, role: str) -> list[Any]:
        return [self._values[position] for position in self._op.positions(role)]

    def get(self, role: str, default: Any = None) -> Any:
        positions = self._op.positions(role)
        return self._values[positions[0]] if positions else default

    def view(self, role: str) -> View:
        value = self.get(role)
        if not isinstance(value, View):
            raise InputError(f"`{self._op.name}` needs a buffer as its operand `{role}`")
        return value


def touch(op: AscendOp, view: View, mode: Mode) -> Access:
    """An access by a vector, cube or DMA instruction. All of them need an aligned on-chip address.

    The vendor's library falls back to scalar loops for a view that starts inside a UB block, and code that its
    alignment passes have marked `storage_aligned` relies on that. There, only the buffer itself must be aligned.
    """
    allocation = view.allocation
    alignment = _ALIGNMENT.get(allocation.space, 1)
    if allocation.space == "UB" and op.storage_aligned and not allocation.address % BLOCK:
        alignment = 1
    return Access(allocation, *view.footprint(), mode, alignment)


def element(value: float, dtype: DType) -> Any:
    """A scalar operand as numpy holds it. Integers are signless in the IR, so they wrap."""
    if dtype is F32:
        return np.float32(value)
    return np.array(value).astype(dtype.numpy)[()]
