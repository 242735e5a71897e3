"""`fixpipe`: takes a matrix out of L0C, and on the way applies ReLU, narrows it and changes its layout."""

from functools import lru_cache
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa import atomics
from tiletick.hw.ascend.a2.isa.chip import Context, Implementation
from tiletick.hw.ascend.a2.isa.fractal import extent, matrices, relaid
from tiletick.hw.ascend.a2.isa.operands import Operands, touch
from tiletick.hw.ascend.a2.isa.rounding import convert
from tiletick.hw.ascend.a2.isa.unit_flag import Handshake, UnitMode, mode_of
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect, Plan, planned
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Instruction


def _refuse_unsupported(op: Op) -> None:
    attributes = op.attributes
    if op.operands[0].space != "L0C":
        raise InputError(f"`fixpipe` reads L0C, but {op.operands[0].name} is in {op.operands[0].space}")
    if attributes.get("dma_mode") == "nz2dn" or attributes.get("dual_dst_mode", "NO_DUAL") != "NO_DUAL":
        raise InputError("`fixpipe` with nz2dn or two destinations exists only on the 950, which is not modelled")
    if attributes.get("pre_relu", "NO_RELU") not in ("NO_RELU", "NORMAL_RELU"):
        raise InputError(f"`fixpipe` with {attributes['pre_relu']} is not modelled: the IR does not give its slope")


def _move(source: View, target: View) -> Effect:
    # The target's own shape says all that `dma_mode` and `channel_split` do.
    rows, columns = extent(target)
    if len(target.shape) == 4:
        rows, columns = min(rows, extent(source)[0]), min(columns, extent(source)[1])
    return relaid(source, target, rows, columns)


@lru_cache(maxsize=256)
def _parts_read(source: View, target: View) -> list[View]:
    return [_move(*pair).inputs[0] for pair in zip(matrices(source), matrices(target), strict=True)]


def _effect(operands: Operands, source: View, target: View) -> Effect:
    move = _move(source, target)
    relu = operands.attributes.get("pre_relu") == "NORMAL_RELU"
    scale, dtype = operands.get("quant_scale"), target.dtype.numpy

    def compute(x: Array) -> Any:
        if relu:
            x = np.maximum(x, 0)
        if scale is not None:
            x = x.astype(np.float32) * np.float32(scale)
        return move.compute(x if x.dtype == dtype else convert(x, dtype))

    return move._replace(compute=compute)


def _fixpipe(op: Op, context: Context) -> Handler:
    _refuse_unsupported(op)
    handshake = Handshake(op, context, "FIX")
    own_kind = atomics.atomic_kind(op.attributes.get("atomic_kind"))
    to_global = op.operands[1].space == GLOBAL

    def make(*values: Any) -> Plan:
        *given, kind, overlapped = values
        instructions, effects = [], []
        for source, target in zip(matrices(given[0]), matrices(given[1]), strict=True):
            effect = _effect(Operands(op, given), source, target)
            mode = Mode.ATOMIC if kind else Mode.WRITE
            accesses = touch(op, effect.inputs[0], Mode.READ), touch(op, effect.outputs[0], mode)
            cost = context.costs.move("fixpipe", source, target, atomic=bool(kind), overlapped=overlapped)
            instructions.append(Instruction(op.name, op.site, "FIX", cost, accesses))
            effects.append(atomics.combined(effect, kind) if kind else effect)
        return Plan(instructions, effects)

    issue = planned(op, make).run

    def run(thread: Thread, *values: Any) -> None:
        kind = own_kind or thread.state.get(atomics.MODE) if to_global else None
        mode = mode_of(Operands(op, values)) if "unit_flag_mode" in op.attributes else UnitMode.DISABLED
        if mode is UnitMode.DISABLED:
            issue(thread, *values, kind, 0)
            return
        mode, flags = handshake.fall_back(thread, mode)
        read = _parts_read(values[0], values[1])
        waits, overlapped = handshake.acquire(thread, mode, read)
        thread.batch += flags + waits
        issue(thread, *values, kind, overlapped)
        thread.batch += handshake.release(thread, mode, read)

    return Handler(run)


OPS: dict[str, Implementation] = {"fixpipe": _fixpipe}
