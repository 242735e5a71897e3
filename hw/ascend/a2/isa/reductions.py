"""Vector ops that combine the elements along an axis: reductions, scans and sorting."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tiletick.hw.ascend.a2.costs import reductions as templates
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.hw.ascend.a2.isa.vector import OneToManyOp, OneToOneOp
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode, OptionalOperand
from tiletick.sim.memory.spreads import Along, Scanned

_FOLDS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "any": np.logical_or,
    "all": np.logical_and,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
}
_NAN_SKIPPING: dict[str, np.ufunc] = {"max": np.fmax, "min": np.fmin}
_SEARCHES = {f"{best}_with_index_{tie}": (best, tie) for best in ("max", "min") for tie in ("left", "right")}


class VReduce(OneToManyOp, name="vreduce"):
    reduces = True

    indices = OptionalOperand(Mode.READ)
    arith = Attribute[str]()
    reduce_dims = Attribute[Sequence[int]]()
    skips_nan = Attribute(False)
    saves_ub = Attribute(False)
    """The compiler has chosen the templates that need a smaller temp buffer."""

    def effect(self, operands: Operands) -> Effect:
        kind, axes = self.arith, tuple(self.reduce_dims)
        if kind in _SEARCHES:
            return self._search(operands, axes, *_SEARCHES[kind])
        if kind not in _FOLDS:
            raise InputError(f"the reduction `{kind}` is not modelled")
        folds = _NAN_SKIPPING if self.skips_nan else _FOLDS
        source, fold = operands.view("src"), folds[kind].reduce
        # The hardware adds in a tree. A running sum of halves would lose far more than it does.
        wide = np.float32 if source.dtype.kind == "float" and source.dtype.bits < 32 else None
        return Effect([source], [operands.view("dst")], lambda x: fold(x, axes, wide, keepdims=True), Along(axes))

    def _search(self, operands: Operands, axes: tuple[int, ...], best: str, tie: str) -> Effect:
        """The best value and its position, or what `indices` holds there."""
        outputs, skips_nan = operands.all("dst"), self.skips_nan
        if len(axes) != 1 or len(outputs) != 2:
            raise InputError("a reduction with an index takes one axis and two outputs")
        axis = axes[0]
        find = np.argmax if best == "max" else np.argmin

        def search(x: Array, indices: Array | None = None) -> tuple[Array, Array]:
            if skips_nan:
                extreme = _NAN_SKIPPING[best].reduce(x, axis, keepdims=True)
                return extreme, np.argmax(x == extreme, axis, keepdims=True)
            if tie == "left":
                at = find(x, axis, keepdims=True)
            else:
                at = x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=True)
            return np.take_along_axis(x, at, axis), at if indices is None else np.take_along_axis(indices, at, axis)

        return Effect([operands.view("src"), *operands.all("indices")], outputs, search, Along(axes))

    def template(self, routine: Routine, call: Call) -> None:
        if self.release == 1:
            routine.serial_steps = False
        axes = call.axes(self.reduce_dims)
        templates.reduce(routine, call, self.arith, axes, skips_nan=self.skips_nan, saves_ub=self.saves_ub)


class ScanOp(OneToOneOp):
    fold: ClassVar[np.ufunc]
    instruction: ClassVar[str]
    """What combines two rows."""

    cum_dims = Attribute[Sequence[int]]()
    reverse = Attribute(False)

    def effect(self, operands: Operands) -> Effect:
        axes = tuple(self.cum_dims)
        flipped = axes if self.reverse else ()

        def scan(x: Array, step: np.ufunc = self.fold) -> Array:
            x = np.flip(x, flipped)
            for axis in axes:
                x = step.accumulate(x, axis, x.dtype)
            return np.flip(x, flipped)

        return Effect([operands.view("src")], [operands.view("dst")], scan, Scanned(axes, scan))

    def template(self, routine: Routine, call: Call) -> None:
        templates.scan(routine, call, call.axes(self.cum_dims)[0], self.instruction)


class VCumsum(ScanOp, name="vcumsum"):
    fold = np.add
    instruction = "vadd"


class VCumprod(ScanOp, name="vcumprod"):
    fold = np.multiply
    instruction = "vmul"


class VSort(OneToManyOp, name="vsort"):
    sort_axis = Attribute(-1)
    descending = Attribute(False)

    def effect(self, operands: Operands) -> Effect:
        axis, descending, outputs = self.sort_axis, self.descending, operands.all("dst")

        def sort(x: Array) -> Any:
            if descending:  # equal elements keep their order
                order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
            else:
                order = np.argsort(x, axis, stable=True)
            values = np.take_along_axis(x, order, axis)
            return (values, order) if len(outputs) > 1 else values

        return Effect([operands.view("src")], outputs, sort, Along((axis,)))

    def template(self, routine: Routine, call: Call) -> None:
        templates.sort(routine, call, call.axes(self.sort_axis)[0], descending=self.descending)
