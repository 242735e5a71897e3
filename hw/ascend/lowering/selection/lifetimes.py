"""Which tiles are still needed after each op of a tile program."""

from tiletick.sim.ir.control import LoopOp
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import Value

Tiles = frozenset[Value]


class Lifetimes:
    def __init__(self, body: Region) -> None:
        self.after: dict[Op, Tiles] = {}
        self.captured: dict[Op, Tiles] = {}
        """The tiles from outside that an op's regions use."""
        self._capture(body)
        self._region(body, frozenset())

    def _capture(self, region: Region) -> Tiles:
        used: set[Value] = set()
        for op in reversed(region.entry.ops):
            self.captured[op] = frozenset().union(*map(self._capture, op.regions))
            used.difference_update(op.results)
            used.update(self.captured[op], (value for value in op.operands if value.shape))
        return frozenset(used.difference(region.entry.arguments))

    def _region(self, region: Region, live: Tiles) -> None:
        for op in reversed(region.entry.ops):
            self.after[op] = live
            live = live.difference(op.results)
            for inner in op.regions:
                # The next iteration needs again whatever this one took from outside.
                self._region(inner, live | self.captured[op] if isinstance(op, LoopOp) else live)
            live = live.union(self.captured[op], (value for value in op.operands if value.shape))
