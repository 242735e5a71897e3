"""Vector ops that combine the elements along an axis: reductions, scans and sorting."""

from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa.chip import Implementation
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.hw.ascend.a2.isa.vector import Definition, vector_op
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.io.source import InputError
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


def _reduce(operands: Operands) -> Effect:
    kind, axes = operands.attributes["arith"], tuple(operands.attributes["reduce_dims"])
    if kind in _SEARCHES:
        return _search(operands, axes, *_SEARCHES[kind])
    if kind not in _FOLDS:
        raise InputError(f"the reduction `{kind}` is not modelled")
    folds = _NAN_SKIPPING if operands.attributes.get("skips_nan") else _FOLDS
    source, fold = operands.view("src"), folds[kind].reduce
    # The hardware adds in a tree. A running sum of halves would lose far more than it does.
    wide = np.float32 if source.dtype.kind == "float" and source.dtype.bits < 32 else None
    return Effect([source], [operands.view("dst")], lambda x: fold(x, axes, wide, keepdims=True), Along(axes))


def _search(operands: Operands, axes: tuple[int, ...], best: str, tie: str) -> Effect:
    """The best value and its position, or what `indices` holds there."""
    outputs = operands.all("dst")
    if len(axes) != 1 or len(outputs) != 2:
        raise InputError("a reduction with an index takes one axis and two outputs")
    axis = axes[0]
    find = np.argmax if best == "max" else np.argmin

    def search(x: Array, indices: Array | None = None) -> tuple[Array, Array]:
        if operands.attributes.get("skips_nan"):
            extreme = _NAN_SKIPPING[best].reduce(x, axis, keepdims=True)
            return extreme, np.argmax(x == extreme, axis, keepdims=True)
        if tie == "left":
            at = find(x, axis, keepdims=True)
        else:
            at = x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=True)
        return np.take_along_axis(x, at, axis), at if indices is None else np.take_along_axis(indices, at, axis)

    return Effect([operands.view("src"), *operands.all("indices")], outputs, search, Along(axes))


def _scan(fold: np.ufunc) -> Definition:
    def define(operands: Operands) -> Effect:
        axes = tuple(operands.attributes["cum_dims"])
        flipped = axes if operands.attributes.get("reverse") else ()

        def scan(x: Array, step: np.ufunc = fold) -> Array:
            x = np.flip(x, flipped)
            for axis in axes:
                x = step.accumulate(x, axis, x.dtype)
            return np.flip(x, flipped)

        return Effect([operands.view("src")], [operands.view("dst")], scan, Scanned(axes, scan))

    return define


def _sort(operands: Operands) -> Effect:
    axis, descending = operands.attributes.get("sort_axis", -1), operands.attributes.get("descending")
    outputs = operands.all("dst")

    def sort(x: Array) -> Any:
        if descending:  # equal elements keep their order
            order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
        else:
            order = np.argsort(x, axis, stable=True)
        values = np.take_along_axis(x, order, axis)
        return (values, order) if len(outputs) > 1 else values

    return Effect([operands.view("src")], outputs, sort, Along((axis,)))


OPS: dict[str, Implementation] = {
    "vreduce": vector_op(_reduce),
    "vcumsum": vector_op(_scan(np.add)),
    "vcumprod": vector_op(_scan(np.multiply)),
    "vsort": vector_op(_sort),
}
