"""`custom` and `custom_macro`. The IR says what they touch and on which pipes; a plugin gives values and cycles."""

from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa.chip import CUBE, FLAG, PIPES, UNIT_FLAG, VECTOR, Context, Implementation
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.sim.engine.effects import Effect, Plan, planned
from tiletick.sim.engine.settings import CustomOp
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, access
from tiletick.sim.memory.spreads import everywhere


def _pipe(op: Op, written: object, what: str) -> str:
    pipe = str(written).removeprefix("PIPE_")
    if pipe not in PIPES[CUBE] + PIPES[VECTOR]:
        raise InputError(f"`{op.name}` needs `{what}` to name one pipe")
    return pipe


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


def _slot_flags(op: Op, events: list[int], action: str) -> list[Flag]:
    """The flags that the op itself waits for, or sets. Its `internal` slots pair up inside it."""
    flags = []
    for position, (source, target, kind, pinned) in enumerate(op.attributes.get("sync_event_slots") or ()):
        event = events[position] if position < len(events) else int(pinned[-1]) if pinned else -1
        if kind == action and event != -1:
            flags.append(Flag(FLAG, event, _pipe(op, source, "set_pipe"), _pipe(op, target, "wait_pipe")))
    return flags


def _custom(op: Op, context: Context) -> Handler:
    name, site = str(op.attributes.get("name", op.name)), op.site
    keys = ("hivm.pipe_in", "hivm.pipe_out") if op.name == "custom_macro" else ("hivm.pipe", "hivm.pipe")
    first, last = (_pipe(op, op.attributes.get(key), key) for key in keys)
    model = context.run.settings.custom_op(name)
    if op.results:
        raise InputError(f"`{name}` returns values, which is not modelled; pass it buffers as outputs")
    if model is None:
        context.run.unmodelled(f"the custom op `{name}` has no plugin: it writes zeros, in one cycle", site)

    def make(*values: Any) -> Plan:
        operands = Operands(op, values)
        inputs, outputs, events = operands.all("inputs"), operands.all("outputs"), operands.all("sync_related_args")
        outputs = [view for view in outputs if isinstance(view, View)]
        reads = [access(view, Mode.READ) for view in inputs if isinstance(view, View)]
        writes = [access(view, Mode.WRITE) for view in outputs]
        writes += [access(view, Mode.SCRATCH) for view in operands.all("temp_buffers")]
        cost = Cost(max(int(_ask(name, model.cycles, inputs, outputs)), 0) if model else 1)
        steps = [context.wait_flag(site, flag, hidden=True) for flag in _slot_flags(op, events, "wait")]
        if first == last:
            steps.append(Instruction(name, site, last, cost, reads + writes))
        else:  # the sync passes take it that the first pipe reads, and that the second then writes
            inner = Flag(UNIT_FLAG, -1, first, last)
            steps += Instruction(name, site, first, Cost(1), reads), context.set_flag(site, inner, hidden=True)
            steps += context.wait_flag(site, inner, hidden=True), Instruction(name, site, last, cost, writes)
        steps += [context.set_flag(site, flag, hidden=True) for flag in _slot_flags(op, events, "set")]
        return Plan(steps, [_effect(name, model, inputs, outputs)] if outputs else [])

    return planned(op, make)


OPS: dict[str, Implementation] = {"custom": _custom, "custom_macro": _custom}
