"""Splits a tile program with dots into one for the cube core and one for the vector cores.

`placement` decides what the cube core does, and puts a channel wherever a value crosses. `pipelining` reorders loops
so that each kind of core can run ahead, `channels` spells each channel out as workspace and flags, and `slicing`
cuts each core's program out of the whole.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tiletick.hw.ascend.chip import COUNTER, CUBE, VECTOR
from tiletick.hw.ascend.lowering.counters import insert_counters
from tiletick.hw.ascend.lowering.normal_form import normalised
from tiletick.hw.ascend.lowering.options import Options
from tiletick.hw.ascend.lowering.points_to import Place
from tiletick.hw.ascend.lowering.split.channels import Channels
from tiletick.hw.ascend.lowering.split.ops import Channel
from tiletick.hw.ascend.lowering.split.pipelining import expand_stashes, pipeline_loops
from tiletick.hw.ascend.lowering.split.placement import CorePlacement, cores_of
from tiletick.hw.ascend.lowering.split.slicing import Slice, Whole
from tiletick.hw.ascend.lowering.split.sub_tiling import Halves, leave_to_first_core
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.positions import SubIndex
from tiletick.sim.ir.program import Region
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.tile.program import TileProgram
from tiletick.sim.tile.program_ops import Partitions

_RESERVED_FLAG_IDS = 2
"""The last cross-core ids, which channels leave to barriers."""


class Split(NamedTuple):
    programs: dict[str, TileProgram]
    """By kind of core. Each takes the program's arguments, then a pointer to each channel's workspace."""
    vector_cores: int
    channels: Sequence[Channel]
    pipelined: bool


def split(program: TileProgram, places: Sequence[Place | None], hardware: Hardware, options: Options) -> Split:
    """The program's accesses are in block form, and it has no buffers in L1 or L0. It is left as it is."""
    ops = list(program.body.walk())
    if partitions := next((op for op in ops if isinstance(op, Partitions)), None):
        raise InputError("Ascend has no warps to specialise; use scopes for the cube and vector cores", partitions.site)
    body = normalised(program.body, ops[-1].site)
    flag_ids = (hardware.flag_rule(COUNTER).ids or 0) - _RESERVED_FLAG_IDS
    channels = Channels(body, hardware, flag_ids)
    placement = CorePlacement(body, places, channels)
    pipelined = False
    if options.pipeline_depth > 1 and placement.independent and channels.have_own_flags(placement.scalars_to_cube()):
        pipelined = pipeline_loops(body, placement, options.pipeline_depth)
    received = channels.add_scalars(placement.scalars_to_cube())
    channels.expand(options.pipeline_depth if pipelined else min(options.pipeline_depth, 2))
    insert_counters(body)

    whole = Whole(body)
    cores = {op: kinds for op in whole.nesting.block if (kinds := cores_of(op))}
    has_cube = [CUBE] in cores.values()
    has_vector = [VECTOR] in cores.values() or not has_cube
    by_hand = any(isinstance(op, SubIndex) for op in whole.nesting.block)
    halved = has_cube and options.sub_tiling and placement.independent and not by_hand
    is_shared = has_cube and (halved or by_hand)
    parts = {}
    if has_cube:
        parts[CUBE] = Slice(whole, [op for op in cores if CUBE in cores[op]], received).build()
        expand_stashes(parts[CUBE])
    if has_vector:
        roots = [op for op in cores if VECTOR in cores[op]]
        parts[VECTOR] = Slice(whole, roots, {}, Halves() if halved else None).build()
        expand_stashes(parts[VECTOR])
        if is_shared:
            leave_to_first_core(parts[VECTOR], flag=flag_ids)
    programs = {core: replace(program, body=Region([part])) for core, part in parts.items()}
    return Split(programs, 2 if is_shared else 1, channels.all, pipelined)
