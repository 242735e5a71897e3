"""An Iluvatar GPU. Each place for a resident partition is a core of the engine, and books the units of its SM."""

from collections.abc import Sequence

from tiletick.hw.iluvatar.chip import Chip, describe
from tiletick.hw.iluvatar.costs.units import Device
from tiletick.hw.iluvatar.isa import Instructions
from tiletick.hw.iluvatar.isa.state import Context, Residence, Stream
from tiletick.hw.iluvatar.lowering import BlockKernel, lower
from tiletick.hw.iluvatar.remarks import occupancy_remarks
from tiletick.sim.engine import Core
from tiletick.sim.executor import Executable
from tiletick.sim.figures import Figures
from tiletick.sim.grid import Grid, Group, Seat
from tiletick.sim.launch import Launch
from tiletick.sim.layout import GLOBAL
from tiletick.sim.program import Region
from tiletick.sim.protocols import Settings
from tiletick.sim.source import InputError
from tiletick.sim.thread import Run
from tiletick.sim.tiles.program import TileLaunch
from tiletick.sim.timeline import Timeline

_MAX_SHARED_BYTES = 64 << 20
"""A block that overflows shared memory still computes its values, up to here."""
_ASSUMED_TRIPS = 4


class Iluvatar:
    def __init__(self, figures: Figures) -> None:
        self.figures = figures
        self._chip = Chip.of(figures)
        self.hardware = describe(figures.name, self._chip, {"SM": self._chip.sm_count})

    def lower(self, launch: TileLaunch) -> Launch:
        return lower(launch, self._chip)

    def simulate(self, launch: Launch, settings: Settings) -> Timeline:
        chip, kernel = self._chip, launch.kernel
        if not isinstance(kernel, BlockKernel):
            raise InputError(f"{self.figures.name} runs Triton kernels and tile programs, not another chip's code")
        if kernel.shared_bytes > _MAX_SHARED_BYTES:
            raise InputError(f"{kernel.name} needs {kernel.shared_bytes:,} bytes of shared memory, far past any chip")
        resident = min(kernel.occupancy.blocks, max(-(-launch.blocks // chip.sm_count), 1))
        alone = len(kernel.streams) == 1
        sampled = not (settings.exact or kernel.coupled) and (alone or not settings.values)
        sms = self._sms_to_time(kernel, launch.blocks, settings) if sampled else chip.sm_count
        blocks = _share_of_blocks(launch.blocks, sms, chip.sm_count, resident) if sms < chip.sm_count else None

        cores = {stream.core: sms * resident for stream in kernel.streams}
        run = Run(launch, settings, describe(self.figures.name, chip, cores, resident * len(cores)))
        context = Context(run, chip, kernel, Device(chip, sms))
        executables = [
            Executable(stream.body, Instructions(Stream(context, number)), run)
            for number, stream in enumerate(kernel.streams)
        ]
        for executable in executables:
            executable.needs_values = kernel.needs_values
        grid = Grid(run, executables, (lambda _: None) if sampled else None, blocks=blocks, apart=alone)
        context.residences[-1] = Residence(context.device.sms[0], kernel.shared_bytes)
        groups = [_place(context, number % sms, number // sms) for number in range(min(sms * resident, launch.blocks))]
        timeline = grid.simulate(groups, (), block_cycles=chip.launch_block_cycles, launch_us=chip.launch_us)

        timeline.links = context.device.loads()
        timeline.remarks = [*occupancy_remarks(chip, kernel.occupancy, launch.blocks), *context.tallies.remarks()]
        if spilled := kernel.occupancy.spilled:
            timeline.unchecked.append(f"{kernel.name}: about {spilled} registers a thread spill, which is not timed")
        return timeline

    def _sms_to_time(self, kernel: BlockKernel, blocks: int, settings: Settings) -> int:
        """A shortcut: a few SMs stand for all, unless they would help or hinder each other in L2."""
        ops = [op for stream in kernel.streams for op in stream.body.walk()]
        reusing = any(op.name == "issue" and op.attributes["work"].matrix for op in ops)
        contending = any(op.name == "atomic" and op.operands[0].space == GLOBAL for op in ops)
        instructions = blocks * sum(_instructions(stream.body) for stream in kernel.streams)
        count = self._chip.sm_count
        wanted = count * settings.sample_instructions // max(2 * instructions, 1)
        return count if reusing or contending or 2 * wanted > count or blocks < 16 * count else max(wanted, 1)


def _instructions(region: Region) -> int:
    """Roughly how many a block issues."""
    total = 0
    for op in (op for block in region.blocks for op in block.ops):
        total += op.name in ("issue", "load", "store", "atomic", "read", "write", "copy", "await", "barrier")
        total += sum(map(_instructions, op.regions)) * (_ASSUMED_TRIPS if op.name in ("for", "while") else 1)
    return total


def _share_of_blocks(blocks: int, sms: int, of: int, resident: int) -> Sequence[int]:
    """As many as the busiest SMs get: runs of neighbours from all over the grid, with its first and its last block."""
    count, length = -(-blocks // of) * sms, sms * resident
    length = min(length, -(-count // 2))
    last_run = max((count - 1) // length, 1)
    return [place + (blocks - count) * (place // length) // last_run for place in range(count)]


def _place(context: Context, sm: int, slot: int) -> Group:
    run, streams = context.run, context.kernel.streams
    residence = Residence(context.device.sms[sm], context.kernel.shared_bytes)
    names = [f"SM[{sm}].block[{slot}]", *(f"SM[{sm}].block[{slot}].worker[{n}]" for n in range(len(streams) - 1))]
    cores = [Core(run, name, run.recorder.hardware.pipes) for name in names]
    context.residences.update({core.index: residence for core in cores})
    return Group([Seat(core, {}) for core in cores])
