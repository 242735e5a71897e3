"""`custom` and `custom_macro`. The IR says what they touch and on which pipes; a plugin gives values and cycles."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa.base import OPS, A2Op, Context
from tiletick.hw.ascend.a2.isa.libdevice import LibdeviceCall, function_named
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.hw.ascend.chip import FLAG, UNIT_FLAG
from tiletick.sim.engine.effects import Effect, Plan
from tiletick.sim.engine.plans import planned
from tiletick.sim.engine.settings import CustomOp
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode, VariadicOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, access
from tiletick.sim.memory.spreads import everywhere


def _ask(name: str, method: Any, *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the plugin for `{name}` raised {type(error).__name__}: {error}") from None


def _effect(name: str, model: CustomOp | None, inputs: list[Any], outputs: list[View]) -> Effect:
    def compute(*values: Any) -> Any:
        if model is None:
            results = [0] * len(outputs)
        else:  # copies, so that a plugin cannot write to the memory behind our back
            given = [np.array(value) if isinstance(value, np.ndarray) else value for value in values]
            results = list(_ask(name, model.compute, given[: len(inputs)], given[len(inputs) :]))
        if len(results) != len(outputs):
            raise InputError(f"the plugin for `{name}` gave {len(results)} results for {len(outputs)} outputs")
        return results[0] if len(results) == 1 else tuple(results)

    def spread(origins: Any, values: Any) -> Any:
        return everywhere(origins[: len(inputs)], values) if model and inputs else 0

    return Effect([*inputs, *outputs], outputs, compute, spread)


class CustomKernel(A2Op):
    inputs = VariadicOperand(Mode.READ)
    outputs = VariadicOperand(Mode.WRITE)
    temp_buffers = VariadicOperand(Mode.SCRATCH)
    symbol = Attribute("", key="name")
    sync_event_slots = Attribute[Sequence[tuple[str, str, str, str | None]]](())
    """The source pipe, target pipe, action and pinned id of each of its flags."""

    def pipes(self, hardware: Hardware) -> tuple[str, str]:
        """The one that reads, and the one that writes."""
        raise NotImplementedError

    def pipe_for(self, role: str, hardware: Hardware) -> str:
        first, last = self.pipes(hardware)
        return first if self.declared_operands[role].mode is Mode.READ else last

    def handler(self, context: Context) -> Handler:
        name, site = str(self.symbol or self.name), self.site
        first, last = self.pipes(context.hardware)
        model = context.run.settings.custom_op(name)
        if self.results:
            raise InputError(f"`{name}` returns values, which is not modelled; pass it buffers as outputs")
        if model is None:
            context.run.unmodelled(f"the custom op `{name}` has no plugin: it writes zeros, in one cycle", site)

        def make(*values: Any) -> Plan:
            operands = Operands(self, values)
            inputs, events = operands.all("inputs"), operands.all("sync_related_args")
            outputs = [view for view in operands.all("outputs") if isinstance(view, View)]
            reads = [access(view, Mode.READ) for view in inputs if isinstance(view, View)]
            writes = [access(view, Mode.WRITE) for view in outputs]
            writes += [access(view, Mode.SCRATCH) for view in operands.all("temp_buffers")]
            cost = Cost(max(int(_ask(name, model.cycles, inputs, outputs)), 0) if model else 1)
            waits, sets = (self._slot_flags(context.hardware, events, action) for action in ("wait", "set"))
            steps = [context.wait_flag(site, flag, hidden=True) for flag in waits]
            if first == last:
                steps.append(Instruction(name, site, last, cost, reads + writes))
            else:  # the sync passes take it that the first pipe reads, and that the second then writes
                inner = Flag(UNIT_FLAG, -1, first, last)
                steps += Instruction(name, site, first, Cost(1), reads), context.set_flag(site, inner, hidden=True)
                steps += context.wait_flag(site, inner, hidden=True), Instruction(name, site, last, cost, writes)
            steps += [context.set_flag(site, flag, hidden=True) for flag in sets]
            return Plan(steps, [_effect(name, model, inputs, outputs)] if outputs else [])

        return planned(self, make, foreign=True)

    def _one_pipe(self, hardware: Hardware, written: object, what: str) -> str:
        name = str(written).removeprefix("PIPE_")
        if all(pipe.name != name for pipe in hardware.pipes):
            raise InputError(f"`{self.name}` needs `{what}` to name one pipe", self.site)
        return name

    def _slot_flags(self, hardware: Hardware, events: list[int], action: str) -> list[Flag]:
        """The flags that the op itself waits for, or sets. Its `internal` slots pair up inside it."""
        flags = []
        for position, (source, target, kind, pinned) in enumerate(self.sync_event_slots or ()):
            event = events[position] if position < len(events) else int(pinned[-1]) if pinned else -1
            if kind == action and event != -1:
                pipes = self._one_pipe(hardware, source, "set_pipe"), self._one_pipe(hardware, target, "wait_pipe")
                flags.append(Flag(FLAG, event, *pipes))
        return flags


class Custom(CustomKernel, name="custom"):
    pipe = Attribute("", key="hivm.pipe")
    bitcode = Attribute[str | None](None)
    """Empty for a routine of libdevice."""

    def pipes(self, hardware: Hardware) -> tuple[str, str]:
        pipe = self._one_pipe(hardware, self.pipe, Custom.pipe.key)
        return pipe, pipe

    def handler(self, context: Context) -> Handler:
        known = function_named(str(self.symbol))
        in_ub = all(value.space == "UB" for value in self.operands) and len(self.outputs) == 1
        if not (known and self.bitcode == "" and in_ub) or context.run.settings.custom_op(self.symbol):
            return super().handler(context)
        routine, function = known
        operands = {"src": self.inputs, "dst": self.outputs, "temp_buffer": self.temp_buffers}
        call = LibdeviceCall.build(self.site, operands, self.results, **self.attributes)
        call.routine, call.function = routine, function
        return call.handler(context)


class CustomMacro(CustomKernel, name="custom_macro"):
    sync_related_args = VariadicOperand()
    pipe_in = Attribute("", key="hivm.pipe_in")
    pipe_out = Attribute("", key="hivm.pipe_out")

    def pipes(self, hardware: Hardware) -> tuple[str, str]:
        first = self._one_pipe(hardware, self.pipe_in, CustomMacro.pipe_in.key)
        return first, self._one_pipe(hardware, self.pipe_out, CustomMacro.pipe_out.key)


class Unmodelled(A2Op, name="unmodelled"):
    """Stands for something in the input that the frontend could not express."""

    what = Attribute[str]()
    instruction = Attribute("")
    attribute = Attribute("")
    """If it is an attribute of an instruction, their names. The instruction's declaration may well have it."""

    def handler(self, context: Context) -> Handler:
        if self.attribute not in OPS.get(self.instruction, A2Op).declared_attributes:
            context.run.unmodelled(self.what, self.site)
        return Handler(lambda thread: None)
