"""What a tile op costs on a core's matrix, vector or scalar unit.

Unpacking the operands from L1, the arithmetic and packing the result overlap, so an op takes as long as the slowest of
the three. Operands are padded to whole tiles.
"""

from collections.abc import Sequence
from math import ceil, prod

from tiletick.hw.spatial.chip import Chip
from tiletick.sim.dtypes import DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import Bitcast, Constant
from tiletick.sim.ir.layout import Layout
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Cost
from tiletick.sim.sizes import ceil_div, round_up
from tiletick.sim.tile.value_ops import (
    Broadcast,
    Concat,
    Dot,
    ExtractElement,
    Flip,
    Gather,
    Histogram,
    Reduce,
    Reshape,
    Scan,
    Sort,
    Transpose,
)

MATRIX, VECTOR, SCALAR = "MATRIX", "VECTOR", "SCALAR"
FIDELITIES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
"""The passes that the multiplier makes over a product's mantissas."""

_KEYS = (
    *("matrix.flops", "matrix.tile_cycles", "matrix.reuse", "matrix.elements", "matrix.startup"),
    *("vector.lanes", "vector.special", "vector.startup", "scalar.element", "l1.unpack_rate", "l1.pack_rate"),
)
_ON_MATRIX = {arith.AddF, arith.SubF, arith.MulF, Reduce, Transpose, Broadcast}
"""The matrix unit does these on floats, if it has `matrix.elements`."""
_MOVES = {None, Constant, Reshape, Broadcast, Concat, arith.ExtF, arith.TruncF, Bitcast}
"""These need no arithmetic. None is a plain copy."""
_ON_SCALAR = {Sort, Gather, Histogram, ExtractElement, Flip}
_SPECIAL = {
    *(arith.DivF, arith.RemF, arith.PowF, arith.Sqrt, arith.Rsqrt, arith.Cbrt, arith.Erf, Scan),
    *(arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI, arith.FloorDivSI, arith.Mod),
    *(arith.Exp, arith.Exp2, arith.Expm1, arith.Log, arith.Log2, arith.Log10, arith.Log1p),
    *(arith.Sin, arith.Cos, arith.Tan, arith.Asin, arith.Acos, arith.Atan),
    *(arith.Sinh, arith.Cosh, arith.Tanh, arith.Asinh, arith.Acosh, arith.Atanh),
}
"""Each element of these takes `vector.special` turns of a lane."""


class Units:
    """Of one kind of core. A unit whose rate is 0 is absent, and the next simpler one does its work."""

    def __init__(self, chip: Chip, kind: int) -> None:
        kinds = max(chip.kinds) + 1
        self._figure = {key: chip.each(key, kinds, "digit of `cores.kinds`")[kind] for key in _KEYS}
        for key in ("matrix.reuse", "l1.unpack_rate", "l1.pack_rate"):
            chip.positive(key, self._figure[key])
        self.tile = chip.figures.count("matrix.tile")
        self.peaks = {MATRIX: self._figure["matrix.flops"], VECTOR: self._figure["vector.lanes"]}
        self._passes = {bits: chip.figures.count(f"matrix.passes.{name}") for bits, name in ((8, "byte"), (16, "half"))}
        self._full = chip.figures.count("matrix.passes.word")

    def passes(self, dtype: DType, fidelity: str | None = None) -> int:
        if fidelity is not None and fidelity not in FIDELITIES:
            raise InputError(f"the fidelity {fidelity!r} is not one of {', '.join(FIDELITIES)}")
        return FIDELITIES[fidelity] if fidelity else self._passes.get(max(dtype.bits, 8), self._full)

    def cost(
        self, kind: type[Op] | None, sources: Sequence[Layout], targets: Sequence[Layout], fidelity: str | None = None
    ) -> tuple[str, Cost]:
        """The unit that does a tile op, or with None a copy, and its cost. `sources` are the operands in L1."""
        figure, every = self._figure, [*sources, *targets]
        pack = sum(map(self._bytes, targets)) / figure["l1.pack_rate"]
        if kind is Dot and figure["matrix.flops"]:
            return self._dot(sources[0], sources[1], pack, fidelity)
        work = 2 * targets[0].size * sources[0].shape[-1] if kind is Dot else max(form.size for form in every)
        if kind in _ON_SCALAR or not figure["vector.lanes"] or not any(form.shape for form in every):
            steps = work * (max(targets[0].shape[-1] - 1, 1).bit_length() if kind is Sort else 1)
            return SCALAR, _timed(steps * figure["scalar.element"], work)
        elements = work if kind is Dot else max(map(self._elements, every))
        delivery = max(sum(map(self._bytes, sources)) / figure["l1.unpack_rate"], pack)
        if kind in _ON_MATRIX and figure["matrix.elements"] and targets[0].dtype.kind == "float":
            return MATRIX, _timed(max(elements / figure["matrix.elements"], delivery) + figure["vector.startup"], work)
        weight = 0 if kind in _MOVES else figure["vector.special"] if kind in _SPECIAL else 1
        cycles = max(elements * weight / figure["vector.lanes"], delivery) + figure["vector.startup"]
        return VECTOR, _timed(cycles, work * bool(weight))

    def _dot(self, a: Layout, b: Layout, pack: float, fidelity: str | None) -> tuple[str, Cost]:
        figure, tile = self._figure, self.tile
        *batch, m, k = a.shape
        rows, depth, columns = (ceil_div(size, tile) for size in (m, k, b.shape[-1]))
        products = prod(batch) * rows * depth * columns
        multiply = 2 * tile**3 * self.passes(a.dtype, fidelity) / figure["matrix.flops"] + figure["matrix.tile_cycles"]
        # One operand's tile stays in the unit while several of the other's stream past.
        reuse = min(figure["matrix.reuse"], max(rows, columns, 1))
        unpack = tile**2 * (b.dtype.bits + a.dtype.bits / reuse) / 8 / figure["l1.unpack_rate"]
        cycles = max(products * multiply, products * unpack, pack)
        note = "operand delivery" if cycles > products * multiply else ""
        return MATRIX, _timed(cycles + figure["matrix.startup"], 2 * prod(batch) * m * k * b.shape[-1], note)

    def _elements(self, form: Layout) -> int:
        if len(form.shape) < 2 or 1 in form.shape[-2:]:
            return round_up(form.size, self.tile**2)
        return prod(form.shape[:-2]) * prod(round_up(size, self.tile) for size in form.shape[-2:])

    def _bytes(self, form: Layout) -> float:
        return self._elements(form) * form.dtype.bits / 8


def _timed(cycles: float, work: float, note: str = "") -> Cost:
    return Cost(max(ceil(cycles), 1), scalar=0, work=work, note=note, blocking=True)
