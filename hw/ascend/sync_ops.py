"""The families of op that synchronise, with their pipes, ids and scopes.

Attributes keep HIVM's spelling, such as `PIPE_V` and `EVENT_ID0`. The properties give plain names and numbers.
"""

from enum import StrEnum

from tiletick.hw.ascend.ops import AscendOp
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, OptionalOperand
from tiletick.sim.ir.values import Value


class Scope(StrEnum):
    """Whom an op synchronises. Between cores, the values are HIVM's names."""

    CORE = "CORE"
    """The pipes of one core."""
    BLOCK = "INTRA_BLOCK_SYNCHRONIZATION"
    """A block's cube core and its vector cores."""
    SUB_BLOCKS = "INTER_SUBBLOCK_SYNCHRONIZATION"
    """A block's vector cores."""
    GRID = "INTER_BLOCK_SYNCHRONIZATION"
    """One block may wait for another."""


def plain_pipe(written: str) -> str:
    return "MTE2" if written.startswith("VIRTUAL_PIPE_MTE2") else written.removeprefix("PIPE_")


class SyncOp(AscendOp):
    @property
    def scope(self) -> Scope:
        return Scope.CORE

    @property
    def static_id(self) -> int | None:
        return None

    @property
    def dynamic_id(self) -> Value | None:
        """The operand that gives its id, if that is known only at run time."""
        return None


class FlagOp(SyncOp):
    """One end of a flag between two pipes of a core."""

    dynamic_event_id = OptionalOperand()
    static_event_id = Attribute("")
    set_pipe = Attribute[str]()
    wait_pipe = Attribute[str]()

    @property
    def source(self) -> str:
        return plain_pipe(self.set_pipe)

    @property
    def target(self) -> str:
        return plain_pipe(self.wait_pipe)

    @property
    def static_id(self) -> int | None:
        if self.dynamic_id is not None:
            return None
        number = str(self.static_event_id).removeprefix("EVENT_ID")
        if not number.isdecimal():
            given = self.static_event_id or "nothing"
            raise InputError(f"{given} is not an event; write one as <EVENT_ID0>", self.site)
        return int(number)

    @property
    def dynamic_id(self) -> Value | None:
        return self.dynamic_event_id


class BarrierOp(SyncOp):
    pipe = Attribute[str]()

    @property
    def drained(self) -> str:
        """A pipe, or `ALL`."""
        return plain_pipe(self.pipe)


class CrossCoreFlagOp(SyncOp):
    """One end of a counter between cores."""

    dynamic_flag_id = OptionalOperand()
    static_flag_id = Attribute[int | None](None)
    tcore_type = Attribute("")
    tpipe = Attribute("")
    """The pipe that sets it."""
    pipe = Attribute("")
    """The pipe that waits for it."""
    tsync_instr_mode = Attribute[str](Scope.BLOCK)

    @property
    def source(self) -> str:
        return plain_pipe(self.tpipe)

    @property
    def scope(self) -> Scope:
        if self.tsync_instr_mode not in (Scope.BLOCK, Scope.SUB_BLOCKS, Scope.GRID):
            raise InputError(f"{self.tsync_instr_mode} is not a cross-core mode", self.site)
        return Scope(self.tsync_instr_mode)

    @property
    def static_id(self) -> int | None:
        if self.dynamic_id is not None:
            return None
        if self.static_flag_id is None:
            raise InputError(f"`{self.name}` needs the id of a flag", self.site)
        return int(self.static_flag_id)

    @property
    def dynamic_id(self) -> Value | None:
        return self.dynamic_flag_id
