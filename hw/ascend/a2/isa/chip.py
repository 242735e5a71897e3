"""The names of an Ascend's parts, and what an op's implementation is given."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tiletick.hw.ascend.a2.costs import Costs
from tiletick.sim.engine.thread import Handler, Run
from tiletick.sim.io.source import Site
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Flag, Instruction, Kind

CUBE, VECTOR = "cube", "vector"

PIPES = {CUBE: ("S", "MTE2", "MTE1", "M", "FIX", "MTE3"), VECTOR: ("S", "MTE2", "V", "MTE3")}
STORE_PIPE = {CUBE: "FIX", VECTOR: "MTE3"}
SPACES = {CUBE: ("L1", "L0A", "L0B", "L0C"), VECTOR: ("UB",)}

FLAG = "flag"
"""One bit between two pipes of a core."""
UNIT_FLAG = "unit flag"
"""The handshake between M and FIX on L0C. Its sets need not all be waited for."""
COUNTER = "cross-core flag"
LOCK = "block lock"
"""Blocks pass it in index order."""
UNORDERED_LOCK = "unordered lock"


class Context(NamedTuple):
    run: Run
    costs: Costs
    core: str
    """The kind of core that the stream runs on."""

    @property
    def thread_kinds(self) -> list[str]:
        """The kind of core of each thread of a block."""
        return [stream.core for stream in self.run.launch.kernel.streams for _ in range(stream.copies)]

    def ops(self) -> Iterator[Op]:
        """All that this kind of core runs."""
        return (
            op for stream in self.run.launch.kernel.streams if stream.core == self.core for op in stream.body.walk()
        )

    def does_both_kinds_of_work(self) -> bool:
        """The sync passes' own tests put cube and vector work in one function, which then has every pipe."""
        other = CUBE if self.core == VECTOR else VECTOR
        return any(value.space in SPACES[other] for op in self.ops() for value in op.operands)

    def set_flag(self, site: Site, flag: Flag, *, hidden: bool = False) -> Instruction:
        cost = self.costs.sync("set_flag")
        return Instruction("set_flag", site, flag.source, cost, kind=Kind.SET, flag=flag, hidden=hidden)

    def wait_flag(self, site: Site, flag: Flag, *, hidden: bool = False, pipe: str = "") -> Instruction:
        """`pipe` is for a flag that names none."""
        cost = self.costs.sync("wait_flag")
        return Instruction("wait_flag", site, flag.target or pipe, cost, kind=Kind.WAIT, flag=flag, hidden=hidden)

    def barrier(self, site: Site, pipe: str, *, hidden: bool = False) -> Instruction:
        if pipe == "ALL":
            return Instruction("pipe_barrier", site, "S", self.costs.sync("drain"), kind=Kind.DRAIN, hidden=hidden)
        return Instruction("pipe_barrier", site, pipe, self.costs.sync("barrier"), kind=Kind.BARRIER, hidden=hidden)


Implementation = Callable[[Op, Context], Handler]
