"""Where a partition's warps meet at a barrier that the compiler adds, and what else orders their accesses.

Triton puts no barrier between accesses to global memory. Its barriers guard the shared memory that ops borrow, and
order global accesses only in passing. They are marked in the order of the source, before loads are moved up:

meet {certain}      the warps meet here. If not `certain`, that depends on a layout or on the compiler's release
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from math import prod

import numpy as np

from tiletick.hw.iluvatar.chip import Chip
from tiletick.hw.iluvatar.costs.arithmetic import Surroundings, work_of
from tiletick.hw.iluvatar.costs.warps import Warps
from tiletick.hw.iluvatar.lowering.queries import before_views
from tiletick.sim.dtypes import I32, Array
from tiletick.sim.ir.def_use import flows, reachable
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.legacy import (
    SCALAR_OPS,
    VALUE_OPS,
    control_operands,
    legacy_op,
    makers_of,
    sources_of,
    tile_function,
    users_of,
)

_ALONG_AN_AXIS = ("reduce", "scan", "sort", "flip")
_MOVES = ("reshape", "broadcast", "flip", "concat", "extract_slice", "insert_slice")
"""They move lanes about without changing them."""
_NO_LANE = -1


def mark_meetings(body: Region, warps: int, chip: Chip) -> None:
    """The end of the block is a meeting too, so that its last accesses are judged."""
    _Marker(body, chip).region(body, Warps(warps, chip.sm_lanes))
    ops = body.entry.ops
    if ops:
        ops.insert(len(ops) - (ops[-1].name == "yield"), _meet(ops[-1], certain=True))


def _meet(op: Op, *, certain: bool) -> Op:
    return legacy_op("meet", op.site, attributes={"certain": certain})


class _Marker:
    def __init__(self, body: Region, chip: Chip) -> None:
        self._chip = chip
        self._makers, self._sources = makers_of(body), sources_of(body)
        constants = {op.results[0]: np.array(op.attributes["value"]) for op in body.walk() if op.name == "constant"}
        self._surroundings = Surroundings(users_of(body), constants)

    def region(self, region: Region, warps: Warps) -> None:
        ops = []
        for op in region.entry.ops:
            counts = [warps.count, *op.attributes["warps"]] if op.name == "partitions" else [warps.count] * 2
            for inner, count in zip(op.regions, counts):
                self.region(inner, Warps(count, warps.lanes))
            ops += self._with_meetings(op, warps) if warps.count > 1 else [op]
        region.entry.ops = ops

    def _with_meetings(self, op: Op, warps: Warps) -> list[Op]:
        if op.name == "partitions":
            return [_meet(op, certain=True), op, _meet(op, certain=True)]
        if op.name in ("copy_wait", "dot"):
            return [op, _meet(op, certain=True)]
        if op.name == "atomic":
            return self._around_atomic(op)
        if op.name == "store" and self._may_be_converted(op, warps):
            return [_meet(op, certain=False), op]
        if op.name in VALUE_OPS and op.name not in SCALAR_OPS and any(value.shape for value in op.operands):
            if work_of(op, warps, self._chip, self._surroundings).barriers:
                return [op, _meet(op, certain=True)]
            if op.name in _ALONG_AN_AXIS and _has_several_layouts(op.operands[0], warps):
                return [op, _meet(op, certain=False)]
        return [op]

    def _around_atomic(self, op: Op) -> list[Op]:
        """An atomic that releases has a barrier before it, and one that acquires a barrier after it.

        Locks rest on that. For a tile of atomics only Triton's newer releases add them. In shared memory, whether a
        barrier parts an atomic from a store is up to the chip's compiler.
        """
        semantics, certain = op.attributes.get("semantics", "acq_rel"), prod(op.results[0].shape) == 1
        before = [_meet(op, certain=certain)] if semantics in ("release", "acq_rel") else []
        after = [_meet(op, certain=certain)] if semantics in ("acquire", "acq_rel") else []
        return [*before, op, *after]

    def _may_be_converted(self, store: Op, warps: Warps) -> bool:
        """Whether its tile is in the layout that a dot or a reduction left, and so may pass through shared memory."""

        def keeps_layout(value: Value) -> bool:
            return bool(value.shape) and not (value in self._makers and self._makers[value].name in ("load", "read"))

        stored = store.group("value")
        made = reachable(filter(keeps_layout, stored), self._sources, keeps_layout)
        for op in (self._makers[value] for value in made if value in self._makers):
            result = op.results[0]
            if op.name == "dot" or (op.name == "reduce" and prod(result.shape) == prod(stored[0].shape)):
                return prod(op.operands[0].shape) > warps.lanes
        return False


def _has_several_layouts(tile: Value, warps: Warps) -> bool:
    """Whether the compiler has a choice of the axis along which the warps lie."""
    return prod(tile.shape) > warps.lanes and sum(size > 1 for size in tile.shape) > 1


class LaneFlow:
    """Where the lanes of each load go. It is asked only about accesses that share bytes."""

    def __init__(self, body: Region) -> None:
        self._body = body
        self._reaches: dict[Value, int] = {}
        self._sources: dict[tuple[Value, Value], Array | None] = {}

    @cached_property
    def _users(self) -> Mapping[Value, list[Op]]:
        return users_of(self._body)

    @cached_property
    def _makers(self) -> Mapping[Value, Op]:
        return makers_of(self._body)

    @cached_property
    def _consumers(self) -> Mapping[Value, list[Value]]:
        """What a warp makes of its own copy of each value. A dot and an atomic take only one warp's copy."""
        consumers = defaultdict(list)
        for value, sources in sources_of(self._body, steered=True).items():
            if value not in self._makers or self._makers[value].name not in ("operand", "atomic"):
                for source in sources:
                    consumers[source].append(value)
        return consumers

    def _downstream(self, loaded: Value) -> Iterator[tuple[Value, Op]]:
        for value in reachable([loaded], self._consumers):
            yield from ((value, op) for op in self._users.get(value, ()))

    def reach(self, loaded: Value) -> int:
        """The lanes of the largest tile that depends on a loaded value, through a loop's bounds or a branch too."""
        if loaded not in self._reaches:
            sizes = [1]
            for value, user in self._downstream(loaded):
                steered = inside(user) if user.regions and value in control_operands(user) else ()
                for op in steered if user.regions or user.name in ("yield", "condition") else [user]:
                    sizes += (prod(each.shape) for each in (*op.operands, *op.results))
            self._reaches[loaded] = max(sizes)
        return self._reaches[loaded]

    def constant_in(self, tile: Value) -> Hashable:
        """The type and the number that every lane holds, or None if the tile is no constant."""
        maker = self._makers.get(before_views(tile, self._makers))
        return (tile.dtype, repr(maker.attributes["value"])) if maker and maker.name == "constant" else None

    def ends_under(self, loaded: Value, mask: Value) -> bool:
        """Whether a loaded tile only goes, lane by lane, into stores with that mask. Its other lanes are dropped."""
        for value, user in self._downstream(loaded):
            lanewise = user.name in SCALAR_OPS and user.results[0].shape == loaded.shape
            if not (lanewise or (user.name == "store" and user.group("mask") == [mask] and value is not mask)):
                return False
        return True

    def source_lanes(self, loaded: Value, tile: Value) -> Array | None:
        """For each lane of a tile, a lane of the load that it is made from, or -1. None if it is made from none.

        Where loads of one shape are joined, they lie alike on the warps, so the others' lanes stand in for its own.
        """
        if (loaded, tile) not in self._sources:
            sources = self._trace([loaded], tile)
            if sources is not None and (sources == _NO_LANE).any():
                loads = (op.results[0] for op in self._body.walk() if op.name == "load")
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
            if op.name == "if":
                lanes.update({result: lanes[value] for value, result in flows(op) if value in lanes})
            self._follow(op, lanes)

    def _follow(self, op: Op, lanes: dict[Value, Array]) -> None:
        given = [lanes[value] for value in op.operands if value in lanes]
        if not (given and op.results and op.results[0].shape):
            return
        result = op.results[0]
        if op.name in SCALAR_OPS:
            lanes[result] = np.maximum.reduce([np.broadcast_to(each, result.shape) for each in given])
        elif op.name in _MOVES:
            offsets = [self._makers.get(value) for value in op.operands[1:] if not value.shape]
            if all(offset and offset.name == "constant" for offset in offsets):
                tiles = [op.operands[0], *(value for value in op.operands[1:] if value.shape)]
                moved = [lanes.get(value, np.full(value.shape, _NO_LANE, np.int32)) for value in tiles]
                numbers = [np.array(offset.attributes["value"]) for offset in offsets if offset]
                on_lanes = legacy_op(op.name, op.site, op.operands, [Value(TileType(I32, result.shape))], op.attributes)
                lanes[result] = tile_function(on_lanes)(*moved, *numbers)
