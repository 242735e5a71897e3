"""An Ascend chip: cube and vector cores that take blocks alone or, for a mixed kernel, in groups."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from tiletick.hw.ascend.a2.costs import Costs, paths, peaks
from tiletick.hw.ascend.a2.costs.l2 import L2Cache
from tiletick.hw.ascend.a2.costs.l2_replay import Memo, ReplayedL2
from tiletick.hw.ascend.a2.isa import AscendInstructions, bind
from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.ops import Alloc
from tiletick.hw.ascend.sampling import sync_choices
from tiletick.hw.ascend.sync_ops import Scope, SyncOp
from tiletick.sim.engine.core import Core
from tiletick.sim.engine.executor import Executable
from tiletick.sim.engine.grid import CoreSlot, Grid, Group
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.engine.thread import Run
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import MemoryId
from tiletick.sim.ir.program import MachineOp
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.structure import read_hardware
from tiletick.sim.memory.contents import Memory
from tiletick.sim.protocols import Target
from tiletick.sim.sampling.error_control import until_sure
from tiletick.sim.sampling.plan import Sampling
from tiletick.sim.sampling.samplers import choose_sampler
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import Timeline

if TYPE_CHECKING:
    from tiletick.hw.ascend.lowering import Lowering
    from tiletick.sim.protocols.sync_model import SyncModel

_BUILT_IN = Path(__file__).parent / "targets" / "_ascend_a2.toml"
# A plan that overflows a memory still computes its values, up to here. The checker reports the overflow.
_OVERFLOW_BYTES = 64 << 20


class Ascend(Target):
    def __init__(self, figures: Figures) -> None:
        self.figures = figures
        self.hardware = _describe(figures)

    @cached_property
    def _lowering(self) -> "Lowering":
        from tiletick.hw.ascend.lowering import Lowering  # HIVM input needs none of it

        return Lowering(self.figures, self.hardware)

    def lower(self, launch: TileLaunch) -> Launch:
        return self._lowering.lower(launch)

    def bind(self, launch: Launch, *more: type[MachineOp]) -> None:
        """Gives the ops that a frontend has asked for by name their declarations, in place."""
        for stream in launch.kernel.streams:
            bind(stream.body, self.hardware, *more)

    def synchronise(self, launch: Launch, **options: object) -> Launch:
        """Plans memory and inserts sync in streams that have neither. The options are those of a tile launch."""
        self.bind(launch, Alloc)
        return self._lowering.synchronise(launch, options)

    def sync_model(self, launch: Launch) -> "SyncModel":
        from tiletick.hw.ascend.a2.sync_model import A2SyncModel

        self.bind(launch)
        run, costs = Run(replace(launch, blocks=1), Settings(values=False), self.hardware), Costs(self.figures)
        contexts = [
            (Context(run, costs, self.hardware, stream.core), stream.copies) for stream in launch.kernel.streams
        ]
        return A2SyncModel([context for context, copies in contexts for _ in range(copies)])

    def couples_blocks(self, launch: Launch) -> bool:
        ops = (op for stream in launch.kernel.streams for op in stream.body.walk())
        return any(isinstance(op, SyncOp) and op.scope is Scope.GRID for op in ops)

    def simulate(self, launch: Launch, settings: Settings) -> Timeline:
        self.bind(launch)
        return until_sure(partial(self._attempt, launch, settings, Memo()), settings)

    def _attempt(self, launch: Launch, settings: Settings, memo: Memo, effort: int) -> tuple[Timeline, float]:
        """A sampled run computes no values, so it changes nothing, and another may follow it."""
        run, streams = Run(launch, settings, self.hardware), launch.kernel.streams
        in_full = launch.only_block is not None or self.couples_blocks(launch)
        sampled = not (settings.exact or settings.values or in_full or launch.library)
        costs = Costs(self.figures, ReplayedL2 if sampled else L2Cache)
        if launch.library:
            costs.join_stream(launch)
        instructions = [AscendInstructions(Context(run, costs, self.hardware, stream.core)) for stream in streams]
        executables = [Executable(stream.body, ops, run) for stream, ops in zip(streams, instructions)]
        sampler = None
        if isinstance(costs.cache, ReplayedL2):
            costs.cache.memo = memo
            sampler = partial(choose_sampler, Sampling(effort, costs.cache, costs.crowding, costs.hbm, sync_choices))
        grid = Grid(run, executables, sampler)
        available = min(self.hardware.core_counts[stream.core] // stream.copies for stream in streams)
        if not available:
            raise InputError(f"{self.figures.name} has too few cores for one block of {launch.kernel.name}")
        groups = [
            Group(
                [
                    self._slot(run, f"{stream.core}[{number * stream.copies + copy}]")
                    for stream in streams
                    for copy in range(stream.copies)
                ],
                costs.start_cycle(number, streams[0].core),
            )
            for number in range(min(available, launch.blocks))
        ]
        timeline = grid.simulate(groups, costs.links, block_cycles=costs.block_cycles, launch_us=costs.launch_us)
        return timeline, grid.error

    def _slot(self, run: Run, name: str) -> CoreSlot:
        memories: dict[MemoryId, Memory] = {
            space.name: Memory(space.capacity, limit=max(_OVERFLOW_BYTES, space.capacity), defined=False)
            for space in self.hardware.spaces
            if space.capacity is not None
        }
        return CoreSlot(Core(run, name, self.hardware.pipes), memories)


def _describe(figures: Figures) -> Hardware:
    try:
        peak, rates = peaks(figures), paths(figures)
        Costs(figures)
    except ZeroDivisionError:
        raise InputError(f"a rate or a size among the figures of {figures.name} is 0") from None
    return replace(read_hardware(figures, _BUILT_IN, peak), paths=rates)
