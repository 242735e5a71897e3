"""Where a partition's warps meet at a barrier that the compiler adds, and what else orders their accesses.

Triton puts no barrier between accesses to global memory. Its barriers guard the shared memory that ops borrow, and
order global accesses only in passing. A `Meet` marks each, in the order of the source, before
loads are moved up.
"""

from functools import partial
from math import prod

import numpy as np

from tiletick.hw.iluvatar.chip import Chip
from tiletick.hw.iluvatar.costs.arithmetic import Surroundings, work_of
from tiletick.hw.iluvatar.costs.warps import Warps
from tiletick.hw.iluvatar.isa.blocks import Meet
from tiletick.hw.iluvatar.isa.copies import CopyWait
from tiletick.hw.iluvatar.tile_ops import DotOperand, warps_by_region
from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.memory_ops import Atomic, Load, Read, Store
from tiletick.sim.tile.program_ops import Partitions
from tiletick.sim.tile.value_ops import Dot, Flip, Reduce, Scan, Sort, TileValueOp


def mark_meetings(body: Region, warps: int, chip: Chip) -> None:
    """The end of the block is a meeting too, so that its last accesses are judged."""
    _Marker(body, chip).region(body, warps)
    if ops := body.entry.ops:
        ops.insert(-1 if body.entry.terminator else len(ops), Meet.build(ops[-1].site, certain=True))
    after_pass("mark_meetings", body)


class _Marker:
    def __init__(self, body: Region, chip: Chip) -> None:
        self._chip, self._def_use = chip, DefUse(body)
        self._constants = {op.result: np.array(op.value) for op in body.walk() if isinstance(op, Constant)}

    def region(self, region: Region, warps: int) -> None:
        around = Surroundings(Warps(warps, self._chip.sm_lanes), self._chip, self._def_use.users, self._constants)
        ops = []
        for op in region.entry.ops:
            for inner, count in zip(op.regions, warps_by_region(op, warps)):
                self.region(inner, count)
            ops += self._with_meetings(op, around) if warps > 1 else [op]
        region.entry.ops = ops

    def _with_meetings(self, op: Op, around: Surroundings) -> list[Op]:
        meet = partial(Meet.build, op.site)
        if isinstance(op, Partitions):
            return [meet(certain=True), op, meet(certain=True)]
        if isinstance(op, CopyWait | Dot):
            return [op, meet(certain=True)]
        if isinstance(op, Atomic):
            return _around_atomic(op)
        if isinstance(op, Store) and self._may_be_converted(op.value, around.warps):
            return [meet(certain=False), op]
        if isinstance(op, TileValueOp) and not isinstance(op, DotOperand) and any(x.shape for x in op.operands):
            if work_of(op, around).barriers:
                return [op, meet(certain=True)]
            if isinstance(op, Reduce | Scan | Sort | Flip) and _has_several_layouts(op.source, around.warps):
                return [op, meet(certain=False)]
        return [op]

    def _may_be_converted(self, stored: Value, warps: Warps) -> bool:
        """Whether a tile is in the layout that a dot or a reduction left, and so may pass through shared memory."""
        makers = self._def_use.makers

        def keeps_layout(value: Value) -> bool:
            return bool(value.shape) and not isinstance(makers.get(value), Load | Read)

        for op in map(makers.get, reachable(filter(keeps_layout, [stored]), self._def_use.sources, keeps_layout)):
            if isinstance(op, Dot):
                return prod(op.a.shape) > warps.lanes
            if isinstance(op, Reduce) and prod(op.result.shape) == prod(stored.shape):
                return prod(op.source.shape) > warps.lanes
        return False


def _around_atomic(op: Atomic) -> list[Op]:
    """An atomic that releases has a barrier before it, and one that acquires a barrier after it.

    Locks rely on that. For a tile of atomics only Triton's newer releases add them. In shared memory, whether a
    barrier separates an atomic from a store is up to the chip's compiler.
    """
    meet = partial(Meet.build, op.site, certain=prod(op.results[0].shape) == 1)
    before = [meet()] if op.semantics in ("release", "acq_rel") else []
    after = [meet()] if op.semantics in ("acquire", "acq_rel") else []
    return [*before, op, *after]


def _has_several_layouts(tile: Value, warps: Warps) -> bool:
    """Whether the compiler has a choice of the axis along which the warps lie."""
    return prod(tile.shape) > warps.lanes and sum(size > 1 for size in tile.shape) > 1
