"""A spatial chip: each core of the array runs one block, as up to three streams that share its L1."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tiletick.hw.spatial.chip import Chip, Router
from tiletick.hw.spatial.isa import INSTRUCTIONS
from tiletick.hw.spatial.isa.context import L1, STREAMS, Context, refusal
from tiletick.hw.spatial.isa.traffic import Place
from tiletick.hw.spatial.lowering import Lowering, MappedLaunch
from tiletick.hw.spatial.units import MATRIX, VECTOR, Units
from tiletick.sim.engine.core import Core
from tiletick.sim.engine.executor import Executable
from tiletick.sim.engine.grid import CoreSlot, Grid, Group
from tiletick.sim.engine.launch import Kernel, Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.engine.thread import Run, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import GLOBAL, IndexedMemory, MemoryId, View
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Region
from tiletick.sim.ir.unbound import bind
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.structure import read_hardware
from tiletick.sim.memory.contents import Memory
from tiletick.sim.protocols import Target
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import Timeline

_BUILT_IN = Path(__file__).parent / "targets" / "mesh.toml"
# A plan that overflows L1 still computes its values, up to here. The checker reports the overflow.
_OVERFLOW_BYTES = 16 << 20


class Spatial(Target):
    def __init__(self, figures: Figures) -> None:
        self.figures = figures
        self.chip = Chip(figures)
        self.units = [Units(self.chip, kind) for kind in range(max(self.chip.kinds) + 1)]
        """By kind of core."""
        self.hardware = _describe(self.chip, self.units)
        self.lowering = Lowering(self.chip, self.units)

    def lower(self, launch: TileLaunch) -> Launch:
        return self.lowering.lower(launch)

    def simulate(self, launch: Launch, settings: Settings) -> Timeline:
        if isinstance(launch, MappedLaunch):
            return launch.simulate(settings, self._simulate)
        return self._simulate(launch, settings)

    def _simulate(self, launch: Launch, settings: Settings) -> Timeline:
        self._bind(launch.kernel)
        streams = launch.kernel.streams
        places = [op for stream in streams for op in stream.body.entry.ops if isinstance(op, Place)]
        run, routers = Run(launch, settings, self.hardware), self._routers(launch, places)
        context = Context(run, self.chip, self.units, routers, 0 if places else int(self.figures["scalar.op"]))
        limit = max(_OVERFLOW_BYTES, self.chip.l1)
        size = min(max(launch.l1_bytes, 1), self.chip.l1) if isinstance(launch, MappedLaunch) else self.chip.l1
        memories: dict[MemoryId, Memory] = {
            IndexedMemory(L1, block): Memory(size, limit=limit, defined=False) for block in range(launch.blocks)
        }
        programs = [_CoreProgram(stream.body, context, memories) for stream in streams]
        grid = Grid(run, programs)
        for argument in launch.arguments if run.values else ():
            if isinstance(argument, View) and argument.space == L1:
                for memory in memories.values():
                    memory.write(argument, 0)
        groups = [
            Group([CoreSlot(Core(run, f"{stream.core}[{x},{y}]", self.hardware.pipes), {}) for stream in streams])
            for x, y in routers
        ]
        timeline = grid.simulate(groups, (), block_cycles=0, launch_us=self.figures["launch_us"])
        timeline.links = context.noc.loads()
        # The run's objects refer to each other, and so outlive it. The checks should not have to share memory with L1.
        memories.clear()
        for thread in (thread for program in programs for thread in program.threads):
            thread.memories = {}
        return timeline

    def _bind(self, kernel: Kernel) -> None:
        name = self.figures.name
        kinds = [stream.core for stream in kernel.streams]
        if len(set(kinds) & set(STREAMS)) < len(kinds) or any(stream.copies != 1 for stream in kernel.streams):
            raise InputError(
                f"{kernel.name} is not a program for {name}, whose cores run one each of {', '.join(STREAMS)}; "
                "give the kernel's Triton source, or another --target"
            )
        for stream in kernel.streams:
            bind(stream.body, INSTRUCTIONS, partial(refusal, self.chip))
            after_pass("bind", stream.body)

    def _routers(self, launch: Launch, places: Sequence[Place]) -> Sequence[Router]:
        kernel, name, routers = launch.kernel, self.figures.name, self.chip.cores
        for op in places:
            routers = [(x, y) for x, y in op.routers]
            if stray := [router for router in routers if router not in self.chip.workers]:
                raise InputError(f"{name} has no core at the router {stray[0]}", op.site)
        if launch.blocks > len(routers):
            raise InputError(f"{kernel.name} has {launch.blocks} blocks, and {name} a core for only {len(routers)}")
        return routers[: launch.blocks]


class _CoreProgram(Executable):
    """Its threads reach every core's L1, which outlives them."""

    def __init__(self, body: Region, context: Context, memories: Mapping[MemoryId, Memory]):
        super().__init__(body, context, context.run)
        self._memories = memories
        self.threads: list[Thread] = []

    def stream(self, thread: Thread, arguments: Sequence[Any]) -> Iterator[None]:
        thread.memories = {**thread.memories, **self._memories, L1: self._memories[IndexedMemory(L1, thread.block)]}
        self.threads.append(thread)
        return super().stream(thread, arguments)


def _describe(chip: Chip, units: Sequence[Units]) -> Hardware:
    peaks = {pipe: max(kind.peaks[pipe] for kind in units) for pipe in (MATRIX, VECTOR)}
    flit, enabled = max(network.flit for network in chip.networks), set(chip.cores)
    floor = [
        "".join("C" if (x, y) in enabled else "D" if (x, y) in chip.bank_at else "." for x in range(chip.size[0]))
        for y in range(chip.size[1])
    ]
    return replace(
        read_hardware(chip.figures, _BUILT_IN, peaks),
        core_counts=dict.fromkeys(STREAMS, len(chip.cores)),
        paths=dict.fromkeys((f"{GLOBAL}->{L1}", f"{L1}->{GLOBAL}", f"{L1}->{L1}"), flit),
        floor=floor,
    )
