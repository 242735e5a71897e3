"""Splits a tile program with dots into one for the cube core and one for the vector cores.

`placement` decides what the cube core does, and puts a channel wherever a value crosses. `pipelining` reorders loops
so that each kind of core can run ahead, `channels` spells each channel out as workspace and flags, and `slicing`
cuts each core's program out of the whole.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tiletick.hw.ascend.a2.isa.chip import CUBE, VECTOR
from tiletick.hw.ascend.lowering.normal_form import normalised
from tiletick.hw.ascend.lowering.options import Options
from tiletick.hw.ascend.lowering.split.channels import Channel, Channels
from tiletick.hw.ascend.lowering.split.pipelining import expand_stashes, pipeline_loops
from tiletick.hw.ascend.lowering.split.placement import Placement
from tiletick.hw.ascend.lowering.split.slicing import Slice
from tiletick.hw.ascend.lowering.split.sub_tiling import Halves, leave_to_first_core
from tiletick.hw.ascend.lowering.storage import Place
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Region
from tiletick.sim.ir.ssa import Nesting
from tiletick.sim.tile.program import TileProgram


class Split(NamedTuple):
    programs: dict[str, TileProgram]
    """By kind of core. Each takes the program's arguments, then a pointer to each channel's workspace."""
    vector_cores: int
    channels: Sequence[Channel]
    pipelined: bool


def split(program: TileProgram, places: Sequence[Place | None], options: Options, flag_ids: int) -> Split:
    """The program's accesses are in block form. It is left as it is."""
    ops = list(program.body.walk())
    if partitions := next((op for op in ops if op.name == "partitions"), None):
        raise InputError("Ascend has no warps to specialise; use scopes for the cube and vector cores", partitions.site)
    body = normalised(program.body, ops[-1].site)
    channels = Channels(body, flag_ids)
    placement = Placement(replace(program, body=Region([body])), places, channels)
    pipelined = False
    if options.pipeline_depth > 1 and placement.independent and channels.have_own_flags(placement.scalars_to_cube()):
        pipelined = pipeline_loops(body, placement, channels.counters, options.pipeline_depth)
    received = {scalar: channels.add_scalar(scalar) for scalar in placement.scalars_to_cube()}
    channels.expand(options.pipeline_depth if pipelined else min(options.pipeline_depth, 2))

    ops = list(Nesting(body).block)
    by_hand = any(op.name == "sub_index" for op in ops)
    halved = options.sub_tiling and placement.independent and not by_hand
    programs: dict[str, TileProgram] = {}
    for core in (CUBE, VECTOR):
        roots = [op for op in ops if core in placement.cores_of(op)]
        if any(len(placement.cores_of(op)) == 1 for op in roots) or (core == VECTOR and not programs):
            own = Slice(body, roots, received if core == CUBE else {}, Halves() if halved and core == VECTOR else None)
            part = own.build()
            expand_stashes(part)
            if core == VECTOR and (halved or by_hand) and CUBE in programs:
                leave_to_first_core(part, flag=flag_ids)
            programs[core] = replace(program, body=Region([part]))
        elif core == CUBE:
            halved = False
    return Split(programs, 2 if (halved or by_hand) and CUBE in programs else 1, channels.all, pipelined)
