"""`matmul` and `mix_matmul`: a whole product in global memory, shared between the blocks of the launch.

It expands as the vendor's library does (`Template/include/Macro`): each block takes every n-th tile of C, and streams
A and B through two slots of L1. The library's swizzled order of tiles is not followed; they go row by row.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.a2.isa.cube import Cube, CubeOp, Events, Slice, slice_depth
from tiletick.hw.ascend.a2.isa.fixpipe import Fixpipe
from tiletick.hw.ascend.a2.isa.fractal import SIDE, Nd2Nz, strips
from tiletick.hw.ascend.a2.isa.mmad import blas_type
from tiletick.hw.ascend.a2.isa.operands import BLOCK, Operands
from tiletick.hw.ascend.a2.isa.rounding import convert
from tiletick.hw.ascend.chip import ALL
from tiletick.hw.ascend.ops import Transfer
from tiletick.sim.dtypes import F32, I32, Array, DType
from tiletick.sim.engine.effects import Effect, Plan
from tiletick.sim.engine.plans import planned
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.limits import INSTRUCTIONS
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand, VariadicOperand
from tiletick.sim.ir.layout import GLOBAL, Allocation, View, layout
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Instruction, access
from tiletick.sim.memory.spreads import spoilt_product
from tiletick.sim.sizes import ceil_div

_TILE_M, _TILE_N, _TILE_K_BYTES = 256, 128, 512
_TILES = INSTRUCTIONS.part(200, "tiles for each block")
_PRIMED = [("MTE1", "MTE2", event) for event in range(4)] + [("M", "MTE1", 0), ("M", "MTE1", 1), ("FIX", "M", 0)]


def _part(view: View, row: int, rows: int, column: int, columns: int) -> View:
    return view.window((rows, columns), view.strides, row * view.strides[0] + column * view.strides[1])


def _upright(view: View, transposed: Any) -> View:
    if len(view.shape) != 2:
        raise InputError(f"a matmul takes matrices, not {view.layout.text}")
    return view.window(view.shape[::-1], view.strides[::-1]) if transposed else view


def _tile_effect(a: View, b: View, c: View, bias: Any, scale: Any) -> Effect:
    exact, dtype = blas_type(a.dtype, a.shape[1]), c.dtype.numpy

    def compute(left: Array, right: Array, shift: Any, factor: Any) -> Array:
        result = (left.astype(exact) @ right.astype(exact) + shift) * factor
        return result if result.dtype == dtype else convert(result, dtype)

    def spread(origins: Sequence[Array], values: Sequence[Any]) -> Any:
        return np.maximum(spoilt_product(origins[0], origins[1]), np.maximum(origins[2], origins[3]))

    return Effect([a, b, bias, scale], [c], compute, spread)


class Matmul(CubeOp, name="matmul"):
    a = Operand(Mode.READ)
    b = Operand(Mode.READ)
    fused_inputs = VariadicOperand(Mode.READ, role="postVecFuncIns")
    workspaces = VariadicOperand(role="workspaceIns")
    tiling = OptionalOperand(role="tilingParams")
    communication = OptionalOperand(role="commParams")
    bias = OptionalOperand(Mode.READ)
    descale = OptionalOperand(Mode.READ)
    block_sizes = VariadicOperand(role="blockSizes")
    process_sizes = VariadicOperand(role="processSizes")
    swizzle_offset = OptionalOperand(role="swizzleOffset")
    swizzle_direction = OptionalOperand(role="swizzleDirection")
    epilogue_tiles = OptionalOperand(role="epiloguePTiles")
    c = Operand(Mode.WRITE)
    a_is_transposed = Attribute(False, key="aTranspose")
    b_is_transposed = Attribute(False, key="bTranspose")
    descale_mode = Attribute("", key="descaleMode")
    post_vector_func = Attribute[Any](None)

    def pipe_for(self, role: str, hardware: Hardware) -> str:
        return "FIX" if self.declared_operands[role].mode is Mode.WRITE else "MTE2"

    def handler(self, context: Context) -> Handler:
        if self.post_vector_func is not None or self.fused_inputs or self.communication:
            raise InputError(f"`{self.name}` with a fused vector function or communication has no published definition")
        if any(matrix.space != GLOBAL for matrix in (self.a, self.b, self.c)):
            raise InputError(f"`{self.name}` works on global memory")
        if self.tiling or self.block_sizes:
            context.run.unmodelled(f"the tiling given to `{self.name}`; the library's default is simulated", self.site)
        issue = planned(self, _Expansion(self, context).plan).run
        return Handler(lambda thread, *operands: issue(thread, *operands, thread.block, thread.run.launch.blocks))


class MixMatmul(Matmul, name="mix_matmul"):
    """Only this one is given fused inputs, workspaces or communication."""


class _Expansion:
    def __init__(self, op: Matmul, context: Context) -> None:
        self._op, self._context, self._cube = op, context, Cube(op, context)
        self._buffers: dict[str, Allocation] = {}
        self._steps: list[Instruction] = []
        self._loads = self._products = 0

    def plan(self, *values: Any) -> Plan:
        *given, block, blocks = values
        operands, cube = Operands(self._op, given), self._cube
        a = _upright(operands.view("a"), self._op.a_is_transposed)
        b = _upright(operands.view("b"), self._op.b_is_transposed)
        c = _upright(operands.view("c"), False)
        (m, k), n = a.shape, b.shape[1]
        if (b.shape[0], c.shape) != (k, (m, n)):
            raise InputError(f"{a.layout.text} times {b.layout.text} does not give {c.layout.text}")
        if ceil_div(m, _TILE_M) * ceil_div(n, _TILE_N) * ceil_div(k + 1, _TILE_K_BYTES) > _TILES.value * blocks:
            raise InputError(_TILES.refusal(f"a {m} x {k} x {n} matmul"))
        self._steps = [step for flag in _PRIMED for step in cube.set(*flag)]
        effects = []
        for row, column in list(product(range(0, m, _TILE_M), range(0, n, _TILE_N)))[block::blocks]:
            rows, columns = min(_TILE_M, m - row), min(_TILE_N, n - column)
            tile = _part(a, row, rows, 0, k), _part(b, 0, k, column, columns), _part(c, row, rows, column, columns)
            extras = self._per_column(operands, column, columns)
            self._tile(*tile, [view for view in extras if isinstance(view, View)])
            effects.append(_tile_effect(*tile, *extras))
        self._steps += [step for flag in _PRIMED for step in cube.wait(*flag)]
        return Plan([*self._steps, self._context.barrier(self._op.site, ALL, hidden=True)], effects)

    def _per_column(self, operands: Operands, column: int, columns: int) -> list[Any]:
        """The bias and the scale for some columns of C."""
        scale = None if self._op.descale_mode == "DescaleNull" else operands.get("descale")
        if scale and scale.dtype.bits == 64:  # a float32 in the low half of each word
            scale = View(scale.allocation, scale.address, 0, layout(F32, scale.shape[-1:], (2 * scale.strides[-1],)))
        return [
            view.window((columns,), view.strides[-1:], column * view.strides[-1])
            if view and view.layout.size > 1
            else view or neutral
            for view, neutral in ((operands.get("bias"), 0), (scale, 1))
        ]

    def _buffer(self, name: str, space: str, address: int, size: int, dtype: DType, rows: int, columns: int) -> View:
        c0 = SIDE if space == "L0C" else BLOCK * 8 // dtype.bits
        buffer = self._buffers.setdefault(name, Allocation(name, space, space, address, size, self._op.site))
        return View(buffer, address, 0, layout(dtype, (ceil_div(columns, c0), ceil_div(rows, SIDE), SIDE, c0)))

    def _move(self, kind: type[Transfer], source: View, target: View, also: Sequence[View] = ()) -> None:
        accesses = [access(view, Mode.READ) for view in (source, *also)] + [access(target, Mode.WRITE)]
        pipe = "MTE2" if kind is Nd2Nz else "FIX"
        cost = self._context.costs.move(source, target, by_rows=kind is Nd2Nz)
        self._steps.append(Instruction(kind.name, self._op.site, pipe, cost, accesses))

    def _stage(self, source: View, name: str, address: int, size: int, event: int, also: Sequence[View]) -> View:
        target = self._buffer(name, "L1", address, size, source.dtype, *source.shape)
        self._steps += self._cube.wait("MTE1", "MTE2", event)
        self._move(Nd2Nz, _upright(source, source.strides[1] > source.strides[0]), target, also)
        self._steps += self._cube.set("MTE2", "MTE1", event)
        return target

    def _tile(self, a: View, b: View, c: View, extras: Sequence[View]) -> None:
        cube, dtype, (m, k), n = self._cube, a.dtype, a.shape, b.shape[1]
        total = F32 if dtype.kind == "float" else I32
        result = self._buffer("matmul C", "L0C", 0, _TILE_M * _TILE_N * 4, total, m, n)
        tile_k, a_bytes, b_bytes = _TILE_K_BYTES * 8 // dtype.bits, _TILE_M * _TILE_K_BYTES, _TILE_N * _TILE_K_BYTES
        depth, halves = slice_depth(_TILE_M, dtype, SIDE)
        self._steps += cube.wait("FIX", "M", 0)
        for start in range(0, k, tile_k):
            slot, deep = self._loads % 2, min(tile_k, k - start)
            self._loads += 1
            at, also = slot * (a_bytes + b_bytes), () if start else extras
            left = self._stage(_part(a, 0, m, start, deep), f"matmul A{slot}", at, a_bytes, slot, also)
            right = self._stage(_part(b, start, deep, 0, n), f"matmul B{slot}", at + a_bytes, b_bytes, slot + 2, ())
            slices = []
            for first in range(0, deep, depth):
                count, half = min(depth, deep - first), self._products % halves
                self._products += 1
                parts = strips(left, m, count, 0, first), strips(right, count, n, first)
                slices.append(Slice(*parts, result, m, count, n, half, start + first > 0))
            self._steps += cube.expand(slices, Events(slot, slot + 2, slot, slot + 2, 0, 1))
        self._steps += cube.set("M", "FIX", 0) + cube.wait("M", "FIX", 0)
        self._move(Fixpipe, result, c)
        self._steps += cube.set("FIX", "M", 0)
