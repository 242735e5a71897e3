"""Follows the lanes of each load through a tile program, to tell which warps use them."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from math import prod

import numpy as np

from tiletick.hw.iluvatar.tile_ops import DotOperand, before_views
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.arithmetic import ArithOp, Constant
from tiletick.sim.ir.control import ControlOp, IfOp, RegionOp
from tiletick.sim.ir.def_use import DefUse, flows, reachable, reversed_edges
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.memory_ops import Atomic, Load, Store
from tiletick.sim.tile.value_ops import Move, Transpose

_NO_LANE = -1


class LaneFlow:
    """It is asked only about accesses that share bytes."""

    def __init__(self, body: Region) -> None:
        self._body, self._def_use = body, DefUse(body)
        self._reaches: dict[Value, int] = {}
        self._sources: dict[tuple[Value, Value], Array | None] = {}

    @cached_property
    def _consumers(self) -> Mapping[Value, list[Value]]:
        """What a warp makes of its own copy of each value. A dot and an atomic take only one warp's copy."""
        makers, sources = self._def_use.makers, self._def_use.sources_and_controls
        return reversed_edges({x: sources[x] for x in sources if not isinstance(makers.get(x), DotOperand | Atomic)})

    def _downstream(self, loaded: Value) -> Iterator[tuple[Value, Op]]:
        for value in reachable([loaded], self._consumers):
            yield from ((value, op) for op in self._def_use.users[value])

    def reach(self, loaded: Value) -> int:
        """The lanes of the largest tile that depends on a loaded value, through a loop's bounds or a branch too."""
        if loaded not in self._reaches:
            sizes = [1]
            for value, user in self._downstream(loaded):
                controlled = inside(user) if isinstance(user, RegionOp) and value in user.control_operands else ()
                for op in controlled if isinstance(user, ControlOp) else [user]:
                    sizes += (prod(each.shape) for each in (*op.operands, *op.results))
            self._reaches[loaded] = max(sizes)
        return self._reaches[loaded]

    def constant_in(self, tile: Value) -> Hashable:
        """The type and the number that every lane holds, or None if the tile is no constant."""
        maker = self._def_use.maker(before_views(tile, self._def_use.makers), Constant)
        return (tile.dtype, repr(maker.value)) if maker else None

    def ends_under(self, loaded: Value, mask: Value | None) -> bool:
        """Whether a loaded tile only goes, lane by lane, into stores with that mask. Its other lanes are dropped."""
        for value, user in self._downstream(loaded):
            lanewise = isinstance(user, ArithOp) and user.result.shape == loaded.shape
            if not (lanewise or (isinstance(user, Store) and user.mask is mask and value is not mask)):
                return False
        return True

    def source_lanes(self, loaded: Value, tile: Value) -> Array | None:
        """For each lane of a tile, a lane of the load that it is made from, or -1. None if it is made from none.

        Where loads of one shape are joined, they lie alike on the warps, so the others' lanes stand in for its own.
        """
        if (loaded, tile) not in self._sources:
            sources = self._trace([loaded], tile)
            if sources is not None and (sources == _NO_LANE).any():
                loads = (op.results[0] for op in self._body.walk() if isinstance(op, Load))
                alike = self._trace([each for each in loads if each.shape == loaded.shape], tile)
                sources = np.where(sources == _NO_LANE, np.asarray(alike), sources)
            self._sources[loaded, tile] = sources
        return self._sources[loaded, tile]

    def _trace(self, loaded: list[Value], tile: Value) -> Array | None:
        lanes = {each: np.arange(prod(each.shape), dtype=np.int32).reshape(each.shape) for each in loaded}
        self._follow_all(self._body, lanes)
        return lanes.get(tile)

    def _follow_all(self, region: Region, lanes: dict[Value, Array]) -> None:
        for op in region.entry.ops:
            for inner in op.regions:
                self._follow_all(inner, lanes)
            if isinstance(op, IfOp):
                lanes.update({result: lanes[value] for value, result in flows(op) if value in lanes})
            self._follow(op, lanes)

    def _follow(self, op: Op, lanes: dict[Value, Array]) -> None:
        given = [lanes[value] for value in op.operands if value in lanes]
        if not (given and op.results and op.results[0].shape):
            return
        result = op.results[0]
        if isinstance(op, ArithOp):
            lanes[result] = np.maximum.reduce([np.broadcast_to(each, result.shape) for each in given])
        elif isinstance(op, Move) and not isinstance(op, Transpose | DotOperand):  # those two change the layout
            tiles = op.data_operands()
            offsets = [self._def_use.constant(value) for value in op.operands if value not in tiles]
            if None not in offsets:
                # Marks are unsigned, so each is one more than its lane.
                marks = [(lanes.get(x, np.full(x.shape, _NO_LANE)) + 1).astype(np.uint32) for x in tiles]
                lanes[result] = op.move_marks(marks, [*marks, *offsets]).astype(np.int32) - 1
