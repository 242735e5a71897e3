"""How an op that moves or computes data is declared: the instructions that it issues, and its effects on memory."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.thread import Thread
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import View
from tiletick.sim.machine.instruction import Instruction
from tiletick.sim.memory.spreads import Spread, lanewise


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
