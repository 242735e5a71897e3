"""The ops of a machine program. Each issues tile-wide instructions, which book the units of the block's SM.

Start at `state`, which every op is built from. `lowering.selection` says how the ops come about.
"""

from collections.abc import Callable

from tiletick.hw.iluvatar.isa import blocks, copies, lanes, memory, pipes, signals
from tiletick.hw.iluvatar.isa.state import Stream
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Op

OPS: dict[str, Callable[[Op, Stream], Handler]] = {
    "lanes": lanes.lanes,
    "known": lanes.known,
    "issue": lanes.issue,
    "print": lanes.print_,
    "assert": lanes.assert_,
    **dict.fromkeys(("load", "store", "atomic"), memory.access),
    "read": memory.read,
    "write": memory.write,
    "fresh": memory.fresh,
    "advance": memory.advance,
    "await": copies.await_,
    "copy": copies.copy,
    "copy_wait": copies.copy_wait,
    "turn": signals.turn,
    "pipe": pipes.pipe,
    **{f"pipe_{verb}": pipes.endpoint_op for verb in ("acquire", "commit", "close", "wait", "release")},
    "pipe_closed": pipes.pipe_closed,
    "begin": blocks.begin,
    "barrier": blocks.barrier,
    "meet": blocks.meet,
    "fork": blocks.fork,
    "join": blocks.join,
    "idle": blocks.idle,
    "job": blocks.job,
    "captured": blocks.captured,
    "job_done": blocks.job_done,
    **dict.fromkeys(("core_set", "core_wait"), blocks.core_flag),
    "core_barrier": blocks.core_barrier,
}


class Instructions:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def behaviour(self, op: Op) -> Handler:
        if op.name not in OPS:
            raise InputError(f"`{op.name}` is not an op of tile programs", op.site)
        return OPS[op.name](op, self._stream)

    def scalar_cycles(self, op: Op) -> int:
        return self._stream.chip.issue_scalar
