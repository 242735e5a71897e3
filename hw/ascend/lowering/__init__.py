"""From a tile program to Ascend's instruction streams. docs/ascend-lowering.md describes the passes.

Start at `Lowering`, below. `split` parts a kernel with dots between the kinds of core, `selection` picks each part's
instructions, and `streams` runs the passes that give them addresses and sync.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from tiletick.hw.ascend.chip import COUNTER, CUBE, VECTOR
from tiletick.hw.ascend.lowering.grid import exempting_op, folded, require_block_limit
from tiletick.hw.ascend.lowering.options import Options, read_options
from tiletick.hw.ascend.lowering.planning import MemoryPlan
from tiletick.hw.ascend.lowering.points_to import Place
from tiletick.hw.ascend.lowering.selection import select
from tiletick.hw.ascend.lowering.selection.staging import without_staging
from tiletick.hw.ascend.lowering.streams import complete_stream, places_of
from tiletick.sim.engine.launch import Kernel, Launch, Stream
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.tile.addresses import block_accesses
from tiletick.sim.tile.program import TileLaunch, TileProgram
from tiletick.sim.tile.program_ops import CoreFlag
from tiletick.sim.tile.value_ops import Dot
from tiletick.sim.timeline.folding import Folding

if TYPE_CHECKING:
    from tiletick.hw.ascend.lowering.split.ops import Channel

Places = tuple[Place | None, ...]


class _Variant(NamedTuple):
    options: Options
    places: Places
    folded: bool


class _Lowered(NamedTuple):
    kernel: Kernel
    channels: Sequence["Channel"]
    fits: bool


class Lowering:
    def __init__(self, figures: Figures, hardware: Hardware) -> None:
        self._figures, self._hardware = figures, hardware
        self._cache: WeakKeyDictionary[TileProgram, dict[_Variant, _Lowered]] = WeakKeyDictionary()

    def lower(self, launch: TileLaunch) -> Launch:
        options = read_options(launch.options)
        program, places, blocks = launch.program, places_of(launch.arguments), prod(launch.grid)
        exempting = exempting_op(program)
        if exempting or not options.fold_grid:
            require_block_limit(launch.grid, options, exempting)
        cores = self._hardware.core_counts[CUBE if _uses_cube(program) else VECTOR]
        fold = options.fold_grid and not exempting and blocks > cores > 0 and bool(program.body.entry.ops)
        variants, key = self._cache.setdefault(program, {}), _Variant(options, places, fold)
        if key not in variants:
            variants[key] = self._first_that_fits(program, *key)
        kernel, channels, fits = variants[key]
        if fold:
            blocks = min(self._hardware.core_counts[stream.core] // stream.copies for stream in kernel.streams)
            blocks = min(max(blocks, 1), prod(launch.grid))
        first = 1 + max((buffer.number for buffer in launch.buffers), default=-1)
        workspaces = [
            Buffer(first + i, f"workspace of {c.name or 'a tile'}", blocks * c.bytes_per_block, c.site, defined=False)
            for i, c in enumerate(channels)
        ]
        pointers = [buffer.view(channel.tile.dtype, ()) for buffer, channel in zip(workspaces, channels)]
        folding = Folding(launch.grid, [buffer.allocation.name for buffer in workspaces]) if fold else None
        arguments = [*launch.arguments, *pointers, *launch.grid]
        return Launch(kernel, blocks, arguments, [*launch.buffers, *workspaces], fits=fits, folding=folding)

    def synchronise(self, launch: Launch, options: Mapping[str, Any]) -> Launch:
        chosen, places = read_options(options), places_of(launch.arguments)
        done = [self._complete(stream, places, chosen) for stream in launch.kernel.streams]
        return replace(launch, kernel=_kernel(launch.kernel.name, launch.kernel.sources, done))

    def _first_that_fits(self, program: TileProgram, options: Options, places: Places, fold: bool) -> _Lowered:
        """The tiles that wait between pipelined stages take UB, so the depth is halved until the kernel fits."""
        program = block_accesses(without_staging(program))
        if fold:
            program = folded(program)
        if not _uses_cube(program):
            stream, plan = self._stream(program, VECTOR, 1, places, options)
            return _Lowered(_kernel(program.name, program.sources, [(stream, plan)]), (), plan.fits)
        from tiletick.hw.ascend.lowering.split import split

        depth = min(options.pipeline_depth, self._hardware.flag_rule(COUNTER).limit or 0)
        while True:
            parts = split(program, places, self._hardware, options._replace(pipeline_depth=depth))
            if CUBE in parts.programs and not options.multibuffer_mixed_ub:
                options = options._replace(one_slot_in=options.one_slot_in | {"UB"})
            done = [
                self._stream(part, core, parts.vector_cores if core == VECTOR else 1, places, options)
                for core, part in parts.programs.items()
            ]
            fits = all(plan.fits for _, plan in done)
            if fits or not parts.pipelined:
                return _Lowered(_kernel(program.name, program.sources, done), parts.channels, fits)
            depth //= 2

    def _stream(
        self, program: TileProgram, core: str, copies: int, places: Places, options: Options
    ) -> tuple[Stream, MemoryPlan]:
        def attempt(tight: bool) -> tuple[Stream, MemoryPlan]:
            return self._complete(Stream(core, select(program, core, tight=tight), copies), places, options)

        stream, plan = attempt(False)
        if core != VECTOR or (plan.fits and not plan.notes):
            return stream, plan
        tight_stream, tight_plan = attempt(True)
        helped = not plan.fits or (tight_plan.fits and not tight_plan.notes)
        return (tight_stream, tight_plan) if helped else (stream, plan)

    def _complete(self, stream: Stream, places: Places, options: Options) -> tuple[Stream, MemoryPlan]:
        return complete_stream(stream, places, self._figures, self._hardware, options)


def _uses_cube(program: TileProgram) -> bool:
    return any(isinstance(op, (Dot, CoreFlag)) for op in program.body.walk())


def _kernel(name: str, sources: Mapping[str, str], done: Sequence[tuple[Stream, MemoryPlan]]) -> Kernel:
    return Kernel(name, [stream for stream, _ in done], sources, [note for _, plan in done for note in plan.notes])
