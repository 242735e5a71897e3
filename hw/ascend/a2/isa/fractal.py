"""Matrices in L1 and L0C, and the moves that take them there and back.

A fractal matrix has the shape `[columns / c0, rows / 16, 16, c0]`: strips of c0 columns, one after another.
IR whose layouts have not been inferred yet has plain matrices, which are taken as a single strip.
"""

from typing import Any, ClassVar

import numpy as np

from tiletick.hw.ascend.a2.isa import dma
from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.hw.ascend.a2.isa.operands import Operands, touch
from tiletick.hw.ascend.ops import Transfer
from tiletick.sim.casts import cast
from tiletick.sim.dtypes import Array, void
from tiletick.sim.engine.effects import Effect, Plan
from tiletick.sim.engine.plans import planned_transfer
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode, OptionalOperand, VariadicOperand
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.machine.instruction import Instruction, access
from tiletick.sim.memory.spreads import Moved, same
from tiletick.sim.sizes import ceil_div

SIDE = 16
"""Rows in a fractal."""


def matrices(view: View) -> list[View]:
    """Each matrix of a batch, or the one that the view is. A vector is one row."""
    shape, strides = view.shape, view.strides
    if len(shape) in (2, 4):
        return [view]
    if len(shape) == 1:
        return [view.window((1, *shape), (shape[0] * strides[0], *strides))]
    if len(shape) in (3, 5):
        return [view.window(shape[1:], strides[1:], batch * strides[0]) for batch in range(shape[0])]
    raise InputError(f"{view.layout.text} is neither a matrix nor a batch of them")


def extent(matrix: View) -> tuple[int, int]:
    """Rows and columns."""
    shape = matrix.shape
    return (shape[1] * shape[2], shape[0] * shape[3]) if len(shape) == 4 else (shape[0], shape[1])


def strips(matrix: View, rows: int, columns: int, row: int = 0, column: int = 0) -> View:
    """Part of a matrix, widened to whole strips, as `[strips, rows, c0]`."""
    strides = matrix.strides
    if len(strides) == 2:
        return matrix.window((1, rows, columns), (0, *strides), row * strides[0] + column * strides[1])
    c0 = matrix.shape[3]
    shift = column // c0 * strides[0] + row * strides[2]
    return matrix.window((ceil_div(columns, c0), rows, c0), (strides[0], strides[2], strides[3]), shift)


def joined(parts: Array, columns: int, dtype: Any = None) -> Array:
    """From strips to a plain matrix."""
    count, rows, c0 = parts.shape
    matrix = _swapped(parts).reshape(rows, count * c0)
    return cast(matrix, dtype or matrix.dtype)[:, :columns]


def split(matrix: Array, shape: tuple[int, ...]) -> Array:
    """From a plain matrix to strips, with zeros after its last column."""
    count, rows, c0 = shape
    if matrix.shape[1] < count * c0:
        narrow, matrix = matrix, np.zeros((rows, count * c0), matrix.dtype)
        matrix[:, : narrow.shape[1]] = narrow
    return _swapped(matrix.reshape(rows, count, c0))


def _swapped(parts: Array) -> Array:
    """Contiguous, with the first two of its three axes exchanged."""
    if min(parts.shape) > 1 and parts.strides[2] == parts.itemsize:
        return parts.view(void(parts.shape[2] * parts.itemsize)).transpose(1, 0, 2).copy().view(parts.dtype)
    return np.ascontiguousarray(parts.transpose(1, 0, 2))


def relaid(source: View, target: View, rows: int, columns: int) -> Effect:
    """Copies the top left of one matrix to another. Either may be fractal."""
    if len(source.shape) == 4:
        source = strips(source, rows, columns)
    elif source.shape != (rows, columns):
        source = source.window((rows, columns), source.strides)
    if len(target.shape) == 4:
        target = strips(target, rows, columns)
    elif target.shape != (rows, columns):
        target = target.window((rows, columns), target.strides)
    shape = target.shape
    if len(shape) == 3 and _fills_strips(source, shape):
        return Effect((_as_strips(source, shape),), (target,), same)
    if len(source.shape) == 3 and _fills_strips(target, source.shape):
        return Effect((source,), (_as_strips(target, source.shape),), same)

    def move(x: Array) -> Array:
        matrix = joined(x, columns) if x.ndim == 3 else x
        return split(matrix, shape) if len(shape) == 3 else matrix

    return Effect((source,), (target,), move, Moved(move))


def _fills_strips(matrix: View, shape: tuple[int, ...]) -> bool:
    """Whether it is a plain row-major matrix of whole strips. To change its layout is then only to copy it."""
    count, rows, c0 = shape
    return matrix.shape == (rows, count * c0) and matrix.strides[1] == 1 and matrix.strides[0] >= count * c0


def _as_strips(matrix: View, shape: tuple[int, ...]) -> View:
    return matrix.window(shape, (shape[2], matrix.strides[0], 1))


def _relaid_at(source: View, target: View, row: int, column: int) -> list[Effect]:
    """Copies a plain matrix into a fractal one, from a row and a column on. The first strip may be entered midway."""
    (rows, columns), c0 = extent(source), target.shape[3]
    head = min(-column % c0, columns)
    first = target.window((rows, head), (c0, 1), column // c0 * target.strides[0] + row * c0 + column % c0)
    rest = target.window(target.shape, target.strides, ceil_div(column, c0) * target.strides[0] + row * c0)
    after = source.window((rows, columns - head), source.strides, head * source.strides[1])
    return [relaid(source, first, rows, head), relaid(after, rest, rows, columns - head)]


class Conversion(Transfer, A2Op):
    """Between a plain matrix in global memory, which gives the size, and a fractal one in L1."""

    has_exact_touches = True
    spaces: ClassVar[tuple[str, str]]

    init_out_buffer = Attribute(False)

    def handler(self, context: Context) -> Handler:
        if (self.src.space, self.dst.space) != self.spaces:
            raise InputError(f"`{self.name}` moves from {self.spaces[0]} to {self.spaces[1]}")
        pipe, inward = self.route(context.hardware), self.src.space == GLOBAL

        def make(sources: View, targets: View, *rest: Any) -> Plan:
            operands = Operands(self, (sources, targets, *rest))
            filled, effects = dma.prefill(operands) if self.init_out_buffer else ([], [])
            instructions = []
            for source, target in zip(matrices(sources), matrices(targets), strict=True):
                if any(corner := operands.all("corner")):
                    head, effect = _relaid_at(source, target, *corner)
                    filled = [*filled, access(head.inputs[0], Mode.READ), access(head.outputs[0], Mode.WRITE)]
                    effects.append(head)
                else:
                    effect = relaid(source, target, *extent(source if inward else target))
                accesses = [touch(self, effect.inputs[0], Mode.READ), touch(self, effect.outputs[0], Mode.WRITE)]
                cost = context.costs.move(source, target, by_rows=inward)
                instructions.append(Instruction(self.name, self.site, pipe, cost, accesses + filled))
                effects.append(effect)
                filled = []
            return Plan(instructions, effects)

        return planned_transfer(self, (self.src, self.dst), make)


class Nd2Nz(Conversion, name="nd2nz"):
    spaces = GLOBAL, "L1"

    pad_value = OptionalOperand(data=True)
    init_condition = OptionalOperand()
    corner = VariadicOperand()
    """The row and the column at which it lands. Only our own lowering gives them."""


class Nz2Nd(Conversion, name="nz2nd"):
    spaces = "L1", GLOBAL
