"""`Conv1dL1` and `Conv2dL1`, once the compiler has packed their operands (`Template/lib/Cube/LocalConv.cpp`).

input    [batch, channels / c0, height, width, c0]
weight   [channels of a group / c0, window height, window width, filters, c0]
result   a fractal matrix: a row for each position, and for each batch and group its filters, in whole strips
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np

from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.a2.isa.cube import Cube, CubeOp, Events, Slice, slice_depth
from tiletick.hw.ascend.a2.isa.fractal import extent, split, strips
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect, Plan
from tiletick.sim.engine.plans import planned
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand, VariadicOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.memory.spreads import spoilt_product


def _group_effect(image: View, weight: View, result: View, padding: Sequence[int], accumulates: bool) -> Effect:
    def multiply(x: Array, w: Array, times: Any) -> Array:
        padded = np.pad(x, [(0, 0), *((size, size) for size in padding), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[1:3], (1, 2))
        filters = w.transpose(0, 1, 2, 4, 3).reshape(-1, w.shape[3])
        matrix = times(windows.transpose(1, 2, 0, 4, 5, 3).reshape(-1, len(filters)), filters)
        return split(np.pad(matrix, [(0, result.shape[1] - len(matrix)), (0, 0)]), result.shape)

    def compute(x: Array, w: Array, before: Any) -> Any:
        return multiply(x.astype(np.float32), w.astype(np.float32), np.matmul) + before

    def spread(origins: Sequence[Array], values: Sequence[Any]) -> Any:
        return np.maximum(multiply(origins[0], origins[1], spoilt_product), origins[2])

    return Effect([image, weight, result if accumulates else 0], [result], compute, spread)


def _channels(view: View, first: int, count: int) -> View:
    return view.window((count, *view.shape[1:]), view.strides, first * view.strides[0])


class Convolution(CubeOp):
    pads_height: ClassVar[bool]
    """Whether a lone number for `padding` applies to the height too."""

    input = Operand(Mode.READ)
    weight = Operand(Mode.READ)
    bias = OptionalOperand(Mode.READ)
    init = Operand(Mode.WRITE)
    init_condition = Operand()
    sync_related_args = VariadicOperand()
    groups_of_filters = Attribute(1, key="groups")
    padding = Attribute[int | Sequence[int]](0)

    def handler(self, context: Context) -> Handler:
        cube, groups, given = Cube(self, context), self.groups_of_filters, self.padding
        padding = (given if self.pads_height else 0, given) if isinstance(given, int) else given

        def make(*values: Any) -> Plan:
            operands = Operands(self, values)
            images, weights, results = (operands.view(role) for role in ("input", "weight", "init"))
            if [len(view.shape) for view in (images, weights, results)] != [5, 5, 4] or operands.get("bias"):
                raise InputError(f"the operands of `{self.name}` are not packed into fractals yet; use a later dump")
            accumulates = not operands.get("init_condition")
            batches, (blocks, height, width, filters, c0) = images.shape[0], weights.shape
            m, n, window = extent(results)[0], extent(results)[1] // batches // groups, height * width * c0
            depth, halves = slice_depth(max(m, n), images.dtype, window)
            slices: list[Slice] = []
            effects = []
            for number, (batch, group) in enumerate(product(range(batches), range(groups))):
                shift = batch * images.strides[0] + group * blocks * images.strides[1]
                image = images.window((blocks, *images.shape[2:]), images.strides[1:], shift)
                shift = group * (filters // groups) * weights.strides[3]
                weight = weights.window((blocks, height, width, filters // groups, c0), weights.strides, shift)
                result = strips(results, m, n, 0, number * n)
                effects.append(_group_effect(image, weight, result, padding, accumulates))
                for first in range(0, blocks, depth // window):
                    count = min(depth // window, blocks - first)
                    parts = _channels(image, first, count), _channels(weight, first, count)
                    half = len(slices) % halves
                    slices.append(Slice(*parts, result, m, count * window, n, half, accumulates or first > 0))
            return Plan(cube.expand(slices, Events(*operands.all("sync_related_args"))), effects)

        return planned(self, make)


class Conv1d(Convolution, name="Conv1dL1"):
    pads_height = False


class Conv2d(Convolution, name="Conv2dL1"):
    pads_height = True
