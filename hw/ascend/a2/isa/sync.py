"""Sync inside a core: flags and barriers between its pipes."""

from collections.abc import Callable

from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.hw.ascend.a2.isa.legal_pipes import judge_barrier, judge_flag
from tiletick.hw.ascend.chip import ALL, CUBE, FLAG, VECTOR
from tiletick.hw.ascend.sync_ops import BarrierOp, FlagOp, plain_pipe
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Flag, Instruction, Kind
from tiletick.sim.timeline.findings import Finding, Label

_HOLDING = (Kind.WAIT, Kind.DRAIN)


def pipe_named(written: str, hardware: Hardware, *, allow_all: bool = False) -> str:
    pipe, known = plain_pipe(written), dict.fromkeys((*hardware.cores[VECTOR], *hardware.cores[CUBE]))
    if pipe not in known and not (allow_all and pipe == ALL):
        names = ", ".join(f"PIPE_{each}" for each in known)
        raise InputError(f"{written} is not a pipe that this op can name on A2/A3; those are {names}")
    return pipe


def own_pipe(op: Op, context: Context, written: str, *, allow_all: bool = False) -> str:
    """The pipe that an attribute names. One that only the other kind of core has is a finding."""
    core, own = context.core, context.hardware.cores[context.core]
    pipe = pipe_named(written, context.hardware, allow_all=allow_all)
    if pipe not in (*own, ALL) and not context.does_both_kinds_of_work():
        message = f"`{op.name}` on line {op.site.line} names PIPE_{pipe}, which a {core} core does not have"
        fix = f"name one of its own pipes ({', '.join(own)}); between cores, use `sync_block_set`"
        context.run.observe(Finding("flag", "error", message, [Label(op.site, f"runs on a {core} core")], fix=fix))
    return pipe


def issuing(instruction: Instruction) -> Handler:
    # Scalar work that follows a wait on the dispatcher must not be charged before it.
    return Handler.issuing(instruction, suspends=instruction.pipe == "S" and instruction.kind in _HOLDING)


def _flag_handler(
    op: FlagOp, source: str, target: str, build: Callable[..., Instruction], *, suspends: bool
) -> Handler:
    def with_id(number: int) -> Instruction:
        return build(op.site, Flag(FLAG, number, source, target), hidden=op.hidden)

    if (number := op.static_id) is not None:
        return issuing(with_id(number))
    return Handler.choosing(with_id, suspends=suspends)


class SetFlag(FlagOp, A2Op, name="set_flag"):
    def handler(self, context: Context) -> Handler:
        source, target = own_pipe(self, context, self.set_pipe), own_pipe(self, context, self.wait_pipe)
        judge_flag(self, context, source, target)
        return _flag_handler(self, source, target, context.set_flag, suspends=False)


class WaitFlag(FlagOp, A2Op, name="wait_flag"):
    def handler(self, context: Context) -> Handler:
        source, target = own_pipe(self, context, self.set_pipe), own_pipe(self, context, self.wait_pipe)
        return _flag_handler(self, source, target, context.wait_flag, suspends=target == "S")


class PipeBarrier(BarrierOp, A2Op, name="pipe_barrier"):
    def handler(self, context: Context) -> Handler:
        pipe = own_pipe(self, context, self.pipe, allow_all=True)
        judge_barrier(self, context, pipe)
        return issuing(context.barrier(self.site, pipe, hidden=self.hidden))
