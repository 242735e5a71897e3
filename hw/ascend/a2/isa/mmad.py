"""`mmadL1` and `batchMmadL1`: C (+)= A B (+ bias), from L1 into L0C."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.a2.isa.cube import UNUSED, Cube, CubeOp, Events, Slice, slice_depth
from tiletick.hw.ascend.a2.isa.fractal import SIDE, extent, joined, matrices, split, strips
from tiletick.hw.ascend.a2.isa.operands import BLOCK, Operands
from tiletick.hw.ascend.a2.isa.rounding import to_hf32
from tiletick.hw.ascend.a2.isa.unit_flag import Handshake, UnitMode, mode_chooser
from tiletick.hw.ascend.ops import UnitFlagOp
from tiletick.sim.dtypes import F32, Array, DType
from tiletick.sim.engine.effects import Effect, Plan
from tiletick.sim.engine.plans import planned
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand, VariadicOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.memory.spreads import Multiplied
from tiletick.sim.sizes import ceil_div, round_up

ITERATION = 4
"""Among the `sync_related_args`: the loop's iteration number, whose parity picks the first half of L0A and L0B."""


class _PingPongSignal:
    """Compiler 2.1.0 ignores that number. Its template flips a word before each slice, and uses the half it names."""

    half = 0


def blas_type(dtype: DType, k: int) -> type:
    """The narrowest type that BLAS multiplies in and that holds a sum of k integer products exactly."""
    return np.float32 if dtype.kind == "float" or k << 2 * dtype.bits <= 1 << 24 else np.float64


class Product:
    """One matrix product. As in the library, it covers every row of C, and whole fractals of its columns."""

    def __init__(self, op: CubeOp, operands: Operands, a: View, b: View, c: View) -> None:
        self.a, self.b, self.c = a, b, c
        self.a_transposed, self.b_transposed = op.a_transpose, op.b_transpose
        self.hf32 = op.enable_HF32 and a.dtype is F32
        self.accumulates = not operands.get("init_condition")
        self.a_rows, a_depth = extent(a)[:: -1 if self.a_transposed else 1]
        b_depth, self.b_columns = extent(b)[:: -1 if self.b_transposed else 1]
        m, self.k, n = (operands.get(f"real_{axis}") for axis in "mkn")
        rows, columns = min(self.a_rows, extent(c)[0]), min(self.b_columns, extent(c)[1])
        self.m, self.n = max(m, rows), max(n, min(round_up(n, SIDE), columns))
        if len(c.shape) == 2:  # before layout inference the sizes are only hints
            self.m, self.k, self.n = rows, min(self.k, a_depth, b_depth), min(self.n, columns)
        self.result = strips(c, self.m, self.n)
        self.narrow = n != extent(c)[1]
        unit = max(SIDE, BLOCK * 8 // a.dtype.bits)
        self.depth, self.halves = slice_depth(round_up(max(self.a_rows, self.b_columns), unit), a.dtype, unit)
        self.slice_count = ceil_div(self.k, self.depth)
        self.bias: View | None = None
        if bias := operands.get("per_channel_bias"):
            row = matrices(bias)[0]
            self.bias = strips(row, 1, min(self.n, extent(row)[1]))

    def _parts(self, start: int, depth: int) -> tuple[View, View]:
        a = strips(self.a, depth, self.m, start) if self.a_transposed else strips(self.a, self.m, depth, 0, start)
        b = strips(self.b, self.n, depth, 0, start) if self.b_transposed else strips(self.b, depth, self.n, start)
        return a, b

    def slices(self, first: int) -> list[Slice]:
        """The parity of `first` is the half of L0A and L0B that the first slice uses."""
        if self.slice_count > 1 << 16:
            raise InputError(f"k = {self.k} is far more than L1 holds")
        slices = []
        for number in range(self.slice_count):
            k = min(self.depth, self.k - number * self.depth)
            a, b = self._parts(number * self.depth, k)
            half = (first + number) % self.halves
            slices.append(Slice(a, b, self.result, self.m, k, self.n, half, self.accumulates or number > 0, self.bias))
        return slices

    def effect(self) -> Effect:
        start = [self.result] if self.accumulates else [self.bias] if self.bias else []
        return Effect([*self._parts(0, self.k), *start], [self.result], self._compute, Multiplied(self._arranged))

    def _factors(self, a: Array, b: Array, dtype: Any) -> tuple[Array, Array]:
        left = joined(a, self.m, dtype).T if self.a_transposed else joined(a, self.k, dtype)
        right = joined(b, self.k, dtype).T if self.b_transposed else joined(b, self.n, dtype)
        return left, right

    def _start(self, start: Array) -> Array:
        count, _, c0 = self.result.shape
        return start if self.accumulates else split(joined(start, self.n), (count, 1, c0))

    def _compute(self, a: Array, b: Array, start: Array | None = None) -> Any:
        left, right = self._factors(a, b, blas_type(self.a.dtype, self.k))
        if self.hf32:
            left, right = to_hf32(left), to_hf32(right)
        product = split((left @ right).astype(self.c.dtype.numpy, copy=False), self.result.shape)
        if start is None:
            return product
        return np.add(product, start, product) if self.accumulates else product + self._start(start)

    def _arranged(self, inputs: Sequence[Array], multiply: Callable[..., Any], add: Callable[..., Any]) -> Any:
        product = split(multiply(*self._factors(inputs[0], inputs[1], None)), self.result.shape)
        return add(product, self._start(inputs[2])) if inputs[2:] else product


def _add_handshake(thread: Thread, start: int, handshake: Handshake, mode: UnitMode, products: list[Product]) -> None:
    """Puts the unit flag's waits and set round the op's instructions, which are in the batch from `start` on."""
    batch, results = thread.batch, [product.result for product in products]
    on_m = [i for i in range(start, len(batch)) if batch[i].pipe == "M" and batch[i].kind is Kind.WORK]
    mode, flags = handshake.fall_back(thread, mode, narrow=products[0].narrow)
    waits, _ = handshake.acquire(thread, mode, results)
    batch += handshake.release(thread, mode, results, batch[on_m[-1]].cost.busy)
    batch[on_m[0] : on_m[0]] = flags + waits


class Mmad(CubeOp, UnitFlagOp, name="mmadL1"):
    ordered_by_flags = True

    a = Operand(Mode.READ)
    b = Operand(Mode.READ)
    init_condition = Operand()
    """If it does not hold, the product is added to `c`."""
    real_m = Operand()
    real_k = Operand()
    real_n = Operand()
    c = Operand(Mode.WRITE)
    sync_related_args = VariadicOperand()
    """The fields of `Events`, with the loop's iteration number among them."""
    unit_flag_cond = VariadicOperand()
    per_channel_bias = OptionalOperand(Mode.READ)
    enable_I4 = Attribute(False)

    def handler(self, context: Context) -> Handler:
        if self.enable_I4:
            raise InputError(f"`{self.name}` on packed 4-bit integers (`enable_I4`) is not modelled")
        if (self.a.space, self.b.space, self.c.space) != ("L1", "L1", "L0C"):
            raise InputError(f"`{self.name}` multiplies matrices in L1 into L0C")
        cube, handshake = Cube(self, context), Handshake(self, context, "M")
        counter = self.positions("sync_related_args")[ITERATION : ITERATION + 1]
        signal, choose_mode = self.ping_pong_signal, mode_chooser(self)

        @lru_cache(maxsize=256)
        def products_of(*values: Any) -> list[Product]:
            operands = Operands(self, values)
            if any(operands.get(f"real_{axis}") <= 0 for axis in "mkn"):
                return []
            batch = zip(*(matrices(operands.view(role)) for role in "abc"), strict=True)
            return [Product(self, operands, *views) for views in batch]

        def make(*values: Any) -> Plan:
            *given, last_half = values
            events = Operands(self, given).all("sync_related_args")
            iteration = events.pop(ITERATION) if counter else 0
            products, slices = products_of(*given), list[Slice]()
            for number, product in enumerate(products):
                first = last_half + 1 + len(slices) if signal else (iteration + number) * product.slice_count
                slices += product.slices(first)
            return Plan(cube.expand(slices, Events(*events)), [product.effect() for product in products])

        @lru_cache(maxsize=256)
        def decided(*values: Any) -> tuple[int, UnitMode | None, list[Product]]:
            """How often it flips the signal, the mode if it uses the unit flag, and the products."""
            products = products_of(*values)
            mode = choose_mode(values) if choose_mode and products else None
            flips = sum(product.slice_count for product in products if product.halves == 2)
            return flips, None if mode is UnitMode.DISABLED else mode, products

        issue = planned(self, make).run

        def run(thread: Thread, *given: Any) -> None:
            values = list(given)
            for position in counter:  # so that a loop needs only two plans
                values[position] = 0 if signal or values[position] == UNUSED else values[position] % 2
            start, word = len(thread.batch), thread.state[_PingPongSignal]
            flips, mode, products = decided(*values)
            issue(thread, *values, word.half if signal else 0)
            if signal:
                word.half = (word.half + flips) % 2
            if mode:
                _add_handshake(thread, start, handshake, mode, products)

        return Handler(run)


class BatchMmad(Mmad, name="batchMmadL1"):
    """Each operand has one more axis, in front."""
