"""How an op that moves or computes data is declared: a plan for its operands, made once and used again."""

from collections.abc import Callable, Sequence
from math import copysign
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Instruction, Late
from tiletick.sim.memory.direct import Direct, direct
from tiletick.sim.memory.spreads import Spread, lanewise

_MAX_PLANS = 2048
USES_UNTIL_DIRECT = 3
"""To prepare a plan's effects takes about as long as to apply them so many times."""
PERIOD = 512
"""Bytes. The cost of a transfer may depend on its global address only within this."""
_FARTHEST = 1 << 60


class Effect(NamedTuple):
    inputs: Sequence[Any]
    """Views, which `compute` gets as arrays, and anything else, which it gets as it is."""
    outputs: Sequence[View]
    compute: Callable[..., Any]
    """Returns what to store (a tuple for several outputs). It is broadcast and cast as numpy's assignment does."""
    spread: Spread = lanewise
    """May return a tuple, with origins for each output."""


class Plan(NamedTuple):
    instructions: Sequence[Instruction]
    effects: Sequence[Effect] = ()


def apply(effect: Effect, thread: Thread, site: Site) -> None:
    if thread.numbering:
        thread.numbering.apply(effect, thread)
        return
    inputs, outputs, compute, spread = effect
    memories = thread.memories
    values: list[Any] = []
    undefined: dict[int, Array] = {}
    for operand in inputs:
        if type(operand) is View:
            memory = memories[operand.allocation.memory]
            elements = memory.read(operand)
            if (origins := memory.origins(operand)) is not None:
                undefined[len(values)] = thread.run.undefined.attribute(origins, operand, site)
            values.append(elements)
        else:
            values.append(operand)
    if undefined:
        # Before the results are stored, since they may replace the inputs.
        spoilt = spread([undefined.get(i, np.zeros(np.shape(v), np.uint16)) for i, v in enumerate(values)], values)
    results = compute(*values)
    if len(outputs) == 1:
        memories[outputs[0].allocation.memory].write(outputs[0], results)
    else:
        for view, result in zip(outputs, [np.array(result) for result in results]):
            memories[view.allocation.memory].write(view, result)
    if undefined:
        for position, view in enumerate(outputs):
            thread.taint(view, spoilt[position] if isinstance(spoilt, tuple) else spoilt, site)


def copy(source: View, target: View, thread: Thread) -> bool:
    """The short way for the usual transfer, of one shape and all defined. False if `apply` is needed."""
    memories = thread.memories
    if source.layout.shape != target.layout.shape or thread.numbering:
        return False
    if (elements := memories[source.allocation.memory].read_defined(source)) is None:
        return False
    memories[target.allocation.memory].write(target, elements)
    return True


class _Plans:
    """One op's plans, by a key made of its operands. A plan begins cold, and is prepared if it is used again."""

    def __init__(self, op: Op, make: Callable[..., Plan]) -> None:
        self._site, self._make = op.site, make
        self._cold: dict[Any, tuple[Plan, int]] = {}
        self.prepared: dict[Any, tuple[Sequence[Instruction], int, Sequence[tuple[Direct, Effect]]]] = {}
        """The instructions, how many of them take a shift, and the effects."""

    def issue_cold(self, thread: Thread, key: Any, operands: Sequence[Any], shift: int | None = None) -> None:
        """With a `shift`, global addresses in the plan count from there."""
        plan, uses = self._cold.pop(key, (None, 0))
        if plan is None:
            if Undefined in map(type, operands):
                self._issue_on_undefined(thread, operands)
                return
            plan = self._make(*operands)
        shifted = 0
        for instruction in plan.instructions if shift is not None else ():
            if any(access.allocation.space == GLOBAL for access in instruction.accesses):
                instruction.late = Late.SHIFT
                shifted += 1
        thread.batch += plan.instructions
        thread.late += [shift] * shifted
        effects = plan.effects if thread.values else ()
        for effect in effects:
            self.apply(effect, thread, shift or 0)
        if len(self._cold) + len(self.prepared) >= _MAX_PLANS:
            self._cold.clear()
            self.prepared.clear()
        if thread.numbering or (effects and uses < USES_UNTIL_DIRECT):
            self._cold[key] = plan, uses + 1
        else:
            steps = [(direct(effect.inputs, effect.outputs, effect.compute), effect) for effect in effects]
            self.prepared[key] = plan.instructions, shifted, steps

    def apply(self, effect: Effect, thread: Thread, shift: int = 0) -> None:
        if shift:
            inputs, outputs = (
                [each.shifted(shift) if type(each) is View and each.space == GLOBAL else each for each in operands]
                for operands in (effect.inputs, effect.outputs)
            )
            effect = Effect(inputs, outputs, effect.compute, effect.spread)
        apply(effect, thread, self._site)

    def _issue_on_undefined(self, thread: Thread, operands: Sequence[Any]) -> None:
        plan = self._make(*(operand.value if type(operand) is Undefined else operand for operand in operands))
        origin = max(operand.origin for operand in operands if type(operand) is Undefined)
        thread.batch += plan.instructions
        for effect in plan.effects:
            apply(effect, thread, self._site)
            for view in effect.outputs:
                thread.taint(view, origin, self._site)


def _floats(op: Op) -> list[int]:
    return [place for place, value in enumerate(op.operands) if value.space is None and value.dtype.kind == "float"]


def planned(op: Op, make: Callable[..., Plan], *, suspends: bool = False) -> Handler:
    """The behaviour of an op without results. `make` takes the operands, and must depend on nothing else."""
    plans, floats = _Plans(op, make), _floats(op)
    prepared = plans.prepared

    def run(thread: Thread, *operands: Any) -> None:
        key: Any = operands
        for place in floats:
            if not operands[place]:  # -0.0 and 0.0 would be one key
                key = (key, copysign(1, operands[place]))
        if not (plan := prepared.get(key)):
            plans.issue_cold(thread, key, operands)
            return
        thread.batch += plan[0]
        for is_done, effect in plan[2]:
            if not is_done(thread.memories, 0):
                plans.apply(effect, thread)

    return Handler(run, suspends, takes_undefined=True)


def planned_transfer(op: Op, make: Callable[..., Plan]) -> Handler:
    """The same for an op whose first two operands are a source and a target, one of which may be in global memory.

    That one differs nearly every time. So `make` gets it moved into the first `PERIOD` bytes, and the plan is shifted.
    """
    is_inward, is_outward = (value.space == GLOBAL for value in op.operands[:2])
    if is_inward == is_outward:
        return planned(op, make)
    plans, floats = _Plans(op, make), [place - 2 for place in _floats(op)]
    prepared = plans.prepared

    def run(thread: Thread, source: View, target: View, *rest: Any) -> None:
        allocation, base, offset, form = source if is_inward else target
        bit = base * 8 + offset * form.dtype.bits
        shift = bit // (8 * PERIOD) * PERIOD
        if not -_FARTHEST < shift < _FARTHEST:
            shift = 0  # the recorder judges such an address
        key: Any = allocation, form, bit - 8 * shift, target if is_inward else source, rest
        for place in floats:
            if not rest[place]:
                key = (key, copysign(1, rest[place]))
        if not (plan := prepared.get(key)):
            if rest and Undefined in map(type, rest):
                shift = 0
            ends = (source.shifted(-shift), target) if is_inward else (source, target.shifted(-shift))
            plans.issue_cold(thread, key, (*ends, *rest), shift)
            return
        instructions, shifted, steps = plan
        thread.batch += instructions
        thread.late += (shift,) * shifted
        for is_done, effect in steps:
            if not is_done(thread.memories, shift):
                plans.apply(effect, thread, shift)

    return Handler(run, takes_undefined=True)
