"""The base of the vector ops. It turns an op's values and its template into an instruction on pipe V."""

from typing import Any, ClassVar

from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine, Template
from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.hw.ascend.a2.isa.operand_rules import MaskUse, misaligned_masks, partial_overlaps
from tiletick.hw.ascend.a2.isa.operands import Operands, touch
from tiletick.hw.ascend.a2.isa.temp_buffers import scratch_accesses
from tiletick.sim.engine.effects import Effect, Plan
from tiletick.sim.engine.plans import planned_with_scalars
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Mode, Operand, OptionalOperand, VariadicOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.machine.instruction import Access, Instruction, access


class VectorOp(A2Op):
    """It reads its effect's input views, writes its outputs, and scribbles on its `temp_buffer`."""

    runs_on = "V"
    ordered_by_flags = True
    cost: ClassVar[Template]
    lanewise: ClassVar[bool] = False
    """Element i of each source makes element i of the result, and its effect's inputs are its sources, in order."""
    reduces: ClassVar[bool] = False
    moves_only: ClassVar[bool] = False
    """It does no arithmetic, as the roofline counts it."""
    may_overlap: ClassVar[bool] = False
    """The compiler turns it into copies, so its result may lie anywhere."""
    mask_use: ClassVar[MaskUse | None] = None
    temp_at_zero: ClassVar[bool] = False
    """Without a temp buffer, the compiler passes its template an empty one at address 0. Others may get no argument."""

    def effect(self, operands: Operands) -> Effect:
        """Its values. A number among its data comes as a `Scalar`, which only the effect's inputs can take."""
        raise NotImplementedError

    def template(self, routine: Routine, call: Call) -> None:
        """Issues to `routine` what the vendor's template would. Override it if the cost depends on an attribute."""
        type(self).cost(routine, call)

    def call(self, operands: Operands, effect: Effect) -> Call:
        """What its template is given."""
        return Call.of([*operands.all("src"), *operands.all("indices")], effect.outputs, moves_only=self.moves_only)

    def handler(self, context: Context) -> Handler:
        for value in self.operands:
            if value.space not in (None, "UB"):
                raise InputError(f"`{self.name}` works in UB, but {value.name} is in {value.space}")
        data = (self.positions(role) for role, declared in self.declared_operands.items() if declared.data)
        scalars = [place for places in data for place in places if not self.operands[place].space]
        instructions: dict[tuple[Any, ...], Instruction] = {}  # so that what is wrong with one is reported once

        def make(*values: Any) -> Plan:
            operands = Operands(self, values)
            effect = self.effect(operands)
            if (instruction := instructions.get(values)) is None:
                instruction = instructions[values] = self._instruction(context, operands, effect)
            empty = not (effect.inputs[0] if self.reduces else effect.outputs[0]).layout.size
            return Plan([instruction], [] if empty else [effect])

        return planned_with_scalars(self, make, scalars)

    def _instruction(self, context: Context, operands: Operands, effect: Effect) -> Instruction:
        alike = type(self), repr(self.attributes)
        expansion = context.costs.expand(self.template, self.call(operands, effect), alike)
        inputs, temps = [view for view in effect.inputs if isinstance(view, View)], operands.all("temp_buffer")
        views = [*inputs, *effect.outputs]
        accesses = [self._lanes(view, Mode.READ) for view in inputs]
        accesses += [self._lanes(view, Mode.WRITE) for view in effect.outputs]
        accesses += scratch_accesses(self, context, expansion, temps, views, at_zero=self.temp_at_zero)
        findings = [] if self.may_overlap else [*partial_overlaps(self, inputs, effect.outputs, lanewise=self.lanewise)]
        if self.mask_use:
            findings += misaligned_masks(self, views, self.mask_use)
        for finding in findings:
            context.run.observe(finding)
        return Instruction(self.name, self.site, self.runs_on, expansion.cost, accesses)

    def _lanes(self, view: View, mode: Mode) -> Access:
        # A lone element goes through the scalar unit, and the reduce instructions store their results one by one.
        if view.layout.size == 1 or (self.reduces and mode == Mode.WRITE and view.shape[-1] == 1):
            return access(view, mode)
        return touch(self, view, mode)


class OneToOneOp(VectorOp):
    """One source and one result."""

    src = Operand(Mode.READ, data=True)
    dst = Operand(Mode.WRITE)
    temp_buffer = OptionalOperand(Mode.SCRATCH)


class ManyToManyOp(VectorOp):
    src = VariadicOperand(Mode.READ, data=True)
    dst = VariadicOperand(Mode.WRITE)
    temp_buffer = OptionalOperand(Mode.SCRATCH)


class OneToManyOp(VectorOp):
    src = Operand(Mode.READ, data=True)
    dst = VariadicOperand(Mode.WRITE)
    temp_buffer = OptionalOperand(Mode.SCRATCH)
