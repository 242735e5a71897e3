"""Turns the definition of a vector op, which is an Effect, into an instruction on pipe V."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from tiletick.hw.ascend.a2.isa.chip import Context, Implementation
from tiletick.hw.ascend.a2.isa.operand_rules import misaligned_masks, partial_overlaps
from tiletick.hw.ascend.a2.isa.operands import Operands, element, touch
from tiletick.hw.ascend.a2.isa.temp_buffers import scratch_accesses
from tiletick.sim.engine.effects import Effect, Plan, planned
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Access, Instruction, access

Definition = Callable[[Operands], Effect]


def vector_op(define: Definition, *, lanewise: bool = False) -> Implementation:
    """The op reads the effect's input views, writes its outputs, and scribbles on its `temp_buffer`.

    A `lanewise` op's inputs are its sources, in order, and it is the same for any value of a scalar among them.
    """

    def implement(op: Op, context: Context) -> Handler:
        for value in op.operands:
            if value.space not in (None, "UB"):
                raise InputError(f"`{op.name}` works in UB, but {value.name} is in {value.space}")
        scalars = [i for i in (*op.positions("src"), *op.positions("pad_value")) if op.operands[i].space is None]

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
            inputs = [view for view in effect.inputs if isinstance(view, View)]
            sources = [v if isinstance(v, View) else None for v in operands.all("src") + operands.all("indices")]
            expansion = context.costs.expand(op.name, sources, effect.outputs, op.attributes)
            views = [*inputs, *effect.outputs]
            accesses = [_lanes(op, view, Mode.READ) for view in inputs]
            accesses += [_lanes(op, view, Mode.WRITE) for view in effect.outputs]
            accesses += scratch_accesses(op, context, expansion, operands.all("temp_buffer"), views)
            overlaps = partial_overlaps(op, inputs, effect.outputs, lanewise=lanewise or op.name == "vcast")
            for finding in (*overlaps, *misaligned_masks(op, views)):
                context.run.observe(finding)
            return Instruction(op.name, op.site, "V", expansion.cost, accesses)

        if not (lanewise and scalars):
            return planned(op, make)
        templates: dict[tuple[Any, ...], Plan] = {}
        others = itemgetter(*(i for i in range(len(op.operands)) if i not in scalars))
        places = [(op.positions("src").index(i), i, op.operands[i].dtype) for i in scalars]

        def remake(*values: Any) -> Plan:
            template = templates.get(key := others(values)) or templates.setdefault(key, make(*values))
            if not template.effects:
                return template
            given, outputs, compute, spread = template.effects[0]
            inputs = list(given)
            for place, position, dtype in places:
                inputs[place] = element(values[position], dtype)
            return Plan(template.instructions, [Effect(inputs, outputs, compute, spread)])

        return planned(op, remake)

    return implement


def _lanes(op: Op, view: View, mode: Mode) -> Access:
    # A lone element goes through the scalar unit, and the reduce instructions store their results one by one.
    if view.layout.size == 1 or (op.name == "vreduce" and mode == Mode.WRITE and view.shape[-1] == 1):
        return access(view, mode)
    return touch(op, view, mode)
