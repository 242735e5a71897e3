"""The op that this machine's lowering adds to tile programs, and the kinds of tile op that its passes tell apart."""

from collections.abc import Mapping
from math import prod
from typing import TypeGuard

import numpy as np

from tiletick.sim.ir.arithmetic import Function
from tiletick.sim.ir.fields import Attribute, Operand
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.memory_ops import Atomic, Load, Read
from tiletick.sim.tile.program_ops import Partitions
from tiletick.sim.tile.value_ops import Broadcast, Move, Reshape, Transpose

VIEWS = (Reshape, Broadcast, Transpose)
"""Ops that only rename the lanes of a tile."""
LOADS = (Load, Read, Atomic)
"""Ops whose result comes from memory."""


class DotOperand(Move, name="operand"):
    """Brings a tile through shared memory into the matrix unit's layout."""

    pure = False  # each dot stages its own operands, even those that another has staged
    source = Operand(data=True)
    is_left = Attribute[bool]()
    staged = Attribute[bool]()
    """The tile is in registers, and so has to be written to shared memory first."""
    product_shape = Attribute[tuple[int, ...]]()

    def array_function(self) -> Function:
        return np.asarray


def before_views(value: Value, makers: Mapping[Value, Op]) -> Value:
    while isinstance(maker := makers.get(value), VIEWS):
        value = maker.source
    return value


def is_movable_load(op: Op) -> TypeGuard[Load]:
    """Whether it loads a tile from global memory, and may do so earlier or later."""
    return isinstance(op, Load) and bool(op.results[0].shape) and op.pointer.space == GLOBAL and not op.volatile


def is_signal(op: Op) -> TypeGuard[Load | Atomic]:
    """Whether threads may signal each other through it: it reads or changes one word atomically."""
    is_atomic = isinstance(op, Atomic) or (isinstance(op, Load) and op.volatile)
    return is_atomic and prod(op.results[0].shape) == 1


def warps_by_region(op: Op, warps: int) -> list[int]:
    """How many warps run each of an op's regions, if `warps` reach the op."""
    return [warps, *op.warps] if isinstance(op, Partitions) else [warps] * len(op.regions)
