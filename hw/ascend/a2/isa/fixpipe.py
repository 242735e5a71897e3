"""`fixpipe`: takes a matrix out of L0C, and on the way applies ReLU, narrows it and changes its layout."""

from functools import lru_cache
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa import atomics
from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.a2.isa.fractal import extent, matrices, relaid
from tiletick.hw.ascend.a2.isa.operands import Operands, touch
from tiletick.hw.ascend.a2.isa.rounding import convert
from tiletick.hw.ascend.a2.isa.unit_flag import Handshake, UnitMode, mode_chooser
from tiletick.hw.ascend.ops import UnitFlagOp
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect, Plan
from tiletick.sim.engine.plans import planned_transfer
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode, OptionalOperand, VariadicOperand
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Instruction


def _move(source: View, target: View) -> Effect:
    # The target's own shape says all that `dma_mode` and `channel_split` do.
    rows, columns = extent(target)
    if len(target.shape) == 4:
        rows, columns = min(rows, extent(source)[0]), min(columns, extent(source)[1])
    return relaid(source, target, rows, columns)


@lru_cache(maxsize=256)
def _parts_read(source: View, target: View) -> list[View]:
    return [_move(*pair).inputs[0] for pair in zip(matrices(source), matrices(target), strict=True)]


def _effect(source: View, target: View, scale: float | None, *, relu: bool) -> Effect:
    move, dtype = _move(source, target), target.dtype.numpy
    if not relu and scale is None and source.dtype is target.dtype:
        return move

    def compute(x: Array) -> Any:
        if relu:
            x = np.maximum(x, 0)
        if scale is not None:
            x = x.astype(np.float32) * np.float32(scale)
        return move.compute(x if x.dtype == dtype else convert(x, dtype))

    return move._replace(compute=compute)


class Fixpipe(atomics.CombiningTransfer, UnitFlagOp, name="fixpipe"):
    unit_flag_cond = VariadicOperand()
    quant_scale = OptionalOperand()
    dma_mode = Attribute("normal")
    dual_dst_mode = Attribute("NO_DUAL")
    pre_relu = Attribute("NO_RELU")

    def route(self, hardware: Hardware) -> str:
        return "FIX"

    def handler(self, context: Context) -> Handler:
        self._refuse_unsupported()
        pipe, relu = self.route(context.hardware), self.pre_relu == "NORMAL_RELU"
        handshake, choose_mode = Handshake(self, context, pipe), mode_chooser(self)
        own_kind, to_global = atomics.atomic_kind(self.atomic_kind), self.dst.space == GLOBAL

        def make(*values: Any) -> Plan:
            *given, kind, overlapped = values
            operands, instructions, effects = Operands(self, given), [], []
            for source, target in zip(matrices(operands.view("src")), matrices(operands.view("dst")), strict=True):
                effect = _effect(source, target, operands.get("quant_scale"), relu=relu)
                mode = Mode.ATOMIC if kind else Mode.WRITE
                accesses = touch(self, effect.inputs[0], Mode.READ), touch(self, effect.outputs[0], mode)
                cost = context.costs.move(source, target, atomic=bool(kind), overlapped=overlapped)
                instructions.append(Instruction(self.name, self.site, pipe, cost, accesses))
                effects.append(atomics.combined(effect, kind) if kind else effect)
            return Plan(instructions, effects)

        issue = planned_transfer(self, (self.src, self.dst), make).run

        def run(thread: Thread, *values: Any) -> None:
            kind = own_kind or thread.state[atomics.AtomicMode].kind if to_global else None
            if not choose_mode or (mode := choose_mode(values)) is UnitMode.DISABLED:
                issue(thread, *values, kind, 0)
                return
            mode, flags = handshake.fall_back(thread, mode)
            source, target, *_ = values
            read = _parts_read(source, target)
            waits, overlapped = handshake.acquire(thread, mode, read)
            thread.batch += flags + waits
            issue(thread, *values, kind, overlapped)
            thread.batch += handshake.release(thread, mode, read)

        return Handler(run)

    def _refuse_unsupported(self) -> None:
        if self.src.space != "L0C":
            raise InputError(f"`fixpipe` reads L0C, but {self.src.name} is in {self.src.space}")
        if self.dma_mode == "nz2dn" or self.dual_dst_mode != "NO_DUAL":
            raise InputError("`fixpipe` with nz2dn or two destinations exists only on the 950, which is not modelled")
        if self.pre_relu not in ("NO_RELU", "NORMAL_RELU"):
            raise InputError(f"`fixpipe` with {self.pre_relu} is not modelled: the IR does not give its slope")
