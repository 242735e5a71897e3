"""Vector ops that fill a buffer, or put elements in another order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa import dma
from tiletick.hw.ascend.a2.isa.chip import Context, Implementation
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.hw.ascend.a2.isa.vector import vector_op
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.program import Op
from tiletick.sim.memory.spreads import Moved, same
from tiletick.sim.timeline.findings import Finding, Label


def _moving(operands: Operands, move: Callable[..., Any], *more: Any) -> Effect:
    return Effect([*operands.all("src"), *more], operands.all("dst"), move, Moved(move))


def _broadcast(op: Op, context: Context) -> Handler:
    if op.group("dst")[0].space == "L1":
        return dma.fill(op, context)
    return vector_op(lambda operands: _moving(operands, same))(op, context)


def _arange(operands: Operands) -> Effect:
    target = operands.view("dst")
    offset, strides = operands.get("offset", 0), operands.all("strides")

    def arange() -> Any:
        return offset + sum(index * step for index, step in zip(np.indices(target.shape, sparse=True), strides))

    return Effect([], [target], arange)


def _transpose(operands: Operands) -> Effect:
    order = operands.attributes.get("permutation") or None
    return _moving(operands, lambda x: x.transpose(order))


def _flip(operands: Operands) -> Effect:
    axis = operands.attributes.get("flip_axis", -1)
    return _moving(operands, lambda x: np.flip(x, axis))


def _interleave(operands: Operands) -> Effect:
    shape = operands.view("dst").shape
    return _moving(operands, lambda *channels: np.stack(channels, -1).reshape(shape))


def _deinterleave(operands: Operands) -> Effect:
    source, outputs = operands.view("src"), operands.all("dst")
    channels = operands.attributes.get("channel_num", 2)
    first = int(operands.attributes.get("index_mode") == "CHANNEL_1")
    if source.shape == outputs[0].shape:  # the source's stride already skips the other channels
        return _moving(operands, same)
    if len(outputs) == 1:
        return _moving(operands, lambda x: x[..., first::channels])
    return _moving(operands, lambda x: tuple(x[..., channel::channels] for channel in range(len(outputs))))


def _concatenate(operands: Operands) -> Effect:
    axis = operands.attributes["dim"]
    return _moving(operands, lambda *parts: np.concatenate(parts, axis))


def _pad(operands: Operands) -> Effect:
    dynamic, shape = iter(operands.all("low")), operands.view("dst").shape
    # MLIR marks a dynamic entry with the lowest i64. A negative one crops.
    low = [next(dynamic) if n is None or n == -(1 << 63) else n for n in operands.attributes["static_low"]]

    def pad(x: Array, value: Any) -> Array:
        result = np.full(shape, value, x.dtype)
        kept = x[tuple(slice(max(-before, 0), max(size - before, 0)) for before, size in zip(low, shape))]
        result[tuple(slice(max(before, 0), max(before, 0) + n) for before, n in zip(low, kept.shape))] = kept
        return result

    return _moving(operands, pad, operands.get("pad_value"))


def _take(x: Array, indices: Array) -> Array:
    return np.take_along_axis(x, indices.clip(0, x.shape[-1] - 1), -1)


def _gathered(operands: Operands) -> Effect:
    def spread(origins: Sequence[Array], values: Sequence[Any]) -> Any:
        return np.maximum(_take(origins[0], values[1]), origins[1])

    return Effect([operands.view("src"), operands.view("indices")], [operands.view("dst")], _take, spread)


def _gather(op: Op, context: Context) -> Handler:
    gather = vector_op(_gathered)(op, context)

    def run(thread: Thread, *values: Any) -> None:
        operands = Operands(op, values)
        if thread.values:
            view, length = operands.view("indices"), operands.view("src").shape[-1]
            memory = thread.memories[view.allocation.memory]
            indices, origins = memory.read(view), memory.origins(view)
            outside = ((indices < 0) | (indices >= length)) & (origins is None or origins == 0)
            if outside.any():
                message = f"vgather takes index {indices[outside][0]} of a row of {length} elements"
                thread.run.observe(Finding("bounds", "error", message, [Label(op.site)]))
        gather.run(thread, *values)

    return gather._replace(run=run)


def _compress(operands: Operands) -> Effect:
    """The selected elements go to the front of the first output, and their count to the second."""
    outputs = operands.all("dst")

    def compress(x: Array, mask: Array, before: Array) -> tuple[Array, int]:
        kept, result = x[mask], before.flatten()
        result[: len(kept)] = kept
        return result.reshape(before.shape), len(kept)

    def spread(origins: Sequence[Array], values: Sequence[Any]) -> Any:
        doubt = origins[1].max()
        return np.maximum(compress(origins[0], values[1], origins[2])[0], doubt), doubt

    return Effect([operands.view("src"), operands.view("mask"), outputs[0]], outputs, compress, spread)


OPS: dict[str, Implementation] = {
    "vbrc": _broadcast,
    "varange": vector_op(_arange),
    "vtranspose": vector_op(_transpose),
    "vflip": vector_op(_flip),
    "vinterleave": vector_op(_interleave),
    "vdeinterleave": vector_op(_deinterleave),
    "vconcat": vector_op(_concatenate),
    "vpad": vector_op(_pad),
    "vgather": _gather,
    "vgathermask": vector_op(_compress),
}
