"""How an op that moves or computes data is declared: a plan for its operands, made once and used again."""

from collections.abc import Callable, Sequence
from math import copysign
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Instruction
from tiletick.sim.memory.spreads import Spread, lanewise

_MAX_PLANS = 2048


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
            if (elements := memory.read_defined(operand)) is None:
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
    elements = memories[source.allocation.memory].read_defined(source)
    if elements is None or source.layout.shape != target.layout.shape or thread.numbering:
        return False
    memories[target.allocation.memory].write(target, elements)
    return True


def planned(op: Op, make: Callable[..., Plan], *, suspends: bool = False) -> Handler:
    """The behaviour of an op without results. `make` takes the operands, and must depend on nothing else."""
    plans: dict[Any, Plan] = {}
    site = op.site
    floats = [i for i, value in enumerate(op.operands) if value.space is None and value.dtype.kind == "float"]

    def run(thread: Thread, *operands: Any) -> None:
        key: Any = operands
        for position in floats:
            if not operands[position]:  # -0.0 and 0.0 would be one key
                key = (key, copysign(1, operands[position]))
        plan = plans.get(key)
        if plan is None:
            if Undefined in map(type, operands):
                return run_on_undefined(thread, operands)
            if len(plans) >= _MAX_PLANS:
                plans.clear()
            plan = plans[key] = make(*operands)
        thread.batch += plan.instructions
        if thread.values:
            for effect in plan.effects:
                apply(effect, thread, site)
        return None

    def run_on_undefined(thread: Thread, operands: Sequence[Any]) -> None:
        plan = make(*(operand.value if type(operand) is Undefined else operand for operand in operands))
        origin = max(operand.origin for operand in operands if type(operand) is Undefined)
        thread.batch += plan.instructions
        for effect in plan.effects:
            apply(effect, thread, site)
            for view in effect.outputs:
                thread.taint(view, origin, site)

    return Handler(run, suspends, takes_undefined=True)
