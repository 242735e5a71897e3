"""From a mapping to a kernel: each stream is a loop over the waves, around its slice of the tile program."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiletick.hw.spatial.isa.context import COMPUTE, STREAMS
from tiletick.hw.spatial.isa.host import RuntimeArguments
from tiletick.hw.spatial.lowering.computing import Computer
from tiletick.hw.spatial.lowering.emitter import Arguments, BroadcastGroup, Design, Stay
from tiletick.hw.spatial.lowering.mapping import OWN, Mapping
from tiletick.hw.spatial.lowering.movers import Mover
from tiletick.hw.spatial.lowering.problem import Problem
from tiletick.hw.spatial.lowering.schedule import Waves, residences
from tiletick.hw.spatial.lowering.slicing import Slices
from tiletick.hw.spatial.lowering.storage import L1Plan
from tiletick.sim.dtypes import I1, I32, I64, Array, DType
from tiletick.sim.engine.launch import Kernel, Stream
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import ForOp, IfOp
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.sizes import ceil_div


class Assembled(NamedTuple):
    kernel: Kernel
    cores: int
    """How many are launched: up to the last that has work."""
    l1_bytes: int
    circular_buffers: int


def assemble(problem: Problem, mapping: Mapping, waves: Waves, *, pooled: bool) -> Assembled:
    return _Assembler(problem, mapping, waves, pooled).assemble()


class _Assembler:
    def __init__(self, problem: Problem, mapping: Mapping, waves: Waves, pooled: bool) -> None:
        self._problem, self._placement, self._waves = problem, mapping.placement, waves
        self._design = Design(problem, mapping, L1Plan(problem.chip.figures.count("l1.alignment")), pooled)
        self._residences = residences(problem, mapping, waves)
        self._busy = waves.active.copy()
        for fresh, last, _ in self._residences.values():
            self._busy |= (fresh | last) > 0
        self._slices = [Slices(problem, self._design.home)]
        if (self._busy != waves.active).any():
            self._slices.append(Slices(problem, self._design.home, self._residences))

    def assemble(self) -> Assembled:
        outline, storage, chip = self._problem.outline, self._design.storage, self._problem.chip
        codes = {stream: self._stream(stream) for stream in STREAMS if self._slices[0].ops[stream] or stream == COMPUTE}
        cores = self._placement.height * self._placement.width
        used = storage.plan() + ceil_div(self._problem.sharded_bytes, cores)
        streams = [
            Stream(stream, Region([Block(outline.body.arguments, [*storage.declarations(stream), *code.ops])]))
            for stream, code in codes.items()
        ]
        after_pass("assemble", *(stream.body for stream in streams))
        rows, columns = np.nonzero(self._busy.any(0))
        launched = int((rows * chip.columns + columns).max(initial=-1)) + 1
        return Assembled(Kernel(outline.name, streams, outline.sources), launched, used, len(storage.rings))

    def _stream(self, stream: str) -> OpBuilder:
        code, waves, design = OpBuilder(), self._waves, self._design
        code.site = self._problem.outline.site
        counts = (self._busy * np.arange(1, len(self._busy) + 1)[:, None, None]).max(0, initial=0)
        (count,) = self._told(code, 0, [counts[None]], [I64])
        shared = [load for load in self._residences if design.fetch(load).source != OWN]
        groups = {load: self._group(code, load) for load in shared}
        with code.region(ForOp.new_body(wave := Value(I64, "wave")).arguments) as body:
            ids = np.unravel_index(waves.programs, self._problem.launch.grid[::-1])[::-1]
            active, *told = self._told(code, wave, [waves.active, *ids], [I1, I32, I32, I32])
            resident = {
                load: Stay(*self._told(code, wave, each, [I1, I1, I64])) for load, each in self._residences.items()
            }
            regions = []
            for slices in self._slices:
                with code.region() as region:
                    kind = Computer if stream == COMPUTE else Mover
                    kind(stream, design, slices, code, Arguments(told, resident, groups)).block(
                        self._problem.outline.body
                    )
                regions.append(region)
            code.create(IfOp, [active], (), *regions)
        code.create(ForOp, {"lower": 0, "upper": count, "step": 1}, (), body)
        return code

    def _group(self, code: OpBuilder, load: Op) -> BroadcastGroup:
        placement, fetch = self._placement, self._design.fetch(load)
        height, width = self._problem.group(placement, load, fetch.source)
        table = np.zeros((7, 1, placement.height, placement.width), np.int64)
        for y, x in np.ndindex(placement.height, placement.width):
            sender, left, top = self._problem.sender(placement, load, fetch, x, y), x - x % width, y - y % height
            table[:, 0, y, x] = sender == (x, y), *sender, left, top, left + width - 1, top + height - 1
        sends, sender_x, sender_y, *corners = self._told(code, 0, list(table), [I1, *[I64] * 6])
        return BroadcastGroup(sends, (sender_x, sender_y), corners)

    def _told(
        self, code: OpBuilder, wave: Value | int, columns: Sequence[Array], types: Sequence[DType]
    ) -> list[Value]:
        """Run-time arguments, from arrays by wave, row and column."""
        chip, placement = self._problem.chip, self._placement
        table = np.zeros((len(columns[0]), placement.height, chip.columns, len(columns)), np.int32)
        table[:, :, : placement.width] = np.stack(columns, -1)
        results = [Value(kind) for kind in types]
        shape = len(table), placement.height * chip.columns, len(columns)
        code.create(RuntimeArguments, [wave], results, table=table.reshape(shape))
        return results
