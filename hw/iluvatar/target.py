"""An Iluvatar GPU. Each place for a resident partition is a core of the engine, and books the units of its SM."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from tiletick.hw.iluvatar.chip import Chip, describe, with_partitions
from tiletick.hw.iluvatar.costs.units import Device
from tiletick.hw.iluvatar.isa.state import Context, Residence, StreamContext
from tiletick.hw.iluvatar.kernel import BlockKernel
from tiletick.hw.iluvatar.lowering import lower
from tiletick.hw.iluvatar.remarks import occupancy_remarks
from tiletick.hw.iluvatar.sampling import Part, Planner
from tiletick.sim.engine.core import Core
from tiletick.sim.engine.executor import Executable
from tiletick.sim.engine.grid import CoreSlot, Grid, Group, require_blocks
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.recorder import ThreadLog
from tiletick.sim.engine.settings import Settings
from tiletick.sim.engine.thread import Run, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.instruction import Instruction
from tiletick.sim.protocols import Target
from tiletick.sim.sampling.error_control import until_sure
from tiletick.sim.sampling.plan import Sampling
from tiletick.sim.sampling.samplers import choose_sampler
from tiletick.sim.sizes import ceil_div
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import Timeline

_MAX_SHARED_BYTES = 64 << 20
"""A block that overflows shared memory still computes its values, up to here."""


class Iluvatar(Target):
    checks_lanes = True

    def __init__(self, figures: Figures) -> None:
        self.figures = figures
        self._chip = Chip.of(figures)
        self.hardware = describe(figures, self._chip)

    def lower(self, launch: TileLaunch) -> Launch:
        return lower(launch, self._chip)

    def must_check_in_full(self, launch: Launch) -> bool:
        """No sample speaks for addresses that are loaded from memory."""
        return isinstance(launch.kernel, BlockKernel) and launch.kernel.needs_values

    def simulate(self, launch: Launch, settings: Settings) -> Timeline:
        chip, kernel = self._chip, launch.kernel
        if not isinstance(kernel, BlockKernel):
            cause = f"{self.figures.name} runs Triton kernels and tile programs, not another chip's code"
            raise InputError(f"{cause}; give the kernel's Triton source, or another --target")
        if kernel.shared_bytes > _MAX_SHARED_BYTES:
            raise InputError(f"{kernel.name} needs {kernel.shared_bytes:,} bytes of shared memory, far past any chip")
        require_blocks(launch.blocks)
        resident = min(kernel.occupancy.blocks, max(ceil_div(launch.blocks, chip.sm_count), 1))
        alone = len(kernel.streams) == 1
        if settings.exact or kernel.coupled or (settings.values and not alone):
            return self._attempt(launch, kernel, settings, resident, None)[0]
        planner = Planner(chip, launch, resident, self._dry_run(launch, kernel, settings))

        def attempt(effort: int) -> tuple[Timeline, float]:
            return self._attempt(launch, kernel, settings, resident, planner.plan(settings.sample_instructions, effort))

        # A run with values changes memory, so it cannot be made again.
        return attempt(1)[0] if settings.values or kernel.needs_values else until_sure(attempt, settings)

    def _attempt(
        self, launch: Launch, kernel: BlockKernel, settings: Settings, resident: int, plan: Part | Sampling | None
    ) -> tuple[Timeline, float]:
        chip, part = self._chip, plan if isinstance(plan, Part) else None
        sms, blocks, fetched = part or Part(chip.sm_count, range(launch.blocks), {})
        cores = {stream.core: sms * resident for stream in kernel.streams}
        run = Run(launch, settings, with_partitions(self.hardware, cores, resident * len(cores)))
        context = Context(run, chip, kernel, Device(chip, sms, len(blocks) / launch.blocks if part else 1, fetched))
        sampler = partial(choose_sampler, plan) if isinstance(plan, Sampling) else None
        apart = bool(plan) and len(kernel.streams) == 1
        grid = Grid(run, _executables(context), sampler, blocks=blocks if part else None, apart=apart)
        groups = [_place(context, number % sms, number // sms) for number in range(min(sms * resident, launch.blocks))]
        timeline = grid.simulate(groups, (), block_cycles=chip.launch_block_cycles, launch_us=chip.launch_us)

        timeline.observed += context.races.findings()
        timeline.links = context.device.loads()
        timeline.remarks = [*occupancy_remarks(chip, kernel.occupancy, launch.blocks), *context.tallies.remarks()]
        if spilled := kernel.occupancy.spilled:
            timeline.unchecked.append(f"{kernel.name}: about {spilled} registers a thread spill, which is not timed")
        return timeline, grid.error

    def _dry_run(
        self, launch: Launch, kernel: BlockKernel, settings: Settings
    ) -> Callable[[int], Iterator[Instruction]]:
        """What a block issues, in a run of its own that has no clock and computes no values."""
        run = Run(launch, replace(settings, values=False, progress=None), self.hardware)
        run.recorder.threads.append(ThreadLog(0, 0, 0))
        executables = cache(lambda: _executables(Context(run, self._chip, kernel, Device(self._chip, 1, 1, {}))))

        def issued(block: int) -> Iterator[Instruction]:
            thread = Thread(run, 0, block, 0, 1, {})
            for _ in executables()[0].stream(thread, launch.arguments):
                yield from (_placed(each, thread.late.pop(0)) if each.late else each for each in thread.batch)
                thread.drop_batch()

        return issued


def _placed(instruction: Instruction, shift: int) -> Instruction:
    """With its real addresses in global memory."""
    accesses = [
        access._replace(address=access.address + shift) if access.allocation.space == GLOBAL else access
        for access in instruction.accesses
    ]
    return replace(instruction, accesses=accesses)


def _executables(context: Context) -> list[Executable]:
    executables = []
    for number, stream in enumerate(context.kernel.streams):
        executables.append(Executable(stream.body, StreamContext(context, number), context.run))
        executables[-1].needs_values = context.kernel.needs_values
    return executables


def _place(context: Context, sm: int, slot: int) -> Group:
    run, streams = context.run, context.kernel.streams
    residence = Residence(context.device.sms[sm], context.kernel.shared_bytes)
    names = [f"SM[{sm}].block[{slot}]", *(f"SM[{sm}].block[{slot}].worker[{n}]" for n in range(len(streams) - 1))]
    cores = [Core(run, name, run.recorder.hardware.pipes) for name in names]
    context.residences.update({core.index: residence for core in cores})
    return Group([CoreSlot(core, {}) for core in cores])
