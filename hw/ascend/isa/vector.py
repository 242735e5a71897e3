"""Turns the definition of a vector op, which is an Effect, into an instruction on pipe V."""

from collections.abc import Callable
from typing import Any

from tiletick.hw.ascend.isa.chip import Context, Implementation
from tiletick.hw.ascend.isa.operands import Operands, element, touch
from tiletick.sim.effects import Effect, Plan, planned
from tiletick.sim.instruction import Access, Instruction, Mode, access
from tiletick.sim.layout import View
from tiletick.sim.program import Op
from tiletick.sim.source import InputError
from tiletick.sim.thread import Behaviour

Definition = Callable[[Operands], Effect]


def vector_op(define: Definition) -> Implementation:
    """The op reads the effect's input views, writes its outputs, and scribbles on its `temp_buffer`."""

    def implement(op: Op, context: Context) -> Behaviour:
        for value in op.operands:
            if value.space not in (None, "UB"):
                raise InputError(f"`{op.name}` works in UB, but {value.name} is in {value.space}")
        scalars = [i for i in op.positions("src") + op.positions("pad_value") if op.operands[i].space is None]

        # A scalar operand changes the values, but not what the instruction touches or costs.
        instructions: dict[tuple[Any, ...], Instruction] = {}

        def make(*values: Any) -> Plan:
            typed = [element(v, op.operands[i].dtype) if i in scalars else v for i, v in enumerate(values)]
            operands = Operands(op, typed)
            effect = define(operands)
            key = tuple(value for i, value in enumerate(values) if i not in scalars)
            if (instruction := instructions.get(key)) is None:
                instruction = instructions[key] = describe(operands, effect)
            empty = not (effect.inputs[0] if op.name == "vreduce" else effect.outputs[0]).layout.size
            return Plan([instruction], [] if empty else [effect])

        def describe(operands: Operands, effect: Effect) -> Instruction:
            accesses = [_lanes(op, view, Mode.READ) for view in effect.inputs if isinstance(view, View)]
            accesses += [_lanes(op, view, Mode.WRITE) for view in effect.outputs]
            accesses += [access(view, Mode.SCRATCH) for view in operands.all("temp_buffer") if view.layout.size]
            sources = [v if isinstance(v, View) else None for v in operands.all("src") + operands.all("indices")]
            cost = context.costs.vector(op.name, sources, effect.outputs, op.attributes)
            return Instruction(op.name, op.site, "V", cost, accesses)

        return planned(op, make)

    return implement


def _lanes(op: Op, view: View, mode: Mode) -> Access:
    # A lone element goes through the scalar unit, and the reduce instructions store their results one by one.
    if view.layout.size == 1 or (op.name == "vreduce" and mode == Mode.WRITE and view.shape[-1] == 1):
        return access(view, mode)
    return touch(op, view, mode)
