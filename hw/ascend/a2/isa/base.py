"""What every op of the instruction set derives from, and what it is given to build its handler."""

from collections.abc import Iterator
from typing import NamedTuple

from tiletick.hw.ascend.a2.costs import ISSUE_ONLY, Costs
from tiletick.hw.ascend.chip import ALL, CUBE, FLAG, VECTOR
from tiletick.hw.ascend.ops import AscendOp
from tiletick.sim.engine.thread import Handler, Run
from tiletick.sim.io.source import Site
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Flag, Instruction, Kind

OPS: dict[str, type["A2Op"]] = {}
"""By name, for frontends. Declaring an op with a name enters it."""


class Context(NamedTuple):
    run: Run
    costs: Costs
    hardware: Hardware
    core: str
    """The kind of core that the stream runs on."""

    @property
    def thread_kinds(self) -> list[str]:
        """The kind of core of each thread of a block."""
        return [stream.core for stream in self.run.launch.kernel.streams for _ in range(stream.copies)]

    @property
    def library_id(self) -> int:
        """The id of the flags that the vendor's templates use inside an op."""
        rule = self.hardware.flag_rule(FLAG)
        return next((number for number, _ in rule.library_ids), (rule.ids or 1) - 1)

    def ops(self) -> Iterator[Op]:
        """All that this kind of core runs."""
        return (
            op for stream in self.run.launch.kernel.streams if stream.core == self.core for op in stream.body.walk()
        )

    def does_both_kinds_of_work(self) -> bool:
        """The sync passes' own tests put cube and vector work in one function, which then has every pipe."""
        others = self.hardware.core_spaces[CUBE if self.core == VECTOR else VECTOR]
        return any(value.space in others for op in self.ops() for value in op.operands)

    def set_flag(self, site: Site, flag: Flag, *, hidden: bool = False) -> Instruction:
        cost = self.costs.delay("flags.latency")
        return Instruction("set_flag", site, flag.source, cost, kind=Kind.SET, flag=flag, hidden=hidden)

    def wait_flag(self, site: Site, flag: Flag, *, hidden: bool = False, pipe: str = "") -> Instruction:
        """`pipe` is for a flag that names none."""
        return Instruction("wait_flag", site, flag.target or pipe, ISSUE_ONLY, kind=Kind.WAIT, flag=flag, hidden=hidden)

    def barrier(self, site: Site, pipe: str, *, hidden: bool = False) -> Instruction:
        pipe, kind = ("S", Kind.DRAIN) if pipe == ALL else (pipe, Kind.BARRIER)
        return Instruction("pipe_barrier", site, pipe, self.costs.stall("flags.barrier"), kind=kind, hidden=hidden)


class A2Op(AscendOp):
    def __init_subclass__(cls, name: str = "") -> None:
        super().__init_subclass__(name)
        if name:
            OPS[name] = cls

    def handler(self, context: Context) -> Handler:
        """What a thread does when it reaches the op. Read operands and attributes here, and not each time it runs.

        Unless an op says otherwise, it takes a moment of the scalar unit and changes nothing that is modelled.
        """
        return Handler.issuing(Instruction(self.name, self.site, "S", ISSUE_ONLY))
