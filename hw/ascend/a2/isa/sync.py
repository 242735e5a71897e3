"""Sync inside a core: flags and barriers between its pipes."""

from functools import lru_cache

from tiletick.hw.ascend.a2.isa.chip import CUBE, FLAG, PIPES, VECTOR, Context, Implementation
from tiletick.hw.ascend.a2.isa.legal_pipes import judge_barrier, judge_flag
from tiletick.hw.ascend.a2.isa.scalar_access import control
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Flag, Instruction, Kind
from tiletick.sim.timeline.findings import Finding, Label

_HOLDING = (Kind.WAIT, Kind.DRAIN)


def pipe_named(name: str, *, allow_all: bool = False) -> str:
    pipe = "MTE2" if name.startswith("VIRTUAL_PIPE_MTE2") else name.removeprefix("PIPE_")
    if pipe not in (*PIPES[CUBE], *PIPES[VECTOR]) and not (allow_all and pipe == "ALL"):
        known = ", ".join(f"PIPE_{pipe}" for pipe in dict.fromkeys((*PIPES[VECTOR], *PIPES[CUBE])))
        raise InputError(f"{name} is not a pipe that this op can name on A2/A3; those are {known}")
    return pipe


def own_pipe(op: Op, context: Context, key: str, *, allow_all: bool = False) -> str:
    """The pipe that an attribute names. One that only the other kind of core has is a finding."""
    pipe, core = pipe_named(op.attributes[key], allow_all=allow_all), context.core
    if pipe in (*PIPES[core], "ALL"):
        return pipe
    if not context.does_both_kinds_of_work():
        message = f"`{op.name}` on line {op.site.line} names PIPE_{pipe}, which a {core} core does not have"
        fix = f"name one of its own pipes ({', '.join(PIPES[core])}); between cores, use `sync_block_set`"
        context.run.observe(Finding("flag", "error", message, [Label(op.site, f"runs on a {core} core")], fix=fix))
    return pipe


def issuing(instruction: Instruction) -> Handler:
    # Scalar work that follows a wait on the dispatcher must not be charged before it.
    return Handler.issuing(instruction, suspends=instruction.pipe == "S" and instruction.kind in _HOLDING)


def _hidden(op: Op) -> bool:
    """Our own lowering marks the sync that it inserts, since the kernel's author cannot remove it."""
    return bool(op.attributes.get("hidden"))


def _flag_op(op: Op, context: Context) -> Handler:
    source, target = (own_pipe(op, context, key) for key in ("set_pipe", "wait_pipe"))
    if op.name == "set_flag":
        judge_flag(op, context, source, target)
    build = context.set_flag if op.name == "set_flag" else context.wait_flag
    with_id = lru_cache(64)(lambda number: build(op.site, Flag(FLAG, number, source, target), hidden=_hidden(op)))
    if not op.operands:
        if not (number := str(op.attributes["static_event_id"]).removeprefix("EVENT_ID")).isdecimal():
            raise InputError(f"{op.attributes['static_event_id']} is not an event; write one as <EVENT_ID0>")
        return issuing(with_id(int(number)))
    return Handler(lambda thread, number: thread.batch.append(with_id(number)), (op.name, target) == ("wait_flag", "S"))


def _barrier(op: Op, context: Context) -> Handler:
    pipe = own_pipe(op, context, "pipe", allow_all=True)
    judge_barrier(op, context, pipe)
    return issuing(context.barrier(op.site, pipe, hidden=_hidden(op)))


OPS: dict[str, Implementation] = {
    "set_flag": _flag_op,
    "wait_flag": _flag_op,
    "pipe_barrier": _barrier,
    "set_mask_norm": control,
}
