"""A machine of a plugin's own: cores whose pipes run its ops, ordered by flags and barriers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from tiletick.kit.buffers import BufferBuilder
from tiletick.kit.streams import StreamProgram
from tiletick.sim.dtypes import I64, DType
from tiletick.sim.engine.core import Core
from tiletick.sim.engine.effects import Effect, Plan
from tiletick.sim.engine.executor import Executable
from tiletick.sim.engine.grid import CoreSlot, Grid, Group
from tiletick.sim.engine.launch import Kernel, Launch, Stream
from tiletick.sim.engine.plans import planned
from tiletick.sim.engine.settings import Settings
from tiletick.sim.engine.thread import Handler, Run, Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.fields import Attribute, Mode, Operand
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View
from tiletick.sim.ir.program import MachineOp, Op, Region
from tiletick.sim.ir.values import BufferType
from tiletick.sim.ir.views import Allocate
from tiletick.sim.machine.figures import STRUCTURE, Figures
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, Kind, access
from tiletick.sim.machine.structure import read_hardware
from tiletick.sim.memory import spreads
from tiletick.sim.memory.contents import Memory
from tiletick.sim.protocols import Target
from tiletick.sim.tile.builder import Expr
from tiletick.sim.timeline.record import Timeline

_FAMILY = "flag"
_OVERFLOW_BYTES = 64 << 20
"""A program that overflows a memory still computes its values, up to here. The checker reports the overflow."""


class PipeOp(MachineOp):
    """One instruction on one pipe. A subclass declares its operands, each buffer with what the op does to it."""

    pipe: ClassVar[str]
    lanewise: ClassVar[bool] = False
    """Each element of the output is made from that element of the inputs. If not, one undefined element spoils all."""

    def cycles(self, figures: Figures, *operands: Any) -> int:
        """For how long it holds its pipe. The operands are numbers, and views with `shape`, `strides` and `dtype`."""
        raise NotImplementedError

    def compute(self, *inputs: Any) -> Any:
        """From the operands that it does not only write, as arrays and numbers, to the one that it writes.

        For several, it returns a tuple.
        """
        raise NotImplementedError


class _FlagOp(MachineOp):
    id = Operand()
    source = Attribute[str]()
    target = Attribute[str]()


class _SetFlag(_FlagOp, name="set_flag"):
    pass


class _WaitFlag(_FlagOp, name="wait_flag"):
    pass


class _Barrier(MachineOp, name="pipe_barrier"):
    pipe = Attribute[str]()


class MachineBuilder(BufferBuilder):
    """Writes a program for one kind of core of a `PipeTarget`."""

    modules = (*BufferBuilder.modules, __name__)

    def __init__(self, name: str, core: str) -> None:
        super().__init__(name)
        self._stream = Stream(core, Region([self._blocks[0]]))

    def finish(self) -> StreamProgram:
        return StreamProgram(Kernel(self.name, [self._stream], self.sources), autosync=False)

    def buffer(self, name: str, shape: Sequence[int], dtype: DType, space: str, *, address: int) -> Expr:
        if not all(isinstance(size, int) and size > 0 for size in shape):
            raise self.error("the sizes of a buffer are positive Python integers")
        operands = [self.constant(address, I64), *self._indices(shape)]
        return self.op(Allocate, operands, BufferType(dtype, tuple(shape), space)).named(name)

    def instruction(self, kind: type[PipeOp], *operands: Expr, **attributes: Any) -> None:
        """The operands are in the order of their declaration."""
        if len(operands) != len(kind.declared_operands):
            raise self.error(f"`{kind.name}` takes {', '.join(kind.declared_operands) or 'no operands'}")
        for (role, declared), given in zip(kind.declared_operands.items(), operands):
            if not isinstance(given, Expr):
                raise self.error(f"`{role}` of `{kind.name}` must be a value of the builder, such as a `constant`")
            if given.value in self._arguments and given.value.space:
                raise self.error("a pointer has no shape; take a `view` of it")
            if given.value.space and declared.mode is None:
                raise self.error(f"`{role}` of `{kind.name}` is declared without a mode, so it cannot be a buffer")
            if not given.value.space and declared.mode not in (None, Mode.READ):
                raise self.error(f"`{kind.name}` writes `{role}`, so that must be a buffer")
        self.emit(kind, operands, **attributes)

    def set_flag(self, source: str, target: str, id: Expr | int = 0) -> None:
        self.emit(_SetFlag, self._indices([id]), source=source, target=target)

    def wait_flag(self, source: str, target: str, id: Expr | int = 0) -> None:
        self.emit(_WaitFlag, self._indices([id]), source=source, target=target)

    def pipe_barrier(self, pipe: str = "ALL") -> None:
        self.emit(_Barrier, pipe=pipe)


class PipeTarget(Target):
    """Built from a target file with a `[structure]`. Each block runs on one core, and cores share nothing but GM."""

    def __init__(self, figures: Figures) -> None:
        self.figures = figures
        root = figures.files[0]
        if STRUCTURE not in root.data:
            raise InputError("this machine needs a `[structure]`", Site(root.name))
        self.hardware = hardware = read_hardware(figures, Path(root.name), {})
        if [rule.family for rule in hardware.flag_rules] != [_FAMILY]:
            raise InputError(f"this machine needs `{_FAMILY}`, and no other family, in `structure.flags`")
        unmodelled = {
            "inline": any(pipe.inline for pipe in hardware.pipes),
            "no_barrier": any(pipe.no_barrier for pipe in hardware.pipes),
            "per_block": any(space.per_block for space in hardware.spaces),
            "flags": hardware.flag_targets,
        }
        if used := [key for key, is_used in unmodelled.items() if is_used]:
            raise InputError(f"this machine does not model `{used[0]}` in its `structure`")

    def simulate(self, launch: Launch, settings: Settings) -> Timeline:
        hardware, streams = self.hardware, launch.kernel.streams
        if len(streams) != 1 or streams[0].core not in hardware.cores:
            cause = f"{launch.kernel.name} is not a program for {self.figures.name}"
            raise InputError(f"{cause}, whose kinds of core are: {', '.join(hardware.cores)}")
        core, body, _ = streams[0]
        on_chip = [space for space in hardware.spaces if space.name in hardware.core_spaces[core]]
        for op in body.walk():
            if isinstance(op, Allocate) and op.result.space not in [space.name for space in on_chip]:
                raise InputError(f"a {core} core has no memory {op.result.space}", op.site)
        run = Run(launch, settings, hardware)
        grid = Grid(run, [Executable(body, _Instructions(self, core), run)])
        groups = []
        for number in range(min(hardware.core_counts[core], launch.blocks)):
            sizes = {space.name: space.capacity or 0 for space in on_chip if space.name != GLOBAL}
            memories: dict[MemoryId, Memory] = {
                name: Memory(n, limit=max(n, _OVERFLOW_BYTES), defined=False) for name, n in sizes.items()
            }
            groups.append(Group([CoreSlot(Core(run, f"{core}[{number}]", hardware.pipes), memories)]))
        return grid.simulate(groups, (), block_cycles=0, launch_us=self.figures["launch_us"])


class _Instructions:
    """The instruction set that the executor asks. Every op costs the dispatcher one cycle."""

    def __init__(self, target: PipeTarget, core: str) -> None:
        self._figures, self._core = target.figures, core
        self._pipes, self._dispatcher = target.hardware.cores[core], target.hardware.pipes[0].name

    def scalar_cycles(self, op: Op) -> int:
        return 1

    def behaviour(self, op: Op) -> Handler:
        if isinstance(op, PipeOp):
            if self._own(op.pipe) == self._dispatcher:
                raise InputError(f"`{op.name}` is on {op.pipe}, the pipe that only dispatches")
            return planned(op, partial(self._plan, op), foreign=True)
        if isinstance(op, _FlagOp):
            return self._flag(op)
        if isinstance(op, _Barrier):
            pipe, kind = (self._dispatcher, Kind.DRAIN) if op.pipe == "ALL" else (self._own(op.pipe), Kind.BARRIER)
            return Handler.issuing(Instruction(op.name, op.site, pipe, Cost(), kind=kind), suspends=kind is Kind.DRAIN)
        raise InputError(f"`{op.name}` is not an op of {self._figures.name}")

    def _own(self, pipe: str) -> str:
        if pipe not in self._pipes:
            raise InputError(f"a {self._core} core has no pipe {pipe}; it has {', '.join(self._pipes)}")
        return pipe

    def _plan(self, op: PipeOp, *operands: Any) -> Plan:
        given = [(declared.mode, operand) for declared, operand in zip(op.declared_operands.values(), operands)]
        accesses = [access(view, mode) for mode, view in given if mode is not None and isinstance(view, View)]
        cycles = int(op.cycles(self._figures, *operands))
        if cycles < 0:
            raise InputError(f"`{op.name}` cannot take {cycles} cycles")
        inputs = [operand for mode, operand in given if mode not in (Mode.WRITE, Mode.SCRATCH)]
        outputs = [operand for mode, operand in given if mode in (Mode.WRITE, Mode.ATOMIC)]
        effect = Effect(inputs, outputs, op.compute, spreads.lanewise if op.lanewise else spreads.everywhere)
        return Plan([Instruction(op.name, op.site, op.pipe, Cost(cycles), accesses)], [effect] if outputs else [])

    def _flag(self, op: _FlagOp) -> Handler:
        source, target = self._own(op.source), self._own(op.target)
        pipe, kind = (source, Kind.SET) if isinstance(op, _SetFlag) else (target, Kind.WAIT)

        def issue(thread: Thread, number: int) -> None:
            flag = Flag(_FAMILY, number, source, target)
            thread.batch.append(Instruction(op.name, op.site, pipe, Cost(), kind=kind, flag=flag))

        return Handler(issue, suspends=kind is Kind.WAIT and pipe == self._dispatcher)
