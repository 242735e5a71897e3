"""Vector ops that fill a buffer, or put elements in another order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.costs import shuffles
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine
from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.a2.isa.operands import Operands, element, touch
from tiletick.hw.ascend.a2.isa.vector import ManyToManyOp, OneToManyOp, OneToOneOp, VectorOp
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect, Plan
from tiletick.sim.engine.plans import planned
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand, VariadicOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Instruction
from tiletick.sim.memory.spreads import Moved, same
from tiletick.sim.timeline.findings import Finding, Label


class Rearrangement(VectorOp):
    moves_only = True

    def moving(self, operands: Operands, move: Callable[..., Any], *more: Any) -> Effect:
        return Effect([*operands.all("src"), *more], operands.all("dst"), move, Moved(move))


class VBrc(Rearrangement, OneToOneOp, name="vbrc"):
    """Broadcasts in UB, or fills L1 with a scalar."""

    cost = staticmethod(shuffles.broadcast)

    def pipe_for(self, role: str, hardware: Hardware) -> str:
        return "MTE2" if self.dst.space == "L1" else self.runs_on

    def effect(self, operands: Operands) -> Effect:
        return self.moving(operands, same)

    def handler(self, context: Context) -> Handler:
        if self.dst.space != "L1":
            return super().handler(context)
        if self.src.space:
            raise InputError("`vbrc` into L1 takes a scalar")
        pipe = self.pipe_for("dst", context.hardware)

        def make(value: float, target: View, *unused: View) -> Plan:
            cost = context.costs.move(None, target)
            instruction = Instruction(self.name, self.site, pipe, cost, [touch(self, target, Mode.WRITE)])
            return Plan([instruction], [Effect([element(value, target.dtype)], [target], same)])

        return planned(self, make)


class VArange(Rearrangement, name="varange"):
    cost = staticmethod(shuffles.arange)

    dst = Operand(Mode.WRITE)
    offset = OptionalOperand()
    strides = VariadicOperand()

    def effect(self, operands: Operands) -> Effect:
        target = operands.view("dst")
        offset, strides = operands.get("offset", 0), operands.all("strides")

        def arange() -> Any:
            return offset + sum(index * step for index, step in zip(np.indices(target.shape, sparse=True), strides))

        return Effect([], [target], arange)


class VTranspose(Rearrangement, OneToOneOp, name="vtranspose"):
    permutation = Attribute[Sequence[int]](())
    """If it is empty, the axes are reversed."""

    def effect(self, operands: Operands) -> Effect:
        order = self.permutation or None
        return self.moving(operands, lambda x: x.transpose(order))

    def template(self, routine: Routine, call: Call) -> None:
        shuffles.transpose(routine, call, self.permutation)


class VFlip(Rearrangement, OneToOneOp, name="vflip"):
    flip_axis = Attribute(-1)

    def effect(self, operands: Operands) -> Effect:
        axis = self.flip_axis
        return self.moving(operands, lambda x: np.flip(x, axis))

    def template(self, routine: Routine, call: Call) -> None:
        routine.scalar_loop(call.target.size)


class VInterleave(Rearrangement, ManyToManyOp, name="vinterleave"):
    cost = staticmethod(shuffles.interleave)

    def effect(self, operands: Operands) -> Effect:
        shape = operands.view("dst").shape
        return self.moving(operands, lambda *channels: np.stack(channels, -1).reshape(shape))


class VDeinterleave(Rearrangement, OneToManyOp, name="vdeinterleave"):
    cost = staticmethod(shuffles.deinterleave)

    channel_num = Attribute(2)
    index_mode = Attribute("ALL_CHANNELS")

    def effect(self, operands: Operands) -> Effect:
        source, outputs = operands.view("src"), operands.all("dst")
        first, channels = int(self.index_mode == "CHANNEL_1"), self.channel_num
        if source.shape == outputs[0].shape:  # the source's stride already skips the other channels
            return self.moving(operands, same)
        if len(outputs) == 1:
            return self.moving(operands, lambda x: x[..., first::channels])
        return self.moving(operands, lambda x: tuple(x[..., channel::channels] for channel in range(len(outputs))))


class VConcat(Rearrangement, ManyToManyOp, name="vconcat"):
    may_overlap = True

    dim = Attribute[int]()

    def effect(self, operands: Operands) -> Effect:
        axis = self.dim
        return self.moving(operands, lambda *parts: np.concatenate(parts, axis))

    def call(self, operands: Operands, effect: Effect) -> Call:
        call = super().call(operands, effect)
        return call._replace(sources=tuple(tile for tile in call.tiles if tile.size))

    def template(self, routine: Routine, call: Call) -> None:
        shuffles.concatenate(routine, call, *call.axes(self.dim))


class VPad(Rearrangement, name="vpad"):
    may_overlap = True

    src = Operand(Mode.READ, data=True)
    dst = Operand(Mode.WRITE)
    pad_value = Operand(data=True)
    low = VariadicOperand()
    high = VariadicOperand()
    static_low = Attribute[Sequence[int]]()
    """MLIR marks an entry that `low` gives with the lowest i64. A negative one crops."""

    def effect(self, operands: Operands) -> Effect:
        dynamic, shape = iter(operands.all("low")), operands.view("dst").shape
        low = [next(dynamic) if n is None or n == -(1 << 63) else n for n in self.static_low]

        def pad(x: Array, value: Any) -> Array:
            result = np.full(shape, value, x.dtype)
            kept = x[tuple(slice(max(-before, 0), max(size - before, 0)) for before, size in zip(low, shape))]
            result[tuple(slice(max(before, 0), max(before, 0) + n) for before, n in zip(low, kept.shape))] = kept
            return result

        return self.moving(operands, pad, operands.get("pad_value"))

    def template(self, routine: Routine, call: Call) -> None:
        shuffles.pad(routine, call, self.static_low)


def _take(x: Array, indices: Array) -> Array:
    return np.take_along_axis(x, indices.clip(0, x.shape[-1] - 1), -1)


class VGather(Rearrangement, name="vgather"):
    cost = staticmethod(shuffles.gather)

    src = Operand(Mode.READ, data=True)
    indices = Operand(Mode.READ)
    dst = Operand(Mode.WRITE)
    temp_buffer = OptionalOperand(Mode.SCRATCH)

    def effect(self, operands: Operands) -> Effect:
        def spread(origins: Sequence[Array], values: Sequence[Any]) -> Any:
            return np.maximum(_take(origins[0], values[1]), origins[1])

        return Effect([operands.view("src"), operands.view("indices")], [operands.view("dst")], _take, spread)

    def handler(self, context: Context) -> Handler:
        gather = super().handler(context)

        def run(thread: Thread, *values: Any) -> None:
            if thread.values:
                self._check_indices(thread, Operands(self, values))
            gather.run(thread, *values)

        return gather._replace(run=run)

    def _check_indices(self, thread: Thread, operands: Operands) -> None:
        view, length = operands.view("indices"), operands.view("src").shape[-1]
        memory = thread.memories[view.allocation.memory]
        indices, origins = memory.read(view), memory.origins(view)
        outside = ((indices < 0) | (indices >= length)) & (origins is None or origins == 0)
        if outside.any():
            message = f"vgather takes index {indices[outside][0]} of a row of {length} elements"
            thread.run.observe(Finding("bounds", "error", message, [Label(self.site)]))


class VGatherMask(Rearrangement, name="vgathermask"):
    """The selected elements go to the front of the first output, and their count to the second."""

    cost = staticmethod(shuffles.gather_mask)

    src = Operand(Mode.READ, data=True)
    mask = Operand(Mode.READ)
    dst = VariadicOperand(Mode.WRITE)

    def effect(self, operands: Operands) -> Effect:
        outputs = operands.all("dst")

        def compress(x: Array, mask: Array, before: Array) -> tuple[Array, int]:
            kept, result = x[mask], before.flatten()
            result[: len(kept)] = kept
            return result.reshape(before.shape), len(kept)

        def spread(origins: Sequence[Array], values: Sequence[Any]) -> Any:
            doubt = origins[1].max()
            return np.maximum(compress(origins[0], values[1], origins[2])[0], doubt), doubt

        return Effect([operands.view("src"), operands.view("mask"), outputs[0]], outputs, compress, spread)
